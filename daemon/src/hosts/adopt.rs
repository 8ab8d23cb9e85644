//! Pointing hosts' entries at the bridge.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexSet;

use super::document::Document;
use super::overrides::{self, Override};
use super::plan::{Plan, Purpose};
use super::pointer::{Pointer, Route};
use super::record::{Enrolment, RecordStore};
use super::rewrite::{Edit, rewrite};
use super::survey::Step;
use super::sync::UserServers;
use super::{HostFile, Mode, Moved, Outcome, Report, verify};
use crate::error::{Kind, Location, Result};
use crate::home::Home;
use crate::session::Core;
use crate::settings::{Caller, Scope};
use crate::work::blocking;

#[derive(Clone)]
pub struct Adoption {
    pub files: Vec<HostFile>,
    /// The `clarvis` that the hosts are to run.
    pub program: PathBuf,
    /// Names or globs of the servers to mark as shared.
    pub shared: Vec<String>,
    /// Each server is started first, and a host is switched only to those that answer.
    pub verify: bool,
    pub extent: Extent,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// Only the entries that the hosts have.
    OwnEntries,
    /// The hosts are also enrolled, and get every server of user scope.
    Enrol,
    /// And the current project's servers are routed through Clarvis, where a host allows that.
    EnrolWithProject,
}

/// Returns a report for each file. Trouble with one file is in its report, and stops no other.
pub async fn adopt(
    core: &Arc<Core>,
    caller: &Arc<Caller>,
    adoption: Adoption,
    mode: Mode,
) -> Result<Vec<Report>> {
    let _lock = super::lock().await;
    let (home, extent) = (core.home.clone(), adoption.extent);
    let (files, for_reading) = (adoption.files.clone(), caller.clone());
    let read = blocking(move || {
        Ok(Vec::from_iter(files.iter().map(|file| read(&home, &for_reading, file, extent))))
    });
    let (mut documents, mut unreadable) = (Vec::new(), Vec::new());
    for (file, document) in adoption.files.iter().zip(read.await?) {
        match document {
            Ok(document) => documents.push(document),
            Err(problem) => unreadable.push(Report::failed(file.clone(), problem)),
        }
    }
    if documents.is_empty() {
        return Ok(unreadable);
    }
    let files: Vec<HostFile> = documents.iter().map(|document| document.file.clone()).collect();
    let (documents, mut overrides) = match extent {
        Extent::OwnEntries => (documents, Vec::new()),
        _ => overrides::find(core, caller, documents).await?,
    };

    let mut plan = Plan::make(core, caller, documents, None, Purpose::Adopt).await?;
    adoption.shared.iter().try_for_each(|pattern| plan.share(pattern))?;
    if mode == Mode::Apply {
        plan.carry_out(core).await?;
    }
    if mode == Mode::Apply && adoption.verify {
        let switched = plan.steps.iter().filter(|step| is_switched(step)).filter_map(Step::server);
        let routed = overrides.iter().filter(|_| extent == Extent::EnrolWithProject);
        let servers: IndexSet<_> = switched.chain(routed.filter_map(Override::server)).collect();
        let failures = verify::failures(core, caller, Vec::from_iter(servers)).await;
        plan.drop_failed(core, &failures).await?;
        overrides.iter_mut().for_each(|routed| routed.drop_if_failed(&failures));
    }

    let (home, caller, steps) = (core.home.clone(), caller.clone(), plan.steps);
    let mut reports = blocking(move || {
        let servers = servers_to_offer(&home, &caller, &steps)?;
        let switch = Switch { home, caller, adoption, steps, overrides, servers };
        Ok(Vec::from_iter(files.into_iter().enumerate().map(|at| switch.save(at.0, at.1, mode))))
    })
    .await?;
    reports.append(&mut unreadable);
    Ok(reports)
}

/// Fails on a file that must not or cannot be changed, before anything is imported from it. Blocks.
fn read(home: &Home, caller: &Caller, file: &HostFile, extent: Extent) -> Result<Document> {
    if file.is_shared_by_project(home, &caller.env) {
        return Err(Kind::InvalidArgument
            .error("nothing was changed: a project shares this file, and would get your own paths")
            .at(Location::whole(&file.path))
            .hint(
                "`clarvis setup --project` routes a project's servers through Clarvis without \
                 editing it, and `clarvis mcp import FILE` copies them",
            ));
    }
    RecordStore::of(home, file).read()?;
    let document = Document::read(file)?;
    match extent == Extent::OwnEntries || file.host.needs_own_file {
        true => document.existing(),
        false => Ok(document),
    }
}

/// Whether the host still starts the server itself, and Clarvis is to take over.
fn is_switched(step: &Step) -> bool {
    step.entry.is_some() && step.moved.outcome != Outcome::Bridged
}

