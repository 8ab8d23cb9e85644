//! One frontend's view of a workspace, and the one path that every call takes.

mod arguments;
mod call;
mod changes;
mod core;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
pub mod guard;
mod identity;
mod listing;
mod names;
mod offers;
mod questions;
mod registry;
mod resource_tools;
mod schema;
mod search;
mod status;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub use self::call::{Call, Outcome};
pub use self::core::Core;
pub use self::listing::{Item, Listing, Offered, Tool, Wanted};
pub use self::names::qualified_names;
pub use self::offers::Abilities;
pub use self::questions::{Answer, Questions};
pub use self::registry::{Profile, Sessions};
pub use self::status::{State, Status};
use crate::config::Caller;
use crate::error::{Kind, Result};
use crate::frontend::{Audience, LoginMode};
use crate::mcp::log::Log;
use crate::pool::{Demand, Lease, Tenant};
use crate::trust::{Declared, Launch, Standing, View};

struct Current {
    caller: Arc<Caller>,
    view: Arc<View>,
    abilities: Abilities,
    secrets: watch::Receiver<()>,
    /// Counts changes to the above. A lease from an earlier epoch is resolved again before use.
    epoch: u64,
    leases: HashMap<String, (u64, Arc<Lease>)>,
    listing: Option<Arc<Listing>>,
    last_used: Instant,
}

/// Dropping a session ends its private connections.
pub struct Session {
    core: Arc<Core>,
    pub id: String,
    /// Empty unless it is a named session.
    pub name: String,
    pub frontend: String,
    pub began: Instant,
    tenant: Arc<Tenant>,
    current: Mutex<Current>,
    /// The roots of the host behind a bridge.
    host_roots: watch::Sender<Option<crate::json::Json>>,
    /// Who hears of what belongs to no request.
    standing: OnceLock<Audience>,
    ended: CancellationToken,
}

impl Session {
    pub fn core(&self) -> &Arc<Core> {
        &self.core
    }

    pub fn caller(&self) -> Arc<Caller> {
        self.current.lock().caller.clone()
    }

    /// The settings as of the last [`Session::refresh`].
    pub fn view(&self) -> Arc<View> {
        self.current.lock().view.clone()
    }

    pub fn can_ask(&self) -> bool {
        self.current.lock().abilities.can_ask
    }

    pub fn login_mode(&self) -> LoginMode {
        self.current.lock().abilities.login
    }

    pub fn last_used(&self) -> Instant {
        self.current.lock().last_used
    }

    pub fn standing_audience(&self) -> &OnceLock<Audience> {
        &self.standing
    }

    /// Picks up edits to the settings, trust and secrets. It costs a few `stat` calls.
    pub fn refresh(&self) -> Arc<View> {
        let view = self.core.view(&self.caller().workspace);
        let mut current = self.current.lock();
        current.last_used = Instant::now();
        if !Arc::ptr_eq(&view, &current.view) || current.secrets.has_changed().unwrap_or(false) {
            current.secrets.mark_unchanged();
            current.view = view.clone();
            current.epoch += 1;
            let cleared =
                |declared: &Arc<Declared>| matches!(declared.standing, Standing::Cleared(_));
            current.leases.retain(|name, _| view.servers.get(name).is_some_and(cleared));
        }
        view
    }

    /// Goes on for another caller: the next command of a named session, or a bridge that has
    /// learnt more about its host. Connections stay where their launch is the same.
    pub fn adopt(&self, caller: Arc<Caller>, abilities: Abilities) {
        let mut current = self.current.lock();
        let old = &current.caller;
        if (&old.workspace, &old.env, &current.abilities)
            != (&caller.workspace, &caller.env, &abilities)
        {
            (current.caller, current.abilities) = (caller, abilities);
            current.epoch += 1;
        }
        drop(current);
        self.refresh();
    }

    pub fn declared(&self, server: &str) -> Result<Arc<Declared>> {
        let view = self.view();
        view.servers.get(server).cloned().ok_or_else(|| view.unknown_server(server))
    }

    /// The lease on a server, for the settings as they stand. It starts nothing.
    pub async fn lease(&self, server: &str) -> Result<Arc<Lease>> {
        match self.held(server) {
            Some(lease) => Ok(lease),
            None => Box::pin(self.resolve(server)).await,
        }
    }

    /// [`Session::lease`], for a request. References are expanded at connect time, so a lease
    /// that is not connected is resolved anew.
    async fn lease_to_connect(&self, server: &str) -> Result<Arc<Lease>> {
        match self.held(server).filter(|lease| lease.is_live()) {
            Some(lease) => Ok(lease),
            None => Box::pin(self.resolve(server)).await,
        }
    }

