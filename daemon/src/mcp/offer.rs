//! What Clarvis offers a server: its client capabilities, and the roots behind them.

use serde_json::json;
use tokio::sync::watch;

use crate::json::{Json, Members};

/// A server that starts during its host's handshake asks for roots before the host can be asked.
const ROOTS_PATIENCE: std::time::Duration = std::time::Duration::from_secs(3);

/// The elicitation modes that a frontend can show.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Modes {
    pub form: bool,
    pub url: bool,
}

impl Modes {
    pub const ALL: Self = Self { form: true, url: true };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Elicitation {
    /// The connection is shared, so a question has no one addressee.
    Shared,
    Private(Modes),
}

#[derive(Clone)]
pub struct Offer {
    pub elicitation: Elicitation,
    /// The `roots` array of a `roots/list` result, once a host has told it.
    pub roots: Option<watch::Receiver<Option<Json>>>,
    /// The roots are those of one session's host, and must reach no other session's server.
    pub roots_are_personal: bool,
    /// The `extensions` capability.
    pub extensions: Option<Json>,
}

impl Offer {
    /// The `ClientCapabilities`. Equal offers give equal bytes.
    pub fn capabilities(&self) -> Json {
        let mut capabilities = Members::default();
        if let Elicitation::Private(Modes { form, url }) = self.elicitation
            && (form || url)
        {
            let offered = [("form", form), ("url", url)].into_iter().filter(|(_, on)| *on);
            let modes = offered
                .fold(Members::default(), |all, (name, _)| all.with(name, Json::EMPTY_OBJECT));
            capabilities.set("elicitation", modes.to_json());
        }
        if self.roots.is_some() {
            capabilities.set("roots", Json::of(&json!({ "listChanged": true })));
        }
        if let Some(extensions) = &self.extensions {
            capabilities.set("extensions", extensions.clone());
        }
        capabilities.to_json()
    }

    /// The result of `roots/list`. `None` when roots are not offered: an empty list would tell
    /// some servers to drop the directories that they were started with.
    pub async fn roots_result(&self) -> Option<Json> {
        let mut roots = self.roots.clone()?;
        let _ = tokio::time::timeout(ROOTS_PATIENCE, roots.wait_for(Option::is_some)).await;
        let roots = roots.borrow().clone().unwrap_or_else(|| Json::array([]));
        Some(Members::default().with("roots", roots).to_json())
    }
}
