//! The `Settings` service.

use std::sync::Arc;

use clarvis_proto::v1::settings_server::{Settings, SettingsServer};
use clarvis_proto::{MAX_GRPC_MESSAGE, v1};
use tonic::service::RoutesBuilder;
use tonic::{Request, Response, Status};

use super::{convert, reply};
use crate::error::{Kind, Result};
use crate::session::Core;
use crate::settings::Edited;
use crate::settings::{Scope, Switch, Workspace, pasted_entry};

pub fn register(routes: &mut RoutesBuilder, core: &Arc<Core>) {
    let service = SettingsServer::new(Service(core.clone()));
    routes.add_service(service.max_decoding_message_size(MAX_GRPC_MESSAGE));
}

struct Service(Arc<Core>);

type Reply = Result<Response<v1::SettingsEdit>, Status>;

#[tonic::async_trait]
impl Settings for Service {
    async fn add_server(&self, request: Request<v1::AddServerRequest>) -> Reply {
        let v1::AddServerRequest { session, scope, name, entry_json } = request.into_inner();
        let (workspace, scope) = (workspace(&self.0, session).await?, named_scope(scope)?);
        let entry = pasted_entry(&entry_json)
            .map_err(|error| error.context(format!("server `{name}` was not added")))?;
        edit(
            self.0
                .settings_store
                .add_servers(&workspace, scope.unwrap_or(Scope::Local), vec![(name, entry)])
                .await?,
        )
    }

    async fn remove_server(&self, request: Request<v1::RemoveServerRequest>) -> Reply {
        let v1::RemoveServerRequest { session, scope, name } = request.into_inner();
        let workspace = workspace(&self.0, session).await?;
        edit(self.0.settings_store.remove_server(&workspace, named_scope(scope)?, name).await?)
    }

    async fn set_server_enabled(&self, request: Request<v1::SetServerEnabledRequest>) -> Reply {
        let v1::SetServerEnabledRequest { session, scope, name, enabled } = request.into_inner();
        let (workspace, state) =
            (workspace(&self.0, session).await?, if enabled { Switch::On } else { Switch::Off });
        edit(
            self.0
                .settings_store
                .switch_server(&workspace, named_scope(scope)?, name, state)
                .await?,
        )
    }
}

/// The workspace of a request that needs no session of its own.
pub async fn workspace(core: &Arc<Core>, session: Option<v1::SessionRef>) -> Result<Workspace> {
    match session.and_then(|reference| reference.session) {
        Some(v1::session_ref::Session::Options(options)) => {
            Ok(convert::caller(core, options).await?.workspace)
        }
        session => Ok(reply::session(core, Some(v1::SessionRef { session }))
            .await?
            .caller()
            .workspace
            .clone()),
    }
}

fn edit(edited: Edited) -> Reply {
    Ok(Response::new(v1::SettingsEdit {
        scope: scope(edited.scope).into(),
        file: edited.file.to_string_lossy().into_owned(),
        changed: edited.changed,
        warnings: edited.warnings.into_iter().map(Into::into).collect(),
    }))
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
