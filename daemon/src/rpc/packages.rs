//! The `Packages` service.

use std::collections::BTreeMap;
use std::sync::Arc;

use clarvis_proto::v1::packages_server::{Packages, PackagesServer};
use clarvis_proto::v1::{self, PackageStatus};
use futures::{StreamExt, stream};
use tonic::service::RoutesBuilder;
use tonic::{Request, Response, Status};

use super::Reply;
use super::reply::{self, Events};
use crate::error::{Error, Kind, Result};
use crate::frontend::{FrontendHandle, Notice};
use crate::json::Json;
use crate::launch::Launch;
use crate::launch::lockfile::{self, LockedPackage};
use crate::mcp::catalog::Catalog;
use crate::packages::{Progress, Update};
use crate::pool::{self, ServerSpec};
use crate::session::{Core, Session};
use crate::settings::{LaunchStatus, Lockfile, Scope};
use crate::work::blocking;

/// How many servers one request works on at a time.
const CONCURRENCY: usize = 3;

pub fn register(routes: &mut RoutesBuilder, core: &Arc<Core>) {
    routes.add_service(PackagesServer::new(Service(core.clone())));
}

struct Service(Arc<Core>);

type Stream = Events<v1::PackagesEvent>;

impl Service {
    async fn respond<F: Future<Output = Result<Vec<PackageStatus>>> + Send + 'static>(
        &self,
        session: Option<v1::SessionRef>,
        operation: impl FnOnce(Context) -> F,
    ) -> Result<Response<Stream>, Status> {
        let session = reply::session(&self.0, session).await?;
        session.valid_settings()?;
        let event = |activity, packages: Option<_>| v1::PackagesEvent {
            activity,
            result: packages.map(|packages| v1::PackageList { packages }),
        };
        reply::respond(&session, event, |frontend: FrontendHandle| {
            let progress = Arc::new(move |line: &str| {
                frontend.report(Notice::Progress(Json::of(&serde_json::json!({"message": line}))));
            });
            operation(Context { session: session.clone(), progress })
        })
    }
}

impl Packages for Service {
    type LockStream = Stream;
    type UnlockStream = Stream;
    type ListVersionsStream = Stream;
    type PlanUpdateStream = Stream;
    type ApplyUpdateStream = Stream;

    fn lock<'a>(self: Arc<Self>, request: Request<v1::PackagesRequest>) -> Reply<'a, Stream> {
        Box::pin(async move {
            let v1::PackagesRequest { session, servers } = request.into_inner();
            self.respond(session, |context| context.lock(servers)).await
        })
    }

    fn unlock<'a>(self: Arc<Self>, request: Request<v1::PackagesRequest>) -> Reply<'a, Stream> {
        Box::pin(async move {
            let v1::PackagesRequest { session, servers } = request.into_inner();
            self.respond(session, |context| context.unlock(servers)).await
        })
    }

    fn list_versions<'a>(
        self: Arc<Self>,
        request: Request<v1::PackagesRequest>,
    ) -> Reply<'a, Stream> {
        Box::pin(async move {
            let v1::PackagesRequest { session, servers } = request.into_inner();
            self.respond(session, |context| context.for_managed(servers, Context::versions)).await
        })
    }

    fn plan_update<'a>(
        self: Arc<Self>,
        request: Request<v1::PackagesRequest>,
    ) -> Reply<'a, Stream> {
        Box::pin(async move {
            let v1::PackagesRequest { session, servers } = request.into_inner();
            self.respond(session, |context| context.for_managed(servers, Context::plan_update))
                .await
        })
    }

    fn apply_update<'a>(
        self: Arc<Self>,
        request: Request<v1::ApplyUpdateRequest>,
    ) -> Reply<'a, Stream> {
        Box::pin(async move {
            let v1::ApplyUpdateRequest { session, server, update_id } = request.into_inner();
            self.respond(session, |context| context.apply_update(server, update_id)).await
        })
    }
}

/// One request's session, and the way back to its caller.
#[derive(Clone)]
struct Context {
    session: Arc<Session>,
    progress: Progress,
}

/// A server that a request concerns.
struct Target {
    spec: Arc<ServerSpec>,
    /// The lockfile of its scope, if that has one.
    lockfile: Option<Lockfile>,
}

impl Target {
    fn launch(&self) -> &Arc<Launch> {
        &self.spec.launch
    }

