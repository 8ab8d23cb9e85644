//! What a person sees before deciding about a workspace.

use std::collections::HashMap;
use std::path::PathBuf;

use super::TrustState;
use super::approval::{Approval, Approved};
use super::items::{self, Change, Field, Item, ItemKind};
use super::snapshot::Snapshot;
use crate::error::Error;
use crate::settings::parse::{Scope, Server, Source, credentials};

const MAX_WARNINGS: usize = 100;

/// Variables that make an honest command load other code. A `*` ends a prefix.
pub const LOADER_VARIABLES: &[&str] = &[
    "BASH_ENV",
    "DYLD_*",
    "GIT_*",
    "HOME",
    "JAVA_TOOL_OPTIONS",
    "LD_*",
    "NODE_OPTIONS",
    "NODE_PATH",
    "NPM_CONFIG_*",
    "PATH",
    "PERL5*",
    "PIP_*",
    "PYTHONHOME",
    "PYTHONPATH",
    "RUBYOPT",
    "UV_*",
];

pub struct Review {
    pub workspace: PathBuf,
    pub state: TrustState,
    pub fingerprint: String,
    pub digest: String,
    pub changed_since_approval: bool,
    pub allows_code: bool,
    /// Those of the workspaces around it come first.
    pub items: Vec<Item>,
    pub notes: Vec<String>,
    pub warnings: Vec<Error>,
}

impl Review {
    /// `state` is that of the workspace and those around it, taken together.
    pub fn of(snapshot: &Snapshot, state: TrustState) -> Self {
        let root = &snapshot.workspace.root;
        let mut lists: Vec<Vec<Item>> = snapshot.and_outer().map(Snapshot::items).collect();
        let (fingerprint, digest) = (items::fingerprint(root, &lists), items::digest(&lists));
        let (mut changed_since_approval, mut warnings) = (false, Vec::new());
        for (part, items) in snapshot.and_outer().zip(&mut lists) {
            add_cautions(items, part);
            if let Some(approval) = part.lapsed().filter(|_| state != TrustState::Empty) {
                mark_changes(items, approval, &part.unread);
                changed_since_approval = true;
            }
            let sources = &part.sources;
            warnings.extend(&part.lost_decision);
            warnings.extend(sources.project.iter().filter_map(|source| source.failure.as_ref()));
            warnings.extend(sources.project.iter().flat_map(|source| &source.settings.warnings));
            warnings.extend(&sources.project_extensions.warnings);
        }
        Self {
            workspace: root.clone(),
            state,
            fingerprint,
            digest,
            changed_since_approval,
            allows_code: snapshot.allows_code(),
            items: lists.into_iter().rev().flatten().collect(),
            notes: notes(snapshot),
            warnings: warnings.into_iter().take(MAX_WARNINGS).cloned().collect(),
        }
    }
}

fn notes(snapshot: &Snapshot) -> Vec<String> {
    let outer = snapshot.and_outer().skip(1).map(|outer| {
        format!("This review also covers {}, which it is part of.", outer.workspace.root.display())
    });
    let code = match snapshot.allows_code() {
        true => "Your own servers may load code from this directory.",
        false => "Approving lets your own servers load code from this directory.",
    };
    outer.chain([code.to_owned()]).collect()
}

fn mark_changes(items: &mut Vec<Item>, approval: &Approval, unread: &[String]) {
    let approved = approval.items.iter().filter(|item| !unread.contains(&item.file));
    let mut approved: HashMap<(ItemKind, String, String), &Approved> =
        approved.map(|item| ((item.kind, item.name.clone(), item.file.clone()), item)).collect();
    for item in items.iter_mut() {
        let Some(before) = approved.remove(&(item.kind, item.name.clone(), item.file.clone()))
        else {
            item.change = Some(Change::Added);
            continue;
        };
        let now = item.digests(&approval.salt);
        for field in &mut item.fields {
            field.change = match before.fields.get(&field.key) {
                None => Some(Change::Added),
                digest => (digest != now.get(&field.key)).then_some(Change::Changed),
            };
        }
        item.fields.extend(before.fields.keys().filter(|key| !now.contains_key(*key)).map(|key| {
            Field {
                key: key.clone(),
                value: String::new(),
                shown: String::new(),
                change: Some(Change::Removed),
            }
        }));
        item.change = (now != before.fields).then_some(Change::Changed);
    }
    let removed = approved.into_keys().map(|(kind, name, file)| Item::new(kind, &name, file));
    items.extend(removed.map(|item| Item { change: Some(Change::Removed), ..item }));
    items.sort_by(|a, b| a.id().cmp(&b.id()));
}

