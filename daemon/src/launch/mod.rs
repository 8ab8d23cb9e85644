//! Turns an approved entry into a command or an endpoint, for one caller.

mod expand;
mod remote;
mod stdio;

use std::path::PathBuf;
use std::sync::Arc;

pub use self::remote::{OAuthSettings, Remote};
use crate::secret::Redactor;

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
    /// Keeps other modules from making a launch without an approved entry.
    _approved: (),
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
