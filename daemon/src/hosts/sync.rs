//! Keeping enrolled hosts in step with the servers of user scope.

use std::path::PathBuf;

use indexmap::{IndexMap, IndexSet};

use super::bridge_entry::BridgeEntry;
use super::document::{EntryId, Found};
use super::pointer::{Pointer, Route};
use super::record::RecordStore;
use super::rewrite::{Edit, rewrite};
use super::{Host, HostFile, Mode, Moved, Outcome, Report};
use crate::error::{Error, Kind, Result};
use crate::home::Home;
use crate::session::Core;
use crate::settings::{Caller, Entry, Profile, Reader, Scope, Sources, Workspace};
use crate::work::blocking;

#[derive(Default)]
pub struct SyncOptions {
    /// All enrolled hosts when empty.
    pub hosts: Vec<&'static Host>,
    /// The `clarvis` that the hosts are to run from now on.
    pub program: Option<PathBuf>,
    pub profile: ProfileChoice,
    /// Only the entry of this name is touched.
    pub server: Option<String>,
}

#[derive(Default)]
pub enum ProfileChoice {
    #[default]
    Keep,
    Set(String),
    Clear,
}

/// Returns a report for each enrolled file. Trouble with one is in its report, and stops no other.
pub async fn sync(
    core: &Core,
    caller: &Caller,
    options: SyncOptions,
    mode: Mode,
) -> Result<Vec<Report>> {
    let _lock = super::lock().await;
    let (home, caller) = (core.home.clone(), caller.clone());
    blocking(move || {
        let files = enrolled(&home, &options.hosts)?;
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let servers = UserServers::read(&home, &caller.workspace)?;
        if let ProfileChoice::Set(name) = &options.profile
            && !servers.profiles.contains_key(name)
        {
            return Err(unknown_profile(name));
        }
        let save = |file: HostFile| {
            let saved = rewrite(&home, &file, mode, |edit| {
                let is_gone = edit.document.original.is_none()
                    && (file.host.needs_own_file || !edit.written.is_empty());
                // A host whose file has been deleted may have been uninstalled.
                let Some(enrolment) = edit.enrolment.as_mut().filter(|_| !is_gone) else {
                    return Vec::new();
                };
                options.program.iter().for_each(|program| enrolment.program.clone_from(program));
                match &options.profile {
                    ProfileChoice::Keep => {}
                    ProfileChoice::Set(name) => enrolment.profile = Some(name.clone()),
                    ProfileChoice::Clear => enrolment.profile = None,
                }
                let pointer = Pointer::new(&home, &caller.env, file.host, enrolment);
                let is_wanted =
                    |name: &str| options.server.as_ref().is_none_or(|only| only == name);
                servers.sync(edit, &pointer, is_wanted)
            });
            saved.unwrap_or_else(|problem| Report::failed(file, problem))
        };
        Ok(files.into_iter().map(save).collect())
    })
    .await
}

