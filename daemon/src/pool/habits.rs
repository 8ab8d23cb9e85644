//! Which servers a host usually calls in a workspace, so that those can start with its session.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::cache::remove_oldest_files;
use super::spec::ServerSpec;
use crate::digest::Hasher;
use crate::store::private;
use crate::work::{BackgroundWriter, blocking};

const VERSION: u32 = 1;
/// A server is habitual when it was called in `HABITUAL_SESSIONS` of the last `RECENT_SESSIONS`.
const RECENT_SESSIONS: usize = 4;
const HABITUAL_SESSIONS: usize = 2;

/// One file: the latest sessions of one host that offered one server in one workspace.
#[derive(Default, Serialize, Deserialize)]
struct History {
    version: u32,
    /// Oldest first: each session's id, and whether it called the server.
    sessions: Vec<(String, bool)>,
}

impl History {
    /// Blocks. A file that cannot be read costs a wait at the first call, and nothing else.
    fn read(path: &Path) -> Self {
        let bytes = std::fs::read(path).unwrap_or_default();
        let history = serde_json::from_slice::<Self>(&bytes).ok();
        history.filter(|history| history.version == VERSION).unwrap_or_default()
    }
}

/// One session's place in a history.
#[derive(Clone)]
pub struct SessionHabit {
    path: PathBuf,
    session: String,
}

pub struct Habits {
    directory: PathBuf,
    writer: BackgroundWriter,
}

impl Habits {
    pub fn new(directory: PathBuf, writer: BackgroundWriter) -> Self {
        Self { directory, writer }
    }

    pub fn of(&self, spec: &ServerSpec, client: &str) -> SessionHabit {
        let mut name = Hasher::default();
        name.path(&spec.caller.workspace.root).add(spec.entry_key).add(client);
        let path = self.directory.join(format!("{}.json", hex::encode(&name.finish()[..16])));
        SessionHabit { path, session: crate::secret::random_id() }
    }

    pub async fn is_habitual(&self, habit: &SessionHabit) -> bool {
        let path = habit.path.clone();
        let history = blocking(move || Ok(History::read(&path))).await.unwrap_or_default();
        history.sessions.iter().filter(|(_, called)| *called).count() >= HABITUAL_SESSIONS
    }

    /// Adds the session to its history, or changes what that says of it.
    pub fn record(&self, habit: SessionHabit, called: bool) {
        let directory = self.directory.clone();
        self.writer.queue("record which servers are used", move || {
            let mut sessions = History::read(&habit.path).sessions;
            let is_new = sessions.is_empty();
            match sessions.iter_mut().find(|(id, _)| *id == habit.session) {
                Some(session) => session.1 |= called,
                None => sessions.push((habit.session, called)),
            }
            sessions.drain(..sessions.len().saturating_sub(RECENT_SESSIONS));
            // A server that is never called leaves no file behind.
            if !sessions.iter().any(|(_, called)| *called) {
                let _ = std::fs::remove_file(&habit.path);
                return Ok(());
            }
            let text = serde_json::to_vec(&History { version: VERSION, sessions });
            private::write_cache(&habit.path, &text.expect("plain data"))?;
            if is_new { remove_oldest_files(&directory) } else { Ok(()) }
        });
    }
}
