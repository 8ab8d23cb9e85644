//! Answers one request of the host.

use super::exchange::Address;
use super::outbox::HostMessage;
use super::request::HostRequest;
use super::{greeting, lists, relay, resources, revisions, roots, subscriptions, tools};
use crate::error::{Cause, Error, Kind, Result};
use crate::json::{Json, Members};
use crate::mcp::catalog::ListKind;
use crate::mcp::wire::{self, Reply};
use crate::session::Outcome;

pub fn empty_result() -> Reply {
    Members::default().into()
}

pub fn method_not_found() -> Error {
    let object = wire::error(wire::METHOD_NOT_FOUND, "Method not found");
    Kind::NotFound.error("unknown method").caused_by(Cause::Rpc(object))
}

async fn get_prompt(mut request: HostRequest) -> Result<Reply> {
    let name = request.text("name")?;
    let (server, name) = lists::route(request.bridge(), ListKind::Prompts, &name).await?;
    request.params.set("name", Json::of(&name));
    request.send(&server).await.map(Outcome::into_reply)
}

async fn complete(mut request: HostRequest) -> Result<Reply> {
    let bridge = request.bridge().clone();
    let mut reference = request.params.get("ref").and_then(Json::members).unwrap_or_default();
    let name = reference.text("name").unwrap_or_default().into_owned();
    let (key, (server, own)) = match reference.text("uri") {
        Some(uri) => ("uri", resources::route(&bridge, &uri).await?),
        None => ("name", lists::route(&bridge, ListKind::Prompts, &name).await?),
    };
    reference.set(key, Json::of(&own));
    request.params.set("ref", reference.to_json());
    match request.send(&server).await {
        // Completion is announced for all servers, and not each has it.
        Err(error)
            if bridge.options.server.is_none()
                && wire::error_code(&error) == Some(wire::METHOD_NOT_FOUND) =>
        {
            let nothing = Json::of(&serde_json::json!({ "values": [] }));
            Ok(Members::default().with("completion", nothing).into())
        }
        outcome => outcome.map(Outcome::into_reply),
    }
}

/// Everything but a tool call and a `subscriptions/listen`.
async fn other(request: HostRequest) -> Result<Reply> {
    let (bridge, method) = (request.bridge().clone(), request.method.clone());
    let reply = match &*method {
        "initialize" | "server/discover" => greeting::result(&request).await,
        "ping" => Ok(empty_result()),
        "logging/setLevel" => relay::set_log_level(request).await,
        "prompts/get" => get_prompt(request).await,
        "completion/complete" => complete(request).await,
        "resources/read" => resources::read(request).await,
        "resources/subscribe" => subscriptions::subscribe(&request).await,
        "resources/unsubscribe" => subscriptions::unsubscribe(&request).await,
        "tasks/get" | "tasks/result" => relay::task_outcome(request).await,
        _ => match ListKind::ALL.into_iter().find(|kind| kind.method() == method) {
            Some(kind) => lists::page(&request, kind).await,
            None => relay::request(request).await,
        },
    };
    bridge.results().fit_message(&method, reply?).await
}

/// A server's JSON-RPC error passes through, and other errors become JSON-RPC errors. One that is
/// too long for the host keeps its code and the start of its message.
fn error_object(error: &Error, max_bytes: usize) -> Json {
    let object = match error.cause() {
        Some(Cause::Rpc(object)) => object.clone(),
        _ if matches!(error.kind, Kind::NotFound | Kind::InvalidArgument) => {
            wire::error(wire::INVALID_PARAMS, &error.to_string())
        }
        _ => wire::error(wire::INTERNAL_ERROR, &error.to_string()),
    };
    if object.as_bytes().len() <= max_bytes {
        return object;
    }
    let message = object.borrowed().text_of("message");
    // An escape makes at most six bytes of one.
    let message = &message[..message.floor_char_boundary(max_bytes / 6)];
    wire::error(wire::error_code(error).unwrap_or(wire::INTERNAL_ERROR), message)
}

pub async fn answer(request: HostRequest) {
    let exchange = request.exchange.clone();
    let (bridge, method) = (&exchange.bridge, request.method.clone());
    if !*bridge.roots_known.borrow() && !matches!(&*method, "ping" | "initialize") {
        Box::pin(roots::wait_until_known(bridge)).await;
    }
    let outcome = match &*method {
        "tools/call" => tools::call(request).await,
        "subscriptions/listen" => match Box::pin(subscriptions::listen(request)).await {
            Ok(()) => return,
            Err(error) => Err(error),
        },
        _ => Box::pin(other(request)).await,
    };
    let Some(Address { id, channel, .. }) = exchange.close().await else { return };
    let response = match outcome {
        Ok(reply) if exchange.is_stateless() => {
            HostMessage::result(&id, &revisions::required_members(&method, &reply), reply.json)
        }
        Ok(reply) => HostMessage::result(&id, &Members::default(), reply.json),
        Err(error) => {
            let error = revisions::error_for(&exchange, error);
            HostMessage::error(&id, &error_object(&error, bridge.max_result()))
        }
    };
    channel.respond(&id, response);
    if method == "initialize" {
        bridge.host.mark_greeted();
    }
}
