//! The `Bridge` service.

use std::sync::Arc;

use clarvis_proto::v1;
use clarvis_proto::v1::bridge_server::{Bridge, BridgeServer};
use futures::{StreamExt, stream};
use tonic::service::RoutesBuilder;
use tonic::{Request, Response, Status, Streaming};

use super::convert;
use super::reply::Events;
use crate::bridge::{self, Checkpoint, Opening, Output, Resumption, Tools};
use crate::error::Kind;
use crate::session::Core;

pub fn register(routes: &mut RoutesBuilder, core: &Arc<Core>) {
    let service = BridgeServer::new(Service(core.clone()));
    routes.add_service(service.max_decoding_message_size(clarvis_proto::MAX_GRPC_MESSAGE));
}

struct Service(Arc<Core>);

fn output(Output { data, state, checkpoint, activity }: Output) -> v1::BridgeOutput {
    let checkpoint = checkpoint.map(|Checkpoint { consumed, pending, last }| v1::Checkpoint {
        consumed,
        pending,
        last,
    });
    v1::BridgeOutput {
        data,
        state,
        checkpoint,
        activity: activity.into_iter().map(Into::into).collect(),
    }
}

#[tonic::async_trait]
impl Bridge for Service {
    type ServeStream = Events<v1::BridgeOutput>;

    async fn serve(
        &self,
        request: Request<Streaming<v1::BridgeInput>>,
    ) -> Result<Response<Self::ServeStream>, Status> {
        let mut input = request.into_inner();
        let first = input.message().await?.unwrap_or_default();
        let open = first
            .open
            .ok_or_else(|| Kind::InvalidArgument.error("the first message must hold `open`"))?;
        let opening = Opening {
            session: convert::new_session(&self.0, open.options.unwrap_or_default()).await?,
            server: Some(open.server).filter(|server| !server.is_empty()),
            tools: if open.search { Tools::Searched } else { Tools::Listed },
            max_message: usize::try_from(open.max_message).ok().filter(|max| *max > 0),
            process_group: open.process_group,
            follow_roots: open.follow_roots,
            resumption: Resumption {
                state: open.state,
                pending: open.pending,
                doubtful: open.doubtful,
                pending_is_doubtful: open.pending_is_doubtful,
            },
        };
        let rest = input.map(|message| message.map(|message| message.data).ok());
        let data = stream::iter([Some(first.data)]).chain(rest);
        let outputs = bridge::serve(&self.0, opening, Box::pin(data)).await?;
        Ok(Response::new(Box::pin(outputs.map(|next| Ok(output(next))))))
    }
}
