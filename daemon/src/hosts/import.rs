//! Deciding what becomes of each of a host's entries, and adding the new ones to the settings.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use wildmatch::WildMatch;

use super::bridge_entry::BridgeEntry;
use super::compare::differences;
use super::document::{Document, Found};
use super::secrets::ImportSecrets;
use super::verify::ServerId;
use super::{HostFile, Mode, Moved, Outcome, Report, translate};
use crate::error::{Error, Kind, Location, Result, shell_word};
use crate::home::Home;
use crate::platform::canonicalize;
use crate::session::Core;
use crate::settings::{
    Caller, Entry, Member, Node, Reader, Scope, Sources, Transport, TransportKind, Workspace,
};
use crate::work::blocking;

pub enum ImportSource {
    File(HostFile),
    /// A file whose name and content tell whose it is.
    Path(PathBuf),
}

/// Without a `scope`, one of the workspace's own files goes to local scope and any other to user
/// scope: a project's relative paths must not start to apply everywhere.
pub async fn import(
    core: &Core,
    caller: &Arc<Caller>,
    source: ImportSource,
    scope: Option<Scope>,
    mode: Mode,
) -> Result<Report> {
    if scope == Some(Scope::Project) {
        let error = Kind::InvalidArgument.error("servers are imported to local or user scope");
        return Err(error.hint("a project's own files are read where they are"));
    }
    let _lock = super::lock().await;
    let document = blocking(move || match source {
        ImportSource::File(file) => Document::read(&file)?.existing(),
        ImportSource::Path(path) => Document::recognise(&path),
    })
    .await?;
    let file = document.file.clone();
    let mut plan = Plan::make(core, caller, vec![document], scope, Purpose::Import).await?;
    if mode == Mode::Apply {
        plan.carry_out(core).await?;
    }
    Ok(Report::new(file, plan.steps.into_iter().map(|step| step.moved).collect()))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Import,
    Adopt,
}

/// One entry of one host.
pub(super) struct Step {
    /// The index of the document that it is from.
    pub document: usize,
    pub found: Found,
    pub moved: Moved,
    /// What Clarvis has for it once the plan is carried out, if that can stand in for it.
    pub entry: Option<Entry>,
    /// It runs the bridge in the way that version 0.1 wrote.
    needs_upgrade: bool,
    /// It needs that upgrade, or runs a `clarvis` that is no longer there.
    pub needs_repair: bool,
    place: Option<Place>,
}

/// A settings file, as the workspace and scope that lead to it.
type Place = (Workspace, Scope);

/// What one settings file has, and what it is to gain.
struct Destination {
    /// With the place of each in the file, unless this import is adding it.
    present: HashMap<String, (Result<Entry>, Option<Location>)>,
    /// Names that would not lead to an entry in this file, with the reason.
    taken: HashMap<String, Error>,
    additions: Vec<(String, Node)>,
    /// Servers, each with a key that is to be set to true.
    flags: IndexSet<(String, &'static str)>,
}

impl Destination {
    fn of(sources: &Sources, scope: Scope) -> Result<Self> {
        let source = if scope == Scope::Local { &sources.local } else { &sources.user };
        if let Some(failure) = &source.failure {
            return Err(failure.clone().context("nothing was changed"));
        }
        let present = source.settings.servers.iter().map(|server| {
            let entry = server.definition.clone().map(|definition| definition.entry.clone());
            (server.name.clone(), (entry, Some(server.source.clone())))
        });
        let reason = |name: &String, why: &str, at: &Location| {
            (name.clone(), Kind::InvalidSettings.error(why).at(at.clone()))
        };
        let managed = sources.managed.settings.servers.iter();
        let managed = managed.map(|s| reason(&s.name, "a managed server has that name", &s.source));
        let disabled = [&sources.user, source].map(|source| &source.settings.disabled_servers);
        let disabled = disabled.into_iter().flatten();
        let disabled = disabled.map(|(name, at)| reason(name, "Clarvis has it disabled", at));
        Ok(Self {
            present: present.collect(),
            taken: disabled.chain(managed).collect(),
            additions: Vec::new(),
            flags: IndexSet::new(),
        })
    }
}

pub(super) struct Plan<'a> {
    pub steps: Vec<Step>,
    destinations: IndexMap<Place, Destination>,
    secrets: ImportSecrets<'a>,
}

