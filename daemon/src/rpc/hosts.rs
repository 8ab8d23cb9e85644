//! The `Hosts` service.

use std::path::PathBuf;
use std::sync::Arc;

use clarvis_proto::v1;
use clarvis_proto::v1::hosts_server::{Hosts, HostsServer};
use tonic::service::RoutesBuilder;
use tonic::{Request, Response, Status};

use super::Reply;
use super::{reply, settings};
use crate::error::{Kind, Result};
use crate::hosts::{
    self, Adoption, Extent, Host, HostFile, ImportSource, Mode, Moved, Offer, Outcome,
    ProfileChoice, Report, SyncOptions,
};
use crate::session::Core;
use crate::settings::Caller;
use crate::work::blocking;

pub fn register(routes: &mut RoutesBuilder, core: &Arc<Core>) {
    routes.add_service(HostsServer::new(Service(core.clone())));
}

struct Service(Arc<Core>);

impl Service {
    /// Once begun, a job finishes even if the caller has left, and a stop waits for it.
    async fn run<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        session: Option<v1::SessionRef>,
        job: impl FnOnce(Arc<Core>, Arc<Caller>) -> F,
    ) -> Result<Response<T>, Status> {
        let busy = self.0.work.begin()?;
        let job = job(self.0.clone(), reply::session(&self.0, session).await?.caller());
        let task = tokio::spawn(async move {
            let _busy = busy;
            job.await
        });
        Ok(Response::new(task.await.map_err(|error| Kind::Failed.error(error.to_string()))??))
    }
}

