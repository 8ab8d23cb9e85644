//! A session's hold on one server.

mod lists;
mod request;
mod start;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::cache::Stamp;
use super::failures::Stage;
use super::group::{Groups, LeaseGroup, Member};
use super::holder::LeaseHolder;
use super::instance::{Instance, Purpose};
use super::logs::log_hint;
use super::spec::ServerSpec;
use super::watch::FileWatch;
use super::{health, restart, supervisor};
use crate::error::{Error, Kind};
use crate::mcp::catalog::Catalog;
use crate::mcp::connection::Connection;

/// How a server is doing, for one session.
pub enum Condition {
    Idle,
    Connecting,
    Connected,
    /// It is connected, and has stopped answering.
    Unresponsive(Error),
    Lost(Error),
    Failed(Error),
}

/// What a lease remembers between requests.
#[derive(Default)]
struct LastChecks {
    /// The instance whose origin was last found unchanged, and when.
    origin_checked: Option<(u64, Instant)>,
    /// The stamp that a cached catalog had to have at the last look.
    stamp: Option<Stamp>,
}

/// Dropping the last lease on a private connection ends it.
pub struct Lease {
    groups: Arc<Groups>,
    group: Arc<LeaseGroup>,
    id: u64,
    pub spec: Arc<ServerSpec>,
    holder: Arc<LeaseHolder>,
    seen: Mutex<LastChecks>,
    /// The catalog that the session knows the server by. It outlasts the cache, so that a host
    /// keeps the tools of a server that is down, and its next call can bring the server back.
    last_catalog: Mutex<Option<Arc<Catalog>>>,
    is_kept: AtomicBool,
    _watch: Option<Arc<FileWatch>>,
}

