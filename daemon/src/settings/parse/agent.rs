//! Agent files: `agents/<name>.md`.

use std::path::Path;

use super::Scope;
use super::document::{Member, Node, Spot, Value};
use super::fields::Keys;
use super::permissions::never_matches;
use super::reader::Reader;
use crate::error::{Error, Kind, Location, Result};

const KEYS: Keys = Keys {
    what: "the front matter",
    known: &["name", "description", "model", "iteration_limit", "tools", "disallowedTools"],
    aliases: &[("maxTurns", "iteration_limit"), ("allowed-tools", "tools")],
    foreign: &["mode"],
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Agent {
    pub description: String,
    /// `provider/model`.
    pub model: Option<String>,
    pub iteration_limit: Option<u32>,
    /// Identities or globs. `None` leaves every tool available.
    pub tools: Option<Vec<String>>,
    pub prompt: String,
    pub scope: Scope,
    pub source: Location,
}

/// One agent file, valid or not.
#[derive(Clone)]
pub struct AgentFile {
    pub name: String,
    pub source: Location,
    pub agent: Result<Agent>,
}

impl AgentFile {
    /// Reads the `.md` files in `directory`. Their names get `prefix` in front.
    pub(super) fn read_all(
        directory: &Path,
        prefix: &str,
        scope: Scope,
        reader: &mut Reader,
        warnings: &mut Vec<Error>,
    ) -> Vec<Self> {
        let names =
            reader.names(directory).map_err(|error| warnings.push(error)).unwrap_or_default();
        let read =
            |name: &String| Self::read(&directory.join(name), prefix, scope, reader, warnings);
        names.iter().filter(|name| !name.starts_with('.')).filter_map(read).collect()
    }

    pub(super) fn read(
        path: &Path,
        prefix: &str,
        scope: Scope,
        reader: &mut Reader,
        warnings: &mut Vec<Error>,
    ) -> Option<Self> {
        let name = format!("{prefix}{}", path.file_name()?.to_str()?.strip_suffix(".md")?);
        let text = reader.text(path).transpose()?;
        let agent = text.and_then(|text| {
            // Each tool in a list has a comma or a line of its own.
            reader.count(path, text.matches([',', '\n']).count())?;
            Agent::parse(path, &text, scope, warnings)
        });
        let agent = agent.map_err(|error| error.context(format!("agent `{name}` is invalid")));
        Some(Self { name, source: Location::whole(path), agent })
    }
}

impl Agent {
    fn parse(path: &Path, text: &str, scope: Scope, warnings: &mut Vec<Error>) -> Result<Agent> {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let (front, prompt) = split(path, &text)?;
        let front = front_matter(path, front)?;
        let fields = KEYS.read(&front, warnings)?;
        // Passing over either of these would give the agent more tools than its author meant.
        if let Some(member) = fields.get("disallowedTools") {
            let error = member.at.error(format!("`{}` is not supported", member.name));
            return Err(error.hint("list what the agent may use under `tools`"));
        }
        if front.get("tools").is_some() && fields.get("tools").is_none() {
            let hint = "write `tools: []` for no tools, or remove the line for all of them";
            return Err(front.at.error("`tools` has no value").hint(hint));
        }
        let tools = fields.read("tools", tools)?;
        for (message, hint) in tools.iter().flatten().filter_map(|glob| never_matches(glob)) {
            warnings.push(front.at.error(message).hint(hint));
        }
        let description = fields.read("description", |member| member.node.word("`description`"))?;
        Ok(Agent {
            description: description.unwrap_or_default().trim().to_owned(),
            model: fields.read("model", Member::text)?.filter(|model| model != "inherit"),
            iteration_limit: fields.read("iteration_limit", |limit| limit.number(1..=u32::MAX))?,
            tools,
            prompt: prompt.trim().to_owned(),
            scope,
            source: Location::whole(path),
        })
    }
}

/// The text up to the closing `---`, which YAML reads with the right line numbers, and the rest.
fn split<'a>(path: &Path, text: &'a str) -> Result<(&'a str, &'a str)> {
    if text.trim_start().lines().next().map(str::trim_end) != Some("---") {
        return Ok(("", text));
    }
    let mut end = 0;
    let mut fences = text.split_inclusive('\n').filter_map(|line| {
        end += line.len();
        (line.trim_end() == "---").then_some((end - line.len(), end))
    });
    let unclosed = || {
        Spot::of(path).error("the front matter is never closed").hint("end it with a line of `---`")
    };
    let (start, end) = fences.nth(1).ok_or_else(unclosed)?;
    Ok((&text[..start], &text[end..]))
}

fn front_matter(path: &Path, yaml: &str) -> Result<Node> {
    // Aliases would let a small file of an unapproved repository fill the memory.
    let options = serde_saphyr::options! { budget: serde_saphyr::budget! { max_aliases: 0 } };
    let json: Option<serde_json::Value> = serde_saphyr::from_str_with_options(yaml, options)
        .map_err(|error| {
            let (line, column) =
                error.location().map_or((0, 0), |at| (at.line() as u32, at.column() as u32));
            Kind::InvalidSettings
                .error(format!("the front matter is not valid YAML: {}", error.without_snippet()))
                .at(Location { line, column, ..Location::whole(path) })
                .hint("put quotes around a value that holds `: ` or starts with `*`")
        })?;
    Ok(Node::from_json(&json.unwrap_or_else(|| serde_json::json!({})), &Spot::of(path)))
}

/// A list, or one line with commas.
fn tools(member: &Member) -> Result<Vec<String>> {
    match &member.node.value {
        Value::String(line) => Ok(line
            .split(',')
            .map(str::trim)
            .filter(|tool| !tool.is_empty())
            .map(str::to_owned)
            .collect()),
        _ => member.words(),
    }
}