/// The part of planning that reads files. Each step's `entry` is still the host's, with its literal
/// credentials. Blocks.
fn survey(
    home: &Home,
    caller: &Caller,
    documents: Vec<Document>,
    scope: Option<Scope>,
) -> Result<(Vec<Step>, IndexMap<Place, Destination>)> {
    let read = |workspace: &Workspace| Sources::read(home, workspace, &mut Reader::default());
    let (here, sources) = (&caller.workspace, read(&caller.workspace));
    let (mut steps, mut destinations) = (Vec::new(), IndexMap::new());
    for (index, Document { file, entries, .. }) in documents.into_iter().enumerate() {
        let is_inside = canonicalize(&file.path).is_ok_and(|path| path.starts_with(&here.root));
        let is_projects = is_inside
            && (file.is_shared_by_project(home, &caller.env)
                || sources.project.iter().any(|own| own.path == file.path));
        let scope = scope.unwrap_or(if is_projects { Scope::Local } else { Scope::User });
        for found in entries.into_iter().filter(Found::is_server) {
            let place = match found.id.project.as_deref().map(Path::new) {
                Some(root) => Workspace::find(home, root, Some(root)).map(|at| (at, Scope::Local)),
                None => Ok((here.clone(), scope)),
            };
            if let Ok(place @ (workspace, scope)) = &place
                && !destinations.contains_key(place)
            {
                destinations.insert(place.clone(), Destination::of(&read(workspace), *scope)?);
            }
            steps.push(Step::read(index, &file, found, place, caller, &sources));
        }
    }
    Ok((steps, destinations))
}

impl Step {
    fn read(
        document: usize,
        file: &HostFile,
        found: Found,
        place: Result<Place>,
        caller: &Caller,
        sources: &Sources,
    ) -> Self {
        let mut moved = Moved::new(&found.id, Outcome::Skipped);
        let mut notes = Vec::new();
        let entry = translate::entry(file.host, &found, &caller.env, &mut notes);
        let entry = entry.and_then(|mut entry| {
            moved.target = entry.masked().target();
            let (workspace, scope) = place.as_ref().map_err(Error::clone)?;
            moved.workspace = (*scope == Scope::Local).then(|| workspace.root.clone());
            if let Transport::Remote(remote) = &mut entry.transport {
                // The host has one login for all projects, and a WebSocket has none.
                remote.oauth.all_workspaces =
                    *scope == Scope::User && remote.kind != TransportKind::Ws;
            }
            let node = entry.to_node();
            let member = Member { name: found.id.name.clone(), at: node.at.clone(), node };
            sources.check_entry(&member, *scope, &mut Vec::new()).map(|_| entry)
        });
        notes.into_iter().for_each(|note| moved.note(note.at(found.at.clone())));
        let entry = entry.map_err(|error| moved.leave_alone(error.at(found.at.clone()))).ok();
        let bridge = BridgeEntry::of(file.host, &found);
        let bridge = bridge.filter(|bridge| bridge.server.as_ref() == Some(&found.id.name));
        let needs_upgrade = bridge.as_ref().is_some_and(|bridge| bridge.needs_upgrade(&found));
        let needs_repair = needs_upgrade || bridge.is_some_and(|bridge| bridge.lacks_program());
        Self { document, found, moved, entry, needs_upgrade, needs_repair, place: place.ok() }
    }

    pub fn server(&self) -> Option<ServerId> {
        let (workspace, scope) = self.place.clone()?;
        Some(ServerId { workspace, scope, name: self.moved.name.clone() })
    }
}

impl<'a> Plan<'a> {
    /// Writes nothing. The plan has a step for each server of the documents, in their order.
    pub async fn make(
        core: &'a Core,
        caller: &Arc<Caller>,
        documents: Vec<Document>,
        scope: Option<Scope>,
        purpose: Purpose,
    ) -> Result<Self> {
        // Applies the user's choice of credential store.
        core.reload_settings(&caller.workspace).await?;
        let (home, caller) = (core.home.clone(), caller.clone());
        let (mut steps, destinations) =
            blocking(move || survey(&home, &caller, documents, scope)).await?;
        let mut plan =
            Self { steps: Vec::new(), destinations, secrets: ImportSecrets::new(&core.secrets) };
        for step in &mut steps {
            if let (Some(theirs), Some(place)) = (step.entry.take(), step.place.clone()) {
                step.entry = plan.place(step, &theirs, &place, purpose).await?;
                if purpose == Purpose::Adopt {
                    plan.match_host(step, &theirs, &place);
                }
            }
            tokio::task::yield_now().await;
        }
        plan.steps = steps;
        Ok(plan)
    }