    fn status(&self) -> PackageStatus {
        let stdio = self.launch().stdio();
        let (package, lock) =
            (stdio.and_then(|s| s.package.as_ref()), stdio.and_then(|s| s.lock.as_ref()));
        PackageStatus {
            server: self.launch().server.clone(),
            package: package.map(|package| package.name.clone()).unwrap_or_default(),
            version: lock.map(|lock| lock.resolution.version.clone()).unwrap_or_default(),
            lockfile: lock.map(|_| self.lockfile_path()).unwrap_or_default(),
            ..Default::default()
        }
    }

    fn lockfile_path(&self) -> String {
        self.lockfile.iter().map(|file| file.path.to_string_lossy()).collect()
    }
}

fn failed(server: &str, error: Error) -> PackageStatus {
    let error = match error.server {
        Some(_) => error,
        None => error.context(format!("server `{server}`")).about(server),
    };
    let problem = Some(error.into());
    PackageStatus { server: server.to_owned(), problem, ..Default::default() }
}

impl Context {
    async fn target(&self, server: &str) -> Result<Target> {
        let spec = self.session.lease(server).await?.spec.clone();
        let lockfile = match &self.session.declared(server)?.status {
            LaunchStatus::Approved(entry) => entry.facts().lockfile.clone(),
            _ => None,
        };
        Ok(Target { spec, lockfile })
    }

    /// The servers that are `named`, or else those that run a package. One of the latter that
    /// cannot be launched is returned as a failure, so that it is not passed over in silence.
    async fn targets(&self, named: &[String]) -> Result<(Vec<Target>, Vec<PackageStatus>)> {
        let (mut targets, mut failures) = (Vec::new(), Vec::new());
        for server in named {
            targets.push(self.target(server).await?);
        }
        if !named.is_empty() {
            return Ok((targets, failures));
        }
        let settings = self.session.settings();
        for (server, declared) in &settings.servers {
            let LaunchStatus::Approved(entry) = &declared.status else { continue };
            if !entry.entry().stdio().is_some_and(crate::launch::is_package_runner) {
                continue;
            }
            match self.target(server).await {
                Ok(target) => targets.push(target),
                Err(error) => failures.push(failed(server, error)),
            }
        }
        Ok((targets, failures))
    }

    /// Runs `operation` for the named servers, or else for each whose package is in the store.
    async fn for_managed<F: Future<Output = Result<PackageStatus>>>(
        self,
        named: Vec<String>,
        operation: fn(Self, Target) -> F,
    ) -> Result<Vec<PackageStatus>> {
        let (targets, mut statuses) = self.targets(&named).await?;
        let mut running = Vec::new();
        for target in targets {
            if !named.is_empty() || self.session.core().packages.manages(target.launch()).await {
                let (server, outcome) =
                    (target.launch().server.clone(), operation(self.clone(), target));
                running.push(async move {
                    outcome.await.unwrap_or_else(|error| failed(&server, error))
                });
            }
        }
        statuses.extend(stream::iter(running).buffered(CONCURRENCY).collect::<Vec<_>>().await);
        Ok(statuses)
    }

    async fn lock(self, named: Vec<String>) -> Result<Vec<PackageStatus>> {
        let (mut targets, mut statuses) = self.targets(&named).await?;
        targets.retain(|target| !named.is_empty() || target.lockfile.is_some());
        let mut changes = Vec::new();
        for target in &targets {
            let frozen = match target.lockfile {
                Some(_) => {
                    self.session.core().packages.freeze(target.launch(), &self.progress).await
                }
                None => Err(Kind::InvalidArgument
                    .error("only user, local and project servers have a lockfile")
                    .hint("name an exact version in its entry")),
            };
            statuses.push(match frozen {
                Ok(lock) => {
                    let (version, lockfile) =
                        (lock.resolution.version.clone(), target.lockfile_path());
                    changes.push((target, Some(lock)));
                    PackageStatus { version, lockfile, ..target.status() }
                }
                Err(error) => failed(&target.launch().server, error),
            });
        }
        self.write_locks(changes).await?;
        Ok(statuses)
    }

    async fn unlock(self, named: Vec<String>) -> Result<Vec<PackageStatus>> {
        let (mut targets, mut statuses) = self.targets(&named).await?;
        targets.retain(|target| target.launch().is_locked());
        statuses.extend(targets.iter().map(Target::status));
        // The server goes on from the locked version, and not from the one before the lock,
        // unless its entry has come to ask for another.
        let packages = &self.session.core().packages;
        for launch in targets.iter().map(Target::launch) {
            let lock = launch.stdio().and_then(|stdio| stdio.lock.as_ref());
            if let Some(locked) = packages.in_use(launch).await
                && lock.is_some_and(|lock| lock.request == locked.lock.request)
            {
                // This fails only where the unlocked entry will not use the store at all.
                let _ = packages.use_update(launch, &locked).await;
            }
        }
        self.write_locks(targets.iter().map(|target| (target, None)).collect()).await?;
        Ok(statuses)
    }

