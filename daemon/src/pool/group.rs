//! The leases that use the same instance, and the index of all such groups.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::context::PoolContext;
use super::failures::FailureKey;
use super::holder::LeaseHolder;
use super::instance::Instance;
use super::spec::{Key, ServerSpec};
use super::watch::FileWatch;
use crate::json::Members;
use crate::mcp::connection::UpdateSink;

/// One lease, as its group sees it.
pub struct Member {
    pub holder: Arc<LeaseHolder>,
    pub spec: Arc<ServerSpec>,
    pub subscriptions: BTreeMap<String, UpdateSink>,
    /// Its session has asked for one of the server's lists, and so wants to hear of changes.
    pub has_listed: bool,
}

/// A private server's group has the leases of one session. A shared server's has those of many.
pub struct LeaseGroup {
    pub context: Arc<PoolContext>,
    pub id: u64,
    pub key: Key,
    /// By the id of their lease.
    pub members: Mutex<BTreeMap<u64, Member>>,
    /// Oldest first. All but the last are draining or stopping.
    instances: Mutex<Vec<Weak<Instance>>>,
    index: Arc<Mutex<GroupIndex>>,
}

impl LeaseGroup {
    /// The instance that is starting or running.
    pub fn current(&self) -> Option<Arc<Instance>> {
        let newest = self.instances.lock().last()?.upgrade();
        newest.filter(|instance| instance.takes_requests())
    }

    pub fn instances(&self) -> Vec<Arc<Instance>> {
        self.instances.lock().iter().filter_map(Weak::upgrade).collect()
    }

    pub fn set_current(&self, instance: &Arc<Instance>) {
        let mut instances = self.instances.lock();
        instances.retain(|earlier| earlier.strong_count() > 0);
        instances.push(Arc::downgrade(instance));
    }

    /// Where the crashes of its instances are counted. A private process may have crashed on its
    /// own session's input, which says nothing about another session's process.
    pub fn crash_key(&self, spec: &ServerSpec) -> FailureKey {
        FailureKey {
            launch: self.key,
            group: (spec.is_private_process() || spec.is_trial()).then_some(self.id),
        }
    }

    pub fn specs(&self) -> Vec<Arc<ServerSpec>> {
        self.members.lock().values().map(|member| member.spec.clone()).collect()
    }

    pub fn has_listed(&self) -> bool {
        self.members.lock().values().any(|member| member.has_listed)
    }

    pub fn labels(&self) -> Vec<String> {
        self.members.lock().values().map(|member| member.holder.label()).collect()
    }

    /// Tells the members that the state or the catalog has changed.
    pub fn announce(&self) {
        self.members.lock().values().for_each(|member| member.holder.changed.send_replace(()));
    }

    pub fn subscribed_uris(&self) -> BTreeSet<String> {
        let members = self.members.lock();
        members.values().flat_map(|member| member.subscriptions.keys().cloned()).collect()
    }

    /// Hands a resource update to each member who subscribed to it or to a resource that holds it.
    pub fn publish(&self, update: &Members) {
        let Some(uri) = update.text("uri") else { return };
        let covers = |subscribed: &str| {
            let rest = uri.strip_prefix(subscribed.trim_end_matches('/'));
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', '#', '?']))
        };
        for member in self.members.lock().values() {
            if let Some((_, sink)) = member.subscriptions.iter().find(|(uri, _)| covers(uri)) {
                sink(update.clone());
            }
        }
    }
}

/// A group lives for as long as a lease or a supervisor holds it.
pub struct Groups {
    pub context: Arc<PoolContext>,
    /// The watches for entries' `watch` globs, each held by the leases that want it.
    pub watches: Mutex<HashMap<Key, Weak<FileWatch>>>,
    index: Arc<Mutex<GroupIndex>>,
}

/// Each group takes itself out when it is dropped, since a `Weak` would keep its memory.
#[derive(Default)]
struct GroupIndex {
    by_id: BTreeMap<u64, Weak<LeaseGroup>>,
    /// Shared groups, and private ones whose start has outlived the session that asked for it.
    joinable: HashMap<Key, Weak<LeaseGroup>>,
}

impl Drop for LeaseGroup {
    fn drop(&mut self) {
        let mut index = self.index.lock();
        index.by_id.remove(&self.id);
        if index.joinable.get(&self.key).is_some_and(|group| group.strong_count() == 0) {
            index.joinable.remove(&self.key);
        }
    }
}

impl Groups {
    pub fn new(context: Arc<PoolContext>) -> Self {
        Self { context, watches: Mutex::default(), index: Arc::default() }
    }

    pub fn all(&self) -> Vec<Arc<LeaseGroup>> {
        self.index.lock().by_id.values().filter_map(Weak::upgrade).collect()
    }

    pub fn instances(&self) -> Vec<Arc<Instance>> {
        self.all().iter().flat_map(|group| group.instances()).collect()
    }

    pub fn create(&self, key: Key) -> Arc<LeaseGroup> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let (id, context) = (NEXT_ID.fetch_add(1, Ordering::Relaxed), self.context.clone());
        let (members, instances) = Default::default();
        let index = self.index.clone();
        let group = Arc::new(LeaseGroup { context, id, key, members, instances, index });
        self.index.lock().by_id.insert(id, Arc::downgrade(&group));
        group
    }

    fn find_joinable(&self, key: &Key) -> Option<Arc<LeaseGroup>> {
        self.index.lock().joinable.get(key)?.upgrade()
    }

    /// The group for a new lease.
    pub fn join(&self, spec: &ServerSpec) -> Arc<LeaseGroup> {
        let key = spec.key();
        let found = self.find_joinable(&key);
        if spec.is_shared() {
            let group = found.unwrap_or_else(|| self.create(key));
            self.index.lock().joinable.insert(key, Arc::downgrade(&group));
            return group;
        }
        let Some((left_over, group)) = found.and_then(|group| Some((group.current()?, group)))
        else {
            return self.create(key);
        };
        self.index.lock().joinable.remove(&key);
        match left_over.connection() {
            // It may have asked for the roots of the session that started it.
            Some(_) if left_over.spec.offer.roots_are_personal || spec.offer.roots_are_personal => {
                left_over.drain();
                return self.create(key);
            }
            Some(connection) => connection.attach(&spec.offer),
            None => *left_over.successor_offer.lock() = Some(spec.offer.clone()),
        }
        group
    }

    /// Offers a private group to the next session. False when another is on offer already.
    pub fn leave_for_next_session(&self, group: &Arc<LeaseGroup>) -> bool {
        let other = self.find_joinable(&group.key).filter(|other| other.id != group.id);
        if other.is_some_and(|other| other.current().is_some()) {
            return false;
        }
        self.index.lock().joinable.insert(group.key, Arc::downgrade(group));
        true
    }
}
