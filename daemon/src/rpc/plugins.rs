//! The `Plugins` service.

use std::path::PathBuf;
use std::sync::Arc;

use clarvis_proto::v1::plugins_server::{Plugins, PluginsServer};
use clarvis_proto::v1::{self, install_plugin_request};
use tonic::service::RoutesBuilder;
use tonic::{Request, Response};

use super::Reply;
use super::{reply, settings};
use crate::error::Kind;
use crate::plugins::{self, Source};
use crate::session::Core;
use crate::settings::{Hook, HookEvent, HookStatus, Plugin};

pub fn register(routes: &mut RoutesBuilder, core: &Arc<Core>) {
    routes.add_service(PluginsServer::new(Service(core.clone())));
}

struct Service(Arc<Core>);

impl Plugins for Service {
    fn list_plugins<'a>(
        self: Arc<Self>,
        request: Request<v1::ListPluginsRequest>,
    ) -> Reply<'a, v1::PluginList> {
        Box::pin(async move {
            let settings = reply::session(&self.0, request.into_inner().session).await?.settings();
            let plugins = settings.plugins.iter().cloned().map(Into::into).collect();
            Ok(Response::new(v1::PluginList { plugins }))
        })
    }

    fn install_plugin<'a>(
        self: Arc<Self>,
        request: Request<v1::InstallPluginRequest>,
    ) -> Reply<'a, v1::Plugin> {
        Box::pin(async move {
            use install_plugin_request::Source::{Folder, GitUrl};
            let v1::InstallPluginRequest { session, source, name } = request.into_inner();
            let (session, _busy) = (reply::session(&self.0, session).await?, self.0.work.begin()?);
            let source = match source {
                Some(Folder(path)) if PathBuf::from(&path).is_absolute() => {
                    Source::Folder(path.into())
                }
                Some(GitUrl(url)) => Source::Git(url),
                _ => {
                    Err(Kind::InvalidArgument.error("give a folder's absolute path, or a git URL"))?
                }
            };
            let name = Some(name).filter(|name| !name.is_empty());
            Ok(Response::new(plugins::install(&session, source, name).await?.into()))
        })
    }

    fn set_plugin_enabled<'a>(
        self: Arc<Self>,
        request: Request<v1::SetPluginEnabledRequest>,
    ) -> Reply<'a, v1::Plugin> {
        Box::pin(async move {
            let request = request.into_inner();
            let scope = settings::named_scope(request.scope)?;
            let (session, _busy) =
                (reply::session(&self.0, request.session).await?, self.0.work.begin()?);
            let plugin = match request.enabled {
                true => plugins::enable(&session, &request.name, scope).await?,
                false => plugins::disable(&session, &request.name, scope).await?,
            };
            Ok(Response::new(plugin.into()))
        })
    }

    fn remove_plugin<'a>(
        self: Arc<Self>,
        request: Request<v1::RemovePluginRequest>,
    ) -> Reply<'a, v1::Plugin> {
        Box::pin(async move {
            let v1::RemovePluginRequest { session, name } = request.into_inner();
            let (session, _busy) = (reply::session(&self.0, session).await?, self.0.work.begin()?);
            Ok(Response::new(plugins::remove(&session, &name).await?.into()))
        })
    }

    fn list_hooks<'a>(
        self: Arc<Self>,
        request: Request<v1::ListHooksRequest>,
    ) -> Reply<'a, v1::HookList> {
        Box::pin(async move {
            let settings = reply::session(&self.0, request.into_inner().session).await?.settings();
            Ok(Response::new(v1::HookList {
                hooks: settings.hooks.iter().map(Into::into).collect(),
            }))
        })
    }
}

impl From<Plugin> for v1::Plugin {
    fn from(plugin: Plugin) -> Self {
        Self {
            name: plugin.name,
            description: plugin.description,
            scope: settings::scope(plugin.scope).into(),
            path: plugin.path.to_string_lossy().into_owned(),
            enabled: plugin.enabled,
            servers: plugin.servers,
            agents: plugin.agents,
            unsupported: plugin.unsupported,
            problem: plugin.problem.map(Into::into),
        }
    }
}

impl From<&Hook> for v1::Hook {
    fn from(hook: &Hook) -> Self {
        let event = match hook.event {
            HookEvent::PreToolUse => "pre_tool_use",
            HookEvent::PostToolUse => "post_tool_use",
        };
        let (event, state, problem) = match &hook.status {
            HookStatus::Active => (event, v1::HookState::Active, None),
            HookStatus::Withdrawn => (event, v1::HookState::Withdrawn, None),
            HookStatus::Unsupported => ("", v1::HookState::Unsupported, None),
            HookStatus::Invalid(error) => ("", v1::HookState::Invalid, Some(error.clone().into())),
        };
        Self {
            event: event.to_owned(),
            command: hook.command.clone(),
            tools: hook.tools.clone(),
            args: hook.args.iter().map(|(name, regex)| (name.clone(), regex.to_string())).collect(),
            scope: settings::scope(hook.scope).into(),
            source: Some(hook.source.clone().into()),
            state: state.into(),
            problem,
        }
    }
}
