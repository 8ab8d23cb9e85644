//! The `Sessions` service.

use std::sync::Arc;

use clarvis_proto::v1;
use clarvis_proto::v1::answer_request::Answer as Given;
use clarvis_proto::v1::session_event::Event;
use clarvis_proto::v1::sessions_server::{Sessions, SessionsServer};
use futures::{StreamExt, stream};
use tonic::service::RoutesBuilder;
use tonic::{Request, Response, Status};

use super::Reply;
use super::convert;
use super::reply::{self, Channel, Events};
use crate::error::{Error, Kind};
use crate::frontend::Approval;
use crate::json::Json;
use crate::session::{Answer, Core, Session};

pub fn register(routes: &mut RoutesBuilder, core: &Arc<Core>) {
    routes.add_service(SessionsServer::new(Service(core.clone())));
}

struct Service(Arc<Core>);

/// Ends a session with its stream. A named one lasts until it is closed.
struct Holder(Arc<Session>);

impl Drop for Holder {
    fn drop(&mut self) {
        if self.0.name.is_empty() {
            drop(self.0.end());
        }
    }
}

async fn elicit_result(json: bytes::Bytes) -> crate::error::Result<Json> {
    let answer = convert::object("the answer", json).await?;
    match answer.get("action").as_ref().and_then(Json::text).as_deref() {
        Some("accept" | "decline" | "cancel") => Ok(answer),
        _ => Err(Kind::InvalidArgument.error("`action` must be `accept`, `decline` or `cancel`")),
    }
}

fn info(session: &Session) -> v1::SessionInfo {
    let (caller, actor) = (session.caller(), session.actor());
    v1::SessionInfo {
        id: session.id.clone(),
        name: session.name.clone(),
        workspace: caller.workspace.root.to_string_lossy().into_owned(),
        owner: caller.owner.clone(),
        frontend: actor.frontend.clone(),
        client: actor.client.clone(),
        profile: actor.profile.clone().unwrap_or_default(),
        age_seconds: session.began.elapsed().as_secs(),
        idle_seconds: session.last_used().elapsed().as_secs(),
        servers: session.connected(),
    }
}

pub fn list(core: &Core) -> Vec<v1::SessionInfo> {
    core.sessions.all().iter().map(|session| info(session)).collect()
}

impl Service {
    /// The stream that keeps a session open.
    fn hold(&self, session: Arc<Session>) -> Result<Response<Events<v1::SessionEvent>>, Status> {
        let (frontend, activity) = Channel::new(&session);
        if session.name.is_empty() {
            let _ = session.background_frontend().set(frontend);
        }
        let opened = stream::iter([Event::Opened(info(&session))]);
        let holder = Holder(session);
        let events = opened.chain(activity.map(Event::Activity)).chain(stream::pending());
        reply::until_stopped(
            &self.0,
            events.map(move |event| {
                let _held = &holder;
                v1::SessionEvent { event: Some(event) }
            }),
        )
    }

    async fn open_session(&self, options: v1::SessionOptions) -> Result<Arc<Session>, Error> {
        self.0.open_session(convert::new_session(&self.0, options).await?).await
    }
}

impl Sessions for Service {
    type OpenStream = Events<v1::SessionEvent>;
    type OpenTrialStream = Events<v1::SessionEvent>;

    fn open<'a>(
        self: Arc<Self>,
        request: Request<v1::SessionOptions>,
    ) -> Reply<'a, Self::OpenStream> {
        Box::pin(async move {
            let session = self.open_session(request.into_inner()).await?;
            let stream = self.hold(session.clone())?;
            if session.actor().frontend == "tui" {
                tokio::spawn(async move { session.start_habitual(None).await });
            }
            Ok(stream)
        })
    }

    fn open_trial<'a>(
        self: Arc<Self>,
        request: Request<v1::TrialRequest>,
    ) -> Reply<'a, Self::OpenTrialStream> {
        Box::pin(async move {
            let v1::TrialRequest { options, entry_json } = request.into_inner();
            let options = v1::SessionOptions { name: String::new(), ..options.unwrap_or_default() };
            let session = self.open_session(options).await?;
            session
                .begin_trial(
                    clarvis_proto::TRIAL_SERVER,
                    convert::object("the entry", entry_json).await?,
                )
                .await?;
            self.hold(session)
        })
    }

    fn answer<'a>(
        self: Arc<Self>,
        request: Request<v1::AnswerRequest>,
    ) -> Reply<'a, v1::AnswerResponse> {
        Box::pin(async move {
            let v1::AnswerRequest { question_id, answer, reason } = request.into_inner();
            let answer =
                match answer.ok_or_else(|| Kind::InvalidArgument.error("the answer is missing"))? {
                    Given::ElicitationJson(json) => Answer::Elicitation(elicit_result(json).await?),
                    Given::Approval(approval) => Answer::Approval(match approval.try_into() {
                        Ok(v1::Approval::Once) => Approval::Once,
                        Ok(v1::Approval::Always) => Approval::Always,
                        Ok(v1::Approval::Session) => Approval::Session,
                        _ => Approval::No(reason),
                    }),
                };
            self.0.questions.answer(&question_id, answer)?;
            Ok(Response::new(v1::AnswerResponse {}))
        })
    }

    fn list<'a>(
        self: Arc<Self>,
        _: Request<v1::ListSessionsRequest>,
    ) -> Reply<'a, v1::ListSessionsResponse> {
        Box::pin(
            async move { Ok(Response::new(v1::ListSessionsResponse { sessions: list(&self.0) })) },
        )
    }

    fn close<'a>(
        self: Arc<Self>,
        request: Request<v1::CloseSessionRequest>,
    ) -> Reply<'a, v1::CloseSessionResponse> {
        Box::pin(async move {
            let named =
                convert::new_session(&self.0, request.into_inner().options.unwrap_or_default())
                    .await?;
            self.0.sessions.close(&named.caller, &named.name).await?;
            Ok(Response::new(v1::CloseSessionResponse {}))
        })
    }
}
