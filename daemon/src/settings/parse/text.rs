//! A settings file as text, and a directory as names.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use sha2::{Digest, Sha256};

use crate::error::{Error, Kind, Location, Result};

/// The largest settings file, agent file, plugin manifest or `envFile`.
pub const MAX_FILE: u64 = 4 << 20;
const MAX_LISTING: usize = 1024;
const MAX_LOCKFILE: u64 = 16 << 20;

/// A file's contents as text.
#[derive(Clone, PartialEq, Eq)]
pub struct Text {
    pub text: String,
    /// What its byte-order mark said, if it has one.
    pub mark: Option<&'static Encoding>,
}

/// Reads UTF-8, or what a byte-order mark names. `None` when there is no such file. Blocks.
pub fn read_text(path: &Path, limit: u64) -> Result<Option<Text>> {
    read_file(path, limit)?.map(|bytes| decode_file(path, &bytes)).transpose()
}

/// `None` when there is no such file. Blocks.
pub fn read_file(path: &Path, limit: u64) -> Result<Option<Vec<u8>>> {
    match read_bytes(path, limit) {
        Ok(bytes) => Ok(Some(bytes)),
        Err(error) if is_absent(&error) => Ok(None),
        Err(error) => Err(unreadable(path, error)),
    }
}

/// The SHA-256 of a lockfile's bytes. `None` when there is no such file. Blocks.
pub fn lockfile_digest(path: &Path) -> Result<Option<[u8; 32]>> {
    Ok(read_file(path, MAX_LOCKFILE)?.map(|bytes| Sha256::digest(bytes).into()))
}

pub fn decode_file(path: &Path, bytes: &[u8]) -> Result<Text> {
    decode(bytes).map_err(|error| error.at(Location::whole(path)))
}

pub fn decode(bytes: &[u8]) -> Result<Text> {
    let (text, _, malformed) = UTF_8.decode(bytes);
    if malformed || text.contains('\0') {
        let error = Kind::InvalidSettings.error("the text is not UTF-8");
        return Err(error.hint("save it with the UTF-8 encoding"));
    }
    Ok(Text {
        text: text.into_owned(),
        mark: Encoding::for_bom(bytes).map(|(encoding, _)| encoding),
    })
}

fn read_bytes(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let metadata = fs::metadata(path)?;
    // Opening a FIFO would block the daemon, and a repository can link to one.
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    if metadata.len() > limit
        || File::open(path)?.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit
    {
        return Err(io::Error::other(format!("it is over the limit of {} MiB", limit >> 20)));
    }
    Ok(bytes)
}

/// The sorted names in a directory, which is empty if it does not exist.
pub fn read_names(directory: &Path) -> Result<Vec<String>> {
    let entries = match fs::read_dir(directory) {
        Ok(entries) => entries,
        Err(error) if is_absent(&error) => return Ok(Vec::new()),
        Err(error) => return Err(unreadable(directory, error)),
    };
    let names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    let mut names: Vec<String> = names.take(MAX_LISTING + 1).collect();
    if names.len() > MAX_LISTING {
        return Err(unreadable(
            directory,
            format!("it is over the limit of {MAX_LISTING} entries"),
        ));
    }
    names.sort();
    Ok(names)
}

pub fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

pub fn unreadable(path: &Path, reason: impl std::fmt::Display) -> Error {
    Kind::InvalidSettings
        .error(format!("cannot read {}: {reason}", path.display()))
        .at(Location::whole(path))
}
