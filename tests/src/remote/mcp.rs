//! The fixture server over streamable HTTP (`/mcp`), the 2024-11-05 transport (`/sse`) and
//! WebSocket (`/ws`).

use std::collections::HashMap;
use std::convert::Infallible;
use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use axum::body::Body;
use axum::extract::State;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Router};
use futures::{FutureExt, Stream, StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::web::{Seen, Web, json_response};
use crate::fixture::{MODERN, Server, Sink, Switches};

type Outbox = UnboundedReceiverStream<String>;

/// How a request to `/mcp` is answered.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Replies {
    /// As JSON, unless something must be sent before the reply.
    Json,
    Stream,
    /// By a stream that ends after its first event id. The rest goes to a GET that resumes it.
    Resumed,
}

type Session = (Arc<Server>, Option<Sink>);

struct Host {
    switches: Switches,
    replies: Replies,
    stateless: Arc<Server>,
    /// By id. A session of `/sse` also has the stream for its replies.
    sessions: Mutex<HashMap<String, Session>>,
    interrupted: Mutex<HashMap<String, Outbox>>,
    cut: watch::Sender<()>,
    in_progress: AtomicUsize,
}

pub struct Remote {
    web: Web,
    host: Arc<Host>,
}

impl Deref for Remote {
    type Target = Web;

    fn deref(&self) -> &Web {
        &self.web
    }
}

impl Remote {
    /// A server with these [`Switches`]. Its tools that exit or write to stdout are for stdio only.
    pub fn start(switches: &[&str], replies: Replies) -> Self {
        Self::start_at(0, switches, replies)
    }

    /// The same on a given port, for a stored file that names it.
    pub fn start_at(port: u16, switches: &[&str], replies: Replies) -> Self {
        let switches = Switches::parse(switches.iter().copied());
        let host = Arc::new(Host {
            stateless: Server::new(switches.clone()),
            switches,
            replies,
            sessions: Mutex::default(),
            interrupted: Mutex::default(),
            cut: watch::Sender::new(()),
            in_progress: AtomicUsize::new(0),
        });
        let routes = Router::new()
            .route("/mcp", post(request).get(listen).delete(end_session))
            .route("/sse", get(open_sse))
            .route("/messages", post(sse_message))
            .route("/ws", get(upgrade));
        Self { web: Web::start_at(port, routes.with_state(host.clone())), host }
    }

    /// A settings entry whose `type` is `http`, `sse` or `ws`, with further `keys`.
    pub fn entry(&self, kind: &str, mut keys: Value) -> Value {
        keys["type"] = json!(kind);
        keys["url"] = json!(match kind {
            "http" => self.url("/mcp"),
            "sse" => self.url("/sse"),
            _ => self.url("/ws").replace("http:", "ws:"),
        });
        keys
    }

    /// Forgets every session, as a restart would.
    pub fn forget_sessions(&self) {
        self.host.sessions.lock().unwrap().clear();
    }

    /// Ends every open event stream and WebSocket.
    pub fn cut_streams(&self) {
        self.host.cut.send_replace(());
    }

    /// How many messages the server is working on.
    pub fn in_progress(&self) -> usize {
        self.host.in_progress.load(Ordering::SeqCst)
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        self.cut_streams();
    }
}

/// Runs a closure when it is dropped.
struct Finally<F: FnMut()>(F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}

fn channel() -> (Sink, Outbox) {
    let (sender, receiver) = mpsc::unbounded_channel();
    (Arc::new(move |message| drop(sender.send(message))), receiver.into())
}

fn rpc_error(status: u16, code: i32, message: &str) -> Response {
    let error = json!({"code": code, "message": message});
    json_response(status, json!({"jsonrpc": "2.0", "id": null, "error": error}))
}

fn new_id() -> String {
    fastrand::u64(..).to_string()
}

impl Host {
    /// Begins at once, so that messages take effect in the order in which they arrive.
    fn handle(
        self: &Arc<Self>,
        server: Arc<Server>,
        text: &[u8],
        out: Sink,
    ) -> Option<JoinHandle<()>> {
        let (host, text) = (self.clone(), String::from_utf8_lossy(text).into_owned());
        let mut handling = Box::pin(async move { server.handle(&text, out).await });
        if handling.as_mut().now_or_never().is_some() {
            return None;
        }
        host.in_progress.fetch_add(1, Ordering::SeqCst);
        let done = Finally(move || _ = host.in_progress.fetch_sub(1, Ordering::SeqCst));
        Some(tokio::spawn(async move {
            handling.await;
            drop(done);
        }))
    }

    fn cut(&self) -> impl Future<Output = ()> + use<> {
        let mut cut = self.cut.subscribe();
        async move { drop(cut.changed().await) }
    }

    fn events(
        cut: impl Future<Output = ()> + Send + 'static,
        first: String,
        rest: impl Stream<Item = String> + Send + 'static,
    ) -> Response {
        let rest = rest.map(|text| format!("data: {}\r\n\r\n", text.replace('\n', "\ndata: ")));
        let events = stream::iter([first]).chain(rest).take_until(cut);
        let body = Body::from_stream(events.map(Ok::<_, Infallible>));
        ([(header::CONTENT_TYPE, "text/event-stream; charset=utf-8")], body).into_response()
    }

