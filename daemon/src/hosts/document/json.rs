//! JSON files. Claude Code keeps tens of megabytes of history beside its entries, so no tree is
//! built of the whole: the entries are found in the text, and only they are parsed and replaced.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;

use indexmap::IndexMap;
use jsonc_parser::tokens::Token;
use jsonc_parser::{Scanner, ScannerOptions};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{
    Change, EntryId, Found, Launch, Lines, check_count, check_size, is_launch_key, launch_of,
};
use crate::error::{Error, Kind, Location, Result};
use crate::settings::{MAX_FILE, Member, Node, server_members};

/// Of two members with one name the later counts, as it does for the hosts.
type Object<'a> = IndexMap<String, &'a RawValue>;

fn object(text: &str) -> Option<Object<'_>> {
    serde_json::from_str(text).ok()
}

fn span_in(text: &str, part: &RawValue) -> Range<usize> {
    let start = part.get().as_ptr().addr() - text.as_ptr().addr();
    start..start + part.get().len()
}

/// `text` with spaces in place of its comments and trailing commas, so that offsets carry over.
fn strict(text: &str) -> Cow<'_, str> {
    let mut scanner = Scanner::new(text, &ScannerOptions::default());
    let (mut blanks, mut comma) = (Vec::new(), None);
    while let Ok(Some(token)) = scanner.scan() {
        let span = scanner.token_start()..scanner.token_end();
        match token {
            Token::CommentLine(_) | Token::CommentBlock(_) => blanks.push(span),
            Token::Comma => comma = Some(span),
            Token::CloseBrace | Token::CloseBracket => blanks.extend(comma.take()),
            _ => comma = None,
        }
    }
    let mut strict = Cow::Borrowed(text);
    for span in blanks {
        strict.to_mut().replace_range(span.clone(), &" ".repeat(span.len()));
    }
    strict
}

/// Each entry, with where it stands in `text`.
pub fn entries(path: &Path, text: &str) -> Result<Vec<(Found, Range<usize>)>> {
    if let Some(root) = object(text) {
        return Search { path, text, strict: text }.entries(&root);
    }
    let strict = strict(text);
    match serde_json::from_str(&strict) {
        Ok(root) => Search { path, text, strict: &strict }.entries(&root),
        Err(_) if strict.trim().is_empty() => Ok(Vec::new()),
        Err(error) => Err(syntax_error(path, text, &error)),
    }
}

/// The settings parser explains a slip better, but builds a tree to do it.
fn syntax_error(path: &Path, text: &str, error: &serde_json::Error) -> Error {
    match (text.len() as u64 <= MAX_FILE).then(|| Node::parse(path, text)) {
        Some(Err(explained)) => explained,
        Some(Ok(root)) if error.is_data() => root.mismatch("the file", "an object"),
        _ => {
            let (line, column) = (error.line() as u32, error.column() as u32);
            let at = Location { line, column, ..Location::whole(path) };
            Kind::InvalidSettings.error("the file is not a valid JSON object").at(at)
        }
    }
}

struct Search<'a> {
    path: &'a Path,
    text: &'a str,
    strict: &'a str,
}

/// An entry that has not been read yet, and whether its project has turned it off.
type Sighting<'a> = (EntryId, &'a RawValue, bool);

