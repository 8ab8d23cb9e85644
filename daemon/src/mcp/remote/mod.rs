//! The transports that reach a server over the network.

mod cookies;
mod credentials;
mod endpoint;
mod events;
mod failure;
mod listener;
mod mirror;
mod refusal;
mod sse;
mod streamable;
mod token_redactor;
mod websocket;

use std::sync::Arc;

use self::endpoint::Endpoint;
pub use self::mirror::add_headers;
use super::transport::{Inbox, Transport};
use crate::error::Result;
use crate::launch::Launch;
use crate::net::Clients;
use crate::oauth::OAuth;
use crate::settings::TransportKind;

/// Makes the transport that the entry names. Streamable HTTP sends nothing until its first message.
pub async fn connect(
    launch: &Arc<Launch>,
    clients: &Arc<Clients>,
    oauth: &Arc<OAuth>,
    inbox: Inbox,
) -> Result<Arc<dyn Transport>> {
    let remote = oauth.run_credential_commands(launch).await?;
    let client = match remote.kind {
        TransportKind::Ws => clients.unpooled(&remote.network).await?,
        _ => clients.get(&remote.network).await?,
    };
    let bearer = oauth.bearer(launch, &remote).await?;
    let inbox = match bearer.clone() {
        Some(bearer) => Arc::new(token_redactor::TokenRedactor { inbox, bearer }),
        None => inbox,
    };
    let headers = credentials::ConfiguredHeaders::new(oauth, launch, &remote)?;
    let endpoint = Arc::new(Endpoint::new(launch, &remote, client, headers, bearer));
    Ok(match remote.kind {
        TransportKind::Ws => Arc::new(websocket::WebSocket::open(&endpoint, inbox).await?),
        TransportKind::Sse => Arc::new(sse::Sse::open(endpoint, inbox).await?),
        _ => Arc::new(streamable::Streamable::new(endpoint, inbox)),
    })
}
