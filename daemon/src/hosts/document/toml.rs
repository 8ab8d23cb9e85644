//! Codex's TOML file.

use std::collections::{HashMap, VecDeque};

use serde_json::Value as Json;
use toml_edit::{Document, DocumentMut, Item, Key, Table, TableLike, Value};

use super::{
    CallbackSettings, Change, EntryId, Found, HostFile, Keys, Lines, check_count, is_launch_key,
};
use crate::error::{Kind, Location, Result};
use crate::secret::random_id;
use crate::settings::paste_hint;

/// The one key of the small file that [`Found::text`] is.
const ENTRY: &str = "entry";

pub fn entries(file: &HostFile, text: &str) -> Result<Vec<Found>> {
    let (path, container) = (&file.path, file.host.container[0]);
    let mut lines = Lines::new(path, text);
    // The error's own display quotes the line, which may hold a credential.
    let parsed = Document::parse(text).map_err(|error| {
        let at =
            error.span().map_or(Location::whole(path), |span| lines.at(span.start.min(text.len())));
        let hint = paste_hint(text, at.line).unwrap_or("correct the syntax at this place");
        let message = format!("the TOML is not valid: {}", error.message());
        Kind::InvalidSettings.error(message).at(at).hint(hint)
    })?;
    let Some(servers) = parsed.get(container) else { return Ok(Vec::new()) };
    let servers = servers.as_table_like().ok_or_else(|| {
        Kind::InvalidSettings
            .error(format!("`{container}` must be a table"))
            .at(Location::whole(path))
            .hint(format!("start each entry with [{container}.NAME]"))
    })?;
    check_count(path, servers.len())?;
    let start = |name| servers.key(name).and_then(Key::span).map_or(0, |span| span.start);
    let places: Vec<_> = servers.iter().map(|(name, _)| lines.at(start(name))).collect();

    let document = parsed.into_mut();
    let port = document.get("mcp_oauth_callback_port").and_then(Item::as_integer);
    let callback = CallbackSettings {
        url: document.get("mcp_oauth_callback_url").and_then(Item::as_str).map(str::to_owned),
        port: port.and_then(|port| port.try_into().ok()),
    };
    let servers = document[container].as_table_like().into_iter().flat_map(TableLike::iter);
    let read = |((name, item), at): ((&str, &Item), _)| {
        let mut alone = DocumentMut::new();
        alone.insert(ENTRY, item.clone());
        let text = alone.to_string();
        let value = value_in(alone).unwrap_or_default();
        Found { callback: callback.clone(), ..Found::new(EntryId::global(name), at, text, value) }
    };
    Ok(servers.zip(places).map(read).collect())
}

pub fn entry_value(text: &str) -> Option<Json> {
    value_in(text.parse().ok()?)
}

fn value_in(alone: DocumentMut) -> Option<Json> {
    Some(toml_edit::de::from_document::<Json>(alone).ok()?.get_mut(ENTRY)?.take())
}

type Members = Vec<(Key, Item)>;

/// `None` when the text of a [`Change::Restore`] is no entry.
pub fn rewrite(document: &super::Document, changes: &[Change]) -> Option<String> {
    let mut tree: DocumentMut = document.text().parse().ok()?;
    let servers = tree.entry(document.file.host.container[0]).or_insert_with(|| {
        let mut servers = Table::new();
        servers.set_implicit(true);
        Item::Table(servers)
    });
    let is_inline = servers.is_inline_table();
    let servers = servers.as_table_like_mut()?;
    let name = |index: &usize| document.entries[*index].id.name.as_str();
    let removed = format!("removed-{}", random_id());
    for change in changes {
        match change {
            Change::Point(index, launch) => {
                set_launch(servers.get_mut(name(index))?, |_| Some(new_members(launch)))?
            }
            Change::Restore(index, original) => {
                set_launch(servers.get_mut(name(index))?, |own| restored(original, own))?
            }
            Change::Remove(index) => {
                // The comments above a header belong to its table and would go with it. So the
                // table is emptied here, and its header is cut from the text below.
                if let Item::Table(mut table) = servers.remove(name(index))?
                    && table.decor().prefix().and_then(|text| text.as_str()?.find('#')).is_some()
                {
                    table.clear();
                    servers.insert(&format!("{removed}-{index}"), Item::Table(table));
                }
            }
            Change::Add(id, entry) => {
                let table: Table = new_members(entry).into_iter().collect();
                let entry = match is_inline {
                    true => Item::Value(table.into_inline_table().into()),
                    false => Item::Table(table),
                };
                servers.insert(&id.name, entry);
            }
        }
    }
    let text = tree.to_string();
    let text: String = text.split_inclusive('\n').filter(|line| !line.contains(&removed)).collect();
    Some(with_line_ends_of(document.text(), &text))
}

/// `launch` is given the entry's other members, and may take some of them to put among its own.
fn set_launch(
    entry: &mut Item,
    launch: impl FnOnce(&mut Members) -> Option<Members>,
) -> Option<()> {
    let is_inline = entry.is_inline_table();
    let entry = entry.as_table_like_mut()?;
    let mut own = members(entry);
    own.retain(|(key, _)| !is_launch_key(key));
    let mut wanted = launch(&mut own)?;
    wanted.append(&mut own);
    entry.clear();
    for (key, mut item) in wanted {
        if is_inline {
            item = Item::Value(item.into_value().ok()?);
        }
        entry.entry_format(&key).or_insert(item);
    }
    Some(())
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

fn new_members(keys: &Keys) -> Members {
    keys.iter().map(|(key, json)| (Key::new(key), Item::Value(value(json)))).collect()
}

fn value(json: &Json) -> Value {
    match json {
        Json::Array(items) => items.iter().map(value).collect(),
        Json::Object(members) => members.iter().map(|(key, json)| (key, value(json))).collect(),
        Json::Bool(flag) => (*flag).into(),
        Json::Number(number) => match number.as_i64() {
            Some(whole) => whole.into(),
            None => number.as_f64().unwrap_or_default().into(),
        },
        Json::String(_) | Json::Null => json.as_str().unwrap_or_default().into(),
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
    if original.is_empty() || original.ends_with('\n') { rewritten + end } else { rewritten }
}
