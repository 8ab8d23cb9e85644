//! A session's hold on one server: connecting on demand, and the rules for a second try.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::timeout;

use super::failures::Stage;
use super::life::{Ending, InUse};
use super::slot::{Slot, User};
use super::{Demand, Tenant, cache};
use crate::error::{Cause, Error, Kind, Result};
use crate::frontend::{Activity, Audience};
use crate::mcp::Request;
use crate::mcp::catalog::{Catalog, ListKind};
use crate::mcp::connection::{Connection, UpdateSink};
use crate::mcp::wire::{self, Reply};

/// How long a caller waits for a start when `startup_timeout_sec` is not set.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long a list that is known already is held back for a newer one.
const REVALIDATION: Duration = Duration::from_secs(2);
/// A shorter back-off is waited out. During a longer one, requests fail at once.
const TOLERABLE_PAUSE: Duration = Duration::from_secs(2);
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
    pub demand: Arc<Demand>,
    tenant: Arc<Tenant>,
}

/// Whether an operation may be sent again after it was cut off.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Effect {
    Read,
    MaybeWrite,
}

impl Lease {
    pub(super) fn new(slot: Arc<Slot>, id: u64, demand: Demand, tenant: Arc<Tenant>) -> Self {
        let demand = Arc::new(demand);
        let user = User {
            tenant: tenant.clone(),
            demand: demand.clone(),
            subscriptions: Default::default(),
        };
        slot.users.lock().insert(id, user);
        Self { slot, id, demand, tenant }
    }

