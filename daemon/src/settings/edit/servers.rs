//! Adding, removing, enabling and disabling servers.

use std::collections::HashMap;

use super::{Draft, Edited};
use crate::error::{Error, Kind, Result};
use crate::settings::{
    Entry, Format, LaunchStatus, Member, Node, Scope, Server, Settings, SettingsStore, Source,
    Switch, Workspace,
};
use crate::trust::snapshot::Snapshot;

const DISABLED: &str = "disabledMcpServers";

/// What to do when a scope already has a different entry of the same name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfExists {
    Fail,
    Replace,
}

impl SettingsStore {
    /// Adds entries in Clarvis's format to one scope: all of them, or none. An entry that is there
    /// already is passed over, and a different one of the same name is an error.
    pub async fn add_servers(
        &self,
        workspace: &Workspace,
        scope: Scope,
        entries: Vec<(String, Node)>,
    ) -> Result<Edited> {
        self.save_servers(workspace, scope, entries, IfExists::Fail).await
    }

    /// [`SettingsStore::add_servers`], with a choice about entries of the same names.
    pub async fn save_servers(
        &self,
        workspace: &Workspace,
        scope: Scope,
        entries: Vec<(String, Node)>,
        if_exists: IfExists,
    ) -> Result<Edited> {
        self.write(workspace, move |store, workspace| {
            let members: Vec<Member> = entries
                .into_iter()
                .map(|(name, node)| Member { name, at: node.at.clone(), node })
                .collect();
            let mut warnings = Vec::new();
            let file = workspace.settings_file(&store.home, scope)?;
            let mut edited = store.edit(workspace, &file, |draft, snapshot, source| {
                warnings.clear();
                let present =
                    source.settings.servers.iter().map(|server| (server.name.as_str(), server));
                let present: HashMap<&str, &Server> = present.collect();
                for member in &members {
                    let entry = checked(snapshot, member, scope, &mut warnings)?;
                    match present.get(member.name.as_str()) {
                        None => draft.add_server(&member.name, &member.node)?,
                        Some(old)
                            if old.definition.as_ref().is_ok_and(|old| old.entry == entry) => {}
                        Some(_) if if_exists == IfExists::Replace => {
                            draft.replace_server(&member.name, &member.node);
                        }
                        Some(old) => return Err(exists(old)),
                    }
                }
                Ok(())
            })?;
            let settings = store.settings(workspace);
            warnings.extend(
                members.iter().filter_map(|member| not_in_effect(&settings, &member.name, scope)),
            );
            edited.warnings = warnings;
            Ok(edited)
        })
        .await
    }

    /// Without a scope, the name must be in only one.
    pub async fn remove_server(
        &self,
        workspace: &Workspace,
        scope: Option<Scope>,
        name: String,
    ) -> Result<Edited> {
        self.write(workspace, move |store, workspace| {
            let workspace = &store.declaring(workspace, &name);
            let settings = store.settings(workspace);
            let holders = holders(&settings.snapshot, &name, scope)?;
            let mut editable = holders.iter().filter(|source| source.scope != Scope::Managed);
            let first = editable.next().ok_or_else(|| not_editable(&settings, &name, scope))?;
            if let Some(other) = editable.find(|other| other.scope != first.scope) {
                let message =
                    format!("server `{name}` is in both {} and {} scope", first.scope, other.scope);
                return Err(Kind::InvalidArgument.error(message).hint("say which with `--scope`"));
            }
            let mut edited = store.edit(workspace, &first.path, |draft, _, _| {
                draft.remove_server(&name);
                Ok(())
            })?;
            if let Some(next) =
                store.settings(workspace).servers.get(&name).and_then(|next| next.source.clone())
            {
                let warning =
                    Kind::InvalidSettings.error(format!("another entry for `{name}` is in effect"));
                edited.warnings.push(warning.at(next));
            }
            Ok(edited)
        })
        .await
    }

    /// Edits the entry where it is in a file of Clarvis's. Any other server is turned off by name
    /// in the user's own settings, since another host's file or a plugin is not ours to mark.
    pub async fn switch_server(
        &self,
        workspace: &Workspace,
        scope: Option<Scope>,
        name: String,
        state: Switch,
    ) -> Result<Edited> {
        self.write(workspace, move |store, workspace| {
            let workspace = &store.declaring(workspace, &name);
            let settings = store.settings(workspace);
            let holders = holders(&settings.snapshot, &name, scope)?;
            let declared = settings.servers.get(&name);
            let declared = declared.filter(|declared| {
                declared.scope != Scope::Managed || scope.is_some() && !holders.is_empty()
            });
            let declared = declared.ok_or_else(|| not_editable(&settings, &name, None))?;
            let in_effect = |source: &&Source| {
                declared.source.as_ref().is_some_and(|at| at.file == source.path)
            };
            let holder = holders.into_iter().find(|source| scope.is_some() || in_effect(source));
            let holder = holder.filter(|source| {
                source.format == Format::Clarvis || state == Switch::On || scope.is_some()
            });

            let mut edits = Vec::new();
            if let Some(holder) = holder {
                edits.push(store.edit(workspace, &holder.path, |draft, _, _| {
                    draft.switch_server(&name, state)
                })?);
            }
            let lists = match (state, scope) {
                (_, Some(Scope::Project)) if holder.is_none() => {
                    return Err(not_editable(&settings, &name, scope));
                }
                (Switch::Off, _) if holder.is_some() => vec![],
                (Switch::Off, _) => vec![scope.unwrap_or(Scope::Local)],
                (Switch::On, Some(scope)) => vec![scope],
                (Switch::On, None) => vec![Scope::Local, Scope::User],
            };
            let listed = if state == Switch::Off { Switch::On } else { Switch::Off };
            for scope in lists {
                let file = workspace.settings_file(&store.home, scope)?;
                edits.push(store.edit(workspace, &file, |draft, _, _| {
                    draft.switch_name(DISABLED, &name, listed);
                    Ok(())
                })?);
            }
            let mut edited =
                edits.swap_remove(edits.iter().position(|edit| edit.changed).unwrap_or(0));
            edited.warnings.extend(
                match (state, store.settings(workspace).servers.get(&name).map(|now| &now.status)) {
                    (Switch::On, Some(LaunchStatus::Disabled(error))) => {
                        Some(Error { hint: None, ..error.clone() }.context("still"))
                    }
                    (
                        Switch::On,
                        Some(LaunchStatus::Untrusted(error) | LaunchStatus::Invalid(error)),
                    ) => Some(error.clone()),
                    _ => not_in_effect(&settings, &name, edited.scope)
                        .filter(|_| holder.is_some() && declared.scope != edited.scope),
                },
            );
            Ok(edited)
        })
        .await
    }

