//! What a session's servers offer together, after filters, in a stable order.

use std::sync::Arc;

use futures::future::join_all;

use super::toolbox::names;
use super::{Initiator, Session, ToolFilter, resource_tools};
use crate::error::{Error, Result};
use crate::frontend::FrontendHandle;
use crate::json::Json;
use crate::mcp::catalog::{Catalog, CatalogEntry, ListKind};
use crate::settings::{DeclaredServer, LaunchStatus};
use crate::work::blocking;

/// A list of more tools than this is named and filtered off the runtime thread.
const LONG_LIST: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wanted<'a> {
    /// Every listed server. One whose catalog is unknown is started.
    All,
    /// The listed servers whose catalogs are known. Nothing connects.
    Cached,
    /// One server, whose failure is the listing's.
    One(&'a str),
}

/// A server and its catalog.
#[derive(Clone)]
pub struct ServerCatalog {
    pub declared: Arc<DeclaredServer>,
    pub catalog: Arc<Catalog>,
}

impl ServerCatalog {
    /// The server's own entries. For tools, those that pass its filters.
    pub fn own(&self, kind: ListKind) -> impl Iterator<Item = &Arc<CatalogEntry>> {
        let entries = self.catalog.list(kind).into_iter().flat_map(|list| list.entries());
        entries.filter(move |entry| {
            kind != ListKind::Tools || self.declared.options.offers(&entry.name)
        })
    }

    /// Its own tools and the resource tools that Clarvis adds, where they pass its filters.
    pub fn tools(&self) -> impl Iterator<Item = &Arc<CatalogEntry>> {
        let gained = resource_tools::gained(&self.declared, &self.catalog);
        let gained = gained.filter(|tool| self.declared.options.offers(&tool.name));
        self.own(ListKind::Tools).chain(gained.map(|tool| -> &Arc<CatalogEntry> { tool }))
    }

    fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.declared, &other.declared)
            && self.catalog.revision() == other.catalog.revision()
    }
}

#[derive(Clone)]
pub struct Tool {
    /// `<server>.<tool>`
    pub id: String,
    pub server: String,
    pub name: String,
    pub model_name: String,
    pub description: String,
    /// The descriptor, as the server sent it.
    pub json: Json,
}

/// A prompt, a resource or a template.
pub struct Item {
    pub server: String,
    pub entry: Arc<CatalogEntry>,
}

pub struct Listing {
    /// By server name, and then in the server's order.
    pub tools: Vec<Tool>,
    pub servers: Vec<ServerCatalog>,
    /// Why the other servers are missing.
    pub failures: Vec<Error>,
}

impl Listing {
    pub fn new(servers: Vec<ServerCatalog>, failures: Vec<Error>) -> Self {
        let entries: Vec<_> = servers
            .iter()
            .flat_map(|offered| offered.tools().map(|tool| (offered.declared.name.as_str(), tool)))
            .collect();
        let identities: Vec<_> =
            entries.iter().map(|(server, tool)| (*server, tool.name.as_str())).collect();
        let tools = (entries.iter().zip(names::model_names(&identities)))
            .map(|((server, tool), model_name)| Tool {
                id: format!("{server}.{}", tool.name),
                server: (*server).to_owned(),
                name: tool.name.clone(),
                model_name,
                description: tool.description().to_owned(),
                json: tool.json.clone(),
            })
            .collect();
        Self { tools, servers, failures }
    }

    /// Each server's name and instructions.
    pub fn instructions(&self) -> impl Iterator<Item = (&str, &str)> {
        self.servers.iter().filter_map(|offered| {
            Some((offered.declared.name.as_str(), offered.catalog.hello.instructions.as_deref()?))
        })
    }
}

/// Does `work` on a list of this many tools: at once if that is quick, or else on another thread.
async fn off_thread_if_long<T: Send + 'static>(
    tools: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    if tools > LONG_LIST { blocking(move || Ok(work())).await } else { Ok(work()) }
}

async fn new_listing(servers: Vec<ServerCatalog>, failures: Vec<Error>) -> Result<Listing> {
    let lists = servers.iter().filter_map(|server| server.catalog.list(ListKind::Tools));
    let tools = lists.map(|list| list.entries().len()).sum();
    off_thread_if_long(tools, || Listing::new(servers, failures)).await
}

impl Session {
    /// `Ok(None)` when nothing may connect and the list is not known.
    async fn offered(
        &self,
        server: &str,
        kind: ListKind,
        frontend: Option<&FrontendHandle>,
    ) -> Result<Option<ServerCatalog>> {
        match self.offered_once(server, kind, frontend).await {
            Err(error) if error.is_replaced_start() => {
                self.refresh().await?;
                Box::pin(self.offered_once(server, kind, frontend)).await
            }
            offered => offered,
        }
    }

