//! gRPC clients for the services whose messages can pass tonic's default limit of 4 MiB.

use clarvis_proto::MAX_GRPC_MESSAGE;
use clarvis_proto::v1::mcp_client::McpClient;
use clarvis_proto::v1::runs_client::RunsClient;

use crate::connect::Link;

pub fn mcp(link: &Link) -> McpClient<Link> {
    McpClient::new(link.clone()).max_decoding_message_size(MAX_GRPC_MESSAGE)
}

pub fn runs(link: &Link) -> RunsClient<Link> {
    RunsClient::new(link.clone()).max_decoding_message_size(MAX_GRPC_MESSAGE)
}
