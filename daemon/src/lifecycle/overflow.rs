//! Answers clients while the daemon is out of file descriptors, so that none is left waiting.
//!
//! A few descriptors are held in reserve. A connection that needs one of them may only ask for the
//! daemon's status or stop it, and is closed soon afterwards.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Status;
use tonic::service::{Routes, RoutesBuilder};
use tonic::transport::Server;

use super::connection::Connection;
use crate::error::Kind;
use crate::rpc;
use crate::session::Core;

/// After this long a connection takes no new request, and after the grace period it is cut.
const MAX_AGE: Duration = Duration::from_millis(250);
const GRACE: Duration = Duration::from_secs(3);

/// Serves the connections that are sent to the result.
pub fn serve(core: &Arc<Core>) -> mpsc::UnboundedSender<Connection> {
    let refuse = || async {
        let error = Kind::LimitExceeded
            .error("the daemon has too many open files to take another client")
            .hint("close some editors or sessions, or raise `ulimit -n` and run `clarvis daemon restart`");
        Status::from(error).into_http::<axum::body::Body>()
    };
    let mut routes = RoutesBuilder::default();
    rpc::daemon::register(&mut routes, core);
    let routes = Routes::from(routes.routes().into_axum_router().fallback(refuse));
    // The reserve bounds the queue.
    let (sender, receiver) = mpsc::unbounded_channel();
    let connections = UnboundedReceiverStream::new(receiver).map(Ok::<_, Infallible>);
    let mut server = Server::builder().max_connection_age(MAX_AGE).max_connection_age_grace(GRACE);
    tokio::spawn(server.add_routes(routes).serve_with_incoming(connections));
    sender
}
