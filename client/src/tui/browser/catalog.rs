//! How a tool, a prompt and a resource look in the browser.

use clarvis_proto::v1::{Prompt, Resource, Tool};
use ratatui::text::{Line, Span};

use crate::json::{self, JsonRef};
use crate::tui::widgets::list::Item;
use crate::tui::widgets::{code, schema, text, theme};
use crate::{form, words};

const ANNOTATIONS: [(&str, &str); 4] = [
    ("readOnlyHint", "read-only"),
    ("destructiveHint", "destructive"),
    ("idempotentHint", "idempotent"),
    ("openWorldHint", "open-world"),
];

pub trait Described: Item {
    /// What a person wants to know first.
    fn preview(&self) -> Vec<Line<'static>>;

    /// The preview, and then the JSON behind it.
    fn details(&self) -> Vec<Line<'static>>;
}

fn introduction(title: &str, description: &str) -> Vec<Line<'static>> {
    let mut lines = vec![Line::styled(title.to_owned(), theme::ACCENT.bold())];
    lines.extend(text::lines("", description.trim_start(), theme::PLAIN));
    lines
}

fn section(lines: &mut Vec<Line<'static>>, title: &str, body: Vec<Line<'static>>) {
    lines.extend([Line::default(), text::heading(title)]);
    lines.extend(body.is_empty().then(|| Line::styled("  none", theme::DIM)));
    lines.extend(body);
}

fn with_json(mut lines: Vec<Line<'static>>, title: &str, source: &[u8]) -> Vec<Line<'static>> {
    section(&mut lines, title, code::lines(&json::pretty(source), "json"));
    lines
}

pub fn member<'a>(descriptor: &'a [u8], name: &str) -> Option<JsonRef<'a>> {
    JsonRef::parse(descriptor).ok()?.get(name)
}

fn cells<'a>(name: &'a str, description: &'a str) -> Vec<Span<'a>> {
    vec![name.into(), Span::styled(words::summary(description), theme::DIM)]
}

impl Item for Tool {
    fn id(&self) -> &str {
        &self.id
    }

    fn cells(&self) -> Vec<Span<'_>> {
        cells(&self.name, &self.description)
    }
}

impl Described for Tool {
    fn preview(&self) -> Vec<Line<'static>> {
        let mut lines = introduction(&self.id, &self.description);
        let is_claimed = |key| form::approval::has_annotation(&self.json, key);
        let claims: Vec<_> =
            ANNOTATIONS.iter().filter(|(key, _)| is_claimed(key)).map(|(_, word)| *word).collect();
        if !claims.is_empty() {
            lines.push(Line::styled(
                format!("The server calls it {}.", claims.join(", ")),
                theme::DIM,
            ));
        }
        if self.model_name != self.name {
            lines.push(Line::styled(
                format!("A model knows it as {}.", self.model_name),
                theme::DIM,
            ));
        }
        section(
            &mut lines,
            "Arguments",
            member(&self.json, "inputSchema").map(schema::lines).unwrap_or_default(),
        );
        lines
    }

    fn details(&self) -> Vec<Line<'static>> {
        let input = member(&self.json, "inputSchema").map(JsonRef::as_str).unwrap_or_default();
        let mut lines = with_json(self.preview(), "Input schema", input.as_bytes());
        let Some(output) = member(&self.json, "outputSchema") else { return lines };
        section(&mut lines, "Result", schema::lines(output));
        with_json(lines, "Output schema", output.as_str().as_bytes())
    }
}

impl Item for Prompt {
    fn id(&self) -> &str {
        &self.id
    }

    fn cells(&self) -> Vec<Span<'_>> {
        cells(&self.name, &self.description)
    }
}

impl Described for Prompt {
    fn preview(&self) -> Vec<Line<'static>> {
        let mut lines = introduction(&format!("/{}", self.id), &self.description);
        let arguments = form::prompt_fields(&self.json).into_iter().flat_map(|field| {
            let need =
                if field.required { Span::styled("  required", theme::BOLD) } else { "".into() };
            let name =
                Line::from(vec![Span::styled(format!("  {}", field.name), theme::ACCENT), need]);
            [name].into_iter().chain(text::lines("    ", &field.description, theme::DIM))
        });
        section(&mut lines, "Arguments", arguments.collect());
        lines
    }

    fn details(&self) -> Vec<Line<'static>> {
        with_json(self.preview(), "JSON", &self.json)
    }
}

impl Item for Resource {
    fn id(&self) -> &str {
        &self.uri
    }

    fn cells(&self) -> Vec<Span<'_>> {
        vec![
            text::resource_name(self).into(),
            Span::styled(text::keep_end(&self.uri, 44), theme::DIM),
        ]
    }

    fn searched_text(&self) -> String {
        format!("{}\n{}\n{}", text::resource_name(self), self.uri, self.description)
    }
}

impl Described for Resource {
    fn preview(&self) -> Vec<Line<'static>> {
        let mut lines = introduction(&self.uri, &self.description);
        lines.push(Line::default());
        for (key, label) in
            [("name", "name"), ("title", "title"), ("mimeType", "type"), ("size", "bytes")]
        {
            let value = member(&self.json, key).map(|value| value.display().into_owned());
            lines.extend(
                value.map(|value| text::labelled(Span::styled(label, theme::DIM), 5, value)),
            );
        }
        lines
    }

    fn details(&self) -> Vec<Line<'static>> {
        with_json(self.preview(), "JSON", &self.json)
    }
}
