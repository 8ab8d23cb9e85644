//! End-to-end tests: runs.
