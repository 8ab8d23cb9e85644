//! Asks a server for list changes and resource updates, in the way of its era.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::catalog::{Hello, ListKind};
use super::request::{Line, Request};
use super::wire;
use crate::error::Result;
use crate::json::{Json, Members};

const SUBSCRIBE_TIMEOUT: Duration = Duration::from_secs(30);
/// A server that never acknowledges a subscription delays its caller this long.
const ACKNOWLEDGEMENT: Duration = Duration::from_secs(2);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(300);

/// What the server has been asked for.
#[derive(Default)]
pub(super) struct Subscriptions {
    uris: BTreeSet<String>,
    listener: Option<AbortOnDropHandle<()>>,
}

/// Holds a `subscriptions/listen` open, and opens it again when it ends.
async fn listen(line: Arc<Line>, filter: Json, lists: Vec<ListKind>) {
    let request =
        Request::new("subscriptions/listen", Members::default().with("notifications", filter));
    let mut pause = FIRST_RETRY;
    loop {
        let opened = Instant::now();
        let outcome = line.ask(&request, None).await;
        // Nobody should go on waiting for an acknowledgement.
        line.peer.acknowledged.send_modify(|_| {});
        if outcome.is_err_and(|error| wire::error_code(&error) == Some(wire::METHOD_NOT_FOUND)) {
            return;
        }
        if opened.elapsed() > Duration::from_secs(10) {
            pause = FIRST_RETRY;
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 4).min(LAST_RETRY);
        // Changes made meanwhile were missed.
        lists.iter().for_each(|kind| line.peer.freshness.outdate(*kind));
    }
}

impl Subscriptions {
    /// Makes the server's subscriptions these, and returns once they are in force.
    pub async fn set(
        &mut self,
        line: &Arc<Line>,
        hello: &Hello,
        uris: BTreeSet<String>,
    ) -> Result<()> {
        line.peer.subscribed.store(!uris.is_empty(), Relaxed);
        if line.is_stateless() {
            self.listen(line, hello, uris).await;
            return Ok(());
        }
        let send = async |method, uri: &str| {
            let request = Request::new(method, Members::default().with("uri", Json::of(uri)));
            line.ask(&request.within(SUBSCRIBE_TIMEOUT), None).await
        };
        for uri in &self.uris - &uris {
            self.uris.remove(&uri);
            // Updates that nobody wants any more are dropped on arrival.
            let _ = send("resources/unsubscribe", &uri).await;
        }
        for uri in &uris - &self.uris {
            send("resources/subscribe", &uri).await?;
            self.uris.insert(uri);
        }
        Ok(())
    }

    async fn listen(&mut self, line: &Arc<Line>, hello: &Hello, uris: BTreeSet<String>) {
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
        let mut acknowledged = line.peer.acknowledged.subscribe();
        let listener = (!filter.is_empty()).then(|| {
            AbortOnDropHandle::new(tokio::spawn(listen(line.clone(), filter.to_json(), lists)))
        });
        if listener.is_some() {
            let _ = tokio::time::timeout(ACKNOWLEDGEMENT, acknowledged.changed()).await;
        }
        // The old stream ends only now, so that nothing falls between the two.
        (self.uris, self.listener) = (uris, listener);
    }
}
