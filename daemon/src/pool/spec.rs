//! What a session needs to start or reuse a server, and the keys that follow from it.

use std::path::Path;
use std::sync::Arc;

use sha2::{Digest, Sha256};

use crate::digest::Hasher;
use crate::events::{Event, ServerChange, ServerEvent};
use crate::json::Json;
use crate::launch::{Launch, Target};
use crate::mcp::offer::Offer;
use crate::settings::{Caller, DeclaredServer, LaunchStatus, Scope};

/// A digest that may cover secrets. It is salted before it is used in a file's name.
pub type Key = [u8; 32];

/// What a session needs to start or reuse a server.
pub struct ServerSpec {
    pub caller: Arc<Caller>,
    pub declared: Arc<DeclaredServer>,
    pub launch: Arc<Launch>,
    pub offer: Offer,
    /// Names the entry in the settings, whatever it launches. It covers no secret. An entry of
    /// the user's own is the same entry in every workspace.
    pub(super) entry_key: Key,
}

impl ServerSpec {
    pub fn new(
        caller: Arc<Caller>,
        declared: Arc<DeclaredServer>,
        launch: Arc<Launch>,
        offer: Offer,
    ) -> Self {
        let workspace = match declared.scope {
            Scope::Project | Scope::Local => &caller.workspace.root,
            _ => Path::new(""),
        };
        let entry_key =
            Hasher::default().path(workspace).add(&caller.owner).add(&declared.name).finish();
        Self { caller, declared, launch, offer, entry_key }
    }

    /// Equal for connections that are interchangeable.
    pub(super) fn key(&self) -> Key {
        self.key_of(&self.launch.identity)
    }

    /// Equal for connections that list the same things.
    pub(super) fn catalog_key(&self) -> Key {
        self.key_of(&self.launch.catalog_identity)
    }

    /// Changes when the entry is edited.
    pub(super) fn entry_text_key(&self) -> Key {
        let LaunchStatus::Approved(approved) = &self.declared.status else { return Key::default() };
        Hasher::default().add(Json::of(approved.entry()).as_bytes()).finish()
    }

    fn key_of(&self, launch: &Key) -> Key {
        Sha256::new()
            .chain_update(launch)
            .chain_update([u8::from(self.is_shared())])
            .chain_update(self.offer.identity())
            .finalize()
            .into()
    }

    /// Whether both run the same entry for the same owner and workspace.
    pub(super) fn is_same_server(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.launch, &other.launch);
        (&ours.server, &ours.owner, &ours.workspace)
            == (&theirs.server, &theirs.owner, &theirs.workspace)
    }

    pub(super) fn is_shared(&self) -> bool {
        self.declared.options.shared && !self.is_remote()
    }

    /// True for the unsaved server of `mcp try`, of which nothing is remembered.
    pub fn is_trial(&self) -> bool {
        self.declared.scope == Scope::User && self.declared.source.is_none()
    }

    pub(super) fn is_remote(&self) -> bool {
        matches!(self.launch.target, Target::Remote(_))
    }

    pub(super) fn is_private_process(&self) -> bool {
        !self.is_shared() && !self.is_remote()
    }

    /// Whether a new or changed tool is withheld until it is accepted.
    pub(super) fn needs_review(&self) -> bool {
        self.declared.options.review_changes || self.launch.is_locked()
    }

    /// Only the first line of `detail` is kept, since the others quote the server's output.
    pub(super) fn event(&self, change: ServerChange, detail: &str, failed: bool) -> Event {
        Event::Server(Arc::new(ServerEvent {
            change,
            workspace: self.launch.workspace.clone(),
            server: self.declared.name.clone(),
            detail: detail.lines().next().unwrap_or_default().to_owned(),
            failed,
        }))
    }
}