    /// Returns the entry that Clarvis will have for the host's.
    async fn place(
        &mut self,
        Step { moved, found, .. }: &mut Step,
        entry: &Entry,
        place: &Place,
        purpose: Purpose,
    ) -> Result<Option<Entry>> {
        let destination = &mut self.destinations[place];
        let present = destination.present.get(&moved.name);
        if entry.is_bridge() {
            moved.outcome = Outcome::Bridged;
            return Ok(present.and_then(|(entry, _)| entry.clone().ok()));
        }
        if !entry.enabled && purpose == Purpose::Adopt {
            // Otherwise turning it on in the host would no longer be enough.
            let reason = Kind::InvalidSettings.error("it is disabled").at(found.at.clone());
            moved.leave_alone(reason.hint("adopt again once you have enabled it"));
            return Ok(None);
        }
        let clash = match (destination.taken.get(&moved.name), present) {
            (Some(reason), _) => Some(reason.clone()),
            (None, Some((ours, at))) => {
                let clash = clash(&self.secrets, ours, entry).await?;
                clash.map(|reason| reason.at(at.clone().unwrap_or(found.at.clone())))
            }
            (None, None) => None,
        };
        if let Some(reason) = clash {
            moved.outcome = Outcome::Clash;
            moved.leave_alone(reason);
            return Ok(None);
        }
        let entry = match present {
            Some((ours, _)) => {
                moved.outcome = Outcome::Present;
                ours.clone()?
            }
            None => {
                let concealed = self.secrets.conceal(&moved.name, entry).await?;
                moved.outcome = Outcome::Imported;
                moved.secrets = concealed.secrets.iter().map(|(name, _)| name.clone()).collect();
                self.secrets.promise(concealed.secrets).await?;
                destination.present.insert(moved.name.clone(), (Ok(concealed.entry.clone()), None));
                destination.additions.push((moved.name.clone(), concealed.entry.to_node()));
                concealed.entry
            }
        };
        let Some(missing) = missing_secrets(&self.secrets, &entry).await? else {
            return Ok(Some(entry));
        };
        match purpose {
            Purpose::Import => moved.note(missing.at(found.at.clone())),
            Purpose::Adopt => {
                let hint = format!("{}, and adopt again", missing.hint.clone().unwrap_or_default());
                moved.leave_alone(missing.at(found.at.clone()).hint(hint));
            }
        }
        Ok(None)
    }

    /// Makes an entry that Clarvis has already give its server what this host gave it, and says
    /// where that cannot be done.
    fn match_host(&mut self, step: &mut Step, theirs: &Entry, place: &Place) {
        let Some(ours) = &step.entry else { return };
        let (moved, destination) = (&mut step.moved, &mut self.destinations[place]);
        let inherits = |entry: &Entry| entry.stdio().is_some_and(|stdio| stdio.inherit_env);
        let is_merged = moved.outcome == Outcome::Present;
        let lacks_env = ours.stdio().is_some() && inherits(theirs) && !inherits(ours);
        if lacks_env && (is_merged || step.needs_upgrade) {
            destination.flags.insert((moved.name.clone(), "inherit_env"));
            if destination.present[&moved.name].1.is_some() {
                let note = "Clarvis's entry gains `inherit_env`, since the host passes on its whole \
                            environment";
                moved.note(Kind::InvalidSettings.error(note));
            }
        }
        if is_merged && theirs.roots && !ours.roots {
            destination.flags.insert((moved.name.clone(), "roots"));
        }
        if let Some(limit) = ours.tool_timeout_sec.filter(|_| is_merged)
            && theirs.tool_timeout_sec.is_none_or(|theirs| theirs.0 > limit.0)
        {
            let seconds = limit.0.as_secs_f64();
            let note = format!("a call will be given up after {seconds} s without progress");
            let hint = "raise or remove `tool_timeout_sec` in Clarvis's entry";
            moved.note(Kind::InvalidSettings.error(note).hint(hint));
        }
        if is_merged && ours.stdio().is_some_and(|stdio| stdio.shared) {
            moved.note(sharing_note());
        }
    }

