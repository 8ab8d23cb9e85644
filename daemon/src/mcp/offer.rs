//! What Clarvis offers a server: its client capabilities, and the roots behind them.

use serde_json::json;
use tokio::sync::watch;

use crate::json::{Json, Members};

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
    /// The `roots` array of a `roots/list` result.
    pub roots: Option<watch::Receiver<Json>>,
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
    pub fn roots_result(&self) -> Option<Json> {
        let roots = self.roots.as_ref()?.borrow().clone();
        Some(Members::default().with("roots", roots).to_json())
    }
}