impl Lease {
    pub(super) fn new(
        groups: &Arc<Groups>,
        group: Arc<LeaseGroup>,
        spec: ServerSpec,
        holder: Arc<LeaseHolder>,
    ) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let (id, spec) = (NEXT_ID.fetch_add(1, Relaxed), Arc::new(spec));
        let (subscriptions, has_listed, seen, last_catalog, is_kept) = Default::default();
        let member =
            Member { holder: holder.clone(), spec: spec.clone(), subscriptions, has_listed };
        group.members.lock().insert(id, member);
        let (_watch, groups) = (restart::watch_files(groups, &spec), groups.clone());
        Self { groups, group, id, spec, holder, seen, last_catalog, is_kept, _watch }
    }

    /// A lease for newer settings. It keeps this connection and its subscriptions if they fit.
    pub fn renewed(&self, spec: ServerSpec) -> Self {
        let is_same = spec.key() == self.group.key;
        let group = if is_same { self.group.clone() } else { self.groups.join(&spec) };
        let lease = Self::new(&self.groups, group, spec, self.holder.clone());
        let kept = self.with_member(|member| (member.subscriptions.clone(), member.has_listed));
        lease.with_member(|member| (member.subscriptions, member.has_listed) = kept);
        if is_same {
            lease.last_catalog.lock().clone_from(&self.last_catalog.lock());
        } else {
            supervisor::start_for_subscribers(&lease.group);
        }
        lease
    }

    fn with_member<T>(&self, act: impl FnOnce(&mut Member) -> T) -> T {
        let mut members = self.group.members.lock();
        act(members.get_mut(&self.id).expect("a lease is a member until it is dropped"))
    }

    fn server(&self) -> &str {
        &self.spec.declared.name
    }

    pub fn connection(&self) -> Option<Arc<Connection>> {
        self.group.current()?.connection()
    }

    /// True while a connection is open or on its way.
    pub fn is_live(&self) -> bool {
        self.group.current().is_some()
    }

    /// Says that a request is coming, so that what is started for it is not stopped as unused.
    pub fn keep(&self) {
        self.is_kept.store(true, Relaxed);
    }

    /// Set when another session's process of this server has stopped answering.
    fn problem_in_another_session(&self) -> Option<Error> {
        let mut unresponsive = self.group.context.unresponsive.lock();
        unresponsive.retain(|instance| instance.upgrade().is_some_and(|it| it.problem().is_some()));
        let mut instances = unresponsive.iter().filter_map(Weak::upgrade);
        let instance = instances.find(|instance| instance.spec.is_same_server(&self.spec))?;
        let problem = instance.problem()?;
        let message = format!("process {} of another session is not responding", instance.pid()?);
        Some(self.with_context("may have hung", Error { message, ..problem }))
    }

    pub fn condition(&self) -> Condition {
        let Some(instance) = self.group.current() else {
            let failure = self.group.context.failures.last(self.group.crash_key(&self.spec));
            return match failure.filter(|failure| !failure.has_recovered) {
                Some(failure) if failure.stage == Stage::Starting => {
                    Condition::Failed(self.unavailable(failure.error))
                }
                Some(failure) => Condition::Lost(self.with_context("was lost", failure.error)),
                None => self
                    .problem_in_another_session()
                    .map_or(Condition::Idle, Condition::Unresponsive),
            };
        };
        match instance.problem() {
            _ if instance.is_starting() => Condition::Connecting,
            Some(problem) if self.spec.is_remote() => Condition::Failed(self.unavailable(problem)),
            Some(problem) => Condition::Unresponsive(self.with_context("may have hung", problem)),
            None => Condition::Connected,
        }
    }

    /// Pings this server's processes in every session, and waits a few seconds at most.
    pub async fn check_health(&self) {
        let groups = restart::groups_of(&self.groups, &self.spec);
        let instances = groups.iter().filter_map(|(group, _)| group.current());
        let checks = instances.filter(|it| it.pid().is_some()).map(|instance| async move {
            if let Some(connection) = instance.connection() {
                health::check_now(&self.group.context, &instance, &connection).await;
            }
        });
        futures::future::join_all(checks).await;
    }

    /// Ends this server's connections in every session, waits for their processes, and forgets
    /// its failures and cached catalogs. Other sessions list it again.
    pub async fn reset(&self) {
        restart::reconnect(&self.groups, &self.spec).await;
    }

    /// A warning, once, when a private process that this session had used has been replaced.
    pub fn take_state_loss(&self) -> Option<Error> {
        let server = self.server();
        self.holder.with_use(server, |used| std::mem::take(&mut used.state_lost)).then(|| {
            let message = format!(
                "server `{server}` was restarted since your last call to it, so any state that it held in memory is lost"
            );
            Kind::Failed.error(message).hint(log_hint(server)).about(server)
        })
    }

    /// Begins to count this session of `client` towards its habits, and starts the server in the
    /// background if that client usually calls it here.
    pub async fn start_if_habitual(&self, client: &str) {
        let habits = &self.group.context.habits;
        let habit = habits.of(&self.spec, client);
        let is_habitual = habits.is_habitual(&habit).await;
        let has_called = self.holder.with_use(self.server(), |used| {
            used.habit = Some(habit.clone()).filter(|_| !used.has_called);
            used.has_called
        });
        habits.record(habit, has_called);
        // A server that is failing is left until somebody needs it.
        if is_habitual
            && !matches!(self.condition(), Condition::Failed(_))
            && let Some(instance) = supervisor::start_in_background(&self.group, &self.spec)
        {
            instance.keep_for(Purpose::Expected);
        }
    }

    /// Ends a private connection now. The future waits until its process is gone.
    pub fn close(&self) -> impl Future<Output = ()> + use<> {
        let current = self.group.current().filter(|_| !self.spec.is_shared());
        // A start may be installing something, so it goes on and the next session can join it.
        let is_unfinished = |instance: &Instance| {
            let is_overdue = instance.usage().purpose == Purpose::Retry;
            match instance.spec.is_remote() {
                _ if instance.spec.is_trial() => false,
                true => instance.is_starting() && is_overdue,
                false => instance.is_starting() || is_overdue,
            }
        };
        let ending = current.filter(|instance| {
            !(is_unfinished(instance) && self.groups.leave_for_next_session(&self.group))
        });
        // A drain lets the server hear that the session's requests are cancelled.
        ending.iter().for_each(|instance| instance.drain());
        async move {
            if let Some(instance) = ending {
                instance.gone().await;
            }
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut members = self.group.members.lock();
        let was_subscribed =
            members.remove(&self.id).is_some_and(|it| !it.subscriptions.is_empty());
        let was_last = members.is_empty();
        drop(members);
        if was_last && !self.spec.is_shared() {
            drop(self.close());
        } else if was_subscribed {
            self.drop_unwanted_subscriptions();
        }
    }
}
