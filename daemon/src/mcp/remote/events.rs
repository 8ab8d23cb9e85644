//! Reads a stream of server-sent events, in bounded memory.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use clarvis_proto::MAX_MCP_MESSAGE;
use futures::StreamExt;
use futures::stream::BoxStream;
use http::HeaderValue;
use reqwest::Response;
use sse_stream::{Sse, SseByteStream};

use super::endpoint::has_type;
use super::failure::cut_off;
use crate::error::{Kind, Result};
use crate::mcp::transport::Inbox;
use crate::mcp::transport::too_large;
use crate::net;

pub const MEDIA_TYPE: &str = "text/event-stream";

/// Room for field names and comments, and for the next event's start in the same chunk.
const MAX_UNPARSED: usize = MAX_MCP_MESSAGE + (8 << 20);

const DEFAULT_RETRY: Duration = Duration::from_millis(500);
const MIN_RETRY: Duration = Duration::from_millis(20);
const MAX_RETRY: Duration = Duration::from_secs(3600);

pub fn is_stream(response: &Response) -> bool {
    response.status().is_success() && has_type(response, MEDIA_TYPE)
}

/// How to take up a stream again after its connection has ended.
#[derive(Default)]
pub struct ResumePoint {
    pub last_id: Option<HeaderValue>,
    retry: Option<Duration>,
}

impl ResumePoint {
    /// How long the server asked us to wait before we reconnect.
    pub fn pause(&self) -> Duration {
        self.retry.unwrap_or(DEFAULT_RETRY).clamp(MIN_RETRY, MAX_RETRY)
    }
}

pub struct Events {
    stream: BoxStream<'static, Result<Sse, sse_stream::Error>>,
    /// Bytes read since the last event. The parser has no limit of its own.
    unparsed: Arc<AtomicUsize>,
}

impl Events {
    pub fn new(response: Response) -> Self {
        let unparsed = Arc::new(AtomicUsize::new(0));
        let counter = unparsed.clone();
        let chunks = response.bytes_stream().map(move |chunk| {
            let chunk = chunk.map_err(|error| io::Error::other(net::reason(&error)))?;
            if counter.fetch_add(chunk.len(), Ordering::Relaxed) + chunk.len() > MAX_UNPARSED {
                return Err(io::Error::from(io::ErrorKind::OutOfMemory));
            }
            Ok(chunk)
        });
        Self { stream: SseByteStream::new(chunks).boxed(), unparsed }
    }

    /// The end of the stream is an error too, of the kind `OutcomeUnknown`.
    pub async fn next(&mut self) -> Result<Sse> {
        let event = self.stream.next().await;
        let unparsed = self.unparsed.swap(0, Ordering::Relaxed);
        match event {
            _ if unparsed > MAX_UNPARSED => Err(too_large()),
            Some(Ok(Sse { data: Some(data), .. })) if data.len() > MAX_MCP_MESSAGE => {
                Err(too_large())
            }
            Some(Ok(event)) => Ok(event),
            Some(Err(sse_stream::Error::Body(why))) => Err(cut_off(why)),
            Some(Err(why)) => {
                Err(Kind::Failed.error(format!("its event stream is invalid: {why}")))
            }
            None => Err(cut_off("the server closed its event stream")),
        }
    }

    /// Reads one event, and delivers it if it is a message.
    pub async fn relay(&mut self, inbox: &Inbox, position: &mut ResumePoint) -> Result<()> {
        let event = self.next().await?;
        if let Some(id) = event.id {
            position.last_id = HeaderValue::try_from(id).ok().filter(|id| !id.is_empty());
        }
        position.retry = event.retry.map(Duration::from_millis).or(position.retry);
        let is_message = matches!(event.event.as_deref(), None | Some("" | "message"));
        if let Some(data) = event.data.filter(|data| is_message && !data.is_empty()) {
            inbox.deliver(data.into()).await;
        }
        Ok(())
    }

    /// Reads the last few bytes in the background. An HTTP/1.1 connection goes back to the pool
    /// only when its response has been read to the end.
    pub fn finish(mut self) {
        let drain = async move { while self.next().await.is_ok() {} };
        tokio::spawn(tokio::time::timeout(Duration::from_secs(1), drain));
    }
}
