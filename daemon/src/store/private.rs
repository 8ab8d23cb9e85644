//! Owner-only files, written atomically.
