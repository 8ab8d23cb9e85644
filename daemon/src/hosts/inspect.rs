//! Looking at the hosts' files without changing them.

use std::path::Path;

use super::bridge_entry::BridgeEntry;
use super::document::{Document, Found};
use super::pointer::{Pointer, unusual_home};
use super::record::{Record, RecordStore, stable_path};
use super::rewrite::Edit;
use super::sync::UserServers;
use super::{HostFile, Outcome};
use crate::error::{Error, Kind, Location, Result};
use crate::home::Home;
use crate::session::Core;
use crate::settings::{Caller, Reader, Scope, Sources, Workspace};
use crate::work::blocking;

/// A host on this machine.
pub struct Installed {
    pub file: HostFile,
    /// How many of its entries do not go through Clarvis.
    pub own_servers: usize,
    pub is_enrolled: bool,
}

pub async fn installed(core: &Core, caller: &Caller) -> Result<Vec<Installed>> {
    let (home, env) = (core.home.clone(), caller.env.clone());
    let describe = move |home: &Home, file: HostFile| {
        let entries = Document::read(&file).map(|document| document.entries).unwrap_or_default();
        let is_own =
            |found: &&Found| found.is_server() && BridgeEntry::of(file.host, found).is_none();
        let record = RecordStore::of(home, &file).read();
        let is_enrolled = record.is_ok_and(|record| record.enrolment.is_some());
        Installed { own_servers: entries.iter().filter(is_own).count(), is_enrolled, file }
    };
    blocking(move || {
        Ok(HostFile::installed(&home, &env).into_iter().map(|file| describe(&home, file)).collect())
    })
    .await
}

/// The hosts, as the command line names them, with an entry that would stop working without this
/// server and that no sync would take out.
pub async fn adopted_by(
    core: &Core,
    caller: &Caller,
    scope: Scope,
    name: &str,
) -> Result<Vec<String>> {
    let (home, caller, name) = (core.home.clone(), caller.clone(), name.to_owned());
    blocking(move || {
        let would_break = |file: &HostFile| {
            let Ok(document) = Document::read(file) else { return false };
            let record = RecordStore::of(&home, file).read().unwrap_or_default();
            let edit = Edit::new(&document, &record, Default::default());
            bridge_entries(&home, &caller, &document).iter().any(|(found, bridge)| {
                let is_synced = record.enrolment.is_some() && edit.ours(found).is_some();
                bridge.server.as_ref() == Some(&name)
                    && match &bridge.workspace {
                        Some(root) => scope != Scope::User && *root == caller.workspace.root,
                        None => scope == Scope::User && !is_synced,
                    }
            })
        };
        let files = known_files(&home, &caller).into_iter().filter(would_break);
        Ok(files.map(|file| file.host.name.to_owned()).collect())
    })
    .await
}

/// How one host's entries stand.
pub struct Health {
    pub file: HostFile,
    /// How many of them run the bridge.
    pub bridged: usize,
    /// Entries that cannot work.
    pub errors: Vec<Error>,
    pub warnings: Vec<Error>,
}

/// The state of each host that uses Clarvis.
pub async fn examine(core: &Core, caller: &Caller) -> Result<Vec<Health>> {
    let (home, caller) = (core.home.clone(), caller.clone());
    blocking(move || {
        let files = known_files(&home, &caller).into_iter();
        Ok(files.filter_map(|file| health(&home, &caller, file)).collect())
    })
    .await
}

