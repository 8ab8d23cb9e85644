//! Becoming the one daemon of a home.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use clarvis_proto::endpoint::{self, Listener, Lock, Places, Presence};

use super::{Start, VERSION};
use crate::error::{Error, Kind, Result};
use crate::home::Home;
use crate::platform;
use crate::store::private;
use crate::work::blocking;

/// Longer than the slowest stop.
const PREDECESSOR_TIMEOUT: Duration = Duration::from_secs(50);

const MAX_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The lifetime lock, and what is published under it.
pub struct InstanceLock {
    _lock: Lock,
    presence: Presence,
    presence_file: PathBuf,
    pub manager: Option<&'static str>,
}

impl InstanceLock {
    /// Takes the lock, publishes this daemon's version, and only then listens.
    pub async fn acquire(home: &Home, start: Start) -> Result<(Self, Listener)> {
        let places = home.places();
        let (activated, socket) = platform::activated_listener()?.unzip();
        let manager = match start {
            _ if activated.is_some() => Some("systemd"),
            Start::Launchd => Some("launchd"),
            Start::Foreground | Start::Detached => None,
        };
        let lock = wait_for_predecessor(places).await?;
        let presence = Presence {
            pid: std::process::id(),
            version: VERSION.into(),
            socket: socket.unwrap_or_else(|| places.socket()),
            stopping: false,
            service_program: manager.map(|_| platform::invoked_as(home.executable())),
        };
        let lock = Self { _lock: lock, presence, presence_file: Presence::path(places), manager };
        lock.publish().await;
        let listener = match activated {
            Some(listener) => listener,
            None => Listener::bind(places).await?,
        };
        Ok((lock, listener))
    }

    pub fn socket(&self) -> PathBuf {
        self.presence.socket.clone()
    }

    /// Makes new clients wait for the next daemon, where this one would refuse their work.
    pub async fn publish_stopping(&mut self) {
        self.presence.stopping = true;
        self.publish().await;
    }

    /// Calls need no disk, so a full one costs only the automatic upgrade.
    async fn publish(&self) {
        let (path, text) = (self.presence_file.clone(), self.presence.to_string());
        let write = move || {
            private::update_cache(&path, text.as_bytes())
                .inspect_err(|_| drop(std::fs::remove_file(&path)))
        };
        if let Err(error) = blocking(write).await {
            tracing::warn!("{error}");
        }
    }
}

/// Waits for a daemon that is on its way out, and gives way to one that is serving.
async fn wait_for_predecessor(places: &Places) -> Result<Lock> {
    let lock = Lock::lifetime(places)?;
    let began = Instant::now();
    while !lock.try_take()? {
        // A client holds the lock for an instant when it looks for a daemon.
        tokio::time::sleep(began.elapsed().clamp(Duration::from_millis(1), MAX_POLL_INTERVAL))
            .await;
        if lock.try_take()? {
            break;
        }
        let holder = Presence::read(places);
        if let Some(holder) = &holder
            && !holder.stopping
            && endpoint::connect(&holder.socket).await.is_ok_and(|answer| answer.is_some())
        {
            return Err(already_running(places, holder));
        }
        if began.elapsed() > PREDECESSOR_TIMEOUT {
            let pid = holder.map_or_else(String::new, |holder| format!(" (pid {})", holder.pid));
            let lock = places.lifetime_lock();
            return Err(Kind::TimedOut
                .error(format!("another daemon{pid} holds {}, and does not answer", lock.display()))
                .hint("if it is stuck, end that process"));
        }
    }
    Ok(lock)
}

fn already_running(places: &Places, holder: &Presence) -> Error {
    let (root, socket) = (places.root().display(), holder.socket.display());
    let error = Kind::Failed
        .error(format!("a daemon is already running for {root} (pid {}, on {socket})", holder.pid));
    if holder.is_at(&places.socket()) {
        error.hint("stop it with `clarvis daemon stop`")
    } else {
        error.hint("set CLARVIS_SOCKET to its socket, or use another CLARVIS_HOME")
    }
}
