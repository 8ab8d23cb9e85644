//! One frontend's view of a workspace, and the one path that every call takes.

mod changes;
mod core;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod identity;
mod listing;
mod offers;
mod pipeline;
mod profile_check;
mod questions;
pub mod redaction;
mod registry;
mod resource_tools;
mod status;
pub mod toolbox;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub use self::core::Core;
pub use self::listing::{Item, Listing, ServerCatalog, Tool, Wanted};
pub use self::offers::FrontendCapabilities;
pub use self::pipeline::{
    Initiator, ModelPermissions, Outcome, RequestContext, ServerRequest, ToolFilter,
};
pub use self::questions::{Answer, Questions};
pub use self::registry::{NewSession, Sessions};
pub use self::resource_tools::is_resource_tool;
pub use self::status::{State, Status};
pub use self::toolbox::names::qualified_names;
use crate::error::{Kind, Result};
use crate::events::Actor;
use crate::frontend::{FrontendHandle, LoginMode};
use crate::json::Json;
use crate::launch::Launch;
use crate::mcp::log::Log;
use crate::pool::{Lease, LeaseHolder, ServerSpec};
use crate::settings::{Caller, DeclaredServer, LaunchStatus, Settings};
use crate::work::blocking;

/// The part of a session that changes.
struct Current {
    caller: Arc<Caller>,
    settings: Arc<Settings>,
    capabilities: FrontendCapabilities,
    actor: Arc<Actor>,
    secrets: watch::Receiver<()>,
    /// Counts changes to the above. A lease from an earlier epoch is resolved again before use.
    epoch: u64,
    leases: HashMap<String, (u64, Arc<Lease>)>,
    listing: Option<Arc<Listing>>,
    last_used: Instant,
    /// Its settings hold a server that is in no file, so they are not read again.
    is_trial: bool,
}

/// Dropping a session ends its private connections.
pub struct Session {
    core: Arc<Core>,
    pub id: String,
    /// Empty unless it is a named session.
    pub name: String,
    pub began: Instant,
    holder: Arc<LeaseHolder>,
    current: Mutex<Current>,
    /// The roots of the host behind a bridge.
    host_roots: watch::Sender<Option<Json>>,
    /// Who hears of what belongs to no request.
    background_frontend: OnceLock<FrontendHandle>,
    /// The tools that the person has allowed for the rest of the session.
    allowed_tools: Arc<Mutex<Vec<String>>>,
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
    pub fn settings(&self) -> Arc<Settings> {
        self.current.lock().settings.clone()
    }

    pub fn actor(&self) -> Arc<Actor> {
        self.current.lock().actor.clone()
    }

    /// Names the host behind a bridge, once it has introduced itself.
    pub fn set_client(&self, client: &str) {
        let mut current = self.current.lock();
        if current.actor.client != client {
            client.clone_into(&mut Arc::make_mut(&mut current.actor).client);
            if self.name.is_empty() {
                self.holder.set_label(client);
            }
        }
    }

    pub fn can_ask(&self) -> bool {
        self.current.lock().capabilities.can_ask
    }

    pub fn login_mode(&self) -> LoginMode {
        self.current.lock().capabilities.login
    }

    pub fn last_used(&self) -> Instant {
        self.current.lock().last_used
    }

    pub fn background_frontend(&self) -> &OnceLock<FrontendHandle> {
        &self.background_frontend
    }

    /// Picks up edits to the settings, trust and secrets.
    ///
    /// A frontend calls this once when a request arrives, and the request then sees one version of
    /// the settings throughout. The pipeline looks again only at a request that has been held up.
    pub async fn refresh(&self) -> Result<Arc<Settings>> {
        if self.current.lock().is_trial {
            return Ok(self.settings());
        }
        let caller = self.caller();
        let settings = self.core.reload_settings(&caller.workspace).await?;
        let mut current = self.current.lock();
        if current.caller.workspace != caller.workspace {
            // The session has moved meanwhile, and has read the settings of its new workspace.
            return Ok(current.settings.clone());
        }
        self.apply_settings(&mut current, &settings);
        Ok(settings)
    }

    fn apply_settings(&self, current: &mut Current, settings: &Arc<Settings>) {
        current.last_used = Instant::now();
        if !Arc::ptr_eq(settings, &current.settings)
            || current.secrets.has_changed().unwrap_or(false)
        {
            current.secrets.mark_unchanged();
            current.settings = settings.clone();
            current.epoch += 1;
            let is_approved = |declared: &Arc<DeclaredServer>| {
                matches!(declared.status, LaunchStatus::Approved(_))
            };
            current.leases.retain(|name, _| settings.servers.get(name).is_some_and(is_approved));
        }
    }

