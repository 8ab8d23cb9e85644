//! End-to-end tests: `mcp search` and `mcp add --from`, against a registry on loopback.

mod add;
mod search;

use axum::Router;
use clarvis_tests::Sandbox;
use clarvis_tests::remote::{Seen, Web, json_response};
use serde_json::{Value, json};

/// Fewer than a client asks for, which the API allows.
const PAGE_SIZE: usize = 2;

/// A server as the registry API lists it.
fn listed(name: &str, version: &str, mut server: Value) -> Value {
    (server["name"], server["version"]) = (name.into(), version.into());
    let status = server.as_object_mut().unwrap().remove("status").unwrap_or("active".into());
    json!({"server": server, "_meta": {"io.modelcontextprotocol.registry/official": {"status": status}}})
}

/// Answers the two read operations of the registry's OpenAPI description that Clarvis uses. Of two
/// `servers` with one name, the earlier is the latest.
fn answer(servers: &[Value], request: &Seen) -> (u16, Value) {
    let name = |server: &Value| server["server"]["name"].as_str().unwrap().to_owned();
    match request.path.split('/').collect::<Vec<_>>()[..] {
        ["", "v0.1", "servers"] => {
            let mut found: Vec<&Value> = servers
                .iter()
                .filter(|server| name(server).to_lowercase().contains(&request.field("search")))
                .collect();
            if request.field("version") == "latest" {
                found.dedup_by_key(|server| name(server));
            }
            let start: usize =
                request.field("cursor").trim_start_matches("after &=").parse().unwrap_or(0);
            let page: Vec<_> = found.iter().skip(start).take(PAGE_SIZE).collect();
            let next =
                (start + PAGE_SIZE < found.len()).then(|| format!("after &={}", start + PAGE_SIZE));
            (200, json!({"servers": page, "metadata": {"count": page.len(), "nextCursor": next}}))
        }
        ["", "v0.1", "servers", wanted, "versions", version] => {
            let is_wanted = |server: &&Value| {
                name(server).replace('/', "%2F") == wanted
                    && (version == "latest" || server["server"]["version"] == version)
            };
            servers
                .iter()
                .find(is_wanted)
                .map_or((404, json!({"error": "Server not found"})), |server| (200, server.clone()))
        }
        _ => (404, Value::Null),
    }
}

/// A sandbox whose settings name a registry with these servers.
fn with_registry(servers: Vec<Value>) -> (Sandbox, Web) {
    let web = Web::start(Router::new());
    web.rule(move |request| {
        let (status, body) = answer(&servers, request);
        Some(json_response(status, body))
    });
    let sandbox = Sandbox::new();
    sandbox.user_settings(json!({"registry": web.url("")}));
    (sandbox, web)
}
