//! The `Mcp` service.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use clarvis_proto::MAX_GRPC_MESSAGE;
use clarvis_proto::v1;
use clarvis_proto::v1::mcp_server::{Mcp, McpServer};
use futures::{StreamExt, future, stream};
use serde_json::json;
use tonic::service::RoutesBuilder;
use tonic::{Request, Response};

use super::Reply;
use super::reply::{self, Events, respond};
use super::{convert, resource_updates, servers};
use crate::error::{Error, Kind, Result};
use crate::frontend::{FrontendHandle, Notice};
use crate::json::{Json, Members};
use crate::mcp::catalog::ListKind;
use crate::session::{Core, Initiator, Item, RequestContext, ServerRequest, Session, Tool, Wanted};

pub fn register(routes: &mut RoutesBuilder, core: &Arc<Core>) {
    routes.add_service(
        McpServer::new(Service(core.clone())).max_decoding_message_size(MAX_GRPC_MESSAGE),
    );
}

struct Service(Arc<Core>);

fn result_event(activity: Option<v1::Activity>, result: Option<v1::RawResult>) -> v1::ResultEvent {
    v1::ResultEvent { activity, result }
}

fn servers_event(
    activity: Option<v1::Activity>,
    result: Option<v1::ServerList>,
) -> v1::ServersEvent {
    v1::ServersEvent { activity, result }
}

fn raw(json: Json) -> v1::RawResult {
    v1::RawResult { json: json.into_bytes(), is_error: false }
}

/// Sends a request that the person chose to make.
async fn send(
    session: &Session,
    request: ServerRequest,
    frontend: &FrontendHandle,
) -> Result<v1::RawResult> {
    Ok(raw(session.send(request, session.new_context(Initiator::Person, frontend)).await?.result))
}

fn wanted(request: &v1::ListRequest) -> Wanted<'_> {
    match &*request.server {
        _ if request.cached_only => Wanted::Cached,
        "" => Wanted::All,
        server => Wanted::One(server),
    }
}

fn is_wanted(request: &v1::ListRequest, server: &str) -> bool {
    request.server.is_empty() || request.server == server
}

fn warn(request: &v1::ListRequest, frontend: &FrontendHandle, failures: &[Error]) {
    if !request.cached_only {
        failures.iter().for_each(|failure| frontend.report(Notice::Warning(failure.clone())));
    }
}

fn tool(tool: Tool) -> v1::Tool {
    let Tool { id, server, name, model_name, description, json } = tool;
    v1::Tool { id, server, name, model_name, description, json: json.into_bytes() }
}

fn resource(Item { server, entry }: Item, kind: ListKind) -> v1::Resource {
    v1::Resource {
        server,
        uri: entry.name.clone(),
        template: kind == ListKind::Templates,
        description: entry.description().to_owned(),
        json: entry.json.clone().into_bytes(),
    }
}

impl Mcp for Service {
    type ListServersStream = Events<v1::ServersEvent>;
    type WatchServersStream = Events<v1::ServerList>;
    type ReconnectStream = Events<v1::ServersEvent>;
    type ServerLogStream = Events<v1::LogChunk>;
    type ListToolsStream = Events<v1::ToolsEvent>;
    type CallToolStream = Events<v1::ResultEvent>;
    type ListPromptsStream = Events<v1::PromptsEvent>;
    type GetPromptStream = Events<v1::ResultEvent>;
    type ListResourcesStream = Events<v1::ResourcesEvent>;
    type CompleteStream = Events<v1::ResultEvent>;
    type WatchResourceStream = Events<v1::ResourceUpdate>;
    type ReadResourceStream = Events<v1::ResultEvent>;

