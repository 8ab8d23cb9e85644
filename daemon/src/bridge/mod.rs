//! The daemon as an MCP server, for other hosts.
//!
//! `clarvis mcp serve` only moves bytes. `pump` reads them as requests, `dispatch` answers each
//! through the session, and `outbox` holds what is on its way back.

mod asked;
mod dispatch;
mod exchange;
mod greeting;
mod host;
mod lists;
mod notices;
mod outbox;
mod pump;
mod resources;
mod search;
mod spill;
mod tools;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::exchange::Exchanges;
use self::host::Host;
use self::outbox::Outbox;
use crate::error::{Kind, Result};
use crate::frontend::Notice;
use crate::session::{Core, NewSession, Session, Wanted};

/// Hosts built on the TypeScript SDK drop the connection at a longer message.
const DEFAULT_MAX_MESSAGE: usize = 10 << 20;

/// Requests this close together share one look at the settings files.
const BURST: std::time::Duration = std::time::Duration::from_millis(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tools {
    Listed,
    /// A search tool and a call tool stand in for them.
    Searched,
}

/// What an earlier stream left behind. All empty for a first stream.
pub struct Resumption {
    pub state: Bytes,
    pub pending: Bytes,
    /// How many bytes at the start of the input the earlier stream may have acted on.
    pub doubtful: u64,
    pub pending_is_doubtful: bool,
}

pub struct Opening {
    pub session: NewSession,
    /// The one server to be transparent for.
    pub server: Option<String>,
    pub tools: Tools,
    pub max_message: Option<usize>,
    pub process_group: u32,
    pub follow_roots: bool,
    pub resumption: Resumption,
}

pub struct Checkpoint {
    pub consumed: u64,
    pub pending: Bytes,
    pub last: bool,
}

pub struct Output {
    pub data: Bytes,
    pub state: Bytes,
    pub checkpoint: Option<Checkpoint>,
    pub activity: Vec<Notice>,
}

/// A server and one of its tools or prompts.
type Route = (String, String);

/// What one host's requests share.
struct Bridge {
    session: Arc<Session>,
    server: Option<String>,
    tools: Tools,
    max_message: usize,
    follow_roots: bool,
    outbox: Arc<Outbox>,
    host: Arc<Mutex<Host>>,
    exchanges: Exchanges,
    /// False while the host is being asked for its roots, which may change the workspace.
    settled: watch::Sender<bool>,
    /// What the names in the last lists stand for: tools, and then prompts.
    routes: Mutex<[HashMap<String, Route>; 2]>,
    /// Until when lists wait for servers that have never been listed.
    patience: OnceLock<Instant>,
    /// Cancelled when the host is gone.
    closed: CancellationToken,
}

impl Bridge {
    /// Runs a task until it ends or the host is gone.
    fn in_background(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(task));
    }

    fn wanted(&self) -> Wanted<'_> {
        self.server.as_deref().map_or(Wanted::All, Wanted::One)
    }
}

/// Serves one host. A `None` in the input means that the bridge process is gone. Requests run as
/// the output is read, so a host that stops reading holds up nobody else.
pub async fn serve(
    core: &Arc<Core>,
    opening: Opening,
    input: BoxStream<'static, Option<Bytes>>,
) -> Result<impl Stream<Item = Output> + use<>> {
    drop(core.work.begin()?);
    if let Some(own) = core.pool.running().iter().find(|own| own.pid == opening.process_group) {
        let message = format!(
            "server `{}` runs `clarvis mcp serve`, which points back at Clarvis",
            own.server
        );
        return Err(Kind::InvalidSettings
            .error(message)
            .hint("remove that entry from Clarvis's settings"));
    }
    let bridge = Arc::new(Bridge {
        session: core.open_session(opening.session).await?,
        server: opening.server,
        tools: opening.tools,
        max_message: opening.max_message.unwrap_or(DEFAULT_MAX_MESSAGE),
        follow_roots: opening.follow_roots,
        outbox: Arc::default(),
        host: Arc::default(),
        exchanges: Exchanges::default(),
        settled: watch::Sender::new(true),
        routes: Mutex::default(),
        patience: OnceLock::new(),
        closed: CancellationToken::new(),
    });
    bridge.clear_old_results();
    let session = bridge.session.clone();
    let input = input.then(move |data| {
        let session = session.clone();
        async move {
            if session.last_used().elapsed() > BURST {
                let _ = session.refresh().await;
            }
            data
        }
    });
    Ok(pump::run(bridge, opening.resumption, input.boxed()))
}
