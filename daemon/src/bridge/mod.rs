//! The daemon as an MCP server, for other hosts.
