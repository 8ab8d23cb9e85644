//! `clarvis setup` with six real hosts in one home.

use std::fs;

use clarvis_tests::installed;
use serde_json::json;

use crate::hosts::{Host, ScriptedModel, probe};
use crate::isolation::{SLOW, isolated};

#[test]
fn one_setup_and_one_add_give_every_host_a_tool_and_an_undo_restores_them() {
    isolated(|| {
        let (sandbox, model) = (installed::sandbox(), ScriptedModel::start());
        let own = [("probe", probe(&sandbox, "journals/probe"))];
        Host::ALL.iter().for_each(|host| host.configure(&sandbox, &model, &own));
        let files = || Host::ALL.map(|host| fs::read_to_string(host.file(&sandbox)).unwrap());
        let before = files();

        let setup = || sandbox.clarvis(&["setup", "--yes"]).deadline(SLOW).run().success();
        let everything = installed::npm_program("mcp-server-everything");
        let add = || sandbox.clarvis(&["mcp", "add", "--scope", "user", "added", "--"]);
        setup().lacks("warning:");
        let added = add().arg(&everything).run().success();
        added.stderr_has("Claude Code").stderr_has("Qwen Code");
        sandbox.run(&["setup", "--undo"]).success();
        assert_eq!(files(), before);

        // This time the hosts run, and some of them save their files meanwhile.
        sandbox.run(&["mcp", "remove", "added"]).success();
        setup();
        add().arg(&everything).run().success();
        for host in Host::ALL {
            let calls =
                vec![("sum", json!({"a": 2, "b": 3})), ("say_back", json!({"text": "mine"}))];
            let request = model.run(host.command(&sandbox, &model), calls);
            let results = request.results();
            assert!(
                results[0].contains("is 5") && results[1].contains("mine"),
                "{host:?}: {results:?}"
            );
        }
        sandbox.run(&["setup", "--undo"]).success().lacks("warning:");
        let clarvis = sandbox.program("clarvis");
        for text in files() {
            let is_restored =
                text.contains("probe.py") && !text.contains(clarvis.to_str().unwrap());
            assert!(is_restored && !text.contains("added"), "{text}");
        }
    });
}
