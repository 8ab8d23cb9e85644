//! Permissions and hooks around a tool call.
