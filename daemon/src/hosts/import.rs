//! Deciding what becomes of each of a host's entries, and adding the new ones to the settings.

use std::collections::HashMap;
use std::path::Path;

use indexmap::IndexMap;

use super::document::{Document, Found};
use super::secrets::Keeper;
use super::{HostFile, Mode, Moved, Outcome, Report, translate};
use crate::error::{Error, Kind, Location, Result, shell_word};
use crate::home::Home;
use crate::platform::canonicalize;
use crate::session::Core;
use crate::settings::{
    Caller, Entry, Member, Node, Reader, Scope, Sources, Transport, TransportKind, Workspace,
};
use crate::work::blocking;

/// Without a `scope`, one of the workspace's own files goes to local scope and any other to user
/// scope: a project's relative paths must not start to apply everywhere.
pub async fn import(
    core: &Core,
    caller: &Caller,
    file: HostFile,
    scope: Option<Scope>,
    mode: Mode,
) -> Result<Report> {
    if scope == Some(Scope::Project) {
        let error = Kind::InvalidArgument.error("servers are imported to local or user scope");
        return Err(error.hint("a project's own files are read where they are"));
    }
    let (_, plan) = Plan::make(core, caller, file, scope, &Purpose::Import).await?;
    let entries = plan.carry_out(core, mode).await?.into_iter().map(|step| step.moved).collect();
    Ok(Report { backup: None, entries })
}

pub(super) enum Purpose {
    Import,
    Adopt { shared: Vec<String> },
}

/// One of the host's entries.
pub(super) struct Step {
    pub moved: Moved,
    /// What Clarvis has under that name once the plan is carried out, unless that is a clash.
    pub entry: Option<Entry>,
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
    to_share: Vec<String>,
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
            to_share: Vec::new(),
        })
    }
}

pub(super) struct Plan<'a> {
    steps: Vec<Step>,
    destinations: IndexMap<Place, Destination>,
    keeper: Keeper<'a>,
}

/// The part of planning that reads files.
struct Survey {
    document: Document,
    steps: Vec<Step>,
    destinations: IndexMap<Place, Destination>,
}

impl Survey {
    /// Each step's `entry` is still the host's, with its literal credentials. Blocks.
    fn take(home: &Home, here: Workspace, file: &HostFile, scope: Option<Scope>) -> Result<Self> {
        let document = Document::read(file)?;
        let read = |workspace: &Workspace| Sources::read(home, workspace, &mut Reader::default());
        let sources = read(&here);
        let real = |path: &Path| canonicalize(path).ok();
        let is_projects = sources.project.iter().any(|own| real(&own.path) == real(&file.path));
        let scope = scope.unwrap_or(if is_projects { Scope::Local } else { Scope::User });
        let (mut steps, mut destinations) = (Vec::new(), IndexMap::new());
        for found in &document.entries {
            let place = match found.id.project.as_deref().map(Path::new) {
                Some(root) => Workspace::find(home, root, Some(root)).map(|at| (at, Scope::Local)),
                None => Ok((here.clone(), scope)),
            };
            if let Ok(place @ (workspace, scope)) = &place
                && !destinations.contains_key(place)
            {
                destinations.insert(place.clone(), Destination::of(&read(workspace), *scope)?);
            }
            steps.push(Step::read(file, found, place, &sources));
        }
        Ok(Self { document, steps, destinations })
    }
}

