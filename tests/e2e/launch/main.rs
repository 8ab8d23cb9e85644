//! End-to-end tests: launch.
