//! A profile narrows what each frontend lists, finds and calls.

use clarvis_tests::model::{Model, Reply};
use clarvis_tests::{Journal, Sandbox};
use serde_json::json;

use crate::host::Host;
use crate::{listed, set, strings, use_model};

/// The profile `small` has `fx.echo` and `fx.env`. It names `fx.error` too, which a rule denies.
fn with_profile() -> (Sandbox, Journal) {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({}));
    let small = json!({"tools": ["fx.e*"], "exclude": ["fx.exit", "fx.endless"]});
    set(&sandbox, "profiles", json!({"small": small}));
    set(&sandbox, "permissions", json!({"deny": ["fx.error"]}));
    (sandbox, journal)
}

#[test]
fn the_cli_lists_finds_and_calls_only_the_profile_s_tools() {
    let (sandbox, journal) = with_profile();
    assert_eq!(listed(&sandbox, &["--profile", "small"]), ["fx.echo", "fx.error", "fx.env"]);
    assert_eq!(listed(&sandbox, &["--profile", "small", "--search", "integers"]), [""; 0]);
    sandbox.call("fx.count", &["--profile", "small"]).exits(4).stderr_has("profile `small`");
    sandbox.call("fx.error", &["--profile", "small"]).exits(4).stderr_has("denied");
    assert!(journal.received("tools/call").is_empty());
}

#[test]
fn a_host_lists_finds_and_calls_only_the_profile_s_tools() {
    let (sandbox, journal) = with_profile();
    for (arguments, prefix) in [(&["fx"][..], ""), (&[], "fx__")] {
        let mut host = Host::start(&sandbox, &[arguments, &["--profile", "small"]].concat());
        assert_eq!(host.tool_names(), ["echo", "env"].map(|name| format!("{prefix}{name}")));
        assert_eq!(host.text(&format!("{prefix}echo"), json!({"text": "hi"})), "hi");
        assert!(host.error(&format!("{prefix}count"), json!({})).contains("profile `small`"));
    }
    let mut host = Host::start(&sandbox, &["--search", "--profile", "small"]);
    assert_eq!(strings(&host.search("echo count error")["tools"], "name"), ["fx.echo"]);
    assert_eq!(host.search("fx.count").to_string().matches("fx.count").count(), 0);
    assert!(host.error("call_tool", json!({"name": "fx.count"})).contains("profile `small`"));
    assert!(journal.calls("count").is_empty());
}

#[test]
fn a_model_is_offered_only_the_profile_s_tools_whatever_is_allowed() {
    let (sandbox, journal) = with_profile();
    let model = Model::script([Reply::call("count", json!({})), Reply::text("ok")]);
    use_model(&sandbox, &model);
    sandbox.run(&["-p", "go", "--profile", "small", "--allow", "*"]).success();
    let request = &model.requests()[1];
    assert_eq!(request.tool_names(), ["echo", "env"]);
    assert!(request.results()[0].contains("no tool named") && journal.calls("count").is_empty());
}

#[test]
fn a_mistyped_name_in_a_profile_is_pointed_out() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("files", &[], json!({}));
    let tools = ["files.echo", "files.cuont", "fils.env", "elsewhere.*"];
    let exclude = ["files.exti", "*.delete_*"];
    set(&sandbox, "profiles", json!({"typed": {"tools": tools, "exclude": exclude}}));
    for command in [&["mcp", "tools", "--profile", "typed"][..], &["doctor"]] {
        let output = sandbox.run(command).lacks("elsewhere").lacks("delete_").to_string();
        for meant in ["files.count", "files.env", "files.exit"] {
            assert!(output.contains(&format!("did you mean `{meant}`?")), "{output}");
        }
    }
}

#[test]
fn an_unknown_profile_is_an_error_everywhere() {
    let (sandbox, journal) = with_profile();
    let model = Model::script([]);
    use_model(&sandbox, &model);
    for command in [&["mcp", "tools"][..], &["mcp", "cost"], &["mcp", "serve"], &["-p", "go"]] {
        let output = sandbox.run(&[command, &["--profile", "smal"]].concat());
        output.exits(2).stderr_has("`smal`").stderr_has("`small`");
    }
    assert!(journal.starts().is_empty());
}

#[test]
fn an_edit_reaches_a_live_host_and_starts_no_process() {
    let (sandbox, journal) = with_profile();
    let mut host = Host::start(&sandbox, &["fx", "--profile", "small"]);
    host.tool_names();
    assert_eq!(host.text("echo", json!({"text": "hi"})), "hi");
    let starts = journal.starts();
    set(&sandbox, "profiles", json!({"small": {"tools": ["fx.add"]}}));
    host.wait_for_tool_change();
    assert_eq!(host.tool_names(), ["add"]);
    assert_eq!(host.text("add", json!({"a": 1, "b": 2})), "3");
    host.error("echo", json!({"text": "hi"}));

    // A profile that is deleted must not open up every tool.
    set(&sandbox, "profiles", json!({}));
    host.wait_for_tool_change();
    assert_eq!(host.tool_names(), [""; 0]);
    assert_eq!(journal.starts(), starts);
}

#[test]
fn a_server_outside_the_profile_is_not_started_for_a_list() {
    let (sandbox, _) = with_profile();
    let other = sandbox.add_fixture("other", &[], json!({}));
    assert_eq!(listed(&sandbox, &["other", "--profile", "small"]), [""; 0]);
    for list in ["tools", "prompts", "resources", "cost"] {
        sandbox.run(&["mcp", list, "--profile", "small"]).success().lacks("other");
    }
    assert!(other.starts().is_empty());
}

#[test]
fn a_server_that_a_project_s_profile_leaves_out_has_no_prompts_either() {
    let (sandbox, journal) = with_profile();
    sandbox.project_settings(json!({"profiles": {"small": {"tools": ["other.*"]}}}));
    sandbox.approve();
    let prompt = sandbox.run(&["mcp", "prompt", "fx.plain", "--profile", "small"]);
    prompt.exits(4).stderr_has("is not in the profile");
    assert!(journal.starts().is_empty());
}