impl Step {
    fn read(file: &HostFile, found: &Found, place: Result<Place>, sources: &Sources) -> Self {
        let mut moved = Moved::new(&found.id);
        let mut notes = Vec::new();
        let entry = translate::entry(file.host, found, &mut notes).and_then(|mut entry| {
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
        Self { moved, entry, place: place.ok() }
    }
}

impl<'a> Plan<'a> {
    /// Writes nothing. The plan has a step for each of the document's entries, in their order.
    pub async fn make(
        core: &'a Core,
        caller: &Caller,
        file: HostFile,
        scope: Option<Scope>,
        purpose: &Purpose,
    ) -> Result<(Document, Self)> {
        // Applies the user's choice of credential store.
        core.reload_settings(&caller.workspace).await?;
        let (home, here) = (core.home.clone(), caller.workspace.clone());
        let Survey { document, mut steps, destinations } =
            blocking(move || Survey::take(&home, here, &file, scope)).await?;
        let mut plan = Self { steps: Vec::new(), destinations, keeper: Keeper::new(&core.secrets) };
        for (step, found) in steps.iter_mut().zip(&document.entries) {
            if let (Some(entry), Some(place)) = (step.entry.take(), &step.place) {
                step.entry = plan.place(&mut step.moved, entry, place, found, purpose).await?;
            }
            tokio::task::yield_now().await;
        }
        plan.steps = steps;
        if let Purpose::Adopt { shared } = purpose {
            shared.iter().try_for_each(|name| plan.share(name))?;
        }
        Ok((document, plan))
    }

    /// Returns the entry that Clarvis will have for the host's.
    async fn place(
        &mut self,
        moved: &mut Moved,
        entry: Entry,
        place: &Place,
        found: &Found,
        purpose: &Purpose,
    ) -> Result<Option<Entry>> {
        let destination = &mut self.destinations[place];
        let present = destination.present.get(&moved.name);
        if entry.is_bridge() {
            moved.outcome = Outcome::Bridged;
            return Ok(present.and_then(|(entry, _)| entry.clone().ok()));
        }
        if !entry.enabled && matches!(purpose, Purpose::Adopt { .. }) {
            // Otherwise turning it on in the host would no longer be enough.
            let reason = Kind::InvalidSettings.error("it is disabled").at(found.at.clone());
            moved.leave_alone(reason.hint("adopt again once you have enabled it"));
            return Ok(None);
        }
        let clash = match (destination.taken.get(&moved.name), present) {
            (Some(reason), _) => Some(reason.clone()),
            (None, Some((ours, at))) => {
                let difference = difference(&self.keeper, ours, &entry).await?;
                difference.map(|reason| reason.at(at.clone().unwrap_or(found.at.clone())))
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
                let concealed = self.keeper.conceal(&moved.name, &entry).await?;
                moved.outcome = Outcome::Imported;
                moved.secrets = concealed.secrets.iter().map(|(name, _)| name.clone()).collect();
                self.keeper.promise(concealed.secrets);
                destination.present.insert(moved.name.clone(), (Ok(concealed.entry.clone()), None));
                destination.additions.push((moved.name.clone(), concealed.entry.to_node()));
                concealed.entry
            }
        };
        let Some(missing) = missing_secret(&self.keeper, &entry).await? else {
            return Ok(Some(entry));
        };
        match purpose {
            Purpose::Import => moved.note(missing.at(found.at.clone())),
            Purpose::Adopt { .. } => {
                let hint = format!("{}, and adopt again", missing.hint.clone().unwrap_or_default());
                moved.leave_alone(missing.at(found.at.clone()).hint(hint));
            }
        }
        Ok(None)
    }

    fn share(&mut self, name: &str) -> Result<()> {
        let refuse = |why: &str| {
            Kind::InvalidArgument.error(format!("nothing was changed: `{name}` {why}")).about(name)
        };
        let mut steps = self.steps.iter().filter(|step| step.moved.name == name).peekable();
        if steps.peek().is_none() {
            let names = self.steps.iter().map(|step| step.moved.name.as_str());
            return Err(refuse("is not among the host's servers").suggest(name, names));
        }
        for step in steps {
            let (Some(entry), Some(place)) = (&step.entry, &step.place) else { continue };
            let stdio = entry.stdio().ok_or_else(|| {
                refuse("is a remote server, and only a process can be shared")
                    .hint("leave it out of `--shared`: hosts share its login anyway")
            })?;
            if !stdio.shared {
                self.destinations[place].to_share.push(name.to_owned());
            }
        }
        Ok(())
    }

    /// Secrets come first, so that no entry ever refers to one that is missing.
    pub async fn carry_out(mut self, core: &Core, mode: Mode) -> Result<Vec<Step>> {
        if mode == Mode::Preview {
            return Ok(self.steps);
        }
        self.keeper.store().await?;
        for (place, destination) in self.destinations {
            let (workspace, scope) = &place;
            if !destination.additions.is_empty() {
                let edited = core
                    .settings_store
                    .add_servers(workspace, *scope, destination.additions)
                    .await?;
                let added =
                    self.steps.iter_mut().filter(|step| step.place.as_ref() == Some(&place));
                for Step { moved, .. } in added {
                    let own = edited
                        .warnings
                        .iter()
                        .filter(|note| note.server.as_ref() == Some(&moved.name));
                    moved.warnings.extend(own.cloned());
                }
            }
            for name in &destination.to_share {
                core.settings_store.share_server(workspace, *scope, name).await?;
            }
        }
        Ok(self.steps)
    }
}

/// Why Clarvis's entry cannot stand for the host's, if it cannot. No value is quoted.
async fn difference(
    keeper: &Keeper<'_>,
    ours: &Result<Entry>,
    theirs: &Entry,
) -> Result<Option<Error>> {
    let how = match ours {
        Ok(ours) => {
            let (ours, theirs) = (keeper.reveal(ours).await?, keeper.reveal(theirs).await?);
            let keys = translate::differences(&ours, &theirs);
            if keys.is_empty() {
                return Ok(None);
            }
            format!("differs in `{}`", keys.join("`, `"))
        }
        Err(_) => "is invalid".to_owned(),
    };
    let reason =
        Kind::InvalidSettings.error(format!("Clarvis has a server of that name that {how}"));
    Ok(Some(reason.hint("rename one of the two, or remove this one with `clarvis mcp remove`")))
}

/// VS Code keeps the answers to its `${input:...}` prompts to itself.
async fn missing_secret(keeper: &Keeper<'_>, entry: &Entry) -> Result<Option<Error>> {
    for name in entry.needs().secrets {
        if keeper.get(&name).await?.is_none() {
            let quoted = shell_word(&name);
            let error = Kind::InvalidSettings.error(format!("it needs the secret `{name}`"));
            return Ok(Some(error.hint(format!("run `clarvis secret set {quoted}`"))));
        }
    }
    Ok(None)
}
