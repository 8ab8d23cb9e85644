//! A scripted model on loopback. It speaks four providers' wire formats, and answers 400 to a
//! request that breaks one of that provider's rules on names, schemas or message order.
//!
//! ```ignore
//! let model = Model::script([Reply::call("echo", json!({"text": "hi"})), Reply::text("done")]);
//! let settings = model.settings(Api::Chat); // `providers` and `default_model`
//! ```

mod anthropic;
mod chat;
mod gemini;
pub mod real;
mod reply;
mod request;
mod responses;
mod rules;

use std::convert::Infallible;
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Instant;

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::{oneshot, watch};

pub use self::reply::Reply;
use self::reply::{Answer, Ending};
pub use self::request::{Call, Message, Request, Tool, ToolResult};

/// The tokens that every answer reports.
pub const INPUT_TOKENS: u64 = 11;
pub const OUTPUT_TOKENS: u64 = 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    /// OpenAI's Chat Completions, as compatible servers speak it.
    Chat,
    /// OpenAI's Responses.
    Responses,
    Anthropic,
    Gemini,
}

impl Api {
    pub const ALL: [Self; 4] = [Self::Chat, Self::Responses, Self::Anthropic, Self::Gemini];

    /// The `kind` of a `providers` entry.
    pub fn kind(self) -> &'static str {
        match self {
            Self::Chat => "openai-compatible",
            Self::Responses => "openai",
            Self::Anthropic => "anthropic",
            Self::Gemini => "google",
        }
    }

    fn at(path: &str) -> Option<Self> {
        match path {
            "/v1/chat/completions" => Some(Self::Chat),
            "/v1/responses" => Some(Self::Responses),
            "/v1/messages" => Some(Self::Anthropic),
            _ => gemini::model_in(path).map(|_| Self::Gemini),
        }
    }
}

type Script = Box<dyn FnMut(&Request) -> Reply + Send>;

type OtherRequests = Box<dyn FnMut(&Uri, &Value) -> Option<Value> + Send>;

struct Log {
    script: Script,
    other_requests: Option<OtherRequests>,
    is_lenient: bool,
    requests: Vec<Arc<Request>>,
    violations: Vec<String>,
    /// The answers so far that called a tool, by the id of their first call.
    issued: rules::Issued,
    abandoned: usize,
}

struct Shared {
    log: Mutex<Log>,
    released: watch::Sender<bool>,
}

/// The server. Dropping it fails the test if any request broke a rule.
pub struct Model {
    address: SocketAddr,
    shared: Arc<Shared>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Model {
    /// Gives these replies in order. One request more is a violation.
    pub fn script(replies: impl IntoIterator<Item = Reply>) -> Self {
        let mut replies = Vec::from_iter(replies).into_iter();
        Self::answering(move |_| replies.next().unwrap_or_else(Reply::unexpected))
    }

    /// Computes each reply. The server has its own thread, so the test may block.
    pub fn answering(script: impl FnMut(&Request) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let address = listener.local_addr().unwrap();
        let log = Log {
            script: Box::new(script),
            other_requests: None,
            is_lenient: false,
            requests: Vec::new(),
            violations: Vec::new(),
            issued: rules::Issued::new(),
            abandoned: 0,
        };
        let shared = Arc::new(Shared { log: Mutex::new(log), released: watch::Sender::new(false) });
        let router = axum::Router::new()
            .fallback(handle)
            .layer(DefaultBodyLimit::disable())
            .with_state(shared.clone());
        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.unwrap().block_on(async {
                let listener = tokio::net::TcpListener::from_std(listener).unwrap();
                let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
                tokio::select! {
                    _ = axum::serve(listener, router).into_future() => {}
                    _ = stopped => {}
                }
            });
        });
        Self { address, shared, running: Some((stop, thread)) }
    }

    /// Answers the requests that are not chats, given each one's URI and JSON body. `None` is a 404.
    pub fn serve_other(&self, answer: impl FnMut(&Uri, &Value) -> Option<Value> + Send + 'static) {
        self.shared.log.lock().unwrap().other_requests = Some(Box::new(answer));
    }

    /// Stops checking the providers' rules, which the built-in tools of other hosts do not keep.
    pub fn lenient(self) -> Self {
        self.shared.log.lock().unwrap().is_lenient = true;
        self
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn base_url(&self, api: Api) -> String {
        let version = if api == Api::Gemini { "v1beta" } else { "v1" };
        format!("http://{}/{version}", self.address)
    }

    /// A `providers` entry that needs no key.
    pub fn provider(&self, name: &str, api: Api) -> Value {
        json!({"name": name, "kind": api.kind(), "base_url": self.base_url(api)})
    }

    /// User settings that make `scripted/model` the default.
    pub fn settings(&self, api: Api) -> Value {
        json!({"providers": [self.provider("scripted", api)], "default_model": "scripted/model"})
    }

    /// The requests that kept the rules, oldest first.
    pub fn requests(&self) -> Vec<Arc<Request>> {
        self.shared.log.lock().unwrap().requests.clone()
    }

    /// Returns the requests so far and forgets them, which keeps a long benchmark small.
    pub fn take_requests(&self) -> Vec<Arc<Request>> {
        std::mem::take(&mut self.shared.log.lock().unwrap().requests)
    }

    /// Returns the broken rules so far, which then no longer fail the test.
    pub fn take_violations(&self) -> Vec<String> {
        std::mem::take(&mut self.shared.log.lock().unwrap().violations)
    }

    /// Lets every [`Reply::held`] reply end, from now on.
    pub fn release(&self) {
        self.shared.released.send_replace(true);
    }

    /// How many held replies the client has hung up on.
    pub fn abandoned(&self) -> usize {
        self.shared.log.lock().unwrap().abandoned
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            drop(thread.join());
        }
        if std::thread::panicking() {
            if let Ok(log) = self.shared.log.lock() {
                log.violations.iter().for_each(|violation| eprintln!("model: {violation}"));
            }
        } else {
            assert_eq!(self.take_violations(), [""; 0], "requests broke the provider's rules");
        }
    }
}

