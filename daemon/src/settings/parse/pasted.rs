//! Syntax errors that come of pasting, and are alike in JSON, TOML and YAML.

/// What to do about a syntax error at `line` of `text`, counted from 1, if a paste explains it.
pub fn paste_hint(text: &str, line: u32) -> Option<&'static str> {
    let has_line = |start| text.lines().any(|line| line.starts_with(start));
    // A parser may notice a fault only on the next line.
    let near = || text.lines().take(line as usize).skip((line as usize).saturating_sub(2));
    if has_line("<<<<<<<") {
        Some("resolve the merge conflict")
    } else if has_line("```") {
        Some("remove the lines of backticks around the text")
    } else if near().any(|line| line.contains('\u{a0}')) {
        Some("replace the no-break space, on this line or the one above, with a plain space")
    } else {
        None
    }
}
