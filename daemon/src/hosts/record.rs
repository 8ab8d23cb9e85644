//! What Clarvis has written to a host's file, kept so that it can be taken back. A record holds the
//! host's credentials, so every file is private. Every call that touches a file blocks.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::document::{EntryId, Found, Keys};
use super::{Host, HostFile};
use crate::error::{Kind, Location, Result};
use crate::home::Home;
use crate::platform::canonicalize;
use crate::store::private;

/// Version 1 had only adopted entries, and named neither its host nor its file. It is read as it is.
const VERSION: u32 = 2;
const RECORD_FILE: &str = "undo.json";
/// For each file. The oldest, from before Clarvis changed anything, is kept besides these.
const RECENT_BACKUPS: usize = 4;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub enrolment: Option<Enrolment>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<Snapshot>,
    pub entries: Vec<Written>,
}

/// A host's file is kept in step with the servers of user scope.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Enrolment {
    /// The `clarvis` that the host runs.
    pub program: PathBuf,
    pub owner: String,
    pub profile: Option<String>,
}

/// Lets an undo put the whole file back, for as long as nobody but Clarvis has changed it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    /// The name of the backup from before the first change. `None` when there was no file.
    pub backup: Option<String>,
    /// The [`digest`] of what Clarvis wrote last.
    pub digest: String,
}

/// One entry that Clarvis pointed at the bridge, or added.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Written {
    #[serde(flatten)]
    pub id: EntryId,
    /// The host's own entry as it was written. `None` for one that Clarvis added.
    pub original: Option<String>,
    pub launch: Keys,
    /// What Clarvis gave it before. The host's file still has that if the daemon died meanwhile.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier: Option<Keys>,
    /// While a sync has taken the entry out of the file, the host's own keys that it had.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub withdrawn: Option<Keys>,
    /// The server that `original` became has been removed, so its name may now mean another.
    #[serde(default)]
    pub server_was_removed: bool,
}

impl Written {
    /// Whether the host's entry is still as Clarvis wrote it.
    pub fn matches(&self, found: &Found) -> bool {
        [&self.launch].into_iter().chain(&self.earlier).any(|launch| found.runs(launch))
    }

    /// Whether the entry stands for a server that the host used to start itself.
    pub fn is_adopted(&self) -> bool {
        self.original.is_some() && !self.server_was_removed
    }
}

pub fn digest(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    host: Option<String>,
    file: Option<PathBuf>,
    #[serde(flatten)]
    record: Record,
}

impl Stored {
    fn read(path: &Path) -> Result<Option<Self>> {
        let bytes = match fs_err::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            bytes => bytes?,
        };
        let stored = serde_json::from_slice::<Self>(&bytes).ok();
        stored.filter(|stored| (1..=VERSION).contains(&stored.version)).map(Some).ok_or_else(|| {
            Kind::Failed
                .error("nothing was changed: the undo record is damaged, or from a newer Clarvis")
                .at(Location::whole(path))
                .hint("upgrade Clarvis, or move the record away; the backups are beside it")
        })
    }
}

/// The directory with the record and the backups of one file of one host.
pub struct RecordStore {
    directory: PathBuf,
    file: HostFile,
}

impl RecordStore {
    pub fn of(home: &Home, file: &HostFile) -> Self {
        let path = stable_path(&file.path);
        let digest = Sha256::digest(path.as_os_str().as_encoded_bytes());
        let name = format!("{}-{}", file.host.name, hex::encode(&digest[..6]));
        Self { directory: home.state().join("hosts").join(name), file: file.clone() }
    }

    /// Every file whose record can be read and names it, in a fixed order.
    pub fn all(home: &Home) -> Vec<(HostFile, Record)> {
        let directories = std::fs::read_dir(home.state().join("hosts")).into_iter().flatten();
        let mut directories: Vec<PathBuf> = directories.flatten().map(|dir| dir.path()).collect();
        directories.sort();
        let read = |directory: &PathBuf| {
            let stored = Stored::read(&directory.join(RECORD_FILE)).ok()??;
            Some((
                HostFile { host: Host::named(&stored.host?)?, path: stored.file? },
                stored.record,
            ))
        };
        directories.iter().filter_map(read).collect()
    }

    pub fn backups(&self) -> PathBuf {
        self.directory.join("backups")
    }

    /// Fails on a record that this version cannot read, which is therefore never overwritten.
    pub fn read(&self) -> Result<Record> {
        let stored = Stored::read(&self.directory.join(RECORD_FILE))?;
        Ok(stored.map(|stored| stored.record).unwrap_or_default())
    }

    pub fn write(&self, record: &Record) -> Result<()> {
        let path = self.directory.join(RECORD_FILE);
        if record.entries.is_empty() && record.enrolment.is_none() {
            return match fs_err::remove_file(path) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
                _ => Ok(()),
            };
        }
        let stored = Stored {
            version: VERSION,
            host: Some(self.file.host.name.to_owned()),
            file: Some(self.file.path.clone()),
            record: record.clone(),
        };
        private::write(&path, &serde_json::to_vec_pretty(&stored).map_err(io::Error::from)?)
    }

    /// Copies the host's file, and returns the name of the copy.
    pub fn back_up(&self) -> Result<String> {
        let backups = self.backups();
        [&self.directory, &backups].into_iter().for_each(|place| private::remove_drafts(place));
        let time = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.6fZ");
        let name = self.file.path.file_name().unwrap_or_default().to_string_lossy();
        let name = format!("{time}-{}", name.trim_start_matches('.'));
        private::write(&backups.join(&name), &fs_err::read(&self.file.path)?)?;
        Ok(name)
    }

    /// Deletes the backups that are neither the first, nor recent, nor `needed`. One that cannot
    /// be deleted is tried again after the next change.
    pub fn prune_backups(&self, needed: &[&String]) {
        let backups = std::fs::read_dir(self.backups()).into_iter().flatten().flatten();
        let mut names: Vec<_> = backups.map(|backup| backup.file_name()).collect();
        // A file manager may have left a file of its own here.
        names.retain(|name| name.as_encoded_bytes().first().is_some_and(u8::is_ascii_digit));
        names.sort();
        let is_needed = |name: &OsStr| needed.iter().any(|needed| name == needed.as_str());
        for old in names.iter().skip(1).rev().skip(RECENT_BACKUPS).filter(|old| !is_needed(old)) {
            let _ = std::fs::remove_file(self.backups().join(old));
        }
    }
}

/// `path` with the links in its directories resolved, as far as those exist. A link in the file's
/// own name stays, since dotfile managers point it elsewhere.
pub fn stable_path(path: &Path) -> PathBuf {
    let resolved = |dir: &Path| Some(canonicalize(dir).ok()?.join(path.strip_prefix(dir).ok()?));
    path.ancestors().skip(1).find_map(resolved).unwrap_or_else(|| path.to_owned())
}
