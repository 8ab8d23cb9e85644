//! Changes to a YAML file. Whole lines are replaced, so every other line stays as it is.

use std::ops::Range;

use serde_json::Value;

use super::yaml::{Block, named_entries, parse};
use super::{Change, Document, Found, Keys, Syntax, is_launch_key};

const INDENT: usize = 2;

/// Lines, and the text that replaces them.
type Splice = (Range<usize>, String);

/// `None` when the file's layout, or the text of a [`Change::Restore`], is not understood.
pub fn rewrite(document: &Document, changes: &[Change]) -> Option<String> {
    let (original, key) = (document.text(), document.file.host.container[0]);
    let newline = if original.contains("\r\n") { "\r\n" } else { "\n" };
    let style = Style { newline, is_list: document.file.host.syntax == Syntax::YamlList };
    let is_terminated = original.is_empty() || original.ends_with('\n');
    let text = if is_terminated { original.to_owned() } else { format!("{original}{newline}") };
    let text = in_block_form(document, text, style)?;

    let lines: Vec<&str> = text.split_inclusive('\n').collect();
    let outline = Block::outline(&text, &lines)?;
    let container = outline.member(key)?;
    let indent =
        container.children.first().map_or(INDENT, |first| indent(lines[first.lines.start]));
    let mut splices = Vec::new();
    for change in changes {
        let entry =
            |index: &usize| Some((container.children.get(*index)?, &document.entries[*index]));
        splices.push(match change {
            Change::Point(index, launch) => {
                let (block, found) = entry(index)?;
                (block.lines.clone(), style.with_launch(&lines, block, found, launch))
            }
            Change::Restore(index, text) => {
                let (block, found) = entry(index)?;
                let earlier = Found::from_text(&document.file, &found.id, text)?;
                let restored = match earlier.own == found.own && self::indent(text) == indent {
                    true if text.ends_with('\n') => text.clone(),
                    true => format!("{text}{newline}"),
                    false => style.with_launch(&lines, block, found, &earlier.launch),
                };
                (block.lines.clone(), restored)
            }
            Change::Remove(index) => (entry(index)?.0.lines.clone(), String::new()),
            Change::Add(id, keys) => {
                (container.lines.end..container.lines.end, style.entry(&id.name, keys, indent))
            }
        });
    }
    // A key with nothing under it would be null, which is not an empty list to the host.
    let removed = changes.iter().filter(|change| matches!(change, Change::Remove(_))).count();
    if removed == changes.len() && removed == container.children.len() {
        let empty = if style.is_list { "[]" } else { "{}" };
        let first = container.lines.start;
        splices.push((first..first + 1, format!("{key}: {empty}{newline}")));
    }
    let mut changed = spliced(&lines, splices);
    if !is_terminated {
        changed.truncate(changed.trim_end_matches(newline).len());
    }
    (other_settings(&changed, key)? == other_settings(original, key)?).then_some(changed)
}

/// `text` with a container that has one block for each entry. It gets one if it has none, and one
/// between brackets is written out.
fn in_block_form(document: &Document, text: String, style: Style) -> Option<String> {
    let key = document.file.host.container[0];
    let lines: Vec<&str> = text.split_inclusive('\n').collect();
    let outline = Block::outline(&text, &lines);
    let container = outline.as_ref().and_then(|root| root.member(key));
    if container.is_some_and(|container| !container.children.is_empty()) {
        return Some(text);
    }
    let old = container.map_or(lines.len()..lines.len(), |container| container.lines.clone());
    let comment = lines.get(old.start).filter(|_| document.entries.is_empty());
    let comment = comment.and_then(|line| Some(line[line.find(" #")?..].trim_end()));
    let mut block = format!("{key}:{}{}", comment.unwrap_or_default(), style.newline);
    for (name, entry) in named_entries(&document.file, &parse(&text).ok()?)? {
        block += &style.entry(&name, entry.as_object()?, INDENT);
    }
    Some(spliced(&lines, vec![(old, block)]))
}

fn other_settings(text: &str, container: &str) -> Option<Keys> {
    let mut settings = parse(text).ok()?.as_object().cloned().unwrap_or_default();
    settings.remove(container);
    Some(settings)
}

fn spliced(lines: &[&str], mut splices: Vec<Splice>) -> String {
    splices.sort_by_key(|(old, _)| (old.start, old.end));
    let (mut text, mut done) = (String::new(), 0);
    for (old, new) in splices {
        text.extend(lines[done.min(old.start)..old.start].iter().copied());
        text += &new;
        done = old.end;
    }
    text + &lines[done..].concat()
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

#[derive(Clone, Copy)]
struct Style {
    newline: &'static str,
    is_list: bool,
}

impl Style {
    /// A whole entry, whose name or dash is in column `indent`.
    fn entry(self, name: &str, keys: &Keys, indent: usize) -> String {
        let members = self.members(keys, indent + INDENT);
        match self.is_list {
            true => format!("{:indent$}- {}", "", members.trim_start()),
            false => format!("{:indent$}{}:{}{members}", "", plain(name), self.newline),
        }
    }

    /// One line for each key. Its value is JSON, which is YAML too.
    fn members(self, keys: &Keys, column: usize) -> String {
        let line = |(key, value): (&String, &Value)| {
            let value = match value {
                Value::Array(items) => {
                    let items: Vec<String> = items.iter().map(Value::to_string).collect();
                    format!("[{}]", items.join(", "))
                }
                _ => value.to_string(),
            };
            format!("{:column$}{}: {value}{}", "", plain(key), self.newline)
        };
        keys.iter().map(line).collect()
    }

    /// The entry with `launch` where its first launch key was.
    fn with_launch(self, lines: &[&str], block: &Block, found: &Found, launch: &Keys) -> String {
        let start = block.lines.start;
        let is_launch = |member: &&Block| member.key.as_deref().is_some_and(is_launch_key);
        let mut old = block.children.iter().filter(is_launch);
        let Some(first) = old.next() else {
            let keys = found.own.clone().into_iter().chain(launch.clone()).collect();
            return self.entry(&found.id.name, &keys, indent(lines[start]));
        };
        let within = |member: &Block| member.lines.start - start..member.lines.end - start;
        // What is in front of the first key stays, since it may be the dash of a list.
        let front: String = lines[first.lines.start].chars().take(first.column).collect();
        let new = front + self.members(launch, first.column).trim_start();
        let mut splices = vec![(within(first), new)];
        splices.extend(old.map(|member| (within(member), String::new())));
        spliced(&lines[block.lines.clone()], splices)
    }
}

/// A key, quoted unless every YAML parser takes it for the same string.
fn plain(key: &str) -> String {
    let special = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let is_plain = key.starts_with(|c: char| c.is_ascii_alphabetic())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
        && !special.contains(&key.to_ascii_lowercase().as_str());
    if is_plain { key.to_owned() } else { Value::from(key).to_string() }
}
