//! `Mcp.WatchResource`: a subscription that lasts as long as its stream.

use std::sync::Arc;

use clarvis_proto::v1;
use futures::{StreamExt, stream};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Response, Status};

use super::reply::{self, Events, respond};
use crate::json::Members;
use crate::session::{Initiator, Session};

/// An update only says that the resource should be read again, so a slow reader may lose some.
const QUEUED: usize = 256;

pub fn watch(
    session: Arc<Session>,
    server: String,
    uri: String,
) -> Result<Response<Events<v1::ResourceUpdate>>, Status> {
    let (sender, updates) = mpsc::channel(QUEUED);
    let sink = move |update: Members| {
        let uri = update.text("uri").unwrap_or_default().into_owned();
        let _ = sender.try_send(v1::ResourceUpdate { uri, ..Default::default() });
    };
    let event = |activity, done: Option<()>| v1::ResourceUpdate {
        activity,
        subscribed: done.is_some(),
        uri: String::new(),
    };
    let watched = scopeguard::guard(
        (session.clone(), server.clone(), uri.clone()),
        |(session, server, uri)| {
            session.unsubscribe(&server, &uri);
        },
    );
    let subscriber = session.clone();
    let subscribing = respond(&session, event, |frontend| async move {
        let context = subscriber.new_context(Initiator::Person, &frontend);
        subscriber.subscribe(&server, &uri, Arc::new(sink), context).await
    })?;
    let updates = ReceiverStream::new(updates).chain(stream::pending()).map(move |update| {
        let _held = &watched;
        update
    });
    let updates = reply::until_stopped(session.core(), updates)?.into_inner();
    Ok(Response::new(Box::pin(subscribing.into_inner().chain(updates))))
}
