//! The transports that reach a server over the network.

mod endpoint;
mod events;
mod listener;
mod mirror;
mod refusal;
mod screen;
mod sse;
mod streamable;
mod websocket;

use std::sync::Arc;

use self::endpoint::Endpoint;
use super::transport::{Inbox, Transport, too_large};
use crate::error::{Error, Kind, Result};
use crate::launch::Launch;
use crate::launch::Target;
use crate::net::Clients;
use crate::oauth::OAuth;
use crate::settings::TransportKind;

/// Makes the transport that the entry names. Streamable HTTP sends nothing until its first message.
pub async fn connect(
    launch: &Launch,
    clients: &Arc<Clients>,
    oauth: &Arc<OAuth>,
    inbox: Inbox,
) -> Result<Arc<dyn Transport>> {
    let Target::Remote(remote) = &launch.target else {
        unreachable!("only a remote launch is handed to a remote transport")
    };
    let client = match remote.kind {
        TransportKind::Ws => clients.unpooled(&remote.network).await?,
        _ => clients.get(&remote.network).await?,
    };
    let bearer = oauth.bearer(launch).await?;
    let inbox = match bearer.clone() {
        Some(bearer) => Arc::new(screen::Screen { inbox, bearer }),
        None => inbox,
    };
    let endpoint = Arc::new(Endpoint::new(launch, remote, client, bearer)?);
    Ok(match remote.kind {
        TransportKind::Ws => Arc::new(websocket::WebSocket::open(&endpoint, inbox).await?),
        TransportKind::Sse => Arc::new(sse::Sse::open(endpoint, inbox).await?),
        _ => Arc::new(streamable::Streamable::new(endpoint, inbox)),
    })
}

fn cut_off(why: impl std::fmt::Display) -> Error {
    Kind::OutcomeUnknown.error(format!("the connection broke: {why}"))
}
