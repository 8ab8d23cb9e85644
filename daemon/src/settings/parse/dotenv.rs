//! An entry's `envFile`.
//!
//! The dotenv crates substitute `$NAME` from the process's own environment, which would hand the
//! daemon's variables to a server and garble a password with a `$` in it. Here, as in the editors
//! that introduced `envFile`, values are literal.

use std::collections::BTreeMap;
use std::path::Path;

use crate::error::{Error, Kind, Location, Result};

pub type Variables = BTreeMap<String, String>;

/// A name that is given twice has its last value. Errors never quote the file.
pub fn parse(file: &Path, text: &str) -> Result<Variables> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let mut variables = Variables::new();
    let mut rest = text.as_str();
    loop {
        rest = rest.trim_start();
        if rest.is_empty() {
            return Ok(variables);
        }
        let offset = text.len() - rest.len();
        let fail = |message: &str, hint: &str| -> Error {
            let line = text[..offset].matches('\n').count() as u32 + 1;
            let location = Location { file: file.to_owned(), line, column: 1 };
            Kind::InvalidSettings.error(format!("`envFile` {message}")).at(location).hint(hint)
        };
        let (line, after) = rest.split_once('\n').unwrap_or((rest, ""));
        if line.starts_with('#') {
            rest = after;
            continue;
        }
        let name = line.split_once('=').map(|(name, _)| name).unwrap_or_default();
        let value = rest.get(name.len() + 1..).unwrap_or_default();
        let name = name.trim_end();
        let exported = name.strip_prefix("export").filter(|rest| rest.starts_with([' ', '\t']));
        let name = exported.unwrap_or(name).trim_start();
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
        {
            return Err(fail("has a line that is not NAME=value", "start a comment with #"));
        }
        let (value, after) = split_value(value).ok_or_else(|| {
            fail(
                "has a value with unbalanced quotes",
                "put one pair of quotes around the whole value",
            )
        })?;
        variables.insert(name.to_owned(), value);
        rest = after;
    }
}

/// The value that `text` starts with, and what follows its last line.
fn split_value(text: &str) -> Option<(String, &str)> {
    let trimmed = text.trim_start_matches(|c: char| c != '\n' && c.is_whitespace());
    let Some(quote) = trimmed.chars().next().filter(|c| "\"'`".contains(*c)) else {
        let (line, after) = text.split_once('\n').unwrap_or((text, ""));
        // `a#b` is a value and `a #b` has a comment.
        let comment = line.match_indices('#').find(|(at, _)| line[..*at].ends_with([' ', '\t']));
        return Some((line[..comment.map_or(line.len(), |(at, _)| at)].trim().to_owned(), after));
    };
    let mut value = String::new();
    let mut characters = trimmed[1..].chars();
    loop {
        match characters.next()? {
            character if character == quote => break,
            // Other backslashes stay, as in a Windows path.
            '\\' if quote == '"' && characters.as_str().starts_with(['n', '"', '\\']) => {
                value.extend(characters.next().map(|c| if c == 'n' { '\n' } else { c }));
            }
            character => value.push(character),
        }
    }
    let (tail, after) = characters.as_str().split_once('\n').unwrap_or((characters.as_str(), ""));
    (tail.trim().is_empty() || tail.trim_start().starts_with('#')).then_some((value, after))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::settings::parse::seeded;

    #[test]
    fn values_as_people_write_them() {
        for (line, expected) in [
            ("A=plain", "plain"),
            ("export A = two words  # why\r\n", "two words"),
            ("# first\n\n  A=a#b$HOME=", "a#b$HOME="),
            ("A=\nB=other", ""),
            ("A= # nothing", ""),
            (r"A=C:\new\table", r"C:\new\table"),
            (r#"A="x\ny \"z\" \d" # why"#, "x\ny \"z\" \\d"),
            ("A='one\r\n# two'", "one\n# two"),
            ("A=1\nA=2", "2"),
        ] {
            assert_eq!(parse(Path::new("f"), line).unwrap()["A"], expected, "{line}");
        }
    }

    #[test]
    fn an_error_names_the_line_and_does_not_quote_it() {
        for text in ["A=1\n\nhunter2", "A=1\n\nB=\"hunter2", "A=1\n\nB='hunter2' x", "\n\né"] {
            let error = parse(Path::new("f"), text).unwrap_err();
            assert_eq!(error.location.as_ref().unwrap().line, 3, "{text}");
            assert!(!error.to_string().contains("hunter2"));
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn quoted_values_come_back(variables in prop::collection::btree_map("[A-Z_]{1,5}", r#"[a-z\\"'#$= \né]{0,12}"#, 0..5)) {
            let quote = |value: &str| value.replace('\\', r"\\").replace('"', "\\\"");
            let lines = variables.iter().map(|(name, value)| format!("{name}=\"{}\"\r\n", quote(value)));
            prop_assert_eq!(parse(Path::new("f"), &lines.collect::<String>()).unwrap(), variables);
        }
    }
}
