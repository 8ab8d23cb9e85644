//! Changing a settings file without disturbing the rest of it.

use std::path::{Path, PathBuf};

use encoding_rs::{UTF_16BE, UTF_16LE};
use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstObjectProp, CstRootNode};

use crate::error::{Kind, Location, Result};
use crate::settings::parse::document::{Node, SYNTAX, Value};
use crate::settings::parse::fields::Keys;
use crate::settings::parse::source::server_members;
use crate::settings::parse::text::{Text, read_text};
use crate::settings::parse::{Action, Switch, entry, permissions, source};
use crate::store::private;

/// A JSON file that is being edited. Comments, layout, line ends and encoding are kept.
pub struct Draft {
    path: PathBuf,
    limit: u64,
    original: Option<Text>,
    /// The text as it was opened.
    node: Node,
    tree: CstRootNode,
    root: CstObject,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Saved {
    Written,
    Unchanged,
    /// Another program wrote the file after it was opened. Nothing was saved: start over.
    Overtaken,
}

impl Draft {
    /// A missing file is an empty one. A file that does not parse cannot be opened. Blocks.
    pub fn open(path: &Path, limit: u64) -> Result<Self> {
        let original = read_text(path, limit)?;
        let text = original.as_ref().map_or("", |original| &original.text);
        let node = Node::parse(path, text)?;
        let tree = parse_tree(text).map_err(|error| error.at(Location::whole(path)))?;
        let root = tree
            .object_value_or_create()
            .ok_or_else(|| node.mismatch("a settings file", "an object"))?;
        Ok(Self { path: path.to_owned(), limit, original, node, tree, root })
    }

    pub fn original(&self) -> Option<&str> {
        self.original.as_ref().map(|original| original.text.as_str())
    }

    pub fn text(&self) -> String {
        self.tree.to_string()
    }

    /// Replaces the file atomically. Blocks.
    pub fn save(&self) -> Result<Saved> {
        let text = self.text();
        let was_empty = self.node.members().is_empty();
        if self.original() == Some(&text) || was_empty && self.root.properties().is_empty() {
            return Ok(Saved::Unchanged);
        }
        Node::parse(&self.path, &text)?;
        replace_text(&self.path, self.original.as_ref(), &text, self.limit)
    }

    /// The objects that hold the file's entries, in whichever layout it uses.
    fn containers(&self) -> Vec<CstObject> {
        let named = ["mcpServers", "servers"].map(|key| find(&self.root, &source::KEYS, key));
        let named: Vec<_> =
            named.into_iter().flatten().filter_map(|key| key.object_value()).collect();
        let is_flat = || server_members(&self.node).is_ok_and(|members| !members.is_empty());
        if named.is_empty() && is_flat() { vec![self.root.clone()] } else { named }
    }

    fn entries(&self, name: &str) -> Vec<CstObjectProp> {
        let properties = self.containers().into_iter().flat_map(|container| container.properties());
        properties.filter(|property| property.decoded_name().as_deref() == Some(name)).collect()
    }

    pub fn add_server(&self, name: &str, entry: &Node) -> Result<()> {
        let container = self.containers().into_iter().next();
        let is_flat =
            container.as_ref().is_some_and(|found| found.parent().is_some_and(|p| p.is_root()));
        if is_flat && source::KEYS.meaning(name).is_some() {
            let error =
                self.node.at.error(format!("`{name}` would be read as a setting, not as a server"));
            return Err(
                error.hint("move this file's entries into `mcpServers`, or pick another name")
            );
        }
        let container = container.unwrap_or_else(|| {
            find_or_add(&self.root, &source::KEYS, "mcpServers").object_value_or_set()
        });
        container.append(name, input(entry));
        Ok(())
    }

    /// Keeps the entry's place in the file, and the comments around it.
    pub fn replace_server(&self, name: &str, entry: &Node) {
        let mut written = self.entries(name).into_iter();
        written.next().inspect(|first| first.set_value(input(entry)));
        written.for_each(CstObjectProp::remove);
    }

    pub fn remove_server(&self, name: &str) {
        self.entries(name).into_iter().for_each(CstObjectProp::remove);
    }

    /// Uses the key that the entry has already, be it `enabled` or `disabled`.
    pub fn switch_server(&self, name: &str, state: Switch) -> Result<()> {
        let on = state == Switch::On;
        for entry in self.entries(name) {
            let not_object =
                || self.node.at.error(format!("the entry of server `{name}` is not an object"));
            let entry = entry.object_value().ok_or_else(not_object)?;
            let [enabled, disabled] =
                ["enabled", "disabled"].map(|key| find(&entry, &entry::KEYS, key));
            if enabled.is_none() && disabled.is_none() && !on {
                entry.append("enabled", false.into());
            }
            enabled.inspect(|key| key.set_value(on.into()));
            disabled.inspect(|key| key.set_value((!on).into()));
        }
        Ok(())
    }

    pub fn set_server_flag(&self, name: &str, key: &str) {
        for entry in self.entries(name).iter().filter_map(CstObjectProp::object_value) {
            find_or_add(&entry, &entry::KEYS, key).set_value(true.into());
        }
    }

    /// Puts `name` in the top-level list `key`, or takes it out.
    pub fn switch_name(&self, key: &str, name: &str, state: Switch) {
        match (find(&self.root, &source::KEYS, key), state) {
            (None, Switch::Off) => {}
            _ => switch_in(&find_or_add(&self.root, &source::KEYS, key), name, state),
        }
    }

    /// Adds a permission rule, or takes it out.
    pub fn switch_rule(&self, action: Action, glob: &str, state: Switch) {
        let rules = find_or_add(&self.root, &source::KEYS, "permissions").object_value_or_set();
        switch_in(&find_or_add(&rules, &permissions::KEYS, action.as_str()), glob, state);
    }

