//! Starting servers before a host is switched over to them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};

use super::files::user_home;
use crate::error::{Error, Kind, Result, shell_word};
use crate::events::Actor;
use crate::frontend::{FrontendHandle, LoginMode, Unattended};
use crate::session::{Core, FrontendCapabilities, NewSession};
use crate::settings::{Caller, Scope, Workspace};
use crate::trust::TrustState;
use crate::work::blocking;

const AT_ONCE: usize = 4;
/// Long enough for a package runner to install a server.
const VERIFY_TIMEOUT: Duration = Duration::from_secs(180);

/// An entry in Clarvis's settings.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ServerId {
    pub workspace: Workspace,
    pub scope: Scope,
    pub name: String,
}

/// The servers that did not answer, each with the reason.
pub async fn failures(
    core: &Arc<Core>,
    caller: &Caller,
    servers: Vec<ServerId>,
) -> HashMap<ServerId, Error> {
    let check = |server: ServerId| async move {
        let outcome = tokio::select! {
            outcome = verify(core, caller, &server) => outcome,
            () = core.work.draining() => Err(Kind::Unreachable.error("the daemon is stopping")),
        };
        outcome.err().map(|error| {
            let error = with_next_step(&server, error);
            (server, error)
        })
    };
    let outcomes: Vec<_> =
        stream::iter(servers).map(check).buffer_unordered(AT_ONCE).collect().await;
    outcomes.into_iter().flatten().collect()
}

async fn verify(core: &Arc<Core>, caller: &Caller, server: &ServerId) -> Result<()> {
    let started_in = |workspace: Workspace| Caller {
        cwd: workspace.root.clone(),
        workspace,
        adopted: true,
        ..caller.clone()
    };
    if server.scope != Scope::User {
        return connect(core, started_in(server.workspace.clone()), &server.name).await;
    }
    // The current directory may be a clone that the person has not approved, and that they have
    // not asked any host to run a server in. Its files must not choose the code that runs.
    let mut here = caller.clone();
    here.workspace.user_servers_first = true;
    here.adopted =
        core.reload_settings(&here.workspace).await?.overall_trust == TrustState::Approved;
    match connect(core, here, &server.name).await {
        Err(refusal) if refusal.kind == Kind::NeedsTrust => {
            let (home, user) = (core.home.clone(), user_home(&core.home, &caller.env));
            let mut workspace =
                blocking(move || Workspace::find(&home, &user, Some(&user))).await?;
            workspace.user_servers_first = true;
            connect(core, started_in(workspace), &server.name).await
        }
        outcome => outcome,
    }
}

async fn connect(core: &Arc<Core>, caller: Caller, server: &str) -> Result<()> {
    let capabilities = FrontendCapabilities::new(false, LoginMode::Refuse);
    let actor = Actor { frontend: "adopt".into(), client: "adopt".into(), ..Actor::default() };
    let session =
        core.open_session(NewSession { caller, capabilities, name: String::new(), actor }).await?;
    let frontend: FrontendHandle = Arc::new(Unattended);
    let answering = async {
        loop {
            match session.check(server, &frontend).await {
                // One check stops waiting long before the start does, and the next joins it.
                Err(error) if error.kind == Kind::TimedOut && !session.connected().is_empty() => {}
                outcome => return outcome,
            }
        }
    };
    let outcome = tokio::time::timeout(VERIFY_TIMEOUT, answering).await;
    session.end().await;
    outcome.unwrap_or_else(|_| {
        Err(Kind::TimedOut.error(format!("it did not answer in {} s", VERIFY_TIMEOUT.as_secs())))
    })
}

fn with_next_step(server: &ServerId, error: Error) -> Error {
    let hint = match error.kind {
        Kind::NeedsLogin if server.scope == Scope::User => {
            format!("run `clarvis mcp login {}`, and adopt again", shell_word(&server.name))
        }
        Kind::NeedsLogin => format!(
            "run `clarvis mcp login {}` in {}, and adopt again",
            shell_word(&server.name),
            server.workspace.root.display()
        ),
        _ => "correct the host's entry and try again, or pass `--no-verify`".to_owned(),
    };
    error.hint(hint)
}
