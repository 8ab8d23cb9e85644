//! The way back to the host for the requests that arrived together.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::budget::{self, Budget, Reservation};
use super::outbox::{HostMessage, MessageKind, Outbox};
use crate::json::Json;
use crate::mcp::wire;

/// The responses of a batch, which go out as one array.
struct Batch {
    parent: Arc<Channel>,
    /// They count as requests, since the host cannot read them yet.
    budget: Arc<Budget>,
    responses: Mutex<Vec<(Json, HostMessage, Reservation)>>,
}

/// Each unanswered request holds its channel. When the last one lets go, a batch is sent, and any
/// other channel closes its outbox.
pub struct Channel {
    pub outbox: Arc<Outbox>,
    /// Requests with the same id are the same request only if their channels agree in this.
    pub id_space: u64,
    batch: Option<Batch>,
    /// The ids whose responses wait in this channel's batches.
    withheld: Mutex<Vec<Json>>,
}

impl Channel {
    /// For a host that has one session, and so uses each id once.
    pub fn new(outbox: Arc<Outbox>) -> Arc<Self> {
        Arc::new(Self { outbox, id_space: 0, batch: None, withheld: Mutex::default() })
    }

    /// For a stateless HTTP request, whose id means nothing outside of it.
    pub fn with_own_ids(outbox: Arc<Outbox>) -> Arc<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let id_space = NEXT.fetch_add(1, Ordering::Relaxed);
        Arc::new(Self { outbox, id_space, batch: None, withheld: Mutex::default() })
    }

    pub fn for_batch(self: &Arc<Self>, budget: Arc<Budget>) -> Arc<Self> {
        Arc::new(Self {
            outbox: self.outbox.clone(),
            id_space: self.id_space,
            batch: Some(Batch { parent: self.clone(), budget, responses: Mutex::default() }),
            withheld: Mutex::default(),
        })
    }

    pub fn withheld_ids(&self) -> Vec<Json> {
        self.withheld.lock().clone()
    }

    /// Sends a response. One that the budget has no room for is replaced by an error that says so.
    pub fn respond(&self, id: &Json, mut response: HostMessage) {
        const ALWAYS_SENT: usize = 4 << 10;
        let budget = self.batch.as_ref().map_or(&self.outbox.budget, |batch| &batch.budget);
        if response.size() > ALWAYS_SENT && !budget.has_room_for(response.size()) {
            let message = format!(
                "the request ran, but its result was dropped: too many results are waiting to be \
                 read (the limit is {})",
                budget::limits()
            );
            response = HostMessage::error(id, &wire::error(wire::INTERNAL_ERROR, &message));
        }
        let Some(batch) = &self.batch else { return self.outbox.push(response) };
        let reservation = budget.reserve(response.size());
        batch.parent.withheld.lock().push(id.clone());
        batch.responses.lock().push((id.clone(), response, reservation));
    }

    pub fn refuse(&self, id: &Json, code: i64, message: &str) {
        self.respond(id, HostMessage::error(id, &wire::error(code, message)));
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        let Some(Batch { parent, responses, .. }) = self.batch.take() else {
            return self.outbox.close();
        };
        let responses = responses.into_inner();
        let ids: std::collections::HashSet<_> = responses.iter().map(|(id, ..)| id).collect();
        parent.withheld.lock().retain(|id| !ids.contains(id));
        let mut array = Vec::new();
        for (_, response, _) in &responses {
            array.push(if array.is_empty() { b'[' } else { b',' });
            response.write(&mut array);
        }
        if !array.is_empty() {
            array.push(b']');
            self.outbox.push(HostMessage::whole(array.into(), MessageKind::Result));
        }
    }
}
