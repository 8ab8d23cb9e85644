//! The pool's timers, with paused time and a server that lives in the test.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{Condition, Lease};
use crate::error::{Kind, Result};
use crate::events::{Event, ServerChange};
use crate::frontend::{FrontendHandle, LoginMode, Unattended};
use crate::home::Home;
use crate::json::{Json, Members};
use crate::mcp::catalog::ListKind;
use crate::mcp::transport::{Inbox, Medium, Outgoing, Transport};
use crate::session::{Core, FrontendCapabilities, NewSession, Session};
use crate::settings::Caller;
use crate::work::Work;

const SECOND: Duration = Duration::from_secs(1);

/// How the fake server's processes behave, and what they have seen.
#[derive(Default)]
pub struct FakeServer {
    start_time: Duration,
    fails_to_start: bool,
    panics_at_start: bool,
    ignores_ping: bool,
    reports_a_change_after_each_list: bool,
    starts: usize,
    running: usize,
    lists: usize,
}

struct FakeProcess {
    server: Arc<Mutex<FakeServer>>,
    inbox: Inbox,
    /// It answers nothing before this, like a server with one thread.
    busy_until: Mutex<Instant>,
}

pub fn start_fake(server: &Arc<Mutex<FakeServer>>, inbox: Inbox) -> Result<Arc<dyn Transport>> {
    let mut fake = server.lock();
    fake.starts += 1;
    assert!(!fake.panics_at_start, "a bug");
    if fake.fails_to_start {
        return Err(Kind::Unreachable.error("it exited with code 3"));
    }
    fake.running += 1;
    let busy_until = Mutex::new(Instant::now() + fake.start_time);
    Ok(Arc::new(FakeProcess { server: server.clone(), inbox, busy_until }))
}

impl Drop for FakeProcess {
    fn drop(&mut self) {
        self.server.lock().running -= 1;
    }
}

