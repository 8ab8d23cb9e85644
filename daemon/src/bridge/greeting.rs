//! The start of a conversation: what the host says of itself, and what we announce in return.

use std::sync::Arc;

use serde_json::json;

use super::dispatch::method_not_found;
use super::exchange::Stateless;
use super::request::HostRequest;
use super::{Bridge, lists, relay, roots};
use crate::error::{Kind, Result};
use crate::frontend::Notice;
use crate::json::{Json, Members};
use crate::mcp::catalog::{Era, Hello, ListKind};
use crate::mcp::offer::APPS_EXTENSION;
use crate::mcp::wire::{self, HANDSHAKE_VERSIONS, Reply, STATELESS};
use crate::session::Wanted;

pub fn supported_versions() -> Vec<&'static str> {
    [STATELESS].into_iter().chain(HANDSHAKE_VERSIONS).collect()
}

pub fn unsupported_version(requested: Option<&str>) -> Json {
    Json::of(&json!({
        "code": wire::UNSUPPORTED_VERSION,
        "message": "Unsupported protocol version",
        "data": { "supported": supported_versions(), "requested": requested },
    }))
}

pub fn missing_meta(name: &str) -> Json {
    wire::error(wire::INVALID_PARAMS, &format!("`_meta` lacks `{name}`"))
}

/// Learns what a request says about its host, and takes that out of `meta`. `Ok(None)` is a request
/// of the `initialize` era. The error is an `error` object.
pub fn record_host_info(
    bridge: &Arc<Bridge>,
    method: &str,
    params: &Members,
    meta: &mut Members,
) -> Result<Option<Stateless>, Json> {
    if method == "initialize" {
        read_initialize(bridge, params.clone());
        return Ok(None);
    }
    let capabilities = match meta.take(wire::META_VERSION) {
        None if method == "server/discover" => {
            return Ok(Some(Stateless { capabilities: Json::EMPTY_OBJECT, log_level: None }));
        }
        None => return Ok(None),
        Some(version) => match (version.text().as_deref(), meta.take(wire::META_CAPABILITIES)) {
            (Some(STATELESS), Some(capabilities)) if capabilities.is_object() => capabilities,
            (Some(STATELESS), _) => return Err(missing_meta(wire::META_CAPABILITIES)),
            (Some(older), _) if HANDSHAKE_VERSIONS.contains(&older) => return Ok(None),
            (requested, _) => return Err(unsupported_version(requested)),
        },
    };
    read_stateless(bridge, &capabilities, meta.get(wire::META_CLIENT));
    if method != "server/discover" {
        bridge.started_servers.call_once(|| start_servers(bridge));
    }
    Ok(Some(Stateless { capabilities, log_level: meta.get(wire::META_LOG_LEVEL).cloned() }))
}

fn read_initialize(bridge: &Bridge, mut params: Members) {
    let requested = params.take("protocolVersion");
    let requested = requested.as_ref().and_then(Json::text).unwrap_or_default();
    let version = HANDSHAKE_VERSIONS.into_iter().find(|version| *version == requested);
    // A server of both eras may have been met in the other one, for a `server/discover`.
    bridge.server_era.lock().take();
    let capabilities = params.take("capabilities").filter(Json::is_object);
    bridge.host.update(|state| {
        state.initialized = true;
        state.version = Some(version.unwrap_or(HANDSHAKE_VERSIONS[0]).to_owned());
        state.capabilities = Some(capabilities.map_or(Json::EMPTY_OBJECT, |all| all.detached()));
        state.introduction = Some(params.to_json());
    });
    bridge.update_session();
}

/// A stateless server gets each request's own capabilities. An older one is told once, at its
/// start, so a change here restarts it. That is done only while no server holds state for this
/// host, or when the one server could otherwise not ask what the host can now answer.
fn read_stateless(bridge: &Bridge, capabilities: &Json, client_info: Option<&Json>) {
    let state = bridge.host.state();
    let is_first = state.capabilities.is_none();
    let adopts = state.capabilities.as_ref().is_none_or(|old| {
        let gained = |name: &&str| capabilities.get(name).is_some() && old.get(name).is_none();
        old != capabilities
            && !state.initialized
            && match bridge.server_era() {
                Some(Era::Stateless) => false,
                Some(_) => ["elicitation", "sampling", "roots"].iter().any(gained),
                None => state.called.is_empty(),
            }
    });
    drop(state);
    if !adopts {
        return;
    }
    bridge.host.update(|state| {
        state.capabilities = Some(capabilities.detached());
        if is_first {
            let mut introduction = Members::default();
            client_info.inspect(|info| introduction.set("clientInfo", (*info).clone()));
            state.introduction = Some(introduction.to_json());
            state.version = Some(STATELESS.to_owned());
        }
    });
    bridge.update_session();
}

/// Starts the servers that should not wait for a first call. Call it once the host is known.
pub fn start_servers(bridge: &Arc<Bridge>) {
    let this = bridge.clone();
    bridge.spawn(async move {
        roots::wait_until_known(&this).await;
        this.session.start_habitual(this.options.server.as_deref()).await;
        relay::start_if_it_pushes(&this).await;
    });
}

