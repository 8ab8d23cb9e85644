//! Modules import only downward, so that the daemon has no cycles.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

/// Top to bottom. A module may use only those that come after it.
const LAYERS: &[&str] = &[
    "fuzz",
    "lifecycle",
    "rpc",
    "doctor",
    "bridge",
    "hosts",
    "plugins",
    "registry",
    "run",
    "session",
    "activity",
    "provider",
    "tokens",
    "pool",
    "packages",
    "mcp",
    "oauth",
    "sample",
    "process",
    "launch",
    "settings",
    "trust",
    "settings_parse",
    "net",
    "store",
    "home",
    "platform",
    "events",
    "frontend",
    "work",
    "secret",
    "env",
    "error",
    "digest",
];

/// Every source file, with the top-level module that it belongs to.
fn sources() -> Vec<(String, PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut pending, mut found) = (vec![root.clone()], Vec::new());
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.ends_with("tests.rs") {
            // A module's tests may drive it from above.
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let top = path.strip_prefix(&root).unwrap().iter().next().unwrap().to_string_lossy();
            // Trust reads what was parsed, and the rest of `settings` builds on trust.
            let is_parse = path.starts_with(root.join("settings").join("parse"));
            let module =
                if is_parse { "settings_parse" } else { top.trim_end_matches(".rs") }.to_owned();
            let text =
                fs::read_to_string(&path).unwrap().replace("settings::parse", "settings_parse");
            let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
            found.push((module, path.clone(), code.collect::<Vec<_>>().join("\n")));
        }
    }
    found.retain(|(module, ..)| module != "lib" && module != "main");
    found
}

/// The top-level modules named by `crate::a::b` and by `crate::{a::{b, c}, d}`.
fn imports(code: &str) -> Vec<&str> {
    let token = Regex::new(r"\w+|::|[{},]").unwrap();
    let mut modules = Vec::new();
    for (start, prefix) in code.match_indices("crate::") {
        let (mut depth, mut previous) = (0, "");
        for token in token.find_iter(&code[start + prefix.len()..]).map(|found| found.as_str()) {
            match token {
                "{" => depth += 1,
                "}" => depth -= 1,
                _ if depth == 0 || (depth == 1 && matches!(previous, "{" | ",")) => {
                    modules.push(token);
                }
                _ => {}
            }
            if depth == 0 {
                break;
            }
            previous = token;
        }
    }
    modules
}

#[test]
fn both_forms_of_import_are_seen() {
    let code = "use crate::{a::{b, c}, d, e::f};\nfn g() { crate::h::i(j, k) }";
    assert_eq!(imports(code), ["a", "d", "e", "h"]);
}

#[test]
fn modules_import_only_downward() {
    let level = |module: &str| LAYERS.iter().position(|layer| *layer == module);
    let mut upward = Vec::new();
    for (module, path, code) in sources() {
        let own = level(&module).unwrap_or_else(|| panic!("give `{module}` a place in LAYERS"));
        for import in imports(&code) {
            if level(import).is_some_and(|other| other < own) {
                upward.push(format!("{} uses {import}", path.display()));
            }
        }
    }
    assert!(upward.is_empty(), "{upward:#?}");
}

#[test]
fn wire_types_stop_at_the_edge() {
    let wire = Regex::new(r"\bv1::").unwrap();
    let mut leaks = sources();
    leaks.retain(|(module, _, code)| module != "rpc" && wire.is_match(code));
    let paths: Vec<_> = leaks.iter().map(|(_, path, _)| path).collect();
    assert!(paths.is_empty(), "protobuf types outside rpc/: {paths:#?}");
}
