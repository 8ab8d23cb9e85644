//! Interop tests: remote.
