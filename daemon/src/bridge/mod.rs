//! The daemon as an MCP server, for other hosts.
//!
//! A [`Bridge`] serves one host, and deals in whole messages. A `transport` gives them to
//! `receive`, which starts an `exchange` for each request. `dispatch` works out the answer through
//! the session, and the answer waits in an `outbox` until the transport takes it.

mod budget;
mod changes;
mod channel;
mod dispatch;
mod exchange;
mod greeting;
mod host;
mod lists;
mod outbox;
mod receive;
mod relay;
mod request;
mod resources;
mod revisions;
mod roots;
mod state;
mod subscriptions;
#[cfg(test)]
mod tests;
mod tools;
pub mod transport;

use std::sync::{Arc, Once};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};

use self::exchange::Exchanges;
use self::host::Host;
use self::lists::Lists;
use self::relay::TaskOrigins;
pub use self::state::saved_workspace;
use crate::error::{Kind, Result};
use crate::events::Actor;
use crate::frontend::{FrontendHandle, LoginMode, Notice};
use crate::mcp::catalog::Era;
use crate::mcp::offer::{HostOffer, Modes};
use crate::session::toolbox::host_results::HostResults;
use crate::session::{Core, FrontendCapabilities, NewSession, Session};
use crate::settings::Caller;

/// Hosts built on the TypeScript SDK drop the connection at a longer message.
pub const DEFAULT_MAX_MESSAGE: usize = 10 << 20;
/// Left free in each message for the JSON-RPC envelope, and for the next message in the same read.
const MESSAGE_MARGIN: usize = 128 << 10;
/// Requests this close together share one look at the settings files.
const BURST: Duration = Duration::from_millis(1);

/// What `clarvis mcp serve` was asked for.
#[derive(Clone)]
pub struct Options {
    pub caller: Caller,
    pub actor: Actor,
    pub login: LoginMode,
    /// Empty unless the bridge joins a named session.
    pub session_name: String,
    /// The one server to show under its own names. `None` shows them all.
    pub server: Option<String>,
    /// A search tool and a call tool stand in for the servers' tools.
    pub search: bool,
    pub max_message: usize,
    /// The host's roots may name a better workspace than the caller's.
    pub follow_roots: bool,
    pub process_group: u32,
}

/// A server, and its own name for one of its tools, prompts or resources.
type Route = (String, String);

/// What the requests of one host share.
struct Bridge {
    options: Options,
    session: Arc<Session>,
    host: Arc<Host>,
    exchanges: Exchanges,
    lists: Lists,
    task_origins: TaskOrigins,
    /// False while the host is being asked for its roots, which may change the workspace.
    roots_known: watch::Sender<bool>,
    /// The era of the one server, once it is known.
    server_era: Mutex<Option<Era>>,
    /// Runs `greeting::start_servers` once for a stateless host.
    started_servers: Once,
    notifications: relay::NotificationQueue,
}

/// Closes its bridge when it is dropped: calls are cancelled, and private servers stop.
struct OpenBridge(Arc<Bridge>);

impl Drop for OpenBridge {
    fn drop(&mut self) {
        let Bridge { exchanges, host, session, .. } = &*self.0;
        exchanges.fail_all();
        host.close();
        if session.name.is_empty() {
            drop(session.end());
        }
    }
}

impl Bridge {
    /// `notices` takes warnings and logins, which are for the command and not for the host.
    async fn open(
        core: &Arc<Core>,
        options: Options,
        notices: mpsc::Sender<Notice>,
    ) -> Result<OpenBridge> {
        drop(core.work.begin()?);
        if let Some(own) = core.pool.running().iter().find(|own| own.pid == options.process_group) {
            let message = format!(
                "server `{}` runs `clarvis mcp serve`, which points back at Clarvis",
                own.server
            );
            return Err(Kind::InvalidSettings
                .error(message)
                .hint("remove that entry from Clarvis's settings"));
        }
        let session = NewSession {
            caller: options.caller.clone(),
            capabilities: FrontendCapabilities::new(false, options.login),
            name: options.session_name.clone(),
            actor: options.actor.clone(),
        };
        let session = core.open_session(session).await?;
        let host = Arc::new(Host::new(notices));
        host.update(|state| state.set_workspace(&options.caller.workspace));
        let bridge = Arc::new(Self {
            options,
            session,
            host,
            exchanges: Exchanges::default(),
            lists: Lists::default(),
            task_origins: TaskOrigins::default(),
            roots_known: watch::Sender::new(true),
            server_era: Mutex::default(),
            started_servers: Once::new(),
            notifications: Default::default(),
        });
        HostResults::remove_old(core);
        bridge.spawn(changes::follow(bridge.clone()));
        Ok(OpenBridge(bridge))
    }

    /// Runs a task until it ends or the bridge closes.
    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.host.closed.clone().run_until_cancelled_owned(task));
    }

    /// A transport calls this when input arrives.
    async fn refresh_settings(&self) {
        if self.session.last_used().elapsed() > BURST {
            // A request that needs the settings reports what is wrong with them.
            let _ = self.session.refresh().await;
        }
    }

    /// Whether the host sees one server as it is. That server's entry may still be `shared`.
    fn shows_one_server(&self) -> bool {
        self.options.server.is_some() && !self.options.search && self.session.name.is_empty()
    }

    /// The server to which everything is relayed that Clarvis does not handle, if there is one.
    fn relayed_server(&self) -> Option<&str> {
        let server = self.options.server.as_deref().filter(|_| self.shows_one_server())?;
        let is_shared = self.session.declared(server).is_ok_and(|entry| entry.options.shared);
        (!is_shared && self.host.state().version.is_some()).then_some(server)
    }

    fn server_era(&self) -> Option<Era> {
        *self.server_era.lock()
    }

    /// Brings the session in line with what is known of the host.
    fn update_session(&self) {
        let state = self.host.state();
        let offer = state.capabilities.clone().map(|capabilities| HostOffer {
            link: self.host.clone(),
            capabilities,
            relay: state.introduction().filter(|_| self.shows_one_server()),
        });
        let capabilities = FrontendCapabilities {
            elicitation: state.capabilities.as_ref().map(Modes::of).unwrap_or_default(),
            has_roots: state.has_roots(),
            host: offer,
            ..FrontendCapabilities::new(false, self.options.login)
        };
        let (roots, client) = (state.roots.clone(), state.client_name());
        drop(state);
        if let Some(roots) = roots {
            self.session.set_roots(roots);
        }
        if let Some(client) = client {
            self.session.set_client(&client);
        }
        self.session.set_capabilities(capabilities);
    }

    /// The frontend for work that belongs to no request of the host.
    fn background(&self, login: LoginMode) -> FrontendHandle {
        self.host.background_frontend(login)
    }

    /// The longest result that the host takes.
    fn max_result(&self) -> usize {
        let max_message = self.options.max_message;
        max_message - MESSAGE_MARGIN.min(max_message / 4)
    }

    fn results(&self) -> HostResults<'_> {
        HostResults::new(&self.session, self.max_result(), self.options.max_message)
    }
}