    /// Marks the stdio servers that `pattern` names as shared. A glob passes over remote ones.
    pub fn share(&mut self, pattern: &str) -> Result<()> {
        let refuse = |why: &str| {
            Kind::InvalidArgument.error(format!("nothing was changed: `{pattern}` {why}"))
        };
        let glob = WildMatch::new(pattern);
        if !self.steps.iter().any(|step| glob.matches(&step.moved.name)) {
            let names = self.steps.iter().map(|step| step.moved.name.as_str());
            return Err(refuse("is not among the host's servers").suggest(pattern, names));
        }
        for step in self.steps.iter_mut().filter(|step| glob.matches(&step.moved.name)) {
            let (Some(entry), Some(place)) = (&step.entry, &step.place) else { continue };
            let name = step.moved.name.clone();
            match entry.stdio() {
                None if name == pattern => {
                    return Err(refuse("is a remote server, and only a process can be shared")
                        .hint("leave it out of `--shared`: hosts share its login anyway"));
                }
                Some(stdio) if !stdio.shared => {
                    let is_new = self.destinations[place].flags.insert((name, "shared"));
                    if is_new {
                        step.moved.note(sharing_note());
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Secrets come first, so that no entry ever refers to one that is missing.
    pub async fn carry_out(&mut self, core: &Core) -> Result<()> {
        self.secrets.store().await?;
        for (place, destination) in std::mem::take(&mut self.destinations) {
            let ((workspace, scope), store) = (&place, &core.settings_store);
            if !destination.additions.is_empty() {
                let edited = store.add_servers(workspace, *scope, destination.additions).await?;
                let is_added = |step: &&mut Step| {
                    step.place.as_ref() == Some(&place) && step.moved.outcome == Outcome::Imported
                };
                for Step { moved, .. } in self.steps.iter_mut().filter(is_added) {
                    let own = |note: &&Error| note.server.as_ref() == Some(&moved.name);
                    moved.warnings.extend(edited.warnings.iter().filter(own).cloned());
                }
            }
            for (name, key) in &destination.flags {
                store.set_server_flag(workspace, *scope, name, key).await?;
            }
        }
        Ok(())
    }

    /// Leaves the hosts' entries for these servers alone. What this plan imported for them is taken
    /// out again, or it would clash with the host's entry once that is corrected. One that only
    /// needs a login stays, so that there is something to log in to.
    pub async fn drop_failed(
        &mut self,
        core: &Core,
        failures: &HashMap<ServerId, Error>,
    ) -> Result<()> {
        let mut unused = Vec::new();
        for step in self.steps.iter_mut().filter(|step| step.entry.is_some()) {
            let failure = step.server().and_then(|server| failures.get_key_value(&server));
            let Some((server, error)) = failure.filter(|_| step.moved.outcome != Outcome::Bridged)
            else {
                continue;
            };
            step.entry = None;
            step.moved.leave_alone(error.clone().at(step.found.at.clone()));
            if error.kind != Kind::NeedsLogin
                && std::mem::replace(&mut step.moved.outcome, Outcome::Skipped) == Outcome::Imported
            {
                let ServerId { workspace, scope, name } = server;
                core.settings_store.remove_server(workspace, Some(*scope), name.clone()).await?;
                unused.append(&mut step.moved.secrets);
            }
        }
        unused.retain(|name| !self.steps.iter().any(|step| step.moved.secrets.contains(name)));
        self.secrets.take_back(&unused).await
    }
}

fn sharing_note() -> Error {
    Kind::InvalidSettings.error(
        "as a shared server it cannot ask you questions, use the host's model or get its roots",
    )
}

/// Why Clarvis's entry cannot stand for the host's, if it cannot. No value is quoted.
async fn clash(
    secrets: &ImportSecrets<'_>,
    ours: &Result<Entry>,
    theirs: &Entry,
) -> Result<Option<Error>> {
    let how = match ours {
        Ok(ours) => match differences(secrets, ours, theirs).await? {
            keys if keys.is_empty() => return Ok(None),
            keys => format!("differs in `{}`", keys.join("`, `")),
        },
        Err(_) => "is invalid".to_owned(),
    };
    let reason =
        Kind::InvalidSettings.error(format!("Clarvis has a server of that name that {how}"));
    Ok(Some(reason.hint("rename one of the two, or remove this one with `clarvis mcp remove`")))
}

/// VS Code and Continue keep such values to themselves.
async fn missing_secrets(secrets: &ImportSecrets<'_>, entry: &Entry) -> Result<Option<Error>> {
    let mut missing = Vec::new();
    for name in entry.needs().secrets {
        if secrets.get(&name).await?.is_none() {
            missing.push(name);
        }
    }
    let commands = missing.iter().map(|name| format!("`clarvis secret set {}`", shell_word(name)));
    let noun = if missing.len() == 1 { "secret" } else { "secrets" };
    Ok((!missing.is_empty()).then(|| {
        Kind::InvalidSettings
            .error(format!("it needs the {noun} `{}`", missing.join("`, `")))
            .hint(format!("run {}", commands.collect::<Vec<_>>().join(" and ")))
    }))
}
