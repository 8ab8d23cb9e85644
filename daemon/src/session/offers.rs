//! What a session offers each server, given what its frontend can do.

use serde_json::json;
use tokio::sync::watch;
use url::Url;

use super::Session;
use crate::frontend::LoginMode;
use crate::json::Json;
use crate::launch::Launch;
use crate::mcp::offer::{Elicitation, Modes, Offer};
use crate::settings::Caller;
use crate::settings::DeclaredServer;

#[derive(Clone, PartialEq)]
pub struct FrontendCapabilities {
    pub can_ask: bool,
    pub login: LoginMode,
    pub elicitation: Modes,
    /// The frontend is a host with roots of its own, which it gives to [`Session::set_roots`].
    pub has_roots: bool,
    /// The `extensions` capability of a host.
    pub extensions: Option<Json>,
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
        declared: &DeclaredServer,
        launch: &Launch,
    ) -> Offer {
        let shared = declared.options.shared;
        let roots_are_personal = declared.options.roots && capabilities.has_roots && !shared;
        let roots = if !declared.options.roots || (shared && launch.workspace.is_none()) {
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
        if shared {
            return Offer {
                elicitation: Elicitation::Shared,
                roots,
                roots_are_personal,
                extensions: None,
            };
        }
        // A later command of a named session may have a terminal although the first had none.
        let modes = if self.name.is_empty() { capabilities.elicitation } else { Modes::ALL };
        Offer {
            elicitation: Elicitation::Private(modes),
            roots,
            roots_are_personal,
            extensions: capabilities.extensions.clone(),
        }
    }
}
