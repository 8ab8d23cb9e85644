//! Tells the host when a list is no longer what it was served.

use std::sync::Arc;

use super::Bridge;
use super::lists::{self, Snapshot};
use crate::error::Kind;
use crate::frontend::LoginMode;
use crate::json::Members;
use crate::mcp::catalog::ListKind;
use crate::session::{State, Wanted};
use crate::settings::DeclaredServer;

/// Lists the servers that were added, approved or logged in to. It opens no browser, or a logout
/// would bring the login page straight back. `tried` keeps a server whose list fails from being
/// started again and again.
async fn list_new_servers(bridge: &Arc<Bridge>, tried: &mut Vec<Arc<DeclaredServer>>) {
    let earlier = std::mem::take(tried);
    for entry in lists::unlisted(bridge, ListKind::Tools).await {
        let status = bridge.session.status(&entry).await;
        if status.problem.is_some_and(|problem| problem.kind == Kind::NeedsLogin) {
            continue;
        }
        let is_new = !earlier.iter().any(|tried| Arc::ptr_eq(tried, &entry));
        tried.push(entry.clone());
        if is_new && matches!(status.state, State::Declared | State::Connected) {
            let (session, frontend) =
                (bridge.session.clone(), bridge.background(LoginMode::Refuse));
            bridge.spawn(async move {
                // A failure shows in the server's state or its log.
                let _ =
                    session.catalogs(Wanted::One(&entry.name), ListKind::Tools, &frontend).await;
            });
        }
    }
}

async fn announce_if_changed(bridge: &Bridge, kind: ListKind) {
    let served = || bridge.host.state().served[kind as usize];
    if served().is_none() {
        return;
    }
    let now = Snapshot::take(bridge, kind).await.digest();
    if served().is_some_and(|served| served != now) {
        bridge.host.update(|state| state.served[kind as usize] = Some(now));
        bridge.host.announce_list_change(kind, &Members::default());
    }
}

/// Runs for as long as the bridge is open.
pub async fn follow(bridge: Arc<Bridge>) {
    let session = &bridge.session;
    // The host's roots may move the workspace, whose files are then the ones to watch.
    let mut roots_known = bridge.roots_known.subscribe();
    let (mut workspace, mut changes) = (session.caller().workspace.clone(), session.changes());
    let mut tried = Vec::new();
    loop {
        if session.caller().workspace != workspace {
            (workspace, changes) = (session.caller().workspace.clone(), session.changes());
        }
        // A request that needs the settings reports what is wrong with them.
        let _ = session.refresh().await;
        for kind in ListKind::ALL {
            announce_if_changed(&bridge, kind).await;
        }
        let has_listed = bridge.host.state().served.iter().any(Option::is_some);
        if has_listed && !bridge.options.search {
            list_new_servers(&bridge, &mut tried).await;
        }
        tokio::select! {
            () = changes.next() => {}
            _ = roots_known.changed() => {}
        }
    }
}
