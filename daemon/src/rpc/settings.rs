//! The `Settings` service.

use std::collections::HashMap;
use std::sync::Arc;

use clarvis_proto::v1::settings_server::{Settings, SettingsServer};
use clarvis_proto::{MAX_GRPC_MESSAGE, v1};
use tonic::service::RoutesBuilder;
use tonic::{Request, Response, Status};

use super::Reply;
use super::{convert, reply};
use crate::error::{Error, Kind, Result, shell_word};
use crate::hosts;
use crate::launch::{Launch, lockfile};
use crate::secret::{ExposeSecret, Secret};
use crate::session::Core;
use crate::settings::{
    Action, Caller, Edited, IfExists, LaunchStatus, ListedRule, Scope, Switch, Workspace,
    pasted_entry,
};
use crate::work::blocking;

pub fn register(routes: &mut RoutesBuilder, core: &Arc<Core>) {
    let service = SettingsServer::new(Service(core.clone()));
    routes.add_service(service.max_decoding_message_size(MAX_GRPC_MESSAGE));
}

struct Service(Arc<Core>);

impl Settings for Service {
    fn add_server<'a>(
        self: Arc<Self>,
        request: Request<v1::AddServerRequest>,
    ) -> Reply<'a, v1::SettingsEdit> {
        Box::pin(async move {
            let v1::AddServerRequest { session, scope, name, entry_json, force, secrets } =
                request.into_inner();
            let (caller, scope) =
                (caller(&self.0, session).await?, named_scope(scope)?.unwrap_or(Scope::Local));
            let if_exists = if force { IfExists::Replace } else { IfExists::Fail };
            let not_added = |error: Error| error.context(format!("server `{name}` was not added"));
            let entry = blocking(move || pasted_entry(&entry_json)).await.map_err(not_added)?;

            // The secrets come first, so that a host that starts the new server at once finds them.
            self.0.reload_settings(&caller.workspace).await?;
            let replaced = self.store_secrets(secrets, if_exists).await.map_err(not_added)?;
            let entries = vec![(name.clone(), entry)];
            let saved = self
                .0
                .settings_store
                .save_servers(&caller.workspace, scope, entries, if_exists)
                .await;
            if saved.is_err() {
                self.restore_secrets(replaced).await?;
            }
            self.server_edit(&caller, &name, saved?).await
        })
    }

    fn remove_server<'a>(
        self: Arc<Self>,
        request: Request<v1::RemoveServerRequest>,
    ) -> Reply<'a, v1::SettingsEdit> {
        Box::pin(async move {
            let v1::RemoveServerRequest { session, scope, name, force } = request.into_inner();
            let (caller, scope) = (caller(&self.0, session).await?, named_scope(scope)?);
            let dependents = self.adopted_entries(&caller, scope, &name).await?;
            if let Some(dependent) = dependents.first().filter(|_| !force) {
                let hint = dependent.hint.as_deref().unwrap_or_default();
                let refusal = dependent.clone().hint(format!("{hint}, or pass `--force`"));
                return Err(refusal.context("nothing was removed").into());
            }
            let kept = self.kept_credentials(&caller, scope, &name).await.unwrap_or_default();
            let store = &self.0.settings_store;
            let mut edited = store.remove_server(&caller.workspace, scope, name.clone()).await?;
            edited.warnings.extend(dependents);
            let unlocked = self.remove_lock(&caller.workspace, edited.scope, name.clone()).await;
            let note = (unlocked == Ok(true)).then(|| "Removed its lock.".to_owned());
            edited.warnings.extend(unlocked.err().map(|error| error.context("its lock is kept")));
            let mut reply = self.server_edit(&caller, &name, edited).await?;
            reply.get_mut().notes.extend(note.into_iter().chain(kept));
            Ok(reply)
        })
    }

    fn set_server_enabled<'a>(
        self: Arc<Self>,
        request: Request<v1::SetServerEnabledRequest>,
    ) -> Reply<'a, v1::SettingsEdit> {
        Box::pin(async move {
            let v1::SetServerEnabledRequest { session, scope, name, enabled } =
                request.into_inner();
            let (caller, scope) = (caller(&self.0, session).await?, named_scope(scope)?);
            let (state, dependents) = match enabled {
                true => (Switch::On, Vec::new()),
                false => (Switch::Off, self.adopted_entries(&caller, scope, &name).await?),
            };
            let store = &self.0.settings_store;
            let mut edited =
                store.switch_server(&caller.workspace, scope, name.clone(), state).await?;
            edited.warnings.extend(dependents);
            self.server_edit(&caller, &name, edited).await
        })
    }

    fn list_permissions<'a>(
        self: Arc<Self>,
        request: Request<v1::ListPermissionsRequest>,
    ) -> Reply<'a, v1::PermissionList> {
        Box::pin(async move {
            let workspace = workspace(&self.0, request.into_inner().session).await?;
            let settings = self.0.settings_store.load(&workspace).await?;
            // A list without the rules of a file that does not parse would mislead.
            settings.broken.clone().map_or(Ok(()), Err)?;
            let rules =
                blocking(move || Ok(settings.list_rules().into_iter().map(rule).collect())).await?;
            Ok(Response::new(v1::PermissionList { rules }))
        })
    }

    fn add_permission<'a>(
        self: Arc<Self>,
        request: Request<v1::PermissionRequest>,
    ) -> Reply<'a, v1::SettingsEdit> {
        Box::pin(async move {
            let v1::PermissionRequest { session, scope, action, glob } = request.into_inner();
            let (workspace, action) = (workspace(&self.0, session).await?, named_action(action)?);
            let scope = named_scope(scope)?.unwrap_or(Scope::Local);
            Ok(Response::new(
                self.0.settings_store.add_rule(&workspace, scope, action, &glob).await?.into(),
            ))
        })
    }

    fn remove_permission<'a>(
        self: Arc<Self>,
        request: Request<v1::PermissionRequest>,
    ) -> Reply<'a, v1::SettingsEdit> {
        Box::pin(async move {
            let v1::PermissionRequest { session, scope, action, glob } = request.into_inner();
            let (workspace, action) = (workspace(&self.0, session).await?, named_action(action)?);
            let scope = named_scope(scope)?;
            Ok(Response::new(
                self.0.settings_store.remove_rule(&workspace, scope, action, &glob).await?.into(),
            ))
        })
    }

    fn set_default_model<'a>(
        self: Arc<Self>,
        request: Request<v1::SetDefaultModelRequest>,
    ) -> Reply<'a, v1::SettingsEdit> {
        Box::pin(async move {
            let v1::SetDefaultModelRequest { session, scope, model } = request.into_inner();
            let (workspace, scope) =
                (workspace(&self.0, session).await?, named_scope(scope)?.unwrap_or(Scope::User));
            Ok(Response::new(
                self.0.settings_store.set_default_model(&workspace, scope, &model).await?.into(),
            ))
        })
    }
}

