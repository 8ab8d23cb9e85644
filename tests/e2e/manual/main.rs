//! End-to-end tests: manual.
