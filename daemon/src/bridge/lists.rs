//! The lists that a host sees, and what the names in them stand for.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::asked::Asked;
use super::exchange::Era;
use super::{Bridge, Route, Tools, resources, search};
use crate::error::{Kind, Result};
use crate::frontend::{LoginMode, Notice};
use crate::json::{Json, Members};
use crate::mcp::catalog::{Entry, ListKind};
use crate::mcp::wire::Reply;
use crate::session::Initiator;
use crate::session::{ServerCatalog, Wanted, qualified_names};
use crate::settings::DeclaredServer;

/// How long the first lists wait for servers that have never been listed. Some hosts never ask
/// again, and some give up on a server after ten seconds.
const FIRST_PATIENCE: Duration = Duration::from_secs(8);
/// How long a list that is known waits for a newer one. A later change is announced.
const LATER_PATIENCE: Duration = Duration::from_millis(100);

/// An entry, under the name that the host knows it by.
pub struct Shown {
    pub name: String,
    pub entry: Arc<Entry>,
}

/// Tells two lists apart.
pub fn digest(shown: &[Shown]) -> u64 {
    let mut hasher = DefaultHasher::new();
    shown.iter().for_each(|shown| (&shown.name, &shown.entry.json).hash(&mut hasher));
    hasher.finish()
}

impl Bridge {
    /// The servers whose list of this kind is known. Nothing connects.
    pub(super) async fn known(&self, kind: ListKind) -> Vec<ServerCatalog> {
        match &self.server {
            Some(server) => self.session.cached(server, kind).await.into_iter().collect(),
            None => {
                let frontend = self.onlooker(LoginMode::Refuse);
                self.session.catalogs(Wanted::Cached, kind, &frontend).await.unwrap_or_default().0
            }
        }
    }

    pub(super) fn serves(&self, declared: &DeclaredServer) -> bool {
        self.server.as_ref().map_or(declared.listed, |server| *server == declared.name)
    }

    /// The usable servers whose list of this kind is not known.
    pub(super) async fn unlisted(&self, kind: ListKind) -> Vec<String> {
        let mut unlisted = Vec::new();
        for declared in self.session.settings().servers.values() {
            if self.serves(declared)
                && self.session.lease(&declared.name).await.is_ok()
                && self.session.cached(&declared.name, kind).await.is_none()
            {
                unlisted.push(declared.name.clone());
            }
        }
        unlisted
    }

    /// Fetches what is unknown or outdated, and waits for it a while. What takes longer goes on.
    pub(super) async fn discover(self: &Arc<Self>, kind: ListKind) {
        let soon = Instant::now() + LATER_PATIENCE;
        let deadline = match self.unlisted(kind).await[..] {
            [] => soon,
            _ => soon.max(*self.patience.get_or_init(|| Instant::now() + FIRST_PATIENCE)),
        };
        let (bridge, frontend) = (self.clone(), self.onlooker(self.session.login_mode()));
        let (finished, fetched) = tokio::sync::oneshot::channel::<()>();
        self.in_background(async move {
            let outcome = bridge.session.catalogs(bridge.wanted(), kind, &frontend).await;
            let failures = outcome.map_or_else(|failure| vec![failure], |(_, failures)| failures);
            // Each list would repeat them.
            if kind == ListKind::Tools {
                failures.into_iter().for_each(|failure| frontend.report(Notice::Warning(failure)));
            }
            drop(finished);
        });
        let _ = timeout_at(deadline, fetched).await;
    }

    /// The known entries of this kind, without tools that are denied.
    pub(super) async fn shown(&self, kind: ListKind) -> Vec<Shown> {
        let servers = self.known(kind).await;
        let mut entries: Vec<(&str, &Arc<Entry>)> = Vec::new();
        for offered in &servers {
            let server = offered.declared.name.as_str();
            match (kind, &self.server) {
                (ListKind::Tools, None) => {
                    entries.extend(offered.tools().map(|tool| (server, tool)))
                }
                _ => entries.extend(offered.own(kind).map(|entry| (server, entry))),
            }
        }
        let identities: Vec<_> =
            entries.iter().map(|(server, entry)| (*server, entry.name.as_str())).collect();
        let names = match kind {
            _ if self.server.is_some() => {
                identities.iter().map(|(_, name)| (*name).to_owned()).collect()
            }
            ListKind::Tools | ListKind::Prompts => {
                let names = qualified_names(&identities);
                let routes = identities
                    .iter()
                    .map(|(server, name)| ((*server).to_owned(), (*name).to_owned()));
                self.routes.lock()[kind as usize] = names.iter().cloned().zip(routes).collect();
                names
            }
            ListKind::Resources | ListKind::Templates => resources::distinct_uris(&identities),
        };
        let filter = self.session.tool_filter(Initiator::Host);
        let denied = |server: &str, tool: &str| !filter.shows(&format!("{server}.{tool}"));
        (entries.into_iter().zip(names))
            .filter(|((server, entry), _)| kind != ListKind::Tools || !denied(server, &entry.name))
            .map(|((_, entry), name)| Shown { name, entry: entry.clone() })
            .collect()
    }