impl Hosts for Service {
    fn import<'a>(
        self: Arc<Self>,
        request: Request<v1::ImportRequest>,
    ) -> Reply<'a, v1::MoveReport> {
        Box::pin(async move {
            let v1::ImportRequest { session, file, dry_run, scope } = request.into_inner();
            let (scope, file) = (settings::named_scope(scope)?, file.unwrap_or_default());
            self.run(session, |core, caller| async move {
                let source = match file.host {
                    0 if !file.path.is_empty() => ImportSource::Path(absolute("path", file.path)?),
                    _ => ImportSource::File(host_file(&core, &caller, file).await?),
                };
                Ok(hosts::import(&core, &caller, source, scope, mode(dry_run)).await?.into())
            })
            .await
        })
    }

    fn adopt<'a>(self: Arc<Self>, request: Request<v1::AdoptRequest>) -> Reply<'a, v1::MoveReport> {
        Box::pin(async move {
            let v1::AdoptRequest { session, file, dry_run, program, shared, no_verify } =
                request.into_inner();
            let program = absolute("program", program)?;
            self.run(session, |core, caller| async move {
                let files = vec![host_file(&core, &caller, file.unwrap_or_default()).await?];
                let adoption = Adoption {
                    files,
                    program,
                    shared,
                    verify: !no_verify,
                    extent: Extent::OwnEntries,
                };
                let report = hosts::adopt(&core, &caller, adoption, mode(dry_run)).await?.remove(0);
                report.problem.clone().map_or(Ok(report.into()), Err)
            })
            .await
        })
    }

    fn undo_adopt<'a>(
        self: Arc<Self>,
        request: Request<v1::UndoAdoptRequest>,
    ) -> Reply<'a, v1::MoveReport> {
        Box::pin(async move {
            let v1::UndoAdoptRequest { session, file, dry_run } = request.into_inner();
            self.run(session, |core, caller| async move {
                let file = host_file(&core, &caller, file.unwrap_or_default()).await?;
                Ok(hosts::undo(&core, &caller, file, mode(dry_run)).await?.into())
            })
            .await
        })
    }

    fn snippet<'a>(
        self: Arc<Self>,
        request: Request<v1::SnippetRequest>,
    ) -> Reply<'a, v1::HostSnippet> {
        Box::pin(async move {
            let v1::SnippetRequest { session, host, program, search } = request.into_inner();
            let session = reply::session(&self.0, session).await?;
            let (caller, profile) = (session.caller(), session.actor().profile.clone());
            let file = personal_files(&self.0, &caller, vec![named_host(host)?]).await?.remove(0);
            let offer = if search { Offer::Search } else { Offer::AllTools };
            let program = absolute("program", program)?;
            let snippet =
                hosts::snippet(&self.0, &caller, file.host, program, profile, offer).await?;
            Ok(Response::new(v1::HostSnippet { text: snippet, file: text(file.path) }))
        })
    }

    fn find<'a>(
        self: Arc<Self>,
        request: Request<v1::FindHostsRequest>,
    ) -> Reply<'a, v1::FoundHosts> {
        Box::pin(async move {
            self.run(request.into_inner().session, |core, caller| async move {
                let hosts = hosts::installed(&core, &caller).await?.into_iter().map(|found| {
                    v1::FoundHost {
                        host: wire_host(found.file.host),
                        title: found.file.host.title.to_owned(),
                        file: text(found.file.path),
                        own_servers: found.own_servers as u32,
                        enrolled: found.is_enrolled,
                    }
                });
                Ok(v1::FoundHosts { hosts: hosts.collect() })
            })
            .await
        })
    }

    fn setup<'a>(
        self: Arc<Self>,
        request: Request<v1::SetupRequest>,
    ) -> Reply<'a, v1::HostReports> {
        Box::pin(async move {
            let v1::SetupRequest { session, hosts, dry_run, program, shared, no_verify, project } =
                request.into_inner();
            let (hosts, program) = (named_hosts(hosts)?, absolute("program", program)?);
            let extent = if project { Extent::EnrolWithProject } else { Extent::Enrol };
            self.run(session, |core, caller| async move {
                let files = personal_files(&core, &caller, hosts).await?;
                let adoption = Adoption { files, program, shared, verify: !no_verify, extent };
                hosts::adopt(&core, &caller, adoption, mode(dry_run)).await.map(reports)
            })
            .await
        })
    }

    fn undo_setup<'a>(
        self: Arc<Self>,
        request: Request<v1::UndoSetupRequest>,
    ) -> Reply<'a, v1::HostReports> {
        Box::pin(async move {
            let v1::UndoSetupRequest { session, hosts, dry_run } = request.into_inner();
            let hosts = named_hosts(hosts)?;
            self.run(session, |core, caller| async move {
                hosts::undo_setup(&core, &caller, hosts, mode(dry_run)).await.map(reports)
            })
            .await
        })
    }

    fn sync_hosts<'a>(
        self: Arc<Self>,
        request: Request<v1::SyncHostsRequest>,
    ) -> Reply<'a, v1::HostReports> {
        Box::pin(async move {
            let v1::SyncHostsRequest { session, hosts, dry_run, program, profile } =
                request.into_inner();
            let warnings = match profile.clone() {
                Some(name) => {
                    reply::session(&self.0, session.clone()).await?.profile_warnings(name).await
                }
                None => Vec::new(),
            };
            let options = SyncOptions {
                hosts: named_hosts(hosts)?,
                program: Some(absolute("program", program)?),
                profile: match profile {
                    None => ProfileChoice::Keep,
                    Some(name) if name.is_empty() => ProfileChoice::Clear,
                    Some(name) => ProfileChoice::Set(name),
                },
                server: None,
            };
            self.run(session, |core, caller| async move {
                let synced = hosts::sync(&core, &caller, options, mode(dry_run)).await?;
                let warnings = warnings.into_iter().map(Into::into).collect();
                Ok(v1::HostReports { warnings, ..reports(synced) })
            })
            .await
        })
    }
}

/// `HOST_CLAUDE_DESKTOP` is the row named `claude-desktop`.
fn named_host(number: i32) -> Result<&'static Host> {
    let name = v1::Host::try_from(number).map_or("", |host| host.as_str_name());
    let name = name.trim_start_matches("HOST_").to_ascii_lowercase().replace('_', "-");
    Host::named(&name).ok_or_else(|| {
        Kind::InvalidArgument.error("the request names no host that this daemon knows")
    })
}

