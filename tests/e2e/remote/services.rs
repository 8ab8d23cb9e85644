//! A login, a refresh and a dead token at a copy of each real service's issuer.

use clarvis_tests::remote::services::{SERVICES, Service};
use clarvis_tests::{Output, Sandbox};
use serde_json::{Value, json};

use crate::assert_echoes;

/// The one setting that an error says to add.
fn suggested_setting(refusal: &Output) -> (String, Value) {
    let Some((_, line)) = refusal.stderr.split_once(r#"add "oauth": "#) else {
        panic!("no line to add in {refusal}")
    };
    let setting = serde_json::Deserializer::from_str(line).into_iter::<Value>().next();
    setting.unwrap().unwrap().as_object().unwrap().clone().into_iter().next().unwrap()
}

fn log_in_refresh_and_log_in_again(service: &Service) {
    let (sandbox, copy) = (Sandbox::new(), service.start());
    sandbox.user_settings(json!({"credential_store": "file"}));
    // The person knows only their own client and headers. The errors must supply the rest.
    let mut oauth = json!({});
    for expected in service.keys {
        let (key, value) = suggested_setting(&copy.log_in(&sandbox, &oauth).exits(4));
        assert_eq!(key, *expected);
        match *expected {
            "client_id" => {
                oauth.as_object_mut().unwrap().extend(copy.client.as_object().unwrap().clone());
            }
            "headers" => oauth[key] = copy.headers.clone(),
            _ => oauth[key] = value,
        }
    }
    copy.log_in(&sandbox, &oauth).success();
    assert_echoes(&sandbox);

    // Twice, since the second refresh needs what the first one gave.
    for _ in 0..2 {
        copy.issuer.ledger().access.clear();
        assert_echoes(&sandbox);
    }

    copy.issuer.ledger().access.clear();
    copy.issuer.ledger().refresh.clear();
    sandbox.call("r.echo", &["text=hi"]).exits(4).stderr_has("it needs a login");
    copy.log_in(&sandbox, &oauth).success();
    assert_echoes(&sandbox);
}

#[test]
fn each_service_logs_in_with_the_settings_that_the_errors_name() {
    // A failure names its thread, and the other services are still tried.
    let failed = SERVICES.iter().filter(|service| {
        let thread = std::thread::Builder::new().name(service.name.into());
        let service = *service;
        thread.spawn(move || log_in_refresh_and_log_in_again(service)).unwrap().join().is_err()
    });
    assert_eq!(Vec::from_iter(failed.map(|service| service.name)), [""; 0]);
}

#[test]
fn an_issuer_that_admits_only_certain_hosts_is_told_our_own_name_once() {
    let copy = SERVICES.iter().find(|service| service.name == "Figma").unwrap().start();
    let refusal = copy.log_in(&Sandbox::new(), &json!({})).exits(4);
    refusal.stderr_has("admits only certain hosts").lacks("register a client");
    let names =
        copy.issuer.seen_at("/register").into_iter().map(|it| it.json()["client_name"].take());
    assert_eq!(Vec::from_iter(names), ["Clarvis"]);
}
