//! Leases, sharing, restarts and the catalog cache.
//!
//! A session holds a [`Lease`] on a slot for each server that it has looked at. A slot has one
//! life at a time: a connection and the task that supervises it. Taking a lease starts nothing.

mod cache;
mod failures;
mod lease;
mod life;
mod logs;
mod slot;
mod supervisor;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::sync::{broadcast, watch};
use tokio_util::task::TaskTracker;

use self::cache::Cache;
use self::failures::Failures;
pub use self::lease::{Condition, Lease};
pub use self::logs::Logs;
use self::slot::Slot;
use crate::error::Kind;
use crate::events::EventBus;
use crate::home::Home;
use crate::launch::Launch;
use crate::launch::Target;
use crate::mcp::offer::Offer;
use crate::net;
use crate::oauth::{Change, OAuth};
use crate::packages::Packages;
use crate::process::Spawner;
use crate::settings::Caller;
use crate::settings::DeclaredServer;
use crate::settings::SettingsStore;
use crate::store::vault::Secrets;
use crate::work::Work;

/// Equal for connections that are interchangeable. It is not salted, so it stays in memory.
type Key = [u8; 32];

/// What the pool needs to make connections, and to notice when one is no longer wanted.
pub struct PoolServices {
    pub work: Work,
    pub settings_store: Arc<SettingsStore>,
    pub secrets: Arc<Secrets>,
    pub clients: Arc<net::Clients>,
    pub oauth: Arc<OAuth>,
    pub spawner: Arc<Spawner>,
    pub packages: Arc<Packages>,
    pub events: EventBus,
}

/// A session, as the pool sees it.
pub struct LeaseHolder {
    pub label: String,
    /// Fires when one of its servers changes state.
    pub changed: watch::Sender<()>,
}

impl LeaseHolder {
    pub fn new(label: String) -> Self {
        Self { label, changed: watch::Sender::default() }
    }
}

/// What a session needs to start or reuse a server.
pub struct ServerSpec {
    pub caller: Arc<Caller>,
    pub declared: Arc<DeclaredServer>,
    pub launch: Arc<Launch>,
    pub offer: Offer,
}

impl ServerSpec {
    fn key(&self) -> Key {
        Sha256::new()
            .chain_update(self.launch.identity)
            .chain_update([u8::from(self.is_shared())])
            .chain_update(self.offer.capabilities().as_bytes())
            .finalize()
            .into()
    }

    fn is_shared(&self) -> bool {
        self.declared.options.shared && !self.is_remote()
    }

    fn is_remote(&self) -> bool {
        matches!(self.launch.target, Target::Remote(_))
    }
}

/// A running stdio server.
pub struct Running {
    pub pid: u32,
    pub server: String,
    pub workspace: Option<PathBuf>,
    pub shared: bool,
    pub uptime: Duration,
    pub users: Vec<String>,
}

#[derive(Default)]
struct Slots {
    last_id: u64,
    all: BTreeMap<u64, Weak<Slot>>,
    /// Shared slots, and private ones whose slow start outlived the session that asked for it.
    joinable: HashMap<Key, Weak<Slot>>,
}

pub struct Pool {
    services: PoolServices,
    slots: Mutex<Slots>,
    cache: Cache,
    failures: Failures,
    pub logs: Logs,
    supervisors: TaskTracker,
    /// Fires when a cached catalog or a login changes.
    changed: watch::Sender<()>,
}

impl Pool {
    pub fn new(home: &Home, services: PoolServices) -> Arc<Self> {
        let logins = services.oauth.changes();
        let pool = Arc::new(Self {
            cache: Cache::new(home.state().join("catalogs"), services.work.clone()),
            services,
            slots: Mutex::default(),
            failures: Failures::default(),
            logs: Logs::default(),
            supervisors: TaskTracker::new(),
            changed: watch::Sender::default(),
        });
        tokio::spawn(follow_logins(Arc::downgrade(&pool), logins));
        pool
    }

    pub fn lease(self: &Arc<Self>, spec: ServerSpec, holder: Arc<LeaseHolder>) -> Lease {
        let key = spec.key();
        let id = self.next_id();
        let mut slots = self.slots.lock();
        let joinable = match spec.is_shared() {
            true => slots.joinable.get(&key).cloned(),
            false if spec.offer.roots_are_personal => None,
            false => slots.joinable.remove(&key),
        };
        let slot = joinable.and_then(|slot| slot.upgrade()).unwrap_or_else(|| {
            let slot = Arc::new(Slot::new(self.clone(), id, key));
            slots.all.insert(id, Arc::downgrade(&slot));
            if spec.is_shared() {
                slots.joinable.insert(key, Arc::downgrade(&slot));
            }
            slot
        });
        drop(slots);
        Lease::new(slot, id, spec, holder)
    }

    fn next_id(&self) -> u64 {
        let mut slots = self.slots.lock();
        slots.last_id += 1;
        slots.last_id
    }

    fn all_slots(&self) -> Vec<Arc<Slot>> {
        self.slots.lock().all.values().filter_map(Weak::upgrade).collect()
    }

    pub fn running(&self) -> Vec<Running> {
        self.all_slots().iter().filter_map(|slot| slot.running()).collect()
    }

    /// Fires when a cached catalog or a login changes, which may concern any session.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// Ends every connection, and waits for the processes.
    pub async fn shutdown(&self) {
        for slot in self.all_slots() {
            slot.cut_off(&Kind::Unreachable.error("the daemon is stopping"), |_| true);
        }
        self.supervisors.close();
        self.supervisors.wait().await;
        self.cache.written().await;
    }
}

/// A login makes its server worth another try. A logout ends what that login could see.
async fn follow_logins(pool: Weak<Pool>, mut logins: broadcast::Receiver<Change>) {
    loop {
        let change = logins.recv().await;
        let Some(pool) = pool.upgrade() else { return };
        match change {
            Err(broadcast::error::RecvError::Closed) => return,
            Ok(Change::LoggedOut { login }) => {
                for slot in pool.all_slots() {
                    let reason = Kind::NeedsLogin.error("you logged out");
                    slot.cut_off(&reason, |life| life.login.lock().as_ref() == Some(&login));
                }
                pool.cache.forget_login(&login);
            }
            Ok(Change::LoggedIn) | Err(broadcast::error::RecvError::Lagged(_)) => {
                pool.failures.forget_kind(Kind::NeedsLogin);
                for life in pool.all_slots().iter().filter_map(|slot| slot.life()) {
                    life.refused.lock().take();
                }
            }
        }
        pool.changed.send_replace(());
    }
}
