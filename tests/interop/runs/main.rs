//! Interop tests: runs.
