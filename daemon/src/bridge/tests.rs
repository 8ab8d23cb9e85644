//! A bridge in this process, with time paused: what happens after seconds or after half an hour.

use std::time::Duration;

use bytes::Bytes;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::exchange::{Address, Exchange, Stateless};
use super::outbox::{Framing, OutboxReader};
use super::{Bridge, DEFAULT_MAX_MESSAGE, OpenBridge, Options, receive};
use crate::frontend::{HostLink, LoginMode};
use crate::home::Home;
use crate::json::Json;
use crate::session::Core;
use crate::settings::Caller;
use crate::work::Work;

struct Rig {
    bridge: OpenBridge,
    reader: OutboxReader,
    _scratch: TempDir,
}

impl Rig {
    async fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let core = Core::new(Home::scratch(scratch.path()), Work::default());
        let cwd = scratch.path().to_owned();
        let workspace = core.settings_store.find_workspace(cwd.clone(), None).await.unwrap();
        let (owner, env, limits, actor, session_name) = Default::default();
        let options = Options {
            caller: Caller { workspace, owner, env, cwd, adopted: false, limits },
            actor,
            login: LoginMode::Refuse,
            session_name,
            server: None,
            search: false,
            max_message: DEFAULT_MAX_MESSAGE,
            follow_roots: false,
            process_group: 0,
        };
        let bridge = Bridge::open(&core, options, mpsc::channel(1).0).await.unwrap();
        let lines = Framing { before: b"", after: b"\n" };
        let reader = OutboxReader::new(bridge.0.host.channel.outbox.clone(), lines);
        Self { bridge, reader, _scratch: scratch }
    }

    async fn send(&self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        let bridge = &self.bridge.0;
        let parsed = receive::parse(Bytes::from(message.to_string())).await;
        parsed.for_each(bridge, &bridge.host.channel, |incoming, channel| {
            assert!(receive::accept(bridge, incoming, channel).is_ok());
        });
    }

    async fn next(&mut self) -> Value {
        while self.reader.is_empty() {
            sleep(Duration::from_millis(10)).await;
        }
        serde_json::from_slice(&self.reader.next_chunk()).unwrap()
    }
}

#[tokio::test(start_paused = true)]
async fn a_host_that_never_tells_its_roots_is_served_after_a_wait() {
    let mut rig = Rig::new().await;
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {"roots": {}}});
    rig.send(json!({"id": 1, "method": "initialize", "params": hello})).await;
    rig.next().await;
    rig.send(json!({"method": "notifications/initialized"})).await;
    assert_eq!(rig.next().await["method"], "roots/list");
    let asked = Instant::now();
    rig.send(json!({"id": 2, "method": "prompts/list"})).await;
    assert_eq!(rig.next().await["result"]["prompts"], json!([]));
    assert!(asked.elapsed() >= Duration::from_secs(4));
}

#[tokio::test(start_paused = true)]
async fn a_parked_call_waits_half_an_hour_for_its_host() {
    for (absence, is_resumed) in [(29, true), (31, false)] {
        let mut rig = Rig::new().await;
        let capabilities = Json::of(&json!({"roots": {}}));
        let channel = rig.bridge.0.host.channel.clone();
        let address = Address { id: Json::of(&1), progress_token: None, channel };
        let stateless = Some(Stateless { capabilities, log_level: None });
        let exchange = Exchange::open(&rig.bridge.0, stateless, address);
        let asking =
            tokio::spawn(async move { exchange.request("roots/list", Json::EMPTY_OBJECT).await });
        let state = rig.next().await["result"]["requestState"].take();

        sleep(Duration::from_secs(absence * 60)).await;
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        let retry =
            json!({"_meta": meta, "requestState": state, "inputResponses": {"question": {}}});
        rig.send(json!({"id": 2, "method": "tools/call", "params": retry})).await;
        assert_eq!(asking.await.unwrap().is_some(), is_resumed);
        if !is_resumed {
            assert_eq!(rig.next().await["error"]["code"], -32602);
        }
    }
}
