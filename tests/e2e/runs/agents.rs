//! Agents: a system prompt, a model, a limit and a set of tools.

use clarvis_tests::model::{Api, Model, Reply};
use serde_json::json;

use crate::{assert_has, go, with_fixture};

const REVIEWER: &str = "---
description: Reviews
model: scripted/careful
iteration_limit: 2
tools: [fx.add, 'fx.e?ho']
---
You review.
";

#[test]
fn an_agent_can_neither_see_nor_call_other_tools() {
    let model = Model::answering(|_| Reply::call("count", json!({})));
    let (sandbox, journal) = with_fixture(&model, Api::Chat);
    sandbox.add_fixture("other", &["--tool", "t", "--instructions", "Hidden."], json!({}));
    sandbox.write(sandbox.home().join("agents/reviewer.md"), REVIEWER);
    go(&sandbox, &["--agent", "reviewer"]).exits(1).stderr_has("iteration limit of 2");
    // The conversation stays with its agent.
    go(&sandbox, &["--continue"]).exits(1);
    let requests = model.requests();
    assert_eq!(requests.len(), 4);
    for request in &requests {
        assert_eq!((&*request.model, &*request.system), ("careful", "You review."));
        assert_eq!(request.tool_names(), ["echo", "add"]);
    }
    assert_has(requests[1].results()[0], "no tool named `count`");
    assert!(journal.calls("count").is_empty());

    go(&sandbox, &["--agent", "reviewer", "--model", "scripted/quick"]).exits(1);
    assert_eq!(model.requests()[4].model, "quick");
}

#[test]
fn an_agent_s_tools_still_need_approval() {
    let model = crate::permissions::echoing();
    let (sandbox, _) = with_fixture(&model, Api::Chat);
    sandbox.write(sandbox.home().join("agents/reviewer.md"), REVIEWER);
    sandbox.run(&["-p", "go", "--agent", "reviewer"]).exits(4);
}

#[test]
fn a_workspace_s_agent_needs_trust_and_a_bad_one_says_why() {
    let model = Model::answering(|request| Reply::text(&*request.system));
    let (sandbox, _) = with_fixture(&model, Api::Chat);
    sandbox.write(".clarvis/agents/local.md", "Be local.");
    go(&sandbox, &["--agent", "local"]).exits(4).stderr_has("clarvis trust");
    assert!(model.requests().is_empty());
    sandbox.approve();
    assert_eq!(go(&sandbox, &["--agent", "local"]).text(), "Be local.");
    go(&sandbox, &["--agent", "locla"]).exits(2).stderr_has("did you mean `local`");
    sandbox.write(sandbox.home().join("agents/bad.md"), "---\niteration_limit: many\n---\nx");
    go(&sandbox, &["--agent", "bad"]).exits(2).stderr_has("bad.md");
}
