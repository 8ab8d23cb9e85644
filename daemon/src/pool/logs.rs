//! One log per server entry, which outlives the processes that write to it.

use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;
use parking_lot::Mutex;

use crate::launch::Launch;
use crate::mcp::log::Log;

/// How many logs are kept, beyond those in use.
const KEPT: usize = 128;

/// The workspace, unless one process serves them all, the owner and the server.
type Name = (Option<PathBuf>, String, String);

/// Least recently used first.
#[derive(Default)]
pub struct Logs(Mutex<IndexMap<Name, Arc<Log>>>);

impl Logs {
    pub fn of(&self, launch: &Launch) -> Arc<Log> {
        self.named(launch.workspace.clone(), &launch.owner, &launch.server)
    }

    pub fn named(&self, workspace: Option<PathBuf>, owner: &str, server: &str) -> Arc<Log> {
        let name = (workspace, owner.to_owned(), server.to_owned());
        let mut logs = self.0.lock();
        let log = logs.shift_remove(&name).unwrap_or_default();
        if logs.len() >= KEPT
            && let Some(unused) =
                logs.values().position(|log| Arc::strong_count(log) == 1 && !log.has_readers())
        {
            logs.shift_remove_index(unused);
        }
        logs.insert(name, log.clone());
        log
    }
}