fn add_cautions(items: &mut [Item], snapshot: &Snapshot) {
    let sources = &snapshot.sources;
    let files = sources.files().flat_map(|source| &source.settings.servers);
    let plugins = sources.project_extensions.plugins.iter().chain(&sources.user_extensions.plugins);
    // Each name's entries, highest precedence first.
    let mut servers: HashMap<&str, Vec<&Server>> = HashMap::new();
    for server in files.chain(plugins.flat_map(|package| &package.servers)).chain([&sources.sample])
    {
        servers.entry(&server.name).or_default().push(server);
    }
    for item in items {
        match item.kind {
            ItemKind::Server => {
                item.cautions = server_cautions(item, &servers[item.name.as_str()], snapshot)
            }
            ItemKind::Hook if !item.summary.is_empty() => {
                item.cautions
                    .push("runs in a shell, with your variables other than provider keys".into());
            }
            ItemKind::Agent
                if sources.user_extensions.agents.iter().any(|own| own.name == item.name) =>
            {
                item.cautions.push("replaces your own agent of this name".into());
            }
            _ => {}
        }
    }
}

fn server_cautions(item: &Item, namesakes: &[&Server], snapshot: &Snapshot) -> Vec<String> {
    let mut cautions = Vec::new();
    let Some(rank) =
        namesakes.iter().position(|server| Some(&server.source) == item.source.as_ref())
    else {
        return cautions;
    };
    let mut outer_files = snapshot.and_outer().skip(1).flat_map(|outer| &outer.sources.project);
    let has_it =
        |source: &&Source| source.settings.servers.iter().any(|other| other.name == item.name);
    if let Some(source) = outer_files.find(has_it) {
        cautions.push(format!("gives way to the entry in {}", source.path.display()));
    } else if rank > 0 {
        let file = items::relative(&snapshot.workspace.root, &namesakes[0].source.file);
        cautions.push(format!("is hidden for now by the entry in {file}"));
    } else if let Some(own) = namesakes[1..].iter().find(|server| server.scope != Scope::Project) {
        cautions.push(format!("replaces your {} server of this name", own.scope));
    }
    let Ok(definition) = &namesakes[rank].definition else { return cautions };
    if let Err(refusal) = snapshot.refuse_own_credentials(definition) {
        cautions.push(format!("will not connect: {}", refusal.message));
    }
    if definition.entry.record_content {
        cautions.push("has its arguments and results saved in your activity record".to_owned());
    }
    if definition.entry.stdio().is_some_and(|stdio| stdio.inherit_env) {
        cautions.push("receives your whole environment, with every credential in it".to_owned());
    }
    let runs_command = |key: &str| key == "headersHelper" || key.starts_with("secret_commands.");
    for field in item.fields.iter().filter(|field| runs_command(&field.key)) {
        let line = &field.shown;
        cautions.push(format!("runs `{line}` with your whole environment to get a credential"));
    }
    let mut note = |text: &str, names: Vec<&str>| {
        cautions.extend((!names.is_empty()).then(|| text.replace("{}", &names.join(", "))));
    };
    if let Some(stdio) = definition.entry.stdio() {
        let globs = stdio.env_vars.iter().filter(|name| name.contains(['*', '?']));
        note(
            "receives every variable of yours that matches {}",
            globs.map(String::as_str).collect(),
        );
        let received = item.variables.iter().chain(&item.secrets).map(String::as_str);
        note(
            "receives your own credentials: {}",
            received.filter(|name| credentials::is_protected(name)).collect(),
        );
        let set = item.fields.iter().filter_map(|field| {
            field.key.strip_prefix("env.").or(field.key.strip_prefix("envFile."))
        });
        let loaders = set.filter(|name| credentials::is_among(name, LOADER_VARIABLES));
        note("sets {}, which can change what the command runs", loaders.collect());
        let unread = stdio.env_file.as_deref().filter(|_| definition.env_file.is_none());
        note(
            "reads {} when it starts, and the approval does not cover that file",
            Vec::from_iter(unread),
        );
    }
    let masked = item
        .fields
        .iter()
        .filter(|field| field.value != field.shown && !field.key.starts_with("envFile."))
        .filter(|field| field.key != items::INVALID);
    note(
        "has what looks like a credential in {}, masked here",
        masked.map(|field| field.key.as_str()).collect(),
    );
    cautions
}
