//! The transports that reach a server by URL.
