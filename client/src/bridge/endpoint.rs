//! `clarvis mcp serve --http`. The daemon listens, for as long as this command holds its stream
//! open, and a new daemon is asked to listen on the same port.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use clarvis_proto::problem;
use clarvis_proto::v1::bridge_client::BridgeClient;
use clarvis_proto::v1::{self, HttpEndpointRequest, ProblemKind};
use serde_json::json;

use crate::connect::connect;
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::output;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LAST_PAUSE: Duration = Duration::from_secs(2);

pub fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let on_loopback = text.strip_prefix("localhost:").unwrap_or(text).parse::<u16>();
    let address = on_loopback.map(|port| (Ipv4Addr::LOCALHOST, port).into()).or(text.parse());
    address.map_err(|_| "expected a port, or an IP address and a port such as 0.0.0.0:8080")
}

fn announce(context: &Context, listening: &v1::HttpListening) -> Result<()> {
    let url = format!("http://{}/mcp", listening.address);
    if context.json {
        output::line(json!({ "url": url }))?;
    } else {
        output::line(format!("Serving MCP at {url}"))?;
    }
    if !listening.has_tokens {
        output::note("Every request needs a token: `clarvis token create NAME` makes one.");
    }
    Ok(())
}

pub async fn run(
    context: &Context,
    open: v1::BridgeOpen,
    address: SocketAddr,
    allowed_hosts: Vec<String>,
) -> Result<()> {
    let mut request =
        HttpEndpointRequest { open: Some(open), address: address.to_string(), allowed_hosts };
    let backoff = ExponentialBuilder::new()
        .with_min_delay(FIRST_PAUSE)
        .with_max_delay(LAST_PAUSE)
        .with_jitter()
        .without_max_times();
    let (mut pauses, mut announced) = (backoff.build(), false);
    loop {
        match BridgeClient::new(connect().await?).serve_http(request.clone()).await {
            Ok(events) => {
                let mut events = events.into_inner();
                while let Ok(Some(event)) = events.message().await {
                    if let Some(listening) = event.listening {
                        if !std::mem::replace(&mut announced, true) {
                            announce(context, &listening)?;
                        }
                        (request.address, pauses) = (listening.address, backoff.build());
                        request.open.as_mut().expect("it was set above").state = listening.state;
                    }
                    event.activity.into_iter().for_each(super::show);
                }
            }
            Err(status) => {
                // A daemon that is stopping refuses, or drops the connection.
                let is_stopping = problem::attached(&status)
                    .map_or(announced, |problem| problem.kind() == ProblemKind::Unreachable);
                if !is_stopping {
                    return Err(Failure::from(status));
                }
            }
        }
        tokio::time::sleep(pauses.next().unwrap_or(LAST_PAUSE)).await;
    }
}
