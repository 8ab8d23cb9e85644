//! With one private server, what Clarvis does not handle passes between the host and that server:
//! log messages, tasks, extensions, and methods and notifications that nobody has told us about.
//! This is the host's direction. The server's is in `mcp::server_messages`.

use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};

use lru::LruCache;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::budget::Reservation;
use super::dispatch::{empty_result, method_not_found};
use super::request::HostRequest;
use super::{Bridge, greeting, tools};
use crate::error::{Cause, Error, Kind, Result};
use crate::frontend::Notice;
use crate::json::{Json, Members};
use crate::mcp::catalog::{Era, Hello};
use crate::mcp::offer::APPS_EXTENSION;
use crate::mcp::wire::{self, Reply};
use crate::session::{Initiator, Outcome, ServerRequest};
use crate::work::blocking_if_large;

pub const UNKNOWN_STATE: &str = "the call that this answer belongs to has ended (outcome unknown)";
const MAX_QUEUED_NOTIFICATIONS: usize = 1024;
const MAX_TASK_ORIGINS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

/// A server has no way to send something unasked under one of these.
const PASSIVE_CAPABILITIES: [&str; 5] = ["tools", "prompts", "resources", "completions", "tasks"];
const PASSIVE_EXTENSIONS: [&str; 3] =
    [APPS_EXTENSION, "io.modelcontextprotocol/tasks", "io.modelcontextprotocol/skills"];

/// A lenient server might run a tool for such a method, and no guard would have seen the call.
fn resembles_tool_call(method: &str) -> bool {
    let letters = method.chars().flat_map(char::to_uppercase).filter(|c| c.is_alphabetic());
    letters.eq("TOOLSCALL".chars())
}

pub async fn request(request: HostRequest) -> Result<Reply> {
    let bridge = request.bridge().clone();
    let server = bridge.relayed_server().filter(|_| !resembles_tool_call(&request.method));
    request.send(server.ok_or_else(method_not_found)?).await.map(Outcome::into_reply)
}

/// Keeps the host's notifications in order while their server starts.
pub type NotificationQueue = OnceLock<mpsc::Sender<(String, Json, Reservation)>>;

pub fn notification(bridge: &Arc<Bridge>, method: String, params: Members) {
    if bridge.relayed_server().is_none() || resembles_tool_call(&method) {
        return;
    }
    let queue = bridge.notifications.get_or_init(|| {
        let (queue, mut queued) = mpsc::channel::<(String, Json, _)>(MAX_QUEUED_NOTIFICATIONS);
        let this = bridge.clone();
        bridge.spawn(async move {
            while let Some((method, params, _reservation)) = queued.recv().await {
                if let Err(error) = send_notification(&this, &method, &params).await {
                    this.host.report(Notice::Warning(error));
                }
            }
        });
        queue
    });
    let params = params.to_json();
    let reservation = bridge.exchanges.budget.try_reserve(method.len() + params.as_bytes().len());
    if reservation.is_none_or(|reservation| queue.try_send((method, params, reservation)).is_err())
    {
        let dropped = "a notification from the host was dropped, since the server is not reading";
        bridge.host.report(Notice::Warning(Kind::LimitExceeded.error(dropped)));
    }
}

async fn send_notification(bridge: &Bridge, method: &str, params: &Json) -> Result<()> {
    let Some(server) = bridge.relayed_server() else { return Ok(()) };
    if !bridge.session.tool_filter(Initiator::Host).reaches(server) {
        return Ok(());
    }
    bridge.session.check(server, &bridge.background(bridge.options.login)).await?;
    if let Some(connection) = bridge.session.lease(server).await?.connection() {
        connection.relay_notification(method, params).await;
    }
    Ok(())
}

/// Whether the bridge relays for a server of the stateless era.
pub async fn has_stateless_server(bridge: &Bridge) -> bool {
    let Some(server) = bridge.relayed_server() else { return false };
    if bridge.server_era().is_none() {
        // The request that follows reports a failure.
        let _ = greeting::hello_of(bridge, server).await;
    }
    bridge.server_era() == Some(Era::Stateless)
}

/// Whether a server announces something under which it may speak first. In the stateless era, log
/// messages belong to a request.
fn may_push(hello: &Hello) -> bool {
    hello.capabilities.borrowed().members().any(|(capability, value)| match &*capability {
        "experimental" => value.members().next().is_some(),
        "extensions" => value.members().any(|(name, _)| !PASSIVE_EXTENSIONS.contains(&&*name)),
        "logging" => hello.era() == Era::Handshake,
        other => !PASSIVE_CAPABILITIES.contains(&other),
    })
}

