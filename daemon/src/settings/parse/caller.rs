//! What the daemon knows of the process that makes a request.

use super::Workspace;
use crate::env::Env;

/// On whose behalf a server is launched.
#[derive(Clone, PartialEq)]
pub struct Caller {
    pub workspace: Workspace,
    pub owner: String,
    pub env: Env,
}
