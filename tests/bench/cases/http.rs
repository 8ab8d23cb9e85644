//! What the daemon adds to a call of an HTTP server on loopback.

use std::time::Duration;

use clarvis_tests::Sandbox;
use futures::future::join_all;
use serde_json::{Value, json};

use crate::echo;
use crate::measure::{median, race, runtime, timed};
use crate::report::{Goal, Report};

pub fn overhead(report: &mut Report) {
    let url = format!("http://{}/mcp", echo::serve_http());
    let sandbox = Sandbox::new();
    sandbox.add_server("echo", json!({"type": "http", "url": url}));
    let runtime = runtime();
    let session = runtime.block_on(sandbox.session());
    // It fails only when a provider is installed already.
    #[expect(deprecated, reason = "no request here uses TLS")]
    let _ = tokio_rustls::rustls::crypto::ring::default_provider().install_default();
    let client = reqwest::Client::builder().no_proxy().build().unwrap();

    let through = async |ms: u64| {
        let text = fastrand::u32(..).to_string();
        assert_eq!(session.text("echo.echo", json!({"text": text, "ms": ms})).await, text);
    };
    let straight = async || {
        let text = fastrand::u32(..).to_string();
        let params = json!({"name": "echo", "arguments": {"text": text}});
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        let response = client.post(&url).json(&request).send().await.unwrap();
        assert_eq!(response.json::<Value>().await.unwrap()["result"]["content"][0]["text"], text);
    };
    super::let_settings_age();
    let [ours, direct] = race(
        9,
        [&mut || median(301, || timed(|| runtime.block_on(through(0)))), &mut || {
            median(301, || timed(|| runtime.block_on(straight())))
        }],
    );
    report.compare("HTTP call over gRPC", ours, "a keep-alive request", direct, Goal::None);
    let allowed = (direct / 2).max(Duration::from_micros(150));
    report.limit("HTTP call, time added", ours.saturating_sub(direct), allowed);

    let slow = |calls| timed(|| drop(runtime.block_on(join_all((0..calls).map(|_| through(200))))));
    let [many, one] = race(3, [&mut || slow(64), &mut || slow(1)]);
    report.compare("64 HTTP calls of 200 ms at once", many, "one of them", one, Goal::Within(1.5));
}
