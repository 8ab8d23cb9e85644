//! A session's hold on one server.

mod attempt;
mod lists;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use scopeguard::ScopeGuard;
use tokio::time::timeout;

use self::attempt::Effect;
use super::failures::Stage;
use super::life::Ending;
use super::slot::{Slot, User};
use super::{LeaseHolder, ServerSpec};
use crate::error::{Error, Result};
use crate::frontend::FrontendHandle;
use crate::mcp::connection::{Connection, UpdateSink};

/// How long a reconnect lets the old process finish, which may hold a port or a lock.
const HANDOVER: Duration = Duration::from_secs(5);

pub enum Condition {
    Idle,
    Connecting,
    Connected,
    Lost(Error),
    Failed(Error),
}

/// Dropping the last lease on a private connection ends it.
pub struct Lease {
    slot: Arc<Slot>,
    id: u64,
    pub spec: Arc<ServerSpec>,
    holder: Arc<LeaseHolder>,
}

impl Lease {
    pub(super) fn new(
        slot: Arc<Slot>,
        id: u64,
        spec: ServerSpec,
        holder: Arc<LeaseHolder>,
    ) -> Self {
        let spec = Arc::new(spec);
        let user =
            User { holder: holder.clone(), spec: spec.clone(), subscriptions: Default::default() };
        slot.users.lock().insert(id, user);
        Self { slot, id, spec, holder }
    }

    /// A lease for newer settings. It keeps this connection and its subscriptions if they fit.
    pub fn renewed(&self, spec: ServerSpec) -> Self {
        let pool = &self.slot.pool;
        let lease = if spec.key() == self.slot.key {
            Self::new(self.slot.clone(), pool.next_id(), spec, self.holder.clone())
        } else {
            pool.lease(spec, self.holder.clone())
        };
        let subscriptions = self.with_user(|user| user.subscriptions.clone());
        lease.with_user(|user| user.subscriptions = subscriptions);
        if lease.slot.key != self.slot.key {
            lease.slot.serve_subscribers();
        }
        lease
    }

    fn with_user<T>(&self, act: impl FnOnce(&mut User) -> T) -> T {
        act(self
            .slot
            .users
            .lock()
            .get_mut(&self.id)
            .expect("a lease is a user until it is dropped"))
    }

    fn server(&self) -> &str {
        &self.spec.declared.name
    }

    fn connection(&self) -> Option<Arc<Connection>> {
        self.slot.life()?.connection()
    }

    /// True while a connection is open or on its way.
    pub fn is_live(&self) -> bool {
        self.slot.life().is_some()
    }

    pub fn condition(&self) -> Condition {
        match (self.slot.life(), self.slot.pool.failures.last(&self.slot.key)) {
            (Some(life), _) if life.connection().is_none() => Condition::Connecting,
            (Some(life), _) => match life.refused.lock().clone() {
                Some(refusal) => Condition::Failed(refusal),
                None => Condition::Connected,
            },
            (None, Some(failure)) if !failure.overcome => match failure.stage {
                Stage::Starting => Condition::Failed(self.unavailable(failure.error)),
                Stage::Connected => Condition::Lost(self.blame("was lost", failure.error)),
            },
            (None, _) => Condition::Idle,
        }
    }

    /// Ends the connection, for all who share it, and forgets its failures.
    pub async fn reset(&self) {
        if let Some(old) = self.slot.end(Ending::Gently) {
            let _ = timeout(HANDOVER, old.over.cancelled()).await;
        }
        self.slot.pool.failures.forget(&self.slot.key);
    }

    /// Sends updates of a resource to `sink`, across reconnects, until `unsubscribe`.
    pub async fn subscribe(
        &self,
        uri: &str,
        sink: UpdateSink,
        frontend: &FrontendHandle,
    ) -> Result<()> {
        let earlier = self.with_user(|user| user.subscriptions.insert(uri.to_owned(), sink));
        // A failure or a cancellation leaves things as they were.
        let undo = scopeguard::guard(earlier, |earlier| match earlier {
            Some(sink) => drop(self.with_user(|user| user.subscriptions.insert(uri.into(), sink))),
            None => self.unsubscribe(uri),
        });
        let subscribing = self.attempt(Effect::Read, frontend, |held| async move {
            held.life.claimed.store(true, Relaxed);
            held.connection.subscribe(|| self.slot.subscribed_uris()).await
        });
        subscribing.await.map(|()| drop(ScopeGuard::into_inner(undo)))
    }

    pub fn unsubscribe(&self, uri: &str) {
        self.with_user(|user| user.subscriptions.remove(uri));
        self.drop_unwanted_subscriptions();
    }

    fn drop_unwanted_subscriptions(&self) {
        if let Some(connection) = self.connection() {
            let slot = self.slot.clone();
            tokio::spawn(async move { connection.subscribe(|| slot.subscribed_uris()).await });
        }
    }

    /// Ends a private connection now. The future waits until its process is gone.
    pub fn close(&self) -> impl Future<Output = ()> + use<> {
        let kept = self.spec.is_shared() || self.slot.life().is_some_and(|life| life.is_spare());
        // Gently, since the session's requests are being cancelled and the server should hear so.
        let life = (!kept).then(|| self.slot.end(Ending::Gently)).flatten();
        async move {
            if let Some(life) = life {
                life.over.cancelled().await;
            }
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut users = self.slot.users.lock();
        let subscribed = users.remove(&self.id).is_some_and(|user| !user.subscriptions.is_empty());
        let abandoned = users.is_empty() && !self.spec.is_shared();
        drop(users);
        if !abandoned {
            if subscribed {
                self.drop_unwanted_subscriptions();
            }
        } else if self.slot.life().is_some_and(|life| life.is_spare()) {
            // The start goes on. Unless it has this session's roots, the next session may have it.
            if !self.spec.offer.roots_are_personal {
                let spare = Arc::downgrade(&self.slot);
                self.slot.pool.slots.lock().joinable.insert(self.slot.key, spare);
            }
        } else {
            self.slot.end(Ending::Gently);
        }
    }
}
