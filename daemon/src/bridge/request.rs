//! A request of the host, on its way to a server.

use std::sync::Arc;

use super::exchange::Exchange;
use super::{Bridge, relay, roots, state};
use crate::error::{Kind, Result};
use crate::frontend::FrontendHandle;
use crate::json::Members;
use crate::mcp::wire;
use crate::session::{Initiator, Outcome, RequestContext, ServerRequest};

pub struct HostRequest {
    pub exchange: Arc<Exchange>,
    pub method: String,
    /// Without `_meta`.
    pub params: Members,
    /// Its `_meta`, without what concerns only the way from the host to us.
    pub meta: Members,
}

impl HostRequest {
    pub fn bridge(&self) -> &Arc<Bridge> {
        &self.exchange.bridge
    }

    pub fn text(&self, name: &str) -> Result<String> {
        let text = self.params.text(name).map(Into::into);
        text.ok_or_else(|| {
            Kind::InvalidArgument.error(format!("`{name}` is missing, or not a string"))
        })
    }

    pub fn frontend(&self) -> FrontendHandle {
        self.exchange.clone()
    }

    pub fn context(&self) -> RequestContext {
        let mut context = self.bridge().session.new_context(Initiator::Host, &self.frontend());
        // Several stateless hosts may share an HTTP token, and so a session.
        if let Some(client) = self.meta.get(wire::META_CLIENT).and_then(state::client_name)
            && client != context.actor.client
        {
            Arc::make_mut(&mut context.actor).client = client;
        }
        context
    }

    /// Passes the request to a server as it now stands.
    pub async fn send(self, server: &str) -> Result<Outcome> {
        self.send_with(server, false).await
    }

    /// See [`ServerRequest::needs_confirmation`].
    pub async fn send_with(mut self, server: &str, needs_confirmation: bool) -> Result<Outcome> {
        let log_level = self.bridge().host.state().log_level.clone();
        if self.exchange.is_stateless() {
            Box::pin(self.prepare_stateless(server)).await?;
        } else if let Some(level) = log_level {
            // A stateless server takes the level with each request.
            self.meta.set(wire::META_LOG_LEVEL, level);
        }
        let context = self.context();
        let request = ServerRequest {
            meta: self.meta,
            needs_confirmation,
            ..ServerRequest::new(server, self.method, self.params)
        };
        self.exchange.bridge.session.send(request, context).await
    }

    async fn prepare_stateless(&self, server: &str) -> Result<()> {
        let is_retry = self.params.get("requestState").is_some();
        let needs_roots = roots::are_wanted_by(self, server);
        // Such a server asks the host itself, and its `requestState` comes back to it.
        if !(is_retry || needs_roots) || relay::has_stateless_server(self.bridge()).await {
            return Ok(());
        }
        if is_retry {
            return Err(Kind::InvalidArgument.error(relay::UNKNOWN_STATE));
        }
        roots::fetch_during(self).await;
        Ok(())
    }
}
