//! A call's arguments, in full.

use std::borrow::Cow;
use std::path::Path;

use ratatui::text::{Line, Span};

use super::{code, diff, text, theme};
use crate::json::JsonRef;

/// Deeper values are shown as JSON.
const DEEPEST: usize = 6;

/// One argument after another. Text of several lines is shown as lines, and an old and a new text
/// as a diff. Both are behind a bar, so that they cannot pass for further arguments.
pub fn lines(indent: &str, arguments: &[u8]) -> Vec<Line<'static>> {
    let Some(object) = JsonRef::parse(arguments).ok().filter(|json| json.is_object()) else {
        return text::lines(indent, &String::from_utf8_lossy(arguments), theme::PLAIN);
    };
    let path = ["path", "file_path", "filename"].iter().find_map(|name| object.get(name)?.text());
    let extension = path.as_deref().and_then(|path| Path::new(path).extension()?.to_str());
    let mut writer = Writer { language: extension.unwrap_or_default(), lines: Vec::new() };
    writer.object(indent, object, 0);
    writer.lines
}

struct Writer<'a> {
    /// Of the file that the call names.
    language: &'a str,
    lines: Vec<Line<'static>>,
}

type Member<'a> = (Cow<'a, str>, JsonRef<'a>);

/// The positions of two strings with names such as `oldText` and `newText`.
fn edit_pair(members: &[Member<'_>]) -> Option<(usize, usize)> {
    let is_text = |(_, value): &Member<'_>| value.as_str().starts_with('"');
    let old = members.iter().position(|member| member.0.starts_with("old") && is_text(member))?;
    let name = members[old].0.replacen("old", "new", 1);
    Some((old, members.iter().position(|member| member.0 == name && is_text(member))?))
}

impl Writer<'_> {
    fn object(&mut self, indent: &str, object: JsonRef<'_>, depth: usize) {
        let members: Vec<_> = object.members().collect();
        let pair = edit_pair(&members);
        for (at, (name, value)) in members.iter().enumerate() {
            match pair {
                Some((old, new)) if at == old => {
                    let (new_name, new) = &members[new];
                    let lines = diff::lines(&value.display(), &new.display());
                    self.block(indent, &format!("{name} → {new_name}"), lines);
                }
                Some((_, new)) if at == new => {}
                _ => self.value(indent, name, *value, depth),
            }
        }
    }

    fn value(&mut self, indent: &str, name: &str, value: JsonRef<'_>, depth: usize) {
        if let Some(source) = value.text().filter(|source| source.contains('\n')) {
            let language = if name == "sql" { name } else { self.language };
            return self.block(indent, name, code::lines(&source, language));
        }
        let json = value.as_str();
        let may_hold_text = json.contains("\\n") || json.contains("\"old");
        if depth < DEEPEST && may_hold_text && value.is_object() {
            self.lines.push(label(indent, name));
            return self.object(&format!("{indent}  "), value, depth + 1);
        }
        if depth < DEEPEST && may_hold_text && json.starts_with('[') {
            for (at, element) in value.elements().enumerate() {
                self.value(indent, &format!("{name}[{at}]"), element, depth + 1);
            }
            return;
        }
        let pretty = value.pretty();
        let (first, rest) = pretty.split_once('\n').unwrap_or((&pretty, ""));
        self.lines.push(label(indent, name) + Span::raw(first.to_owned()));
        self.lines.extend(text::lines(indent, rest, theme::PLAIN));
    }

    fn block(&mut self, indent: &str, name: &str, lines: Vec<Line<'static>>) {
        self.lines.push(label(indent, name));
        self.lines.extend(lines.into_iter().map(|line| {
            let bar = Span::styled(format!("{indent}  │ "), theme::DIM);
            [bar]
                .into_iter()
                .chain(line.spans.into_iter().map(|span| span.patch_style(line.style)))
                .collect()
        }));
    }
}

fn label(indent: &str, name: &str) -> Line<'static> {
    Line::from(vec![Span::raw(indent.to_owned()), Span::styled(format!("{name}: "), theme::DIM)])
}
