//! Changes to a JSON file, made with the editor that Clarvis's own settings use.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use jsonc_parser::cst::{CstInputValue, CstObject, CstObjectProp};
use serde_json::Value;

use super::json::{object, span_in, strict};
use super::{Change, Document, Found, Keys, is_launch_key};
use crate::secret::random_id;
use crate::settings::edit::{input, parse_tree};
use crate::settings::{Member, Node, Spot};

/// `None` when the file, or the text of a [`Change::Restore`], is not what it should be.
pub fn rewrite(document: &Document, changes: &[Change]) -> Option<String> {
    let located: Vec<(Vec<String>, &str)> =
        changes.iter().map(|change| locate(document, change)).collect();
    let mut verbatim = Verbatim { marker: random_id(), texts: Vec::new() };
    let containers: HashSet<&[String]> = located.iter().map(|(keys, _)| &keys[..]).collect();
    let tree =
        parse_tree(&verbatim.set_aside(document.text(), &Vec::from_iter(containers))).ok()?;
    let root = tree.object_value_or_create()?;

    let mut opened: HashMap<&[String], Container> = HashMap::new();
    for (change, (keys, name)) in changes.iter().zip(&located) {
        let container = opened.entry(keys).or_insert_with(|| Container::open(&root, keys));
        let written = container.entries.get(*name);
        match change {
            Change::Point(_, launch) => {
                set_launch(&written?.last()?.object_value()?, node(launch).members())
            }
            Change::Restore(index, text) => {
                let (now, entry) = (&document.entries[*index], written?.last()?);
                if Found::from_text(&document.file, &now.id, text)?.own == now.own {
                    entry.set_value(CstInputValue::String(verbatim.placeholder(text)));
                } else {
                    let mut launch = Node::parse("".as_ref(), text).ok()?.members().to_vec();
                    launch.retain(|member| is_launch_key(&member.name));
                    set_launch(&entry.object_value()?, &launch);
                }
            }
            Change::Remove(_) => {
                container.entries.remove(*name)?.into_iter().for_each(CstObjectProp::remove)
            }
            Change::Add(_, entry) => drop(container.object.append(name, input(&node(entry)))),
        }
    }
    verbatim.put_back(&tree.to_string())
}

/// The keys that lead to the object with the entry, and the entry's name.
fn locate<'a>(document: &'a Document, change: &'a Change) -> (Vec<String>, &'a str) {
    match change {
        Change::Point(index, _) | Change::Restore(index, _) | Change::Remove(index) => {
            let found = &document.entries[*index];
            (found.container.clone(), &found.id.name)
        }
        Change::Add(id, _) => {
            let above = id.project.iter().flat_map(|directory| ["projects", directory]);
            let keys = above.chain(document.file.host.container.iter().copied());
            (keys.map(str::to_owned).collect(), &id.name)
        }
    }
}

struct Container {
    object: CstObject,
    /// A name may be written several times, and the last one counts.
    entries: HashMap<String, Vec<CstObjectProp>>,
}

impl Container {
    /// Creates the objects on the way that are missing.
    fn open(root: &CstObject, keys: &[String]) -> Self {
        let object = keys.iter().fold(root.clone(), |outer, key| {
            let is_key = |member: &CstObjectProp| member.decoded_name().as_ref() == Some(key);
            match outer.properties().into_iter().rfind(is_key) {
                Some(member) => member.object_value_or_set(),
                None => outer.object_value_or_set(key),
            }
        });
        let mut entries: HashMap<String, Vec<CstObjectProp>> = HashMap::new();
        for entry in object.properties() {
            entries.entry(entry.decoded_name().unwrap_or_default()).or_default().push(entry);
        }
        Self { object, entries }
    }
}

fn node(keys: &Keys) -> Node {
    Node::from_json(&Value::Object(keys.clone()), &Spot::of("".as_ref()))
}

/// A key that the entry has already keeps its place and its comments.
fn set_launch(entry: &CstObject, launch: &[Member]) {
    let mut next = 0;
    for member in launch {
        let value = input(&member.node);
        let property = match entry.get(&member.name) {
            Some(property) => {
                property.set_value(value);
                property
            }
            None => entry.insert(next, &member.name, value),
        };
        next = property.property_index() + 1;
    }
    for property in entry.properties() {
        let name = property.decoded_name().unwrap_or_default();
        if is_launch_key(&name) && !launch.iter().any(|member| member.name == name) {
            property.remove();
        }
    }
}

/// Pieces of JSON text that must come out exactly as they are. While the editor works, a short
/// string stands in for each, so that it builds no tree of Claude Code's history.
struct Verbatim<'a> {
    marker: String,
    texts: Vec<&'a str>,
}

impl<'a> Verbatim<'a> {
    fn placeholder(&mut self, text: &'a str) -> String {
        self.texts.push(text);
        format!("{}{}", self.marker, self.texts.len() - 1)
    }

    /// `text` with placeholders for the values that are not on the way to one of `containers`.
    fn set_aside(&mut self, text: &'a str, containers: &[&[String]]) -> String {
        let (strict, mut spans) = (strict(text), Vec::new());
        unrelated(&strict, &strict, containers, &mut spans);
        spans.sort_by_key(|span| span.start);
        let (mut outline, mut done) = (String::new(), 0);
        for span in spans {
            let placeholder = self.placeholder(&text[span.clone()]);
            outline.extend([&text[done..span.start], "\"", &placeholder, "\""]);
            done = span.end;
        }
        outline + &text[done..]
    }

    fn put_back(&self, outline: &str) -> Option<String> {
        let opening = format!("\"{}", self.marker);
        let mut pieces = outline.split(&opening);
        let mut text = pieces.next()?.to_owned();
        for piece in pieces {
            let (index, rest) = piece.split_once('"')?;
            text.extend([*self.texts.get(index.parse::<usize>().ok()?)?, rest]);
        }
        Some(text)
    }
}

/// Collects the spans in `whole` of the values in the object `part` that lead to no container.
fn unrelated(whole: &str, part: &str, containers: &[&[String]], spans: &mut Vec<Range<usize>>) {
    let mut below: HashMap<&String, Vec<&[String]>> = HashMap::new();
    for keys in containers {
        let Some((first, rest)) = keys.split_first() else { return };
        below.entry(first).or_default().push(rest);
    }
    for (key, value) in object(part).unwrap_or_default() {
        match below.get(&key) {
            Some(containers) => unrelated(whole, value.get(), containers, spans),
            None => spans.push(span_in(whole, value)),
        }
    }
}
