//! A host's tool calls.

use super::request::HostRequest;
use super::{Bridge, Route, lists, revisions};
use crate::error::{Cause, Error, Kind, Result};
use crate::json::Json;
use crate::mcp::catalog::{Era, ListKind};
use crate::mcp::wire::{self, Reply};
use crate::mcp::{input, tasks};
use crate::session::Outcome;
use crate::session::toolbox::search_mode;
use crate::work::blocking_if_large;

/// A result that tells the host's model why its call did not go through.
pub fn failure(error: &Error) -> Reply {
    wire::text_result(&error.to_string()).with("isError", Json::of(&true)).into()
}

/// Advice from hooks is for the model, so it joins the content.
pub fn with_advice(Outcome { result, members, advice, .. }: Outcome) -> Reply {
    if advice.is_empty() {
        return Reply { json: result, members };
    }
    let blocks: Vec<_> = advice.iter().map(|text| wire::text_block(text)).collect();
    let content = members.get("content").and_then(|content| content.extended(&blocks));
    members.with("content", content.unwrap_or_else(|| Json::array(&blocks))).into()
}

/// Whether the tool's `outputSchema` is one that an older host was shown wrapped.
async fn has_wrapped_schema(bridge: &Bridge, (server, tool): &Route) -> bool {
    let Some(listed) = bridge.session.cached(server, ListKind::Tools).await else { return false };
    let tool = listed.catalog.list(ListKind::Tools).and_then(|tools| tools.get(tool));
    let schema = tool.and_then(|tool| tool.json.get("outputSchema"));
    schema.is_some_and(|schema| !revisions::is_for_object(&schema))
}

async fn run(mut request: HostRequest, route: Route) -> Result<Reply> {
    let (exchange, (server, tool)) = (request.exchange.clone(), &route);
    let bridge = &exchange.bridge;
    request.params.set("name", Json::of(tool));
    let has_task = request.params.get("task").is_some();
    if has_task
        && (bridge.relayed_server().is_none() || bridge.server_era() == Some(Era::Stateless))
    {
        // We have not announced tasks, so the host gets a plain result.
        request.params.take("task");
    }
    if !bridge.host.state().called.contains(server) && bridge.session.declared(server).is_ok() {
        bridge.host.update(|state| state.called.insert(server.clone()));
    }
    let arguments = request.params.get("arguments").cloned();
    let outcome = request.send_with(server, bridge.options.search).await?;
    if let Some(task) = tasks::created_by(&outcome.members) {
        bridge.task_origins.note(bridge, &task, tool, arguments);
        return Ok(outcome.into_reply());
    }
    let mut reply = with_advice(outcome);
    if input::is_required(&reply) {
        return bridge.results().fit_message("tools/call", reply).await;
    }
    if let Some(structured) = reply.members.get("structuredContent").cloned()
        && !exchange.is_stateless()
        && structured.as_str() != "null"
        && (!structured.is_object() || Box::pin(has_wrapped_schema(bridge, &route)).await)
    {
        let wrap = move || Ok(revisions::wrapped_result(reply.members, structured));
        reply = blocking_if_large(reply.json.as_bytes().len(), wrap).await?;
    }
    bridge.results().fit("tools/call", reply).await
}

/// A call of one of the two tools of `--search`.
async fn run_searched(mut request: HostRequest, parsed: search_mode::Request) -> Result<Reply> {
    let (bridge, frontend) = (request.bridge().clone(), request.frontend());
    match parsed {
        search_mode::Request::Search(query) => {
            // The search goes on without a server whose list fails.
            let _ = lists::discover(&bridge, ListKind::Tools).await;
            let servers = lists::known(&bridge, ListKind::Tools).await;
            let found = search_mode::search(&bridge.session, servers, query, &frontend).await?;
            bridge.results().fit_message("tools/call", found).await
        }
        search_mode::Request::Call { id, arguments } => {
            let (server, tool) = match &bridge.options.server {
                Some(server) => (&**server, id.strip_prefix(&format!("{server}.")).unwrap_or(&id)),
                None => bridge.session.identify(&id, ListKind::Tools, &frontend).await?,
            };
            request.params.set("arguments", arguments);
            run(request, (server.to_owned(), tool.to_owned())).await
        }
    }
}

pub async fn call(request: HostRequest) -> Result<Reply> {
    let (exchange, name) = (request.exchange.clone(), request.text("name")?);
    let (bridge, arguments) = (&exchange.bridge, request.params.get("arguments"));
    let results = bridge.results();
    if results.is_read_tool(&name) {
        return Box::pin(async {
            results.fit_message("tools/call", results.read(arguments).await).await
        })
        .await;
    }
    if bridge.options.search {
        let outcome = match search_mode::read_request(name, arguments).await {
            Err(unknown) if unknown.kind == Kind::NotFound => return Err(unknown),
            Err(error) => Err(error),
            Ok(parsed) => Box::pin(run_searched(request, parsed)).await,
        };
        return Ok(outcome.unwrap_or_else(|error| failure(&input::with_addresses(error))));
    }
    let route = lists::route(bridge, ListKind::Tools, &name).await?;
    run(request, route).await.or_else(|error| {
        let error = revisions::error_for(&exchange, error);
        // The protocol has these as errors. The rest a model can read, and act on or pass on.
        let is_protocol_error = matches!(error.cause(), Some(Cause::Rpc(_)))
            || matches!(error.kind, Kind::NotFound | Kind::InvalidArgument);
        if is_protocol_error { Err(error) } else { Ok(failure(&error)) }
    })
}
