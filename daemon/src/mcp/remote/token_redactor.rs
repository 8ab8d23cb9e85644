//! Keeps our OAuth token out of the errors, progress and log lines in which a server repeats it.

use bytes::Bytes;
use futures::future::BoxFuture;

use crate::error::Error;
use crate::json::Members;
use crate::mcp::transport::{Inbox, Receiver};
use crate::mcp::wire;
use crate::oauth::Bearer;

pub struct TokenRedactor {
    pub inbox: Inbox,
    pub bearer: Bearer,
}

impl Receiver for TokenRedactor {
    fn deliver(&self, message: Bytes) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            if !self.bearer.appears_in(&message) {
                return self.inbox.deliver(message).await;
            }
            let bearer = self.bearer.clone();
            let redact = move |message: &Bytes| match Members::scan(message) {
                // A result passes value for value, whatever it holds.
                Some(members) if members.get("result").is_some() => message.clone(),
                _ => bearer.redact(&String::from_utf8_lossy(message)).into(),
            };
            self.inbox.deliver(wire::read_with(&message, redact).await).await;
        })
    }

    fn awaits(&self, id: u64) -> bool {
        self.inbox.awaits(id)
    }

    fn is_subscribed(&self) -> bool {
        self.inbox.is_subscribed()
    }

    fn fail(&self, id: u64, error: Error) {
        self.inbox.fail(id, error);
    }

    fn log(&self, line: &str) {
        self.inbox.log(line);
    }

    fn lost(&self, reason: Error) {
        self.inbox.lost(reason);
    }
}
