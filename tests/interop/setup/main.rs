//! Interop tests: setup.
