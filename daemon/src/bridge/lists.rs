//! The lists that a host sees, and what the names in them stand for.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::dispatch::method_not_found;
use super::request::HostRequest;
use super::{Bridge, Route, greeting, resources, revisions};
use crate::error::{Error, Kind, Result};
use crate::frontend::{LoginMode, Notice};
use crate::hosts;
use crate::json::{Json, Members};
use crate::mcp::catalog::{CatalogEntry, Hello, ListKind};
use crate::mcp::wire::{self, Reply};
use crate::session::toolbox::search_mode;
use crate::session::{Initiator, ServerCatalog, Wanted, qualified_names};
use crate::settings::{DeclaredServer, LaunchStatus, Scope};

/// How long the first lists wait for servers that have never been listed. Some hosts never ask
/// again, and some give up on a server after ten seconds.
const FIRST_LIST_TIMEOUT: Duration = Duration::from_secs(8);
/// How long the lists of all servers wait for a newer one. A later change is announced.
const REFRESH_TIMEOUT: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Lists {
    /// What the names in the last lists stand for: tools, and then prompts.
    routes: Mutex<[HashMap<String, Route>; 2]>,
    /// Until when lists wait for servers that have never been listed.
    first_deadline: OnceLock<Instant>,
}

/// An entry, under the name that the host knows it by.
pub struct Shown {
    name: String,
    entry: Arc<CatalogEntry>,
}

/// Whether a server has this list. Some announce nothing at all, and have tools nonetheless.
pub fn is_offered(hello: &Hello, kind: ListKind) -> bool {
    let announces = |kind: ListKind| hello.announces(kind.capability());
    announces(kind) || (kind == ListKind::Tools && !ListKind::ALL.into_iter().any(announces))
}

/// The servers of this bridge, whatever its profile.
pub fn servers(bridge: &Bridge) -> Vec<Arc<DeclaredServer>> {
    // The host starts the servers in these files itself, and would show their tools twice.
    let own_files = hosts::project_files_read_by(&bridge.session.actor().client);
    let is_hosts_own = |entry: &DeclaredServer| {
        let file = entry.source.as_ref().filter(|_| entry.scope == Scope::Project);
        // A host that comes over HTTP is not in this workspace.
        let is_local = bridge.session.actor().token.is_none();
        is_local
            && file.is_some_and(|source| own_files.iter().any(|own| source.file.ends_with(own)))
    };
    let is_served = |entry: &&Arc<DeclaredServer>| match &bridge.options.server {
        Some(server) => *server == entry.name,
        None => {
            entry.listed
                && !matches!(entry.status, LaunchStatus::Disabled(_))
                && !is_hosts_own(entry)
        }
    };
    bridge.session.settings().servers.values().filter(is_served).cloned().collect()
}

/// The servers that the host's profile lets it see.
pub fn visible_servers(bridge: &Bridge) -> Vec<Arc<DeclaredServer>> {
    let filter = bridge.session.tool_filter(Initiator::Host);
    servers(bridge).into_iter().filter(|entry| filter.reaches(&entry.name)).collect()
}

/// The visible servers whose list of this kind is known. Nothing connects.
pub async fn known(bridge: &Bridge, kind: ListKind) -> Vec<ServerCatalog> {
    let servers = visible_servers(bridge);
    let cached = servers.iter().map(|entry| bridge.session.cached(&entry.name, kind));
    join_all(cached).await.into_iter().flatten().collect()
}

/// The usable servers whose list of this kind is not known.
pub async fn unlisted(bridge: &Bridge, kind: ListKind) -> Vec<Arc<DeclaredServer>> {
    let mut unlisted = Vec::new();
    for entry in servers(bridge) {
        if bridge.session.lease(&entry.name).await.is_ok()
            && bridge.session.cached(&entry.name, kind).await.is_none()
        {
            unlisted.push(entry);
        }
    }
    unlisted
}

/// The failures of the visible servers. The others are listed too, without a login, so that a wider
/// profile has nothing to start.
async fn fetch(bridge: &Bridge, kind: ListKind) -> Vec<Error> {
    let names = match &bridge.options.server {
        Some(server) => vec![server.clone()],
        None => servers(bridge).iter().map(|entry| entry.name.clone()).collect(),
    };
    let filter = bridge.session.tool_filter(Initiator::Host);
    let fetching = names.iter().map(async |server| {
        let is_visible = filter.reaches(server);
        let login = if is_visible { bridge.options.login } else { LoginMode::Refuse };
        let frontend = bridge.background(login);
        let outcome = bridge.session.catalogs(Wanted::One(server), kind, &frontend).await;
        outcome.err().filter(|_| is_visible)
    });
    let mut failures: Vec<_> =
        join_all(fetching.collect::<Vec<_>>()).await.into_iter().flatten().collect();
    failures.dedup();
    failures
}

