//! The `ToolChanges` service.

use std::sync::Arc;

use clarvis_proto::v1;
use clarvis_proto::v1::tool_changes_server::{ToolChanges, ToolChangesServer};
use tonic::service::RoutesBuilder;
use tonic::{Request, Response};

use super::Reply;
use super::reply::{self, Channel};
use crate::pool::{ChangeReport, Lease, ToolChange};
use crate::session::Core;

pub fn register(routes: &mut RoutesBuilder, core: &Arc<Core>) {
    routes.add_service(ToolChangesServer::new(Service(core.clone())));
}

struct Service(Arc<Core>);

impl From<ToolChange> for v1::ToolChange {
    fn from(ToolChange { name, before, after }: ToolChange) -> Self {
        Self { tool: name, before, after }
    }
}

fn diff(lease: &Lease, report: ChangeReport) -> Response<v1::ToolDiff> {
    Response::new(v1::ToolDiff {
        server: lease.spec.declared.name.clone(),
        changes: report.changes.into_iter().map(Into::into).collect(),
        digest: report.digest,
        withholds: lease.withholds_changes(),
    })
}

impl ToolChanges for Service {
    fn diff<'a>(
        self: Arc<Self>,
        request: Request<v1::DiffToolsRequest>,
    ) -> Reply<'a, v1::ToolDiff> {
        Box::pin(async move {
            let v1::DiffToolsRequest { session, server } = request.into_inner();
            let (session, _busy) = (reply::session(&self.0, session).await?, self.0.work.begin()?);
            session.valid_settings()?;
            let lease = session.lease(&server).await?;
            // The reply is not a stream, so nobody reads this frontend.
            let (frontend, _) = Channel::new(&session);
            Ok(diff(&lease, lease.change_report(&frontend).await?))
        })
    }

    fn accept<'a>(
        self: Arc<Self>,
        request: Request<v1::AcceptToolsRequest>,
    ) -> Reply<'a, v1::ToolDiff> {
        Box::pin(async move {
            let v1::AcceptToolsRequest { session, server, digest } = request.into_inner();
            let (session, _busy) = (reply::session(&self.0, session).await?, self.0.work.begin()?);
            let lease = session.lease(&server).await?;
            let digest =
                Some(digest.trim().to_ascii_lowercase()).filter(|digest| !digest.is_empty());
            Ok(diff(&lease, lease.accept_changes(digest).await?))
        })
    }
}
