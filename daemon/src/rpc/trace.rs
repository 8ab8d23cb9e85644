//! `ActivityLog.Trace`: one server's messages, with credentials masked.

use std::sync::Arc;

use clarvis_proto::v1;
use futures::{Stream, StreamExt, stream};
use tokio::sync::broadcast::error::RecvError;

use crate::activity::micros;
use crate::mcp::log::Log;
use crate::mcp::trace::{Direction, TracedMessage};
use crate::session::redaction::mask_credentials;
use crate::work::blocking;

fn masked(message: &TracedMessage) -> String {
    let text = String::from_utf8_lossy(&message.bytes);
    let mut text = mask_credentials(&message.redactor.redact(text.trim_end()));
    if message.is_cut {
        // A secret at the cut is only partly there, and so was not recognised.
        text.truncate(text.floor_char_boundary(text.len() / 2));
        text.push_str(" [cut]");
    }
    text
}

pub fn messages(log: Arc<Log>) -> impl Stream<Item = v1::TraceMessage> + Send + 'static {
    let start = (log.trace.subscribe(), log);
    let messages = stream::unfold(start, |(mut messages, log)| async move {
        let mut skipped = 0;
        let message = loop {
            match messages.recv().await {
                Ok(message) => break message,
                Err(RecvError::Lagged(missed)) => skipped += missed,
                Err(RecvError::Closed) => return None,
            }
        };
        let converting = blocking(move || {
            Ok(v1::TraceMessage {
                time_micros: micros(message.time),
                from_server: message.direction == Direction::FromServer,
                text: masked(&message),
                skipped,
            })
        });
        Some((converting.await.ok()?, (messages, log)))
    });
    stream::iter([v1::TraceMessage::default()]).chain(messages)
}