/// Fetches what is unknown or outdated, and waits for it a while. What takes longer goes on. A
/// failure is a warning, unless the one server of the bridge has answered with an error.
pub async fn discover(bridge: &Arc<Bridge>, kind: ListKind) -> Result<()> {
    let (now, has_one_server) = (Instant::now(), bridge.options.server.is_some());
    let deadline = if has_one_server {
        now + FIRST_LIST_TIMEOUT
    } else if unlisted(bridge, kind).await.is_empty() {
        now + REFRESH_TIMEOUT
    } else {
        let first = *bridge.lists.first_deadline.get_or_init(|| now + FIRST_LIST_TIMEOUT);
        first.max(now + REFRESH_TIMEOUT)
    };
    let (this, (finished, fetched)) = (bridge.clone(), oneshot::channel());
    bridge.spawn(async move {
        let failures = fetch(&this, kind).await;
        // Each list would repeat them.
        if kind == ListKind::Tools {
            let warnings =
                failures.iter().cloned().chain(this.session.own_profile_warnings().await);
            warnings.for_each(|warning| this.host.report(Notice::Warning(warning)));
        }
        let is_answer = |failure: &Error| has_one_server && wire::error_code(failure).is_some();
        let _ = finished.send(failures.into_iter().find(is_answer));
    });
    timeout_at(deadline, fetched).await.ok().and_then(Result::ok).flatten().map_or(Ok(()), Err)
}

/// The known entries of this kind that the host may see. It also notes what their names stand for.
pub async fn collect(bridge: &Bridge, kind: ListKind) -> Vec<Shown> {
    let (servers, has_one_server) = (known(bridge, kind).await, bridge.options.server.is_some());
    let mut entries: Vec<(&str, &Arc<CatalogEntry>)> = Vec::new();
    for listed in &servers {
        let server = listed.declared.name.as_str();
        if kind == ListKind::Tools && !has_one_server {
            entries.extend(listed.tools().map(|tool| (server, tool)));
        } else {
            entries.extend(listed.own(kind).map(|entry| (server, entry)));
        }
    }
    let identities: Vec<_> =
        entries.iter().map(|(server, entry)| (*server, entry.name.as_str())).collect();
    let names = match kind {
        _ if has_one_server => identities.iter().map(|(_, name)| (*name).to_owned()).collect(),
        ListKind::Tools | ListKind::Prompts => {
            let names = qualified_names(&identities);
            let routes = identities.iter().map(|(server, name)| ((*server).into(), (*name).into()));
            bridge.lists.routes.lock()[kind as usize] = names.iter().cloned().zip(routes).collect();
            names
        }
        ListKind::Resources | ListKind::Templates => resources::distinct_uris(&identities),
    };
    let filter = bridge.session.tool_filter(Initiator::Host);
    (entries.into_iter().zip(names))
        .filter(|((server, entry), _)| {
            kind != ListKind::Tools || filter.shows(&format!("{server}.{}", entry.name))
        })
        .map(|((_, entry), name)| Shown { name, entry: entry.clone() })
        .collect()
}

/// The tools that Clarvis adds to the list.
fn own_tools(bridge: &Bridge) -> Vec<Json> {
    let mut tools = Vec::new();
    if bridge.options.search {
        let servers = visible_servers(bridge);
        tools.extend(search_mode::tools(servers.iter().map(|entry| entry.name.as_str())));
    }
    tools.extend(bridge.results().read_tool());
    tools
}

/// One list as the host would be served it now.
pub struct Snapshot {
    shown: Vec<Shown>,
    own_tools: Vec<Json>,
}

impl Snapshot {
    pub async fn take(bridge: &Bridge, kind: ListKind) -> Self {
        let is_tools = kind == ListKind::Tools;
        let is_replaced = is_tools && bridge.options.search;
        Self {
            shown: if is_replaced { Vec::new() } else { collect(bridge, kind).await },
            own_tools: if is_tools { own_tools(bridge) } else { Vec::new() },
        }
    }

    /// Tells two lists apart.
    pub fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.shown.iter().for_each(|shown| (&shown.name, &shown.entry.json).hash(&mut hasher));
        self.own_tools.iter().for_each(|tool| tool.hash(&mut hasher));
        hasher.finish()
    }
}

/// The server and the own name of a tool or a prompt.
pub async fn route(bridge: &Arc<Bridge>, kind: ListKind, name: &str) -> Result<Route> {
    match known_route(bridge, kind, name) {
        Some(route) => Ok(route),
        None => Box::pin(find_route(bridge, kind, name)).await,
    }
}

/// [`route`], as far as the lists that the host was served tell.
pub fn known_route(bridge: &Bridge, kind: ListKind, name: &str) -> Option<Route> {
    match &bridge.options.server {
        Some(server) => Some((server.clone(), name.to_owned())),
        None => bridge.lists.routes.lock()[kind as usize].get(name).cloned(),
    }
}

