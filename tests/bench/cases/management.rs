//! The commands that look after servers, hosts and access, at ten times the usual size.

use axum::Router;
use clarvis_tests::remote::{Web, json_response};
use clarvis_tests::{Sandbox, binary};
use serde_json::{Map, Value, json};

use super::{ECHO_CALL, add_many_tools, bridge_to, let_settings_age, sandbox};
use crate::echo;
use crate::host::Host;
use crate::measure::{command, has, median, race, timed};
use crate::pair::{FLAT, LINEAR, Pair, step};
use crate::report::{Goal, Report};

pub fn commands(report: &mut Report) {
    setup(report);
    context(report);
    changes(report);
    permissions(report);
    tokens(report);
    activity(report);
    trace(report);
    registry(report);
}

/// Each of three hosts has the same servers.
fn setup(report: &mut Report) {
    let pair = Pair::new(8, "servers in three hosts", |sandbox, count| {
        let entry = |number| {
            (format!("s{number}"), echo::entry(json!({"env": {"NUMBER": format!("{number}")}})))
        };
        let file = json!({"mcpServers": (0..count).map(entry).collect::<Map<_, _>>()});
        for path in [".claude.json", ".cursor/mcp.json", ".gemini/settings.json"] {
            sandbox.write(sandbox.user_home().join(path), format!("{file:#}"));
        }
    });
    pair.run(report, "setup --dry-run", "s7", LINEAR);
    pair.cycle(report, "`setup` and `--undo`", &["setup --yes", "setup --undo"], LINEAR);
    pair.prepare(|sandbox| _ = step(sandbox, "setup --yes"));
    pair.cycle(report, "`mcp sync`", &["mcp sync"], LINEAR);
    let both = ["mcp add -s user new -- sh", "mcp remove new"];
    pair.cycle(report, "`mcp add` and `remove`, reaching each host", &both, LINEAR);
}

fn context(report: &mut Report) {
    let pair = Pair::new(1000, "tools", |sandbox, count| {
        add_many_tools(sandbox, count);
        let profiles = json!({"few": {"tools": ["many.tool_99*"]}});
        sandbox.edit_user_settings(|settings| settings["profiles"] = profiles);
    });
    pair.run(report, "mcp cost", "many", LINEAR);
    pair.run(report, "mcp tools --profile few", "tool_998", LINEAR);
    pair.run(report, "mcp tools many.tool_998", "tool_998", LINEAR);
    pair.time(report, "`mcp try`", LINEAR, |sandbox| {
        let settings = std::fs::read(sandbox.home().join("settings.json")).unwrap();
        let settings: Value = serde_json::from_slice(&settings).unwrap();
        let args = settings["mcpServers"]["many"]["args"].as_array().unwrap();
        let trial = sandbox.clarvis(&["mcp", "try", "--"]).arg(binary("fixture"));
        command(trial.args(args.iter().filter_map(Value::as_str)), has("tool_998"))
    });
}

/// One tool's description changes.
fn changes(report: &mut Report) {
    let describe = |sandbox: &Sandbox| {
        sandbox.write(sandbox.path("description"), format!("Edition {}", fastrand::u32(..)))
    };
    let pair = Pair::new(100, "tools", |sandbox, count| {
        let (count, file) = (count.to_string(), describe(sandbox));
        let args =
            ["--only-tools", "--tools", &count, "--description-file", file.to_str().unwrap()];
        sandbox.add_server("fx", json!({"command": binary("fixture"), "args": args}));
        step(sandbox, "mcp tools fx");
    });
    pair.time(report, "`mcp diff` and `accept`", LINEAR, |sandbox| {
        describe(sandbox);
        step(sandbox, "mcp call fx.tool_0");
        command(sandbox.clarvis(&["mcp", "diff", "fx"]), has("Edition"))
            + command(sandbox.clarvis(&["mcp", "accept", "fx"]), has("Accepted"))
    });
}

