//! The entries of a host's file, and changes to them that leave the rest of the file as it is.

mod json;
mod json_edit;
mod toml;
mod yaml;
mod yaml_edit;

use std::collections::HashMap;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::HostFile;
use super::files::possible_hosts;
use super::host::{Host, Syntax};
use crate::error::{Error, Kind, Location, Result};
use crate::settings::{ENTRY_KEYS, Node, Spot, Text, read_text};

pub const MAX_HOST_FILE: u64 = 64 << 20;
const MAX_ENTRIES: usize = 4096;
const MAX_ENTRY: usize = 1 << 20;

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct EntryId {
    /// The directory that Claude Code keeps the entry for, as the file spells it.
    pub project: Option<String>,
    pub name: String,
}

impl EntryId {
    /// An entry that applies in every project.
    pub fn global(name: &str) -> Self {
        Self { project: None, name: name.to_owned() }
    }
}

/// Some of an entry's keys, with their values.
pub type Keys = Map<String, Value>;

/// The OAuth settings at the top of Codex's file.
#[derive(Clone, Default)]
pub struct CallbackSettings {
    pub url: Option<String>,
    pub port: Option<u16>,
}

/// One entry of a host's file.
pub struct Found {
    pub id: EntryId,
    pub at: Location,
    /// Its positions do not count from the start of the file.
    pub node: Result<Node>,
    /// The keys that say how its server is started or reached.
    pub launch: Keys,
    /// The keys that the host itself acts on: approvals, filters, timeouts and whatever is unknown.
    pub own: Keys,
    /// The entry as it is written, for [`Change::Restore`].
    pub text: String,
    /// Turned off by a list outside the entry.
    pub is_disabled: bool,
    pub callback: CallbackSettings,
    /// In a JSON file, the keys that lead to the object that holds it.
    container: Vec<String>,
}

impl Found {
    fn new(id: EntryId, at: Location, text: String, value: Value) -> Self {
        let node = check_size(&text).map(|()| Node::from_json(&value, &Spot::of(&at.file)));
        let (launch, own) = split(value);
        let (callback, container) = Default::default();
        Self { id, at, node, launch, own, text, is_disabled: false, callback, container }
    }

    /// The entry that an earlier [`Found::text`] holds. `None` when that is damaged.
    pub fn from_text(file: &HostFile, id: &EntryId, text: &str) -> Option<Self> {
        let value = match file.host.syntax {
            Syntax::Json => json::entry_value(text),
            Syntax::Toml => toml::entry_value(text),
            Syntax::YamlMap | Syntax::YamlList => yaml::entry_value(text),
        };
        Some(Self::new(id.clone(), Location::whole(&file.path), text.to_owned(), value?))
    }

    /// Goose lists its built-in features beside its servers.
    pub fn is_server(&self) -> bool {
        let kind = self.launch.get("type").and_then(Value::as_str).unwrap_or_default();
        !["builtin", "platform", "frontend", "inline_python"].contains(&kind)
    }

    /// Whether it has this launch. A host that saves its file again fills in or drops defaults.
    pub fn runs(&self, launch: &Keys) -> bool {
        let essential = |launch: &Keys| {
            let mut launch = launch.clone();
            launch.retain(|key, value| {
                let is_empty = value.is_null()
                    || value.as_object().is_some_and(Keys::is_empty)
                    || value.as_array().is_some_and(Vec::is_empty);
                key != "type" && !is_empty
            });
            launch
        };
        essential(&self.launch) == essential(launch)
    }
}

/// A number is an index into [`Document::entries`].
pub enum Change {
    /// Replaces the entry's launch, and keeps its own keys.
    Point(usize, Keys),
    /// The same, with the launch of an earlier [`Found::text`].
    Restore(usize, String),
    Remove(usize),
    Add(EntryId, Keys),
}

fn is_launch_key(key: &str) -> bool {
    const COMMON: &[&str] = &[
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
        "headersHelper",
        "bearer_token_env_var",
        "env_http_headers",
        "oauth",
        "auth",
    ];
    // `dev` is VS Code's debugger, which would attach to the bridge.
    const OF_ONE_HOST: &[&str] = &[
        "apiKey",
        "authProviderType",
        "dev",
        "envs",
        "http_headers_helper",
        "oauth_resource",
        "oauthClientId",
        "oauthGrantType",
        "oauthPublicClient",
        "requestOptions",
        "scopes",
        "uri",
    ];
    OF_ONE_HOST.contains(&key) || ENTRY_KEYS.meaning(key).is_some_and(|key| COMMON.contains(&key))
}

/// An entry's launch, and its other keys.
fn split(entry: Value) -> (Keys, Keys) {
    let Value::Object(members) = entry else { return Default::default() };
    members.into_iter().partition(|(key, _)| is_launch_key(key))
}

pub struct Document {
    pub file: HostFile,
    /// `None` when there is no file yet.
    pub original: Option<Text>,
    pub entries: Vec<Found>,
}

impl Document {
    /// A missing file has no entries. Fails on one that does not parse. Blocks.
    pub fn read(file: &HostFile) -> Result<Self> {
        Self::parse(file, read_text(&file.path, MAX_HOST_FILE)?)
    }

