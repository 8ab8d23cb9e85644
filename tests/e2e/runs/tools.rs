//! Which tools a model is offered, and what becomes of its calls.

use clarvis_tests::model::{Api, Model, Reply};
use clarvis_tests::wait_until;
use serde_json::{Value, json};

use crate::{assert_has, go, with_fixture, with_model};

fn tool(name: &str, schema: Value) -> [String; 2] {
    ["--tool-json".into(), json!({"name": name, "inputSchema": schema}).to_string()]
}

#[test]
fn the_calls_of_one_turn_run_together_and_are_answered_in_order() {
    let wait = |file: &str| json!({"file": file, "text": file});
    let calls = Reply::call("wait", wait("first")).and_call("wait", wait("second"));
    let model = Model::script([calls, Reply::text("ok")]);
    let (sandbox, journal) = with_fixture(&model, Api::Gemini);
    let mut running = sandbox.clarvis(&["-p", "go", "--allow", "fx.wait"]).spawn();
    running.close_stdin();
    wait_until("both calls", || journal.calls("wait").len() == 2);
    sandbox.write("second", "");
    running.wait_stderr("done fx.wait");
    sandbox.write("first", "");
    running.finish().success();
    assert_eq!(model.requests()[1].results(), ["first", "second"]);
}

#[test]
fn whatever_goes_wrong_with_a_call_goes_back_to_the_model() {
    for api in [Api::Chat, Api::Responses, Api::Anthropic] {
        let calls = Reply::call("add", json!({"a": "two"}))
            .and_raw_call("echo", "{\"text\": ")
            .and_call("fail", json!({"text": "no luck"}))
            .and_call("error", json!({"text": "it broke"}))
            .and_call("ecoh", json!({}))
            .and_call("made up.name", json!({}))
            .and_call("echo", json!({"text": ""}))
            .and_raw_call("count", "");
        let model = Model::script([calls, Reply::text("ok")]);
        let (sandbox, journal) = with_fixture(&model, api);
        assert_eq!(go(&sandbox, &[]).text(), "ok");
        let request = &model.requests()[1];
        let expected = [
            "invalid arguments",
            "not a valid JSON object",
            "no luck",
            "it broke",
            "did you mean `echo`",
            "no tool named",
            "[no output]",
            "1",
        ];
        assert_eq!(request.results().len(), expected.len());
        request.results().iter().zip(expected).for_each(|(result, part)| assert_has(result, part));
        assert!(journal.calls("add").is_empty());
    }
}

#[test]
fn a_model_that_never_stops_meets_the_iteration_limit() {
    let model = Model::answering(|_| Reply::call("count", json!({})));
    let (sandbox, _) = with_fixture(&model, Api::Chat);
    go(&sandbox, &[]).exits(1).stderr_has("iteration limit of 50");
    assert_eq!(model.requests().len(), 50);
}

