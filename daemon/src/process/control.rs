//! The daemon's own process, as clients see and steer it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use tokio_util::sync::CancellationToken;

/// What the `Daemon` service and the main loop tell each other.
pub struct Control {
    pub socket: PathBuf,
    pub manager: Option<&'static str>,
    pub started: Instant,
    /// A newer version is waiting for the daemon to be idle.
    pub retiring: CancellationToken,
    /// The stop is not to wait for running calls.
    pub hurry: CancellationToken,
    /// Every server has stopped and the socket is closed.
    pub stopped: CancellationToken,
}

impl Control {
    pub fn new(socket: PathBuf, manager: Option<&'static str>) -> Self {
        let [retiring, hurry, stopped] = Default::default();
        Self { socket, manager, started: Instant::now(), retiring, hurry, stopped }
    }
}

/// Comes with every request, from its connection.
#[derive(Clone)]
pub struct Peer {
    pub control: Arc<Control>,
    /// The connection has closed.
    pub gone: CancellationToken,
}
