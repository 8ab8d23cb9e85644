//! What an entry expands to for one caller.

use std::path::PathBuf;
use std::sync::Arc;

use url::Url;

use crate::config::{Grant, TransportKind};
use crate::net;
use crate::secret::{Redactor, Secret};

/// Everything needed to start or reach a server. It holds secrets, so it has no printable form.
pub struct Launch {
    pub server: String,
    pub owner: String,
    /// `None` when one process or login serves all workspaces.
    pub workspace: Option<PathBuf>,
    /// Equal exactly when two launches are interchangeable. It is not salted: never store it.
    pub identity: [u8; 32],
    /// Knows every value that came from a variable, a secret or an `envFile`, and literal
    /// credentials.
    pub redactor: Arc<Redactor>,
    pub target: Target,
    pub(super) _cleared: (),
}

#[expect(clippy::large_enum_variant, reason = "a launch is shared, not moved about")]
pub enum Target {
    Stdio(Stdio),
    Remote(Remote),
}

pub struct Stdio {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub cwd: PathBuf,
    /// The child's whole environment.
    pub env: Vec<(String, String)>,
}

#[derive(Clone)]
pub struct Remote {
    pub kind: TransportKind,
    /// May hold a secret.
    pub url: Url,
    /// The URL as it is written in the settings, for messages.
    pub shown_url: String,
    /// Valid header names, each once, and valid values.
    pub headers: Vec<(String, Secret)>,
    pub oauth: OAuthSettings,
    pub network: net::Settings,
}

/// An entry's `oauth`, expanded and validated.
#[derive(Clone, Default)]
pub struct OAuthSettings {
    pub client_id: Option<String>,
    pub client_secret: Option<Secret>,
    pub scopes: Vec<String>,
    pub client_metadata_url: Option<Url>,
    pub callback_url: Option<Url>,
    pub callback_port: Option<u16>,
    pub grant: Grant,
    /// PEM.
    pub private_key: Option<Secret>,
    pub signing_algorithm: Option<String>,
}