impl Transport for FakeProcess {
    fn send<'a>(&'a self, message: Outgoing<'a>) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let request: Value = serde_json::from_slice(&message.body).unwrap();
            let (mut server, mut busy_until) = (self.server.lock(), self.busy_until.lock());
            let seconds =
                |key| SECOND * request["params"]["arguments"][key].as_u64().unwrap_or(0) as u32;
            *busy_until = Instant::now().max(*busy_until) + seconds("block");
            let mut replies = vec![match message.method.filter(|_| message.id.is_some()) {
                None => return Ok(()),
                Some("ping") if server.ignores_ping => return Ok(()),
                Some("server/discover") => json!({"error": {"code": -32601, "message": "unknown"}}),
                Some("initialize") => {
                    json!({"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}})
                }
                Some("tools/list") => json!({"result": {"tools": [{"name": "work"}]}}),
                Some(_) => json!({"result": {"content": []}}),
            }];
            replies[0]["id"] = request["id"].clone();
            if message.method == Some("tools/list") {
                server.lists += 1;
                let change = json!({"method": "notifications/tools/list_changed"});
                replies.extend(server.reports_a_change_after_each_list.then_some(change));
            }
            let (inbox, due) = (self.inbox.clone(), *busy_until + seconds("wait"));
            tokio::spawn(async move {
                sleep_until(due).await;
                for mut reply in replies {
                    reply["jsonrpc"] = json!("2.0");
                    inbox.deliver(reply.to_string().into()).await;
                }
            });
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

struct Daemon {
    core: Arc<Core>,
    server: Arc<Mutex<FakeServer>>,
    scratch: tempfile::TempDir,
}

/// One session's use of the fake server.
struct Client {
    lease: Arc<Lease>,
    frontend: FrontendHandle,
    _session: Arc<Session>,
}

impl Daemon {
    fn new(mut entry: Value, server: FakeServer) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let home = Home::scratch(&crate::platform::canonicalize(scratch.path()).unwrap());
        entry["command"] = json!(std::env::current_exe().unwrap());
        let settings = json!({"credential_store": "file", "mcpServers": {"fake": entry}});
        crate::store::private::write(
            &home.root().join("settings.json"),
            settings.to_string().as_bytes(),
        )
        .unwrap();
        std::fs::create_dir_all(scratch.path().join("work/.git")).unwrap();
        let (core, server) = (Core::new(home, Work::default()), Arc::new(Mutex::new(server)));
        core.pool.context.fake_server.get_or_init(|| server.clone());
        Self { core, server, scratch }
    }

    async fn client(&self) -> Client {
        let cwd = self.scratch.path().join("work");
        let workspace = self.core.settings_store.find_workspace(cwd.clone(), None).await.unwrap();
        let (owner, env, limits, name, actor) = Default::default();
        let caller = Caller { workspace, owner, env, cwd, adopted: false, limits };
        let capabilities = FrontendCapabilities::new(false, LoginMode::Refuse);
        let new = NewSession { caller, capabilities, name, actor };
        let session = self.core.open_session(new).await.unwrap();
        let lease = session.lease("fake").await.unwrap();
        Client { lease, frontend: Arc::new(Unattended), _session: session }
    }

    /// How many processes have been started, and how many of them are running.
    fn processes(&self) -> (usize, usize) {
        let server = self.server.lock();
        (server.starts, server.running)
    }
}

impl Client {
    async fn call(&self, arguments: Value) -> Result<()> {
        let params = Members::default().with("name", Json::of("work"));
        let params = params.with("arguments", Json::of(&arguments));
        self.lease.ask("tools/call", params, Members::default(), &self.frontend).await.map(drop)
    }

    async fn list(&self) -> Result<()> {
        self.lease.listed(ListKind::Tools, &self.frontend).await.map(drop)
    }
}

#[tokio::test(start_paused = true)]
async fn an_idle_shared_process_stops_and_a_busy_one_does_not() {
    let daemon =
        Daemon::new(json!({"shared": true, "idle_timeout_sec": 60}), FakeServer::default());
    let mut events = daemon.core.events.subscribe();
    daemon.client().await.call(json!({"wait": 200})).await.unwrap();
    sleep(59 * SECOND).await;
    assert_eq!(daemon.processes(), (1, 1));
    sleep(2 * SECOND).await;
    assert_eq!(daemon.processes(), (1, 0));

    let events = std::iter::from_fn(|| events.try_recv().ok()).filter_map(|event| match event {
        Event::Server(event) => Some((event.change, event.failed)),
        _ => None,
    });
    let expected = [(ServerChange::Started, false), (ServerChange::Exited, false)];
    assert_eq!(events.collect::<Vec<_>>(), expected);
}

#[tokio::test(start_paused = true)]
async fn a_process_that_was_only_listed_does_not_linger() {
    for shared in [false, true] {
        let daemon = Daemon::new(json!({"shared": shared}), FakeServer::default());
        let client = daemon.client().await;
        client.list().await.unwrap();
        sleep(4 * SECOND).await;
        client.list().await.unwrap();
        assert_eq!(daemon.processes(), (1, 0));

        client.call(json!({})).await.unwrap();
        sleep(500 * SECOND).await;
        assert_eq!(daemon.processes(), (2, 1));
        assert!(client.lease.take_state_loss().is_none());
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_start_outlasts_its_caller_and_serves_the_next() {
    for shared in [false, true] {
        let server = FakeServer { start_time: 100 * SECOND, ..FakeServer::default() };
        let daemon = Daemon::new(json!({"shared": shared}), server);
        let began = Instant::now();
        let error = daemon.client().await.call(json!({})).await.unwrap_err();
        assert_eq!((error.kind, began.elapsed().as_secs()), (Kind::TimedOut, 30));
        sleep(110 * SECOND).await;
        daemon.client().await.call(json!({})).await.unwrap();
        assert_eq!(daemon.processes().0, 1);
    }
}

#[tokio::test(start_paused = true)]
async fn failed_starts_back_off_until_a_reconnect() {
    let daemon =
        Daemon::new(json!({}), FakeServer { fails_to_start: true, ..FakeServer::default() });
    let client = daemon.client().await;
    for _ in 0..300 {
        assert!(client.call(json!({})).await.unwrap_err().message.contains("code 3"));
        sleep(SECOND).await;
    }
    assert!((12..=25).contains(&daemon.processes().0), "{:?}", daemon.processes());
    daemon.server.lock().fails_to_start = false;
    client.lease.reset().await;
    let began = Instant::now();
    client.call(json!({})).await.unwrap();
    assert!(began.elapsed() < SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_failed_start_ends_the_use_of_the_cache() {
    let daemon = Daemon::new(json!({}), FakeServer::default());
    daemon.client().await.list().await.unwrap();
    sleep(10 * SECOND).await;
    daemon.server.lock().fails_to_start = true;
    let earlier = daemon.client().await;
    earlier.list().await.unwrap();
    earlier.call(json!({})).await.unwrap_err();

    let later = daemon.client().await;
    assert!(later.lease.known().await.is_none() && later.list().await.is_err());
    assert!(earlier.lease.known().await.is_some(), "its host could never call the server again");
}

#[tokio::test(start_paused = true)]
async fn a_hung_process_is_shown_and_then_replaced() {
    let daemon =
        Daemon::new(json!({"shared": true, "tool_timeout_sec": 20}), FakeServer::default());
    let client = daemon.client().await;
    assert_eq!(client.call(json!({"block": 100_000})).await.unwrap_err().kind, Kind::TimedOut);
    sleep(5 * SECOND).await;
    assert!(matches!(client.lease.condition(), Condition::Unresponsive(_)));
    sleep(20 * SECOND).await;
    assert!(
        matches!(client.lease.condition(), Condition::Lost(why) if why.message.contains("hung"))
    );
    client.call(json!({})).await.unwrap();
    assert_eq!(daemon.processes(), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn a_busy_process_is_left_alone() {
    let daemon =
        Daemon::new(json!({"shared": true, "tool_timeout_sec": 2000}), FakeServer::default());
    let (patient, impatient) = (daemon.client().await, daemon.client().await);
    let giving_up = async {
        for _ in 0..20 {
            sleep(SECOND).await;
            timeout(30 * SECOND, impatient.call(json!({}))).await.unwrap_err();
        }
    };
    tokio::join!(patient.call(json!({"block": 1500})), giving_up).0.unwrap();
    sleep(500 * SECOND).await;
    assert!(matches!(patient.lease.condition(), Condition::Connected));
    assert_eq!(daemon.processes(), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_slow_call_is_no_hang_even_if_pings_are_ignored() {
    for ignores_ping in [false, true] {
        let server = FakeServer { ignores_ping, ..FakeServer::default() };
        let daemon = Daemon::new(json!({"tool_timeout_sec": 5}), server);
        let client = daemon.client().await;
        client.call(json!({"wait": 10_000})).await.unwrap_err();
        sleep(3600 * SECOND).await;
        assert_eq!(daemon.processes(), (1, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_always_reports_a_change_is_asked_less_and_less() {
    let server = FakeServer { reports_a_change_after_each_list: true, ..FakeServer::default() };
    let daemon = Daemon::new(json!({}), server);
    let client = daemon.client().await;
    client.call(json!({})).await.unwrap();
    sleep(300 * SECOND).await;
    let (lists, began) = (daemon.server.lock().lists, Instant::now());
    assert!(lists < 25, "{lists}");
    client.list().await.unwrap();
    assert!(daemon.server.lock().lists > lists && began.elapsed() < SECOND, "a caller had to wait");
}

#[tokio::test(start_paused = true)]
async fn nothing_starts_during_a_shutdown() {
    let daemon = Daemon::new(json!({"shared": true}), FakeServer::default());
    let client = daemon.client().await;
    let params = Members::default().with("arguments", Json::of(&json!({"wait": 100})));
    let read = client.lease.ask("resources/read", params, Members::default(), &client.frontend);
    let stop = async {
        sleep(SECOND).await;
        daemon.core.pool.shutdown().await;
    };
    assert!(tokio::join!(read, stop).0.unwrap_err().message.contains("stopping"));
    assert_eq!(daemon.processes().0, 1);
}

#[tokio::test(start_paused = true)]
async fn a_panic_fails_one_start_and_leaves_nothing_stuck() {
    let server = FakeServer { panics_at_start: true, ..FakeServer::default() };
    let daemon = Daemon::new(json!({"shared": true}), server);
    let client = daemon.client().await;
    assert!(client.call(json!({})).await.unwrap_err().message.contains("internal error"));
    daemon.server.lock().panics_at_start = false;
    client.call(json!({})).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_habit_takes_two_sessions_and_fades() {
    let daemon = Daemon::new(json!({}), FakeServer::default());
    let mut started_early = Vec::new();
    for calls in [true, true, false, false, false, false] {
        let client = daemon.client().await;
        client.lease.start_if_habitual("editor").await;
        sleep(100 * SECOND).await;
        started_early.push(daemon.processes().1 == 1);
        if calls {
            client.call(json!({})).await.unwrap();
        }
        drop(client);
        sleep(100 * SECOND).await;
    }
    assert_eq!(started_early, [false, false, true, true, true, false]);
}
