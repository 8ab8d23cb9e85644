//! The place of one connection, and the sessions that use it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::life::{Ending, Life};
use super::{Key, LeaseHolder, Pool, Running, ServerSpec, supervisor};
use crate::error::Error;
use crate::json::Members;
use crate::mcp::connection::UpdateSink;

pub struct User {
    pub holder: Arc<LeaseHolder>,
    pub spec: Arc<ServerSpec>,
    pub subscriptions: BTreeMap<String, UpdateSink>,
}

pub struct Slot {
    pub pool: Arc<Pool>,
    pub key: Key,
    id: u64,
    life: Mutex<Option<Arc<Life>>>,
    /// Also those that have been retired, and are finishing their calls.
    lives: Mutex<Vec<Weak<Life>>>,
    /// By the id of their lease.
    pub users: Mutex<BTreeMap<u64, User>>,
}

impl Slot {
    pub fn new(pool: Arc<Pool>, id: u64, key: Key) -> Self {
        Self {
            pool,
            key,
            id,
            life: Mutex::default(),
            lives: Mutex::default(),
            users: Mutex::default(),
        }
    }

    /// The life that is starting or connected.
    pub fn life(&self) -> Option<Arc<Life>> {
        let lost =
            |life: &Life| life.connection().is_some_and(|connection| connection.loss().is_some());
        self.life.lock().clone().filter(|life| !lost(life))
    }

    /// The current life, or a new one. Its task belongs to the pool, so that one caller's
    /// cancellation fails nobody else.
    pub fn start(self: &Arc<Self>, spec: &Arc<ServerSpec>) -> Arc<Life> {
        self.life().unwrap_or_else(|| {
            let life = Arc::new(Life::new(spec.clone()));
            *self.life.lock() = Some(life.clone());
            let mut lives = self.lives.lock();
            lives.retain(|life| life.strong_count() > 0);
            lives.push(Arc::downgrade(&life));
            drop(lives);
            self.pool.supervisors.spawn(supervisor::supervise(self.clone(), life.clone()));
            self.announce();
            life
        })
    }

    /// Takes `life` out of use, so that the next request starts another, and orders it to end.
    pub fn retire(&self, life: &Arc<Life>, ending: Ending) {
        self.life.lock().take_if(|current| Arc::ptr_eq(current, life));
        life.end(ending);
        self.announce();
    }

    /// Retires the current life, and returns it.
    pub fn end(&self, ending: Ending) -> Option<Arc<Life>> {
        let life = self.life.lock().clone()?;
        self.retire(&life, ending);
        Some(life)
    }

    /// Ends at once each life that is `chosen`, whether it is current or finishing.
    pub fn cut_off(&self, reason: &Error, chosen: impl Fn(&Life) -> bool) {
        let lives: Vec<_> = self.lives.lock().iter().filter_map(Weak::upgrade).collect();
        for life in lives.iter().filter(|life| chosen(life)) {
            self.retire(life, Ending::Now(reason.clone()));
        }
    }

    /// Connects, if a user is waiting for resource updates and so would never send a request.
    pub fn serve_subscribers(self: &Arc<Self>) {
        let users = self.users.lock();
        let subscriber = users.values().find(|user| !user.subscriptions.is_empty());
        let spec = subscriber.map(|user| user.spec.clone());
        drop(users);
        if let Some(spec) = spec.filter(|_| self.pool.services.work.begin().is_ok()) {
            self.start(&spec);
        }
    }

    /// Tells the users that the state or the catalog has changed.
    pub fn announce(&self) {
        self.users.lock().values().for_each(|user| user.holder.changed.send_replace(()));
    }

    pub fn subscribed_uris(&self) -> BTreeSet<String> {
        self.users.lock().values().flat_map(|user| user.subscriptions.keys().cloned()).collect()
    }

    /// Hands a resource update to each user who subscribed to it or to a resource that holds it.
    pub fn publish(&self, update: &Members) {
        let Some(uri) = update.text("uri") else { return };
        let covers = |subscribed: &str| {
            let rest = uri.strip_prefix(subscribed.trim_end_matches('/'));
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', '#', '?']))
        };
        for user in self.users.lock().values() {
            if let Some((_, sink)) =
                user.subscriptions.iter().find(|(subscribed, _)| covers(subscribed))
            {
                sink(update.clone());
            }
        }
    }

    pub fn running(&self) -> Option<Running> {
        let life = self.life()?;
        let pid = (*life.pid.lock())?;
        Some(Running {
            pid,
            server: life.spec.declared.name.clone(),
            workspace: life.spec.launch.workspace.clone(),
            shared: life.spec.is_shared(),
            uptime: life.began.elapsed(),
            users: self.users.lock().values().map(|user| user.holder.label.clone()).collect(),
        })
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut slots = self.pool.slots.lock();
        slots.all.remove(&self.id);
        if slots.joinable.get(&self.key).is_some_and(|slot| slot.strong_count() == 0) {
            slots.joinable.remove(&self.key);
        }
    }
}
