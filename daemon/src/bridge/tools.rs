//! A host's tool calls.

use serde_json::json;

use super::Route;
use super::asked::Asked;
use crate::error::{Cause, Error, Kind, Result};
use crate::json::Json;
use crate::mcp::catalog::ListKind;
use crate::mcp::wire::{self, Reply};
use crate::session::{Initiator, Outcome, ServerRequest};

/// A result that tells the host's model why its call did not go through.
pub fn failure(error: &Error) -> Reply {
    wire::text_result(&error.to_string()).with("isError", Json::of(&true)).into()
}

/// Advice from hooks is for the model, so it joins the content.
fn with_advice(Outcome { result, members, advice, .. }: Outcome) -> Reply {
    if advice.is_empty() {
        return Reply { json: result, members };
    }
    let mut content = members.get("content").and_then(Json::elements).unwrap_or_default();
    content.extend(advice.iter().map(|text| Json::of(&json!({ "type": "text", "text": text }))));
    members.with("content", Json::array(&content)).into()
}

pub async fn run(asked: Asked, (server, tool): Route, arguments: Option<Json>) -> Result<Reply> {
    asked.learn_roots(&server).await;
    let arguments = arguments.unwrap_or(Json::EMPTY_OBJECT);
    let frontend = asked.frontend();
    let request =
        ServerRequest { meta: asked.meta, ..ServerRequest::tool_call(&server, &tool, arguments) };
    let session = &asked.exchange.bridge.session;
    session.send(request, session.new_context(Initiator::Host, &frontend)).await.map(with_advice)
}

pub async fn call(mut asked: Asked) -> Result<Reply> {
    let (name, arguments) = (asked.text("name")?, asked.params.take("arguments"));
    let route = asked.exchange.bridge.route(ListKind::Tools, &name).await?;
    run(asked, route, arguments).await.or_else(|error| {
        // The protocol has these as errors. The rest a model can read, and act on or pass on.
        let is_protocol_error = matches!(error.cause(), Some(Cause::Rpc(_)))
            || matches!(error.kind, Kind::NotFound | Kind::InvalidArgument);
        if is_protocol_error { Err(error) } else { Ok(failure(&error)) }
    })
}
