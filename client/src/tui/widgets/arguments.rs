//! A call's arguments, in full.

use ratatui::text::{Line, Span};

use super::{text, theme};
use crate::json::JsonRef;

/// One argument after another. Text of several lines, such as a file or a query, is shown as lines,
/// behind a bar so that they cannot pass for further arguments. Other values are JSON.
pub fn lines(indent: &str, arguments: &[u8]) -> Vec<Line<'static>> {
    let Some(object) = JsonRef::parse(arguments).ok().filter(|json| json.is_object()) else {
        return text::lines(indent, &String::from_utf8_lossy(arguments), theme::PLAIN);
    };
    let mut out = Vec::new();
    for (name, value) in object.members() {
        let label = Line::from(vec![
            Span::raw(indent.to_owned()),
            Span::styled(format!("{name}: "), theme::DIM),
        ]);
        if let Some(source) = value.text().filter(|source| source.contains('\n')) {
            let bar = Span::styled(format!("{indent}  │ "), theme::DIM);
            out.push(label);
            out.extend(
                source
                    .split('\n')
                    .map(|line| Line::from(vec![bar.clone(), Span::raw(line.to_owned())])),
            );
        } else {
            let pretty = value.pretty();
            let (first, rest) = pretty.split_once('\n').unwrap_or((&pretty, ""));
            out.push(label + Span::raw(first.to_owned()));
            out.extend(text::lines(indent, rest, theme::PLAIN));
        }
    }
    out
}
