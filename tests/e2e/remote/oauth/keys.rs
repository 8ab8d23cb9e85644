//! The `oauth` keys for issuers that depart from the specification.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};
use clarvis_tests::remote::free_port;
use serde_json::{Value, json};

use super::{ECHO, LOGIN, Scene};

fn last_request(scene: &Scene, field: &str) -> Option<String> {
    scene.issuer.seen_at("/authorize").pop().unwrap().fields().remove(field)
}

#[test]
fn with_no_scope_named_anywhere_none_is_sent() {
    let scene = Scene::new();
    scene.issuer.ledger().resource["scopes_supported"] = Value::Null;
    scene.approving(ECHO).success();
    assert_eq!(last_request(&scene, "scope"), None);
}

#[test]
fn only_a_strict_openid_provider_is_asked_for_consent_and_the_entry_has_the_last_word() {
    let scene = Scene::new();
    let prompt = || {
        scene.approving(LOGIN).success();
        last_request(&scene, "prompt")
    };
    assert_eq!(prompt(), None);
    scene.issuer.ledger().metadata["scopes_supported"] = json!(["openid", "offline_access"]);
    assert_eq!(prompt().unwrap(), "consent");
    scene.configure(json!({"authorize_params": {"prompt": "", "audience": "a&b"}}));
    assert_eq!(prompt(), None);
    assert_eq!(last_request(&scene, "audience").unwrap(), "a&b");
    scene.configure(json!({}));
    scene.issuer.ledger().metadata["cloud_instance_name"] = json!("microsoftonline.com");
    assert_eq!(prompt(), None);

    scene.configure(json!({"authorize_params": {"redirect_uri": "https://else.test/"}}));
    scene.sandbox.run(LOGIN).exits(2).stderr_has("cannot set `redirect_uri`");
}

#[test]
fn a_foreign_resource_is_refused_until_the_entry_names_it() {
    let scene = Scene::new();
    scene.issuer.ledger().resource["resource"] = json!("api://app");
    scene.start(ECHO).finish().exits(4).stderr_has(r#""oauth": {"resource": "api://app"}"#);
    assert!(scene.issuer.seen().is_empty());
    scene.configure(json!({"resource": "api://app"}));
    scene.approving(ECHO).success();
}

#[test]
fn a_configured_issuer_admits_no_other() {
    let scene = Scene::new();
    scene.configure(json!({"issuer": scene.issuer.url("/tenant")}));
    scene.start(ECHO).finish().exits(4).stderr_has("names another issuer");
    assert!(scene.issuer.seen_at("/register").is_empty());
}

#[test]
fn metadata_that_cannot_be_discovered_is_taken_from_the_entry() {
    let scene = Scene::new();
    scene.issuer.ledger().metadata_path = "/hidden.json".into();
    scene.start(ECHO).finish().exits(4).stderr_has(r#""oauth": {"metadata_url": "#);
    scene.configure(json!({"authServerMetadataUrl": scene.issuer.url("/hidden.json")}));
    scene.approving(ECHO).success();
}

#[test]
fn a_server_with_no_resource_metadata_logs_in_whatever_a_get_on_it_gives() {
    for redirects in [false, true] {
        let scene = Scene::new();
        scene.issuer.move_to(&scene.remote);
        scene.issuer.ledger().ignores_resource = true;
        let elsewhere = scene.issuer.url("/home");
        scene.remote.rule(move |seen| {
            let is_issuers =
                ["/authorize", "/.well-known/oauth-authorization-server"].contains(&&*seen.path);
            (seen.method == "GET" && !is_issuers).then(|| match redirects {
                true => Redirect::to(&elsewhere).into_response(),
                false => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
            })
        });
        scene.approving(ECHO).success();
    }
}

#[test]
fn gateway_headers_stay_on_the_servers_origin() {
    let scene = Scene::new();
    scene.configure(json!({"headers": {"X-Gate": "gate-pass"}}));
    scene.approving(ECHO).success();
    assert_eq!(scene.remote.seen_at("/resource-metadata")[0].header("x-gate"), Some("gate-pass"));
    assert!(scene.issuer.seen().iter().all(|seen| seen.header("x-gate").is_none()));
}

#[test]
fn an_imported_client_keeps_a_redirect_that_a_person_may_not_write() {
    let scene = Scene::new();
    for end in ["/", ""] {
        let redirect = format!("http://127.0.0.1:{}{end}", free_port());
        scene.issuer.ledger().clients.insert("theirs".into(), json!({"redirect_uris": [redirect]}));
        scene.configure(json!({"client_id": "theirs", "callback_url": redirect}));
        scene.sandbox.run(LOGIN).exits(2).stderr_has("with a path");
        scene.configure(json!({"client_id": "theirs", "registered_redirect": redirect}));
        scene.approving(LOGIN).success();
    }
}

#[test]
fn a_client_made_for_vs_code_is_redirected_as_there() {
    let scene = Scene::new();
    let entry = scene.remote.entry("http", json!({"oauth": {"clientId": "theirs"}}));
    scene.sandbox.write(".vscode/mcp.json", json!({"servers": {"code": entry}}).to_string());
    scene.sandbox.approve();
    // The page's address has the port. If that is taken on this machine, the error has it.
    scene.start(&["mcp", "login", "code", "--no-browser"]).wait_stderr("33418");
}
