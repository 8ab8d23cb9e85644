//! Interop tests: packages.
