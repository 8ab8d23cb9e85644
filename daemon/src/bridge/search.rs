//! `--search`: two tools that stand in for all the others, at a fixed cost in context.

use super::asked::Asked;
use super::{Bridge, tools};
use crate::error::{Kind, Result};
use crate::json::Json;
use crate::mcp::catalog::ListKind;
use crate::mcp::wire::Reply;
use crate::session::toolbox::search_mode::{self, Request};

pub fn tools(bridge: &Bridge) -> Vec<Json> {
    let settings = bridge.session.settings();
    let served = settings.servers.values().filter(|declared| bridge.serves(declared));
    let tools = search_mode::tools(served.map(|declared| declared.name.as_str()));
    tools.into_iter().chain(bridge.results().read_tool()).collect()
}

async fn answer(asked: Asked, request: Request) -> Result<Reply> {
    let (bridge, frontend) = (asked.exchange.bridge.clone(), asked.frontend());
    let (id, arguments) = match request {
        Request::Call { id, arguments } => (id, arguments),
        Request::Search(query) => {
            bridge.discover(ListKind::Tools).await;
            let servers = bridge.known(ListKind::Tools).await;
            return search_mode::search(&bridge.session, servers, query, &frontend).await;
        }
    };
    let (server, tool) = match &bridge.server {
        Some(server) => (server.as_str(), id.strip_prefix(&format!("{server}.")).unwrap_or(&id)),
        None => bridge.session.identify(&id, ListKind::Tools, &frontend).await?,
    };
    tools::run(asked, (server.to_owned(), tool.to_owned()), Some(arguments)).await
}

pub async fn call(mut asked: Asked) -> Result<Reply> {
    let (name, arguments) = (asked.text("name")?, asked.params.take("arguments"));
    let results = asked.exchange.bridge.results();
    if results.is_read_tool(&name) {
        return Ok(results.read(arguments.as_ref()).await);
    }
    let outcome = match search_mode::parse(&name, arguments.as_ref()) {
        Ok(request) => answer(asked, request).await,
        Err(error) if error.kind == Kind::NotFound => return Err(error),
        Err(error) => Err(error),
    };
    Ok(outcome.unwrap_or_else(|error| tools::failure(&error)))
}
