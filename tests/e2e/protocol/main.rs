//! End-to-end tests: protocol.
