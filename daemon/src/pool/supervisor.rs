//! The task behind one instance: it connects, caches the catalog, and decides when to stop.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use tokio::time::{sleep, timeout};

use super::cache::Stamp;
use super::failures::Stage;
use super::group::LeaseGroup;
use super::instance::{self, Instance, Purpose};
use super::spec::ServerSpec;
use super::{connect, context, health, settings};
use crate::error::{Error, Kind, Result};
use crate::events::ServerChange;
use crate::mcp::catalog::ListKind;
use crate::mcp::connection::Connection;
use crate::work;

/// How long a process that was started only to be listed is kept, in case a call follows.
const KEEP_AFTER_LISTING: Duration = Duration::from_secs(3);
/// How long an instance whose start outlasted its caller is kept for the next try.
const KEEP_FOR_RETRY: Duration = Duration::from_secs(60);
/// A connection that lasted this long was not part of a crash loop.
const STABLE_AFTER: Duration = Duration::from_secs(30);
/// How long a stop waits for lists that are on their way, so that they reach the cache.
const LAST_LISTS_TIMEOUT: Duration = Duration::from_secs(1);

/// The group's current instance, or a new one. Its task belongs to the pool, so that one caller's
/// cancellation fails nobody else.
pub fn start(group: &Arc<LeaseGroup>, spec: &Arc<ServerSpec>) -> Result<Arc<Instance>> {
    if let Some(current) = group.current() {
        return Ok(current);
    }
    if group.context.supervisors.is_closed() {
        return Err(context::stopping());
    }
    let instance = Instance::new(spec.clone());
    group.set_current(&instance);
    group.context.supervisors.spawn(supervise(group.clone(), instance.clone()));
    Ok(instance)
}

/// Like [`start`], when no request is waiting. Nothing starts once the daemon is draining.
pub fn start_in_background(
    group: &Arc<LeaseGroup>,
    spec: &Arc<ServerSpec>,
) -> Option<Arc<Instance>> {
    let _busy = group.context.services.work.begin().ok()?;
    start(group, spec).ok()
}

/// Connects if a member is waiting for resource updates, and so may never send a request.
pub fn start_for_subscribers(group: &Arc<LeaseGroup>) {
    let members = group.members.lock();
    let subscriber = members.values().find(|member| !member.subscriptions.is_empty());
    let spec = subscriber.map(|member| member.spec.clone());
    drop(members);
    if let Some(instance) = spec.and_then(|spec| start_in_background(group, &spec)) {
        instance.keep_for(Purpose::Requests);
    }
}

/// The future is boxed because one instance may start the next.
fn supervise(group: Arc<LeaseGroup>, instance: Arc<Instance>) -> BoxFuture<'static, ()> {
    Box::pin(async move {
        let supervisor = Supervisor { group: &group, instance: &instance, spec: &instance.spec };
        if AssertUnwindSafe(supervisor.run()).catch_unwind().await.is_err() {
            instance.stop(supervisor.failed(Stage::Running, work::panicked()));
        }
        instance.finish_stopping().await;
        group.announce();
        // The back-off paces this. It does not pace a missing login, which no retry would bring.
        let failure = group.context.failures.last(group.crash_key(&instance.spec));
        if failure.is_some_and(|it| it.at >= instance.began && it.error.kind != Kind::NeedsLogin) {
            start_for_subscribers(&group);
        }
    })
}

struct Supervisor<'a> {
    group: &'a Arc<LeaseGroup>,
    instance: &'a Arc<Instance>,
    spec: &'a Arc<ServerSpec>,
}

