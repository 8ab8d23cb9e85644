//! Precedence and trust: from a snapshot to the view that sessions act on.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;

use super::decision::Decision;
use super::items::{ItemKind, relative};
use super::resolve::{Cleared, unavailable};
use super::snapshot::Snapshot;
use super::{Declared, Standing, TrustState, View};
use crate::config::{
    Agent, AgentFile, Definition, Hook, Options, Package, Permissions, Plugin, Rule, Scope, Server,
    Source, credentials, whole,
};
use crate::error::{Error, Kind, Location, Result};
use crate::store::vault::Mode;

const MAX_WARNINGS: usize = 100;

pub fn view(snapshot: &Snapshot) -> View {
    let merge = Merge::new(snapshot);
    let (servers, agents) = (merge.servers(), merge.agents());
    let (permissions, hooks) = merge.policy();
    let user = &snapshot.sources.user.settings;
    let needed = snapshot.sources.files().filter(|source| snapshot.depends_on(source));
    let model = merge.trusted().find_map(|source| source.settings.default_model.as_ref());
    View {
        trust: merge.state(&servers, &agents),
        servers,
        broken: needed
            .filter_map(|source| source.failure.clone())
            .chain(snapshot.lost_decision.clone())
            .next(),
        warnings: merge.warnings(),
        permissions,
        hooks,
        agents,
        plugins: merge.plugins(),
        providers: user.providers.clone(),
        default_model: model.map(|(model, _)| model.clone()),
        provider_keys: user.provider_keys.clone(),
        credential_store: match user.credential_store {
            // The file that does not parse may be one that forbids plain storage.
            Mode::Auto if snapshot.sources.user.failure.is_some() => Mode::Keyring,
            mode => mode,
        },
    }
}

/// Who wrote something, and whether that counts.
#[derive(Clone, Copy, PartialEq)]
enum Author {
    User,
    Approved,
    Unapproved,
}

struct Merge<'a> {
    snapshot: &'a Snapshot,
    project: Author,
    enabled_plugins: IndexMap<&'a str, &'a Location>,
    disabled_servers: HashMap<&'a str, &'a Location>,
}

impl<'a> Merge<'a> {
    fn new(snapshot: &'a Snapshot) -> Self {
        let project = if snapshot.is_approved { Author::Approved } else { Author::Unapproved };
        let mut merge = Self {
            snapshot,
            project,
            enabled_plugins: IndexMap::new(),
            disabled_servers: HashMap::new(),
        };
        let named = |(name, at): &'a (String, Location)| (name.as_str(), at);
        for source in merge.trusted() {
            merge.enabled_plugins.extend(source.settings.enabled_plugins.iter().map(named));
            merge.disabled_servers.extend(source.settings.disabled_servers.iter().map(named));
        }
        merge
    }

    /// The files that count, highest precedence first.
    fn trusted(&self) -> impl Iterator<Item = &'a Source> + use<'a> {
        let is_approved = self.snapshot.is_approved;
        self.snapshot
            .sources
            .files()
            .filter(move |source| is_approved || source.scope != Scope::Project)
    }

    /// The plugins that count. An approved project's plugin replaces the user's of the same name.
    fn active_plugins(&self) -> Vec<(&'a Package, Author)> {
        let sources = &self.snapshot.sources;
        let project =
            sources.project_extensions.plugins.iter().filter(|_| self.snapshot.is_approved);
        let user = sources.user_extensions.plugins.iter().map(|package| (package, Author::User));
        let mut seen = HashSet::new();
        let is_active = |(package, _): &(&'a Package, Author)| {
            let name = package.plugin.name.as_str();
            self.enabled_plugins.contains_key(name) && seen.insert(name)
        };
        project.map(|package| (package, Author::Approved)).chain(user).filter(is_active).collect()
    }

