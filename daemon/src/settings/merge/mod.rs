//! Precedence and trust: from a snapshot to the settings that sessions act on.

mod outer;
mod servers;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;

use crate::error::{Error, Kind, Location, Result};
use crate::json::Json;
use crate::settings::{
    Agent, AgentFile, Hook, Package, Permissions, Plugin, Profile, Rule, Scope, Source,
};
use crate::settings::{DeclaredServer, LaunchStatus, Member, Settings, pasted_entry};
use crate::store::vault::Mode;
use crate::trust::TrustState;
use crate::trust::items::{ItemKind, PROFILE_PREFIX};
use crate::trust::record::Decision;
use crate::trust::snapshot::Snapshot;

const MAX_WARNINGS: usize = 100;

pub fn settings(snapshot: &Arc<Snapshot>) -> Settings {
    let mut settings = own_settings(snapshot);
    if let Some(outer) = &snapshot.outer {
        settings.add_outer(self::settings(outer));
    }
    settings
}

/// The settings for [`Workspace::user_servers_first`](super::Workspace), if they differ.
pub fn with_user_servers_first(settings: &Settings) -> Option<Settings> {
    let snapshot = &*settings.snapshot;
    let is_of_workspace =
        |server: &DeclaredServer| matches!(server.scope, Scope::Local | Scope::Project);
    settings.servers.values().find(|server| is_of_workspace(server))?;
    let user = &snapshot.sources.user.settings;
    // A name in the local list turns off the entry that is in effect here, and not the hidden one.
    let disabled = user.disabled_servers.iter().map(|(name, at)| (name.as_str(), at));
    let merge = Merge { disabled_servers: disabled.collect(), ..Merge::new(snapshot) };
    let mut settings = settings.clone();
    settings.servers.retain(|_, server| !is_of_workspace(server));
    for server in &user.servers {
        let declare = || Arc::new(merge.declare(server, Author::User));
        settings.servers.entry(server.name.clone()).or_insert_with(declare);
    }
    settings.servers.sort_keys();
    Some(settings)
}

impl Settings {
    /// A copy whose only server is `entry`, which a person typed for `mcp try`. Rules and hooks
    /// still apply to it. Blocks if the entry has an `envFile`.
    pub fn with_trial_server(&self, name: &str, entry: &Json) -> Result<Settings> {
        let node = pasted_entry(entry.as_bytes())?;
        let member = Member { name: name.to_owned(), at: node.at.clone(), node };
        let mut warnings = Vec::new();
        let server = self.snapshot.sources.unsaved_server(&member, &mut warnings);
        let server = server.ok_or_else(|| {
            Kind::InvalidArgument
                .error("that command runs `clarvis mcp serve`, which would call itself")
        })?;
        let merge = Merge { disabled_servers: HashMap::new(), ..Merge::new(&self.snapshot) };
        let mut declared = merge.declare(&server, Author::User);
        if let LaunchStatus::Invalid(error) = declared.status {
            return Err(error);
        }
        (declared.source, declared.options.shared) = (None, false);
        let servers = IndexMap::from([(name.to_owned(), Arc::new(declared))]);
        Ok(Settings { servers, warnings, ..self.clone() })
    }
}

/// Leaves out the workspaces around this one.
pub fn own_settings(snapshot: &Arc<Snapshot>) -> Settings {
    let merge = Merge::new(snapshot);
    let (servers, agents) = (merge.servers(), merge.agents());
    let (permissions, hooks) = merge.policy();
    let user = &snapshot.sources.user.settings;
    let needed = snapshot.sources.files().filter(|source| snapshot.depends_on(source));
    let model = merge.trusted().find_map(|source| source.settings.default_model.as_ref());
    let (profiles, withheld_profiles) = merge.profiles();
    let trust = merge.state(&servers, &agents);
    Settings {
        trust,
        overall_trust: trust,
        snapshot: snapshot.clone(),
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
        profiles,
        withheld_profiles,
        activity: user.activity.clone(),
        embedding_model: user.embedding_model.clone(),
        provider_keys: user.provider_keys.clone(),
        credential_store: match user.credential_store {
            // The file that does not parse may be one that forbids plain storage.
            Mode::Auto if snapshot.sources.user.failure.is_some() => Mode::Keyring,
            mode => mode,
        },
    }
}

fn add_profile(profiles: &mut IndexMap<String, Profile>, name: &str, profile: &Profile) {
    match profiles.get_mut(name) {
        Some(existing) => existing.narrow(profile),
        None => drop(profiles.insert(name.to_owned(), profile.clone())),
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
        let error = Kind::NeedsTrust.error(reason).hint(hint);
        match what {
            "server" => error.of_server(name, "needs trust"),
            _ => error.context(format!("{what} `{name}` needs trust")),
        }
    }

    /// The names that a lapsed approval gave to the project. The user's own do not take them back.
    fn withheld(&self, kind: ItemKind) -> HashSet<&'a str> {
        let lapsed = self.snapshot.lapsed().into_iter();
        lapsed.flat_map(|approval| approval.names(kind)).map(|item| item.name.as_str()).collect()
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

    /// The profiles that can be used, and those that wait for approval.
    ///
    /// A project's profile narrows the user's of the same name. So when the approval lapses, the
    /// name stays unavailable instead of becoming wider.
    fn profiles(&self) -> (IndexMap<String, Profile>, IndexMap<String, Error>) {
        let sources = &self.snapshot.sources;
        let mut profiles: IndexMap<String, Profile> = IndexMap::new();
        let own = sources.files().filter(|source| source.scope != Scope::Project);
        for (name, profile) in own.flat_map(|source| &source.settings.profiles) {
            profiles.entry(name.clone()).or_insert_with(|| profile.clone());
        }
        let lapsed = self.withheld(ItemKind::Setting).into_iter();
        let mut waiting: Vec<&str> =
            lapsed.filter_map(|name| name.strip_prefix(PROFILE_PREFIX)).collect();
        for (name, profile) in sources.project.iter().flat_map(|source| &source.settings.profiles) {
            if self.snapshot.is_approved {
                add_profile(&mut profiles, name, profile);
            } else if !profiles.contains_key(name) {
                waiting.push(name);
            }
        }
        let refusal = |name: &str| (name.to_owned(), self.needs_trust("profile", name));
        let withheld: IndexMap<String, Error> = waiting.into_iter().map(refusal).collect();
        profiles.retain(|name, _| !withheld.contains_key(name));
        (profiles, withheld)
    }

    fn policy(&self) -> (Permissions, Vec<Hook>) {
        let (mut permissions, mut hooks) = (Permissions::default(), Vec::new());
        if let Some(lapsed) = self.snapshot.lapsed() {
            let source = Location::whole(
                &self.snapshot.workspace.root.join(".clarvis").join("settings.json"),
            );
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
        servers: &IndexMap<String, Arc<DeclaredServer>>,
        agents: &IndexMap<String, Result<Agent>>,
    ) -> TrustState {
        let snapshot = self.snapshot;
        let binds = snapshot.lapsed().is_some_and(|lapsed| {
            !(lapsed.ask.is_empty() && lapsed.deny.is_empty() && lapsed.hooks.is_empty())
                || lapsed.names(ItemKind::Setting).any(|item| item.name.starts_with(PROFILE_PREFIX))
                || servers
                    .values()
                    .any(|server| matches!(server.status, LaunchStatus::Untrusted(_)))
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
        // A project that declares nothing has no review, and a typo may be the reason.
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
