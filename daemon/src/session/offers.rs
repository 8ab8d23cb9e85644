//! What a session offers each server, given what its frontend can do.

use serde_json::json;
use tokio::sync::watch;
use url::Url;

use super::Session;
use crate::events::Actor;
use crate::frontend::LoginMode;
use crate::json::Json;
use crate::launch::Launch;
use crate::mcp::offer::{Elicitation, HostOffer, Modes, Offer};
use crate::settings::{Caller, DeclaredServer};

#[derive(Clone, PartialEq)]
pub struct FrontendCapabilities {
    pub can_ask: bool,
    pub login: LoginMode,
    pub elicitation: Modes,
    /// The frontend is a host with roots of its own, which it gives to [`Session::set_roots`].
    pub has_roots: bool,
    /// The host, when the frontend is a bridge.
    pub host: Option<HostOffer>,
}

impl FrontendCapabilities {
    /// For a frontend of our own, which can show every kind of question or none.
    pub fn new(can_ask: bool, login: LoginMode) -> Self {
        let elicitation = if can_ask { Modes::ALL } else { Modes::default() };
        Self { can_ask, login, elicitation, has_roots: false, host: None }
    }
}

impl Session {
    /// Takes a host's `roots` array. Connected servers are told of a change.
    pub fn set_roots(&self, roots: Json) {
        self.host_roots.send_if_modified(|current| current.replace(roots.clone()) != Some(roots));
    }

    pub(super) fn offer(
        &self,
        capabilities: &FrontendCapabilities,
        caller: &Caller,
        actor: &Actor,
        declared: &DeclaredServer,
        launch: &Launch,
    ) -> Offer {
        let shared = declared.options.shared;
        // An entry may take roots for the sake of another host. A server can take the workspace in
        // place of its own directories, so a host that Clarvis set up, or that comes over HTTP,
        // gives none but its own.
        let gives_own_only =
            caller.adopted || caller.workspace.user_servers_first || actor.token.is_some();
        let host_gives_none = gives_own_only && !capabilities.has_roots;
        let takes_roots = declared.options.roots;
        let roots_are_personal = takes_roots && capabilities.has_roots && !shared;
        let roots = if !takes_roots || host_gives_none || (shared && launch.workspace.is_none()) {
            None
        } else if roots_are_personal {
            Some(self.host_roots.subscribe())
        } else {
            caller.workspace.as_root(&self.core.home).and_then(|root| {
                let name = root.file_name()?.to_string_lossy();
                let roots = json!([{ "uri": Url::from_file_path(root).ok()?, "name": name }]);
                Some(watch::channel(Some(Json::of(&roots))).1)
            })
        };
        let offer = if shared {
            Offer::new(Elicitation::Shared)
        } else if self.name.is_empty() {
            let host = capabilities.host.clone();
            Offer { host, ..Offer::new(Elicitation::Private(capabilities.elicitation)) }
        } else {
            // A named session outlives its frontend, and the next one may be able to ask.
            Offer::new(Elicitation::Private(Modes::ALL))
        };
        Offer { takes_roots, roots, roots_are_personal, ..offer }
    }
}
