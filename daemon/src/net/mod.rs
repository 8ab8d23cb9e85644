//! HTTP clients that follow a session's proxy and CA settings.
