//! Reflection, health, status codes and the watch stream.

use clarvis_proto::v1::{self, ServerState, TrustState};
use clarvis_tests::api::Session;
use clarvis_tests::process::{self, Signal};
use clarvis_tests::{Sandbox, within};
use serde_json::json;
use tonic::{Code, Streaming};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;
use tonic_reflection::pb::v1::ServerReflectionRequest;
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;
use tonic_reflection::pb::v1::server_reflection_response::MessageResponse;

#[tokio::test(flavor = "multi_thread")]
async fn health_says_serving() {
    let sandbox = Sandbox::new();
    let mut health = HealthClient::new(sandbox.channel().await);
    let answer = health.check(HealthCheckRequest::default()).await.unwrap().into_inner();
    assert_eq!(answer.status(), ServingStatus::Serving);
}

#[tokio::test(flavor = "multi_thread")]
async fn reflection_lists_the_services_and_keeps_their_comments() {
    let sandbox = Sandbox::new();
    let requests = [
        MessageRequest::ListServices(String::new()),
        MessageRequest::FileContainingSymbol("clarvis.v1.Mcp".into()),
    ];
    let requests = requests
        .map(|request| ServerReflectionRequest { message_request: Some(request), host: "".into() });
    let mut client = ServerReflectionClient::new(sandbox.channel().await);
    let answers = client.server_reflection_info(tokio_stream::iter(requests)).await;
    let mut answers = answers.unwrap().into_inner();
    let mut next = async || answers.message().await.unwrap().unwrap().message_response.unwrap();

    let MessageResponse::ListServicesResponse(list) = next().await else { panic!("no list") };
    let names: Vec<_> = list.service.into_iter().map(|service| service.name).collect();
    for service in ["Auth", "Bridge", "Daemon", "Mcp", "Runs", "Sessions", "Settings", "Trust"] {
        assert!(names.contains(&format!("clarvis.v1.{service}")), "{service} in {names:?}");
    }
    let MessageResponse::FileDescriptorResponse(files) = next().await else { panic!("no file") };
    assert!(String::from_utf8_lossy(&files.file_descriptor_proto[0]).contains("Calls a tool."));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_request_gets_the_documented_status_code() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({"disabled_tools": ["count"]}));
    let session = sandbox.session().await;
    for (reference, tool, arguments, expected) in [
        (None, "fx.pid", &b""[..], Code::InvalidArgument),
        (session.reference(), "fx.pid", b"[1]", Code::InvalidArgument),
        (session.reference(), "fx.pid", b"{\"a\":", Code::InvalidArgument),
        (session.reference(), "fx.pid", b"{\"a\":\"\xff\"}", Code::InvalidArgument),
        (session.reference(), "fx.pid", b"{},\"name\":\"count\"", Code::InvalidArgument),
        (session.reference(), "fx.none", b"", Code::NotFound),
        (session.reference(), "fx.count", b"", Code::PermissionDenied),
        (session.reference(), "fx.exit", b"", Code::Aborted),
    ] {
        let request = v1::CallToolRequest {
            session: reference,
            tool: tool.into(),
            arguments_json: arguments.into(),
            ..Default::default()
        };
        let outcome = async {
            let mut events = session.mcp().call_tool(request).await?.into_inner();
            while events.message().await?.is_some() {}
            Ok::<_, tonic::Status>(())
        };
        let code = within(tool, outcome).await.map_err(|status| status.code());
        assert_eq!(code, Err(expected), "{tool} {}", arguments.escape_ascii());
    }
}

struct Watch(Streaming<v1::ServerList>);

impl Watch {
    async fn of(session: &Session) -> Self {
        let request = v1::WatchServersRequest { session: session.reference() };
        Self(session.mcp().watch_servers(request).await.unwrap().into_inner())
    }

    async fn until(
        &mut self,
        what: &str,
        holds: impl Fn(&v1::ServerList) -> bool,
    ) -> v1::ServerList {
        loop {
            let list = within(what, self.0.message()).await.unwrap().expect("an open stream");
            if holds(&list) {
                return list;
            }
        }
    }

    /// The first server, once it is in this state.
    async fn state(&mut self, state: ServerState) -> v1::Server {
        let reached = |list: &v1::ServerList| list.servers[0].state() == state;
        self.until(state.as_str_name(), reached).await.servers.remove(0)
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_watch_stream_follows_a_shared_server_that_others_use() {
    let sandbox = Sandbox::new();
    let gate = sandbox.path("go");
    let switches = ["--start-gate", gate.to_str().unwrap(), "--protocol", "2025-11-25"];
    let journal = sandbox.add_fixture("fx", &switches, json!({"shared": true}));
    let session = sandbox.session().await;
    let mut watch = Watch::of(&session).await;
    assert_eq!(watch.state(ServerState::Declared).await.tool_count, None);

    let client = sandbox.clarvis(&["mcp", "call", "fx.pid"]).spawn();
    watch.state(ServerState::Connecting).await;
    sandbox.write(&gate, "");
    client.finish().success();
    let connected = |list: &v1::ServerList| {
        list.servers[0].state() == ServerState::Connected && list.servers[0].tool_count.is_some()
    };
    let before = watch.until("a catalog", connected).await.servers.remove(0);

    sandbox.call("fx.change", &["name=fresh"]).success();
    let grown = |list: &v1::ServerList| list.servers[0].tool_count > before.tool_count;
    let after = watch.until("a new catalog", grown).await.servers.remove(0);
    assert_ne!(after.catalog_revision, before.catalog_revision);

    process::signal(journal.starts()[0], Signal::Kill);
    assert!(watch.state(ServerState::Disconnected).await.problem.is_some());
}

#[tokio::test(flavor = "multi_thread")]
async fn the_watch_stream_follows_settings_and_trust() {
    let sandbox = Sandbox::new();
    let session = sandbox.session().await;
    let mut watch = Watch::of(&session).await;
    let has = |name: &'static str| {
        move |list: &v1::ServerList| list.servers.iter().any(|server| server.name == name)
    };
    watch.until("the sample server", has("sample")).await;

    sandbox.add_fixture("mine", &[], json!({}));
    assert!(!has("sample")(&watch.until("the user's server", has("mine")).await));

    let entry = sandbox.fixture_entry("ours", &[], json!({}));
    sandbox.project_settings(json!({"mcpServers": {"ours": entry}}));
    assert_eq!(watch.until("the project's", has("ours")).await.trust(), TrustState::Pending);
    sandbox.approve();
    watch.until("approval", |list| list.trust() == TrustState::Approved).await;

    sandbox.write(sandbox.home().join("settings.json"), "{\"mcpServers\": {");
    let broken = watch.until("the syntax error", |list| list.broken.is_some()).await;
    assert!(has("mine")(&broken), "the last good version stays");
    assert!(
        sandbox.journal("mine").starts().is_empty() && sandbox.journal("ours").starts().is_empty()
    );
}