    async fn offered_once(
        &self,
        server: &str,
        kind: ListKind,
        frontend: Option<&FrontendHandle>,
    ) -> Result<Option<ServerCatalog>> {
        let lease = self.lease(server).await?;
        let known = lease.known().await.filter(|known| known.list(kind).is_some());
        let catalog = match (frontend, known) {
            (None, known) => known,
            (Some(frontend), Some(_)) => Some(lease.listed(kind, frontend).await?),
            (Some(frontend), None) => {
                self.valid_settings()?;
                Some(lease.live(kind, frontend).await?)
            }
        };
        Ok(catalog.map(|catalog| ServerCatalog { declared: lease.spec.declared.clone(), catalog }))
    }

    /// A server with its list of this kind, if that is known. Nothing connects.
    pub async fn cached(&self, server: &str, kind: ListKind) -> Option<ServerCatalog> {
        self.offered(server, kind, None).await.ok().flatten()
    }

    /// The wanted servers with their list of this kind, and the failures of the others. A server
    /// that the profile leaves out is in neither, and is not started.
    pub async fn catalogs(
        &self,
        wanted: Wanted<'_>,
        kind: ListKind,
        frontend: &FrontendHandle,
    ) -> Result<(Vec<ServerCatalog>, Vec<Error>)> {
        let filter = self.tool_filter(Initiator::Person);
        if let Wanted::One(server) = wanted {
            if !filter.reaches(server) {
                return self.declared(server).map(|_| Default::default());
            }
            let offered = self.offered(server, kind, Some(frontend)).await?;
            return Ok((offered.into_iter().collect(), Vec::new()));
        }
        let settings = self.settings();
        let frontend = (wanted == Wanted::All).then_some(frontend);
        let listed = settings.servers.values().filter(|declared| {
            declared.listed
                && !matches!(declared.status, LaunchStatus::Disabled(_))
                && filter.reaches(&declared.name)
        });
        let (mut servers, mut failures) = (Vec::new(), Vec::new());
        for outcome in
            join_all(listed.map(|declared| self.offered(&declared.name, kind, frontend))).await
        {
            match outcome {
                Ok(offered) => servers.extend(offered),
                Err(failure) if failures.contains(&failure) => {}
                Err(failure) => failures.push(failure),
            }
        }
        Ok((servers, failures))
    }

    /// The tools. While nothing has changed, it is the same `Arc`.
    pub async fn listing(
        &self,
        wanted: Wanted<'_>,
        frontend: &FrontendHandle,
    ) -> Result<Arc<Listing>> {
        let (servers, failures) = self.catalogs(wanted, ListKind::Tools, frontend).await?;
        if let Wanted::One(server) = wanted {
            // A model's name for a tool depends on the other servers' tools.
            let (mut all, _) = self.catalogs(Wanted::Cached, ListKind::Tools, frontend).await?;
            all.retain(|other| other.declared.name != server);
            all.extend(servers.clone());
            let mut tools = new_listing(all, Vec::new()).await?.tools;
            tools.retain(|tool| tool.server == server);
            return Ok(Arc::new(Listing { tools, servers, failures }));
        }
        let last = self.current.lock().listing.clone().filter(|last| {
            last.failures == failures
                && last.servers.len() == servers.len()
                && last.servers.iter().zip(&servers).all(|(old, new)| old.is_same(new))
        });
        if let Some(last) = last {
            return Ok(last);
        }
        let listing = Arc::new(new_listing(servers, failures).await?);
        self.current.lock().listing = Some(listing.clone());
        Ok(listing)
    }

    /// The tools of `listing` that `filter` shows. With a query, those that match it, best first.
    pub async fn find_tools(
        &self,
        listing: Arc<Listing>,
        query: Option<&str>,
        filter: ToolFilter,
        frontend: &FrontendHandle,
    ) -> Result<Vec<Tool>> {
        let ranking = match query {
            Some(query) => Some(self.search(&listing.servers, query, frontend).await?),
            None => None,
        };
        off_thread_if_long(listing.tools.len(), move || match ranking {
            Some(ranking) => {
                ranking.matches(&filter).map(|(at, _)| listing.tools[at].clone()).collect()
            }
            None => listing.tools.iter().filter(|tool| filter.shows(&tool.id)).cloned().collect(),
        })
        .await
    }

    /// The prompts, resources or templates, and the failures of servers that are missing.
    pub async fn items(
        &self,
        wanted: Wanted<'_>,
        kind: ListKind,
        frontend: &FrontendHandle,
    ) -> Result<(Vec<Item>, Vec<Error>)> {
        let (servers, failures) = self.catalogs(wanted, kind, frontend).await?;
        let items = servers.iter().flat_map(|offered| {
            offered
                .own(kind)
                .map(|entry| Item { server: offered.declared.name.clone(), entry: entry.clone() })
        });
        Ok((items.collect(), failures))
    }
}