    /// The project's plugins that approval would make active.
    fn waiting_plugins(&self) -> impl Iterator<Item = &'a Package> {
        let sources = &self.snapshot.sources;
        let own = sources.project.iter().flat_map(|source| &source.settings.enabled_plugins);
        let own: HashSet<&str> = own.map(|(name, _)| name.as_str()).collect();
        sources.project_extensions.plugins.iter().filter(move |package| {
            let name = package.plugin.name.as_str();
            !self.snapshot.is_approved
                && (own.contains(name) || self.enabled_plugins.contains_key(name))
        })
    }

    fn needs_trust(&self, what: &str, name: &str) -> Error {
        let (reason, hint) = match &self.snapshot.decision {
            None => (
                "this workspace is not approved yet",
                "review what it would run with `clarvis trust`",
            ),
            Some(Decision::Denied) => {
                ("you denied this workspace", "review it again with `clarvis trust`")
            }
            Some(Decision::Approved(_)) => (
                "this workspace has changed since you approved it",
                "see what changed with `clarvis trust`",
            ),
        };
        Kind::NeedsTrust.error(format!("{what} `{name}` needs trust: {reason}")).hint(hint)
    }

    /// The names that a lapsed approval gave to the project. The user's own do not take them back.
    fn withheld(&self, kind: ItemKind) -> HashSet<&'a str> {
        let lapsed = self.snapshot.lapsed().into_iter();
        lapsed.flat_map(|approval| approval.names(kind)).map(|item| item.name.as_str()).collect()
    }

    fn servers(&self) -> IndexMap<String, Arc<Declared>> {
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
                    placeholder(name, Standing::Invalid(unavailable(name, failure.clone())))
                }
                None if author == Author::User
                    && server.scope > Scope::Project
                    && withheld.contains(name) =>
                {
                    placeholder(
                        name,
                        Standing::Untrusted(self.needs_trust("server", name).about(name)),
                    )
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
        let finish = |(name, declared): (String, Declared)| {
            (
                name,
                Arc::new(Declared {
                    listed: is_alone || declared.scope != Scope::Builtin,
                    ..declared
                }),
            )
        };
        servers.into_iter().map(finish).collect()
    }

    fn declare(&self, server: &Server, author: Author) -> Declared {
        let name = &server.name;
        let switched_off =
            self.disabled_servers.get(name.as_str()).filter(|_| server.scope != Scope::Managed);
        let mut options = server.options.clone();
        let standing = if let Some(at) =
            switched_off.copied().or((!server.enabled).then_some(&server.source))
        {
            options.required = false;
            let error =
                Kind::InvalidSettings.error(format!("server `{name}` is disabled")).at(at.clone());
            Standing::Disabled(
                error.hint(format!("run `clarvis mcp enable {}`", quote(name))).about(name),
            )
        } else if author == Author::Unapproved {
            // A stranger's file has no say in whether a run may start.
            options.required &= self.snapshot.lapsed().is_some();
            Standing::Untrusted(
                self.needs_trust("server", name).at(server.source.clone()).about(name),
            )
        } else {
            match self.clear(server, author) {
                Ok(cleared) => Standing::Cleared(cleared),
                Err(error) => Standing::Invalid(unavailable(name, error)),
            }
        };
        let entry = server.definition.as_ref().ok().map(|definition| &definition.entry);
        Declared {
            name: name.clone(),
            scope: server.scope,
            source: (server.scope != Scope::Builtin).then(|| server.source.clone()),
            transport: entry.map(|entry| entry.kind()),
            target: entry.map(|entry| entry.masked().target()).unwrap_or_default(),
            listed: true,
            options,
            standing,
        }
    }

    fn clear(&self, server: &Server, author: Author) -> Result<Cleared> {
        let definition = server.definition.clone()?;
        definition.env_file.clone().transpose()?;
        if author == Author::User {
            return Ok(Cleared::of_user(server, definition));
        }
        refuse_own_credentials(self.snapshot, &definition)?;
        Ok(Cleared::of_project(server, definition))
    }

    fn agents(&self) -> IndexMap<String, Result<Agent>> {
        let sources = &self.snapshot.sources;
        let withheld = self.withheld(ItemKind::Agent);
        let mut agents = IndexMap::new();
        let mut offer = |files: &[AgentFile], author| {
            for file in files {
                let is_held = author == Author::Unapproved || withheld.contains(file.name.as_str());
                let agent = || {
                    if is_held {
                        Err(self.needs_trust("agent", &file.name))
                    } else {
                        file.agent.clone()
                    }
                };
                agents.entry(file.name.clone()).or_insert_with(agent);
            }
        };
        if self.snapshot.is_approved {
            offer(&sources.project_extensions.agents, self.project);
        }
        offer(&sources.user_extensions.agents, Author::User);
        self.active_plugins()
            .into_iter()
            .for_each(|(package, author)| offer(&package.agents, author));
        offer(&sources.project_extensions.agents, self.project);
        self.waiting_plugins().for_each(|package| offer(&package.agents, Author::Unapproved));
        agents.sort_keys();
        agents
    }

    fn policy(&self) -> (Permissions, Vec<Hook>) {
        let (mut permissions, mut hooks) = (Permissions::default(), Vec::new());
        if let Some(lapsed) = self.snapshot.lapsed() {
            let source =
                whole(&self.snapshot.workspace.root.join(".clarvis").join("settings.json"));
            let rule = |glob: &String| Rule { glob: glob.clone(), source: source.clone() };
            permissions.ask.extend(lapsed.ask.iter().map(rule));
            permissions.deny.extend(lapsed.deny.iter().map(rule));
            hooks.extend(
                lapsed
                    .hooks
                    .iter()
                    .map(|matcher| Hook::withdrawn(matcher, Scope::Project, &source)),
            );
        }
        for source in self.trusted() {
            permissions.extend(&source.settings.permissions);
            hooks.extend(source.settings.hooks.iter().map(|hook| hook.compile(source.scope)));
        }
        (permissions, hooks)
    }

    fn plugins(&self) -> Vec<Plugin> {
        let (sources, active) = (&self.snapshot.sources, self.active_plugins());
        let describe = |package: &Package| {
            let mut plugin = package.plugin.clone();
            plugin.enabled = active.iter().any(|(other, _)| other.plugin.path == plugin.path);
            if plugin.scope == Scope::Project && !self.snapshot.is_approved {
                plugin
                    .problem
                    .get_or_insert_with(|| self.needs_trust("plugin", &package.plugin.name));
            }
            plugin
        };
        sources
            .project_extensions
            .plugins
            .iter()
            .chain(&sources.user_extensions.plugins)
            .map(describe)
            .collect()
    }

    /// Deleting a project's files is a change too, and waits for a decision if anything still binds.
    fn state(
        &self,
        servers: &IndexMap<String, Arc<Declared>>,
        agents: &IndexMap<String, Result<Agent>>,
    ) -> TrustState {
        let snapshot = self.snapshot;
        let binds = snapshot.lapsed().is_some_and(|lapsed| {
            !(lapsed.ask.is_empty() && lapsed.deny.is_empty() && lapsed.hooks.is_empty())
                || servers.values().any(|server| matches!(server.standing, Standing::Untrusted(_)))
                || agents
                    .values()
                    .any(|agent| agent.as_ref().is_err_and(|error| error.kind == Kind::NeedsTrust))
        });
        let has_unread = snapshot.approval().is_some() && !snapshot.unread.is_empty();
        match snapshot.decision {
            _ if snapshot.is_empty && !binds && !has_unread => TrustState::Empty,
            _ if snapshot.is_approved => TrustState::Approved,
            Some(Decision::Denied) => TrustState::Denied,
            _ => TrustState::Pending,
        }
    }

    fn warnings(&self) -> Vec<Error> {
        let (snapshot, sources) = (self.snapshot, &self.snapshot.sources);
        let dropped = sources.files().filter(|source| !snapshot.depends_on(source));
        let dropped = dropped.filter_map(|source| {
            Some(source.failure.clone()?.context("a settings file is ignored"))
        });
        let active = self.active_plugins();
        let is_installed = |name: &str| {
            let mut all =
                sources.project_extensions.plugins.iter().chain(&sources.user_extensions.plugins);
            all.any(|package| package.plugin.name == name)
        };
        let missing = self.enabled_plugins.iter().filter(|(name, _)| !is_installed(name)).map(
            |(name, at)| {
                let warning = Kind::InvalidSettings
                    .error(format!("plugin `{name}` is enabled and not installed"));
                warning
                    .at((*at).clone())
                    .hint("install it with `clarvis plugin install`, or remove the name")
            },
        );
        // A project that declares nothing has no review, and a slip may be the reason.
        let is_heard = |source: &&Source| {
            source.scope != Scope::Project || snapshot.is_approved || snapshot.is_empty
        };
        let own = sources.files().filter(is_heard).flat_map(|source| &source.settings.warnings);
        let own =
            own.chain(&sources.user_extensions.warnings)
                .chain(
                    sources
                        .project_extensions
                        .warnings
                        .iter()
                        .filter(|_| snapshot.is_approved || snapshot.is_empty),
                )
                .chain(active.iter().flat_map(|(package, _)| {
                    package.plugin.problem.iter().chain(&package.warnings)
                }));
        dropped.chain(missing).chain(own.cloned()).take(MAX_WARNINGS).collect()
    }
}