    /// A lease for newer settings. It keeps this connection and its subscriptions if they fit.
    pub fn renewed(&self, demand: Demand) -> Self {
        let pool = &self.slot.pool;
        let lease = if demand.key() == self.slot.key {
            Self::new(self.slot.clone(), pool.next_id(), demand, self.tenant.clone())
        } else {
            pool.lease(demand, self.tenant.clone())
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
        &self.demand.declared.name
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

    /// Says which server `error` is about, and where its entry is.
    fn blame(&self, what: &str, mut error: Error) -> Error {
        let server = self.server();
        // The login's errors name the server themselves.
        if error.server.is_none() {
            error = error.context(format_args!("server `{server}` {what}")).about(server);
        }
        error.location =
            error.location.or_else(|| self.demand.declared.source.clone().map(Box::new));
        let name = shlex::try_quote(server).unwrap_or_default();
        error.hint.get_or_insert_with(|| format!("`clarvis mcp logs {name}` shows its log"));
        error
    }

    fn unavailable(&self, mut error: Error) -> Error {
        if matches!(error.kind, Kind::Failed | Kind::OutcomeUnknown) {
            error.kind = Kind::Unreachable;
        }
        self.blame("is unavailable", Error { cause: None, ..error })
    }

    /// The catalog as it is known, from the connection or the cache. Starts nothing.
    pub async fn known(&self) -> Option<Arc<Catalog>> {
        let live = self.connection().map(|connection| connection.catalog());
        if live.as_ref().is_some_and(|live| live.lists.iter().all(Option::is_some)) {
            return live;
        }
        let pool = &self.slot.pool;
        let cached = match pool.cache_name(&self.slot, &self.demand).await {
            Some(name) => pool.cache.get(&name).await,
            None => None,
        };
        match (live, cached) {
            (Some(live), Some(cached)) => Some(cache::completed(live, &cached)),
            (live, cached) => live.or(cached),
        }
    }

    /// Waits for the start that is under way, or begins one.
    async fn start(&self, audience: Option<&Audience>) -> Result<InUse> {
        if !self.is_live()
            && let Some(failure) = self.slot.pool.failures.last(&self.slot.key)
            && failure.pause() > TOLERABLE_PAUSE
        {
            let (seconds, server) = (failure.pause().as_secs() + 1, self.server());
            let hint = format!(
                "it keeps failing, so the next try is in {seconds} s, or on `clarvis mcp reconnect {server}`"
            );
            return Err(failure.error.hint(hint));
        }
        let life = self.slot.start(&self.demand);
        if let Some(connection) = life.connection() {
            return Ok(life.use_connection(connection));
        }
        if let Some(audience) = audience {
            audience.report(Activity::Starting { server: self.server().to_owned() });
        }
        let patience = self.demand.declared.options.startup_timeout;
        // With a timeout set, the supervisor's own verdict comes first.
        let patience = patience.map_or(PATIENCE, |limit| limit.saturating_add(HANDOVER));
        timeout(patience, life.open()).await.unwrap_or_else(|_| {
            life.overdue.store(true, Relaxed);
            let message =
                format!("it timed out: it is still starting after {} s", patience.as_secs());
            Err(Kind::TimedOut.error(message).hint(
                "the start goes on, so try again soon; `startup_timeout_sec` sets a longer wait",
            ))
        })
    }

    /// `Ok` when `error` was a demand for a login, and the login has been made.
    async fn log_in(&self, error: Error, audience: &Audience) -> Result<()> {
        let Some(Cause::Challenge(challenge)) = error.cause() else { return Err(error) };
        self.slot.pool.services.oauth.login(&self.demand.launch, challenge, audience).await
    }

    async fn connect(&self, audience: &Audience) -> Result<InUse> {
        if let Some(life) = self.slot.life()
            && let Some(connection) = life.connection()
        {
            return Ok(life.use_connection(connection));
        }
        let connecting = async {
            match self.start(Some(audience)).await {
                Err(error) => self.log_in(error, audience).await?,
                started => return started,
            }
            self.start(Some(audience)).await
        };
        Box::pin(connecting).await.map_err(|error| self.unavailable(error))
    }

    /// Runs an operation, and once more where the server provably did not run it or it is a read.
    /// A login earns one more try of its own.
    async fn attempt<T, F>(
        &self,
        effect: Effect,
        audience: &Audience,
        operation: impl Fn(InUse) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let (mut retried, mut logged_in) = (false, false);
        loop {
            let held = self.connect(audience).await?;
            let (life, connection) = (held.life.clone(), held.connection.clone());
            let error = match operation(held).await {
                Ok(value) => {
                    if life.refused.lock().take().is_some() {
                        self.slot.announce();
                    }
                    return Ok(value);
                }
                Err(error) => error,
            };
            if matches!(error.cause(), Some(Cause::Challenge(_))) {
                *life.refused.lock() = Some(self.unavailable(error.clone()));
                self.slot.announce();
                if std::mem::replace(&mut logged_in, true) {
                    return Err(self.unavailable(error));
                }
                Box::pin(self.log_in(error, audience))
                    .await
                    .map_err(|error| self.unavailable(error))?;
                continue;
            }
            let expired = error.cause() == Some(&Cause::SessionExpired);
            if expired {
                self.slot.retire(&life, Ending::Gently);
            }
            let mismatch = connection.is_header_mismatch(&error);
            let repeatable = expired
                || mismatch
                || error.kind == Kind::Unreachable
                || (error.kind == Kind::OutcomeUnknown && effect == Effect::Read);
            if !repeatable || std::mem::replace(&mut retried, true) {
                return Err(self.failed(effect, error));
            }
            if mismatch {
                let _ = Box::pin(connection.refresh(ListKind::Tools)).await;
            }
        }
    }

    fn failed(&self, effect: Effect, error: Error) -> Error {
        let server = self.server();
        match error.kind {
            // The server is working, so neither its entry nor its log is the place to look.
            Kind::Failed if wire::error_code(&error).is_some() => {
                error.context(format_args!("server `{server}` answered")).about(server)
            }
            Kind::TimedOut if effect == Effect::MaybeWrite => self.blame(
                "left a call unanswered (outcome unknown)",
                error.hint("check whether it took effect; `tool_timeout_sec` sets a longer wait"),
            ),
            Kind::OutcomeUnknown if effect == Effect::MaybeWrite => self.blame(
                "was cut off during a call (outcome unknown)",
                error.hint("check whether the call took effect before you repeat it"),
            ),
            Kind::Unreachable | Kind::OutcomeUnknown => self.unavailable(error),
            _ => self.blame("failed", error),
        }
    }

    pub async fn request(&self, request: &Request, audience: &Audience) -> Result<Reply> {
        let effect = if request.is_repeatable() { Effect::Read } else { Effect::MaybeWrite };
        self.attempt(effect, audience, |held| async move {
            held.life.claimed.store(true, Relaxed);
            let reply = held.connection.request(request).await?;
            held.life.served.store(true, Relaxed);
            Ok(reply)
        })
        .await
    }

    /// The catalog, with this list from the server itself. Connects if need be.
    pub async fn live(&self, kind: ListKind, audience: &Audience) -> Result<Arc<Catalog>> {
        let catalog = self.connection().map(|connection| connection.catalog());
        if let Some(catalog) = catalog.filter(|catalog| catalog.list(kind).is_some()) {
            return Ok(catalog);
        }
        Box::pin(self.attempt(Effect::Read, audience, |held| async move {
            // A list that failed earlier may work now, after a login for one.
            let failed_before = held.connection.has_failed(kind);
            match failed_before {
                true => held.connection.refresh(kind).await?,
                false => held.connection.settled(kind).await?,
            }
            Ok(held.connection.catalog())
        }))
        .await
    }

    /// [`Lease::live`], after asking the server again.
    pub async fn refreshed(&self, kind: ListKind, audience: &Audience) -> Result<Arc<Catalog>> {
        if let Some(connection) = self.connection() {
            let _ = timeout(REVALIDATION, connection.refresh(kind)).await;
        }
        self.live(kind, audience).await
    }

    /// The catalog, with this list. A list that is known starts neither a process nor a login.
    pub async fn listed(&self, kind: ListKind, audience: &Audience) -> Result<Arc<Catalog>> {
        let Some(known) = self.known().await.filter(|known| known.list(kind).is_some()) else {
            return self.live(kind, audience).await;
        };
        let lapsed = known.has_lapsed(kind);
        let revalidating = async {
            match self.connection() {
                Some(connection) if lapsed => connection.refresh(kind).await,
                Some(connection) => connection.settled(kind).await,
                None => self.start(None).await?.connection.settled(kind).await,
            }
        };
        if self.connection().is_none() && !(lapsed && self.demand.is_remote()) {
            return Ok(known);
        }
        let _ = timeout(REVALIDATION, revalidating).await;
        Ok(self.known().await.unwrap_or(known))
    }

    /// Connects, fetches the tools, and keeps the connection for the session.
    pub async fn claim(&self, audience: &Audience) -> Result<()> {
        self.live(ListKind::Tools, audience).await?;
        self.slot.life().inspect(|life| life.claimed.store(true, Relaxed));
        Ok(())
    }

    /// Ends the connection, for all who share it, and forgets its failures.
    pub async fn reset(&self) {
        if let Some(old) = self.slot.end(Ending::Gently) {
            let _ = timeout(HANDOVER, old.over.cancelled()).await;
        }
        self.slot.pool.failures.forget(&self.slot.key);
    }

    /// Sends updates of a resource to `sink`, across reconnects, until `unsubscribe`.
    pub async fn subscribe(&self, uri: &str, sink: UpdateSink, audience: &Audience) -> Result<()> {
        self.with_user(|user| user.subscriptions.insert(uri.to_owned(), sink));
        let subscribing = self.attempt(Effect::Read, audience, |held| async move {
            held.life.claimed.store(true, Relaxed);
            held.connection.subscribe(|| self.slot.subscribed_uris()).await
        });
        subscribing
            .await
            .inspect_err(|_| drop(self.with_user(|user| user.subscriptions.remove(uri))))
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
        let kept = self.demand.is_shared() || self.slot.life().is_some_and(|life| life.is_spare());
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
        let abandoned = users.is_empty() && !self.demand.is_shared();
        drop(users);
        if !abandoned {
            if subscribed {
                self.drop_unwanted_subscriptions();
            }
        } else if self.slot.life().is_some_and(|life| life.is_spare()) {
            // The start goes on. Unless it has this session's roots, the next session may have it.
            if !self.demand.offer.roots_are_personal {
                let spare = Arc::downgrade(&self.slot);
                self.slot.pool.slots.lock().joinable.insert(self.slot.key, spare);
            }
        } else {
            self.slot.end(Ending::Gently);
        }
    }
}
