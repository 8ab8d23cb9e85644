//! Remote MCP servers and authorization servers on loopback.