/// The enrolled files of `hosts`, or of all hosts. Blocks.
pub(super) fn enrolled(home: &Home, hosts: &[&'static Host]) -> Result<Vec<HostFile>> {
    let all = RecordStore::all(home).into_iter().filter(|(_, record)| record.enrolment.is_some());
    let mut files: Vec<HostFile> = all.map(|(file, _)| file).collect();
    files.retain(|file| hosts.is_empty() || hosts.iter().any(|host| host.name == file.host.name));
    match hosts.iter().find(|host| !files.iter().any(|file| file.host.name == host.name)) {
        Some(host) => Err(Kind::InvalidArgument
            .error(format!("nothing was changed: {} is not enrolled", host.title))
            .hint(format!("`clarvis setup --host {}` enrols it", host.name))),
        None => Ok(files),
    }
}

fn unknown_profile(name: &str) -> Error {
    Kind::NotFound
        .error(format!("user scope has no profile `{name}`"))
        .hint("a host works in many projects, so define its profile in your user settings")
}

/// What an edit of Clarvis's settings did to the enrolled hosts.
#[derive(Default)]
pub struct HostUpdates {
    /// Whole sentences.
    pub notes: Vec<String>,
    pub warnings: Vec<Error>,
}

/// Updates the enrolled hosts after a server has been added, removed, enabled or disabled.
pub async fn server_changed(core: &Core, caller: &Caller, scope: Scope, name: &str) -> HostUpdates {
    let mut updates = HostUpdates::default();
    if scope != Scope::User {
        return updates;
    }
    let options = SyncOptions { server: Some(name.to_owned()), ..SyncOptions::default() };
    let reports = sync(core, caller, options, Mode::Apply).await.unwrap_or_else(|error| {
        updates.warnings.push(error.context("the hosts were not updated"));
        Vec::new()
    });
    let mut changed: IndexMap<&str, Vec<&str>> = IndexMap::new();
    for Report { file, entries, problem, .. } in reports {
        let title = file.host.title;
        updates.warnings.extend(problem.map(|problem| {
            let retry = "`clarvis mcp sync` tries again";
            let hint = problem.hint.as_ref().map_or(retry.into(), |own| format!("{own}; {retry}"));
            problem.context(format!("{title} was not updated")).hint(hint)
        }));
        for moved in entries {
            updates
                .warnings
                .extend(moved.warnings.into_iter().map(|warning| warning.context(title)));
            let sentence = match moved.outcome {
                Outcome::Added => "Added `NAME` to",
                Outcome::Updated => "Updated `NAME` in",
                Outcome::Removed => "Removed `NAME` from",
                _ => continue,
            };
            changed.entry(sentence).or_default().push(title);
        }
    }
    let note = |(start, hosts): (&str, Vec<&str>)| {
        format!("{} {}.", start.replace("NAME", name), hosts.join(", "))
    };
    updates.notes = changed.into_iter().map(note).collect();
    updates
}

/// The servers of user scope, as enrolled hosts should see them.
pub(super) struct UserServers {
    servers: IndexMap<String, ServerState>,
    profiles: IndexMap<String, Profile>,
}

enum ServerState {
    Offered(Box<Entry>),
    Disabled,
    /// It does not work yet, so no host gains or loses it.
    HeldBack,
}

impl UserServers {
    /// Blocks.
    pub fn read(home: &Home, workspace: &Workspace) -> Result<Self> {
        let sources = Sources::read(home, workspace, &mut Reader::default());
        sources.user.failure.clone().map_or(Ok(()), Err)?;
        let user = &sources.user.settings;
        let is_listed_off =
            |name: &String| user.disabled_servers.iter().any(|(off, _)| off == name);
        let servers = user.servers.iter().map(|server| {
            let state = match &server.definition {
                _ if !server.enabled || is_listed_off(&server.name) => ServerState::Disabled,
                Ok(definition) => ServerState::Offered(definition.entry.clone().into()),
                Err(_) => ServerState::HeldBack,
            };
            (server.name.clone(), state)
        });
        let profiles = user.profiles.iter().chain(&sources.managed.settings.profiles);
        let profiles = profiles.map(|(name, profile)| (name.clone(), profile.clone()));
        Ok(Self { servers: servers.collect(), profiles: profiles.collect() })
    }

    pub fn offer(&mut self, name: &str, entry: Entry) {
        self.servers.insert(name.to_owned(), ServerState::Offered(entry.into()));
    }

    pub fn hold_back(&mut self, name: &str) {
        self.servers.insert(name.to_owned(), ServerState::HeldBack);
    }

    /// Adds, updates and withdraws the entries whose names `is_wanted` accepts. It touches only
    /// entries that are as Clarvis wrote them.
    pub fn sync(
        &self,
        edit: &mut Edit<'_>,
        pointer: &Pointer<'_>,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Vec<Moved> {
        let document = edit.document;
        let bridge = |found: &Found| BridgeEntry::of(document.file.host, found);
        let serves_all = |found: &Found| bridge(found).is_some_and(|entry| entry.server.is_none());
        let has_all =
            document.entries.iter().filter(|found| found.id.project.is_none()).any(serves_all);
        let profile = edit.enrolment.as_ref().and_then(|enrolment| enrolment.profile.as_ref());
        let profile = profile.and_then(|name| self.profiles.get(name));

        let written = edit.written.keys().filter(|id| id.project.is_none()).map(|id| &id.name);
        let names: IndexSet<String> = self.servers.keys().chain(written).cloned().collect();
        let mut rows = Vec::new();
        for name in names.iter().filter(|name| is_wanted(name)) {
            let (id, state) = (EntryId::global(name), self.servers.get(name));
            let entry = match state {
                Some(ServerState::HeldBack) => continue,
                Some(ServerState::Offered(entry)) => Some(&**entry),
                Some(ServerState::Disabled) | None => None,
            };
            let entry = entry.filter(|_| profile.is_none_or(|profile| profile.reaches(name)));
            if let Some(written) = edit.written.get_mut(&id) {
                written.server_was_removed |= state.is_none();
            }
            let is_adopted = edit.written.get(&id).is_some_and(|written| written.is_adopted());
            let route = Route { name, workspace: None, is_adopted };
            let launch = entry.map(|entry| pointer.to_server(route, entry));
            let outcome = match (edit.found(&id), launch) {
                (None, Some(launch)) if !has_all => {
                    edit.add(&id, launch, pointer.own_keys(name));
                    Outcome::Added
                }
                (None, _) => continue,
                (Some(found), Some(_)) if edit.ours(found).is_none() && bridge(found).is_none() => {
                    Outcome::Clash
                }
                (Some(found), _) if edit.ours(found).is_none() => continue,
                (Some(found), Some(launch)) if Pointer::is_current(found, &launch) => continue,
                (Some(found), Some(launch)) => {
                    edit.point(found, launch);
                    Outcome::Updated
                }
                (Some(found), None) => {
                    edit.withdraw(found);
                    Outcome::Removed
                }
            };
            let mut moved = Moved::new(&id, outcome);
            moved.target = entry.map(|entry| entry.masked().target()).unwrap_or_default();
            if let Some(found) = edit.found(&id).filter(|_| outcome == Outcome::Clash) {
                let reason = Kind::InvalidSettings.error("the host has its own entry of that name");
                let hint = "rename one of the two, or run `clarvis setup` if they are the same";
                moved.leave_alone(reason.at(found.at.clone()).hint(hint));
            } else if let Some(note) = entry.and_then(|entry| pointer.unforwarded(entry)) {
                moved.note(note);
            }
            rows.push(moved);
        }
        rows
    }
}
