//! The `Cost` service.

use std::collections::HashMap;
use std::sync::Arc;

use clarvis_proto::MAX_GRPC_MESSAGE;
use clarvis_proto::v1;
use clarvis_proto::v1::cost_server::{Cost, CostServer};
use tonic::Request;
use tonic::service::RoutesBuilder;

use super::Reply;
use super::reply::{self, Events, respond};
use crate::activity::{Filter, Grouping};
use crate::frontend::Notice;
use crate::json::{Json, Members};
use crate::mcp::catalog::{CatalogEntry, ListKind};
use crate::session::toolbox::{search_mode, tokens};
use crate::session::{
    Core, Initiator, ServerCatalog, Session, ToolFilter, Wanted, is_resource_tool,
};
use crate::work::blocking;

pub fn register(routes: &mut RoutesBuilder, core: &Arc<Core>) {
    let service = CostServer::new(Service(core.clone()));
    routes.add_service(service.max_decoding_message_size(MAX_GRPC_MESSAGE));
}

struct Service(Arc<Core>);

impl Cost for Service {
    type EstimateCostStream = Events<v1::CostEvent>;

    fn estimate_cost<'a>(
        self: Arc<Self>,
        request: Request<v1::CostRequest>,
    ) -> Reply<'a, Self::EstimateCostStream> {
        Box::pin(async move {
            let v1::CostRequest { session, server, cached_only } = request.into_inner();
            let session = reply::session(&self.0, session).await?;
            let event = |activity, result| v1::CostEvent { activity, result };
            respond(&session.clone(), event, |frontend| async move {
                let wanted = match &*server {
                    _ if cached_only => Wanted::Cached,
                    "" => Wanted::All,
                    server => Wanted::One(server),
                };
                let (mut servers, failures) =
                    session.catalogs(wanted, ListKind::Tools, &frontend).await?;
                servers.retain(|listed| server.is_empty() || listed.declared.name == server);
                if !cached_only {
                    let warnings = failures.into_iter().chain(session.own_profile_warnings().await);
                    warnings.for_each(|warning| frontend.report(Notice::Warning(warning)));
                }
                let (filter, calls) = (session.tool_filter(Initiator::Host), calls(&session).await);
                blocking(move || Ok(report(&servers, &filter, calls.as_ref()))).await
            })
        })
    }
}

/// The number of recorded calls by identity. `None` when the record is off or cannot be read.
async fn calls(session: &Session) -> Option<HashMap<String, u64>> {
    session.settings().activity.enabled.then_some(())?;
    let stats = session.core().activity.stats(Filter::default(), Grouping::Tool).await.ok()?;
    Some(stats.groups.into_iter().map(|tool| (tool.name, tool.calls)).collect())
}

/// A model is given a tool's name, description and input schema, without the white space that the
/// server may have written.
fn definition_tokens(tool: &CatalogEntry) -> u64 {
    let schema = tool.json.get("inputSchema").unwrap_or(Json::EMPTY_OBJECT);
    let compact = schema.parse::<serde_json::Value>().map(|schema| Json::of(&schema));
    let definition = Members::default()
        .with("name", Json::of(&tool.name))
        .with("description", Json::of(tool.description()))
        .with("inputSchema", compact.unwrap_or(schema));
    tokens::estimate(definition.to_json().as_str()) as u64
}

/// `None` when a host would be shown none of the server's tools.
fn server_cost(
    server: &ServerCatalog,
    filter: &ToolFilter,
    calls: Option<&HashMap<String, u64>>,
) -> Option<v1::ServerCost> {
    let name = &server.declared.name;
    let mut tools = Vec::new();
    for tool in server.tools() {
        let id = format!("{name}.{}", tool.name);
        let calls = calls.map(|calls| calls.get(&id).copied().unwrap_or(0));
        // A host with an entry for each server never gets the resource tools, so they count only
        // once they have been called.
        let is_counted = !is_resource_tool(tool) || calls.is_some_and(|calls| calls > 0);
        if is_counted && filter.shows(&id) {
            tools.push(v1::ToolCost { id, tokens: definition_tokens(tool), calls });
        }
    }
    if tools.is_empty() {
        return None;
    }
    tools.sort_by_key(|tool| std::cmp::Reverse(tool.tokens));
    let instructions = server.catalog.hello.instructions.as_deref().unwrap_or_default();
    let instruction_tokens = tokens::estimate(instructions) as u64;
    let tokens = instruction_tokens + tools.iter().map(|tool| tool.tokens).sum::<u64>();
    Some(v1::ServerCost { server: name.clone(), tokens, instruction_tokens, tools })
}

/// `calls` has the number of calls by identity. Blocks.
fn report(
    servers: &[ServerCatalog],
    filter: &ToolFilter,
    calls: Option<&HashMap<String, u64>>,
) -> v1::CostReport {
    let costs = servers.iter().filter_map(|server| server_cost(server, filter, calls));
    let mut servers = Vec::from_iter(costs);
    servers.sort_by_key(|server| std::cmp::Reverse(server.tokens));
    let search_tools = search_mode::tools(servers.iter().map(|server| &*server.server));
    let search_tokens = tokens::estimate(Json::array(&search_tools).as_str()) as u64;
    v1::CostReport { servers, search_tokens }
}
