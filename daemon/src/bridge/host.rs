//! What the bridge knows about its host. The bridge process keeps a copy for the next daemon.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use url::Url;

use super::Bridge;
use crate::json::Json;
use crate::mcp::offer::Modes;
use crate::session::FrontendCapabilities;
use crate::settings::{Caller, Found, Workspace};

/// MCP Apps, whose metadata and resources need nothing from us but to be passed on.
pub const APPS_EXTENSION: &str = "io.modelcontextprotocol/ui";

/// An open `subscriptions/listen`.
#[derive(Serialize, Deserialize)]
pub struct Listener {
    pub id: Json,
    /// The list filters that it turned on.
    pub lists: Vec<String>,
    pub uris: BTreeSet<String>,
}

/// Another release may read this after an upgrade, so fields are only ever added.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Host {
    /// Its `ClientCapabilities`, from `initialize` or its first stateless request.
    pub capabilities: Option<Json>,
    /// It has sent `initialize`, and so takes notifications without asking for them.
    pub initialized: bool,
    pub roots: Option<Json>,
    /// Subscriptions of the `initialize` era.
    pub uris: BTreeSet<String>,
    pub listeners: Vec<Listener>,
    /// By list kind: a digest of what it was last served, until it is told of a change.
    pub served: [Option<u64>; 4],
    #[serde(skip)]
    pub unsaved: bool,
}

impl Host {
    pub fn has_roots(&self) -> bool {
        self.capabilities
            .as_ref()
            .is_some_and(|all| all.get("roots").is_some_and(|roots| roots.is_object()))
    }

    pub fn elicitation(&self) -> Modes {
        let modes = self.capabilities.as_ref().and_then(|all| all.get("elicitation")?.members());
        modes.map_or(Modes::default(), |modes| {
            let url = modes.get("url").is_some();
            // An empty object means forms, as it did before there were modes.
            Modes { form: modes.get("form").is_some() || !url, url }
        })
    }

    pub fn wants(&self, uri: &str) -> bool {
        self.uris.contains(uri) || self.listeners.iter().any(|listener| listener.uris.contains(uri))
    }

    /// The state, if it has changed since the last time.
    pub fn save(&mut self) -> Bytes {
        if std::mem::take(&mut self.unsaved) { Json::of(self).into_bytes() } else { Bytes::new() }
    }
}

impl Bridge {
    pub(super) fn update_host<T>(&self, change: impl FnOnce(&mut Host) -> T) -> T {
        let mut host = self.host.lock();
        host.unsaved = true;
        change(&mut host)
    }

    /// Brings the session in line with what the host can do, and with where its roots are.
    pub(super) fn apply_host(&self) {
        let host = self.host.lock();
        let capabilities = FrontendCapabilities {
            can_ask: false,
            login: self.session.login_mode(),
            elicitation: host.elicitation(),
            has_roots: host.has_roots(),
            extensions: None,
        };
        let roots = host.roots.clone();
        drop(host);
        if let Some(roots) = roots {
            self.session.set_roots(roots);
        }
        self.session.set_capabilities(capabilities);
    }

    /// Moves the session to the workspace that the host's roots name.
    pub(super) async fn follow_host_roots(&self) {
        // A stateless host tells its roots during a call, which must stay in its workspace.
        let roots = {
            let host = self.host.lock();
            host.roots.clone().filter(|_| self.follow_roots && host.initialized)
        };
        let caller = self.session.caller();
        if let Some(roots) = roots
            && let Some(workspace) = self.workspace_among(&roots, &caller.workspace).await
        {
            let _ =
                self.session.set_caller(Arc::new(Caller { workspace, ..(*caller).clone() })).await;
        }
    }

    /// The workspace of the first root, unless the current one is the workspace of any root.
    async fn workspace_among(&self, roots: &Json, current: &Workspace) -> Option<Workspace> {
        let paths = roots
            .elements()?
            .into_iter()
            .filter_map(|root| Url::parse(&root.get("uri")?.text()?).ok()?.to_file_path().ok());
        let mut found = Vec::new();
        for path in paths.collect::<Vec<_>>() {
            found.extend(self.session.core().settings_store.find_workspace(path, None).await.ok());
        }
        if found.iter().any(|workspace| workspace.root == current.root) {
            return None;
        }
        // A root that is merely a folder says less than a project that the host started us in.
        let marked = found.iter().find(|workspace| workspace.found == Found::Marker);
        marked.or(found.first().filter(|_| current.found == Found::Fallback)).cloned()
    }
}
