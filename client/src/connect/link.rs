//! One HTTP/2 connection to the daemon.

use std::task::{Context, Poll};

use clarvis_proto::endpoint::{CONNECTION_WINDOW, MAX_FRAME, STREAM_WINDOW, Stream};
use hyper::body::Incoming;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::sync::oneshot;
use tokio_util::io::InspectReader;
use tonic::body::Body;
use tonic::codegen::http::{Request, Response, Uri};
use tonic::codegen::{BoxFuture, Service};

use super::{ANSWER_TIMEOUT, not_answering};
use crate::failure::Result;

/// What a generated gRPC client is built on. Once its daemon is gone it stays broken, since the
/// sessions that it carried are gone too: call [`super::connect`] again.
#[derive(Clone)]
pub struct Link(SendRequest<Body>);

impl Link {
    /// Waits for the daemon's first bytes, which a live one sends at once. The socket of a paused
    /// daemon accepts connections too, and so does that of a dying one, which gives `None`.
    pub(super) async fn over(stream: Stream) -> Result<Option<Self>> {
        let (greeted, greeting) = oneshot::channel();
        let mut greeted = Some(greeted);
        let stream = InspectReader::new(stream, move |bytes| {
            greeted.take().map(|greeted| greeted.send(!bytes.is_empty()));
        });
        let handshake = Builder::new(TokioExecutor::new())
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_frame_size(MAX_FRAME)
            .handshake(TokioIo::new(stream));
        let Ok((sender, connection)) = handshake.await else { return Ok(None) };
        tokio::spawn(connection);
        let heard =
            tokio::time::timeout(ANSWER_TIMEOUT, greeting).await.map_err(|_| not_answering())?;
        Ok((heard == Ok(true)).then_some(Self(sender)))
    }
}

impl Service<Request<Body>> for Link {
    type Response = Response<Incoming>;
    type Error = hyper::Error;
    type Future = BoxFuture<Self::Response, hyper::Error>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<hyper::Result<()>> {
        self.0.poll_ready(cx)
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        // A generated client gives only the path.
        let mut address = Uri::from_static("http://localhost").into_parts();
        address.path_and_query = request.uri().path_and_query().cloned();
        *request.uri_mut() = Uri::from_parts(address).expect("every method has a path");
        Box::pin(self.0.send_request(request))
    }
}
