//! Codex's TOML file.

use std::collections::{HashMap, VecDeque};
use std::path::Path;

use serde_json::Value as Json;
use toml_edit::{Document, DocumentMut, Item, Key, Table, TableLike, Value};

use super::{
    Change, EntryId, Found, Launch, Lines, check_count, check_size, is_launch_key, launch_of,
};
use crate::error::{Kind, Location, Result};
use crate::settings::{Node, Spot};

const SERVERS: &str = "mcp_servers";
/// The one key of the small file that [`Found::text`] is.
const ENTRY: &str = "entry";

pub fn entries(path: &Path, text: &str) -> Result<Vec<Found>> {
    let mut lines = Lines::new(path, text);
    // The error's own display quotes the line, which may hold a credential.
    let parsed = Document::parse(text).map_err(|error| {
        let at =
            error.span().map_or(Location::whole(path), |span| lines.at(span.start.min(text.len())));
        Kind::InvalidSettings.error(format!("the TOML is not valid: {}", error.message())).at(at)
    })?;
    let Some(servers) = parsed.get(SERVERS) else { return Ok(Vec::new()) };
    let servers = servers.as_table_like().ok_or_else(|| {
        Kind::InvalidSettings
            .error(format!("`{SERVERS}` must be a table"))
            .at(Location::whole(path))
            .hint(format!("start each entry with [{SERVERS}.NAME]"))
    })?;
    check_count(path, servers.len())?;
    let start = |name| servers.key(name).and_then(Key::span).map_or(0, |span| span.start);
    let places: Vec<_> = servers.iter().map(|(name, _)| lines.at(start(name))).collect();

    let document = parsed.into_mut();
    let servers = document[SERVERS].as_table_like().into_iter().flat_map(TableLike::iter);
    let read = |((name, item), at): ((&str, &Item), _)| {
        let mut alone = DocumentMut::new();
        alone.insert(ENTRY, item.clone());
        let text = alone.to_string();
        let entry = toml_edit::de::from_document::<Json>(alone).unwrap_or_default()[ENTRY].take();
        let node = check_size(&text).map(|()| Node::from_json(&entry, &Spot::of(path)));
        let id = EntryId { project: None, name: name.to_owned() };
        Found { id, at, node, launch: launch_of(entry), text, is_disabled: false }
    };
    Ok(servers.zip(places).map(read).collect())
}

type Members = Vec<(Key, Item)>;

/// `None` when the text of a [`Change::Restore`] is no entry.
pub fn rewrite<'a>(
    text: &str,
    changes: impl Iterator<Item = (&'a str, &'a Change)>,
) -> Option<String> {
    let mut document: DocumentMut = text.parse().ok()?;
    for (name, change) in changes {
        let entry = document.get_mut(SERVERS)?.get_mut(name)?;
        let is_inline = entry.is_inline_table();
        let entry = entry.as_table_like_mut()?;
        let mut own = members(entry);
        own.retain(|(key, _)| !is_launch_key(key));
        let mut wanted = match change {
            Change::Point(launch) => launch_members(launch),
            Change::Restore(original) => restored(original, &mut own)?,
        };
        wanted.append(&mut own);
        entry.clear();
        for (key, mut item) in wanted {
            if is_inline {
                item = Item::Value(item.into_value().ok()?);
            }
            entry.entry_format(&key).or_insert(item);
        }
    }
    Some(with_line_ends_of(text, &document.to_string()))
}

fn members(table: &dyn TableLike) -> Members {
    let member = |(name, item): (&str, &Item)| Some((table.key(name)?.clone(), item.clone()));
    table.iter().filter_map(member).collect()
}

/// The members of `original` in its order. Those that are no part of the launch are taken out of
/// `own`, which has them as they are now.
fn restored(original: &str, own: &mut Members) -> Option<Members> {
    let original: DocumentMut = original.parse().ok()?;
    let member = |(key, mut item): (Key, Item)| {
        if !is_launch_key(&key) {
            return Some(own.remove(own.iter().position(|(kept, _)| *kept == key)?));
        }
        // With no position of its own, a table follows the one before it in the entry.
        item.as_table_mut().into_iter().for_each(|table| table.set_position(None));
        Some((key, item))
    };
    Some(members(original.get(ENTRY)?.as_table_like()?).into_iter().filter_map(member).collect())
}

fn launch_members(launch: &Launch) -> Members {
    launch.iter().map(|(key, json)| (Key::new(key), Item::Value(value(json)))).collect()
}

/// A bridge's launch has only strings, and lists and tables of them.
fn value(json: &Json) -> Value {
    match json {
        Json::Array(items) => items.iter().map(value).collect(),
        Json::Object(members) => members.iter().map(|(key, json)| (key, value(json))).collect(),
        _ => json.as_str().unwrap_or_default().into(),
    }
}

/// The library ends every line, the last one too, with LF. A line that `original` has gets its own
/// end back, and a new one gets the commonest.
fn with_line_ends_of(original: &str, text: &str) -> String {
    // A blank line is told from the others by the line after it.
    fn keyed(text: &str) -> impl Iterator<Item = (&str, &str)> {
        let following = text.lines().skip(1).chain([""]);
        text.lines()
            .zip(following)
            .map(|(line, next)| (line, if line.is_empty() { next } else { "" }))
    }
    let is_windows = original.matches("\r\n").count() * 2 > original.matches('\n').count();
    let usual = if is_windows { "\r\n" } else { "\n" };
    let mut ends: HashMap<_, VecDeque<&str>> = HashMap::new();
    for (key, whole) in keyed(original).zip(original.split_inclusive('\n')) {
        ends.entry(key).or_default().push_back(&whole[key.0.len()..]);
    }
    let mut rewritten = String::with_capacity(text.len());
    let mut end = "";
    for key in keyed(text) {
        let own = ends.get_mut(&key).and_then(VecDeque::pop_front).filter(|end| !end.is_empty());
        rewritten.extend([std::mem::replace(&mut end, own.unwrap_or(usual)), key.0]);
    }
    if original.ends_with('\n') { rewritten + end } else { rewritten }
}

pub fn file_with(name: &str, launch: &Launch) -> String {
    let mut servers = Table::new();
    servers.set_implicit(true);
    servers.insert(name, Item::Table(launch_members(launch).into_iter().collect()));
    let mut document = DocumentMut::new();
    document.insert(SERVERS, Item::Table(servers));
    document.to_string()
}
