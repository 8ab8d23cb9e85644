//! Starts an instance's process or reaches its remote server, and makes the handshake.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::cache::Stamp;
use super::group::LeaseGroup;
use super::instance::{Instance, Origin};
use super::spec::ServerSpec;
use super::watch::WatchedFiles;
use crate::error::{Error, Kind, Result};
use crate::mcp::connection::{Connection, Era, Setup};
use crate::mcp::remote;
use crate::mcp::stdio::Stdio;
use crate::mcp::transport::{Inbox, Transport};
use crate::work::blocking;
use crate::{packages, platform};

/// How long a start may take when `startup_timeout_sec` is not set.
const MAX_START_TIME: Duration = Duration::from_secs(300);

/// What a process of this server would be started from now.
pub async fn current_origin(spec: &ServerSpec) -> Result<Origin> {
    let Some(stdio) = spec.launch.stdio() else { return Ok(Origin::default()) };
    let cwd = stdio.command.cwd.clone();
    let directory = blocking(move || Ok(platform::file_identity(&cwd))).await?;
    let watched = match WatchedFiles::of(spec) {
        Some(files) => Some(files.digest().await?),
        None => None,
    };
    Ok(Origin { directory, watched })
}

/// One try at a connection.
struct Attempt<'a> {
    group: &'a LeaseGroup,
    instance: &'a Arc<Instance>,
    setup: &'a Setup,
    /// Set once a process has been started, to report whether its package works.
    package_start: Option<packages::Start>,
    stamp: Stamp,
}

impl Attempt<'_> {
    async fn transport(&mut self, inbox: Inbox) -> Result<Arc<dyn Transport>> {
        let (context, spec) = (&self.group.context, &self.instance.spec);
        let (services, launch) = (&context.services, &spec.launch);
        if spec.is_remote() {
            self.stamp = context.stamp(spec).await;
            return remote::connect(launch, &services.clients, &services.oauth, inbox).await;
        }
        self.instance.set_origin(current_origin(spec).await?);
        #[cfg(test)]
        if let Some(server) = context.fake_server.get() {
            self.stamp = context.stamp(spec).await;
            return super::tests::start_fake(server, inbox);
        }
        let (log, progress) = (self.setup.log.clone(), self.instance.progress.clone());
        let report = Arc::new(move |line: &str| {
            log.note(line);
            progress.send_replace(line.to_owned());
        });
        let (child, package_start) = services.packages.spawn(launch, report).await?;
        self.package_start = Some(package_start);
        self.instance.set_process(child.process.clone());
        tracing::info!(server = launch.server, pid = child.process.pid(), "started a server");
        let stdio = Stdio::new(child, inbox, self.setup.log.clone(), self.setup.redactor.clone());
        // Only now is the version of a package known that had to be installed first.
        self.stamp = context.stamp(spec).await;
        Ok(Arc::new(stdio))
    }

    async fn dial(&mut self, era: Era) -> Result<Connection> {
        Connection::open(self.setup.clone(), era, |inbox| self.transport(inbox)).await
    }

    async fn connect(&mut self, era: Era) -> Result<Connection> {
        let connection = match self.dial(era).await {
            // Some older servers exit when their first request is not `initialize`.
            Err(Error { kind: Kind::OutcomeUnknown | Kind::Unreachable, .. })
                if era != Era::Handshake && self.instance.pid().is_some() =>
            {
                self.dial(Era::Handshake).await?
            }
            outcome => outcome?,
        };
        if let Err(error) = connection.subscribe(|| self.group.subscribed_uris()).await {
            self.setup.log.note(&format!("could not renew a subscription: {}", error.message));
        }
        Ok(connection)
    }
}

fn timed_out(limit: Duration) -> Error {
    Kind::TimedOut
        .error(format!("it timed out: it did not start within {} s", limit.as_secs_f64()))
        .hint("if it needs longer, raise `startup_timeout_sec`")
}

/// The connection, and the stamp for its catalog. Dropping the future stops the process.
pub async fn open(
    group: &Arc<LeaseGroup>,
    instance: &Arc<Instance>,
) -> Result<(Connection, Stamp)> {
    let (context, spec) = (&group.context, &instance.spec);
    let subscribers = Arc::downgrade(group);
    let setup = Setup {
        server: spec.declared.name.clone(),
        offer: spec.offer.clone(),
        log: context.logs.of(&spec.launch),
        redactor: spec.launch.redactor.clone(),
        updates: Arc::new(move |update| {
            subscribers.upgrade().inspect(|group| group.publish(&update));
        }),
    };
    let limit = spec.declared.options.startup_timeout.unwrap_or(MAX_START_TIME);
    let key = context.cache_key(spec).await;
    let era = context.cache.get(&key).await.map_or(Era::Unknown, |it| it.catalog.hello.era());
    instance.set_login(key.login);
    loop {
        let stamp = Stamp::default();
        let mut attempt = Attempt { group, instance, setup: &setup, package_start: None, stamp };
        let outcome = timeout(limit, attempt.connect(era)).await;
        match (outcome.unwrap_or_else(|_| Err(timed_out(limit))), attempt.package_start) {
            (Ok(connection), package_start) => {
                if let Some(start) = package_start {
                    start.succeeded();
                }
                return Ok((connection, attempt.stamp));
            }
            (Err(error), None) => return Err(error),
            (Err(error), Some(start)) => {
                let has_gone_back_a_version = start.failed().await;
                if !has_gone_back_a_version {
                    return Err(error);
                }
            }
        }
    }
}
