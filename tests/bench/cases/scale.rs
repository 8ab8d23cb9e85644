//! Commands at ten times the usual size, beside the usual size.

use std::fs;

use clarvis_tests::api::Session;
use serde_json::{Map, json};

use super::{ECHO_CALL, add_many_tools, sandbox};
use crate::echo;
use crate::host::Host;
use crate::measure::{MIB, command, has, median, race, timed};
use crate::pair::{FLAT, LINEAR, Pair};
use crate::report::Report;

pub fn commands(report: &mut Report) {
    servers(report);
    tools(report);
    sessions(report);
    import(report);

    let sandbox = sandbox();
    for tool in ["text", "structured"] {
        let call = |bytes| {
            let words =
                ["mcp", "call", &format!("echo.{tool}"), &format!("bytes={bytes}"), "--json"];
            command(sandbox.clarvis(&words), |reply| echo::check_bulk(tool, bytes, reply))
        };
        let [large, small] = race(3, [&mut || call(60 * MIB), &mut || call(6 * MIB)]);
        report.compare(&format!("`mcp call`, 60 MiB {tool} result"), large, "6 MiB", small, LINEAR);
    }
}

fn servers(report: &mut Report) {
    let pair = Pair::new(10, "servers", |sandbox, count| {
        for number in 1..count {
            let entry = echo::entry(json!({"env": {"NUMBER": number.to_string()}}));
            sandbox.add_server(&format!("s{number}"), entry);
        }
    });
    pair.run(report, "mcp list", "s9", LINEAR);
    pair.run(report, "mcp list --check", "s9", LINEAR);
    pair.run(report, "mcp get s9", "s9", LINEAR);
    pair.run(report, "mcp tools", "s9.echo", LINEAR);
    pair.run(report, "trust show --json", "empty", LINEAR);
    pair.run(report, ECHO_CALL, "hello", FLAT);
    pair.list_through_bridge(report);
    pair.run(report, "doctor", "s9", LINEAR);
    pair.run(report, "mcp logs s9", "started", FLAT);
    pair.run(report, "mcp reconnect s9", "s9", FLAT);
    pair.run(report, "mcp snippet cursor", "serve", LINEAR);
    pair.cycle(report, "`mcp disable` and `enable`", &["mcp disable s9", "mcp enable s9"], LINEAR);
    pair.cycle(
        report,
        "`mcp add` and `remove`",
        &["mcp add -s user new -- sh", "mcp remove new"],
        LINEAR,
    );
}

fn tools(report: &mut Report) {
    let pair = Pair::new(1000, "tools", add_many_tools);
    pair.run(report, "mcp tools", "tool_998", LINEAR);
    pair.run(report, "mcp tools --json", "tool_998", LINEAR);
    pair.run(report, "mcp tools --search tool_998", "tool_998", LINEAR);
    pair.run(report, ECHO_CALL, "hello", FLAT);
    pair.run(report, "mcp call many.echo text=hello", "hello", FLAT);
    pair.list_through_bridge(report);
}

fn sessions(report: &mut Report) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let mut open = Vec::new();
    let pair = Pair::new(50, "sessions", |sandbox, count| {
        let channel = runtime.block_on(sandbox.channel());
        for _ in 0..count {
            let session =
                runtime.block_on(Session::open(channel.clone(), sandbox.options())).unwrap();
            assert_eq!(runtime.block_on(session.text("echo.echo", json!({"text": "hi"}))), "hi");
            open.push(session);
        }
    });
    pair.run(report, "session list --json", "test", LINEAR);
    pair.run(report, "daemon status", "echo", LINEAR);
    pair.run(report, ECHO_CALL, "hello", FLAT);
    let named = ["mcp list --session job", "session close job"];
    pair.cycle(report, "A named session, opened and closed", &named, FLAT);
    drop(open);
}

fn import(report: &mut Report) {
    let pair = Pair::new(5, "MB", |sandbox, megabytes| {
        let project = json!({"history": vec![json!({"display": "h".repeat(85)}); 100]});
        let projects =
            (0..100 * megabytes).map(|number| (format!("/old/{number}"), project.clone()));
        let servers = json!({"imported": echo::entry(json!({}))});
        let file = json!({"projects": projects.collect::<Map<_, _>>(), "mcpServers": servers});
        sandbox.write(sandbox.user_home().join(".claude.json"), file.to_string());
    });
    pair.time(report, "`mcp import claude`", LINEAR, |sandbox| {
        command(sandbox.clarvis(&["mcp", "import", "claude", "--dry-run"]), has("imported"))
    });
    let both = ["mcp adopt claude", "mcp adopt claude --undo"];
    pair.cycle(report, "`mcp adopt claude` and `--undo`", &both, LINEAR);
}

/// Nothing may walk or watch the workspace, so its size must not show.
pub fn files(report: &mut Report) {
    let pair = Pair::new(100_000, "files", |sandbox, count| {
        for directory in 0..count / 1000 {
            // Links are the quickest files to make, and take no inodes.
            let first = sandbox.write(format!("d{directory}/0"), "");
            (1..1000)
                .for_each(|n| fs::hard_link(&first, first.with_file_name(n.to_string())).unwrap());
        }
        sandbox.project_settings(
            json!({"mcpServers": {"echo": echo::entry(json!({"shared": true}))}}),
        );
        sandbox.approve();
    });
    pair.run(report, ECHO_CALL, "hello", FLAT);
    pair.run(report, "trust show --json", "approved", FLAT);
    pair.time(report, "Bridge, launch to tool list", FLAT, |sandbox| {
        let list = || Host::connect(sandbox.clarvis(&["mcp", "serve"])).count_tools();
        median(5, || timed(|| assert_eq!(list(), 3)))
    });
}