    pub fn set_text(&self, key: &str, text: &str) {
        find_or_add(&self.root, &source::KEYS, key).set_value(text.into());
    }
}

/// Replaces a file atomically and in its own encoding, if it still holds `original`. Blocks.
pub fn replace_text(path: &Path, original: Option<&Text>, text: &str, limit: u64) -> Result<Saved> {
    let marked = || std::iter::once(0xfeff).chain(text.encode_utf16());
    let bytes: Vec<u8> = match original.and_then(|original| original.mark) {
        None => text.into(),
        Some(encoding) if encoding == UTF_16LE => marked().flat_map(u16::to_le_bytes).collect(),
        Some(encoding) if encoding == UTF_16BE => marked().flat_map(u16::to_be_bytes).collect(),
        Some(_) => format!("\u{feff}{text}").into(),
    };
    if bytes.len() as u64 > limit {
        let message = format!("the edit would take the file over the limit of {} MiB", limit >> 20);
        return Err(Kind::LimitExceeded.error(message).at(Location::whole(path)));
    }
    let is_unchanged = || Ok(read_text(path, limit)?.as_ref() == original);
    let is_written = private::replace_if(path, &bytes, is_unchanged)?;
    Ok(if is_written { Saved::Written } else { Saved::Overtaken })
}

/// JSON with comments as a tree that can be edited, and that prints with its layout kept.
pub fn parse_tree(text: &str) -> Result<CstRootNode> {
    CstRootNode::parse(text, &SYNTAX)
        .map_err(|error| Kind::InvalidSettings.error(error.kind().to_string()))
}

/// The property that means `key`, however it is spelled.
fn find(object: &CstObject, keys: &Keys, key: &str) -> Option<CstObjectProp> {
    let means_key = |name: String| keys.meaning(&name) == Some(key);
    object.properties().into_iter().find(|property| property.decoded_name().is_some_and(means_key))
}

fn find_or_add(object: &CstObject, keys: &Keys, key: &str) -> CstObjectProp {
    find(object, keys, key).unwrap_or_else(|| object.append(key, CstInputValue::Null))
}

/// `names` is one name, a list of names, or an object that maps them to true or false.
fn switch_in(names: &CstObjectProp, name: &str, state: Switch) {
    if let Some(map) = names.object_value() {
        match map.get(name) {
            Some(flag) => flag.set_value((state == Switch::On).into()),
            None if state == Switch::On => drop(map.append(name, true.into())),
            None => {}
        }
        return;
    }
    if let Some(alone) = names.value().and_then(|value| value.as_string_lit()?.decoded_value().ok())
    {
        names.set_value(CstInputValue::Array(vec![alone.into()]));
    }
    let list = names.array_value_or_set();
    let is_name = |item: &CstNode| {
        item.as_string_lit()
            .is_some_and(|text| text.decoded_value().is_ok_and(|text| text.trim() == name))
    };
    let found: Vec<CstNode> = list.elements().into_iter().filter(is_name).collect();
    match state {
        Switch::On if found.is_empty() => drop(list.append(name.into())),
        Switch::On => {}
        Switch::Off => found.into_iter().for_each(CstNode::remove),
    }
}

/// A value as the tree takes it.
pub fn input(node: &Node) -> CstInputValue {
    match &node.value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.clone()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::List(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(members) => CstInputValue::Object(
            members.iter().map(|member| (member.name.clone(), input(&member.node))).collect(),
        ),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::settings::{MAX_FILE, Spot, seeded};

    fn entry(command: &str) -> Node {
        Node::from_json(&json!({ "command": command }), &Spot::of(Path::new("")))
    }

    #[test]
    fn another_programs_save_is_not_overwritten() {
        let scratch = tempfile::tempdir().unwrap();
        let path = scratch.path().join("settings.json");
        let draft = Draft::open(&path, MAX_FILE).unwrap();
        draft.add_server("ours", &entry("x")).unwrap();
        fs::write(&path, "// theirs").unwrap();
        assert_eq!(draft.save(), Ok(Saved::Overtaken));
        assert_eq!(fs::read_to_string(&path).unwrap(), "// theirs");
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn an_edit_changes_its_entry_and_keeps_every_comment(
            gaps in prop::collection::vec("(| |\t|\n|\r\n|/\\* note \\*/|// note\n){0,2}", 14),
            comma in ",?",
            name in r#"[c-f"\\./ é]{1,6}"#,
            command in r#"[a"\\\n\x01é]{1,6}"#,
        ) {
            let tokens = ["", "{", "\"mcpServers\"", ":", "{", "\"a\"", ":{", "\"command\":\"x\"", "}", ",", "\"b\":{}", &comma, "}", "}"];
            let text: String = tokens.iter().zip(&gaps).flat_map(|(token, gap)| [*token, gap]).collect();
            let scratch = tempfile::tempdir().unwrap();
            let path = scratch.path().join("settings.json");
            fs::write(&path, &text).unwrap();

            let draft = Draft::open(&path, MAX_FILE).unwrap();
            draft.add_server(&name, &entry(&command)).unwrap();
            draft.switch_server("a", Switch::Off).unwrap();
            draft.switch_rule(Action::Allow, "a.b", Switch::On);
            prop_assert_eq!(draft.text().matches("note").count(), text.matches("note").count());
            draft.remove_server("b");
            let saved: serde_json::Value = jsonc_parser::parse_to_serde_value(&draft.text(), &SYNTAX).unwrap();
            let servers = json!({"a": {"command": "x", "enabled": false}, name: {"command": command}});
            prop_assert_eq!(saved, json!({"mcpServers": servers, "permissions": {"allow": ["a.b"]}}));
        }
    }
}
