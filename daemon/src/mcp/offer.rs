//! What Clarvis offers a server: its client capabilities, and the roots and the host behind them.

use std::sync::Arc;

use serde_json::json;
use tokio::sync::watch;

use super::wire;
use crate::frontend::HostLink;
use crate::json::{Json, Members};

/// MCP Apps, whose metadata and resources need nothing from us but to be passed on.
pub const APPS_EXTENSION: &str = "io.modelcontextprotocol/ui";

/// The elicitation modes that a frontend can show.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Modes {
    pub form: bool,
    pub url: bool,
}

impl Modes {
    pub const ALL: Self = Self { form: true, url: true };

    /// The modes in a host's `ClientCapabilities`.
    pub fn of(capabilities: &Json) -> Self {
        let modes = capabilities.get("elicitation").and_then(|modes| modes.members());
        modes.map_or(Self::default(), |modes| {
            let url = modes.get("url").is_some();
            // An empty object means forms, as it did before there were modes.
            Self { form: modes.get("form").is_some() || !url, url }
        })
    }

    fn capability(self) -> Option<Json> {
        let offered = [("form", self.form), ("url", self.url)].into_iter().filter(|(_, on)| *on);
        let modes =
            offered.fold(Members::default(), |all, (name, _)| all.with(name, Json::EMPTY_OBJECT));
        (!modes.is_empty()).then(|| modes.to_json())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Elicitation {
    /// The connection is shared, so a question has no one addressee.
    Shared,
    Private(Modes),
}

/// How a host introduced itself.
#[derive(Clone, PartialEq)]
pub struct Introduction {
    /// The protocol revision.
    pub version: String,
    /// The other `params` of its `initialize`, such as `clientInfo`, without `capabilities`.
    pub params: Json,
}

/// The host behind a bridge, which a private connection serves alone.
#[derive(Clone)]
pub struct HostOffer {
    pub link: Arc<dyn HostLink>,
    /// Its `ClientCapabilities`.
    pub capabilities: Json,
    /// Set when the host sees this one server. The server then meets the host under the host's own
    /// name and capabilities, and whatever Clarvis does not handle is relayed between the two.
    pub relay: Option<Introduction>,
}

impl PartialEq for HostOffer {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.link, &other.link)
            && (&self.capabilities, &self.relay) == (&other.capabilities, &other.relay)
    }
}

/// What a server is told that its client can do, such as ask questions or name roots.
#[derive(Clone)]
pub struct Offer {
    pub elicitation: Elicitation,
    /// The server's entry lets it know of roots.
    pub takes_roots: bool,
    /// The `roots` array of a `roots/list` result, once it is known.
    pub roots: Option<watch::Receiver<Option<Json>>>,
    /// The roots are those of one session's host, and must reach no other session's server.
    pub roots_are_personal: bool,
    pub host: Option<HostOffer>,
}

impl Offer {
    /// An offer of questions alone.
    pub fn new(elicitation: Elicitation) -> Self {
        Self { elicitation, takes_roots: false, roots: None, roots_are_personal: false, host: None }
    }

    /// The host's introduction, if this connection relays for it.
    pub fn relay(&self) -> Option<&Introduction> {
        self.host.as_ref()?.relay.as_ref()
    }

    /// The revision of a host that this connection relays for, if it began with `initialize`.
    pub fn handshake_version(&self) -> Option<&str> {
        self.relay().map(|host| host.version.as_str()).filter(|version| *version != wire::STATELESS)
    }

    pub fn client_info(&self) -> Json {
        let of_host = self.relay().and_then(|host| host.params.get("clientInfo"));
        of_host.unwrap_or_else(wire::implementation)
    }

    /// Equal for offers that a server cannot tell apart.
    pub fn identity(&self) -> String {
        let capabilities = self.capabilities();
        match self.relay() {
            Some(Introduction { version, params }) => {
                [capabilities.as_str(), version, params.as_str()].join("\n")
            }
            None => capabilities.as_str().to_owned(),
        }
    }

    /// The `ClientCapabilities` that a connection is opened with.
    pub fn capabilities(&self) -> Json {
        let of_host =
            &self.host.as_ref().map_or(Json::EMPTY_OBJECT, |host| host.capabilities.clone());
        match self.elicitation {
            Elicitation::Shared => self.compose(of_host, Modes::default()),
            Elicitation::Private(modes) => self.compose(of_host, modes),
        }
    }

    /// The `ClientCapabilities` for one request of a stateless host that declared `of_host` in it.
    pub fn capabilities_of_request(&self, of_host: &Json) -> Json {
        self.compose(of_host, Modes::of(of_host))
    }

    fn compose(&self, of_host: &Json, modes: Modes) -> Json {
        let own_roots = || Json::of(&json!({ "listChanged": true }));
        let mut all = Members::default();
        if self.relay().is_some() {
            all = of_host.members().unwrap_or_default();
            if !self.takes_roots {
                all.take("roots");
            } else if all.get("roots").is_none() && self.roots.is_some() && !self.roots_are_personal
            {
                all.set("roots", own_roots());
            }
            return all.to_json();
        }
        if let Some(modes) = modes.capability() {
            all.set("elicitation", modes);
        }
        if self.roots.is_some() {
            all.set("roots", own_roots());
        }
        if let Some(apps) = of_host.get("extensions").and_then(|all| all.get(APPS_EXTENSION)) {
            all.set("extensions", Members::default().with(APPS_EXTENSION, apps).to_json());
        }
        all.to_json()
    }
}
