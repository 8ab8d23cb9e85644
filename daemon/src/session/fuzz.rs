//! Properties of typed arguments and of names.

use std::collections::{BTreeSet, HashSet};

use super::pipeline::{typing, validation};
use super::toolbox::names;
use crate::json::{Json, Members};
use crate::mcp::catalog::CatalogEntry;

/// The first line is a schema, and the others are `key=value`. They always make one valid object
/// with every key, and checking that ends.
pub fn arguments(text: &str) {
    let mut lines = text.lines();
    let Ok(input) = Json::new(lines.next().unwrap_or_default().to_owned()) else { return };
    let tool =
        CatalogEntry::new("tool".into(), Members::default().with("inputSchema", input).to_json());
    let pairs = lines.filter_map(|line| line.split_once('='));
    let texts: Vec<_> = pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    let schema = validation::input_schema(&tool);
    let merged = typing::merge(&schema, &Json::EMPTY_OBJECT, &texts);
    let members = Members::scan(&merged.clone().into_bytes()).expect("an object");
    assert!(texts.iter().all(|(name, _)| members.get(name).is_some()));
    drop(validation::check("server.tool", &tool, &schema, &merged));
}

/// Each line is a server, a space and a tool. Their names are valid, distinct, and the same in any
/// order.
pub fn identities(text: &str) {
    let set: BTreeSet<_> = text.lines().filter_map(|line| line.split_once(' ')).collect();
    let (forward, backward) = (Vec::from_iter(set.clone()), Vec::from_iter(set.into_iter().rev()));
    for name_all in [names::model_names, names::qualified_names] {
        let (names, mut seen) = (name_all(&forward), HashSet::new());
        for name in &names {
            let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
            assert!((1..=64).contains(&name.len()) && name.chars().all(is_allowed), "{name}");
            assert!(!name.starts_with(names::RESERVED_PREFIX), "{name}");
            assert!(seen.insert(name.to_lowercase()), "{name} is given twice");
        }
        assert!(names.iter().eq(name_all(&backward).iter().rev()));
    }
}