/// The servers of user scope as the plan leaves them, also in a preview. One that still needs a
/// login or a secret, or did not answer, is not offered to further hosts. Blocks.
fn servers_to_offer(home: &Home, caller: &Caller, steps: &[Step]) -> Result<UserServers> {
    let mut servers = UserServers::read(home, &caller.workspace)?;
    for step in steps.iter().filter(|step| step.server().is_some_and(|id| id.scope == Scope::User))
    {
        match (&step.entry, step.moved.outcome) {
            (Some(entry), Outcome::Imported) => servers.offer(&step.moved.name, entry.clone()),
            (None, Outcome::Imported | Outcome::Present) => servers.hold_back(&step.moved.name),
            _ => {}
        }
    }
    Ok(servers)
}

/// The last stage of an adoption, which changes the hosts' files.
struct Switch {
    home: Home,
    caller: Arc<Caller>,
    adoption: Adoption,
    steps: Vec<Step>,
    overrides: Vec<Override>,
    servers: UserServers,
}

impl Switch {
    /// Blocks.
    fn save(&self, document: usize, file: HostFile, mode: Mode) -> Report {
        let steps = || self.steps.iter().filter(|step| step.document == document);
        let overrides = || self.overrides.iter().filter(|routed| routed.document == document);
        let extent = self.adoption.extent;
        let saved = rewrite(&self.home, &file, mode, |edit| {
            let target = Enrolment {
                program: self.adoption.program.clone(),
                owner: self.caller.owner.clone(),
                profile: edit.enrolment.as_ref().and_then(|enrolment| enrolment.profile.clone()),
            };
            let pointer = Pointer::new(&self.home, &self.caller.env, file.host, &target);
            if extent != Extent::OwnEntries || edit.enrolment.is_some() {
                edit.enrolment = Some(target);
            }
            let mut rows: Vec<Moved> = steps().map(|step| point(edit, &pointer, step)).collect();
            if extent != Extent::OwnEntries {
                let is_settled =
                    |step: &&Step| step.entry.is_some() || step.moved.outcome != Outcome::Bridged;
                let settled = steps().filter(is_settled).map(|step| &step.found.id);
                let settled: HashSet<&str> =
                    settled.filter(|id| id.project.is_none()).map(|id| id.name.as_str()).collect();
                let synced = self.servers.sync(edit, &pointer, |name| !settled.contains(name));
                // An entry whose server is gone has a row from each.
                rows.retain(|row| {
                    row.workspace.is_some() || !synced.iter().any(|new| new.name == row.name)
                });
                rows.extend(synced);
            }
            if extent == Extent::EnrolWithProject {
                rows.extend(overrides().filter_map(|routed| routed.add(edit, &pointer)));
            }
            rows
        });
        let mut report = saved.unwrap_or_else(|error| Report {
            entries: steps().map(|step| step.moved.clone()).collect(),
            ..Report::failed(file, error.context("the servers were imported, but not adopted"))
        });
        if extent == Extent::Enrol {
            report.project_servers = overrides().map(|routed| routed.id.name.clone()).collect();
        }
        report
    }
}

/// Points one entry at the bridge, or brings one that runs it up to date.
fn point(edit: &mut Edit<'_>, pointer: &Pointer<'_>, step: &Step) -> Moved {
    let mut moved = step.moved.clone();
    let Some(entry) = &step.entry else { return moved };
    let Some(found) = edit.found(&step.found.id).filter(|now| now.launch == step.found.launch)
    else {
        moved.leave_alone(Kind::Failed.error("the host has just changed it").hint("try again"));
        return moved;
    };
    let (is_bridged, ours) = (moved.outcome == Outcome::Bridged, edit.ours(found));
    let route = Route {
        name: &found.id.name,
        workspace: step.moved.workspace.as_deref(),
        is_adopted: ours.is_none_or(|ours| ours.is_adopted() || ours.id.project.is_some()),
    };
    let mut launch = pointer.to_server(route, entry);
    if is_bridged && (Pointer::is_current(found, &launch) || ours.is_none() && !step.needs_repair) {
        return moved;
    }
    if is_bridged && ours.is_none() {
        // Its record is gone or it has been edited since, so all but its command line stays.
        let keys = edit.document.file.host.command_keys;
        launch.retain(|key, _| key == keys.command || Some(key.as_str()) == keys.args);
        edit.repair(found, found.launch.clone().into_iter().chain(launch).collect());
    } else {
        edit.point(found, launch);
    }
    moved.outcome = Outcome::Adopted;
    pointer.unforwarded(entry).into_iter().for_each(|note| moved.note(note));
    moved
}