/// A secret's name, and the value that it had before.
type ReplacedSecret = (String, Option<Secret>);

impl Service {
    async fn store_secrets(
        &self,
        secrets: HashMap<String, String>,
        if_exists: IfExists,
    ) -> Result<Vec<ReplacedSecret>> {
        let mut replaced = Vec::new();
        for (name, value) in &secrets {
            let old = self.0.secrets.get(name).await?;
            if if_exists == IfExists::Fail
                && old.as_ref().is_some_and(|old| old.expose_secret() != value)
            {
                let error = Kind::InvalidArgument
                    .error(format!("secret `{name}` already has another value"));
                return Err(
                    error.hint("replace it with `--force`, or pick another name for the server")
                );
            }
            replaced.push((name.clone(), old));
        }
        self.0.secrets.set(secrets.into_iter().map(|(name, value)| (name, value.into()))).await?;
        Ok(replaced)
    }

    async fn restore_secrets(&self, replaced: Vec<ReplacedSecret>) -> Result<()> {
        for (name, old) in replaced {
            match old {
                Some(old) => self.0.secrets.set([(name, old)]).await?,
                None => self.0.secrets.remove(&name).await?,
            }
        }
        Ok(())
    }

    /// Takes a removed server out of its scope's lockfile, where it would bind a later entry of
    /// the same name. False when it had no lock.
    async fn remove_lock(&self, workspace: &Workspace, scope: Scope, name: String) -> Result<bool> {
        let store = &self.0.settings_store;
        let file = store.load(workspace).await?.snapshot.sources.lockfile(scope).cloned();
        let Some(file) = file.filter(|file| file.sha256.is_some()) else { return Ok(false) };
        let expected = file.sha256;
        let edited = blocking(move || {
            let lock = lockfile::locked_package(&file, &name)?;
            lock.map(|_| lockfile::edited(&file, vec![(name, None)])).transpose()
        });
        let Some(bytes) = edited.await? else { return Ok(false) };
        store.write_lockfile(workspace, scope, expected, bytes).await?;
        Ok(true)
    }

    /// A note for each credential that outlasts the entry. `None` unless that entry is enabled and
    /// the one in effect.
    async fn kept_credentials(
        &self,
        caller: &Caller,
        scope: Option<Scope>,
        name: &str,
    ) -> Option<Vec<String>> {
        let settings = self.0.reload_settings(&caller.workspace).await.ok()?;
        let declared = settings.servers.get(name);
        let declared = declared.filter(|it| scope.is_none_or(|scope| scope == it.scope))?;
        let LaunchStatus::Approved(entry) = &declared.status else { return None };
        let stored = self.0.secrets.list().await.unwrap_or_default();
        let secrets = stored.iter().filter(|secret| entry.facts().secrets.contains(*secret));
        let mut notes = Vec::from_iter(secrets.map(|secret| {
            format!(
                "Its secret is kept. `clarvis secret remove {}` deletes it.",
                shell_word(secret)
            )
        }));
        let caller = declared.caller_for(Arc::new(caller.clone()));
        if entry.entry().stdio().is_none()
            && let Ok(launch) = Launch::resolve(entry, &caller, &self.0.secrets).await
            && self.0.oauth.login_status(&launch).await.login.is_some()
        {
            notes.push(format!(
                "Its login is kept, and works again if you add it back. To end the login, add it \
                 back and run `clarvis mcp logout {}`.",
                shell_word(name)
            ));
        }
        Some(notes)
    }

