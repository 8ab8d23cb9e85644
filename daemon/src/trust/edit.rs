//! Our own edits to settings files. One that a person asks for needs no second approval.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::decision::{Approval, Decision, Ledger};
use super::snapshot::Snapshot;
use super::{Gate, Standing, TrustState, View, merge};
use crate::config::edit::{Draft, Saved};
use crate::config::{
    Entry, Format, MAX_FILE, Member, Node, Reader, Scope, Server, Source, Switch, Workspace, whole,
};
use crate::error::{Error, Kind, Result, closest};
use crate::platform::canonicalize;

/// How often an edit starts over because another program saved the file first.
const ATTEMPTS: usize = 8;
const DISABLED: &str = "disabledMcpServers";

/// What an edit did.
pub struct Edited {
    pub scope: Scope,
    pub file: PathBuf,
    pub changed: bool,
    pub warnings: Vec<Error>,
}

impl Gate {
    /// Adds entries in Clarvis's format to one scope: all of them, or none. An entry that is there
    /// already is passed over, and a different one of the same name is an error.
    pub async fn add_servers(
        &self,
        workspace: &Workspace,
        scope: Scope,
        entries: Vec<(String, Node)>,
    ) -> Result<Edited> {
        self.write(workspace, move |gate, workspace| {
            let members: Vec<Member> = entries
                .into_iter()
                .map(|(name, node)| Member { name, at: node.at.clone(), node })
                .collect();
            let mut warnings = Vec::new();
            let file = workspace.settings_file(&gate.home, scope)?;
            let mut edited = gate.edit(workspace, &file, |draft, snapshot, source| {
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
                        Some(old) => return Err(exists(old)),
                    }
                }
                Ok(())
            })?;
            let view = gate.view(workspace);
            warnings.extend(
                members.iter().filter_map(|member| not_in_effect(&view, &member.name, scope)),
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
        self.write(workspace, move |gate, workspace| {
            let (snapshot, view) = gate.current(workspace);
            let holders = holders(&snapshot, &name, scope)?;
            let mut editable = holders.iter().filter(|source| source.scope != Scope::Managed);
            let first = editable.next().ok_or_else(|| not_editable(&view, &name, scope))?;
            if let Some(other) = editable.find(|other| other.scope != first.scope) {
                let message =
                    format!("server `{name}` is in both {} and {} scope", first.scope, other.scope);
                return Err(Kind::InvalidArgument.error(message).hint("say which with `--scope`"));
            }
            let mut edited = gate.edit(workspace, &first.path, |draft, _, _| {
                draft.remove_server(&name);
                Ok(())
            })?;
            if let Some(next) =
                gate.view(workspace).servers.get(&name).and_then(|next| next.source.clone())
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
        self.write(workspace, move |gate, workspace| {
            let (snapshot, view) = gate.current(workspace);
            let holders = holders(&snapshot, &name, scope)?;
            let declared = view.servers.get(&name);
            let declared = declared.filter(|declared| {
                declared.scope != Scope::Managed || scope.is_some() && !holders.is_empty()
            });
            let declared = declared.ok_or_else(|| not_editable(&view, &name, None))?;
            let in_effect = |source: &&Source| {
                declared.source.as_ref().is_some_and(|at| at.file == source.path)
            };
            let holder = holders.into_iter().find(|source| scope.is_some() || in_effect(source));
            let holder = holder.filter(|source| {
                source.format == Format::Clarvis || state == Switch::On || scope.is_some()
            });

            let mut edits = Vec::new();
            if let Some(holder) = holder {
                edits.push(gate.edit(workspace, &holder.path, |draft, _, _| {
                    draft.switch_server(&name, state)
                })?);
            }
            let lists = match (state, scope) {
                (_, Some(Scope::Project)) if holder.is_none() => {
                    return Err(not_editable(&view, &name, scope));
                }
                (Switch::Off, _) if holder.is_some() => vec![],
                (Switch::Off, _) => vec![scope.unwrap_or(Scope::Local)],
                (Switch::On, Some(scope)) => vec![scope],
                (Switch::On, None) => vec![Scope::Local, Scope::User],
            };
            let listed = if state == Switch::Off { Switch::On } else { Switch::Off };
            for scope in lists {
                let file = workspace.settings_file(&gate.home, scope)?;
                edits.push(gate.edit(workspace, &file, |draft, _, _| {
                    draft.switch_name(DISABLED, &name, listed);
                    Ok(())
                })?);
            }
            let mut edited =
                edits.swap_remove(edits.iter().position(|edit| edit.changed).unwrap_or(0));
            edited.warnings.extend(
                match (state, gate.view(workspace).servers.get(&name).map(|now| &now.standing)) {
                    (Switch::On, Some(Standing::Disabled(error))) => {
                        Some(Error { hint: None, ..error.clone() }.context("still"))
                    }
                    (Switch::On, Some(Standing::Untrusted(error) | Standing::Invalid(error))) => {
                        Some(error.clone())
                    }
                    _ => not_in_effect(&view, &name, edited.scope)
                        .filter(|_| holder.is_some() && declared.scope != edited.scope),
                },
            );
            Ok(edited)
        })
        .await
    }

    /// Sets `shared` in the entry that `scope` has for `name`, which must be a stdio one.
    pub async fn share_server(
        &self,
        workspace: &Workspace,
        scope: Scope,
        name: &str,
    ) -> Result<()> {
        let name = name.to_owned();
        self.edit_scope(workspace, scope, move |draft| draft.share_server(&name)).await
    }

    /// Saves an allow rule for one tool in local scope.
    pub async fn allow_locally(&self, workspace: &Workspace, tool: &str) -> Result<()> {
        if tool.contains(['*', '?']) {
            let message = format!(
                "no rule was saved for `{tool}`: as a glob, that name would allow other tools too"
            );
            return Err(Kind::InvalidArgument.error(message));
        }
        let tool = tool.to_owned();
        self.edit_scope(workspace, Scope::Local, move |draft| draft.allow(&tool)).await
    }

    /// Adds `name` to the `enabledPlugins` of `scope`, or takes it out. Other scopes may name it too.
    pub async fn set_plugin_enabled(
        &self,
        workspace: &Workspace,
        scope: Scope,
        name: &str,
        state: Switch,
    ) -> Result<()> {
        let name = name.to_owned();
        self.edit_scope(workspace, scope, move |draft| {
            draft.switch_name("enabledPlugins", &name, state)
        })
        .await
    }

    async fn edit_scope(
        &self,
        workspace: &Workspace,
        scope: Scope,
        change: impl Fn(&Draft) + Send + 'static,
    ) -> Result<()> {
        self.write(workspace, move |gate, workspace| {
            let file = workspace.settings_file(&gate.home, scope)?;
            let edited = gate.edit(workspace, &file, |draft, _, _| {
                change(draft);
                Ok(())
            });
            edited.map(drop)
        })
        .await
    }

    /// Applies `change` to one of the workspace's settings files.
    ///
    /// The workspace is read once, and judged with the old text and with the new. So an approval
    /// that carries over gains our change alone, whatever other programs write meanwhile. After a
    /// failure between the two saves, the workspace awaits review.
    fn edit(
        &self,
        workspace: &Workspace,
        file: &Path,
        mut change: impl FnMut(&Draft, &Snapshot, &Source) -> Result<()>,
    ) -> Result<Edited> {
        let untouched = |error: Error| error.context("nothing was changed");
        for _ in 0..ATTEMPTS {
            let draft = Draft::open(file, MAX_FILE).map_err(untouched)?;
            let mut reader = Reader::default();
            let mut read = |text| {
                reader.assume(file, text);
                Snapshot::read(&self.home, workspace, &mut reader, None, None)
            };
            let before = read(draft.original());
            let source = before.sources.files().find(|source| source.path == file);
            let source = source.filter(|source| source.scope != Scope::Managed);
            let source = source
                .ok_or_else(|| Kind::InvalidArgument.error("managed settings cannot be edited"))?;
            source.failure.clone().map_or(Ok(()), Err).map_err(untouched)?;
            change(&draft, &before, source)?;

            let mut approval = None;
            if source.scope == Scope::Project {
                refuse_link(workspace, file)?;
                let is_trusted =
                    matches!(merge::view(&before).trust, TrustState::Approved | TrustState::Empty);
                let own_file_parses = before
                    .sources
                    .project
                    .iter()
                    .all(|source| source.format != Format::Clarvis || source.failure.is_none());
                if is_trusted && own_file_parses && before.lost_decision.is_none() {
                    let text = draft.text();
                    let after = read(Some(&text));
                    approval = Some(Approval::of(
                        &after.items(),
                        &after.sources,
                        before.approval(),
                        &after.unread,
                    ));
                }
            }
            self.cache.lock().upcoming =
                approval.clone().map(|approval| (workspace.root.clone(), approval));
            let saved = draft.save()?;
            if let (Saved::Written, Some(approval)) = (saved, approval) {
                Ledger::of(&self.home, workspace).write(Some(Decision::Approved(approval)))?;
            }
            if saved != Saved::Overtaken {
                let (scope, changed) = (source.scope, saved == Saved::Written);
                return Ok(Edited { scope, file: file.to_owned(), changed, warnings: Vec::new() });
            }
        }
        Err(untouched(
            Kind::Failed.error("another program keeps rewriting the file").at(whole(file)),
        ))
    }
}

/// A repository could link its settings to the user's own, or to any other JSON file.
fn refuse_link(workspace: &Workspace, file: &Path) -> Result<()> {
    let nearest = file.ancestors().find(|path| path.symlink_metadata().is_ok()).unwrap_or(file);
    match canonicalize(nearest) {
        Ok(real) if real.starts_with(&workspace.root) => Ok(()),
        _ => Err(Kind::InvalidSettings
            .error("nothing was changed: a symbolic link takes the file out of the workspace")
            .at(whole(file))
            .hint("edit it by hand, or use `--scope local`")),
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
        .hint("remove it first with `clarvis mcp remove`, or pick another name")
}

/// Why the entry for `name` in `scope` would not be used.
fn not_in_effect(view: &View, name: &str, scope: Scope) -> Option<Error> {
    let declared = view.servers.get(name)?;
    match &declared.standing {
        _ if declared.scope != scope && declared.source.is_some() => {
            let warning = Kind::InvalidSettings.error(format!(
                "the entry for `{name}` in {} scope is the one in effect",
                declared.scope
            ));
            Some(warning.at(declared.source.clone()?))
        }
        Standing::Untrusted(error) | Standing::Invalid(error) => Some(error.clone()),
        Standing::Cleared(_) | Standing::Disabled(_) => None,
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
    Ok(files()
        .filter(|source| source.settings.servers.iter().any(|server| server.name == name))
        .collect())
}

/// The error for a name that no editable file has.
fn not_editable(view: &View, name: &str, scope: Option<Scope>) -> Error {
    let Some(declared) = view.servers.get(name) else {
        let hint = match closest(name, view.servers.keys().map(String::as_str)) {
            Some(known) => format!("did you mean `{known}`?"),
            None => "`clarvis mcp list` shows the names".to_owned(),
        };
        return Kind::NotFound.error(format!("there is no server `{name}`")).hint(hint);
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