/// What the one server says of itself. It is started only if that is not known.
pub async fn hello_of(bridge: &Bridge, server: &str) -> Result<Option<Arc<Hello>>> {
    let known =
        async || Some(bridge.session.lease(server).await.ok()?.known().await?.hello.clone());
    let hello = match bridge.session.cached(server, ListKind::Tools).await {
        Some(cached) => Some(cached.catalog.hello.clone()),
        None => {
            let frontend = bridge.background(bridge.options.login);
            match bridge.session.catalogs(Wanted::One(server), ListKind::Tools, &frontend).await {
                Ok((servers, _)) => servers.first().map(|listed| listed.catalog.hello.clone()),
                // It is running, and only its list has failed.
                Err(error) if wire::error_code(&error).is_some() => {
                    Some(known().await.ok_or(error)?)
                }
                Err(error) => return Err(error),
            }
        }
    };
    Ok(hello.inspect(|hello| *bridge.server_era.lock() = Some(hello.era())))
}

/// True while roots that are yet to be asked for may move the workspace.
fn may_move(request: &HostRequest) -> bool {
    let bridge = request.bridge();
    !request.exchange.is_stateless()
        && bridge.options.follow_roots
        && bridge.host.state().has_roots()
}

/// [`hello_of`], or `None` for a server that may turn up later.
async fn hello_if_available(request: &HostRequest, server: &str) -> Result<Option<Arc<Hello>>> {
    match hello_of(request.bridge(), server).await {
        Err(error) if error.kind == Kind::NotFound && may_move(request) => Ok(None),
        Err(error)
            if matches!(error.kind, Kind::NeedsLogin | Kind::NeedsTrust | Kind::TimedOut) =>
        {
            request.bridge().host.report(Notice::Warning(error));
            Ok(None)
        }
        outcome => outcome,
    }
}

/// What passes through every bridge, as far as the one server has it. Lists may always change,
/// since settings, trust and logins do.
fn common_capabilities(hello: Option<&Hello>) -> Members {
    let has = |capability| hello.is_none_or(|hello| hello.announces(capability));
    let changing = || Json::of(&json!({ "listChanged": true }));
    let mut all = Members::default().with("tools", changing());
    if has("prompts") {
        all.set("prompts", changing());
    }
    if has("resources") {
        let subscribe = hello.is_none_or(|hello| hello.has_flag("resources", "subscribe"));
        all.set("resources", Json::of(&json!({ "listChanged": true, "subscribe": subscribe })));
    }
    if has("completions") {
        all.set("completions", Json::EMPTY_OBJECT);
    }
    let extensions = hello.and_then(|hello| hello.capabilities.get("extensions"));
    if let Some(apps) = extensions.and_then(|all| all.get(APPS_EXTENSION)) {
        all.set("extensions", Members::default().with(APPS_EXTENSION, apps).to_json());
    }
    all
}

/// The server's own capabilities, with lists that may change.
fn relayed_capabilities(hello: &Hello, host_is_stateless: bool) -> Members {
    let mut all = hello.capabilities.members().unwrap_or_default();
    for kind in ListKind::ALL.into_iter().filter(|kind| lists::is_offered(hello, *kind)) {
        let flags = all.get(kind.capability()).and_then(Json::members).unwrap_or_default();
        all.set(kind.capability(), flags.with("listChanged", Json::of(&true)).to_json());
    }
    if host_is_stateless != (hello.era() == Era::Stateless) {
        // The two eras have different kinds of task.
        all.take("tasks");
    }
    all
}

async fn instructions_of_all(request: &HostRequest) -> Option<String> {
    let bridge = request.bridge();
    if !may_move(request) {
        // With all servers, a failure is a warning.
        let _ = lists::discover(bridge, ListKind::Tools).await;
    }
    let servers = lists::known(bridge, ListKind::Tools).await;
    let sections = servers.iter().filter_map(|listed| {
        let instructions = listed.catalog.hello.instructions.as_ref()?;
        Some(format!("## {}\n{instructions}", listed.declared.name))
    });
    Some(sections.collect::<Vec<_>>().join("\n\n")).filter(|text| !text.is_empty())
}

/// The result of `initialize` or `server/discover`.
pub async fn result(request: &HostRequest) -> Result<Reply> {
    let (bridge, is_stateless) = (request.bridge(), request.exchange.is_stateless());
    let hello = match &bridge.options.server {
        Some(server) => hello_if_available(request, server).await?,
        None => None,
    };
    let relayed = hello.as_deref().filter(|_| bridge.relayed_server().is_some());
    if is_stateless {
        // A host that used this server directly falls back to `initialize`, as it did then.
        let is_older = relayed.is_some_and(|hello| hello.era() == Era::Handshake);
        if is_older && bridge.options.caller.adopted {
            return Err(method_not_found());
        }
        bridge.started_servers.call_once(|| start_servers(bridge));
    }
    let info = hello.as_ref().and_then(|hello| hello.server_info.clone());
    let info = info.unwrap_or_else(wire::implementation);
    let mut result = if is_stateless {
        Members::default()
            .with("supportedVersions", Json::of(&supported_versions()))
            .with("_meta", Members::default().with(wire::META_SERVER, info).to_json())
    } else {
        let requested = bridge.host.state().version.clone();
        let version = requested.into_iter().chain(relayed.map(|hello| hello.version.clone())).min();
        Members::default().with("protocolVersion", Json::of(&version)).with("serverInfo", info)
    };
    let capabilities = match relayed {
        Some(hello) => relayed_capabilities(hello, is_stateless),
        None => common_capabilities(hello.as_deref()),
    };
    result.set("capabilities", capabilities.to_json());
    let instructions = match bridge.options.server {
        // They come with search results, so that the greeting stays small.
        _ if bridge.options.search => None,
        Some(_) => hello.and_then(|hello| hello.instructions.clone()),
        None => instructions_of_all(request).await,
    };
    if let Some(instructions) = instructions {
        result.set("instructions", Json::of(&instructions));
    }
    Ok(result.into())
}
