//! A result too long for the host goes to a private file, which can also be read in parts.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::json;

use super::Bridge;
use crate::error::{Kind, Result};
use crate::json::{Json, Members};
use crate::mcp::wire::{self, Reply};
use crate::secret::random_id;
use crate::store::{excerpt, private};
use crate::work::blocking;

pub const SCHEME: &str = "clarvis://result/";
const KEPT_FILES: usize = 16;
const KEPT_FOR: Duration = Duration::from_secs(24 * 3600);
/// For the JSON-RPC envelope, and for the next message in the same read of the host's.
const MARGIN: usize = 128 << 10;

/// Leaves room for one more.
fn prune(directory: &Path) {
    let age = |file: &fs_err::DirEntry| file.metadata().ok()?.modified().ok()?.elapsed().ok();
    let mut older: Vec<_> = fs_err::read_dir(directory).into_iter().flatten().flatten().collect();
    older.sort_by_cached_key(age);
    for (newer, file) in older.iter().enumerate() {
        if newer + 1 >= KEPT_FILES || age(file).is_some_and(|age| age > KEPT_FOR) {
            // Another bridge may be tidying too.
            let _ = fs_err::remove_file(file.path());
        }
    }
}

fn save(directory: &Path, id: &str, json: &Json) -> Result<PathBuf> {
    prune(directory);
    let path = directory.join(format!("{id}.json"));
    private::write_cache(&path, json.as_bytes()).map(|()| path)
}

impl Bridge {
    /// The longest result that the host takes.
    pub(super) fn room(&self) -> usize {
        self.max_message - MARGIN.min(self.max_message / 4)
    }

    pub(super) fn fits(&self, reply: &Reply) -> bool {
        reply.json.as_bytes().len() <= self.room()
    }

    /// Quoting JSON as a string at most doubles it.
    fn part_bytes(&self) -> usize {
        (self.room() / 3).max(1)
    }

    fn directory(&self) -> PathBuf {
        self.session.core().home.state().join("results")
    }

    pub(super) fn clear_old_results(&self) {
        let directory = self.directory();
        if directory.exists() {
            tokio::task::spawn_blocking(move || prune(&directory));
        }
    }

    /// An `error` object, or its code and the start of its message if it is too long.
    pub(super) fn fitting_error(&self, error: Json) -> Json {
        if error.as_bytes().len() <= self.room() {
            return error;
        }
        let members = error.members().unwrap_or_default();
        let code = members.get("code").and_then(|code| code.parse().ok());
        let message = members.text("message").unwrap_or_default();
        wire::error(
            code.unwrap_or(wire::INTERNAL_ERROR),
            &message[..message.floor_char_boundary(self.part_bytes() / 2)],
        )
    }

    /// Saves the result, and answers with where it is.
    pub(super) async fn spill(&self, method: &str, reply: Reply) -> Result<Reply> {
        let (id, bytes) = (random_id(), reply.json.as_bytes().len());
        let (directory, name) = (self.directory(), id.clone());
        let saved = blocking(move || save(&directory, &name, &reply.json)).await;
        let ran = format!(
            "The request ran, but its result of {bytes} bytes is over this host's limit of {} bytes",
            self.max_message
        );
        let path =
            saved.map_err(|error| error.context(format_args!("{ran}, and cannot be saved")))?;
        let (path, parts) = (path.display(), bytes.div_ceil(self.part_bytes()));
        let text = format!(
            "{ran}. Its JSON is in the file {path}, and in the resources {SCHEME}{id}/1 to \
             {SCHEME}{id}/{parts}, to be joined in order."
        );
        match method {
            // As an error, so that a host does not look for the structured content it was promised.
            "tools/call" => Ok(wire::text_result(&text).with("isError", Json::of(&true)).into()),
            _ => Err(Kind::LimitExceeded.error(text)),
        }
    }

    pub(super) async fn read_spilled(&self, uri: &str) -> Result<Reply> {
        let gone = || {
            Kind::NotFound.error(format!("`{uri}` is not a part of a result that is still kept"))
        };
        let named = uri[SCHEME.len()..]
            .split_once('/')
            .filter(|(id, _)| id.chars().all(|c| c.is_ascii_hexdigit()));
        let (id, part) = named.ok_or_else(gone)?;
        let size = self.part_bytes();
        let start = part
            .parse::<usize>()
            .ok()
            .and_then(|part| part.checked_sub(1)?.checked_mul(size))
            .ok_or_else(gone)?;
        let path = self.directory().join(format!("{id}.json"));
        let part = blocking(move || Ok(excerpt::read(&path, start as u64, size)?)).await.ok();
        let text = part.filter(|part| (start as u64) < part.file_length).ok_or_else(gone)?.text;
        let contents = json!([{ "uri": uri, "mimeType": "text/plain", "text": text }]);
        Ok(Members::default().with("contents", Json::of(&contents)).into())
    }
}
