//! Interop tests: stdio.
