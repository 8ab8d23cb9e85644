//! Stock gRPC clients on the socket, and real MCP clients and hosts on the bridge.

mod clients;
mod grpc;
mod hosts;
mod support;
