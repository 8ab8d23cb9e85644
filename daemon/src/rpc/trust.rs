//! The `Trust` service.

use std::sync::Arc;

use clarvis_proto::v1;
use clarvis_proto::v1::trust_server::{Trust, TrustServer};
use tonic::service::RoutesBuilder;
use tonic::{Request, Response, Status};

use super::Reply;
use super::settings::workspace;
use crate::session::Core;
use crate::settings::Workspace;
use crate::trust::{Change, Field, Item, ItemKind, TrustState};

pub fn register(routes: &mut RoutesBuilder, core: &Arc<Core>) {
    routes.add_service(TrustServer::new(Service(core.clone())));
}

struct Service(Arc<Core>);

impl Trust for Service {
    fn show<'a>(self: Arc<Self>, request: Request<v1::TrustRequest>) -> Reply<'a, v1::TrustReview> {
        Box::pin(async move {
            self.review(&workspace(&self.0, request.into_inner().session).await?).await
        })
    }

    fn approve<'a>(
        self: Arc<Self>,
        request: Request<v1::ApproveRequest>,
    ) -> Reply<'a, v1::TrustReview> {
        Box::pin(async move {
            let v1::ApproveRequest { session, fingerprint } = request.into_inner();
            let workspace = workspace(&self.0, session).await?;
            self.0.settings_store.approve(&workspace, fingerprint).await?;
            self.review(&workspace).await
        })
    }

    fn deny<'a>(self: Arc<Self>, request: Request<v1::TrustRequest>) -> Reply<'a, v1::TrustReview> {
        Box::pin(async move {
            let workspace = workspace(&self.0, request.into_inner().session).await?;
            self.0.settings_store.deny(&workspace).await?;
            self.review(&workspace).await
        })
    }

    fn revoke<'a>(
        self: Arc<Self>,
        request: Request<v1::TrustRequest>,
    ) -> Reply<'a, v1::TrustReview> {
        Box::pin(async move {
            let workspace = workspace(&self.0, request.into_inner().session).await?;
            self.0.settings_store.revoke(&workspace).await?;
            self.review(&workspace).await
        })
    }
}

impl Service {
    async fn review(&self, workspace: &Workspace) -> Result<Response<v1::TrustReview>, Status> {
        let review = self.0.settings_store.review(workspace).await?;
        Ok(Response::new(v1::TrustReview {
            workspace: review.workspace.to_string_lossy().into_owned(),
            state: state(review.state).into(),
            fingerprint: review.fingerprint,
            digest: review.digest,
            allows_code: review.allows_code,
            notes: review.notes,
            changed_since_approval: review.changed_since_approval,
            items: review.items.into_iter().map(item).collect(),
            warnings: review.warnings.into_iter().map(Into::into).collect(),
        }))
    }
}

fn item(item: Item) -> v1::ReviewItem {
    let kind = match item.kind {
        ItemKind::Server => v1::ReviewKind::Server,
        ItemKind::Hook => v1::ReviewKind::Hook,
        ItemKind::Permission => v1::ReviewKind::Permission,
        ItemKind::Agent => v1::ReviewKind::Agent,
        ItemKind::Plugin => v1::ReviewKind::Plugin,
        ItemKind::Setting => v1::ReviewKind::Setting,
    };
    let field = |field: Field| v1::ReviewField {
        key: field.key,
        value: field.shown,
        change: change(field.change).into(),
    };
    v1::ReviewItem {
        kind: kind.into(),
        name: item.name,
        source: item.source.map(Into::into),
        change: change(item.change).into(),
        summary: item.summary,
        fields: item.fields.into_iter().map(field).collect(),
        variables: item.variables,
        secrets: item.secrets,
        cautions: item.cautions,
    }
}

fn change(change: Option<Change>) -> v1::ReviewChange {
    match change {
        None => v1::ReviewChange::Unspecified,
        Some(Change::Added) => v1::ReviewChange::Added,
        Some(Change::Changed) => v1::ReviewChange::Changed,
        Some(Change::Removed) => v1::ReviewChange::Removed,
    }
}

pub fn state(state: TrustState) -> v1::TrustState {
    match state {
        TrustState::Empty => v1::TrustState::Empty,
        TrustState::Pending => v1::TrustState::Pending,
        TrustState::Approved => v1::TrustState::Approved,
        TrustState::Denied => v1::TrustState::Denied,
    }
}
