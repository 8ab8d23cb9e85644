//! End-to-end tests: remote.