    /// The server and the own name of a tool or a prompt.
    pub(super) async fn route(self: &Arc<Self>, kind: ListKind, name: &str) -> Result<Route> {
        if let Some(server) = &self.server {
            return Ok((server.clone(), name.to_owned()));
        }
        let listed = self.routes.lock()[kind as usize].get(name).cloned();
        match listed {
            Some(route) => Ok(route),
            None => Box::pin(self.find_route(kind, name)).await,
        }
    }

    /// For a name that the host kept from an earlier daemon, or that no list has shown.
    async fn find_route(self: &Arc<Self>, kind: ListKind, name: &str) -> Result<Route> {
        let listed = || self.routes.lock()[kind as usize].get(name).cloned();
        self.shown(kind).await;
        let settings = self.session.settings();
        // The server then looks the name up live, or says why it cannot be used.
        let spelled_out = || {
            let mut splits = name.match_indices("__").map(|(at, _)| (&name[..at], &name[at + 2..]));
            let (server, own) =
                splits.find(|(server, _)| settings.servers.contains_key(*server))?;
            Some((server.to_owned(), own.to_owned()))
        };
        if let Some(route) = listed() {
            return Ok(route);
        }
        self.discover(kind).await;
        let shown = self.shown(kind).await;
        listed().or_else(spelled_out).ok_or_else(|| {
            let error = Kind::NotFound.error(format!("there is nothing named `{name}`"));
            error.suggest(name, shown.iter().map(|shown| shown.name.as_str()))
        })
    }
}

/// Hosts reject a whole list over one tool whose schema is not for an object.
fn acceptable_tool(mut tool: Members, era: Era) -> Members {
    let is_for_object =
        |schema: &Json| schema.get("type").is_some_and(|kind| kind.as_str() == r#""object""#);
    let input = tool.get("inputSchema").cloned().unwrap_or(Json::EMPTY_OBJECT);
    if !is_for_object(&input) {
        tool.set(
            "inputSchema",
            input.members().unwrap_or_default().with("type", Json::of("object")).to_json(),
        );
    }
    if era == Era::Handshake
        && tool.get("outputSchema").is_some_and(|output| !is_for_object(output))
    {
        tool.take("outputSchema");
    }
    tool
}

fn descriptor(shown: &Shown, kind: ListKind, era: Era) -> Json {
    let mut members = shown.entry.json.members().unwrap_or_default();
    members.set(kind.key(), Json::of(&shown.name));
    if members.get("name").is_none() {
        members.set("name", Json::of(&shown.name));
    }
    if kind == ListKind::Tools { acceptable_tool(members, era) } else { members }.to_json()
}

/// One page of a list. Only a list too long for one message has a second.
pub async fn page(bridge: &Arc<Bridge>, kind: ListKind, asked: &Asked) -> Result<Reply> {
    if kind == ListKind::Tools && bridge.tools == Tools::Searched {
        return Ok(Members::default().with("tools", Json::of(&search::tools(bridge))).into());
    }
    let start = match asked.params.text("cursor") {
        Some(cursor) => cursor
            .parse()
            .map_err(|_| Kind::InvalidArgument.error("that is not a cursor of ours"))?,
        None => {
            bridge.discover(kind).await;
            0
        }
    };
    let shown = bridge.shown(kind).await;
    bridge.update_host(|host| host.served[kind as usize] = Some(digest(&shown)));
    let (mut descriptors, mut bytes) = (Vec::new(), 0);
    let mut result = Members::default();
    for (index, shown) in shown.iter().enumerate().skip(start) {
        let descriptor = descriptor(shown, kind, asked.exchange.era);
        bytes += descriptor.as_bytes().len() + 1;
        if bytes > bridge.room() && index > start {
            result.set("nextCursor", Json::of(&index.to_string()));
            break;
        }
        descriptors.push(descriptor);
    }
    Ok(result.with(kind.member(), Json::array(&descriptors)).into())
}
