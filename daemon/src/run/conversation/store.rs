//! The saved conversations of one workspace and owner. Everything here but `ConversationStore::of` blocks.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::SystemTime;

use sha2::{Digest, Sha256};

use super::journal;
use crate::error::{Kind, Result};
use crate::home::Home;
use crate::session::toolbox::long_results;
use crate::settings::Caller;

pub const ID_LENGTH: usize = 12;

const LIST_HINT: &str = "`clarvis conversations` lists those of this workspace";

#[derive(Clone)]
pub struct ConversationStore(PathBuf);

pub struct Summary {
    pub id: String,
    pub title: String,
    pub updated: SystemTime,
    pub size: u64,
}

impl ConversationStore {
    pub fn of(home: &Home, caller: &Caller) -> Self {
        let root = caller.workspace.root.as_os_str().as_encoded_bytes();
        let digest = Sha256::digest([root, b"\0", caller.owner.as_bytes()].concat());
        Self(home.state().join("conversations").join(hex::encode(&digest[..12])))
    }

    pub fn journal(&self, id: &str) -> PathBuf {
        self.0.join(format!("{id}.jsonl"))
    }

    /// The directory for the whole texts of results that were cut.
    pub fn results(&self, id: &str) -> PathBuf {
        self.0.join(id)
    }

    /// The whole text of a result that was cut.
    pub fn whole_result(&self, id: &str, call_id: &str) -> Result<String> {
        match fs_err::read_to_string(self.results(id).join(long_results::file_name(call_id)?)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Err(Kind::NotFound
                .error(format!("conversation {id} has no cut result with the id `{call_id}`"))),
            text => Ok(text?),
        }
    }

    /// The most recently used first, without their titles.
    fn entries(&self) -> Result<Vec<Summary>> {
        let directory = match fs_err::read_dir(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            directory => directory?,
        };
        // An entry may be deleted under us, and an empty one is still being created.
        let mut entries = Vec::from_iter(directory.flatten().filter_map(|entry| {
            let id = entry.file_name().to_str()?.strip_suffix(".jsonl")?.to_owned();
            let metadata = entry.metadata().ok().filter(|metadata| metadata.len() > 0)?;
            let (updated, size) = (metadata.modified().ok()?, metadata.len());
            Some(Summary { id, title: String::new(), updated, size })
        }));
        entries.sort_by(|a, b| (b.updated, &b.id).cmp(&(a.updated, &a.id)));
        Ok(entries)
    }

    fn titled(&self, summary: Summary) -> Summary {
        let title = journal::title(&self.journal(&summary.id));
        Summary { title: title.unwrap_or_else(|error| format!("({})", error.message)), ..summary }
    }

    pub fn list(&self) -> Result<Vec<Summary>> {
        Ok(self.entries()?.into_iter().map(|entry| self.titled(entry)).collect())
    }

    /// The conversation whose id starts with `prefix`, or the latest when there is no prefix.
    pub fn find(&self, prefix: Option<&str>) -> Result<Summary> {
        let Some(prefix) = prefix else {
            let latest = self.entries()?.into_iter().next();
            return latest.map(|entry| self.titled(entry)).ok_or_else(|| {
                Kind::NotFound.error("this workspace has no conversation to continue")
            });
        };
        let whole = prefix.len() == ID_LENGTH && prefix.bytes().all(|b| b.is_ascii_hexdigit());
        if whole && let Ok(metadata) = fs_err::metadata(self.journal(prefix)) {
            let (id, updated, size) = (prefix.to_owned(), metadata.modified()?, metadata.len());
            return Ok(self.titled(Summary { id, title: String::new(), updated, size }));
        }
        let mut found = self.entries()?;
        found.retain(|entry| !prefix.is_empty() && entry.id.starts_with(prefix));
        match (found.pop(), found.is_empty()) {
            (Some(only), true) => Ok(self.titled(only)),
            (Some(_), false) => Err(Kind::InvalidArgument
                .error(format!("more than one conversation's id starts with `{prefix}`"))
                .hint(LIST_HINT)),
            (None, _) => Err(Kind::NotFound
                .error(format!("this workspace has no conversation `{prefix}`"))
                .hint(LIST_HINT)),
        }
    }

    /// The journal goes last, so that whatever a failure leaves can be deleted again.
    pub fn delete(&self, id: &str) -> Result<()> {
        match fs_err::remove_dir_all(self.results(id)) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
            _ => Ok(fs_err::remove_file(self.journal(id))?),
        }
    }
}
