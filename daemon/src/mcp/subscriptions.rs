//! Asks a server for list changes and resource updates, in the way of its era.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::catalog::{Hello, ListKind};
use super::request::{Request, Requester};
use super::transport::Receiver;
use super::wire;
use crate::error::Result;
use crate::json::{Json, Members};

const SUBSCRIBE_TIMEOUT: Duration = Duration::from_secs(30);
/// A server that never acknowledges a subscription delays its caller this long.
const ACKNOWLEDGEMENT_TIMEOUT: Duration = Duration::from_secs(2);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(300);
/// A stream that lasted this long has worked, so the pauses start over.
const STABLE: Duration = Duration::from_secs(10);

/// What the server has been asked for.
#[derive(Default)]
pub(super) struct Subscriptions {
    uris: BTreeSet<String>,
    /// Wanted, and refused by the server. They are tried again only on request.
    refused: BTreeSet<String>,
    listener: Option<AbortOnDropHandle<()>>,
}

/// Holds a `subscriptions/listen` open, and opens it again when it ends.
async fn listen(requester: Arc<Requester>, filter: Json, lists: Vec<ListKind>) {
    let request =
        Request::new("subscriptions/listen", Members::default().with("notifications", filter));
    let backoff = ExponentialBuilder::new()
        .with_min_delay(FIRST_RETRY)
        .with_max_delay(LAST_RETRY)
        .with_factor(4.0)
        .with_jitter()
        .without_max_times();
    let mut pauses = backoff.build();
    loop {
        let opened = Instant::now();
        let outcome = requester.ask(&request, None).await;
        // Nobody should go on waiting for an acknowledgement.
        requester.dispatcher.acknowledged.send_modify(|_| {});
        if outcome.is_err_and(|error| wire::error_code(&error) == Some(wire::METHOD_NOT_FOUND)) {
            return;
        }
        if opened.elapsed() > STABLE {
            pauses = backoff.build();
        }
        tokio::time::sleep(pauses.next().unwrap_or(LAST_RETRY)).await;
        // Changes made meanwhile were missed.
        lists.iter().for_each(|kind| requester.dispatcher.freshness.outdate(*kind));
    }
}

impl Subscriptions {
    /// Makes the server's subscriptions these, and returns once they are in force. It fails only
    /// if the server refuses `requested`, so that one caller's stale URI costs nobody else theirs.
    pub async fn set(
        &mut self,
        requester: &Arc<Requester>,
        hello: &Hello,
        uris: BTreeSet<String>,
        requested: Option<&str>,
    ) -> Result<()> {
        requester.dispatcher.subscribed.store(!uris.is_empty(), Relaxed);
        if requester.is_stateless() {
            self.listen(requester, hello, uris).await;
            return Ok(());
        }
        let send = async |method, uri: &str| {
            let request = Request::new(method, Members::default().with("uri", Json::of(uri)));
            requester.ask(&request.within(SUBSCRIBE_TIMEOUT), None).await
        };
        for uri in &self.uris - &uris {
            self.uris.remove(&uri);
            // Updates that nobody wants any more are dropped on arrival.
            let _ = send("resources/unsubscribe", &uri).await;
        }
        self.refused.retain(|uri| uris.contains(uri) && Some(uri.as_str()) != requested);
        let mut outcome = Ok(());
        for uri in &(&uris - &self.uris) - &self.refused {
            match send("resources/subscribe", &uri).await {
                Ok(_) => drop(self.uris.insert(uri)),
                Err(error) if Some(uri.as_str()) == requested => outcome = Err(error),
                Err(error) => {
                    requester
                        .dispatcher
                        .log(&format!("could not subscribe to {uri}: {}", error.message));
                    self.refused.extend(wire::error_code(&error).map(|_| uri));
                }
            }
        }
        outcome
    }

    async fn listen(&mut self, requester: &Arc<Requester>, hello: &Hello, uris: BTreeSet<String>) {
        if self.listener.is_some() && uris == self.uris {
            return;
        }
        let announced = |kind: &ListKind| hello.has_flag(kind.capability(), "listChanged");
        let lists: Vec<_> = ListKind::ALL.into_iter().filter(announced).collect();
        let mut filter = Members::default();
        lists.iter().for_each(|kind| filter.set(&kind.filter(), Json::of(&true)));
        if !uris.is_empty() {
            filter.set("resourceSubscriptions", Json::of(&uris));
        }
        let mut acknowledged = requester.dispatcher.acknowledged.subscribe();
        let listener = (!filter.is_empty()).then(|| {
            AbortOnDropHandle::new(tokio::spawn(listen(requester.clone(), filter.to_json(), lists)))
        });
        if listener.is_some() {
            let _ = tokio::time::timeout(ACKNOWLEDGEMENT_TIMEOUT, acknowledged.changed()).await;
        }
        // The old stream ends only now, so that nothing falls between the two.
        (self.uris, self.listener) = (uris, listener);
    }
}
