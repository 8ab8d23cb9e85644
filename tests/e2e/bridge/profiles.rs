//! What a profile hides, and `ask` rules behind `--search`.

use clarvis_tests::Sandbox;
use serde_json::json;

use crate::host::{ERAS, Era, Host, serve, strings, text_of};

#[test]
fn a_profile_hides_and_refuses_and_an_edit_arrives_without_a_start() {
    let sandbox = Sandbox::new();
    let journals = ["a", "b"].map(|name| sandbox.add_fixture(name, &[], json!({})));
    let set_tools = |tools| {
        sandbox
            .edit_user_settings(|settings| settings["profiles"] = json!({"few": {"tools": tools}}));
    };
    set_tools(json!(["a.echo"]));
    let mut host = Host::start(&sandbox, Era::Handshake, &["--profile", "few"]);
    assert_eq!(host.tool_names(), ["a__echo"]);
    assert_eq!(
        strings(&host.result("prompts/list", json!({}))["prompts"], "name"),
        ["a__greet", "a__plain"]
    );
    assert!(text_of(&host.call("a__pid", json!({}))).contains("not in the profile"));
    let read = host.request("resources/read", json!({"uri": "clarvis://via/b/fixture://note"}));
    assert!(read["error"]["message"].as_str().unwrap().contains("profile"), "{read}");

    set_tools(json!(["a.echo", "b.pid"]));
    host.await_tool("b__pid");
    assert_eq!(journals.map(|journal| journal.starts().len()), [1, 1]);
    serve(&sandbox, &["--profile", "fwe"]).run().stderr_has("few");
}

#[test]
fn search_mode_asks_the_person_where_a_rule_says_so() {
    for era in ERAS {
        let sandbox = Sandbox::new();
        let journal = sandbox.add_fixture("fx", &[], json!({}));
        sandbox
            .edit_user_settings(|settings| settings["permissions"] = json!({"ask": ["fx.echo"]}));
        let start =
            |capabilities| Host::unmet(serve(&sandbox, &["--search"]), era, capabilities).greeted();
        let echo = json!({"name": "fx.echo", "arguments": {"text": "hi"}});

        assert_eq!(start(json!({})).call("call_tool", echo.clone())["isError"], true);
        let mut host = start(json!({"elicitation": {}}));
        host.action = "decline";
        assert!(text_of(&host.call("call_tool", echo.clone())).contains("declined"));
        assert_eq!(journal.calls("echo").len(), 0);
        host.action = "accept";
        assert_eq!(host.text("call_tool", echo), "hi");
        host.text("call_tool", json!({"name": "fx.pid"}));
        let question = host.questions[1]["message"].as_str().unwrap();
        assert!(question.contains("fx.echo") && question.contains(r#""hi""#), "{question}");
        assert_eq!(host.questions.len(), 2);
    }
}