#[test]
fn schemas_that_providers_reject_are_adapted_and_the_originals_still_bind() {
    let branch = |name: &str| json!({"properties": {name: {"type": "string"}}, "required": [name]});
    let node = json!({"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}}});
    let switches = [
        tool("either", json!({"type": "object", "oneOf": [branch("id"), branch("name")]})),
        tool("list", json!({"type": "object", "properties": {"all": {"type": "array"}}})),
        tool("linked", json!({"type": "object", "$ref": "#/$defs/node", "$defs": {"node": node}})),
        tool("bare", json!({"type": "object"})),
        tool("odata", json!({"type": "object", "properties": {"$filter": {"type": "string"}}})),
    ];
    let switches = Vec::from_iter(switches.iter().flatten().map(String::as_str));
    for api in Api::ALL {
        let calls = Reply::call("either", json!({"id": "1"})).and_call("either", json!({}));
        let model = Model::script([calls, Reply::text("ok")]);
        let sandbox = with_model(&model, api);
        sandbox.add_fixture("fx", &switches, json!({"resources": false}));
        let output = go(&sandbox, &[]).success();
        let request = &model.requests()[1];
        let offered = if api == Api::Anthropic { 4 } else { 5 };
        assert_eq!(request.tool_names(), ["either", "list", "linked", "bare", "odata"][..offered]);
        assert_eq!(output.stderr.matches("`fx.odata` is left out").count(), 5 - offered);
        assert_eq!(request.results()[0], r#"either {"id":"1"}"#);
        assert_has(request.results()[1], "invalid arguments");
    }
}

#[test]
fn a_tool_that_the_provider_still_refuses_is_left_out_with_its_reason() {
    let model = Model::answering(|request| match request.tool("add") {
        Some(_) => Reply::status(400, "Invalid schema for function 'add': not today"),
        None => Reply::text(request.tool_names()[0]),
    });
    let output = go(&with_fixture(&model, Api::Responses).0, &[]);
    assert_eq!(output.stderr_has("`fx.add` is left out").stderr_has("not today").text(), "echo");
}

#[test]
fn awkward_names_are_valid_unique_and_the_same_after_a_restart() {
    let long = "n".repeat(69);
    let names =
        [&format!("{long}a"), &format!("{long}b"), "a.b", "a_b", "3d", "web_search", "urlContext"];
    let switches = Vec::from_iter(names.iter().flat_map(|name| ["--tool", name]));
    for api in Api::ALL {
        let model = Model::answering(|request| match request.last_result() {
            Some(_) => Reply::text("ok"),
            None => {
                let names = request.tool_names().into_iter();
                names.fold(Reply::default(), |reply, name| reply.and_call(name, json!({})))
            }
        });
        let sandbox = with_model(&model, api);
        sandbox.add_fixture("1 my.server", &switches, json!({"resources": false}));
        go(&sandbox, &[]).success();
        sandbox.stop_daemon();
        go(&sandbox, &[]).success();
        let requests = model.requests();
        assert_eq!(requests[1].results(), names.map(|name| format!("{name} {{}}")), "{api:?}");
        assert_eq!(requests[0].tools, requests[2].tools);
    }
}

#[test]
fn many_tools_are_found_by_search_and_stay_loaded() {
    let model = Model::script([
        Reply::call("clarvis_search_tools", json!({"query": "weather forecast"})),
        Reply::call("get_weather", json!({})),
        Reply::text("ok"),
        Reply::text("again"),
    ]);
    let sandbox = with_model(&model, Api::Chat);
    let switches = ["--tools", "2000", "--tool", "get_weather", "--tool", "set_weather"];
    sandbox.add_fixture("fx", &switches, json!({}));
    crate::set(&sandbox, "permissions", json!({"deny": ["fx.set_*"]}));
    sandbox.run(&["-p", "go", "--allow", "fx.get_weather"]).success();
    go(&sandbox, &["--continue"]).success();
    let requests = model.requests();
    assert_eq!(requests[0].tool_names(), ["clarvis_search_tools"]);
    for request in &requests[1..] {
        assert_eq!(request.tool_names(), ["clarvis_search_tools", "get_weather"]);
    }
    assert_eq!(requests[2].last_result(), Some("get_weather {}"));
}

#[test]
fn a_tool_that_appears_during_a_run_is_offered() {
    let model = Model::answering(|request| match (request.tool("fresh"), request.last_result()) {
        (Some(_), _) => Reply::text("seen"),
        (None, None) => Reply::call("change", json!({"name": "fresh"})),
        (None, Some(_)) => Reply::call("sleep", json!({"ms": 200})),
    });
    assert_eq!(go(&with_fixture(&model, Api::Chat).0, &[]).text(), "seen");
}

#[test]
fn a_model_without_vision_goes_on_without_the_image() {
    let model = Model::answering(|request| match (&request.images()[..], &request.results()[..]) {
        ([_, ..], _) => Reply::status(400, "image input is not supported"),
        ([], []) => Reply::call("image", json!({})),
        ([], _) => Reply::text(*request.prompts().last().unwrap()),
    });
    let output = go(&with_fixture(&model, Api::Chat).0, &[]).success();
    output.stdout_has("cannot see").stderr_has("going on without images");
}
