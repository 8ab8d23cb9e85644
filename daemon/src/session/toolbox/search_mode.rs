//! `mcp serve --search`: two tools that stand in for all the others, at a fixed cost in context.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::search::{IndexedTool, Ranking};
use super::tokens;
use crate::error::{Kind, Result};
use crate::frontend::FrontendHandle;
use crate::json::Json;
use crate::mcp::wire::{self, Reply};
use crate::session::{Initiator, ServerCatalog, Session, ToolFilter};
use crate::work::{blocking, blocking_if_large};

const SEARCH_TOOL: &str = "search_tools";
const CALL_TOOL: &str = "call_tool";

const DEFAULT_MATCHES: usize = 5;
const MAX_MATCHES: usize = 50;
/// A reply's budget is this much for each match that was asked for.
const TOKENS_PER_MATCH: usize = 170;
/// How much of the search tool's description the server names may take.
const SERVER_NAMES_TOKENS: usize = 120;
const SUMMARY_TOKENS: usize = 40;
const INSTRUCTIONS_TOKENS: usize = 150;

const SHORTENED_NOTE: &str =
    "For a tool's inputSchema, or all of a text that ends in …, search for the tool's exact name.";

#[derive(Deserialize)]
pub struct Query {
    query: String,
    limit: Option<usize>,
}

pub enum Request {
    Search(Query),
    /// A call of the tool with this identity.
    Call {
        id: String,
        arguments: Json,
    },
}

fn shortened(text: &str, limit: usize) -> String {
    let start = tokens::prefix(text, limit);
    if start.len() < text.len() { format!("{start}…") } else { text.to_owned() }
}

/// The descriptors of the two tools.
pub fn tools<'a>(servers: impl Iterator<Item = &'a str>) -> [Json; 2] {
    let servers = shortened(&Vec::from_iter(servers).join(", "), SERVER_NAMES_TOKENS);
    let search = json!({
        "name": SEARCH_TOOL,
        "description": format!(
            "Find tools by what they do, to run with {CALL_TOOL}. They come from these servers: \
             {servers}"
        ),
        "inputSchema": {
            "type": "object",
            "properties": {
                "query": {"type": "string", "description": "What the tool should do, or its name"},
                "limit": {"type": "integer", "minimum": 1, "maximum": MAX_MATCHES, "default": DEFAULT_MATCHES},
            },
            "required": ["query"],
        },
        "annotations": {"readOnlyHint": true},
    });
    let call = json!({
        "name": CALL_TOOL,
        "description": format!("Run a tool that {SEARCH_TOOL} has found."),
        "inputSchema": {
            "type": "object",
            "properties": {
                "name": {"type": "string", "description": "The tool's name, as the search gave it"},
                "arguments": {"type": "object", "description": "Arguments that fit its input schema"},
            },
            "required": ["name"],
        },
    });
    [Json::of(&search), Json::of(&call)]
}

/// Reads a call of one of the two tools. Any other name is `NotFound`.
pub async fn read_request(name: String, arguments: Option<&Json>) -> Result<Request> {
    let arguments = arguments.cloned().unwrap_or(Json::EMPTY_OBJECT);
    blocking_if_large(arguments.as_bytes().len(), move || parse(&name, &arguments)).await
}

fn parse(name: &str, arguments: &Json) -> Result<Request> {
    let invalid = |why: &str| Kind::InvalidArgument.error(format!("invalid arguments: {why}"));
    match name {
        SEARCH_TOOL => {
            arguments.parse().map(Request::Search).map_err(|error| invalid(&error.to_string()))
        }
        CALL_TOOL => {
            let mut members = arguments.members().unwrap_or_default();
            let id = members.text("name").ok_or_else(|| invalid("`name` must be a string"))?;
            let id = id.into_owned();
            let arguments = members.take("arguments").unwrap_or(Json::EMPTY_OBJECT);
            Ok(Request::Call { id, arguments })
        }
        _ => Err(Kind::NotFound
            .error(format!("there is no tool `{name}`"))
            .hint(format!("use {SEARCH_TOOL} and {CALL_TOOL}"))),
    }
}

/// Answers a call of the search tool.
pub async fn search(
    session: &Session,
    servers: Vec<ServerCatalog>,
    query: Query,
    frontend: &FrontendHandle,
) -> Result<Reply> {
    let ranking = session.search(&servers, &query.query, frontend).await?;
    let filter = session.tool_filter(Initiator::Host);
    blocking(move || {
        let answer = answer(&ranking, &filter, &servers, &query);
        Ok(wire::text_result(&answer.to_string()).into())
    })
    .await
}

/// What a model needs in order to call a tool.
fn definition(tool: &IndexedTool) -> Value {
    let mut descriptor: Map<_, _> = tool.entry.json.parse().unwrap_or_default();
    let mut schema = descriptor.remove("inputSchema").unwrap_or_else(|| json!({"type": "object"}));
    if let Some(keywords) = schema.as_object_mut() {
        keywords.shift_remove("$schema");
    }
    let description = tool.entry.description().trim();
    let mut definition =
        json!({"name": tool.id(), "description": description, "inputSchema": schema});
    for hint in ["readOnlyHint", "destructiveHint"] {
        if descriptor.get("annotations").is_some_and(|hints| hints[hint] == true) {
            definition["annotations"][hint] = true.into();
        }
    }
    definition
}

fn summary(tool: &IndexedTool) -> Value {
    let description = shortened(tool.entry.description().trim(), SUMMARY_TOKENS);
    json!({"name": tool.id(), "description": description})
}

/// The best match always has its definition, and the next ones while the budget lasts. The rest
/// have a summary. A query that is a tool's identity gets that tool alone, with nothing left out.
fn answer(
    ranking: &Ranking,
    filter: &ToolFilter,
    servers: &[ServerCatalog],
    query: &Query,
) -> Value {
    let limit = query.limit.unwrap_or(DEFAULT_MATCHES).clamp(1, MAX_MATCHES);
    let mut found = Vec::from_iter(ranking.matches(filter).map(|(_, tool)| tool).take(limit));
    let is_look_up = found.first().is_some_and(|best| best.id() == query.query.trim());
    found.truncate(if is_look_up { 1 } else { limit });

    let (mut instructions, mut is_shortened) = (Map::new(), false);
    for server in servers {
        let name = &server.declared.name;
        if let Some(text) = &server.catalog.hello.instructions
            && found.iter().any(|tool| *tool.server == **name)
        {
            let given =
                if is_look_up { text.clone() } else { shortened(text, INSTRUCTIONS_TOKENS) };
            is_shortened |= given != *text;
            instructions.insert(name.clone(), given.into());
        }
    }
    let cost = |value: &Value| tokens::estimate(&value.to_string());
    let mut answer = json!({"tools": Vec::from_iter(found.iter().map(|tool| summary(tool)))});
    answer["instructions"] = instructions.into();
    let mut spent = cost(&answer);
    for (place, tool) in found.iter().enumerate() {
        let (definition, entry) = (definition(tool), &mut answer["tools"][place]);
        let with_definition = spent + cost(&definition).saturating_sub(cost(entry));
        if place == 0 || with_definition <= limit.max(DEFAULT_MATCHES) * TOKENS_PER_MATCH {
            (*entry, spent) = (definition, with_definition);
        } else {
            is_shortened = true;
        }
    }
    if found.is_empty() {
        answer["note"] = "No tool matches. Try other words.".into();
    } else if is_shortened {
        answer["note"] = SHORTENED_NOTE.into();
    }
    answer
}
