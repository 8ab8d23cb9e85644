//! The event bus. The pipeline and the pool publish what happens, and the activity record listens.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::sync::broadcast;

/// How many events a subscriber may fall behind before it misses some.
const CAPACITY: usize = 4096;

/// Who makes a session's requests.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Actor {
    /// Which of our frontends, such as `cli` or `bridge`.
    pub frontend: String,
    /// The host behind a bridge, such as `claude-code`. Otherwise the same as `frontend`.
    pub client: String,
    pub profile: Option<String>,
    /// The name of the HTTP token that the requests carry.
    pub token: Option<String>,
}

/// A request to a server, as it enters the pipeline.
#[derive(Debug)]
pub struct RequestSummary {
    /// Unique while the daemon runs.
    pub id: u64,
    pub time: SystemTime,
    pub actor: Arc<Actor>,
    pub workspace: PathBuf,
    pub server: String,
    pub method: String,
    /// The name of the tool or prompt, without its server. Empty for other requests.
    pub name: String,
    pub request_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestOutcome {
    Ok,
    /// It failed, or the tool reported an error.
    Error,
    Denied,
    Cancelled,
    Timeout,
    /// It was cut off after it was sent.
    Unknown,
}

#[derive(Debug)]
pub struct RequestResult {
    pub outcome: RequestOutcome,
    pub duration: Duration,
    pub result_bytes: usize,
    /// Why it failed or was refused. It quotes neither arguments nor results.
    pub reason: String,
    /// Only for a server whose entry has `record_content`: redacted, and cut to a limit.
    pub arguments: Option<String>,
    pub result: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServerChange {
    Started,
    Exited,
    ToolsChanged,
}

#[derive(Debug)]
pub struct ServerEvent {
    pub change: ServerChange,
    /// `None` when one process serves all workspaces.
    pub workspace: Option<PathBuf>,
    pub server: String,
    /// One line, such as the exit status. It holds no secret.
    pub detail: String,
    /// The start or the exit was not the wanted one.
    pub failed: bool,
}

#[derive(Clone, Debug)]
pub enum Event {
    RequestStarted(Arc<RequestSummary>),
    RequestFinished(Arc<RequestSummary>, Arc<RequestResult>),
    Server(Arc<ServerEvent>),
}

/// Clones publish to the same subscribers.
#[derive(Clone)]
pub struct EventBus(broadcast::Sender<Event>);

impl Default for EventBus {
    fn default() -> Self {
        Self(broadcast::Sender::new(CAPACITY))
    }
}

impl EventBus {
    /// Never waits. A subscriber that has fallen behind is told how many events it missed.
    pub fn publish(&self, event: Event) {
        let _ = self.0.send(event);
    }

    pub fn subscribe(&self) -> broadcast::Receiver<Event> {
        self.0.subscribe()
    }
}
