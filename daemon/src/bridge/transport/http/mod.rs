//! Streamable HTTP at `/mcp`, with sessions and in the stateless revision.
//!
//! Each request passes `access`, and then `handler` gives its message to the bridge of its entry
//! in `sessions`. The `response` is JSON when the answer is all there is, and otherwise a stream.

mod access;
mod handler;
mod headers;
mod response;
mod sessions;

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{Stream, stream};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, mpsc};
use tokio_util::sync::CancellationToken;

use self::access::AllowedHosts;
use self::handler::Handler;
use self::sessions::Sessions;
use super::MAX_NOTICES;
use crate::bridge::budget::Budget;
use crate::bridge::{Bridge, Options};
use crate::error::{Kind, Result};
use crate::frontend::Notice;
use crate::session::Core;

/// Further connections wait to be accepted.
const MAX_CONNECTIONS: usize = 512;
/// How long a connection may take to send the head of its next request.
const HEAD_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a closing endpoint lets the last responses be read.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
/// After a failure to accept, such as a moment without file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

struct Endpoint {
    core: Arc<Core>,
    options: Options,
    allowed_hosts: AllowedHosts,
    sessions: Sessions,
    /// For the bodies that are still arriving.
    bodies: Arc<Budget>,
    notices: mpsc::Sender<Notice>,
    closed: CancellationToken,
}

pub struct Listening {
    pub address: SocketAddr,
    /// What [`crate::bridge::saved_workspace`] reads.
    pub state: Bytes,
}

/// Listens until the stream of notices is dropped, or the daemon has drained.
pub async fn listen(
    core: &Arc<Core>,
    options: Options,
    address: SocketAddr,
    allowed_hosts: &[String],
) -> Result<(Listening, impl Stream<Item = Notice> + use<>)> {
    let (sender, notices) = mpsc::channel(MAX_NOTICES);
    // An unknown profile or server is the command's error, and not each request's.
    let trial = Bridge::open(core, options.clone(), sender.clone()).await?;
    if let Some(server) = &options.server {
        trial.0.session.declared(server)?;
    }
    let state = trial.0.host.take_unsaved_state();
    let listener = TcpListener::bind(address).await.map_err(|error| {
        Kind::Failed
            .error(format!("cannot listen on {address}: {error}"))
            .hint("choose another port or address; port 0 picks a free one")
    })?;
    let address = listener.local_addr()?;
    if !address.ip().is_loopback() {
        let warning = Kind::Failed
            .error(format!("other machines can reach {address}, and HTTP does not encrypt tokens"))
            .hint("use it on a private network only, or behind a proxy that adds TLS");
        let _ = sender.try_send(Notice::Warning(warning));
    }
    let closed = CancellationToken::new();
    let endpoint = Arc::new(Endpoint {
        core: core.clone(),
        options,
        allowed_hosts: AllowedHosts::new(address, allowed_hosts),
        sessions: Sessions::default(),
        bodies: Budget::for_requests(),
        notices: sender,
        closed: closed.clone(),
    });
    tokio::spawn(closed.clone().run_until_cancelled_owned(accept(endpoint, listener)));
    let open = (notices, core.work.clone(), closed.drop_guard());
    let notices = stream::unfold(open, |(mut notices, work, guard)| async move {
        let notice = tokio::select! {
            notice = notices.recv() => notice?,
            () = work.drained() => return None,
        };
        Some((notice, (notices, work, guard)))
    });
    Ok((Listening { address, state }, notices))
}

async fn accept(endpoint: Arc<Endpoint>, listener: TcpListener) {
    let connections = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(permit) = connections.clone().acquire_owned().await {
        match listener.accept().await {
            Ok((connection, _)) => {
                let endpoint = endpoint.clone();
                tokio::spawn(async move {
                    serve_connection(&endpoint, connection).await;
                    drop(permit);
                });
            }
            Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
        }
    }
}

/// A connection that fails concerns only its client.
async fn serve_connection(endpoint: &Arc<Endpoint>, connection: TcpStream) {
    let _ = connection.set_nodelay(true);
    let service = Handler(endpoint.clone());
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .serve_connection(TokioIo::new(connection), service)
    );
    if endpoint.closed.run_until_cancelled(&mut connection).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = tokio::time::timeout(CLOSE_TIMEOUT, connection).await;
    }
}
