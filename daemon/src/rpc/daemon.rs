//! The `Daemon` service.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use clarvis_proto::v1;
use clarvis_proto::v1::daemon_server::{Daemon, DaemonServer};
use futures::FutureExt;
use tokio_util::sync::CancellationToken;
use tonic::service::RoutesBuilder;
use tonic::{Request, Response};

use super::Reply;
use crate::process;
use crate::session::Core;

/// How long a client that was told to go on has to send its request.
const RETIREMENT_GRACE: Duration = Duration::from_secs(2);

/// What this service and the daemon's main loop tell each other.
pub struct Control {
    socket: PathBuf,
    manager: Option<&'static str>,
    started: Instant,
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

fn peer<T>(request: &Request<T>) -> &Peer {
    request.extensions().get().expect("every connection has a peer")
}

pub fn register(routes: &mut RoutesBuilder, core: &Arc<Core>) {
    routes.add_service(DaemonServer::new(Service(core.clone())));
}

struct Service(Arc<Core>);

impl Service {
    fn is_draining(&self) -> bool {
        self.0.work.draining().now_or_never().is_some()
    }
}

impl Daemon for Service {
    fn status<'a>(
        self: Arc<Self>,
        request: Request<v1::DaemonStatusRequest>,
    ) -> Reply<'a, v1::DaemonStatus> {
        Box::pin(async move {
            let (core, control) = (&self.0, &peer(&request).control);
            let memory = crate::work::blocking(|| Ok(process::own_memory())).await;
            let processes = super::servers::processes(core).await;
            let state = if self.is_draining() {
                v1::DaemonState::Stopping
            } else if control.retiring.is_cancelled() {
                v1::DaemonState::Retiring
            } else {
                v1::DaemonState::Running
            };
            Ok(Response::new(v1::DaemonStatus {
                pid: std::process::id(),
                version: env!("CARGO_PKG_VERSION").into(),
                socket: control.socket.display().to_string(),
                home: core.home.root().display().to_string(),
                executable: core.home.executable().display().to_string(),
                state: state.into(),
                manager: control.manager.unwrap_or_default().into(),
                uptime_seconds: control.started.elapsed().as_secs(),
                memory_bytes: memory?,
                sessions: super::sessions::list(core),
                processes,
                tasks: tokio::runtime::Handle::current().metrics().num_alive_tasks() as u64,
            }))
        })
    }

    fn stop<'a>(self: Arc<Self>, request: Request<v1::StopRequest>) -> Reply<'a, v1::StopResponse> {
        Box::pin(async move {
            let control = &peer(&request).control;
            self.0.work.drain();
            if request.get_ref().force {
                control.hurry.cancel();
            }
            control.stopped.cancelled().await;
            Ok(Response::new(v1::StopResponse { pid: std::process::id() }))
        })
    }

    fn retire<'a>(
        self: Arc<Self>,
        request: Request<v1::RetireRequest>,
    ) -> Reply<'a, v1::RetireResponse> {
        Box::pin(async move {
            let (work, Peer { control, gone }) = (&self.0.work, peer(&request).clone());
            let stopped = if request.get_ref().pid != std::process::id() {
                false
            } else if work.is_idle() || self.is_draining() {
                work.drain();
                control.stopped.cancelled().await;
                true
            } else {
                // Otherwise the last call could end, and the daemon stop, before this client's arrives.
                let hold = work.hold();
                tokio::spawn(async move {
                    let _ = tokio::time::timeout(RETIREMENT_GRACE, gone.cancelled()).await;
                    drop(hold);
                });
                control.retiring.cancel();
                false
            };
            Ok(Response::new(v1::RetireResponse { stopped }))
        })
    }
}
