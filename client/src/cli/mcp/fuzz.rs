//! What must hold for any arguments on the command line. `tests/fuzz` searches for some that break it.

use super::arguments;
use crate::json::{self, JsonRef};

/// The first line is `--args`, and the others are words. What is accepted is one JSON object with
/// the last value of each `key:=json`, and indenting it changes no token.
pub fn words(text: &str) {
    // These would read a file.
    if text.contains('@') || text.starts_with('-') {
        return;
    }
    let mut lines = text.lines().map(str::to_owned);
    let (args, words) = (lines.next().filter(|args| !args.is_empty()), Vec::from_iter(lines));
    drop(arguments::for_prompt(&words));
    let Ok(given) = arguments::for_tool(args, &words) else { return };
    if given.json.is_empty() {
        return;
    }
    let object = JsonRef::parse(given.json.as_bytes()).expect("valid JSON");
    assert!(object.is_object());
    if let Some((name, value)) = words.last().and_then(|word| word.split_once('='))
        && let Some(name) = name.strip_suffix(':')
    {
        assert_eq!(object.get(name).map(JsonRef::as_str), Some(value.trim_ascii()));
    }
    let tokens = |text: &str| text.replace(|c: char| c.is_ascii_whitespace(), "");
    assert_eq!(tokens(&json::pretty(given.json.as_bytes())), tokens(&given.json));
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_seed_holds() {
        let seeds = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fuzz/seeds/words");
        for seed in fs_err::read_dir(seeds).unwrap() {
            super::words(&String::from_utf8_lossy(&fs_err::read(seed.unwrap().path()).unwrap()));
        }
    }
}
