//! A connection to a server in this process, with time paused.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;

use super::Request;
use super::connection::{Connection, Era, Setup};
use super::offer::{Elicitation, Modes, Offer};
use super::transport::{Inbox, Medium, Outgoing, Transport};
use super::wire::Reply;
use crate::error::Result;
use crate::frontend::{Approval, ApprovalRequest, Frontend, LoginMode, Notice};
use crate::json::{Json, Members};

struct Pipe(mpsc::UnboundedSender<Value>);

impl Transport for Pipe {
    fn send<'a>(&'a self, message: Outgoing<'a>) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let _ = self.0.send(serde_json::from_slice(&message.body).unwrap());
            Ok(())
        })
    }

    fn medium(&self) -> Medium {
        Medium::Pipe
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async move {})
    }
}

/// Accepts one question, and fails the test at a second.
#[derive(Default)]
struct Person(std::sync::OnceLock<()>);

impl Frontend for Person {
    fn report(&self, _notice: Notice) {}

    fn login_mode(&self) -> LoginMode {
        LoginMode::Refuse
    }

    fn elicit<'a>(&'a self, _server: &'a str, _params: Json) -> BoxFuture<'a, Option<Json>> {
        Box::pin(async move {
            self.0.set(()).unwrap();
            Some(Json::of(&json!({"action": "accept"})))
        })
    }

    fn approve(&self, _request: ApprovalRequest) -> BoxFuture<'_, Option<Approval>> {
        Box::pin(async move { None })
    }
}

struct Server {
    received: mpsc::UnboundedReceiver<Value>,
    inbox: Inbox,
}

impl Server {
    async fn start(
        roots: Option<watch::Receiver<Option<Json>>>,
    ) -> (Self, JoinHandle<Result<Connection>>) {
        let (sender, received) = mpsc::unbounded_channel();
        let (opened, inbox) = tokio::sync::oneshot::channel();
        let setup = Setup {
            server: "s".into(),
            offer: Offer { roots, ..Offer::new(Elicitation::Private(Modes::ALL)) },
            log: Arc::default(),
            redactor: Arc::default(),
            updates: Arc::new(drop::<Members>),
        };
        let opening = tokio::spawn(Connection::open(setup, Era::Handshake, |inbox| async move {
            let _ = opened.send(inbox);
            Ok(Arc::new(Pipe(sender)) as Arc<dyn Transport>)
        }));
        (Self { received, inbox: inbox.await.unwrap() }, opening)
    }

    /// Its first `tools/list` is yet to be answered.
    async fn connected(roots: Option<watch::Receiver<Option<Json>>>) -> (Self, Arc<Connection>) {
        let (mut server, opening) = Self::start(roots).await;
        server.answer("initialize", json!({"protocolVersion": "2025-06-18"})).await;
        server.expect("notifications/initialized").await;
        (server, Arc::new(opening.await.unwrap().unwrap()))
    }

    async fn send(&self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        self.inbox.deliver(message.to_string().into()).await;
    }

    async fn expect(&mut self, method: &str) -> Value {
        let message = self.received.recv().await.unwrap();
        assert_eq!(message["method"], method, "{message}");
        message
    }

    async fn answer(&mut self, method: &str, result: Value) {
        let id = self.expect(method).await["id"].take();
        self.send(json!({"id": id, "result": result})).await;
    }

    /// Answers pings until another request comes. Gives their number, and that request.
    async fn count_pings(&mut self) -> (usize, Value) {
        let mut pings = 0;
        loop {
            let message = self.received.recv().await.unwrap();
            if message["method"] != "ping" {
                return (pings, message);
            }
            self.send(json!({"id": message["id"], "result": {}})).await;
            pings += 1;
        }
    }
}

fn call(connection: &Arc<Connection>) -> JoinHandle<Result<Reply>> {
    let frontend = Some(Arc::new(Person::default()) as _);
    let request = Request { frontend, ..Request::new("tools/call", Members::default()) };
    let connection = connection.clone();
    tokio::spawn(async move { connection.request(&request).await })
}

fn roots(uri: &str) -> Option<Json> {
    Some(Json::of(&json!([{"uri": uri}])))
}

