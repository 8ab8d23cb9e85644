//! The task behind one life: it connects, caches the catalog, and decides when to stop.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::cache::Name;
use super::failures::Stage;
use super::life::{Ending, Life};
use super::slot::Slot;
use super::{Pool, ServerSpec};
use crate::error::{Error, Kind, Result};
use crate::launch::Launch;
use crate::mcp::catalog::ListKind;
use crate::mcp::connection::{Connection, Era, Setup};
use crate::mcp::remote;
use crate::mcp::stdio::Stdio;
use crate::mcp::transport::{Inbox, Transport};
use crate::settings::LaunchStatus;
use crate::settings::Scope;
use crate::trust::TrustState;

/// How long a start may take when `startup_timeout_sec` is not set.
const LONGEST_START: Duration = Duration::from_secs(300);
/// A private process that was started only to be listed holds no state, and stops after this.
const UNCLAIMED: Duration = Duration::from_secs(60);
/// A connection that lasted this long was not part of a crash loop.
const STABLE: Duration = Duration::from_secs(30);
/// How long a stop waits for lists that are on their way, so that they reach the cache.
const LAST_LISTS: Duration = Duration::from_secs(1);

impl Pool {
    pub(super) async fn cache_name(&self, slot: &Slot, spec: &ServerSpec) -> Name {
        Name { key: slot.key, login: self.services.oauth.login_status(&spec.launch).await.login }
    }

    /// `Some` when the settings no longer ask for this launch.
    async fn objection(&self, spec: &ServerSpec) -> Option<Ending> {
        let settings = self.services.settings_store.load(&spec.caller.workspace).await.ok()?;
        if spec.declared.scope == Scope::Project && settings.trust != TrustState::Approved {
            return Some(Ending::Now(
                Kind::NeedsTrust.error("its workspace is no longer approved"),
            ));
        }
        let Some(declared) = settings.servers.get(&spec.declared.name) else {
            return Some(Ending::Gently);
        };
        let (old, new) = (&spec.declared.options, &declared.options);
        let same = match &declared.status {
            LaunchStatus::Untrusted(refusal) => return Some(Ending::Now(refusal.clone())),
            LaunchStatus::Disabled(_) | LaunchStatus::Invalid(_) => false,
            _ if (old.shared, old.roots) != (new.shared, new.roots) => false,
            _ if Arc::ptr_eq(declared, &spec.declared) => true,
            LaunchStatus::Approved(cleared) => {
                let launch = Launch::resolve(cleared, &spec.caller, &self.services.secrets).await;
                launch.is_ok_and(|launch| launch.identity == spec.launch.identity)
            }
        };
        (!same).then_some(Ending::Gently)
    }
}

/// Retires the life when an edit or a withdrawn approval leaves nobody who wants it.
async fn follow_settings(slot: &Slot, life: &Arc<Life>) -> Infallible {
    let mut settings = slot.pool.services.settings_store.watch(&life.spec.caller.workspace);
    loop {
        if let Some(ending) = slot.pool.objection(&life.spec).await {
            let others: Vec<_> = slot.users.lock().values().map(|user| user.spec.clone()).collect();
            let mut wanted = false;
            for spec in others {
                wanted = wanted || slot.pool.objection(&spec).await.is_none();
            }
            if !wanted {
                slot.retire(life, ending);
            }
        }
        settings.changed().await;
    }
}

async fn dial(slot: &Arc<Slot>, life: &Life, setup: &Setup, era: Era) -> Result<Connection> {
    let (services, launch) = (&slot.pool.services, &life.spec.launch);
    let transport = |inbox: Inbox| async move {
        if life.spec.is_remote() {
            return remote::connect(launch, &services.clients, &services.oauth, inbox).await;
        }
        let child = services.spawner.spawn(launch).await?;
        *life.pid.lock() = Some(child.process.pid());
        tracing::info!(server = launch.server, pid = child.process.pid(), "started a server");
        let stdio = Stdio::new(child, inbox, setup.log.clone(), setup.redactor.clone());
        Ok(Arc::new(stdio) as Arc<dyn Transport>)
    };
    Connection::open(setup.clone(), era, transport).await
}

async fn connect(slot: &Arc<Slot>, life: &Life) -> Result<Connection> {
    let ServerSpec { declared, launch, offer, .. } = &*life.spec;
    let subscribers = Arc::downgrade(slot);
    let setup = Setup {
        server: declared.name.clone(),
        offer: offer.clone(),
        log: slot.pool.logs.of(launch),
        redactor: launch.redactor.clone(),
        updates: Arc::new(move |update| {
            subscribers.upgrade().inspect(|slot| slot.publish(&update));
        }),
    };
    let name = slot.pool.cache_name(slot, &life.spec).await;
    let cached = slot.pool.cache.get(&name).await;
    *life.login.lock() = name.login;
    let era = cached.map_or(Era::Unknown, |catalog| catalog.hello.era());
    let connection = match dial(slot, life, &setup, era).await {
        // Some older servers exit when their first request is not `initialize`.
        Err(Error { kind: Kind::OutcomeUnknown | Kind::Unreachable, .. })
            if era != Era::Handshake && life.pid.lock().is_some() =>
        {
            dial(slot, life, &setup, Era::Handshake).await?
        }
        outcome => outcome?,
    };
    if let Err(error) = connection.subscribe(|| slot.subscribed_uris()).await {
        setup.log.note(&format!("could not renew a subscription: {}", error.message));
    }
    Ok(connection)
}