impl<'a> Search<'a> {
    fn entries(&self, root: &Object<'a>) -> Result<Vec<(Found, Range<usize>)>> {
        let inner = |key: &str| root.get(key).and_then(|value| object(value.get()));
        let mut sightings = self.held_by(root, None)?;
        // VS Code's settings.json.
        sightings.extend(self.held_by(&inner("mcp").unwrap_or_default(), None)?);
        for (directory, project) in inner("projects").unwrap_or_default() {
            let project = object(project.get()).unwrap_or_default();
            sightings.extend(self.held_by(&project, Some(directory))?);
        }
        if sightings.is_empty() {
            sightings = self.loose(root)?;
        }
        check_count(self.path, sightings.len())?;
        sightings.sort_by_key(|(_, value, _)| value.get().as_ptr());
        let mut lines = Lines::new(self.path, self.text);
        let read = |(id, value, is_disabled): Sighting<'_>| {
            let span = span_in(self.strict, value);
            let text = &self.text[span.clone()];
            let node = check_size(text).and_then(|()| Node::parse(self.path, text));
            let parsed = node.as_ref().ok().and_then(|_| serde_json::from_str(value.get()).ok());
            let launch = launch_of(parsed.unwrap_or_default());
            let (at, text) = (lines.at(span.start), text.to_owned());
            (Found { id, at, node, launch, text, is_disabled }, span)
        };
        Ok(sightings.into_iter().map(read).collect())
    }

    fn held_by(&self, holder: &Object<'a>, project: Option<String>) -> Result<Vec<Sighting<'a>>> {
        let disabled = holder.get("disabledMcpServers");
        let disabled: HashSet<String> =
            disabled.and_then(|list| serde_json::from_str(list.get()).ok()).unwrap_or_default();
        let mut sightings = Vec::new();
        for key in ["mcpServers", "servers"] {
            let Some(container) = holder.get(key).filter(|value| value.get() != "null") else {
                continue;
            };
            let entries = object(container.get()).ok_or_else(|| {
                let at = Lines::new(self.path, self.text).at(span_in(self.strict, container).start);
                Kind::InvalidSettings.error(format!("`{key}` must be an object")).at(at)
            })?;
            sightings.extend(entries.into_iter().map(|(name, entry)| {
                let is_disabled = disabled.contains(&name);
                (EntryId { project: project.clone(), name }, entry, is_disabled)
            }));
        }
        Ok(sightings)
    }

    /// The other layouts that a settings file may have: a flat map, or a key spelled differently.
    fn loose(&self, root: &Object<'a>) -> Result<Vec<Sighting<'a>>> {
        let small = self.text.len() as u64 <= MAX_FILE;
        let Some(Ok(node)) = small.then(|| Node::parse(self.path, self.text)) else {
            return Ok(Vec::new());
        };
        let members = server_members(&node)?;
        let Some(first) = members.first() else { return Ok(Vec::new()) };
        let holds_first = |outer: &&Member| {
            outer.node.members().iter().any(|member| std::ptr::eq(member, *first))
        };
        let container = node.members().iter().find(holds_first);
        let container = container.and_then(|outer| object(root.get(&outer.name)?.get()));
        let names: HashSet<&String> = members.iter().map(|member| &member.name).collect();
        let entries = container.as_ref().unwrap_or(root).iter();
        Ok(entries
            .filter(|(name, _)| names.contains(name))
            .map(|(name, entry)| (EntryId { project: None, name: name.clone() }, *entry, false))
            .collect())
    }
}

/// `None` when the text of a [`Change::Restore`] is no object.
pub fn rewrite<'a>(
    text: &str,
    changes: impl Iterator<Item = (&'a Range<usize>, &'a Change)>,
) -> Option<String> {
    let mut changes: Vec<_> = changes.collect();
    changes.sort_by_key(|(span, _)| span.start);
    let (mut rewritten, mut done) = (String::with_capacity(text.len() + 4096), 0);
    for (span, change) in changes {
        let entry = Written::parse(&text[span.clone()])?;
        rewritten += &text[done..span.start];
        rewritten += &match change {
            Change::Point(launch) => entry.with_launch(launch.iter().map(one_line)),
            Change::Restore(original) => entry.restored(&Written::parse(original)?),
        };
        done = span.end;
    }
    Some(rewritten + &text[done..])
}

fn one_line((key, value): (&String, &Value)) -> (String, String) {
    let pair = |(name, value): (&String, &Value)| format!("{}: {value}", Value::from(&**name));
    let text = match value {
        Value::Array(items) => {
            format!("[{}]", items.iter().map(Value::to_string).collect::<Vec<_>>().join(", "))
        }
        Value::Object(members) => {
            format!("{{ {} }}", members.iter().map(pair).collect::<Vec<_>>().join(", "))
        }
        _ => value.to_string(),
    };
    (key.clone(), text)
}

/// One entry, as its author laid it out.
struct Written<'a> {
    text: &'a str,
    /// Each key with the text of its value.
    members: Vec<(String, String)>,
    /// What the host itself acts on.
    own: Launch,
}

impl<'a> Written<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let strict = strict(text);
        let members = object(&strict)?.into_iter();
        let members = members.map(|(key, value)| (key, text[span_in(&strict, value)].to_owned()));
        let mut own: Launch = serde_json::from_str(&strict).unwrap_or_default();
        own.retain(|key, _| !is_launch_key(key));
        Some(Self { text, members: members.collect(), own })
    }

    fn restored(&self, original: &Written<'_>) -> String {
        if self.own == original.own {
            return original.text.to_owned();
        }
        self.with_launch(original.members.iter().filter(|(key, _)| is_launch_key(key)).cloned())
    }

    /// Keeps the entry's indentation and line ends.
    fn with_launch(&self, launch: impl Iterator<Item = (String, String)>) -> String {
        let own = self.members.iter().filter(|(key, _)| !is_launch_key(key)).cloned();
        let members = launch.chain(own).map(|(key, text)| format!("{}: {text}", Value::from(key)));
        let inside = &self.text[1..self.text.len() - 1];
        let before = &inside[..inside.len() - inside.trim_start().len()];
        let after = &inside[inside.trim_end().len()..];
        let between = format!(",{}", if before.is_empty() { " " } else { before });
        format!("{{{before}{}{after}}}", members.collect::<Vec<_>>().join(&between))
    }
}
