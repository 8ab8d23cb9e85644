//! A request of the host, on its way to a server.

use std::sync::Arc;

use super::exchange::{Era, Exchange};
use crate::error::{Kind, Result};
use crate::frontend::FrontendHandle;
use crate::json::{Json, Members};
use crate::mcp::wire::Reply;
use crate::session::{Initiator, Outcome, ServerRequest};

/// A request of the host, without what concerns only the hop to us.
pub struct Asked {
    pub exchange: Arc<Exchange>,
    pub params: Members,
    pub meta: Members,
}

impl Asked {
    pub fn text(&self, name: &str) -> Result<String> {
        let text = self.params.text(name).map(Into::into);
        text.ok_or_else(|| {
            Kind::InvalidArgument.error(format!("`{name}` is missing, or not a string"))
        })
    }

    pub fn frontend(&self) -> FrontendHandle {
        self.exchange.clone()
    }

    /// A stateless host can be asked for its roots only while it waits for an answer.
    pub async fn learn_roots(&self, server: &str) {
        let bridge = &self.exchange.bridge;
        let takes_roots = || {
            bridge
                .session
                .declared(server)
                .is_ok_and(|declared| declared.options.roots && !declared.options.shared)
        };
        if self.exchange.era == Era::Stateless && takes_roots() && bridge.host.lock().has_roots() {
            bridge
                .take_roots(Box::pin(self.exchange.ask("roots/list", Json::EMPTY_OBJECT)).await)
                .await;
        }
    }

    /// Passes the request to a server as it now stands.
    pub async fn forward(self, server: &str, method: &'static str) -> Result<Reply> {
        if method != "completion/complete" {
            self.learn_roots(server).await;
        }
        let frontend = self.frontend();
        let session = &self.exchange.bridge.session;
        let request =
            ServerRequest { meta: self.meta, ..ServerRequest::new(server, method, self.params) };
        let context = session.new_context(Initiator::Host, &frontend);
        session.send(request, context).await.map(Outcome::into_reply)
    }
}