fn health(home: &Home, caller: &Caller, file: HostFile) -> Option<Health> {
    let mut health = Health { file: file.clone(), bridged: 0, errors: vec![], warnings: vec![] };
    let record = RecordStore::of(home, &file).read().unwrap_or_else(|damaged| {
        health.warnings.push(damaged);
        Record::default()
    });
    let is_known = record != Record::default() || !health.warnings.is_empty();
    let document = match Document::read(&file) {
        Ok(document) => document,
        Err(error) => {
            health.warnings.push(error);
            return is_known.then_some(health);
        }
    };
    let (entries, host) = (bridge_entries(home, caller, &document), file.host.name);
    health.bridged = entries.len();
    let sources = Sources::read(home, &caller.workspace, &mut Reader::default());
    let whole = || Location::whole(&file.path);
    for (found, bridge) in &entries {
        let fault = if bridge.lacks_program() {
            Some((
                format!("runs {}, which does not exist", bridge.program.display()),
                format!("`clarvis mcp adopt {host}` writes the new path"),
            ))
        } else {
            missing_server(home, &sources, bridge).map(|name| {
                let fix = match record.enrolment.is_some() && bridge.workspace.is_none() {
                    true => "run `clarvis mcp sync`".to_owned(),
                    false => format!("run `clarvis mcp adopt {host} --undo`"),
                };
                (
                    format!("leads to server `{name}`, which Clarvis does not have"),
                    format!("add the server again, or {fix}"),
                )
            })
        };
        health.errors.extend(fault.map(|(fault, fix)| {
            let error =
                Kind::InvalidSettings.error(format!("the entry `{}` {fault}", found.id.name));
            error.at(found.at.clone()).hint(fix)
        }));
    }

    let mut warn = |names: Vec<&str>, what: &str, fix: String| {
        let warning = Kind::InvalidSettings.error(format!("{what}: `{}`", names.join("`, `")));
        health.warnings.extend((!names.is_empty()).then(|| warning.at(whole()).hint(fix)));
    };
    let old = entries.iter().filter(|(found, bridge)| bridge.needs_upgrade(found));
    warn(
        old.map(|(found, _)| found.id.name.as_str()).collect(),
        "entries in an older form do not keep the host's environment and directory",
        format!("`clarvis mcp adopt {host}` upgrades them"),
    );
    let single = entries.iter().filter_map(|(_, bridge)| bridge.server.as_deref());
    let has_all = entries.iter().any(|(_, bridge)| bridge.server.is_none());
    warn(
        single.filter(|_| has_all).collect(),
        "beside the entry for all servers, these show their tools twice",
        "keep one kind of entry".to_owned(),
    );
    if let (Some(enrolment), Some(_), Ok(servers)) =
        (&record.enrolment, &document.original, UserServers::read(home, &caller.workspace))
    {
        let pointer = Pointer::new(home, &caller.env, file.host, enrolment);
        let mut edit = Edit::new(&document, &record, Default::default());
        let rows = servers.sync(&mut edit, &pointer, |_| true);
        let due = rows.iter().filter(|row| row.outcome != Outcome::Clash);
        warn(
            due.map(|row| row.name.as_str()).collect(),
            "entries are not in step with your settings",
            "run `clarvis mcp sync`".to_owned(),
        );
    }
    (is_known || health.bridged > 0).then_some(health)
}

/// The name that an entry leads to, if no file has it. A plugin's server has a `:` in its name.
fn missing_server<'a>(home: &Home, here: &Sources, bridge: &'a BridgeEntry) -> Option<&'a str> {
    let name = bridge.server.as_deref().filter(|name| !name.contains(':') && *name != "sample")?;
    // A file that does not parse may have it, and is reported anyway.
    let has_it = |sources: &Sources| {
        sources.files().any(|source| {
            source.failure.is_some() || source.settings.servers.iter().any(|own| own.name == name)
        })
    };
    let exists = match bridge.workspace.as_deref() {
        None => has_it(here),
        // The host starts the entry of a project only there, so it does no harm once that is gone.
        Some(root) => Workspace::find(home, root, Some(root))
            .map_or(true, |there| has_it(&Sources::read(home, &there, &mut Reader::default()))),
    };
    (!exists).then_some(name)
}

/// The installed hosts' personal files, and any other that Clarvis has written to.
fn known_files(home: &Home, caller: &Caller) -> Vec<HostFile> {
    let mut files = HostFile::installed(home, &caller.env);
    for (file, _) in RecordStore::all(home) {
        if !files.iter().any(|known| stable_path(&known.path) == stable_path(&file.path)) {
            files.push(file);
        }
    }
    files
}

/// The entries that lead to this daemon.
fn bridge_entries<'a>(
    home: &Home,
    caller: &Caller,
    document: &'a Document,
) -> Vec<(&'a Found, BridgeEntry)> {
    let host = document.file.host;
    let our_home = unusual_home(home, &caller.env);
    let bridges = document.entries.iter().filter_map(|at| Some((at, BridgeEntry::of(host, at)?)));
    bridges.filter(|(_, bridge)| bridge.home.as_deref().map(Path::new) == our_home).collect()
}
