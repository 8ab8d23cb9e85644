//! Answers one request of the host, in the terms of its era.

use std::sync::Arc;

use super::asked::Asked;
use super::exchange::{Era, Exchange};
use super::{Tools, lists, resources, search, tools};
use crate::error::{Cause, Error, Kind, Result};
use crate::json::{Json, Members};
use crate::mcp::catalog::ListKind;
use crate::mcp::wire::{self, Reply};

/// "Resource not found", which the stateless era replaced with "invalid params".
const OLD_NOT_FOUND: i64 = -32002;

async fn get_prompt(mut asked: Asked) -> Result<Reply> {
    let (server, name) =
        asked.exchange.bridge.route(ListKind::Prompts, &asked.text("name")?).await?;
    asked.params.set("name", Json::of(&name));
    asked.forward(&server, "prompts/get").await
}

async fn complete(mut asked: Asked) -> Result<Reply> {
    let bridge = asked.exchange.bridge.clone();
    let mut reference = asked.params.get("ref").and_then(Json::members).unwrap_or_default();
    let (key, (server, own)) = match (reference.text("uri"), reference.text("name")) {
        (Some(uri), _) => ("uri", bridge.locate(&uri).await?),
        (None, name) => ("name", bridge.route(ListKind::Prompts, &name.unwrap_or_default()).await?),
    };
    reference.set(key, Json::of(&own));
    asked.params.set("ref", reference.to_json());
    match asked.forward(&server, "completion/complete").await {
        // Completion is announced for all servers, and not each has it.
        Err(error)
            if bridge.server.is_none()
                && wire::error_code(&error) == Some(wire::METHOD_NOT_FOUND) =>
        {
            Ok(Members::default()
                .with("completion", Json::of(&serde_json::json!({ "values": [] })))
                .into())
        }
        outcome => outcome,
    }
}

/// Everything but a tool call. `Ok(None)` leaves the request open.
async fn route(method: &str, asked: Asked) -> Result<Option<Reply>> {
    let (bridge, era) = (asked.exchange.bridge.clone(), asked.exchange.era);
    if let Some(kind) = ListKind::ALL.into_iter().find(|kind| kind.method() == method) {
        return lists::page(&bridge, kind, &asked).await.map(Some);
    }
    let done = || Members::default().into();
    Ok(Some(match method {
        "initialize" | "server/discover" => bridge.greeting(era, &asked.params).await?,
        "ping" | "logging/setLevel" => done(),
        "prompts/get" => get_prompt(asked).await?,
        "completion/complete" => complete(asked).await?,
        "resources/read" => resources::read(asked).await?,
        "resources/subscribe" => bridge.subscribe(&asked).await.map(|()| done())?,
        "resources/unsubscribe" => bridge.unsubscribe(&asked).await.map(|()| done())?,
        "subscriptions/listen" => {
            bridge.listen(&asked).await;
            return Ok(None);
        }
        _ => {
            let unknown =
                wire::error(wire::METHOD_NOT_FOUND, &format!("Clarvis does not serve `{method}`"));
            return Err(Kind::NotFound.error("unknown method").caused_by(Cause::Rpc(unknown)));
        }
    }))
}

/// A server's own error passes through. Any other becomes one.
fn error_object(error: &Error, era: Era) -> Json {
    match error.cause() {
        Some(Cause::Rpc(object))
            if era == Era::Stateless && wire::error_code(error) == Some(OLD_NOT_FOUND) =>
        {
            object
                .members()
                .unwrap_or_default()
                .with("code", Json::of(&wire::INVALID_PARAMS))
                .to_json()
        }
        Some(Cause::Rpc(object)) => object.clone(),
        _ if matches!(error.kind, Kind::NotFound | Kind::InvalidArgument) => {
            wire::error(wire::INVALID_PARAMS, &error.to_string())
        }
        _ => wire::error(wire::INTERNAL_ERROR, &error.to_string()),
    }
}

/// What the stateless era requires of a result, and an older server leaves out.
fn required_members(method: &str, reply: &Reply) -> Members {
    let cacheable =
        method.ends_with("/list") || matches!(method, "resources/read" | "server/discover");
    let mut added = Members::default();
    let mut require = |name: &str, value: Json| {
        if reply.members.get(name).is_none() {
            added.set(name, value);
        }
    };
    require("resultType", Json::of("complete"));
    if cacheable {
        require("ttlMs", Json::of(&0));
        require("cacheScope", Json::of("private"));
    }
    added
}

pub async fn answer(exchange: Arc<Exchange>, method: &str, params: Members, meta: Members) {
    let bridge = &exchange.bridge;
    if !*bridge.settled.borrow() && method != "ping" {
        Box::pin(bridge.settle()).await;
    }
    let asked = Asked { exchange: exchange.clone(), params, meta };
    let outcome = match method {
        "tools/call" if bridge.tools == Tools::Searched => Box::pin(search::call(asked)).await,
        "tools/call" => tools::call(asked).await,
        _ => match Box::pin(route(method, asked)).await.transpose() {
            Some(outcome) => outcome,
            None => return,
        },
    };
    let outcome = match outcome {
        Ok(reply) if !bridge.fits(&reply) => Box::pin(bridge.spill(method, reply)).await,
        outcome => outcome,
    };
    let Some(id) = exchange.close().await else { return };
    match outcome {
        Ok(reply) if exchange.era == Era::Stateless => {
            bridge.outbox.send_result(&id, &required_members(method, &reply), reply.json);
        }
        Ok(reply) => bridge.outbox.send_result(&id, &Members::default(), reply.json),
        Err(error) => {
            bridge.outbox.send_error(&id, &bridge.fitting_error(error_object(&error, exchange.era)))
        }
    }
}
