//! The `Tokens` service.

use std::sync::Arc;

use clarvis_proto::v1;
use clarvis_proto::v1::tokens_server::{Tokens, TokensServer};
use tonic::service::RoutesBuilder;
use tonic::{Request, Response};

use super::Reply;
use super::convert;
use crate::secret::ExposeSecret;
use crate::session::Core;
use crate::tokens::Token;

pub fn register(routes: &mut RoutesBuilder, core: &Arc<Core>) {
    routes.add_service(TokensServer::new(Service(core.clone())));
}

struct Service(Arc<Core>);

fn info(token: &Token) -> v1::TokenInfo {
    v1::TokenInfo {
        name: token.name.clone(),
        profile: token.profile.clone().unwrap_or_default(),
        created: token.created.clone(),
    }
}

impl Tokens for Service {
    fn create<'a>(
        self: Arc<Self>,
        request: Request<v1::CreateTokenRequest>,
    ) -> Reply<'a, v1::CreatedToken> {
        Box::pin(async move {
            let _work = self.0.work.begin()?;
            let v1::CreateTokenRequest { options, name } = request.into_inner();
            let options = v1::SessionOptions { name: String::new(), ..options.unwrap_or_default() };
            // Opening a session checks that the profile exists.
            let session =
                self.0.open_session(convert::new_session(&self.0, options).await?).await?;
            let (token, secret) =
                self.0.tokens.create(name, session.actor().profile.clone()).await?;
            let (info, token) = (Some(info(&token)), secret.expose_secret().to_owned());
            Ok(Response::new(v1::CreatedToken { info, token }))
        })
    }

    fn list<'a>(
        self: Arc<Self>,
        _request: Request<v1::ListTokensRequest>,
    ) -> Reply<'a, v1::TokenList> {
        Box::pin(async move {
            let tokens = self.0.tokens.list().await?.iter().map(|token| info(token)).collect();
            Ok(Response::new(v1::TokenList { tokens }))
        })
    }

    fn revoke<'a>(
        self: Arc<Self>,
        request: Request<v1::RevokeTokenRequest>,
    ) -> Reply<'a, v1::TokenInfo> {
        Box::pin(async move {
            let _work = self.0.work.track();
            let token = self.0.tokens.revoke(&request.into_inner().name).await?;
            Ok(Response::new(info(&token)))
        })
    }
}
