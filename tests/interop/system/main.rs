//! Interop tests: system.
