//! The MCP registry: searching it, and turning a `server.json` into an entry.