async fn handle(
    State(shared): State<Arc<Shared>>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let received = Instant::now();
    let Some(api) = Api::at(uri.path()) else {
        let list = json!({"data": [{"id": "model"}], "models": [{"name": "models/model"}]});
        let answer = match &mut shared.log.lock().unwrap().other_requests {
            Some(answer) => answer(&uri, &serde_json::from_slice(&body).unwrap_or_default()),
            None => uri.path().ends_with("/models").then_some(list),
        };
        return answer.map(axum::Json).ok_or(StatusCode::NOT_FOUND).into_response();
    };
    let mut log = shared.log.lock().unwrap();
    let outcome = Request::read(api, uri.path(), headers, &body, received)
        .and_then(|request| match log.is_lenient {
            true => Ok(request),
            false => rules::check(&request, &log.issued).map(|()| request),
        })
        .and_then(|request| {
            let request = Arc::new(request);
            log.requests.push(request.clone());
            let reply = (log.script)(&request);
            let answer = reply.answer(&request, &mut log.issued)?;
            Ok((reply, answer))
        });
    match outcome {
        Err(violation) => {
            log.violations.push(format!("{api:?}: {violation}"));
            refusal(api, 400, &violation)
        }
        Ok((reply, answer)) => {
            let mut response = match (reply.failure(api), reply.verbatim.clone()) {
                (Some((status, message)), _) => refusal(api, status, message),
                (_, Some((200, body))) => {
                    ([("content-type", "text/event-stream")], body).into_response()
                }
                (_, Some((status, body))) => {
                    (StatusCode::from_u16(status).unwrap(), body).into_response()
                }
                (None, None) => events(api, &answer, reply.ending, shared.clone()),
            };
            response.headers_mut().extend(reply.headers);
            response
        }
    }
}

fn refusal(api: Api, status: u16, message: &str) -> Response {
    let body = match api {
        Api::Chat | Api::Responses => json!({"error": {"message": message, "type": "error"}}),
        Api::Anthropic => json!({"type": "error", "error": {"type": "error", "message": message}}),
        Api::Gemini => json!({"error": {"code": status, "message": message}}),
    };
    (StatusCode::from_u16(status).unwrap(), axum::Json(body)).into_response()
}

/// Counts a held reply whose stream is dropped before its release.
struct Held(Arc<Shared>);

impl Drop for Held {
    fn drop(&mut self) {
        if !*self.0.released.borrow() {
            self.0.log.lock().unwrap().abandoned += 1;
        }
    }
}

fn events(api: Api, answer: &Answer, ending: Ending, shared: Arc<Shared>) -> Response {
    let [text, rest] = match api {
        Api::Chat => chat::stream(answer),
        Api::Responses => responses::stream(answer),
        Api::Anthropic => anthropic::stream(answer),
        Api::Gemini => gemini::stream(answer),
    };
    let body = match ending {
        Ending::Complete => Body::from(text + &rest),
        Ending::Cut => Body::from(text),
        Ending::Held => {
            let held = Held(shared);
            let rest = async move {
                drop(held.0.released.subscribe().wait_for(|released| *released).await);
                drop(held);
                rest
            };
            let parts = stream::iter([text]).chain(stream::once(rest));
            Body::from_stream(parts.map(Ok::<_, Infallible>))
        }
    };
    ([("content-type", "text/event-stream")], body).into_response()
}

/// One server-sent event, named after its `type` if it has one.
fn event(data: Value) -> String {
    match data["type"].as_str() {
        Some(name) => format!("event: {name}\ndata: {data}\n\n"),
        None => format!("data: {data}\n\n"),
    }
}
