//! Finding the entries of a JSON file. Claude Code keeps tens of megabytes of history beside its
//! entries, so no tree is built of the whole file.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;

use indexmap::IndexMap;
use jsonc_parser::tokens::Token;
use jsonc_parser::{Scanner, ScannerOptions};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{EntryId, Found, HostFile, Lines, check_count, check_size};
use crate::error::{Error, Kind, Location, Result};
use crate::settings::{MAX_FILE, Member, Node, server_members};

/// Where a settings file of Clarvis's, or VS Code's `settings.json`, may have entries.
const ANY_LAYOUT: &[&[&str]] = &[&["mcpServers"], &["servers"], &["mcp", "servers"]];

/// Of two members with one name the later counts, as it does for the hosts.
pub type Object<'a> = IndexMap<String, &'a RawValue>;

pub fn object(text: &str) -> Option<Object<'_>> {
    serde_json::from_str(text).ok()
}

pub fn span_in(text: &str, part: &RawValue) -> Range<usize> {
    let start = part.get().as_ptr().addr() - text.as_ptr().addr();
    start..start + part.get().len()
}

/// `text` with spaces in place of its comments and trailing commas, so that offsets carry over.
pub fn strict(text: &str) -> Cow<'_, str> {
    if serde_json::from_str::<&RawValue>(text).is_ok() {
        return Cow::Borrowed(text);
    }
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

pub fn entry_value(text: &str) -> Option<Value> {
    serde_json::from_str(&strict(text)).ok()
}

/// The list of strings that `keys` lead to, if there is one.
pub fn names_at(text: &str, keys: &[&str]) -> Vec<String> {
    names(&object(&strict(text)).unwrap_or_default(), keys)
}

fn names(holder: &Object<'_>, keys: &[&str]) -> Vec<String> {
    let list = value_at(holder, keys).and_then(|list| serde_json::from_str(list.get()).ok());
    list.unwrap_or_default()
}

fn value_at<'a>(holder: &Object<'a>, keys: &[&str]) -> Option<&'a RawValue> {
    let (first, rest) = keys.split_first()?;
    rest.iter().try_fold(*holder.get(*first)?, |outer, key| object(outer.get())?.get(*key).copied())
}

pub fn entries(file: &HostFile, text: &str) -> Result<Vec<Found>> {
    let strict = strict(text);
    match serde_json::from_str(&strict) {
        Ok(root) => Search { file, text, strict: &strict }.entries(&root),
        Err(_) if strict.trim().is_empty() => Ok(Vec::new()),
        Err(error) => Err(syntax_error(&file.path, text, &error)),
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
    file: &'a HostFile,
    text: &'a str,
    strict: &'a str,
}

/// An entry that has not been parsed yet.
struct RawEntry<'a> {
    id: EntryId,
    value: &'a RawValue,
    container: Vec<String>,
    is_disabled: bool,
}

impl<'a> Search<'a> {
    fn entries(&self, root: &Object<'a>) -> Result<Vec<Found>> {
        let (host, path) = (self.file.host, &self.file.path);
        let mut entries = self.held_by(root, None)?;
        let projects = root.get("projects").filter(|_| host.has_project_entries);
        for (directory, project) in projects.and_then(|all| object(all.get())).unwrap_or_default() {
            let project = object(project.get()).unwrap_or_default();
            entries.extend(self.held_by(&project, Some(directory))?);
        }
        if entries.is_empty() && host.reads_any_layout {
            entries = self.in_other_layout(root)?;
        }
        check_count(path, entries.len())?;
        entries.sort_by_key(|entry| entry.value.get().as_ptr());
        let mut lines = Lines::new(path, self.text);
        let read = |RawEntry { id, value, container, is_disabled }: RawEntry<'_>| {
            let span = span_in(self.strict, value);
            let text = &self.text[span.clone()];
            // Unlike `value`, this keeps a number as it is written.
            let node = check_size(text).and_then(|()| Node::parse(path, text));
            let value = node.as_ref().ok().and_then(|_| serde_json::from_str(value.get()).ok());
            let found =
                Found::new(id, lines.at(span.start), text.to_owned(), value.unwrap_or_default());
            Found { node, container, is_disabled, ..found }
        };
        Ok(entries.into_iter().map(read).collect())
    }

    fn held_by(&self, holder: &Object<'a>, project: Option<String>) -> Result<Vec<RawEntry<'a>>> {
        let host = self.file.host;
        let lists = [&["disabledMcpServers"], host.disabled_list];
        let disabled: HashSet<String> = lists.iter().flat_map(|keys| names(holder, keys)).collect();
        let above = project.iter().flat_map(|directory| ["projects", directory]);
        let mut entries = Vec::new();
        for keys in if host.reads_any_layout { ANY_LAYOUT.to_vec() } else { vec![host.container] } {
            let Some(container) = value_at(holder, keys).filter(|value| value.get() != "null")
            else {
                continue;
            };
            let mut members = object(container.get()).ok_or_else(|| {
                let start = span_in(self.strict, container).start;
                let at = Lines::new(&self.file.path, self.text).at(start);
                Kind::InvalidSettings
                    .error(format!("`{}` must be an object", keys.join(".")))
                    .at(at)
            })?;
            members.retain(|_, value| host.reads_any_layout || value.get().starts_with('{'));
            entries.extend(members.into_iter().map(|(name, value)| RawEntry {
                is_disabled: disabled.contains(&name),
                id: EntryId { project: project.clone(), name },
                container: above.clone().chain(keys.iter().copied()).map(str::to_owned).collect(),
                value,
            }));
        }
        Ok(entries)
    }

    /// The other layouts that a settings file may have: a flat map, or a key spelled differently.
    fn in_other_layout(&self, root: &Object<'a>) -> Result<Vec<RawEntry<'a>>> {
        let small = self.text.len() as u64 <= MAX_FILE;
        let Some(Ok(node)) = small.then(|| Node::parse(&self.file.path, self.text)) else {
            return Ok(Vec::new());
        };
        let members = server_members(&node)?;
        let Some(first) = members.first() else { return Ok(Vec::new()) };
        let holds_first = |outer: &&Member| {
            outer.node.members().iter().any(|member| std::ptr::eq(member, *first))
        };
        let key = node.members().iter().find(holds_first).map(|outer| outer.name.clone());
        let container = key.as_ref().and_then(|key| object(root.get(key)?.get()));
        let names: HashSet<&String> = members.iter().map(|member| &member.name).collect();
        let entries = container.as_ref().unwrap_or(root).iter();
        Ok(entries
            .filter(|(name, _)| names.contains(name))
            .map(|(name, value)| RawEntry {
                id: EntryId::global(name),
                value,
                container: Vec::from_iter(key.clone()),
                is_disabled: false,
            })
            .collect())
    }
}