async fn start(slot: &Arc<Slot>, life: &Life) -> Result<Connection> {
    if let Some(failure) = slot.pool.failures.last(&slot.key) {
        sleep(failure.pause()).await;
    }
    let limit = life.spec.declared.options.startup_timeout.unwrap_or(LONGEST_START);
    timeout(limit, connect(slot, life)).await.unwrap_or_else(|_| {
        let message = format!("it timed out: it did not start within {} s", limit.as_secs_f64());
        Err(Kind::TimedOut.error(message).hint("if it needs longer, raise `startup_timeout_sec`"))
    })
}

async fn cache_catalog(slot: &Slot, life: &Life, connection: &Connection) {
    // After a logout this would keep what the login saw, under no login at all.
    if matches!(*life.ending.borrow(), Some(Ending::Now(_))) {
        return;
    }
    let name = slot.pool.cache_name(slot, &life.spec).await;
    let mut login = life.login.lock();
    if login.is_some() && name.login.is_none() {
        return;
    }
    login.clone_from(&name.login);
    if slot.pool.cache.put(name, connection.catalog(), &life.spec.launch.redactor) {
        slot.pool.changed.send_replace(());
    }
}

async fn follow_catalog(slot: &Slot, life: &Life, connection: &Connection) -> Infallible {
    let mut catalog = connection.catalog_changes();
    loop {
        cache_catalog(slot, life, connection).await;
        slot.announce();
        let _ = catalog.changed().await;
    }
}

/// Ends when the connection has gone unused for as long as it may.
async fn idle(slot: &Slot, life: &Life) {
    let opened = Instant::now();
    loop {
        // A remote session costs little, unless it is a spare that no session may ever take.
        let is_costly = !life.spec.is_remote() || life.is_spare();
        let unclaimed = is_costly && !life.spec.is_shared() && !life.claimed.load(Relaxed);
        let limits = [life.spec.declared.options.idle_timeout, unclaimed.then_some(UNCLAIMED)];
        let Some(limit) = limits.into_iter().flatten().min() else {
            return std::future::pending().await;
        };
        let unused =
            if slot.subscribed_uris().is_empty() { life.unused(opened) } else { Duration::ZERO };
        match limit.checked_sub(unused).filter(|left| !left.is_zero()) {
            Some(left) => sleep(left).await,
            None => return,
        }
    }
}

/// Serves until the connection is lost, idle or ordered to end. Returns what the requests that are
/// still in flight fail with.
async fn serve(slot: &Slot, life: &Arc<Life>, connection: &Connection) -> Error {
    let failures = &slot.pool.failures;
    failures.connected(&slot.key);
    let loss = tokio::select! {
        biased;
        _ = life.ordered(|_| true) => None,
        reason = connection.lost() => Some(reason),
        () = idle(slot, life) => None,
    };
    if life.served.load(Relaxed) || life.began.elapsed() > STABLE {
        failures.forget(&slot.key);
    }
    if let Some(reason) = &loss {
        tracing::warn!(server = life.spec.declared.name, "lost a server: {}", reason.message);
        failures.record(slot.key, Stage::Connected, reason.clone());
    }
    slot.retire(life, loss.map_or(Ending::Gently, Ending::Now));
    let finishing = async {
        life.quiet().await;
        let lists = futures::future::join_all(ListKind::ALL.map(|kind| connection.settled(kind)));
        let _ = timeout(LAST_LISTS, lists).await;
        cache_catalog(slot, life, connection).await;
        Ending::Gently
    };
    tokio::select! {
        biased;
        ending = life.ordered(|ending| matches!(ending, Ending::Now(_))) => ending,
        ending = finishing => ending,
    }
    .reason()
}

impl Ending {
    fn reason(self) -> Error {
        match self {
            Self::Now(reason) => reason,
            Self::Gently => Kind::Unreachable.error("it was stopped"),
        }
    }
}

async fn live(slot: &Arc<Slot>, life: &Arc<Life>) {
    let started = tokio::select! {
        biased;
        ending = life.ordered(|_| true) => Err(ending.reason()),
        started = start(slot, life) => started.inspect_err(|error| {
            tracing::warn!(server = life.spec.declared.name, "cannot connect: {}", error.message);
            slot.pool.logs.of(&life.spec.launch).note(&format!("cannot connect: {}", error.message.lines().next().unwrap_or_default()));
            slot.pool.failures.record(slot.key, Stage::Starting, error.clone());
        }),
    };
    let started = started.map(Arc::new);
    life.opened.send_replace(Some(started.clone()));
    let Ok(connection) = started else { return slot.retire(life, Ending::Gently) };
    let reason = tokio::select! {
        biased;
        never = follow_catalog(slot, life, &connection) => match never {},
        reason = serve(slot, life, &connection) => reason,
    };
    connection.close(reason).await;
}

/// Boxed, since one life may start the next.
pub fn supervise(slot: Arc<Slot>, life: Arc<Life>) -> futures::future::BoxFuture<'static, ()> {
    Box::pin(supervising(slot, life))
}

async fn supervising(slot: Arc<Slot>, life: Arc<Life>) {
    let _over = life.over.clone().drop_guard();
    let private_process = !life.spec.is_shared() && !life.spec.is_remote();
    let _hold = private_process.then(|| slot.pool.services.work.hold());
    tokio::select! {
        biased;
        never = follow_settings(&slot, &life) => match never {},
        () = live(&slot, &life) => {}
    }
    // The back-off paces this. It does not pace a missing login, which no retry would bring.
    let failure = slot.pool.failures.last(&slot.key).filter(|failure| failure.at >= life.began);
    if failure.is_some_and(|failure| failure.error.kind != Kind::NeedsLogin) {
        slot.serve_subscribers();
    }
}
