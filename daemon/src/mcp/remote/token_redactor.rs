//! Keeps our OAuth token out of the errors, progress and log lines in which a server repeats it.

use async_trait::async_trait;
use bytes::Bytes;

use crate::error::Error;
use crate::json::Members;
use crate::mcp::transport::{Inbox, Receiver};
use crate::oauth::Bearer;

pub struct TokenRedactor {
    pub inbox: Inbox,
    pub bearer: Bearer,
}

#[async_trait]
impl Receiver for TokenRedactor {
    async fn deliver(&self, message: Bytes) {
        // A result passes value for value, whatever it holds.
        if self.bearer.appears_in(&message)
            && Members::scan(&message).is_none_or(|members| members.get("result").is_none())
        {
            let redacted = self.bearer.redact(&String::from_utf8_lossy(&message));
            return self.inbox.deliver(redacted.into()).await;
        }
        self.inbox.deliver(message).await;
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
