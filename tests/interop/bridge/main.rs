//! Interop tests: bridge.
