//! Finding the entries of a YAML file, and the lines that each is written on.

use std::ops::Range;

use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Parser, StructureStyle};

use super::{EntryId, Found, HostFile, Syntax, check_count};
use crate::error::{Kind, Location, Result};
use crate::settings::paste_hint;

/// Fails with the line of the fault. The parser's own message may quote a credential.
pub fn parse(text: &str) -> Result<Value, u32> {
    let options = serde_saphyr::options! { strict_booleans: true };
    serde_saphyr::from_str_with_options::<Option<Value>>(text, options)
        .map(Option::unwrap_or_default)
        .map_err(|error| error.location().map_or(0, |at| at.line() as u32))
}

/// The value in the lines of one entry, which are a map or a list with one member.
pub fn entry_value(text: &str) -> Option<Value> {
    match parse(text).ok()? {
        Value::Object(members) => members.into_iter().next().map(|(_, entry)| entry),
        Value::Array(items) => items.into_iter().next(),
        _ => None,
    }
}

/// The entries in a file's value, each with its name. `None` when the container is of another type.
pub fn named_entries(file: &HostFile, root: &Value) -> Option<Vec<(String, Value)>> {
    let named = |entry: &Value| {
        let name = entry.get("name").or(entry.get("uses")).and_then(Value::as_str);
        (name.unwrap_or_default().to_owned(), entry.clone())
    };
    match (&root[file.host.container[0]], file.host.syntax) {
        (Value::Null, _) if root.is_object() || root.is_null() => Some(Vec::new()),
        (Value::Object(members), Syntax::YamlMap) => Some(members.clone().into_iter().collect()),
        (Value::Array(items), Syntax::YamlList) => Some(items.iter().map(named).collect()),
        _ => None,
    }
}

pub fn entries(file: &HostFile, text: &str) -> Result<Vec<Found>> {
    let key = file.host.container[0];
    let at = |line: u32| Location { line, column: line.min(1), ..Location::whole(&file.path) };
    // The parser counts these as line ends, and the editor does not.
    if text.split("\r\n").any(|part| part.contains('\r')) {
        let error = Kind::InvalidSettings.error("a line ends in a carriage return alone").at(at(0));
        return Err(error.hint("save the file with LF or CRLF line ends"));
    }
    let root = parse(text).map_err(|line| {
        let faulty = text.lines().nth((line as usize).saturating_sub(1)).unwrap_or_default();
        let hint = match faulty.trim_start_matches(' ').starts_with('\t') {
            true => "indent with spaces: YAML allows no tabs there",
            false => "check this line's indentation, quotes and brackets",
        };
        let hint = paste_hint(text, line).unwrap_or(hint);
        Kind::InvalidSettings.error("the YAML is not valid").at(at(line)).hint(hint)
    })?;
    let entries = named_entries(file, &root).ok_or_else(|| {
        let form = if file.host.syntax == Syntax::YamlList { "a list" } else { "a map" };
        Kind::InvalidSettings.error(format!("`{key}` must be {form}")).at(at(0))
    })?;
    check_count(&file.path, entries.len())?;

    let lines: Vec<&str> = text.split_inclusive('\n').collect();
    let outline = Block::outline(text, &lines);
    let container = outline.as_ref().and_then(|root| root.member(key));
    let blocks = container.map_or(&[][..], |container| &container.children);
    let has_blocks = blocks.len() == entries.len();
    let read = |(index, (name, value)): (usize, (String, Value))| {
        let block = blocks.get(index).filter(|_| has_blocks);
        let line = block.or(container).map_or(0, |block| block.lines.start + 1);
        let written = block.map(|block| lines[block.lines.clone()].concat());
        // Lines that mean something else alone, as an alias does, are no use to an undo.
        let written = written.filter(|text| entry_value(text).as_ref() == Some(&value));
        let text = written.unwrap_or_else(|| match file.host.syntax {
            Syntax::YamlList => format!("- {value}\n"),
            _ => format!("{}: {value}\n", Value::from(&*name)),
        });
        Found::new(EntryId::global(&name), at(line as u32), text, value)
    };
    Ok(entries.into_iter().enumerate().map(read).collect())
}

/// A member of a map or an item of a list, as a run of whole lines.
pub struct Block {
    /// `None` for an item of a list.
    pub key: Option<String>,
    /// Counted from 0, without the comments and blank lines at the end.
    pub lines: Range<usize>,
    /// The column of its key, or of its value if it is an item of a list.
    pub column: usize,
    /// Empty for a scalar, and for what is written between brackets.
    pub children: Vec<Block>,
}

/// A map or list whose end has not been reached yet.
struct Open {
    block: Block,
    is_map: bool,
    is_bracketed: bool,
    /// The key whose value comes next.
    pending: Option<Block>,
}

impl Block {
    /// The first document of `text`, which must be valid and is therefore not deeply nested.
    pub fn outline(text: &str, lines: &[&str]) -> Option<Self> {
        let mut open: Vec<Open> = Vec::new();
        for event in Parser::new_from_str(text) {
            let (event, span) = event.ok()?;
            let line = span.start.line().saturating_sub(1);
            let block =
                Self { key: None, lines: line..line, column: span.start.col(), children: vec![] };
            let complete = match &event {
                Event::MappingStart { style, .. } | Event::SequenceStart { style, .. } => {
                    let is_map = matches!(event, Event::MappingStart { .. });
                    let is_bracketed = matches!(style, StructureStyle::Flow);
                    open.push(Open { block, is_map, is_bracketed, pending: None });
                    continue;
                }
                Event::MappingEnd { .. } | Event::SequenceEnd { .. } => open.pop()?.block,
                Event::Scalar { value, .. } => Self { key: Some(value.to_string()), ..block },
                Event::Alias { .. } => block,
                _ => continue,
            };
            let Some(parent) = open.last_mut() else {
                let mut root = complete;
                root.extend_to(lines.len(), lines);
                return Some(root);
            };
            let children = &mut parent.block.children;
            match parent.pending.take() {
                _ if parent.is_bracketed => {}
                Some(key) => children.push(Self { children: complete.children, ..key }),
                None if parent.is_map => parent.pending = Some(complete),
                None => {
                    // The dash may stand on a line above the item's value.
                    let has_dash = |line: &usize| {
                        lines.get(*line).is_some_and(|line| line.trim_start().starts_with('-'))
                    };
                    let start = (0..=complete.lines.start).rfind(has_dash)?;
                    children.push(Self { key: None, lines: start..start, ..complete });
                }
            }
        }
        None
    }

    /// Sets the end of this block and of those in it, given the line on which the next one starts.
    fn extend_to(&mut self, next: usize, lines: &[&str]) {
        let has_content = |line: &usize| {
            let line = lines[*line].trim();
            !line.is_empty() && !line.starts_with('#') && line != "..."
        };
        let last = (self.lines.start..next).rfind(has_content);
        self.lines.end = last.map_or(self.lines.start, |last| last + 1);
        let mut next = self.lines.end;
        for child in self.children.iter_mut().rev() {
            child.extend_to(next, lines);
            next = child.lines.start;
        }
    }

    pub fn member(&self, key: &str) -> Option<&Self> {
        self.children.iter().find(|child| child.key.as_deref() == Some(key))
    }
}
