//! The `Hosts` service.

use std::path::PathBuf;
use std::sync::Arc;

use clarvis_proto::v1;
use clarvis_proto::v1::hosts_server::{Hosts, HostsServer};
use tokio::sync::Mutex;
use tonic::service::RoutesBuilder;
use tonic::{Request, Response, Status};

use super::{reply, settings};
use crate::error::{Kind, Result};
use crate::hosts::{self, Adoption, Host, HostFile, Mode, Moved, Offer, Outcome, Report};
use crate::session::Core;
use crate::settings::Caller;

pub fn register(routes: &mut RoutesBuilder, core: &Arc<Core>) {
    routes.add_service(HostsServer::new(Service { core: core.clone(), turn: Arc::default() }));
}

struct Service {
    core: Arc<Core>,
    /// A move plans against the settings and the undo record, so only one runs at a time.
    turn: Arc<Mutex<()>>,
}

type Reply = Result<Response<v1::MoveReport>, Status>;

impl Service {
    /// Once begun, a move finishes even if the caller has left, and a stop waits for it.
    async fn run<F: Future<Output = Result<Report>> + Send + 'static>(
        &self,
        session: Option<v1::SessionRef>,
        file: Option<v1::HostFile>,
        job: impl FnOnce(Arc<Core>, Arc<Caller>, HostFile) -> F,
    ) -> Reply {
        let turn = self.turn.clone().lock_owned().await;
        let busy = self.core.work.begin()?;
        let caller = reply::session(&self.core, session).await?.caller();
        let file = self.file(&caller, file.unwrap_or_default())?;
        let path = text(file.path.clone());
        let job = job(self.core.clone(), caller, file);
        let task = tokio::spawn(async move {
            let report = job.await;
            drop((turn, busy));
            report
        });
        let report = task.await.map_err(|error| Kind::Failed.error(error.to_string()))??;
        Ok(Response::new(v1::MoveReport {
            file: path,
            backup: report.backup.map(text).unwrap_or_default(),
            entries: report.entries.into_iter().map(Into::into).collect(),
        }))
    }

    fn file(&self, caller: &Caller, file: v1::HostFile) -> Result<HostFile> {
        let host = match v1::Host::try_from(file.host) {
            Ok(v1::Host::Unspecified) => None,
            Ok(v1::Host::Claude) => Some(Host::Claude),
            Ok(v1::Host::ClaudeDesktop) => Some(Host::ClaudeDesktop),
            Ok(v1::Host::Cursor) => Some(Host::Cursor),
            Ok(v1::Host::Vscode) => Some(Host::VsCode),
            Ok(v1::Host::Codex) => Some(Host::Codex),
            Err(_) => {
                return Err(Kind::InvalidArgument.error("this daemon does not know that host"));
            }
        };
        let path = (!file.path.is_empty()).then(|| file.path.into());
        HostFile::find(&self.core.home, &caller.env, host, path)
    }
}

#[tonic::async_trait]
impl Hosts for Service {
    async fn import(&self, request: Request<v1::ImportRequest>) -> Reply {
        let v1::ImportRequest { session, file, dry_run, scope } = request.into_inner();
        let scope = settings::named_scope(scope)?;
        self.run(session, file, |core, caller, file| async move {
            hosts::import(&core, &caller, file, scope, mode(dry_run)).await
        })
        .await
    }

    async fn adopt(&self, request: Request<v1::AdoptRequest>) -> Reply {
        let v1::AdoptRequest { session, file, dry_run, program, shared } = request.into_inner();
        self.run(session, file, |core, caller, file| async move {
            let adoption = Adoption { file, program: program.into(), shared };
            hosts::adopt(&core, &caller, adoption, mode(dry_run)).await
        })
        .await
    }

    async fn undo_adopt(&self, request: Request<v1::UndoAdoptRequest>) -> Reply {
        let v1::UndoAdoptRequest { session, file, dry_run } = request.into_inner();
        self.run(session, file, |core, _, file| async move {
            hosts::undo(&core, file, mode(dry_run)).await
        })
        .await
    }

    async fn snippet(
        &self,
        request: Request<v1::SnippetRequest>,
    ) -> Result<Response<v1::HostSnippet>, Status> {
        let v1::SnippetRequest { session, host, program, search } = request.into_inner();
        let caller = reply::session(&self.core, session).await?.caller();
        let file = self.file(&caller, v1::HostFile { host, path: String::new() })?;
        let offer = if search { Offer::Search } else { Offer::AllTools };
        let snippet = hosts::snippet(&self.core, &caller, file.host, program.into(), offer).await?;
        Ok(Response::new(v1::HostSnippet { text: snippet, file: text(file.path) }))
    }
}

fn mode(dry_run: bool) -> Mode {
    if dry_run { Mode::Preview } else { Mode::Apply }
}

fn text(path: PathBuf) -> String {
    path.to_string_lossy().into_owned()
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
        };
        Self {
            name: moved.name,
            workspace: moved.workspace.map(text).unwrap_or_default(),
            outcome: outcome.into(),
            target: moved.target,
            secrets: moved.secrets,
            warnings: moved.warnings.into_iter().map(Into::into).collect(),
        }
    }
}
