//! The entries of a host's file, and changes to them that leave the rest of the file as it is.

mod json;
mod toml;

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Host, HostFile};
use crate::error::{Error, Kind, Location, Result};
use crate::settings::edit::{Saved, replace_text};
use crate::settings::{ENTRY_KEYS, Node, Text, read_text};

const MAX_HOST_FILE: u64 = 64 << 20;
const MAX_ENTRIES: usize = 4096;
const MAX_ENTRY: usize = 1 << 20;

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct EntryId {
    /// The directory that Claude Code keeps the entry for, as the file spells it.
    pub project: Option<String>,
    pub name: String,
}

/// The keys of an entry that say how its server is reached, with their values.
pub type Launch = Map<String, Value>;

pub struct Found {
    pub id: EntryId,
    pub at: Location,
    /// Its positions do not count from the start of the file.
    pub node: Result<Node>,
    pub launch: Launch,
    /// The entry as it is written, for [`Change::Restore`].
    pub text: String,
    /// Turned off by a list outside the entry.
    pub is_disabled: bool,
}

/// Both kinds replace an entry's [`Launch`], and keep the keys that the host itself acts on:
/// approvals, filters, timeouts and whatever is unknown.
pub enum Change {
    Point(Launch),
    /// Takes the launch from an earlier [`Found::text`].
    Restore(String),
}

fn is_launch_key(key: &str) -> bool {
    const SHARED: &[&str] = &[
        "type",
        "transport",
        "command",
        "args",
        "cwd",
        "env",
        "env_vars",
        "envFile",
        "url",
        "headers",
        "bearer_token_env_var",
        "env_http_headers",
        "oauth",
        "auth",
    ];
    // Codex's OAuth scopes, and VS Code's debugger, which would attach to the bridge.
    ["scopes", "dev"].contains(&key)
        || ENTRY_KEYS.meaning(key).is_some_and(|key| SHARED.contains(&key))
}

fn launch_of(entry: Value) -> Launch {
    let Value::Object(mut members) = entry else { return Launch::new() };
    members.retain(|key, _| is_launch_key(key));
    members
}

pub struct Document {
    pub file: HostFile,
    original: Text,
    pub entries: Vec<Found>,
    layout: Layout,
}

enum Layout {
    /// Where each entry stands in the text.
    Json(Vec<std::ops::Range<usize>>),
    Toml,
}

impl Document {
    /// Fails on a file that is missing or does not parse. Blocks.
    pub fn read(file: &HostFile) -> Result<Self> {
        let path = &file.path;
        let original = read_text(path, MAX_HOST_FILE)?.ok_or_else(|| {
            Kind::NotFound.error(format!("there is no file {}", path.display())).hint(
                "to read another file, use `clarvis mcp import FILE` or `clarvis mcp adopt HOST \
                 --file FILE`",
            )
        })?;
        Self::parse(file, original)
    }

    pub fn parse(file: &HostFile, original: Text) -> Result<Self> {
        let path = &file.path;
        let (entries, layout) = match file.host {
            Host::Codex => (toml::entries(path, &original.text)?, Layout::Toml),
            _ => {
                let (entries, spans) = json::entries(path, &original.text)?.into_iter().unzip();
                (entries, Layout::Json(spans))
            }
        };
        Ok(Self { file: file.clone(), original, entries, layout })
    }

    /// Applies `changes`, each to the entry at its index, and replaces the file. Blocks.
    pub fn save(&self, changes: &[(usize, Change)]) -> Result<Saved> {
        replace_text(&self.file.path, Some(&self.original), &self.changed(changes)?, MAX_HOST_FILE)
    }

    pub fn changed(&self, changes: &[(usize, Change)]) -> Result<String> {
        let (path, text) = (&self.file.path, &self.original.text);
        let changed = match &self.layout {
            Layout::Json(spans) => {
                json::rewrite(text, changes.iter().map(|(at, change)| (&spans[*at], change)))
            }
            Layout::Toml => {
                let name = |at: &usize| self.entries[*at].id.name.as_str();
                toml::rewrite(text, changes.iter().map(|(at, change)| (name(at), change)))
            }
        };
        changed.ok_or_else(|| {
            Kind::Failed
                .error("an entry to restore is damaged in the undo record")
                .at(Location::whole(path))
        })
    }
}

/// A whole file for `host` with one entry.
pub fn file_with(host: Host, name: &str, launch: Launch) -> String {
    match host {
        Host::Codex => toml::file_with(name, &launch),
        _ => format!("{:#}\n", serde_json::json!({host.container(): {name: launch}})),
    }
}

/// Turns offsets into lines and columns. It takes one pass when they come in order.
struct Lines<'a> {
    path: &'a Path,
    text: &'a [u8],
    offset: usize,
    line: usize,
    line_start: usize,
}

impl<'a> Lines<'a> {
    fn new(path: &'a Path, text: &'a str) -> Self {
        Self { path, text: text.as_bytes(), offset: 0, line: 1, line_start: 0 }
    }

    fn at(&mut self, offset: usize) -> Location {
        if offset < self.offset {
            (self.offset, self.line, self.line_start) = (0, 1, 0);
        }
        let passed = &self.text[self.offset..offset];
        self.line += memchr::memchr_iter(b'\n', passed).count();
        if let Some(last) = memchr::memrchr(b'\n', passed) {
            self.line_start = self.offset + last + 1;
        }
        self.offset = offset;
        let (line, column) = (self.line as u32, (offset - self.line_start + 1) as u32);
        Location { file: self.path.to_owned(), line, column }
    }
}

fn check_count(path: &Path, count: usize) -> Result<()> {
    match count > MAX_ENTRIES {
        true => Err(over_limit(format!("the file is over the limit of {MAX_ENTRIES} servers"))
            .at(Location::whole(path))),
        false => Ok(()),
    }
}

fn check_size(entry: &str) -> Result<()> {
    match entry.len() > MAX_ENTRY {
        true => Err(over_limit(format!("the entry is over the limit of {} MiB", MAX_ENTRY >> 20))),
        false => Ok(()),
    }
}

fn over_limit(message: String) -> Error {
    Kind::LimitExceeded.error(message)
}