    /// Writes each lockfile once.
    async fn write_locks(&self, changes: Vec<(&Target, Option<Arc<LockedPackage>>)>) -> Result<()> {
        let mut files: BTreeMap<Scope, (Lockfile, Vec<_>)> = BTreeMap::new();
        for (target, lock) in changes {
            let Some(file) = &target.lockfile else { continue };
            let edits =
                files.entry(target.spec.declared.scope).or_insert((file.clone(), Vec::new()));
            edits.1.push((target.launch().server.clone(), lock));
        }
        let (store, caller) = (&self.session.core().settings_store, self.session.caller());
        for (scope, (file, edits)) in files {
            let expected = file.sha256;
            let bytes = blocking(move || lockfile::edited(&file, edits)).await?;
            store.write_lockfile(&caller.workspace, scope, expected, bytes).await?;
        }
        Ok(())
    }

    async fn versions(self, target: Target) -> Result<PackageStatus> {
        (self.progress)(&format!("looking up {}", target.status().package));
        let found = self.session.core().packages.versions(target.launch()).await?;
        let version = found.current.unwrap_or_default();
        Ok(PackageStatus { version, wanted: found.wanted, latest: found.latest, ..target.status() })
    }

    /// Starts the server once, as it is or with `update`, and returns what it lists.
    async fn probe(&self, target: &Target, update: Option<&Update>) -> Result<Arc<Catalog>> {
        let ServerSpec { caller, declared, launch, offer, .. } = &*target.spec;
        let updated = update.map(|update| Arc::new(launch.with_lock(update.lock.clone())));
        let launch = updated.unwrap_or_else(|| launch.clone());
        let spec = ServerSpec::new(caller.clone(), declared.clone(), launch, offer.clone());
        self.session.core().pool.probe(spec).await
    }

    async fn plan_update(self, target: Target) -> Result<PackageStatus> {
        let packages = &self.session.core().packages;
        let (current, update) = packages.fetch_update(target.launch(), &self.progress).await?;
        let version = current.unwrap_or_default();
        let wanted = update.as_ref().map_or(&version, |it| &it.lock.resolution.version).clone();
        // An update that the entry allows does not depend on this.
        let latest = packages.latest(target.launch(), &wanted).await.unwrap_or_default();
        let status = PackageStatus { version, wanted: wanted.clone(), latest, ..target.status() };
        let Some(update) = update else { return Ok(status) };
        (self.progress)(&format!("starting {}@{wanted}", status.package));
        let after = self.probe(&target, Some(&update)).await.map_err(|error| {
            error.context(format!("{}@{wanted} does not start, so nothing changes", status.package))
        })?;
        // When the version in use does not start, every tool of the update counts as new.
        let before = match packages.in_use(target.launch()).await {
            Some(current) => self.probe(&target, Some(&current)).await.ok(),
            None => None,
        };
        let redactor = target.launch().redactor.clone();
        let changes = blocking(move || {
            let empty =
                || Arc::new(Catalog { hello: after.hello.clone(), lists: Default::default() });
            Ok(pool::changes_between(&before.unwrap_or_else(empty), &after, &redactor))
        });
        let tool_changes = changes.await?.into_iter().map(Into::into).collect();
        let left = packages.data_left_behind(target.launch()).await;
        let data_left_behind = left.unwrap_or_default().display().to_string();
        Ok(PackageStatus { update_id: update.tree, tool_changes, data_left_behind, ..status })
    }

    async fn apply_update(self, server: String, update_id: String) -> Result<Vec<PackageStatus>> {
        let (core, target) = (self.session.core(), self.target(&server).await?);
        let update = core.packages.fetched_update(target.launch(), &update_id).await?;
        let catalog = self.probe(&target, Some(&update)).await?;
        match target.launch().is_locked() {
            true => self.write_locks(vec![(&target, Some(update.lock.clone()))]).await?,
            false => core.packages.use_update(target.launch(), &update).await?,
        }
        core.pool.accept_tools(&target.spec, &catalog).await?;
        let version = update.lock.resolution.version.clone();
        Ok(vec![PackageStatus { version, ..target.status() }])
    }
}