#[tokio::test(start_paused = true)]
async fn a_call_waits_until_the_server_has_had_time_to_apply_its_roots() {
    let (current, offered) = watch::channel(roots("file:///a"));
    let (mut server, connection) = Server::connected(Some(offered)).await;
    let list = server.expect("tools/list").await;
    server.send(json!({"id": "r", "method": "roots/list"})).await;
    server.send(json!({"id": list["id"], "result": {"tools": []}})).await;
    let _first = call(&connection);
    assert_eq!(server.count_pings().await.1["result"]["roots"][0]["uri"], "file:///a");
    let (pings, next) = server.count_pings().await;
    assert!(pings >= 12 && next["method"] == "tools/call", "{pings} {next}");

    current.send_replace(roots("file:///b"));
    let _second = call(&connection);
    server.expect("notifications/roots/list_changed").await;
    server.send(json!({"id": "r", "method": "roots/list"})).await;
    assert_eq!(server.count_pings().await.1["result"]["roots"][0]["uri"], "file:///b");
    let (pings, next) = server.count_pings().await;
    assert!(pings >= 12 && next["method"] == "tools/call", "{pings} {next}");
}

#[tokio::test(start_paused = true)]
async fn a_server_that_never_asks_for_roots_is_not_held_up() {
    let (_current, offered) = watch::channel(roots("file:///a"));
    let (mut server, connection) = Server::connected(Some(offered)).await;
    let began = tokio::time::Instant::now();
    server.answer("tools/list", json!({"tools": []})).await;
    let _call = call(&connection);
    server.expect("tools/call").await;
    assert_eq!(began.elapsed(), Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn an_error_without_an_id_fails_the_call_that_gets_no_other_reply() {
    let (mut server, connection) = Server::connected(None).await;
    server.answer("tools/list", json!({"tools": []})).await;
    let unnamed = |code: i32| json!({"id": null, "error": {"code": code, "message": "quota"}});
    let (failing, working) = (call(&connection), call(&connection));
    server.expect("tools/call").await;
    // This one is about `notifications/initialized`.
    server.send(unnamed(-32601)).await;
    let second = server.expect("tools/call").await;
    server.send(unnamed(-32603)).await;
    server.send(json!({"id": second["id"], "result": {}})).await;
    assert!(working.await.unwrap().is_ok());
    assert!(failing.await.unwrap().unwrap_err().message.contains("-32603"));
}

#[tokio::test(start_paused = true)]
async fn a_refused_revision_is_followed_by_an_older_one() {
    let (mut server, opening) = Server::start(None).await;
    let listing = json!({"code": -32602, "message": "no", "data": {"supported": ["2025-03-26"]}});
    let vague = json!({"code": -32602, "message": "Unsupported protocol version"});
    for (version, error) in [("2025-11-25", listing), ("2025-03-26", vague)] {
        let request = server.expect("initialize").await;
        assert_eq!(request["params"]["protocolVersion"], version);
        server.send(json!({"id": request["id"], "error": error})).await;
    }
    server.answer("initialize", json!({"protocolVersion": "2024-11-05"})).await;
    assert_eq!(opening.await.unwrap().unwrap().catalog().hello.version, "2024-11-05");
}

#[tokio::test(start_paused = true)]
async fn a_visit_that_never_ends_is_asked_for_once_and_given_up_with_its_address() {
    let (mut server, connection) = Server::connected(None).await;
    server.answer("tools/list", json!({"tools": []})).await;
    let pages = json!({"elicitations": [{"mode": "url", "url": "https://example.com/pay"}]});
    let (mut calling, mut tries) = (call(&connection), 0);
    let outcome = loop {
        tokio::select! {
            outcome = &mut calling => break outcome.unwrap(),
            request = server.expect("tools/call") => {
                let error = json!({"code": -32042, "message": "visit", "data": pages});
                server.send(json!({"id": request["id"], "error": error})).await;
                tries += 1;
            }
        }
    };
    assert!(outcome.unwrap_err().to_string().contains("https://example.com/pay"));
    assert!((30..50).contains(&tries), "{tries}");
}