    fn session(&self, seen: &Seen) -> Result<Arc<Server>, Box<Response>> {
        let id = seen.header("mcp-session-id");
        let id = id.ok_or_else(|| rpc_error(400, -32000, "Bad Request: no session id"))?;
        let server = self.sessions.lock().unwrap().get(id).map(|(server, _)| server.clone());
        Ok(server.ok_or_else(|| rpc_error(404, -32001, "Session not found"))?)
    }
}

/// What a decoder must pass over.
const PRELUDE: &str = ": a comment\nunknown-field\n\n";

async fn request(State(host): State<Arc<Host>>, Extension(seen): Extension<Seen>) -> Response {
    let text = String::from_utf8_lossy(&seen.body);
    let members: HashMap<&str, &serde_json::value::RawValue> =
        serde_json::from_str(&text).unwrap_or_default();
    let method = members.get("method").map(|method| method.get().trim_matches('"'));
    let stateless = seen.header("mcp-protocol-version") == Some(MODERN)
        && host.switches.protocol.as_deref().is_none_or(|only| only == MODERN);
    let mut session = None;
    let server = if stateless {
        if seen.header("mcp-method") != method {
            return rpc_error(400, -32020, "Mcp-Method does not match the body");
        }
        host.stateless.clone()
    } else if method == Some("initialize") {
        let server = Server::new(host.switches.clone());
        let id = session.insert(new_id()).clone();
        host.sessions.lock().unwrap().insert(id, (server.clone(), None));
        server
    } else {
        match host.session(&seen) {
            Ok(server) => server,
            Err(refusal) => return *refusal,
        }
    };
    let (out, mut outbox) = channel();
    // A test may cut the stream as soon as the journal shows the request.
    let cut = host.cut();
    let task = host.handle(server, &seen.body, out);
    if method.is_none() || !members.contains_key("id") {
        return StatusCode::ACCEPTED.into_response();
    }
    // In the stateless era, closing the response cancels the request.
    let cancel = Finally(move || task.iter().filter(|_| stateless).for_each(JoinHandle::abort));
    let mut response = if host.replies == Replies::Resumed && !stateless {
        let id = new_id();
        host.interrupted.lock().unwrap().insert(id.clone(), outbox);
        Host::events(cut, format!("id: {id}\nretry: 20\ndata:\n\n"), stream::empty())
    } else {
        let first = if host.replies == Replies::Json { outbox.next().await } else { None };
        match first {
            Some(reply) if is_reply(&reply) => json_response(200, reply),
            _ => {
                let rest = stream::iter(first).chain(outbox).inspect(move |_| _ = &cancel);
                Host::events(cut, PRELUDE.into(), rest)
            }
        }
    };
    if let Some(id) = session {
        response.headers_mut().insert("mcp-session-id", id.parse().expect("digits"));
    }
    response
}

/// The fixture writes a reply's members in a fixed order.
fn is_reply(message: &str) -> bool {
    let third = message.splitn(3, ',').nth(2).unwrap_or_default();
    third.starts_with(r#""result""#) || third.starts_with(r#""error""#)
}

async fn listen(State(host): State<Arc<Host>>, Extension(seen): Extension<Seen>) -> Response {
    let server = match host.session(&seen) {
        Ok(server) => server,
        Err(refusal) => return *refusal,
    };
    let resumed = seen.header("last-event-id");
    let resumed = resumed.and_then(|id| host.interrupted.lock().unwrap().remove(id));
    let outbox = resumed.unwrap_or_else(|| {
        let (out, outbox) = channel();
        server.attach(out);
        outbox
    });
    Host::events(host.cut(), PRELUDE.into(), outbox)
}

async fn end_session(State(host): State<Arc<Host>>, Extension(seen): Extension<Seen>) {
    host.sessions.lock().unwrap().remove(seen.header("mcp-session-id").unwrap_or_default());
}

async fn open_sse(State(host): State<Arc<Host>>) -> Response {
    let (id, server, (out, outbox)) = (new_id(), Server::new(host.switches.clone()), channel());
    server.attach(out.clone());
    host.sessions.lock().unwrap().insert(id.clone(), (server, Some(out)));
    Host::events(
        host.cut(),
        format!("{PRELUDE}event: endpoint\ndata: /messages?session={id}\n\n"),
        outbox,
    )
}

async fn sse_message(State(host): State<Arc<Host>>, Extension(seen): Extension<Seen>) -> Response {
    let session = host.sessions.lock().unwrap().get(&seen.field("session")).cloned();
    let Some((server, Some(out))) = session else {
        return (StatusCode::NOT_FOUND, "Could not find session").into_response();
    };
    host.handle(server, &seen.body, out);
    (StatusCode::ACCEPTED, "Accepted").into_response()
}

async fn upgrade(State(host): State<Arc<Host>>, upgrade: WebSocketUpgrade) -> Response {
    let upgrade = upgrade.protocols(["mcp"]).max_frame_size(usize::MAX);
    upgrade.on_upgrade(move |socket| converse(host, socket))
}

async fn converse(host: Arc<Host>, socket: WebSocket) {
    let (server, (out, outbox)) = (Server::new(host.switches.clone()), channel());
    server.attach(out.clone());
    let (sink, mut frames) = socket.split();
    let read = async {
        while let Some(Ok(Message::Text(text))) = frames.next().await {
            host.handle(server.clone(), text.as_bytes(), out.clone());
        }
    };
    tokio::select! {
        () = read => {}
        _ = outbox.map(|text| Ok(Message::text(text))).forward(sink) => {}
        () = host.cut() => {}
    }
}
