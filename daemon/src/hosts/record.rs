//! What is kept so that an adoption can be taken back. It holds the host's credentials, so every
//! file is private.

use std::ffi::OsStr;
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::HostFile;
use super::document::{EntryId, Launch};
use crate::error::{Kind, Location, Result};
use crate::home::Home;
use crate::platform::canonicalize;
use crate::store::private;

const VERSION: u32 = 1;
/// For each file. The oldest, from before Clarvis changed anything, is kept besides these.
const RECENT_BACKUPS: usize = 4;

/// One entry that was pointed at the bridge.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Replaced {
    #[serde(flatten)]
    pub id: EntryId,
    /// The entry as it was written.
    pub original: String,
    /// What it was given instead.
    pub launch: Launch,
    /// What an earlier adoption gave it. The host's file still has that if its save failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier: Option<Launch>,
}

impl Replaced {
    pub fn launches(&self) -> impl Iterator<Item = &Launch> {
        [&self.launch].into_iter().chain(&self.earlier)
    }
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    entries: T,
}

/// The directory that belongs to one file of one host. Every call here blocks.
pub struct Record {
    directory: PathBuf,
    file: PathBuf,
}

impl Record {
    pub fn of(home: &Home, file: &HostFile) -> Self {
        // Links in the file's own name stay unresolved: dotfile managers point them elsewhere.
        let parent = file.path.parent().and_then(|path| canonicalize(path).ok());
        let path = parent.zip(file.path.file_name()).map(|(parent, name)| parent.join(name));
        let path = path.unwrap_or_else(|| file.path.clone());
        let digest = Sha256::digest(path.as_os_str().as_encoded_bytes());
        let name = format!("{}-{}", file.host.name(), hex::encode(&digest[..6]));
        Self { directory: home.state().join("hosts").join(name), file: path }
    }

    fn path(&self) -> PathBuf {
        self.directory.join("undo.json")
    }

    pub fn backups(&self) -> PathBuf {
        self.directory.join("backups")
    }

    /// Fails on a record that this version cannot read, which is therefore never overwritten.
    pub fn read(&self) -> Result<Vec<Replaced>> {
        let path = self.path();
        let bytes = match fs_err::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            bytes => bytes?,
        };
        let stored = serde_json::from_slice::<Stored<Vec<Replaced>>>(&bytes).ok();
        let stored = stored.filter(|stored| stored.version == VERSION).ok_or_else(|| {
            Kind::Failed
                .error("nothing was changed: the undo record is damaged, or from a newer Clarvis")
                .at(Location::whole(&path))
                .hint("upgrade Clarvis, or move the record away; the backups are beside it")
        })?;
        Ok(stored.entries)
    }

    pub fn write(&self, entries: &[Replaced]) -> Result<()> {
        if entries.is_empty() {
            return Ok(fs_err::remove_file(self.path())?);
        }
        let stored = serde_json::to_vec_pretty(&Stored { version: VERSION, entries });
        private::write(&self.path(), &stored.map_err(io::Error::from)?)
    }

    /// Copies the host's file, and returns where to.
    pub fn back_up(&self) -> Result<PathBuf> {
        let backups = self.backups();
        [&self.directory, &backups].into_iter().for_each(|place| private::remove_drafts(place));
        let time = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ");
        let name = self.file.file_name().unwrap_or_default().to_string_lossy();
        let backup = backups.join(format!("{time}-{}", name.trim_start_matches('.')));
        private::write(&backup, &fs_err::read(&self.file)?)?;

        let mut all: Vec<PathBuf> =
            fs_err::read_dir(&backups)?.flatten().map(|f| f.path()).collect();
        // A file manager may have left a file of its own here.
        let is_dated =
            |name: &OsStr| name.as_encoded_bytes().first().is_some_and(u8::is_ascii_digit);
        all.retain(|path| path.file_name().is_some_and(is_dated));
        all.sort();
        for old in all.iter().skip(1).rev().skip(RECENT_BACKUPS).filter(|old| **old != backup) {
            fs_err::remove_file(old)?;
        }
        Ok(backup)
    }
}