/// A name that belongs to a project entry which is not at hand.
fn placeholder(name: &str, standing: Standing) -> Declared {
    Declared {
        name: name.to_owned(),
        scope: Scope::Project,
        source: None,
        transport: None,
        target: String::new(),
        listed: true,
        options: Options::default(),
        standing,
    }
}

/// A name as one word of a command in a hint.
pub fn quote(name: &str) -> String {
    shlex::try_quote(name).map_or_else(|_| "NAME".to_owned(), Into::into)
}

/// A remote entry chooses both the credential and where it goes, and is easy to approve unread.
pub fn refuse_own_credentials(snapshot: &Snapshot, definition: &Definition) -> Result<()> {
    if definition.entry.stdio().is_some() {
        return Ok(());
    }
    let keys = &snapshot.sources.user.settings.provider_keys;
    let is_own = |name: &&String| {
        credentials::is_protected(name) || keys.iter().any(|key| key.eq_ignore_ascii_case(name))
    };
    let needs = definition.entry.needs();
    match needs.variables.iter().chain(&needs.secrets).find(is_own) {
        None => Ok(()),
        Some(name) => Err(definition
            .spots
            .get("")
            .error(format!("a project's remote server may not be sent {name}, which is one of your own credentials"))
            .hint("if you do mean to send it, add the server yourself with `clarvis mcp add`")),
    }
}
