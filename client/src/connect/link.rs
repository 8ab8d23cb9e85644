//! One HTTP/2 connection to the daemon.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use clarvis_proto::endpoint::{CONNECTION_WINDOW, MAX_FRAME, STREAM_WINDOW, Stream};
use hyper_util::rt::TokioIo;
use tokio_util::io::InspectReader;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::http::{Request, Response};
use tonic::codegen::{BoxFuture, Service, StdError};
use tonic::transport::{Channel, Endpoint};

use super::{PATIENCE, not_answering};

/// What a generated gRPC client is built on. Once its daemon is gone it stays broken, since the
/// sessions that it carried are gone too: call [`super::connect`] again.
#[derive(Clone)]
pub struct Link {
    channel: Channel,
    /// A paused daemon's socket still accepts connections. A live one speaks at once, however long
    /// the request then takes.
    heard: Arc<AtomicBool>,
}

impl Link {
    /// `None` when the daemon has closed the connection already, on its way out.
    pub(super) async fn over(stream: Stream) -> Option<Self> {
        let heard = Arc::new(AtomicBool::new(false));
        let listener = heard.clone();
        let stream = InspectReader::new(stream, move |_| listener.store(true, Ordering::Relaxed));
        let mut stream = Some(TokioIo::new(stream));
        let once = tower::service_fn(move |_| {
            std::future::ready(stream.take().ok_or(io::Error::from(io::ErrorKind::NotConnected)))
        });
        let channel = Endpoint::from_static("http://localhost")
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_frame_size(MAX_FRAME)
            .connect_with_connector(once)
            .await
            .ok()?;
        Some(Self { channel, heard })
    }
}

impl Service<Request<Body>> for Link {
    type Response = Response<Body>;
    type Error = StdError;
    type Future = BoxFuture<Self::Response, StdError>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), StdError>> {
        self.channel.poll_ready(cx).map_err(Into::into)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let (mut response, heard) = (self.channel.call(request), self.heard.clone());
        Box::pin(async move {
            match tokio::time::timeout(PATIENCE, &mut response).await {
                Ok(response) => Ok(response?),
                Err(_) if heard.load(Ordering::Relaxed) => Ok(response.await?),
                Err(_) => Err(Status::from(not_answering().problem().clone()).into()),
            }
        })
    }
}
