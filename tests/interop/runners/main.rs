//! Interop tests: runners.
