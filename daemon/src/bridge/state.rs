//! What the bridge knows about its host. The bridge process keeps a copy for the next daemon.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio_util::task::AbortOnDropHandle;

use super::channel::Channel;
use crate::json::Json;
use crate::mcp::offer::Introduction;
use crate::settings::{Found, Workspace};

/// A host's name is shown in tables and kept in every activity record.
const MAX_CLIENT_NAME: usize = 64;

/// An open `subscriptions/listen`.
#[derive(Serialize, Deserialize)]
pub struct Listener {
    pub id: Json,
    /// The list filters that it turned on.
    pub lists: Vec<String>,
    pub uris: BTreeSet<String>,
    /// `None` for one that was opened with an earlier daemon, on the host's only stream.
    #[serde(skip)]
    pub channel: Option<Arc<Channel>>,
    /// Listens at the server for the kinds of notification that Clarvis does not know.
    #[serde(skip)]
    pub _relay: Option<AbortOnDropHandle<()>>,
}

#[derive(Serialize, Deserialize)]
struct SavedWorkspace {
    root: PathBuf,
    /// It was more than the working directory.
    is_project: bool,
}

/// Another release may read this after an upgrade, so fields are only ever added.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct HostState {
    /// The `ClientCapabilities` that servers are started with.
    pub capabilities: Option<Json>,
    /// The revision that it asked for.
    pub version: Option<String>,
    /// The other `params` of its `initialize`, or the `clientInfo` of its first request.
    pub introduction: Option<Json>,
    /// It has sent `initialize`, and so takes notifications without asking for them.
    pub initialized: bool,
    pub roots: Option<Json>,
    /// From its `logging/setLevel`.
    pub log_level: Option<Json>,
    /// Subscriptions of the `initialize` era.
    pub uris: BTreeSet<String>,
    pub listeners: Vec<Listener>,
    /// By list kind: a digest of what it was last served, until it is told of a change.
    pub served: [Option<u64>; 4],
    /// The servers whose tools it has called.
    pub called: BTreeSet<String>,
    workspace: Option<SavedWorkspace>,
    #[serde(skip)]
    pub unsaved: bool,
}

impl HostState {
    pub fn has_roots(&self) -> bool {
        let roots = self.capabilities.as_ref().and_then(|all| all.get("roots"));
        roots.is_some_and(|roots| roots.is_object())
    }

    pub fn introduction(&self) -> Option<Introduction> {
        Some(Introduction { version: self.version.clone()?, params: self.introduction.clone()? })
    }

    pub fn client_name(&self) -> Option<String> {
        client_name(&self.introduction.as_ref()?.get("clientInfo")?)
    }

    pub fn subscribed_uris(&self) -> impl Iterator<Item = &String> {
        self.listeners.iter().flat_map(|listener| &listener.uris).chain(&self.uris)
    }

    pub fn set_workspace(&mut self, workspace: &Workspace) {
        let is_project = workspace.found != Found::Fallback;
        let root = workspace.root.to_str().map(PathBuf::from);
        self.workspace = root.map(|root| SavedWorkspace { root, is_project });
    }
}

/// The `name` in a `clientInfo`, made fit to show.
pub fn client_name(client_info: &Json) -> Option<String> {
    let name = client_info.borrowed().text_of("name");
    let name: String = name.chars().filter(|c| !c.is_control()).take(MAX_CLIENT_NAME).collect();
    (!name.is_empty()).then_some(name)
}

/// The workspace that a bridge had with an earlier daemon, whose directory may be gone by now.
pub fn saved_workspace(state: &[u8]) -> Option<Workspace> {
    let SavedWorkspace { root, is_project } =
        serde_json::from_slice::<HostState>(state).ok()?.workspace?;
    Some(Workspace::at(root, if is_project { Found::Marker } else { Found::Fallback }))
}