impl Supervisor<'_> {
    async fn run(&self) {
        // An upgrade waits for private processes, since they may hold a session's state.
        let work = &self.group.context.services.work;
        let _hold = self.spec.is_private_process().then(|| work.hold());
        tokio::select! {
            biased;
            never = settings::follow(self.group, self.instance) => match never {},
            never = self.announce_states() => match never {},
            () = self.start_and_serve() => {}
        }
    }

    async fn announce_states(&self) -> Infallible {
        let mut states = self.instance.state_changes();
        loop {
            self.group.announce();
            let _ = states.changed().await;
        }
    }

    fn publish(&self, change: ServerChange, detail: &str, failed: bool) {
        self.group.context.services.events.publish(self.spec.event(change, detail, failed));
    }

    /// Records a failure, and gives it back.
    fn failed(&self, stage: Stage, error: Error) -> Error {
        let (context, spec) = (&self.group.context, self.spec);
        let mut key = self.group.crash_key(spec);
        if stage == Stage::Running {
            tracing::warn!(server = spec.declared.name, "lost a server: {}", error.message);
        } else {
            tracing::warn!(server = spec.declared.name, "cannot connect: {}", error.message);
            let cause = error.message.lines().next().unwrap_or_default();
            context.logs.of(&spec.launch).note(&format!("cannot connect: {cause}"));
            self.publish(ServerChange::Started, cause, true);
            if !spec.is_trial() {
                key = key.for_all_groups();
                if error.kind != Kind::NeedsLogin {
                    context.cache.invalidate(spec.launch.catalog_identity);
                }
            }
        }
        context.failures.record(key, stage, error.clone());
        error
    }

    async fn connect(&self) -> Result<(Connection, Stamp)> {
        // An earlier process may still hold a port or a lock that this one needs.
        for earlier in self.group.instances() {
            if earlier.id != self.instance.id && earlier.is_stopping() && earlier.pid().is_some() {
                earlier.gone().await;
            }
        }
        if let Some(failure) = self.group.context.failures.last(self.group.crash_key(self.spec)) {
            sleep(failure.remaining_delay()).await;
        }
        let opened = connect::open(self.group, self.instance).await;
        opened.map_err(|error| self.failed(Stage::Starting, error))
    }

    async fn start_and_serve(&self) {
        let (context, instance) = (&self.group.context, self.instance);
        let opened = tokio::select! {
            biased;
            reason = instance.stopping() => Err(reason),
            opened = self.connect() => opened,
        };
        let (connection, stamp) = match opened {
            Ok((connection, stamp)) => (Arc::new(connection), stamp),
            Err(error) => return instance.stop(error),
        };
        let crash_key = self.group.crash_key(self.spec);
        context.failures.note_connection(crash_key);
        if let Some(offer) = instance.successor_offer.lock().take() {
            connection.attach(&offer);
        }
        instance.set_running(connection.clone());
        let detail = instance.pid().map_or("connected".into(), |pid| format!("process {pid}"));
        self.publish(ServerChange::Started, &detail, false);

        let (reason, is_failure) = tokio::select! {
            biased;
            reason = instance.stopping() => (reason, false),
            reason = connection.lost() => (reason, true),
            reason = health::hung(context, instance, &connection) => {
                context.logs.of(&self.spec.launch).note(&reason.message);
                instance.kill(reason.clone());
                (reason, true)
            }
            never = self.follow_catalog(&connection, stamp) => match never {},
            never = self.drain_when_idle(&connection) => match never {},
            () = self.finish_draining(&connection, stamp) => (instance::stopped(), false),
        };
        if instance.usage().answered > 0 || instance.began.elapsed() > STABLE_AFTER {
            context.failures.forget(crash_key);
        }
        self.publish(ServerChange::Exited, &reason.message, is_failure);
        let reason = if is_failure { self.failed(Stage::Running, reason) } else { reason };
        instance.stop(reason.clone());
        connection.close(reason).await;
    }

    async fn finish_draining(&self, connection: &Connection, stamp: Stamp) {
        self.instance.drained().await;
        let _ = timeout(LAST_LISTS_TIMEOUT, lists_settled(connection)).await;
        self.cache_catalog(connection, stamp).await;
    }

    async fn cache_catalog(&self, connection: &Connection, stamp: Stamp) {
        let context = &self.group.context;
        let key = context.cache_key(self.spec).await;
        // After a logout this would keep what the login saw, under no login at all.
        if self.instance.is_stopping() || (self.instance.login().is_some() && key.login.is_none()) {
            return;
        }
        self.instance.set_login(key.login.clone());
        let catalog = connection.catalog();
        if !self.spec.is_trial() && context.cache.put(key, catalog.clone(), stamp, self.spec) {
            context.changed.send_replace(());
        }
        // A failure shows when a session lists the tools.
        let _ = context.review(self.spec, &catalog).await;
    }

    async fn follow_catalog(&self, connection: &Connection, stamp: Stamp) -> Infallible {
        let mut catalog = connection.catalog_changes();
        loop {
            self.cache_catalog(connection, stamp).await;
            self.group.announce();
            let _ = catalog.changed().await;
        }
    }

    fn idle_limit(&self) -> Option<Duration> {
        let has_members = !self.group.members.lock().is_empty();
        let limit = match self.instance.usage().purpose {
            // A remote session costs little, and one that has a member ends with that member.
            _ if self.spec.is_remote() && has_members => None,
            Purpose::Listing => Some(KEEP_AFTER_LISTING),
            Purpose::Retry => Some(KEEP_FOR_RETRY),
            _ if has_members || self.spec.is_shared() => None,
            _ => Some(KEEP_FOR_RETRY),
        };
        [limit, self.spec.declared.options.idle_timeout].into_iter().flatten().min()
    }

    async fn drain_when_idle(&self, connection: &Connection) -> Infallible {
        lists_settled(connection).await;
        while let Some(limit) = self.idle_limit() {
            let is_needed =
                !self.group.subscribed_uris().is_empty() || connection.has_running_tasks();
            let idle = if is_needed { Duration::ZERO } else { self.instance.idle_time() };
            if idle >= limit && !idle.is_zero() {
                self.instance.drain();
                break;
            }
            sleep(limit.saturating_sub(idle).max(Duration::from_millis(50))).await;
        }
        std::future::pending().await
    }
}

async fn lists_settled(connection: &Connection) {
    join_all(ListKind::ALL.map(|kind| connection.settled(kind))).await;
}
