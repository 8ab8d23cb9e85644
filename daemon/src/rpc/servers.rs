//! Describes servers and their processes for the API.

use std::sync::Arc;

use clarvis_proto::v1;
use futures::{Stream, stream};

use crate::error::Result;
use crate::mcp::catalog::ListKind;
use crate::pool::Running;
use crate::process;
use crate::session::{Core, ServerCatalog, Session, State, Status};
use crate::work::blocking;

fn server(status: &Status) -> v1::Server {
    let Status { declared, state, reason, problem, catalog, changes, login } = status;
    let state = match state {
        State::Declared => v1::ServerState::Declared,
        State::Connecting => v1::ServerState::Connecting,
        State::Connected => v1::ServerState::Connected,
        State::Disconnected => v1::ServerState::Disconnected,
        State::Unavailable => v1::ServerState::Unavailable,
    };
    let with_tools = catalog.clone().filter(|catalog| catalog.list(ListKind::Tools).is_some());
    let offered = with_tools.map(|catalog| ServerCatalog { declared: declared.clone(), catalog });
    v1::Server {
        name: declared.name.clone(),
        scope: super::settings::scope(declared.scope).into(),
        transport: declared.transport.map(|kind| kind.as_str().to_owned()).unwrap_or_default(),
        state: state.into(),
        reason: reason.clone(),
        source: declared.source.clone().map(Into::into),
        shared: declared.options.shared,
        problem: problem.clone().map(Into::into),
        tool_count: offered.map(|offered| offered.tools().count() as u32),
        login: login.as_ref().filter(|status| status.login.is_some()).map(|status| {
            v1::ServerLogin {
                expires_at: status.expires_at.and_then(|time| time.try_into().ok()),
                renewable: status.renewable,
            }
        }),
        withheld_tools: changes.withheld.clone(),
        catalog_revision: catalog.as_ref().map_or(0, |catalog| catalog.revision()),
    }
}

pub fn list_of(session: &Session, statuses: &[Status]) -> v1::ServerList {
    let settings = session.settings();
    v1::ServerList {
        servers: statuses.iter().map(server).collect(),
        workspace: session.caller().workspace.root.to_string_lossy().into_owned(),
        trust: super::trust::state(settings.trust).into(),
        warnings: settings.warnings.iter().cloned().map(Into::into).collect(),
        broken: settings.broken.clone().map(Into::into),
    }
}

pub async fn list(session: &Session) -> v1::ServerList {
    list_of(session, &session.statuses().await)
}

/// The list now, and again whenever it differs. A slow reader skips the states in between.
pub fn watch(session: Arc<Session>) -> impl Stream<Item = v1::ServerList> {
    let start = (session.changes(), session, None);
    stream::unfold(start, |(mut changes, session, last)| async move {
        loop {
            let settings = session.refresh().await.ok()?;
            let list = list(&session).await;
            // Agents, hooks and plugins are not in the list, and their frontends need to know too.
            if last.as_ref().is_none_or(|(old, seen)| *old != list || !Arc::ptr_eq(seen, &settings))
            {
                return Some((list.clone(), (changes, session, Some((list, settings)))));
            }
            changes.next().await;
        }
    })
}

pub async fn detail(session: &Session, name: &str) -> Result<v1::ServerDetail> {
    let declared = session.declared(name)?;
    let status = session.status(&declared).await;
    let (core, caller) = (session.core(), session.caller());
    let mut running = core.pool.running();
    running.retain(|process| {
        process.server == name
            && process.workspace.as_ref().is_none_or(|root| *root == caller.workspace.root)
    });
    let (credential, package) = match session.launch(name).await {
        Ok(launch) => (
            core.oauth.login_status(&launch).await.credential,
            core.packages.version(&launch).await,
        ),
        Err(_) => Default::default(),
    };
    let hello = status.catalog.as_ref().map(|catalog| &catalog.hello);
    Ok(v1::ServerDetail {
        package: package.unwrap_or_default(),
        server: Some(server(&status)),
        target: declared.target.clone(),
        protocol_version: hello.map(|hello| hello.version.clone()).unwrap_or_default(),
        server_info_json: hello
            .and_then(|hello| Some(hello.server_info.clone()?.into_bytes()))
            .unwrap_or_default(),
        instructions: hello.and_then(|hello| hello.instructions.clone()).unwrap_or_default(),
        credential,
        processes: measured(running).await,
    })
}

pub async fn processes(core: &Core) -> Vec<v1::Process> {
    measured(core.pool.running()).await
}

async fn measured(running: Vec<Running>) -> Vec<v1::Process> {
    if running.is_empty() {
        return Vec::new();
    }
    let pids: Vec<_> = running.iter().map(|process| process.pid).collect();
    let memory = blocking(move || Ok(process::tree_memory(&pids))).await.unwrap_or_default();
    (running.into_iter().zip(memory.into_iter().chain(std::iter::repeat(0))))
        .map(|(process, memory_bytes)| v1::Process {
            pid: process.pid,
            server: process.server,
            workspace: process.workspace.unwrap_or_default().to_string_lossy().into_owned(),
            shared: process.shared,
            memory_bytes,
            uptime_seconds: process.uptime.as_secs(),
            users: process.users,
        })
        .collect()
}
