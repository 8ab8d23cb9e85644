//! One message a frame over a WebSocket. The upgrade is an ordinary request, so that proxies, CAs
//! and headers work as they do for HTTP.

use std::time::Duration;

use clarvis_proto::MAX_MCP_MESSAGE;
use futures::future::BoxFuture;
use futures::stream::{SplitSink, SplitStream};
use futures::{SinkExt, StreamExt};
use http::header::{
    CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_PROTOCOL,
    SEC_WEBSOCKET_VERSION, UPGRADE,
};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use reqwest::Upgraded;
use tokio::sync::{mpsc, oneshot};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{self, Message};
use tokio_util::task::AbortOnDropHandle;

use super::endpoint::Endpoint;
use super::failure::cut_off;
use super::refusal::Refusal;
use crate::error::{Error, Kind, Result};
use crate::mcp::transport::too_large;
use crate::mcp::transport::{Inbox, Medium, Outgoing, Transport};
use crate::net;

type Socket = WebSocketStream<Upgraded>;

/// A frame, and who waits until it is written.
type Queued = (Message, oneshot::Sender<()>);

const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct WebSocket {
    /// One task writes, so that a cancelled request never leaves half a frame behind.
    outgoing: mpsc::Sender<Queued>,
    task: AbortOnDropHandle<()>,
}

impl WebSocket {
    pub async fn open(endpoint: &Endpoint, inbox: Inbox) -> Result<Self> {
        let key = generate_key();
        let headers = HeaderMap::from_iter([
            (CONNECTION, HeaderValue::from_static("Upgrade")),
            (UPGRADE, HeaderValue::from_static("websocket")),
            (SEC_WEBSOCKET_VERSION, HeaderValue::from_static("13")),
            (SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static("mcp")),
            (SEC_WEBSOCKET_KEY, HeaderValue::try_from(&key).expect("the key is Base64")),
        ]);
        let response = endpoint.request(Method::GET, &headers).await?;
        let proof = derive_accept_key(key.as_bytes());
        if response.status() != StatusCode::SWITCHING_PROTOCOLS
            || response.headers().get(SEC_WEBSOCKET_ACCEPT).is_none_or(|given| *given != *proof)
        {
            let refusal = Refusal::read(endpoint, response).await;
            return Err(refusal.into_error(endpoint).context("cannot open a WebSocket"));
        }
        let upgraded = response.upgrade().await.map_err(|error| cut_off(net::reason(&error)))?;
        let config = WebSocketConfig::default()
            .read_buffer_size(16 << 10)
            .max_message_size(Some(MAX_MCP_MESSAGE))
            .max_frame_size(Some(MAX_MCP_MESSAGE));
        let (sink, frames) =
            Socket::from_raw_socket(upgraded, Role::Client, Some(config)).await.split();
        let (outgoing, queue) = mpsc::channel(16);
        let task = tokio::spawn(async move {
            let reason = tokio::select! {
                reason = read(frames, &inbox) => reason,
                reason = write(sink, queue) => reason,
            };
            inbox.lost(reason);
        });
        Ok(Self { outgoing, task: AbortOnDropHandle::new(task) })
    }

    async fn transmit(&self, frame: Message) -> Result<()> {
        let (done, written) = oneshot::channel();
        let closed = |_| Kind::Unreachable.error("the WebSocket has closed");
        self.outgoing.send((frame, done)).await.map_err(closed)?;
        written.await.map_err(|_| cut_off("the WebSocket closed"))
    }
}

async fn read(mut frames: SplitStream<Socket>, inbox: &Inbox) -> Error {
    loop {
        match frames.next().await {
            Some(Ok(frame @ (Message::Text(_) | Message::Binary(_)))) => {
                inbox.deliver(frame.into_data()).await;
            }
            Some(Ok(Message::Close(_))) | None => {
                return cut_off("the server closed the WebSocket");
            }
            Some(Ok(_)) => {}
            Some(Err(tungstenite::Error::Capacity(_))) => return too_large(),
            Some(Err(error)) => return cut_off(error),
        }
    }
}

async fn write(mut sink: SplitSink<Socket, Message>, mut queue: mpsc::Receiver<Queued>) -> Error {
    while let Some((frame, done)) = queue.recv().await {
        // Its sender has given up while it waited here, so it must not run now.
        if done.is_closed() {
            continue;
        }
        if let Err(error) = sink.send(frame).await {
            return cut_off(error);
        }
        let _ = done.send(());
    }
    cut_off("the WebSocket was dropped")
}

impl Transport for WebSocket {
    fn send<'a>(&'a self, message: Outgoing<'a>) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            self.transmit(Message::Text(message.body.try_into().expect("JSON is UTF-8"))).await
        })
    }

    fn medium(&self) -> Medium {
        Medium::Stream
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            let _ = tokio::time::timeout(CLOSE_TIMEOUT, self.transmit(Message::Close(None))).await;
            self.task.abort();
        })
    }
}