    /// A warning for each host whose adopted entry would stop working without this server.
    async fn adopted_entries(
        &self,
        caller: &Caller,
        scope: Option<Scope>,
        name: &str,
    ) -> Result<Vec<Error>> {
        let settings = self.0.settings_store.load(&caller.workspace).await?;
        let declared = settings.servers.get(name);
        let Some(scope) = scope.or(declared.map(|declared| declared.scope)) else {
            return Ok(Vec::new());
        };
        let caller = Arc::new(caller.clone());
        let caller = declared.map_or(caller.clone(), |declared| declared.caller_for(caller));
        let warning = |host: &String| {
            Kind::InvalidArgument
                .error(format!(
                    "{host} reaches server `{name}` through Clarvis, and loses it with this change"
                ))
                .hint(format!(
                    "give it its own entry back with `clarvis mcp adopt {} --undo`",
                    shell_word(host)
                ))
        };
        Ok(hosts::adopted_by(&self.0, &caller, scope, name).await?.iter().map(warning).collect())
    }

    /// Brings the enrolled hosts up to date, and says what was done.
    async fn server_edit(
        &self,
        caller: &Caller,
        name: &str,
        mut edited: Edited,
    ) -> Result<Response<v1::SettingsEdit>, Status> {
        let mut notes = Vec::new();
        if edited.changed {
            let updates = hosts::server_changed(&self.0, caller, edited.scope, name).await;
            edited.warnings.extend(updates.warnings);
            notes = updates.notes;
        }
        Ok(Response::new(v1::SettingsEdit { notes, ..edited.into() }))
    }
}

/// The caller of a request that needs no session of its own.
pub async fn caller(core: &Arc<Core>, session: Option<v1::SessionRef>) -> Result<Arc<Caller>> {
    match session.and_then(|reference| reference.session) {
        Some(v1::session_ref::Session::Options(options)) => {
            Ok(Arc::new(convert::caller(core, options).await?))
        }
        session => Ok(reply::session(core, Some(v1::SessionRef { session })).await?.caller()),
    }
}

pub async fn workspace(core: &Arc<Core>, session: Option<v1::SessionRef>) -> Result<Workspace> {
    Ok(caller(core, session).await?.workspace.clone())
}

impl From<Edited> for v1::SettingsEdit {
    fn from(edited: Edited) -> Self {
        Self {
            scope: scope(edited.scope).into(),
            file: edited.file.to_string_lossy().into_owned(),
            changed: edited.changed,
            warnings: edited.warnings.into_iter().map(Into::into).collect(),
            notes: Vec::new(),
        }
    }
}

fn rule(listed: ListedRule) -> v1::PermissionRule {
    let action = match listed.action {
        Action::Allow => v1::PermissionAction::Allow,
        Action::Ask => v1::PermissionAction::Ask,
        Action::Deny => v1::PermissionAction::Deny,
    };
    v1::PermissionRule {
        action: action.into(),
        glob: listed.rule.glob,
        scope: scope(listed.scope).into(),
        source: Some(listed.rule.source.into()),
        in_effect: listed.in_effect,
    }
}

fn named_action(action: i32) -> Result<Action> {
    match v1::PermissionAction::try_from(action) {
        Ok(v1::PermissionAction::Allow) => Ok(Action::Allow),
        Ok(v1::PermissionAction::Ask) => Ok(Action::Ask),
        Ok(v1::PermissionAction::Deny) => Ok(Action::Deny),
        _ => Err(Kind::InvalidArgument.error("a rule's action must be allow, ask or deny")),
    }
}

/// The scope of an edit, or `None` when the request leaves it open.
pub fn named_scope(scope: i32) -> Result<Option<Scope>> {
    match v1::Scope::try_from(scope) {
        Ok(v1::Scope::Unspecified) => Ok(None),
        Ok(v1::Scope::Local) => Ok(Some(Scope::Local)),
        Ok(v1::Scope::Project) => Ok(Some(Scope::Project)),
        Ok(v1::Scope::User) => Ok(Some(Scope::User)),
        _ => Err(Kind::InvalidArgument.error("only local, project and user scope can be edited")),
    }
}

pub fn scope(scope: Scope) -> v1::Scope {
    match scope {
        Scope::Managed => v1::Scope::Managed,
        Scope::Local => v1::Scope::Local,
        Scope::Project => v1::Scope::Project,
        Scope::User => v1::Scope::User,
        Scope::Plugin => v1::Scope::Plugin,
        Scope::Builtin => v1::Scope::Builtin,
    }
}