fn named_hosts(numbers: Vec<i32>) -> Result<Vec<&'static Host>> {
    let distinct: indexmap::IndexSet<i32> = numbers.into_iter().collect();
    distinct.into_iter().map(named_host).collect()
}

fn wire_host(host: &Host) -> i32 {
    let name = format!("HOST_{}", host.name.to_ascii_uppercase().replace('-', "_"));
    v1::Host::from_str_name(&name).unwrap_or_default().into()
}

async fn host_file(core: &Core, caller: &Caller, file: v1::HostFile) -> Result<HostFile> {
    if file.path.is_empty() {
        return Ok(personal_files(core, caller, vec![named_host(file.host)?]).await?.remove(0));
    }
    let path = absolute("path", file.path)?;
    match file.host {
        0 => blocking(move || HostFile::recognise(&path)).await,
        host => Ok(HostFile { host: named_host(host)?, path }),
    }
}

/// The files of `hosts`, or of the installed hosts when it is empty.
async fn personal_files(
    core: &Core,
    caller: &Caller,
    hosts: Vec<&'static Host>,
) -> Result<Vec<HostFile>> {
    let (home, env) = (core.home.clone(), caller.env.clone());
    blocking(move || match hosts.is_empty() {
        true => Ok(HostFile::installed(&home, &env)),
        false => Ok(hosts.into_iter().map(|host| HostFile::personal(&home, &env, host)).collect()),
    })
    .await
}

fn absolute(field: &str, path: String) -> Result<PathBuf> {
    Some(PathBuf::from(path))
        .filter(|path| path.is_absolute())
        .ok_or_else(|| Kind::InvalidArgument.error(format!("`{field}` must be an absolute path")))
}

fn mode(dry_run: bool) -> Mode {
    if dry_run { Mode::Preview } else { Mode::Apply }
}

fn text(path: PathBuf) -> String {
    path.to_string_lossy().into_owned()
}

fn reports(reports: Vec<Report>) -> v1::HostReports {
    v1::HostReports { hosts: reports.into_iter().map(Into::into).collect(), warnings: Vec::new() }
}

impl From<Report> for v1::MoveReport {
    fn from(report: Report) -> Self {
        Self {
            host: wire_host(report.file.host),
            title: report.file.host.title.to_owned(),
            file: text(report.file.path),
            changed: report.changed,
            backup: report.backup.map(text).unwrap_or_default(),
            entries: report.entries.into_iter().map(Into::into).collect(),
            problem: report.problem.map(Into::into),
            project_servers: report.project_servers,
        }
    }
}

impl From<Moved> for v1::MovedEntry {
    fn from(moved: Moved) -> Self {
        let outcome = match moved.outcome {
            Outcome::Imported => v1::MoveOutcome::Imported,
            Outcome::Present => v1::MoveOutcome::Present,
            Outcome::Adopted => v1::MoveOutcome::Adopted,
            Outcome::Bridged => v1::MoveOutcome::Bridged,
            Outcome::Restored => v1::MoveOutcome::Restored,
            Outcome::Clash => v1::MoveOutcome::Clash,
            Outcome::Skipped => v1::MoveOutcome::Skipped,
            Outcome::Added => v1::MoveOutcome::Added,
            Outcome::Updated => v1::MoveOutcome::Updated,
            Outcome::Removed => v1::MoveOutcome::Removed,
        };
        Self {
            name: moved.name,
            workspace: moved.workspace.map(text).unwrap_or_default(),
            outcome: outcome.into(),
            target: moved.target,
            secrets: moved.secrets,
            warnings: moved.warnings.into_iter().map(Into::into).collect(),
            needs_login: moved.needs_login,
        }
    }
}
