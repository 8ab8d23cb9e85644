//! End-to-end tests: tui.
