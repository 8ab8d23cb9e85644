//! One log per server entry, which outlives the processes that write to it.

use std::path::PathBuf;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;

use crate::error::shell_word;
use crate::launch::Launch;
use crate::mcp::log::Log;

/// Past this many logs, one that nobody writes to or reads is dropped for each new one.
const MAX_LOGS: usize = 128;

/// The workspace (unless one process serves them all), the owner and the server.
type LogKey = (Option<PathBuf>, String, String);

/// The hint of a server's error that has no better one.
pub fn log_hint(server: &str) -> String {
    format!("`clarvis mcp logs {}` shows its log", shell_word(server))
}

pub struct Logs(Mutex<LruCache<LogKey, Arc<Log>>>);

impl Default for Logs {
    fn default() -> Self {
        Self(Mutex::new(LruCache::unbounded()))
    }
}

impl Logs {
    pub fn of(&self, launch: &Launch) -> Arc<Log> {
        self.named(launch.workspace.clone(), &launch.owner, &launch.server)
    }

    pub fn named(&self, workspace: Option<PathBuf>, owner: &str, server: &str) -> Arc<Log> {
        let key = (workspace, owner.to_owned(), server.to_owned());
        let mut logs = self.0.lock();
        let log = logs.get_or_insert(key, Arc::default).clone();
        let is_unused = |log: &Arc<Log>| Arc::strong_count(log) == 1 && !log.has_readers();
        if logs.len() > MAX_LOGS
            && let Some((oldest, _)) = logs.iter().rev().find(|(_, log)| is_unused(log))
        {
            let oldest = oldest.clone();
            logs.pop(&oldest);
        }
        log
    }
}
