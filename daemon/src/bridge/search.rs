//! `--search`: two tools that stand in for all the others, at a fixed cost in context.

use serde_json::{Value, json};

use super::asked::Asked;
use super::{Bridge, tools};
use crate::error::{Kind, Result};
use crate::json::{Json, Members};
use crate::mcp::catalog::ListKind;
use crate::mcp::wire::{self, Reply};
use crate::session::Listing;
use crate::session::{Initiator, ToolFilter};
use crate::work::blocking;

const SEARCH: &str = "search_tools";
const CALL: &str = "call_tool";
const DEFAULT_MATCHES: usize = 5;
const MOST_MATCHES: usize = 50;
/// How much of the search tool's description the server names may take.
const NAMES_BYTES: usize = 800;

pub fn tools(bridge: &Bridge) -> [Value; 2] {
    let settings = bridge.session.settings();
    let served = settings.servers.values().filter(|declared| bridge.serves(declared));
    let mut names = served.map(|declared| declared.name.as_str()).collect::<Vec<_>>().join(", ");
    if names.len() > NAMES_BYTES {
        names.truncate(names.floor_char_boundary(NAMES_BYTES));
        names.push('…');
    }
    [
        json!({
            "name": SEARCH,
            "description": format!(
                "Find tools by what they do. Returns the best matches with their input schemas, \
                 to run with {CALL}. The tools come from these servers: {names}"
            ),
            "inputSchema": {
                "type": "object",
                "properties": {
                    "query": { "type": "string", "description": "Words from the tool's name, server or purpose" },
                    "limit": { "type": "integer", "minimum": 1, "maximum": MOST_MATCHES, "default": DEFAULT_MATCHES },
                },
                "required": ["query"],
            },
            "annotations": { "readOnlyHint": true },
        }),
        json!({
            "name": CALL,
            "description": format!("Run a tool that {SEARCH} has found."),
            "inputSchema": {
                "type": "object",
                "properties": {
                    "name": { "type": "string", "description": "The tool's name, as the search gave it" },
                    "arguments": { "type": "object", "description": "Arguments that fit its input schema" },
                },
                "required": ["name"],
            },
        }),
    ]
}

async fn search(asked: &Asked) -> Result<Reply> {
    let bridge = &asked.exchange.bridge;
    let query = asked.text("query")?;
    let limit =
        asked.params.get("limit").and_then(|limit| limit.parse().ok()).unwrap_or(DEFAULT_MATCHES);
    bridge.discover(ListKind::Tools).await;
    let (offered, filter) =
        (bridge.known(ListKind::Tools).await, bridge.session.tool_filter(Initiator::Host));
    blocking(move || Ok(best(&Listing::new(offered, Vec::new()), &filter, &query, limit))).await
}

fn best(listing: &Listing, filter: &ToolFilter, query: &str, limit: usize) -> Reply {
    let mut matches = listing.search(query);
    matches.retain(|tool| filter.shows(&tool.id));
    matches.truncate(limit.clamp(1, MOST_MATCHES));
    let found: Vec<_> = (matches.iter())
        .map(|tool| {
            tool.json.members().unwrap_or_default().with("name", Json::of(&tool.id)).to_json()
        })
        .collect();
    let mut instructions = Members::default();
    for (server, text) in listing.instructions() {
        if matches.iter().any(|tool| tool.server == server) {
            instructions.set(server, Json::of(text));
        }
    }
    let result = Members::default()
        .with("tools", Json::array(&found))
        .with("instructions", instructions.to_json());
    wire::text_result(result.to_json().as_str()).into()
}

async fn run(mut asked: Asked) -> Result<Reply> {
    let (bridge, id) = (asked.exchange.bridge.clone(), asked.text("name")?);
    let (server, tool) = match &bridge.server {
        Some(server) => (server.as_str(), id.strip_prefix(&format!("{server}.")).unwrap_or(&id)),
        None => bridge.session.identify(&id, ListKind::Tools, &asked.frontend()).await?,
    };
    let arguments = asked.params.take("arguments");
    tools::run(asked, (server.to_owned(), tool.to_owned()), arguments).await
}

pub async fn call(mut asked: Asked) -> Result<Reply> {
    let (name, arguments) = (asked.text("name")?, asked.params.take("arguments"));
    asked.params = arguments.and_then(|arguments| arguments.members()).unwrap_or_default();
    let outcome = match &*name {
        SEARCH => search(&asked).await,
        CALL => run(asked).await,
        _ => {
            return Err(Kind::NotFound
                .error(format!("there is no tool `{name}`"))
                .hint(format!("use {SEARCH} and {CALL}")));
        }
    };
    Ok(outcome.unwrap_or_else(|error| tools::failure(&error)))
}