fn permissions(report: &mut Report) {
    let pair = Pair::new(100, "rules", |sandbox, count| {
        let rules: Vec<_> = (0..count).map(|number| format!("echo.tool_{number}_*")).collect();
        sandbox.edit_user_settings(|settings| settings["permissions"] = json!({"deny": rules}));
    });
    pair.run(report, "permissions list", "tool_99_", LINEAR);
    pair.run(report, ECHO_CALL, "hello", FLAT);
    let both = ["permissions add -s user deny echo.new", "permissions remove deny echo.new"];
    pair.cycle(report, "`permissions add` and `remove`", &both, LINEAR);
}

fn tokens(report: &mut Report) {
    let pair = Pair::new(10, "tokens", |sandbox, count| {
        (0..count).for_each(|number| _ = step(sandbox, &format!("token create t{number}")));
    });
    pair.run(report, "token list", "t9", LINEAR);
    pair.cycle(
        report,
        "`token create` and `revoke`",
        &["token create new", "token revoke new"],
        LINEAR,
    );
    pair.time(report, "`mcp serve --http`, until it listens", FLAT, |sandbox| {
        let serve = || sandbox.clarvis(&["mcp", "serve", "--http", "0", "--json"]);
        median(3, || timed(|| assert!(serve().spawn().read_line().contains("/mcp"))))
    });
}

fn activity(report: &mut Report) {
    const USUAL: usize = 2000;
    let record = |sandbox: &Sandbox, count| {
        bridge_to(sandbox, "echo").echo(count, 32);
        // Waits for the disk.
        step(sandbox, "activity -n 1");
    };
    let pair = Pair::new(USUAL, "records", record);
    pair.run(report, "activity", "echo.echo", FLAT);
    pair.run(report, "activity stats --by tool", "echo.echo", FLAT);
    pair.run(report, "activity show 1000", "tools/call", FLAT);
    pair.time_sized(report, "`activity clear`", LINEAR, |sandbox, count| {
        record(sandbox, count);
        step(sandbox, "activity clear")
    });
}

fn trace(report: &mut Report) {
    let (traced, untraced) = (sandbox(), sandbox());
    let [mut on, mut off] = [&traced, &untraced].map(|sandbox| bridge_to(sandbox, "echo"));
    let _trace = traced.clarvis(&["mcp", "trace", "echo"]).spawn();
    let_settings_age();
    let turn = |host: &mut Host| median(501, || host.echo(1, 1));
    let [on, off] = race(9, [&mut || turn(&mut on), &mut || turn(&mut off)]);
    report.compare("Bridge, one call in flight, with `mcp trace`", on, "without", off, Goal::None);
}

/// A registry whose servers all match the search.
fn registry(report: &mut Report) {
    let server = |number: usize| {
        let package = json!({"registryType": "npm", "identifier": "weather", "version": "1.0.0"});
        let name = format!("com.example/weather-{number}");
        json!({"server": {"name": name, "version": "1.0.0", "packages": [package]}})
    };
    let mut registries = Vec::new();
    let pair = Pair::new(100, "listed servers", |sandbox, count| {
        let web = Web::start(Router::new());
        web.rule(move |request| {
            let start = request.field("cursor").parse().unwrap_or(0);
            let end = count.min(start + 100);
            let metadata = json!({"nextCursor": (end < count).then(|| end.to_string())});
            let page =
                json!({"servers": Vec::from_iter((start..end).map(server)), "metadata": metadata});
            Some(json_response(
                200,
                if request.path.ends_with("/servers") { page } else { server(0) },
            ))
        });
        sandbox.edit_user_settings(|settings| settings["registry"] = json!(web.url("")));
        registries.push(web);
    });
    pair.run(report, "mcp search weather", "weather-", LINEAR);
    let both = ["mcp add -s user --from com.example/weather-0 --yes", "mcp remove weather-0"];
    pair.cycle(report, "`mcp add --from` and `remove`", &both, FLAT);
}
