//! What the daemon knows of the process that makes a request.

use std::path::PathBuf;
use std::time::Duration;

use super::{Options, Workspace};
use crate::env::Env;
use crate::platform::Limits;

/// On whose behalf a server is launched.
#[derive(Clone, PartialEq)]
pub struct Caller {
    pub workspace: Workspace,
    pub owner: String,
    pub env: Env,
    /// The frontend's working directory.
    pub cwd: PathBuf,
    /// The frontend is the host that the entry was adopted from, so the server is started as that
    /// host would start it.
    pub adopted: bool,
    pub limits: Limits,
}

impl Caller {
    /// How long a call may go without progress. `None` leaves that to the host.
    pub fn tool_timeout(&self, options: &Options) -> Option<Duration> {
        (options.has_tool_timeout || !self.adopted).then_some(options.tool_timeout)
    }
}
