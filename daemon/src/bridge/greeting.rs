//! The start of a conversation with a host: its revision, its roots, and what we announce.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::exchange::Era;
use super::host::APPS_EXTENSION;
use super::{Bridge, Tools};
use crate::error::{Kind, Result};
use crate::frontend::Notice;
use crate::json::{Json, Members};
use crate::mcp::catalog::{Hello, ListKind};
use crate::mcp::wire::{self, HANDSHAKE_VERSIONS, Reply, STATELESS};

/// How long requests are held back for a host that announced roots and does not tell them.
const ROOTS_PATIENCE: Duration = Duration::from_secs(2);

fn versions() -> Vec<&'static str> {
    [STATELESS].into_iter().chain(HANDSHAKE_VERSIONS).collect()
}

/// What one server announces, cut down to what passes through, or everything when `hello` is not
/// known. Lists may always change, since settings, trust and logins do.
fn capabilities(hello: Option<&Hello>) -> Json {
    let has = |capability| hello.is_none_or(|hello| hello.announces(capability));
    let mut all = Members::default().with("tools", Json::of(&json!({ "listChanged": true })));
    if has("prompts") {
        all.set("prompts", Json::of(&json!({ "listChanged": true })));
    }
    if has("resources") {
        let subscribe = hello.is_none_or(|hello| hello.has_flag("resources", "subscribe"));
        all.set("resources", Json::of(&json!({ "listChanged": true, "subscribe": subscribe })));
    }
    if has("completions") {
        all.set("completions", Json::EMPTY_OBJECT);
    }
    if let Some(apps) =
        hello.and_then(|hello| hello.capabilities.get("extensions")?.get(APPS_EXTENSION))
    {
        all.set("extensions", Members::default().with(APPS_EXTENSION, apps).to_json());
    }
    all.to_json()
}

impl Bridge {
    /// Reads, and takes out of `meta`, what a request says about its host. The error is an `error`
    /// object.
    pub(super) fn era_of(
        &self,
        method: &str,
        params: &Members,
        meta: &mut Members,
    ) -> Result<Era, Json> {
        if method == "initialize" {
            self.update_host(|host| {
                host.initialized = true;
                host.capabilities = params.get("capabilities").map(Json::detached);
            });
            self.apply_host();
            return Ok(Era::Handshake);
        }
        let Some(version) = meta.take(wire::META_VERSION) else {
            return Ok(if method == "server/discover" { Era::Stateless } else { Era::Handshake });
        };
        meta.take(wire::META_CLIENT);
        let capabilities = meta.take(wire::META_CAPABILITIES);
        match version.text().as_deref() {
            Some(STATELESS) => {}
            Some(older) if HANDSHAKE_VERSIONS.contains(&older) => return Ok(Era::Handshake),
            requested => {
                return Err(Json::of(&json!({
                    "code": wire::UNSUPPORTED_VERSION,
                    "message": "Unsupported protocol version",
                    "data": { "supported": versions(), "requested": requested },
                })));
            }
        }
        let missing = || {
            wire::error(
                wire::INVALID_PARAMS,
                &format!("`_meta` lacks `{}`", wire::META_CAPABILITIES),
            )
        };
        let capabilities = capabilities.ok_or_else(missing)?;
        // Servers are told once, so following each request would restart them.
        if self.host.lock().capabilities.is_none() {
            self.update_host(|host| host.capabilities = Some(capabilities.detached()));
            self.apply_host();
        }
        Ok(Era::Stateless)
    }

    pub(super) async fn fetch_roots(self: Arc<Self>) {
        self.take_roots(self.ask("roots/list", &Json::EMPTY_OBJECT).await).await;
        self.settled.send_replace(true);
    }

    /// Takes the host's answer to `roots/list`.
    pub(super) async fn take_roots(&self, answer: Option<Json>) {
        let roots = answer
            .and_then(|answer| answer.get("roots"))
            .filter(|roots| roots.elements().is_some());
        let roots = roots.map_or_else(|| Json::array([]), |roots| roots.detached());
        if self.host.lock().roots.as_ref() != Some(&roots) {
            self.update_host(|host| host.roots = Some(roots));
            self.apply_host();
        }
        self.follow_host_roots().await;
    }

    /// Waits for the host's roots, which may move the workspace.
    pub(super) async fn settle(&self) {
        let mut settled = self.settled.subscribe();
        if tokio::time::timeout(ROOTS_PATIENCE, settled.wait_for(|settled| *settled)).await.is_err()
        {
            self.settled.send_replace(true);
        }
    }

    /// True while roots that are yet to be asked for may move the workspace.
    fn may_move(&self, era: Era) -> bool {
        era == Era::Handshake && self.follow_roots && self.host.lock().has_roots()
    }

    /// What the one server says of itself. `None` when it may turn up later.
    async fn hello_of_one(&self, era: Era) -> Result<Option<Arc<Hello>>> {
        let frontend = self.onlooker(self.session.login_mode());
        if let Some(known) = self.known(ListKind::Tools).await.first() {
            return Ok(Some(known.catalog.hello.clone()));
        }
        match self.session.catalogs(self.wanted(), ListKind::Tools, &frontend).await {
            Ok((servers, _)) => Ok(servers.first().map(|offered| offered.catalog.hello.clone())),
            Err(error) if error.kind == Kind::NotFound && self.may_move(era) => Ok(None),
            Err(error)
                if matches!(error.kind, Kind::NeedsLogin | Kind::NeedsTrust | Kind::TimedOut) =>
            {
                frontend.report(Notice::Warning(error));
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    async fn instructions_of_all(self: &Arc<Self>, era: Era) -> Option<String> {
        if !self.may_move(era) {
            self.discover(ListKind::Tools).await;
        }
        let servers = self.known(ListKind::Tools).await;
        let sections = servers.iter().filter_map(|offered| {
            Some(format!(
                "## {}\n{}",
                offered.declared.name,
                offered.catalog.hello.instructions.as_ref()?
            ))
        });
        Some(sections.collect::<Vec<_>>().join("\n\n")).filter(|text| !text.is_empty())
    }

    /// The result of `initialize` or `server/discover`.
    pub(super) async fn greeting(self: &Arc<Self>, era: Era, params: &Members) -> Result<Reply> {
        let hello = if self.server.is_some() { self.hello_of_one(era).await? } else { None };
        let instructions = match (self.tools, &self.server) {
            // They come with search results, so that the greeting stays small.
            (Tools::Searched, _) => None,
            (Tools::Listed, Some(_)) => hello.as_ref().and_then(|hello| hello.instructions.clone()),
            (Tools::Listed, None) => self.instructions_of_all(era).await,
        };
        let info = hello
            .as_ref()
            .and_then(|hello| hello.server_info.clone())
            .unwrap_or_else(wire::implementation);
        let mut result = match era {
            Era::Handshake => {
                let requested = params.text("protocolVersion").unwrap_or_default();
                let version = HANDSHAKE_VERSIONS.into_iter().find(|version| *version == requested);
                Members::default()
                    .with("protocolVersion", Json::of(version.unwrap_or(HANDSHAKE_VERSIONS[0])))
                    .with("serverInfo", info)
            }
            Era::Stateless => Members::default()
                .with("supportedVersions", Json::of(&versions()))
                .with("_meta", Members::default().with(wire::META_SERVER, info).to_json()),
        };
        result.set("capabilities", capabilities(hello.as_deref()));
        if let Some(instructions) = instructions {
            result.set("instructions", Json::of(&instructions));
        }
        Ok(result.into())
    }
}
