//! From a name that somebody typed to a tool or a prompt.

use std::sync::Arc;

use super::{ServerCatalog, Session, resource_tools};
use crate::error::{Error, Kind, Result, closest, shell_word};
use crate::frontend::FrontendHandle;
use crate::mcp::catalog::{Catalog, CatalogEntry, ListKind};
use crate::pool::Lease;

fn noun(kind: ListKind) -> &'static str {
    if kind == ListKind::Tools { "tool" } else { "prompt" }
}

fn find(lease: &Lease, catalog: &Catalog, kind: ListKind, name: &str) -> Option<Arc<CatalogEntry>> {
    let own = catalog.list(kind).and_then(|list| list.get(name));
    let gained =
        || resource_tools::gained(&lease.spec.declared, catalog).find(|tool| tool.name == name);
    own.or_else(|| (kind == ListKind::Tools).then(gained)?).cloned()
}

/// A name that is missing from the catalog is looked up live before it is called unknown.
pub async fn look_up(
    lease: &Lease,
    kind: ListKind,
    name: &str,
    frontend: &FrontendHandle,
) -> Result<Arc<CatalogEntry>> {
    let catalog = lease.live(kind, frontend).await?;
    if let Some(entry) = find(lease, &catalog, kind, name) {
        return Ok(entry);
    }
    let catalog = Box::pin(lease.refreshed(kind, frontend)).await?;
    if kind == ListKind::Tools {
        Box::pin(lease.refuse_if_withheld(name)).await?;
    }
    find(lease, &catalog, kind, name).ok_or_else(|| {
        let offered = ServerCatalog { declared: lease.spec.declared.clone(), catalog };
        let (server, noun) = (&offered.declared.name, noun(kind));
        let entries: Vec<_> = match kind {
            ListKind::Tools => offered.tools().collect(),
            _ => offered.own(kind).collect(),
        };
        let names = || entries.iter().map(|entry| entry.name.as_str());
        let longer = || names().find(|known| name.len() >= 4 && known.starts_with(name));
        let known = closest(name, names()).or_else(longer);
        let hint = match known {
            Some(known) if lease.spec.is_trial() => format!("did you mean `{known}`?"),
            Some(known) => format!("did you mean `{server}.{known}`?"),
            None if lease.spec.is_trial() => "without `--call`, it lists them".to_owned(),
            None => format!("`clarvis mcp {noun}s {}` lists them", shell_word(server)),
        };
        Kind::NotFound
            .error(format!("server `{server}` has no {noun} `{name}`"))
            .hint(hint)
            .about(server)
    })
}

impl Session {
    /// Splits the identity of a tool or a prompt into its server and its name. Both may hold dots,
    /// so it is matched against the servers that exist and, if several fit, their catalogs.
    pub async fn identify<'a>(
        &self,
        id: &'a str,
        kind: ListKind,
        frontend: &FrontendHandle,
    ) -> Result<(&'a str, &'a str)> {
        let settings = self.valid_settings()?;
        let splits = id.match_indices('.').map(|(dot, _)| (&id[..dot], &id[dot + 1..]));
        let fitting: Vec<_> =
            splits.filter(|(server, _)| settings.servers.contains_key(*server)).collect();
        match fitting[..] {
            [only] => Ok(only),
            [] => Err(Box::pin(self.unknown_identity(id, kind, frontend)).await),
            _ => Box::pin(self.choose(id, &fitting, kind, frontend)).await,
        }
    }

    async fn choose<'a>(
        &self,
        id: &str,
        fitting: &[(&'a str, &'a str)],
        kind: ListKind,
        frontend: &FrontendHandle,
    ) -> Result<(&'a str, &'a str)> {
        let mut holders = Vec::new();
        for &(server, name) in fitting {
            let Ok(lease) = self.lease(server).await else { continue };
            let catalog = lease.listed(kind, frontend).await?;
            holders.extend(find(&lease, &catalog, kind, name).map(|_| (server, name)));
        }
        match holders[..] {
            [only] => Ok(only),
            // The longest name fails, or finds it live.
            [] => Ok(fitting[fitting.len() - 1]),
            [(first, _), (second, _), ..] => Err(Kind::InvalidArgument
                .error(format!(
                    "`{id}` is ambiguous: servers `{first}` and `{second}` both have it"
                ))
                .hint("rename one of the servers")),
        }
    }

    async fn unknown_identity(&self, id: &str, kind: ListKind, frontend: &FrontendHandle) -> Error {
        let noun = noun(kind);
        let items = self.items(super::Wanted::Cached, kind, frontend).await.unwrap_or_default().0;
        let ids: Vec<_> =
            items.iter().map(|item| format!("{}.{}", item.server, item.entry.name)).collect();
        let bare = items.iter().position(|item| item.entry.name == id).map(|at| ids[at].as_str());
        let mut error = match id.rsplit_once('.') {
            Some((server, name)) => {
                let settings = self.settings();
                let error = settings.unknown_server(server);
                match closest(server, settings.servers.keys().map(String::as_str)) {
                    Some(known) => error.hint(format!("did you mean `{known}.{name}`?")),
                    None => error,
                }
            }
            None => Kind::NotFound
                .error(format!(
                    "`{id}` does not name a {noun}: write SERVER.{}",
                    noun.to_uppercase()
                ))
                .hint(format!("`clarvis mcp {noun}s` lists them")),
        };
        if let Some(known) = bare.or_else(|| closest(id, ids.iter().map(String::as_str))) {
            error = error.hint(format!("did you mean `{known}`?"));
        }
        error
    }
}