/// For a name that the host kept from an earlier daemon, or that no list has shown.
async fn find_route(bridge: &Arc<Bridge>, kind: ListKind, name: &str) -> Result<Route> {
    collect(bridge, kind).await;
    if let Some(route) = known_route(bridge, kind, name) {
        return Ok(route);
    }
    discover(bridge, kind).await?;
    let (shown, settings) = (collect(bridge, kind).await, bridge.session.settings());
    // The server then looks the name up live, or says why it cannot be used.
    let spelled_out = || {
        let mut splits = name.match_indices("__").map(|(at, _)| (&name[..at], &name[at + 2..]));
        let (server, own) = splits.find(|(server, _)| settings.servers.contains_key(*server))?;
        Some((server.to_owned(), own.to_owned()))
    };
    known_route(bridge, kind, name).or_else(spelled_out).ok_or_else(|| {
        let error = Kind::NotFound.error(format!("there is nothing named `{name}`"));
        error.suggest(name, shown.iter().map(|shown| shown.name.as_str()))
    })
}

/// How a tool's definition must change for this host.
struct DescriptorEdits {
    /// The host is of the `initialize` era, whose structured content is always an object.
    wraps_output: bool,
    /// A result may be cut, and then has no structured content.
    drops_output_schema: bool,
    /// Tasks do not reach the host, so Clarvis runs one for a tool that requires it.
    hides_tasks: bool,
}

impl DescriptorEdits {
    fn apply(&self, tool: &mut Members) {
        // Hosts reject a whole list over one tool whose schema is not for an object.
        let input = tool.get("inputSchema").cloned().unwrap_or(Json::EMPTY_OBJECT);
        if !revisions::is_for_object(&input) {
            let input = input.members().unwrap_or_default().with("type", Json::of("object"));
            tool.set("inputSchema", input.to_json());
        }
        let output = tool.get("outputSchema").filter(|_| !self.drops_output_schema);
        let output = output.and_then(|schema| match revisions::is_for_object(schema) {
            false if self.wraps_output && schema.is_object() => {
                revisions::wrapped_output_schema(schema)
            }
            false if self.wraps_output => None,
            _ => Some(schema.clone()),
        });
        match output {
            Some(schema) => tool.set("outputSchema", schema),
            None => drop(tool.take("outputSchema")),
        }
        if self.hides_tasks && crate::mcp::tasks::requires_task(tool.get("execution")) {
            tool.take("execution");
        }
    }
}

fn descriptor(shown: &Shown, kind: ListKind, changes: &DescriptorEdits) -> Json {
    let mut members = shown.entry.json.members().unwrap_or_default();
    members.set(kind.key(), Json::of(&shown.name));
    if members.get("name").is_none() {
        members.set("name", Json::of(&shown.name));
    }
    if kind == ListKind::Tools {
        changes.apply(&mut members);
    }
    members.to_json()
}

/// One page of a list. Only a list too long for one message has a second.
pub async fn page(request: &HostRequest, kind: ListKind) -> Result<Reply> {
    let (bridge, is_stateless) = (request.bridge(), request.exchange.is_stateless());
    let start = match request.params.text("cursor") {
        Some(cursor) => cursor
            .parse()
            .map_err(|_| Kind::InvalidArgument.error("that is not a cursor of ours"))?,
        None if kind == ListKind::Tools && bridge.options.search => 0,
        None => discover(bridge, kind).await.map(|()| 0)?,
    };
    if let Some(server) = bridge.relayed_server()
        && bridge.session.cached(server, ListKind::Tools).await.is_some()
        && greeting::hello_of(bridge, server).await?.is_some_and(|it| !is_offered(&it, kind))
    {
        return Err(method_not_found());
    }
    let snapshot = Snapshot::take(bridge, kind).await;
    bridge.host.update(|state| state.served[kind as usize] = Some(snapshot.digest()));
    let changes = DescriptorEdits {
        wraps_output: !is_stateless,
        drops_output_schema: bridge.results().read_tool().is_some(),
        hides_tasks: is_stateless || bridge.relayed_server().is_none(),
    };
    let of_servers = snapshot.shown.iter().skip(start).map(|it| descriptor(it, kind, &changes));
    let own = snapshot.own_tools.iter().skip(start.saturating_sub(snapshot.shown.len())).cloned();
    let (mut descriptors, mut bytes) = (Vec::new(), 0);
    let mut result = Members::default();
    for descriptor in of_servers.chain(own) {
        bytes += descriptor.as_bytes().len() + 1;
        if bytes > bridge.max_result() && !descriptors.is_empty() {
            result.set("nextCursor", Json::of(&(start + descriptors.len()).to_string()));
            break;
        }
        descriptors.push(descriptor);
        tokio::task::coop::consume_budget().await;
    }
    Ok(result.with(kind.member(), Json::array(&descriptors)).into())
}
