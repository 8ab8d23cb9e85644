//! The `Bridge` service.

use std::sync::Arc;

use clarvis_proto::v1;
use clarvis_proto::v1::bridge_server::{Bridge, BridgeServer};
use futures::{StreamExt, stream};
use tonic::service::RoutesBuilder;
use tonic::{Request, Response, Streaming};

use super::Reply;
use super::convert;
use super::reply::Events;
use crate::bridge::transport::http;
use crate::bridge::transport::stream::{Checkpoint, Output, Resumption, serve};
use crate::bridge::{self, Options};
use crate::error::{Kind, Result};
use crate::session::{Core, NewSession};

pub fn register(routes: &mut RoutesBuilder, core: &Arc<Core>) {
    let service = BridgeServer::new(Service(core.clone()));
    routes.add_service(service.max_decoding_message_size(clarvis_proto::MAX_GRPC_MESSAGE));
}

struct Service(Arc<Core>);

async fn new_session(core: &Core, open: &v1::BridgeOpen) -> Result<NewSession> {
    let mut options = open.options.clone().unwrap_or_default();
    if options.workspace.is_empty() && !open.project_directory.is_empty() {
        let directory = open.project_directory.clone().into();
        let workspace = core.settings_store.find_workspace(directory, None).await?;
        options.workspace = workspace.root.to_string_lossy().into_owned();
        let mut session = convert::new_session(core, options).await?;
        session.caller.workspace = workspace;
        return Ok(session);
    }
    convert::new_session(core, options).await
}

/// A bridge that has served its host keeps its workspace, whatever has become of the directory.
async fn new_or_resumed_session(core: &Core, open: &v1::BridgeOpen) -> Result<NewSession> {
    let error = match new_session(core, open).await {
        Err(error) => error,
        session => return session,
    };
    let workspace = bridge::saved_workspace(&open.state).ok_or(error)?;
    let options = open.options.clone().unwrap_or_default();
    let existing = core.home.root().to_string_lossy().into_owned();
    let stand_in =
        v1::SessionOptions { cwd: existing, workspace: String::new(), ..options.clone() };
    let mut session = convert::new_session(core, stand_in).await?;
    (session.caller.workspace, session.caller.cwd) = (workspace, options.cwd.into());
    Ok(session)
}

async fn options(core: &Core, open: &v1::BridgeOpen) -> Result<Options> {
    let NewSession { mut caller, capabilities, name, actor } =
        new_or_resumed_session(core, open).await?;
    caller.workspace.user_servers_first = open.scope() == v1::Scope::User;
    let max_message = usize::try_from(open.max_message).ok().filter(|max| *max > 0);
    Ok(Options {
        caller,
        actor,
        login: capabilities.login,
        session_name: name,
        server: Some(open.server.clone()).filter(|server| !server.is_empty()),
        search: open.search,
        max_message: max_message.unwrap_or(bridge::DEFAULT_MAX_MESSAGE),
        follow_roots: open.follow_roots,
        process_group: open.process_group,
    })
}

fn output(Output { data, state, checkpoint, notices }: Output) -> v1::BridgeOutput {
    let checkpoint = checkpoint.map(|Checkpoint { consumed, pending, last }| v1::Checkpoint {
        consumed,
        pending,
        last,
    });
    let activity = notices.into_iter().map(Into::into).collect();
    v1::BridgeOutput { data, state, checkpoint, activity }
}

impl Bridge for Service {
    type ServeStream = Events<v1::BridgeOutput>;
    type ServeHttpStream = Events<v1::HttpEndpointEvent>;

    fn serve<'a>(
        self: Arc<Self>,
        request: Request<Streaming<v1::BridgeInput>>,
    ) -> Reply<'a, Self::ServeStream> {
        Box::pin(async move {
            let mut input = request.into_inner();
            let first = input.message().await?.unwrap_or_default();
            let open = first
                .open
                .ok_or_else(|| Kind::InvalidArgument.error("the first message must hold `open`"))?;
            let options = options(&self.0, &open).await?;
            let v1::BridgeOpen { state, pending, doubtful, pending_is_doubtful, .. } = open;
            let resumption = Resumption { state, pending, doubtful, pending_is_doubtful };
            let rest = input.map(|message| message.map(|message| message.data).ok());
            let data = stream::iter([Some(first.data)]).chain(rest);
            let outputs = serve(&self.0, options, resumption, Box::pin(data)).await?;
            Ok(Response::new(outputs.map(|next| Ok(output(next))).boxed()))
        })
    }

    fn serve_http<'a>(
        self: Arc<Self>,
        request: Request<v1::HttpEndpointRequest>,
    ) -> Reply<'a, Self::ServeHttpStream> {
        Box::pin(async move {
            let v1::HttpEndpointRequest { open, address, allowed_hosts } = request.into_inner();
            let address = address.parse().map_err(|_| {
                Kind::InvalidArgument.error("`address` must be an IP address and a port")
            })?;
            // A client's roots are paths on a machine of its own choosing.
            let options = Options {
                follow_roots: false,
                ..options(&self.0, &open.unwrap_or_default()).await?
            };
            let has_tokens = !self.0.tokens.list().await?.is_empty();
            let (http::Listening { address, state }, notices) =
                http::listen(&self.0, options, address, &allowed_hosts).await?;
            let listening =
                Some(v1::HttpListening { address: address.to_string(), has_tokens, state });
            let first = v1::HttpEndpointEvent { listening, activity: Vec::new() };
            let rest = notices.map(|notice| v1::HttpEndpointEvent {
                listening: None,
                activity: vec![notice.into()],
            });
            Ok(Response::new(stream::iter([first]).chain(rest).map(Ok).boxed()))
        })
    }
}
