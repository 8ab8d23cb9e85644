//! Serving the API until something asks for a stop, and then stopping in order.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use clarvis_proto::endpoint::{CONNECTION_WINDOW, MAX_FRAME, STREAM_WINDOW};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tonic::transport::Server;

use super::lock::InstanceLock;
use super::log::Log;
use super::removal::ShutdownWatch;
use super::{Start, VERSION, connection, overflow, report_liveness};
use crate::error::Result;
use crate::home::Home;
use crate::platform::{self, ServiceState, StopRequests};
use crate::rpc::daemon::Control;
use crate::session::Core;
use crate::store::private;
use crate::work::{Work, blocking};

/// How long running calls get to finish. `TimeoutStopSec` in the systemd unit allows for this.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);

/// How long the servers then get to stop.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);

/// How long clients get to read their last replies.
const LAST_REPLY_TIMEOUT: Duration = Duration::from_secs(2);

/// HTTP/2 takes a burst of cancellations for an attack, but every client here is the user.
const MAX_CANCELLED_UNSEEN: usize = 4096;

pub async fn serve(home: Home, start: Start, log: &Log) -> Result<()> {
    let mut signals = StopRequests::listen()?;
    let (mut lock, listener) = tokio::select! {
        acquired = InstanceLock::acquire(&home, start) => acquired?,
        _ = signals.next() => return Ok(()),
    };
    let removal = ShutdownWatch::new(&home, lock.socket());

    let work = Work::default();
    let core = Core::new(home.clone(), work.clone());
    let control = Arc::new(Control::new(lock.socket(), lock.manager));
    let closing = CancellationToken::new();
    let (connections, listener_closed) =
        connection::accept(listener, control.clone(), work.clone(), overflow::serve(&core))?;
    let server = tokio::spawn(
        Server::builder()
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_frame_size(MAX_FRAME)
            .http2_max_pending_accept_reset_streams(Some(MAX_CANCELLED_UNSEEN))
            .add_routes(crate::rpc::routes(&core))
            .serve_with_incoming_shutdown(connections, closing.clone().cancelled_owned()),
    );
    let swept = home.clone();
    tokio::spawn(blocking(move || {
        private::remove_drafts_in_home(&swept);
        Ok(())
    }));
    tokio::spawn(report_liveness());
    #[cfg(target_os = "linux")]
    tokio::spawn(super::trim::trim_when_idle(work.clone()));

    let (pid, socket) = (std::process::id(), lock.socket());
    tracing::info!("clarvisd {VERSION} (pid {pid}) is listening on {}", socket.display());
    log.flush();
    platform::announce(ServiceState::Ready);
    if start == Start::Detached {
        // The client that started this daemon is waiting for the pipe to close.
        let log = private::append(&home.places().log_file());
        let nowhere = |_| File::options().write(true).open(platform::NULL_DEVICE);
        platform::redirect_stderr(log.or_else(nowhere)?)?;
    }

    let reason = tokio::select! {
        signal = signals.next() => signal,
        () = work.draining() => "a client asked",
        () = async { control.retiring.cancelled().await; work.idle().await } => "an upgrade",
        () = removal.removed() => "its home or its socket was removed",
    };
    work.drain();
    tracing::info!("stopping: {reason}");
    platform::announce(ServiceState::Stopping);
    let publishing = async {
        if removal.has_home().await {
            lock.publish_stopping().await;
        }
    };
    let _ = timeout(LAST_REPLY_TIMEOUT, publishing).await;
    tokio::select! {
        biased;
        () = work.drained() => {}
        () = tokio::time::sleep(DRAIN_TIMEOUT) => tracing::warn!("cutting off what is still running"),
        () = control.hurry.cancelled() => tracing::warn!("cutting off running calls, as asked"),
        signal = signals.next() => tracing::warn!("cutting off running calls: {signal}"),
    }
    if timeout(SHUTDOWN_TIMEOUT, core.shutdown()).await.is_err() {
        tracing::warn!("some servers have not stopped in time, and end with the daemon");
    }

    // Nobody may be told that the daemon has stopped while it can still be connected to.
    closing.cancel();
    listener_closed.cancelled().await;
    control.stopped.cancel();
    // What was cut off has failed by now, but a token may still be on its way to the disk.
    let (_, served) = tokio::join!(
        timeout(LAST_REPLY_TIMEOUT, work.drained()),
        timeout(LAST_REPLY_TIMEOUT, server),
    );
    tracing::info!("stopped");
    // The lock is released by the exit itself, when no thread can write to the home any more.
    std::mem::forget(lock);
    match served {
        Ok(outcome) => Ok(outcome.map_err(io::Error::from)?.map_err(io::Error::other)?),
        Err(_still_connected) => Ok(()),
    }
}
