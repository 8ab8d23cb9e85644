//! Interop tests: hosts.