    fn held(&self, server: &str) -> Option<Arc<Lease>> {
        let current = self.current.lock();
        let (epoch, lease) = current.leases.get(server)?;
        (*epoch == current.epoch).then(|| lease.clone())
    }

    async fn resolve(&self, server: &str) -> Result<Arc<Lease>> {
        let declared = self.declared(server)?;
        let cleared = match &declared.standing {
            Standing::Cleared(cleared) => cleared,
            Standing::Disabled(refusal)
            | Standing::Untrusted(refusal)
            | Standing::Invalid(refusal) => {
                return Err(refusal.clone().about(server));
            }
        };
        let (caller, epoch) = {
            let current = self.current.lock();
            (current.caller.clone(), current.epoch)
        };
        let launch = cleared.resolve(&caller, &self.core.secrets).await;
        let launch = Arc::new(launch.map_err(|error| error.about(server))?);
        if self.ended.is_cancelled() {
            return Err(Kind::NotFound.error("the session has ended"));
        }
        let mut current = self.current.lock();
        let offer = self.offer(&current.abilities, &caller, &declared, &launch);
        let demand = Demand { caller, declared, launch, offer };
        let lease = Arc::new(match current.leases.get(server) {
            Some((_, old)) => old.renewed(demand),
            None => self.core.pool.lease(demand, self.tenant.clone()),
        });
        current.leases.insert(server.to_owned(), (epoch, lease.clone()));
        Ok(lease)
    }

    pub async fn launch(&self, server: &str) -> Result<Arc<Launch>> {
        Ok(self.lease_to_connect(server).await?.demand.launch.clone())
    }

    /// Fails while a settings file does not parse, since it may hold deny rules.
    pub fn sound_view(&self) -> Result<Arc<View>> {
        let view = self.view();
        view.broken.clone().map_or(Ok(view), Err)
    }

    /// Makes a fresh connection, and logs in if the server asks for it.
    pub async fn reconnect(&self, server: &str, audience: &Audience) -> Result<()> {
        self.sound_view()?;
        self.lease(server).await?.reset().await;
        self.check(server, audience).await
    }

    /// Connects, and keeps the connection.
    pub async fn check(&self, server: &str, audience: &Audience) -> Result<()> {
        self.sound_view()?;
        self.lease_to_connect(server).await?.claim(audience).await
    }

    pub async fn connect_required(&self, audience: &Audience) -> Result<()> {
        let view = self.sound_view()?;
        let required = view.servers.values().filter(|declared| {
            declared.options.required && !matches!(declared.standing, Standing::Disabled(_))
        });
        let connecting = required.map(|declared| self.check(&declared.name, audience));
        futures::future::try_join_all(connecting).await.map(drop)
    }

    /// A server's log. It can be read while the entry cannot be launched.
    pub async fn log(&self, server: &str) -> Result<Arc<Log>> {
        self.declared(server)?;
        let (logs, caller) = (&self.core.pool.logs, self.caller());
        Ok(match self.lease(server).await {
            Ok(lease) => logs.of(&lease.demand.launch),
            Err(_) => logs.named(Some(caller.workspace.root.clone()), &caller.owner, server),
        })
    }

    /// The servers that it is connected to, sorted.
    pub fn connected(&self) -> Vec<String> {
        let current = self.current.lock();
        let live = current.leases.iter().filter(|(_, (_, lease))| lease.is_live());
        let mut names: Vec<_> = live.map(|(name, _)| name.clone()).collect();
        names.sort();
        names
    }

    /// Ends the session now, although requests may still hold it. The future waits for its private
    /// processes, which stop whether or not it is awaited.
    pub fn end(&self) -> impl Future<Output = ()> + use<> {
        self.ended.cancel();
        self.core.sessions.forget(&self.id);
        let leases = std::mem::take(&mut self.current.lock().leases);
        let closing: Vec<_> = leases.values().map(|(_, lease)| lease.close()).collect();
        async move { drop(futures::future::join_all(closing).await) }
    }

    /// Runs a request, which [`Session::end`] cuts off.
    pub async fn unless_ended<T>(&self, request: impl Future<Output = Result<T>>) -> Result<T> {
        let ended = "the session ended during this request (outcome unknown)";
        tokio::select! {
            biased;
            outcome = request => outcome,
            () = self.ended.cancelled() => Err(Kind::OutcomeUnknown.error(ended)),
        }
    }
}