    /// Sets `key` to true in the entry that `scope` has for `name`.
    pub async fn set_server_flag(
        &self,
        workspace: &Workspace,
        scope: Scope,
        name: &str,
        key: &'static str,
    ) -> Result<()> {
        let name = name.to_owned();
        let set = move |draft: &Draft| draft.set_server_flag(&name, key);
        self.edit_scope(workspace, scope, set).await.map(drop)
    }

    /// The workspace whose files to edit for `name`: an outer one if only that has the entry.
    fn declaring(&self, workspace: &Workspace, name: &str) -> Workspace {
        let settings = self.settings(workspace);
        let outer = settings.servers.get(name).and_then(|server| server.outer_workspace.as_ref());
        let own = holders(&settings.snapshot, name, None).unwrap_or_default();
        let is_own = own.iter().any(|source| matches!(source.scope, Scope::Local | Scope::Project));
        outer.filter(|_| !is_own).unwrap_or(workspace).clone()
    }
}

fn checked(
    snapshot: &Snapshot,
    member: &Member,
    scope: Scope,
    warnings: &mut Vec<Error>,
) -> Result<Entry> {
    let name = &member.name;
    let refuse = |error: Error| error.context(format!("server `{name}` was not added")).about(name);
    let entry = snapshot.sources.check_entry(member, scope, warnings).map_err(refuse)?;
    if entry.is_bridge() {
        let error =
            Kind::InvalidSettings.error("it runs `clarvis mcp serve`, which would call itself");
        return Err(refuse(error.hint("that entry belongs in another host's settings")));
    }
    for (key, _) in entry.credentials() {
        let warning = Kind::InvalidSettings.error(format!(
            "`{key}` of server `{name}` looks like a credential, and is saved as plain text"
        ));
        warnings.push(
            warning
                .hint("run `clarvis secret set NAME`, and write ${secret:NAME} in its place")
                .about(name),
        );
    }
    Ok(entry)
}

fn exists(server: &Server) -> Error {
    Kind::InvalidArgument
        .error(format!("{} scope already has a different server `{}`", server.scope, server.name))
        .at(server.source.clone())
        .hint("replace it with `clarvis mcp add --force`, or pick another name")
}

/// Why the entry for `name` in `scope` would not be used.
fn not_in_effect(settings: &Settings, name: &str, scope: Scope) -> Option<Error> {
    let declared = settings.servers.get(name)?;
    match &declared.status {
        _ if declared.scope != scope && declared.source.is_some() => {
            let warning = Kind::InvalidSettings.error(format!(
                "the entry for `{name}` in {} scope is the one in effect",
                declared.scope
            ));
            Some(warning.at(declared.source.clone()?).about(name))
        }
        LaunchStatus::Untrusted(error) | LaunchStatus::Invalid(error) => Some(error.clone()),
        LaunchStatus::Approved(_) | LaunchStatus::Disabled(_) => None,
    }
}

/// The files that have an entry for `name`. A file that does not parse may be one of them.
fn holders<'a>(
    snapshot: &'a Snapshot,
    name: &str,
    scope: Option<Scope>,
) -> Result<Vec<&'a Source>> {
    let files = || {
        snapshot.sources.files().filter(|source| scope.is_none_or(|scope| source.scope == scope))
    };
    if let Some(failure) = files()
        .filter(|source| snapshot.depends_on(source))
        .find_map(|source| source.failure.clone())
    {
        return Err(failure.context("nothing was changed"));
    }
    let has_it = |source: &&Source| {
        let servers = source.settings.servers.iter().map(|server| &server.name);
        // In another host's file, such an entry is that host's way to reach the server.
        let bridges = source.settings.bridges.iter().filter(|_| source.format == Format::Clarvis);
        servers.chain(bridges).any(|written| written == name)
    };
    Ok(files().filter(has_it).collect())
}

/// The error for a name that no editable file has.
fn not_editable(settings: &Settings, name: &str, scope: Option<Scope>) -> Error {
    let Some(declared) = settings.servers.get(name) else {
        return settings.unknown_server(name);
    };
    match (declared.scope, scope) {
        (Scope::Managed, _) => Kind::Denied
            .error(format!("server `{name}` is managed by this system's administrator"))
            .hint("only a change to the managed settings file can alter it"),
        (Scope::Plugin | Scope::Builtin, _) | (_, None) => Kind::InvalidArgument
            .error(format!(
                "server `{name}` has no entry in a settings file: its scope is {}",
                declared.scope
            ))
            .hint("turn it off with `clarvis mcp disable`"),
        (found, Some(scope)) => Kind::NotFound
            .error(format!("{scope} scope has no server `{name}`"))
            .hint(format!("it is in {found} scope")),
    }
}