    /// Reads a file of any host's. Fails on one that is missing. Blocks.
    pub fn recognise(path: &Path) -> Result<Self> {
        let original = read_text(path, MAX_HOST_FILE)?.ok_or_else(|| missing(path))?;
        let mut first = None;
        for host in possible_hosts(path, &original.text) {
            let file = HostFile { host, path: path.to_owned() };
            match Self::parse(&file, Some(original.clone())) {
                Ok(document) if !document.entries.is_empty() => return Ok(document),
                outcome => first = first.or(Some(outcome)),
            }
        }
        let document = first.expect("every syntax has a host")?;
        document.refuse_unknown_layout()?;
        Ok(document)
    }

    pub fn parse(file: &HostFile, original: Option<Text>) -> Result<Self> {
        let text = original.as_ref().map_or("", |original| &original.text);
        let entries = entries(file, text)?;
        Ok(Self { file: file.clone(), original, entries })
    }

    pub fn text(&self) -> &str {
        self.original.as_ref().map_or("", |original| &original.text)
    }

    /// Fails when there is no such file.
    pub fn existing(self) -> Result<Self> {
        if self.original.is_some() { Ok(self) } else { Err(missing(&self.file.path)) }
    }

    /// A file in which something looks like a server must not be reported as having none.
    fn refuse_unknown_layout(&self) -> Result<()> {
        static SERVER: LazyLock<Regex> = LazyLock::new(|| {
            let start = r#"(mcp[\w.-]*|servers?)["']?\s*[:=.\]]+\s*([\[{]\s*[^\s\]}]|[^\s\[{])"#;
            let key = r#"\b(command|cmd|url|uri)["']?\s*[:=]"#;
            Regex::new(&format!("(?is){start}.*{key}")).expect("a valid pattern")
        });
        if self.file.host.has_project_entries || !SERVER.is_match(self.text()) {
            return Ok(());
        }
        Err(Kind::InvalidSettings
            .error("the file seems to have servers, in a layout that Clarvis does not read")
            .at(Location::whole(&self.file.path))
            .hint(r#"copy them to a JSON file of the form {"mcpServers": {"NAME": {...}}}"#))
    }

    /// The text with `changes` applied. It is read back first, so that a layout which the editor
    /// gets wrong is refused and never saved.
    pub fn changed(&self, changes: &[Change]) -> Result<String> {
        let changed = match self.file.host.syntax {
            Syntax::Json => json_edit::rewrite(self, changes),
            Syntax::Toml => toml::rewrite(self, changes),
            Syntax::YamlMap | Syntax::YamlList => yaml_edit::rewrite(self, changes),
        };
        changed.filter(|text| self.has_only(changes, text).is_some()).ok_or_else(|| {
            Kind::Failed
                .error(
                    "nothing was changed: Clarvis cannot edit these entries without harming others",
                )
                .at(Location::whole(&self.file.path))
                .hint("write each entry out once, without anchors or aliases, and try again")
        })
    }

    /// `Some` when the entries of `text` are this document's, with `changes` and no others.
    fn has_only(&self, changes: &[Change], text: &str) -> Option<()> {
        let keys = |found: &Found| (found.id.clone(), (found.launch.clone(), found.own.clone()));
        let mut expected: HashMap<EntryId, (Keys, Keys)> = self.entries.iter().map(keys).collect();
        for change in changes {
            let id = |index: &usize| &self.entries[*index].id;
            match change {
                Change::Point(index, launch) => expected.get_mut(id(index))?.0 = launch.clone(),
                Change::Restore(index, text) => {
                    expected.get_mut(id(index))?.0 =
                        Found::from_text(&self.file, id(index), text)?.launch
                }
                Change::Remove(index) => drop(expected.remove(id(index))),
                Change::Add(id, entry) => {
                    expected.insert(id.clone(), split(Value::Object(entry.clone())));
                }
            }
        }
        (entries(&self.file, text).ok()?.iter().map(keys).collect::<HashMap<_, _>>() == expected)
            .then_some(())
    }

    /// The names in one of the lists that Claude Code keeps for a project.
    pub fn project_list(&self, project: &str, key: &str) -> Vec<String> {
        json::names_at(self.text(), &["projects", project, key])
    }
}

fn entries(file: &HostFile, text: &str) -> Result<Vec<Found>> {
    match file.host.syntax {
        Syntax::Json => json::entries(file, text),
        Syntax::Toml => toml::entries(file, text),
        Syntax::YamlMap | Syntax::YamlList => yaml::entries(file, text),
    }
}

/// A whole file for `host` with one entry.
pub fn file_with(host: &'static Host, name: &str, entry: Keys) -> Result<String> {
    let empty = Document::parse(&HostFile { host, path: "".into() }, None)?;
    empty.changed(&[Change::Add(EntryId::global(name), entry)])
}

fn missing(path: &Path) -> Error {
    Kind::NotFound.error(format!("there is no file {}", path.display())).hint(
        "to read another file, use `clarvis mcp import FILE` or `clarvis mcp adopt HOST --file FILE`",
    )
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
