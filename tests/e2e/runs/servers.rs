//! Servers that are slow, broken or want a login, in a run.

use clarvis_tests::model::{Api, Model, Reply};
use clarvis_tests::remote::{Issuer, Remote, Replies};
use serde_json::json;

use crate::{assert_has, go, with_fixture, with_model};

#[test]
fn a_slow_server_s_tools_and_instructions_are_in_the_first_request() {
    let model = Model::script([Reply::text("ok")]);
    let sandbox = with_model(&model, Api::Chat);
    sandbox.add_fixture(
        "slow",
        &["--start-delay-ms", "3000", "--instructions", "Be kind."],
        json!({}),
    );
    go(&sandbox, &[]).success();
    let request = &model.requests()[0];
    assert!(request.tool("echo").is_some() && request.tool("read_resource").is_some());
    assert_has(&request.system, "server=\"slow\">\nBe kind.");
}

#[test]
fn a_run_that_calls_nothing_starts_no_server_whose_tools_are_known() {
    let model = Model::answering(|_| Reply::text("ok"));
    let (sandbox, journal) = with_fixture(&model, Api::Chat);
    go(&sandbox, &[]).success();
    go(&sandbox, &[]).success();
    assert_eq!(journal.starts().len(), 1);
    assert_eq!(model.requests()[0].tools, model.requests()[1].tools);
}

#[test]
fn a_required_server_that_fails_stops_the_run_before_any_request() {
    let model = Model::script([]);
    let sandbox = with_model(&model, Api::Chat);
    sandbox.add_fixture("vital", &["--crash"], json!({"required": true}));
    go(&sandbox, &[]).exits(3).stderr_has("vital").stderr_has("boom");
}

#[test]
fn any_other_failure_is_one_warning() {
    let echo = Reply::call("echo", json!({"text": "hi"}));
    let model = Model::script([echo.clone(), echo, Reply::text("ok")]);
    let (sandbox, _) = with_fixture(&model, Api::Chat);
    sandbox.add_fixture("broken", &["--crash"], json!({}));
    let output = go(&sandbox, &[]).stderr_has("boom");
    assert_eq!(output.stderr.matches("warning").count(), 1, "{}", output.stderr);
    assert_eq!(output.text(), "ok");
}

#[test]
fn with_no_browser_a_login_fails_at_once_and_matters_only_when_needed() {
    let server = Remote::start(&[], Replies::Json);
    let echo = Reply::call("echo", json!({"text": "hi"}));
    let model = Model::script([Reply::text("a"), Reply::text("b"), echo, Reply::text("c")]);
    let sandbox = with_model(&model, Api::Chat);
    sandbox.add_server("docs", server.entry("http", json!({})));
    go(&sandbox, &[]).success();

    // Its tools are known from the run above, so the model can try one.
    let _issuer = Issuer::protecting(&server);
    go(&sandbox, &[]).success();
    go(&sandbox, &[]).exits(4).stdout_has("c").stderr_has("clarvis mcp login");
    let last = model.requests().pop().unwrap();
    assert_has(last.results()[0], "inactive for this run");
    assert!(last.tools.is_empty());

    sandbox.add_server("docs", server.entry("http", json!({"required": true})));
    go(&sandbox, &[]).exits(4).stderr_has("clarvis mcp login");
}

#[cfg(unix)]
#[test]
fn with_a_browser_print_mode_waits_for_the_login() {
    use clarvis_tests::remote::visit;

    let server = Remote::start(&[], Replies::Json);
    let _issuer = Issuer::protecting(&server);
    let model = Model::script([Reply::call("echo", json!({"text": "in"})), Reply::text("ok")]);
    let sandbox = with_model(&model, Api::Chat);
    sandbox.add_server("docs", server.entry("http", json!({})));
    let browser =
        sandbox.write_script("browser", "#!/bin/sh\nprintf %s \"$1\" >url.new && mv url.new url\n");
    let mut running =
        sandbox.clarvis(&["-p", "go", "--allow", "*"]).env("BROWSER", browser).spawn();
    running.close_stdin();
    let opened = || std::fs::read_to_string(sandbox.workspace().join("url")).ok();
    let url = clarvis_tests::wait_for("the browser", opened);
    assert!(model.requests().is_empty());
    visit(&visit(&url).location);
    assert_eq!(running.finish().text(), "ok");
    assert_eq!(model.requests()[1].results(), ["in"]);
}