    fn list_servers<'a>(
        self: Arc<Self>,
        request: Request<v1::ListServersRequest>,
    ) -> Reply<'a, Self::ListServersStream> {
        Box::pin(async move {
            let v1::ListServersRequest { session, check } = request.into_inner();
            let session = reply::session(&self.0, session).await?;
            respond(&session.clone(), servers_event, |frontend| async move {
                let settings = session.settings();
                let checked = settings.servers.values().filter(|declared| check && declared.listed);
                // A failure shows in the server's state.
                future::join_all(checked.map(|declared| session.check(&declared.name, &frontend)))
                    .await;
                Ok(servers::list(&session).await)
            })
        })
    }

    fn watch_servers<'a>(
        self: Arc<Self>,
        request: Request<v1::WatchServersRequest>,
    ) -> Reply<'a, Self::WatchServersStream> {
        Box::pin(async move {
            let session = reply::session(&self.0, request.into_inner().session).await?;
            reply::until_stopped(&self.0, servers::watch(session))
        })
    }

    fn get_server<'a>(
        self: Arc<Self>,
        request: Request<v1::ServerRequest>,
    ) -> Reply<'a, v1::ServerDetail> {
        Box::pin(async move {
            let v1::ServerRequest { session, server } = request.into_inner();
            let session = reply::session(&self.0, session).await?;
            Ok(Response::new(servers::detail(&session, &server).await?))
        })
    }

    fn reconnect<'a>(
        self: Arc<Self>,
        request: Request<v1::ServerRequest>,
    ) -> Reply<'a, Self::ReconnectStream> {
        Box::pin(async move {
            let v1::ServerRequest { session, server } = request.into_inner();
            let session = reply::session(&self.0, session).await?;
            respond(&session.clone(), servers_event, |frontend| async move {
                session.reconnect(&server, &frontend).await?;
                Ok(servers::list_of(&session, &[session.status(&session.declared(&server)?).await]))
            })
        })
    }

    fn server_log<'a>(
        self: Arc<Self>,
        request: Request<v1::ServerLogRequest>,
    ) -> Reply<'a, Self::ServerLogStream> {
        Box::pin(async move {
            let v1::ServerLogRequest { session, server, follow } = request.into_inner();
            let mut reader = reply::session(&self.0, session).await?.log(&server).await?.reader();
            let kept = stream::iter([reader.unread()]);
            let more = stream::unfold(follow.then_some(reader), |reader| async move {
                let mut reader = reader?;
                Some((reader.more().await?, Some(reader)))
            });
            reply::until_stopped(&self.0, kept.chain(more).map(|text| v1::LogChunk { text }))
        })
    }

    fn list_tools<'a>(
        self: Arc<Self>,
        request: Request<v1::ListRequest>,
    ) -> Reply<'a, Self::ListToolsStream> {
        Box::pin(async move {
            let mut request = request.into_inner();
            let session = reply::session(&self.0, request.session.take()).await?;
            respond(
                &session.clone(),
                |activity, result| v1::ToolsEvent { activity, result },
                |frontend| async move {
                    let listing = session.listing(wanted(&request), &frontend).await?;
                    warn(&request, &frontend, &listing.failures);
                    warn(&request, &frontend, &session.own_profile_warnings().await);
                    let filter = session.tool_filter(Initiator::Person);
                    let query = Some(request.search.trim()).filter(|query| !query.is_empty());
                    let tools = session.find_tools(listing, query, filter, &frontend).await?;
                    let tools = tools.into_iter().filter(|tool| is_wanted(&request, &tool.server));
                    Ok(v1::ToolList { tools: tools.map(tool).collect() })
                },
            )
        })
    }

    fn call_tool<'a>(
        self: Arc<Self>,
        request: Request<v1::CallToolRequest>,
    ) -> Reply<'a, Self::CallToolStream> {
        Box::pin(async move {
            let v1::CallToolRequest {
                session,
                tool,
                arguments_json,
                text_arguments,
                timeout_seconds,
            } = request.into_inner();
            let session = reply::session(&self.0, session).await?;
            let timeout = timeout_seconds.map(Duration::try_from_secs_f64).transpose();
            let timeout = timeout.map_err(|_| {
                Kind::InvalidArgument
                    .error("the timeout must be a number of seconds, and not negative")
            })?;
            let arguments = convert::object("the arguments", arguments_json).await?;
            respond(&session.clone(), result_event, |frontend| async move {
                let (server, name) = session.identify(&tool, ListKind::Tools, &frontend).await?;
                let texts =
                    text_arguments.into_iter().map(|text| (text.name, text.value)).collect();
                let request = ServerRequest {
                    text_arguments: texts,
                    ..ServerRequest::tool_call(server, name, arguments)
                };
                let context =
                    RequestContext { timeout, ..session.new_context(Initiator::Person, &frontend) };
                let outcome = session.send(request, context).await?;
                for advice in outcome.advice {
                    frontend.report(Notice::Warning(
                        Kind::Failed.error(advice).context("a hook advises").about(server),
                    ));
                }
                Ok(v1::RawResult { is_error: outcome.is_error, ..raw(outcome.result) })
            })
        })
    }

    fn list_prompts<'a>(
        self: Arc<Self>,
        request: Request<v1::ListRequest>,
    ) -> Reply<'a, Self::ListPromptsStream> {
        Box::pin(async move {
            let mut request = request.into_inner();
            let session = reply::session(&self.0, request.session.take()).await?;
            respond(
                &session.clone(),
                |activity, result| v1::PromptsEvent { activity, result },
                |frontend| async move {
                    let prompt = |Item { server, entry }| v1::Prompt {
                        id: format!("{server}.{}", entry.name),
                        server,
                        name: entry.name.clone(),
                        description: entry.description().to_owned(),
                        json: entry.json.clone().into_bytes(),
                    };
                    let (mut prompts, failures) =
                        session.items(wanted(&request), ListKind::Prompts, &frontend).await?;
                    warn(&request, &frontend, &failures);
                    prompts.retain(|prompt| is_wanted(&request, &prompt.server));
                    Ok(v1::PromptList { prompts: prompts.into_iter().map(prompt).collect() })
                },
            )
        })
    }

    fn get_prompt<'a>(
        self: Arc<Self>,
        request: Request<v1::GetPromptRequest>,
    ) -> Reply<'a, Self::GetPromptStream> {
        Box::pin(async move {
            let v1::GetPromptRequest { session, prompt, arguments } = request.into_inner();
            let session = reply::session(&self.0, session).await?;
            respond(&session.clone(), result_event, |frontend| async move {
                let (server, name) =
                    session.identify(&prompt, ListKind::Prompts, &frontend).await?;
                send(&session, ServerRequest::prompt(server, name, Json::of(&arguments)), &frontend)
                    .await
            })
        })
    }

    fn list_resources<'a>(
        self: Arc<Self>,
        request: Request<v1::ListRequest>,
    ) -> Reply<'a, Self::ListResourcesStream> {
        Box::pin(async move {
            let mut request = request.into_inner();
            let session = reply::session(&self.0, request.session.take()).await?;
            respond(
                &session.clone(),
                |activity, result| v1::ResourcesEvent { activity, result },
                |frontend| async move {
                    let list = |kind| session.items(wanted(&request), kind, &frontend);
                    let (fixed, templates) =
                        tokio::join!(list(ListKind::Resources), list(ListKind::Templates));
                    let (fixed, mut failures) = fixed?;
                    let (templates, more) =
                        templates.unwrap_or_else(|failure| (Vec::new(), vec![failure]));
                    // A server that cannot start fails both lists, and gets one warning.
                    failures.extend(more);
                    let mut warned = HashSet::new();
                    failures.retain(|failure| warned.insert(failure.server.clone()));
                    warn(&request, &frontend, &failures);
                    let fixed = fixed.into_iter().map(|item| resource(item, ListKind::Resources));
                    let templates =
                        templates.into_iter().map(|item| resource(item, ListKind::Templates));
                    let mut resources: Vec<_> = fixed
                        .chain(templates)
                        .filter(|resource| is_wanted(&request, &resource.server))
                        .collect();
                    resources.sort_by(|a, b| a.server.cmp(&b.server));
                    Ok(v1::ResourceList { resources })
                },
            )
        })
    }

    fn complete<'a>(
        self: Arc<Self>,
        request: Request<v1::CompleteRequest>,
    ) -> Reply<'a, Self::CompleteStream> {
        Box::pin(async move {
            use v1::complete_request::Target;
            let v1::CompleteRequest { session, server, target, argument, arguments } =
                request.into_inner();
            let session = reply::session(&self.0, session).await?;
            let reference = match target {
                Some(Target::Prompt(name)) => json!({ "type": "ref/prompt", "name": name }),
                Some(Target::UriTemplate(uri)) => json!({ "type": "ref/resource", "uri": uri }),
                None => {
                    return Err(Kind::InvalidArgument
                        .error("set `prompt` or `uri_template`")
                        .into());
                }
            };
            let v1::TextArgument { name, value } = argument.unwrap_or_default();
            let params = Members::default()
                .with("ref", Json::of(&reference))
                .with("argument", Json::of(&json!({ "name": name, "value": value })))
                .with("context", Json::of(&json!({ "arguments": arguments })));
            respond(&session.clone(), result_event, |frontend| async move {
                send(
                    &session,
                    ServerRequest::new(&server, "completion/complete", params),
                    &frontend,
                )
                .await
            })
        })
    }

    fn watch_resource<'a>(
        self: Arc<Self>,
        request: Request<v1::ReadResourceRequest>,
    ) -> Reply<'a, Self::WatchResourceStream> {
        Box::pin(async move {
            let v1::ReadResourceRequest { session, server, uri } = request.into_inner();
            let session = reply::session(&self.0, session).await?;
            resource_updates::watch(session, server, uri)
        })
    }

    fn read_resource<'a>(
        self: Arc<Self>,
        request: Request<v1::ReadResourceRequest>,
    ) -> Reply<'a, Self::ReadResourceStream> {
        Box::pin(async move {
            let v1::ReadResourceRequest { session, server, uri } = request.into_inner();
            let session = reply::session(&self.0, session).await?;
            respond(&session.clone(), result_event, |frontend| async move {
                send(
                    &session,
                    ServerRequest::for_resource(&server, "resources/read", &uri),
                    &frontend,
                )
                .await
            })
        })
    }
}