/// A host could tell if such a server were started only at the first call.
pub async fn start_if_it_pushes(bridge: &Bridge) {
    let Some(server) = bridge.relayed_server() else { return };
    // The handshake has reported a failure already.
    let Ok(Some(hello)) = greeting::hello_of(bridge, server).await else { return };
    if !may_push(&hello) {
        return;
    }
    let frontend = bridge.background(bridge.options.login);
    if let Err(error) = bridge.session.check(server, &frontend).await {
        return bridge.host.report(Notice::Warning(error));
    }
    // The level that the host set with an earlier daemon.
    let level = bridge.host.state().log_level.clone().filter(|_| hello.era() == Era::Handshake);
    if let Some(level) = level {
        let params = Members::default().with("level", level);
        let request = ServerRequest::new(server, "logging/setLevel", params);
        let context = bridge.session.new_context(Initiator::Host, &frontend);
        let _ = bridge.session.send(request, context).await;
    }
}

pub async fn set_log_level(host_request: HostRequest) -> Result<Reply> {
    let bridge = host_request.bridge().clone();
    if bridge.relayed_server().is_none() {
        return Ok(empty_result());
    }
    let level = host_request.params.get("level").map(Json::detached);
    let reply = match has_stateless_server(&bridge).await {
        true => empty_result(),
        false => request(host_request).await?,
    };
    bridge.host.update(|state| state.log_level = level);
    Ok(reply)
}

/// The call behind each task, which the post hooks need when its result arrives.
pub struct TaskOrigins(Mutex<LruCache<String, (String, Json, Reservation)>>);

impl Default for TaskOrigins {
    fn default() -> Self {
        Self(Mutex::new(LruCache::sparse(MAX_TASK_ORIGINS)))
    }
}

impl TaskOrigins {
    pub fn note(&self, bridge: &Bridge, task: &Members, tool: &str, arguments: Option<Json>) {
        let Some(id) = task.text("taskId") else { return };
        if bridge.session.settings().hooks.is_empty() {
            return;
        }
        let arguments = arguments.map_or(Json::EMPTY_OBJECT, |arguments| arguments.detached());
        let reservation = bridge.exchanges.budget.reserve(arguments.as_bytes().len());
        let mut origins = self.0.lock();
        // Old tasks must not keep new requests out.
        while !bridge.exchanges.budget.has_room_for(clarvis_proto::MAX_MCP_MESSAGE)
            && origins.pop_lru().is_some()
        {}
        origins.put(id.into_owned(), (tool.to_owned(), arguments, reservation));
    }
}

/// `tasks/result`, and `tasks/get`, which holds the outcome in the stateless era. A tool's result
/// passes the same hooks and limits here as it does in the reply to its call.
pub async fn task_outcome(mut host_request: HostRequest) -> Result<Reply> {
    let (bridge, context) = (host_request.bridge().clone(), host_request.context());
    let server = bridge.relayed_server().ok_or_else(method_not_found)?;
    let id = host_request.params.text("taskId").unwrap_or_default().into_owned();
    let is_result = host_request.method == "tasks/result";
    if host_request.params.get("taskId").is_some() {
        // Once, so that the server reads the id that we have read.
        host_request.params.set("taskId", Json::of(&id));
    }
    let guard = async |outcome: Result<Reply>| {
        if bridge.session.settings().hooks.is_empty() {
            return bridge.results().fit("tools/call", outcome?).await;
        }
        let origin = (bridge.task_origins.0.lock().get(&id))
            .map(|(tool, arguments, _)| (tool.clone(), arguments.clone()));
        let checked = match origin {
            Some((tool, arguments)) => {
                bridge.session.check_task_result(server, &tool, arguments, outcome, context).await
            }
            None => Err(Kind::Denied.error(
                "the task's result is withheld: hooks must see it, and its call is no longer known",
            )),
        };
        match checked {
            Err(error) if error.kind == Kind::Denied => Ok(tools::failure(&error)),
            checked => bridge.results().fit("tools/call", tools::with_advice(checked?)).await,
        }
    };
    let outcome = request(host_request).await;
    if is_result {
        return guard(outcome).await;
    }
    let Reply { json, mut members } = outcome?;
    if let Some(result) = members.get("result").cloned() {
        let bytes = result.as_bytes().len();
        let split =
            move || Ok(Reply { members: result.members().unwrap_or_default(), json: result });
        let reply = blocking_if_large(bytes, split).await?;
        return Ok(members.with("result", guard(Ok(reply)).await?.json).into());
    }
    if let Some(object) = members.get("error").cloned() {
        let message = object.borrowed().text_of("message").into_owned();
        let error: Error = Kind::Failed.error(message).caused_by(Cause::Rpc(object));
        if let Ok(withheld) = guard(Err(error)).await {
            let content = withheld.members.get("content").and_then(Json::elements);
            let reason = content.and_then(|blocks| blocks.first()?.get("text"));
            let reason = reason.as_ref().and_then(Json::text).unwrap_or_default();
            members.take("statusMessage");
            return Ok(members.with("error", wire::error(wire::INTERNAL_ERROR, &reason)).into());
        }
    }
    Ok(Reply { json, members })
}
