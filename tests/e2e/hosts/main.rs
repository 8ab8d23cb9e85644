//! End-to-end tests: hosts.
