//! The `Auth` service.

use std::sync::Arc;

use clarvis_proto::v1;
use clarvis_proto::v1::auth_server::{Auth, AuthServer};
use tonic::service::RoutesBuilder;
use tonic::{Request, Response};

use super::Reply;
use super::reply;
use crate::error::Error;
use crate::oauth::Revocation;
use crate::session::Core;

pub fn register(routes: &mut RoutesBuilder, core: &Arc<Core>) {
    routes.add_service(AuthServer::new(Service(core.clone())));
}

struct Service(Arc<Core>);

fn about(verb: &str, server: &str, error: Error) -> Error {
    error.context(format_args!("cannot {verb} `{server}`")).about(server)
}

impl Auth for Service {
    type LoginStream = reply::Events<v1::LoginEvent>;

    fn login<'a>(
        self: Arc<Self>,
        request: Request<v1::LoginRequest>,
    ) -> Reply<'a, Self::LoginStream> {
        Box::pin(async move {
            let v1::LoginRequest { session, server } = request.into_inner();
            let session = reply::session(&self.0, session).await?;
            let launch = session.launch(&server).await?;
            let oauth = self.0.oauth.clone();
            let event = |activity, result| v1::LoginEvent { activity, result };
            reply::respond(&session, event, |frontend| async move {
                let login = oauth.login_afresh(&launch, &frontend).await;
                login
                    .map(|()| v1::LoginResult {})
                    .map_err(|error| about("log in to", &server, error))
            })
        })
    }

    fn submit_redirect<'a>(
        self: Arc<Self>,
        request: Request<v1::SubmitRedirectRequest>,
    ) -> Reply<'a, v1::SubmitRedirectResponse> {
        Box::pin(async move {
            let request = request.into_inner();
            self.0.oauth.submit_redirect(&request.login_id, &request.url)?;
            Ok(Response::new(v1::SubmitRedirectResponse {}))
        })
    }

    fn logout<'a>(
        self: Arc<Self>,
        request: Request<v1::LogoutRequest>,
    ) -> Reply<'a, v1::LogoutResponse> {
        Box::pin(async move {
            let _busy = self.0.work.begin()?;
            let v1::LogoutRequest { session, server } = request.into_inner();
            let launch = reply::session(&self.0, session).await?.launch(&server).await?;
            let outcome = self.0.oauth.logout(&launch).await;
            let revocation = outcome.map_err(|error| about("log out of", &server, error))?;
            Ok(Response::new(v1::LogoutResponse {
                was_logged_in: revocation.is_some(),
                revoked: matches!(revocation, Some(Revocation::Revoked)),
                warning: match revocation {
                    Some(Revocation::Failed(error)) => Some(
                        about("revoke the tokens of", &server, error)
                            .hint(
                                "they are deleted here; withdraw the access in your account there",
                            )
                            .into(),
                    ),
                    _ => None,
                },
            }))
        })
    }

    fn set_secret<'a>(
        self: Arc<Self>,
        request: Request<v1::SetSecretRequest>,
    ) -> Reply<'a, v1::SetSecretResponse> {
        Box::pin(async move {
            let _busy = self.0.work.begin()?;
            let request = request.into_inner();
            // Opening the session reads `credential_store`.
            reply::session(&self.0, request.session).await?.valid_settings()?;
            self.0.secrets.set([(request.name, request.value.into())]).await?;
            Ok(Response::new(v1::SetSecretResponse {}))
        })
    }

    fn list_secrets<'a>(
        self: Arc<Self>,
        _: Request<v1::ListSecretsRequest>,
    ) -> Reply<'a, v1::ListSecretsResponse> {
        Box::pin(async move {
            Ok(Response::new(v1::ListSecretsResponse { names: self.0.secrets.list().await? }))
        })
    }

    fn remove_secret<'a>(
        self: Arc<Self>,
        request: Request<v1::RemoveSecretRequest>,
    ) -> Reply<'a, v1::RemoveSecretResponse> {
        Box::pin(async move {
            let _busy = self.0.work.begin()?;
            self.0.secrets.remove(&request.into_inner().name).await?;
            Ok(Response::new(v1::RemoveSecretResponse {}))
        })
    }
}
