//! Which entry each server's name stands for, and whether it may be launched.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;

use super::{Author, Merge};
use crate::error::{Error, Kind, Result, shell_word};
use crate::settings::{ApprovedEntry, unavailable};
use crate::settings::{DeclaredServer, LaunchStatus};
use crate::settings::{Options, Scope, Server};
use crate::trust::items::{ItemKind, relative};

impl Merge<'_> {
    pub(super) fn servers(&self) -> IndexMap<String, Arc<DeclaredServer>> {
        let (snapshot, sources) = (self.snapshot, &self.snapshot.sources);
        let withheld = self.withheld(ItemKind::Server);
        let project = sources.project.iter().flat_map(|source| &source.settings.servers);
        let waiting = project.filter(|_| !snapshot.is_approved);
        let waiting: Vec<&Server> =
            waiting.chain(self.waiting_plugins().flat_map(|package| &package.servers)).collect();

        let mut servers = IndexMap::new();
        // Names that were approved in a file which no longer parses, with its error.
        let mut lost: HashMap<&str, &Error> = HashMap::new();
        let mut offer = |server: &Server, author, lost: &HashMap<&str, &Error>| {
            let name = server.name.as_str();
            servers.entry(server.name.clone()).or_insert_with(|| match lost.get(name) {
                Some(&failure) => {
                    placeholder(name, LaunchStatus::Invalid(unavailable(name, failure.clone())))
                }
                None if author == Author::User
                    && server.scope > Scope::Project
                    && withheld.contains(name) =>
                {
                    placeholder(name, LaunchStatus::Untrusted(self.needs_trust("server", name)))
                }
                None => self.declare(server, author),
            });
        };
        for source in self.trusted() {
            if source.scope == Scope::User {
                let replacing =
                    waiting.iter().filter(|server| withheld.contains(server.name.as_str()));
                replacing.for_each(|server| offer(server, Author::Unapproved, &lost));
            }
            let author = if source.scope == Scope::Project { self.project } else { Author::User };
            source.settings.servers.iter().for_each(|server| offer(server, author, &lost));
            let file = relative(&snapshot.workspace.root, &source.path);
            if let Some((failure, approval)) = source.failure.as_ref().zip(snapshot.approval()) {
                let approved = approval.names(ItemKind::Server).filter(|item| item.file == file);
                lost.extend(approved.map(|item| (item.name.as_str(), failure)));
            }
        }
        for (package, author) in self.active_plugins() {
            package.servers.iter().for_each(|server| offer(server, author, &lost));
        }
        offer(&sources.sample, Author::User, &lost);
        waiting.iter().for_each(|server| offer(server, Author::Unapproved, &lost));

        servers.sort_keys();
        let is_alone = servers.len() == 1;
        let finish = |(name, declared): (String, DeclaredServer)| {
            (
                name,
                Arc::new(DeclaredServer {
                    listed: is_alone || declared.scope != Scope::Builtin,
                    ..declared
                }),
            )
        };
        servers.into_iter().map(finish).collect()
    }

    pub(super) fn declare(&self, server: &Server, author: Author) -> DeclaredServer {
        let name = &server.name;
        let switched_off =
            self.disabled_servers.get(name.as_str()).filter(|_| server.scope != Scope::Managed);
        let mut options = server.options.clone();
        if author == Author::Unapproved {
            // Refused calls are recorded too, and a stranger's file may not add their arguments.
            options.record_content = false;
            options.watch.clear();
        }
        let status = if let Some(at) =
            switched_off.copied().or((!server.enabled).then_some(&server.source))
        {
            options.required = false;
            let error =
                Kind::InvalidSettings.error(format!("server `{name}` is disabled")).at(at.clone());
            LaunchStatus::Disabled(
                error.hint(format!("run `clarvis mcp enable {}`", shell_word(name))).about(name),
            )
        } else if author == Author::Unapproved {
            // A stranger's file has no say in whether a run may start.
            options.required &= self.snapshot.lapsed().is_some();
            LaunchStatus::Untrusted(self.needs_trust("server", name).at(server.source.clone()))
        } else {
            match self.approved_entry(server, author) {
                Ok(entry) => LaunchStatus::Approved(entry),
                Err(error) => LaunchStatus::Invalid(unavailable(name, error)),
            }
        };
        let entry = server.definition.as_ref().ok().map(|definition| &definition.entry);
        DeclaredServer {
            name: name.clone(),
            scope: server.scope,
            source: (server.scope != Scope::Builtin).then(|| server.source.clone()),
            transport: entry.map(|entry| entry.kind()),
            target: entry.map(|entry| entry.masked().target()).unwrap_or_default(),
            listed: true,
            options,
            status,
            outer_workspace: None,
        }
    }

    fn approved_entry(&self, server: &Server, author: Author) -> Result<ApprovedEntry> {
        let definition = server.definition.clone()?;
        definition.env_file.clone().transpose()?;
        let is_from_project = author != Author::User;
        if is_from_project {
            self.snapshot.refuse_own_credentials(&definition)?;
        }
        Ok(ApprovedEntry::new(server, definition, self.snapshot, is_from_project))
    }
}

/// A name that belongs to a project entry which is not at hand.
fn placeholder(name: &str, status: LaunchStatus) -> DeclaredServer {
    DeclaredServer {
        name: name.to_owned(),
        scope: Scope::Project,
        source: None,
        transport: None,
        target: String::new(),
        listed: true,
        options: Options::default(),
        status,
        outer_workspace: None,
    }
}
