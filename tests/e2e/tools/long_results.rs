//! `max_result_tokens`, in a host and in a run.

use clarvis_tests::Sandbox;
use clarvis_tests::model::{Model, Reply};
use serde_json::{Value, json};

use crate::host::Host;
use crate::{set, use_model};

const READ_TOOL: &str = "clarvis_read_result";
/// No text has more bytes than this in the 500 tokens that the profile allows.
const MAX_PART_BYTES: usize = 2500;

fn with_limit(switches: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", switches, json!({}));
    set(&sandbox, "profiles", json!({"brief": {"max_result_tokens": 500}}));
    sandbox
}

fn long_text() -> String {
    (0..400).map(|n| format!("line {n} of the café's log\n")).collect()
}

/// A part's own text and, if it was cut, the arguments that its marker gives for reading on.
fn split(part: &str) -> (&str, Option<Value>) {
    let Some((text, marker)) = part.split_once("\n[Cut") else { return (part, None) };
    let arguments = &marker[marker.find('{').unwrap()..=marker.find('}').unwrap()];
    (text, Some(serde_json::from_str(arguments).unwrap()))
}

#[test]
fn a_host_reads_and_searches_the_rest_with_a_tool() {
    let (sandbox, arguments) = (with_limit(&[]), json!({"text": long_text()}));
    for (mode, tool, arguments) in [
        (&["fx"][..], "echo", arguments.clone()),
        (&[], "fx__echo", arguments.clone()),
        (&["--search"], "call_tool", json!({"name": "fx.echo", "arguments": arguments})),
    ] {
        let mut host = Host::start(&sandbox, &[mode, &["--profile", "brief"]].concat());
        assert!(host.tool_names().contains(&READ_TOOL.into()));
        let (mut part, mut joined) = (host.text(tool, arguments), String::new());
        let id = split(&part).1.unwrap()["id"].take();
        while let (text, Some(next)) = split(&part) {
            assert!(part.len() < MAX_PART_BYTES);
            joined += text;
            part = host.text(READ_TOOL, next);
        }
        assert_eq!(joined + &part, long_text());
        let found = host.text(READ_TOOL, json!({"id": id, "search": "LINE 399"}));
        assert!(found.ends_with(": line 399 of the café's log\n") && found.lines().count() == 1);
        assert!(host.error(READ_TOOL, json!({"id": "../../settings"})).contains("no cut result"));
    }
    let mut unlimited = Host::start(&sandbox, &["fx"]);
    assert!(!unlimited.tool_names().contains(&READ_TOOL.into()));
    assert_eq!(unlimited.text("echo", json!({"text": long_text()})), long_text());
}

#[test]
fn structured_content_is_cut_too_and_images_and_errors_stay() {
    let sandbox = with_limit(&[]);
    let mut host = Host::start(&sandbox, &["fx", "--profile", "brief"]);
    let image = json!({"type": "image", "mimeType": "image/png", "data": "A".repeat(10_000)});
    let mut call = |result: &Value| host.call("raw", json!({"result": result.to_string()}));
    let short = json!({"content": [image], "structuredContent": {"rows": 1}});
    assert_eq!(call(&short)["structuredContent"], short["structuredContent"]);

    let rows = json!({"rows": Vec::from_iter(0..2000)});
    let cut = call(&json!({"content": [image], "structuredContent": rows, "isError": true}));
    assert_eq!((&cut["content"][1], &cut["isError"]), (&image, &json!(true)));
    assert!(cut["structuredContent"].is_null());
    assert!(cut["content"][0]["text"].as_str().unwrap().starts_with(r#"{"rows":[0,1,2"#));
}

#[test]
fn a_limit_that_is_added_reaches_a_live_host_and_withdraws_output_schemas() {
    let schema = json!({"type": "object"});
    let tool = json!({"name": "rows", "inputSchema": schema, "outputSchema": schema}).to_string();
    let sandbox = with_limit(&["--tool-json", &tool]);
    set(&sandbox, "profiles", json!({"brief": {}}));
    let mut host = Host::start(&sandbox, &["fx", "--profile", "brief"]);
    assert_eq!(host.tools()[0]["outputSchema"], schema);
    set(&sandbox, "profiles", json!({"brief": {"max_result_tokens": 500}}));
    host.wait_for_tool_change();
    // A host would reject a cut result for lacking the structured content of that schema.
    assert!(host.tools()[0]["outputSchema"].is_null());
    assert_eq!(host.tool_names(), ["rows", READ_TOOL]);
}

#[test]
fn a_run_s_model_gets_parts_of_the_profile_s_size() {
    let model = Model::answering(|request| match request.last_result().map(split) {
        None => Reply::call("echo", json!({"text": long_text()})),
        Some((_, Some(next))) => Reply::call(READ_TOOL, next),
        Some((_, None)) => Reply::text("ok"),
    });
    let sandbox = with_limit(&[]);
    use_model(&sandbox, &model);
    sandbox.run(&["-p", "go", "--profile", "brief", "--allow", "fx.echo"]).success();
    let last = model.requests().pop().unwrap();
    assert!(last.results().iter().all(|part| part.len() < MAX_PART_BYTES));
    assert_eq!(String::from_iter(last.results().iter().map(|part| split(part).0)), long_text());
}