    /// Goes on for another caller: the next command of a named session, or a bridge whose host has
    /// named another workspace. Connections stay where their launch is the same.
    pub async fn set_caller(&self, caller: Arc<Caller>) -> Result<()> {
        let settings = self.core.reload_settings(&caller.workspace).await?;
        let mut current = self.current.lock();
        if current.caller != caller {
            current.caller = caller;
            current.epoch += 1;
        }
        self.apply_settings(&mut current, &settings);
        Ok(())
    }

    /// Makes `entry`, which is saved nowhere, the session's only server. Rules and hooks stay.
    pub async fn begin_trial(&self, server: &'static str, entry: Json) -> Result<()> {
        let settings = self.valid_settings()?;
        let trial = blocking(move || settings.with_trial_server(server, &entry)).await?;
        let mut current = self.current.lock();
        current.is_trial = true;
        self.apply_settings(&mut current, &Arc::new(trial));
        Ok(())
    }

    pub fn set_capabilities(&self, capabilities: FrontendCapabilities) {
        let mut current = self.current.lock();
        if current.capabilities != capabilities {
            current.capabilities = capabilities;
            current.epoch += 1;
        }
    }

    pub fn declared(&self, server: &str) -> Result<Arc<DeclaredServer>> {
        let settings = self.settings();
        settings.servers.get(server).cloned().ok_or_else(|| settings.unknown_server(server))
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
        let entry = match &declared.status {
            LaunchStatus::Approved(entry) => entry,
            LaunchStatus::Disabled(refusal)
            | LaunchStatus::Untrusted(refusal)
            | LaunchStatus::Invalid(refusal) => {
                return Err(refusal.clone().about(server));
            }
        };
        let (caller, epoch) = {
            let current = self.current.lock();
            (declared.caller_for(current.caller.clone()), current.epoch)
        };
        let launch = Launch::resolve(entry, &caller, &self.core.secrets).await;
        let launch = Arc::new(launch.map_err(|error| error.about(server))?);
        if self.ended.is_cancelled() {
            return Err(Kind::NotFound.error("the session has ended"));
        }
        let mut current = self.current.lock();
        let offer = self.offer(&current.capabilities, &caller, &current.actor, &declared, &launch);
        let spec = ServerSpec::new(caller, declared, launch, offer);
        let lease = Arc::new(match current.leases.get(server) {
            Some((_, old)) => old.renewed(spec),
            None => self.core.pool.lease(spec, self.holder.clone()),
        });
        current.leases.insert(server.to_owned(), (epoch, lease.clone()));
        Ok(lease)
    }

    pub async fn launch(&self, server: &str) -> Result<Arc<Launch>> {
        Ok(self.lease_to_connect(server).await?.spec.launch.clone())
    }

    /// Fails while a settings file does not parse, since it may hold deny rules.
    pub fn valid_settings(&self) -> Result<Arc<Settings>> {
        let settings = self.settings();
        settings.broken.clone().map_or(Ok(settings), Err)
    }

    /// Makes a fresh connection, and logs in if the server asks for it.
    pub async fn reconnect(&self, server: &str, frontend: &FrontendHandle) -> Result<()> {
        self.valid_settings()?;
        self.lease(server).await?.reset().await;
        self.check(server, frontend).await
    }

    /// Connects, and keeps the connection.
    pub async fn check(&self, server: &str, frontend: &FrontendHandle) -> Result<()> {
        self.valid_settings()?;
        self.lease_to_connect(server).await?.claim(frontend).await
    }

    pub async fn connect_required(&self, frontend: &FrontendHandle) -> Result<()> {
        let settings = self.valid_settings()?;
        let required = settings.servers.values().filter(|declared| {
            declared.options.required && !matches!(declared.status, LaunchStatus::Disabled(_))
        });
        let connecting = required.map(|declared| self.check(&declared.name, frontend));
        futures::future::try_join_all(connecting).await.map(drop)
    }

    /// A server's log. It can be read while the entry cannot be launched.
    pub async fn log(&self, server: &str) -> Result<Arc<Log>> {
        self.declared(server)?;
        let (logs, caller) = (&self.core.pool.logs, self.caller());
        Ok(match self.lease(server).await {
            Ok(lease) => logs.of(&lease.spec.launch),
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
