//! Learns the host's roots, which go to servers and may name the workspace.

use std::sync::Arc;
use std::time::Duration;

use url::Url;

use super::Bridge;
use super::receive::MAX_METADATA;
use super::request::HostRequest;
use crate::error::Kind;
use crate::frontend::{HostLink, Notice};
use crate::json::Json;
use crate::settings::{Caller, Found, Workspace};

/// How long requests are held back for a host that announced roots and does not tell them.
const ROOTS_TIMEOUT: Duration = Duration::from_secs(5);

/// Asks a host of the `initialize` era for its roots, if it has any. Requests wait for the answer.
pub fn fetch(bridge: &Arc<Bridge>) {
    let state = bridge.host.state();
    if state.initialized && state.has_roots() {
        bridge.roots_known.send_replace(false);
        let this = bridge.clone();
        bridge.spawn(async move {
            store(&this, this.host.request("roots/list", Json::EMPTY_OBJECT).await);
            follow(&this).await;
            this.roots_known.send_replace(true);
        });
    }
}

pub async fn wait_until_known(bridge: &Bridge) {
    let mut known = bridge.roots_known.subscribe();
    if tokio::time::timeout(ROOTS_TIMEOUT, known.wait_for(|known| *known)).await.is_err() {
        bridge.roots_known.send_replace(true);
    }
}

/// Whether a stateless host has roots that this request's server would take.
pub fn are_wanted_by(request: &HostRequest, server: &str) -> bool {
    let entry = request.bridge().session.declared(server);
    matches!(&*request.method, "tools/call" | "prompts/get" | "resources/read")
        && entry.is_ok_and(|entry| entry.options.roots && !entry.options.shared)
        && request.exchange.request_capabilities().is_some_and(|all| all.get("roots").is_some())
}

/// A stateless host can be asked for its roots only while it waits for an answer. That request
/// must stay in its workspace, so these roots do not move the session.
pub async fn fetch_during(request: &HostRequest) {
    store(request.bridge(), request.exchange.request("roots/list", Json::EMPTY_OBJECT).await);
}

fn store(bridge: &Bridge, answer: Option<Result<Json, Json>>) {
    let mut answer = answer.and_then(Result::ok);
    if answer.take_if(|answer| answer.as_bytes().len() > MAX_METADATA).is_some() {
        let message = format!(
            "the host's roots are ignored: they are over the limit of {} MiB",
            MAX_METADATA >> 20
        );
        bridge.host.report(Notice::Warning(Kind::LimitExceeded.error(message)));
    }
    let roots = answer.and_then(|answer| answer.get("roots"));
    let roots = roots.filter(|roots| roots.elements().is_some());
    let roots = roots.map_or_else(|| Json::array([]), |roots| roots.detached());
    if bridge.host.state().roots.as_ref() != Some(&roots) {
        bridge.host.update(|state| state.roots = Some(roots));
        bridge.update_session();
    }
}

/// Moves the session to the workspace that the host's roots name.
async fn follow(bridge: &Bridge) {
    let roots = bridge.host.state().roots.clone().filter(|_| bridge.options.follow_roots);
    let caller = bridge.session.caller();
    if let Some(roots) = roots
        && let Some(mut workspace) = workspace_among(bridge, &roots, &caller.workspace).await
    {
        workspace.user_servers_first = caller.workspace.user_servers_first;
        bridge.host.update(|state| state.set_workspace(&workspace));
        let moved = Arc::new(Caller { workspace, ..(*caller).clone() });
        if let Err(error) = bridge.session.set_caller(moved).await {
            bridge.host.report(Notice::Warning(error));
        }
    }
}

/// The workspace of the first root, unless the current one is the workspace of any root.
async fn workspace_among(bridge: &Bridge, roots: &Json, current: &Workspace) -> Option<Workspace> {
    let path = |root: &Json| Url::parse(&root.get("uri")?.text()?).ok()?.to_file_path().ok();
    let paths: Vec<_> = roots.elements()?.iter().filter_map(path).collect();
    let mut found = Vec::new();
    for path in paths {
        found.extend(bridge.session.core().settings_store.find_workspace(path, None).await.ok());
    }
    if found.iter().any(|workspace| workspace.root == current.root) {
        return None;
    }
    // A root that is merely a folder says less than a project that the host started us in.
    let marked = found.iter().find(|workspace| workspace.found == Found::Marker);
    marked.or(found.first().filter(|_| current.found == Found::Fallback)).cloned()
}
