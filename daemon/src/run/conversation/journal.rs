//! A conversation's file: a header and then one record a line, only ever appended to.

use std::fmt::Display;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::record::Record;
use crate::error::{Error, Kind, Location, Result};
use crate::store::private;

const VERSION: u32 = 1;
const MAX_HEADER: u64 = 4096;

#[derive(Serialize, Deserialize)]
struct Header {
    clarvis_conversation: u32,
    #[serde(default)]
    title: String,
}

fn unreadable(path: &Path, line: u32, why: &str) -> Error {
    let location = Location { file: path.to_owned(), line, column: 1 };
    Kind::Failed.error(format!("the conversation {why}")).at(location)
}

/// Reads the header, and returns the title and the header's length.
fn read_header(path: &Path, reader: &mut impl BufRead) -> Result<(String, u64)> {
    let mut line = Vec::new();
    reader.take(MAX_HEADER).read_until(b'\n', &mut line)?;
    match serde_json::from_slice(&line) {
        Ok(Header { clarvis_conversation: VERSION, title }) => Ok((title, line.len() as u64)),
        _ => Err(unreadable(path, 1, "is in a format that this version of Clarvis does not know")
            .hint("upgrade Clarvis, or begin a new conversation")),
    }
}

/// Blocks.
pub fn title(path: &Path) -> Result<String> {
    Ok(read_header(path, &mut BufReader::new(fs_err::File::open(path)?))?.0)
}

/// Passes each record to `each`, and returns the length of the whole lines. A last line without
/// its line break was cut off by a crash, and does not count. Blocks.
pub fn replay(path: &Path, mut each: impl FnMut(Record)) -> Result<u64> {
    let mut reader = BufReader::with_capacity(1 << 16, fs_err::File::open(path)?);
    let (_, mut length) = read_header(path, &mut reader)?;
    let mut line = Vec::new();
    for number in 2.. {
        line.clear();
        reader.read_until(b'\n', &mut line)?;
        if !line.ends_with(b"\n") {
            break;
        }
        each(serde_json::from_slice(&line).map_err(|error| {
            unreadable(path, number, &format!("is damaged: {error}"))
                .hint("remove that line, or begin a new conversation")
        })?);
        length += line.len() as u64;
    }
    Ok(length)
}

/// The line that stands for a header or a record.
pub fn line(value: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(value).expect("maps have string keys");
    line.push(b'\n');
    line
}

pub fn header_line(title: String) -> Vec<u8> {
    line(&Header { clarvis_conversation: VERSION, title })
}

/// Appends to a conversation's file, which it opens or creates at the first write. Its methods
/// block.
pub struct Journal {
    path: PathBuf,
    file: Option<File>,
    /// `None` once a write has failed. Nothing is added behind the part that it may have left,
    /// which the next run removes.
    length: Option<u64>,
}

impl Journal {
    /// Continues after the first `length` bytes. Does not block.
    pub fn new(path: PathBuf, length: u64) -> Self {
        Self { path, file: None, length: Some(length) }
    }

    /// One write to the OS's cache: it outlives the daemon at once, and a power cut after `sync`.
    pub fn append(&mut self, lines: &[u8]) -> Result<()> {
        let failure = |why: &dyn Display| {
            Kind::Failed.error(format!("cannot save to {}: {why}", self.path.display()))
        };
        let length = self.length.take().ok_or_else(|| failure(&"an earlier write has failed"))?;
        let file = match &mut self.file {
            Some(file) => file,
            None => {
                let file = private::append(&self.path)?;
                if file.metadata()?.len() > length {
                    fs_err::OpenOptions::new().write(true).open(&self.path)?.set_len(length)?;
                }
                self.file.insert(file)
            }
        };
        file.write_all(lines).map_err(|error| failure(&error))?;
        self.length = Some(length + lines.len() as u64);
        Ok(())
    }

    pub fn length(&self) -> Option<u64> {
        self.length
    }

    pub fn sync(&self) -> Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        file.sync_data()?;
        Ok(self.path.parent().map_or(Ok(()), crate::platform::sync_directory)?)
    }
}
