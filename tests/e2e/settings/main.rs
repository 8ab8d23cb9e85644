//! End-to-end tests: settings.
