//! Clients of the services whose messages can pass tonic's default limit of 4 MiB, and the shape
//! that their streams share.

use clarvis_proto::MAX_GRPC_MESSAGE;
use clarvis_proto::v1::activity_log_client::ActivityLogClient;
use clarvis_proto::v1::doctor_client::DoctorClient;
use clarvis_proto::v1::hosts_client::HostsClient;
use clarvis_proto::v1::mcp_client::McpClient;
use clarvis_proto::v1::runs_client::RunsClient;
use clarvis_proto::v1::trust_client::TrustClient;
use clarvis_proto::v1::{self, Activity};
use tonic::{Response, Streaming};

use crate::connect::Link;
use crate::failure::{Failure, Result};

macro_rules! clients {
    ($($name:ident => $client:ident),+ $(,)?) => {$(
        pub fn $name(link: &Link) -> $client<Link> {
            $client::new(link.clone()).max_decoding_message_size(MAX_GRPC_MESSAGE)
        }
    )+};
}

clients! {
    activity => ActivityLogClient,
    doctor => DoctorClient,
    hosts => HostsClient,
    mcp => McpClient,
    runs => RunsClient,
    trust => TrustClient,
}

/// A message of a stream that sends activity and then one result.
pub trait Event {
    type Result;
    fn split(self) -> (Option<Activity>, Option<Self::Result>);
}

macro_rules! events {
    ($($event:ty => $result:ty),+ $(,)?) => {$(
        impl Event for $event {
            type Result = $result;
            fn split(self) -> (Option<Activity>, Option<$result>) {
                (self.activity, self.result)
            }
        }
    )+};
}

events! {
    v1::LoginEvent => v1::LoginResult,
    v1::PromptsEvent => v1::PromptList,
    v1::ResourcesEvent => v1::ResourceList,
    v1::ResultEvent => v1::RawResult,
    v1::ServersEvent => v1::ServerList,
    v1::ToolsEvent => v1::ToolList,
}

/// Reads a stream to its result, and passes its activity to `show`.
pub async fn result<E: Event>(
    events: Response<Streaming<E>>,
    mut show: impl AsyncFnMut(Activity),
) -> Result<E::Result> {
    let mut events = events.into_inner();
    loop {
        match events.message().await?.ok_or_else(Failure::cut_off)?.split() {
            (_, Some(result)) => return Ok(result),
            (Some(activity), None) => show(activity).await,
            (None, None) => {}
        }
    }
}
