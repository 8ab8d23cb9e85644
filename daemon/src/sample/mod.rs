//! The built-in `sample` server.
