//! Server instances: starting, sharing, replacing and stopping them, and caching their catalogs.
//!
//! A session holds a [`Lease`] for each server that it has looked at. Taking a lease starts
//! nothing. The leases that use the same process form a `LeaseGroup`, which has at most one
//! current `Instance`. One supervisor task runs each instance from its start to its end.

mod cache;
mod changes;
mod connect;
mod context;
mod failures;
mod group;
mod habits;
mod health;
mod holder;
mod instance;
mod lease;
mod logs;
mod restart;
mod settings;
mod spec;
mod supervisor;
#[cfg(test)]
mod tests;
mod watch;

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::broadcast;

pub use self::changes::{ChangeReport, PendingChanges, ToolChange, changes_between};
use self::context::PoolContext;
pub use self::context::PoolServices;
use self::group::Groups;
pub use self::holder::LeaseHolder;
pub use self::lease::{Condition, Lease};
pub use self::logs::{Logs, log_hint};
pub use self::spec::ServerSpec;
use crate::error::{Kind, Result};
use crate::home::Home;
use crate::mcp::catalog::{Catalog, ListKind};
use crate::oauth::Change;

/// A running stdio server.
pub struct Running {
    pub pid: u32,
    pub server: String,
    pub workspace: Option<PathBuf>,
    pub shared: bool,
    pub uptime: Duration,
    pub users: Vec<String>,
}

pub struct Pool {
    context: Arc<PoolContext>,
    groups: Arc<Groups>,
    pub logs: Arc<Logs>,
}

impl Pool {
    pub fn new(home: &Home, services: PoolServices) -> Arc<Self> {
        let logins = services.oauth.changes();
        let context = Arc::new(PoolContext::new(home, services));
        let (groups, logs) = (Arc::new(Groups::new(context.clone())), context.logs.clone());
        let pool = Arc::new(Self { context, groups, logs });
        tokio::spawn(follow_logins(Arc::downgrade(&pool), logins));
        pool
    }

    pub fn lease(&self, spec: ServerSpec, holder: Arc<LeaseHolder>) -> Lease {
        Lease::new(&self.groups, self.groups.join(&spec), spec, holder)
    }

    pub fn running(&self) -> Vec<Running> {
        let groups = self.groups.all();
        let running = groups.iter().filter_map(|group| {
            let instance = group.current()?;
            Some(Running {
                pid: instance.pid()?,
                server: instance.spec.declared.name.clone(),
                workspace: instance.spec.launch.workspace.clone(),
                shared: instance.spec.is_shared(),
                uptime: instance.began.elapsed(),
                users: group.labels(),
            })
        });
        running.collect()
    }

    /// Ends the servers with these process ids. Each starts anew at its next request. Gives the
    /// ids of those that it found.
    pub async fn end_processes(&self, pids: &[u32]) -> Vec<u32> {
        let mut instances = self.groups.instances();
        instances.retain(|instance| instance.pid().is_some_and(|pid| pids.contains(&pid)));
        restart::end(&instances).await;
        instances.iter().filter_map(|instance| instance.pid()).collect()
    }

    /// Fires when a cached catalog or a login changes, which may concern any session.
    pub fn changes(&self) -> tokio::sync::watch::Receiver<()> {
        self.context.changed.subscribe()
    }

    /// Starts a process of its own, lists its tools and stops it. Nothing is cached or recorded.
    pub async fn probe(&self, spec: ServerSpec) -> Result<Arc<Catalog>> {
        let group = self.groups.create(spec.key());
        let connection = connect::open(&group, &instance::Instance::new(spec.into())).await?.0;
        let listed = connection.settled(ListKind::Tools).await;
        connection.close(instance::stopped()).await;
        listed.map(|()| connection.catalog())
    }

    /// Accepts the tools of `catalog`, which the user has just been shown.
    pub async fn accept_tools(&self, spec: &ServerSpec, catalog: &Catalog) -> Result<()> {
        self.context.tool_changes.accept_catalog(spec, catalog).await?;
        self.context.changed.send_replace(());
        Ok(())
    }

    /// Ends every connection and waits for the processes. Nothing starts afterwards.
    pub async fn shutdown(&self) {
        self.context.supervisors.close();
        for instance in self.groups.instances() {
            instance.stop(context::stopping());
        }
        self.context.supervisors.wait().await;
        self.context.writer.finish().await;
    }
}

/// After a login, its server is worth another try. A logout ends the connections that used it.
async fn follow_logins(pool: Weak<Pool>, mut logins: broadcast::Receiver<Change>) {
    loop {
        let change = logins.recv().await;
        let Some(pool) = pool.upgrade() else { return };
        let instances = pool.groups.instances();
        match change {
            Err(broadcast::error::RecvError::Closed) => return,
            Ok(Change::LoggedOut { login }) => {
                let affected = instances.iter().filter(|it| it.login().as_ref() == Some(&login));
                affected.for_each(|it| it.stop(Kind::NeedsLogin.error("you logged out")));
                pool.context.cache.forget_login(&login);
            }
            Ok(Change::LoggedIn) | Err(broadcast::error::RecvError::Lagged(_)) => {
                pool.context.failures.forget_kind(Kind::NeedsLogin);
                for instance in instances.iter().filter(|instance| instance.spec.is_remote()) {
                    instance.set_problem(None);
                }
            }
        }
        pool.context.changed.send_replace(());
    }
}
