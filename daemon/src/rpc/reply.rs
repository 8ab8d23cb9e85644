//! Streaming replies: activity and questions while a request is under way, and then its result.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use clarvis_proto::v1;
use futures::future::BoxFuture;
use futures::{Stream, StreamExt, stream};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Response, Status};

use super::convert;
use crate::error::{Kind, Result};
use crate::frontend::{Approval, ApprovalRequest, Frontend, FrontendHandle, LoginMode, Notice};
use crate::json::Json;
use crate::session::{Answer, Core, Session};

const QUEUED: usize = 1024;
/// Progress may fill only the start of the queue, so that it crowds out nothing that matters.
const QUEUED_PROGRESS: usize = 64;

pub type Events<T> = Pin<Box<dyn Stream<Item = Result<T, Status>> + Send>>;

/// The session that a request names, with its settings up to date.
pub async fn session(core: &Arc<Core>, reference: Option<v1::SessionRef>) -> Result<Arc<Session>> {
    match reference.and_then(|reference| reference.session) {
        Some(v1::session_ref::Session::Id(id)) => {
            let session = core.sessions.get(&id)?;
            session.refresh().await?;
            Ok(session)
        }
        Some(v1::session_ref::Session::Options(options)) => {
            core.open_session(convert::new_session(core, options).await?).await
        }
        None => Err(Kind::InvalidArgument
            .error("the request names no session")
            .hint("set `session.id`, or `session.options` with at least `cwd`")),
    }
}

/// A frontend at the other end of a stream. It does not keep its session alive.
pub struct Channel {
    core: Arc<Core>,
    sender: mpsc::Sender<v1::Activity>,
    can_ask: bool,
    login: LoginMode,
    background_frontend: Option<FrontendHandle>,
}

/// Tells the frontend when a question is dropped unanswered.
struct Withdrawal<'a>(&'a Channel, Option<String>);

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        if let Some(id) = self.1.take() {
            let kind = Some(v1::activity::Kind::QuestionWithdrawn(id));
            let _ = self.0.sender.try_send(v1::Activity { kind });
        }
    }
}

impl Channel {
    #[allow(clippy::new_ret_no_self, reason = "like a channel, it is made as its two ends")]
    pub fn new(session: &Session) -> (FrontendHandle, ReceiverStream<v1::Activity>) {
        let (sender, receiver) = mpsc::channel(QUEUED);
        let channel = Self {
            core: session.core().clone(),
            sender,
            can_ask: session.can_ask(),
            login: session.login_mode(),
            background_frontend: session.background_frontend().get().cloned(),
        };
        (Arc::new(channel), receiver.into())
    }

    async fn ask(&self, server: &str, kind: v1::question::Kind) -> Option<Answer> {
        self.can_ask.then_some(())?;
        let mut open = self.core.questions.open();
        let question =
            v1::Question { id: open.id.clone(), server: server.to_owned(), kind: Some(kind) };
        self.sender
            .send(v1::Activity { kind: Some(v1::activity::Kind::Question(question)) })
            .await
            .ok()?;
        let mut withdrawal = Withdrawal(self, Some(open.id.clone()));
        let answer = tokio::select! {
            answer = open.answer() => answer,
            () = self.sender.closed() => None,
        };
        withdrawal.1 = None;
        answer
    }
}

impl Frontend for Channel {
    fn report(&self, activity: Notice) {
        match (&activity, &self.background_frontend) {
            (Notice::LoginFinished { .. }, Some(background_frontend))
                if self.login == LoginMode::Background =>
            {
                background_frontend.report(activity)
            }
            (Notice::Progress(_), _) if QUEUED - self.sender.capacity() >= QUEUED_PROGRESS => {}
            _ => drop(self.sender.try_send(activity.into())),
        }
    }

    fn login_mode(&self) -> LoginMode {
        self.login
    }

    fn elicit<'a>(&'a self, server: &'a str, params: Json) -> BoxFuture<'a, Option<Json>> {
        Box::pin(async move {
            match self.ask(server, v1::question::Kind::ElicitationJson(params.into_bytes())).await?
            {
                Answer::Elicitation(answer) => Some(answer),
                Answer::Approval(_) => None,
            }
        })
    }

    fn approve(&self, request: ApprovalRequest) -> BoxFuture<'_, Option<Approval>> {
        Box::pin(async move {
            let ApprovalRequest { server, tool, descriptor, arguments, rule_file } = request;
            let request = v1::ApprovalRequest {
                tool,
                arguments_json: arguments.into_bytes(),
                tool_json: descriptor.into_bytes(),
                rule_file: rule_file.unwrap_or_default().to_string_lossy().into_owned(),
            };
            Some(match self.ask(&server, v1::question::Kind::Approval(request)).await? {
                Answer::Approval(approval) => approval,
                Answer::Elicitation(_) => Approval::No(String::new()),
            })
        })
    }
}

/// Runs `operation` as the stream is read, so that a cancelled RPC drops it. A drain waits for it.
pub fn respond<T, E, F>(
    session: &Arc<Session>,
    event: fn(Option<v1::Activity>, Option<T>) -> E,
    operation: impl FnOnce(FrontendHandle) -> F,
) -> Result<Response<Events<E>>, Status>
where
    T: Send + 'static,
    E: Send + 'static,
    F: Future<Output = Result<T>> + Send + 'static,
{
    let held = (session.core().work.begin()?, session.clone());
    let (frontend, mut activity) = Channel::new(session);
    let (running, session) = (operation(frontend), session.clone());
    let mut operation = Some(Box::pin(async move { session.unless_ended(running).await }));
    let mut outcome = None;
    let events = stream::poll_fn(move |context: &mut Context<'_>| {
        let _held = &held;
        if let Some(Poll::Ready(done)) =
            operation.as_mut().map(|running| running.as_mut().poll(context))
        {
            (operation, outcome) = (None, Some(done));
            activity.close();
        }
        // What was reported before the result goes out before it.
        Poll::Ready(match ready!(activity.poll_next_unpin(context)) {
            Some(activity) => Some(Ok(event(Some(activity), None))),
            None if operation.is_some() => return Poll::Pending,
            None => outcome.take().map(|done| Ok(event(None, Some(done?)))),
        })
    });
    Ok(Response::new(Box::pin(events)))
}

/// A stream with no end of its own. It ends when the daemon does, and holds up no drain.
pub fn until_stopped<T: Send + 'static>(
    core: &Core,
    items: impl Stream<Item = T> + Send + 'static,
) -> Result<Response<Events<T>>, Status> {
    let work = core.work.clone();
    drop(work.begin()?);
    let stopped = async move { work.drained().await };
    Ok(Response::new(Box::pin(items.take_until(stopped).map(Ok))))
}
