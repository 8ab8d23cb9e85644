//! Makes text from servers, models and project files safe to show in a terminal.

use std::borrow::Cow;
use std::fmt::Write;

/// True for what a terminal would obey, and for what reorders or hides the text around it.
fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{e0000}'..='\u{e007f}')
}

fn replace(text: &str, kept: fn(char) -> bool, spell: fn(&mut String, char)) -> Cow<'_, str> {
    let replaced = |c| is_unsafe(c) && !kept(c);
    let Some(first) = text.find(replaced) else { return Cow::Borrowed(text) };
    let mut out = String::with_capacity(text.len() + 8);
    out.push_str(&text[..first]);
    for c in text[first..].chars() {
        if replaced(c) { spell(&mut out, c) } else { out.push(c) }
    }
    Cow::Owned(out)
}

fn spell_out(out: &mut String, c: char) {
    let _ = match c {
        '\n' | '\r' | '\t' => write!(out, "{}", c.escape_default()),
        '\0'..='\x7f' => write!(out, "\\x{:02x}", c as u32),
        _ => write!(out, "{}", c.escape_unicode()),
    };
}

/// For a name or a table cell: line breaks are spelled out too.
pub fn line(text: &str) -> Cow<'_, str> {
    replace(text, |_| false, spell_out)
}

/// For prose: keeps line breaks and tabs, and reads CRLF as a line break.
pub fn block(text: &str) -> Cow<'_, str> {
    let kept = |c| matches!(c, '\n' | '\t');
    if text.contains("\r\n") {
        return Cow::Owned(replace(&text.replace("\r\n", "\n"), kept, spell_out).into_owned());
    }
    replace(text, kept, spell_out)
}

/// For JSON text, whose value stays the same.
pub fn json(text: &str) -> Cow<'_, str> {
    replace(
        text,
        |c| matches!(c, '\n' | '\t'),
        |out, c| {
            // A raw carriage return can only be space between tokens.
            if c != '\r' {
                for unit in c.encode_utf16(&mut [0; 2]) {
                    let _ = write!(out, "\\u{unit:04x}");
                }
            }
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sequences_are_spelled_out() {
        assert_eq!(line("a\x1b[2J\n\u{9b}\u{202e}日本"), r"a\x1b[2J\n\u{9b}\u{202e}日本");
        assert_eq!(block("a\r\n\tb\rc\x07"), "a\n\tb\\rc\\x07");
    }

    #[test]
    fn json_keeps_its_value() {
        let text = "[\r\n\"\u{9b}\x7f\u{e0041}\"]";
        let escaped = json(text);
        assert!(escaped.is_ascii());
        let parse = |text| serde_json::from_str::<serde_json::Value>(text).unwrap();
        assert_eq!(parse(&escaped), parse(text));
    }
}
