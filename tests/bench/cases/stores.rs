//! The commands and requests on what a user collects, at ten times the usual size.

use clarvis_proto::v1;
use clarvis_proto::v1::plugins_client::PluginsClient;
use clarvis_proto::v1::runs_client::RunsClient;
use clarvis_tests::model::{Api, Model, Reply};
use clarvis_tests::remote::{Issuer, Remote, Replies, log_in};
use clarvis_tests::{Sandbox, binary};
use serde_json::{Map, json};

use super::{ECHO_CALL, use_model};
use crate::echo;
use crate::measure::{command, median, runtime, timed};
use crate::pair::{FLAT, LINEAR, Pair, step};
use crate::report::Report;

pub fn commands(report: &mut Report) {
    prompts_and_resources(report);
    trust(report);
    secrets(report);
    logins(report);
    plugins(report);
    conversations(report);
}

fn prompts_and_resources(report: &mut Report) {
    let pair = Pair::new(10, "servers", |sandbox, count| {
        for number in 0..count {
            let args = ["--", &number.to_string()];
            let entry = json!({"command": binary("fixture"), "args": args, "shared": true});
            sandbox.add_server(&format!("s{number}"), entry);
        }
    });
    pair.run(report, "mcp prompts", "s9.greet", LINEAR);
    pair.run(report, "mcp resources", "fixture://note", LINEAR);
    pair.run(report, "mcp prompt s9.greet name=Ada", "Ada", FLAT);
    pair.run(report, "mcp read s9 fixture://note", "A short note", FLAT);
}

fn trust(report: &mut Report) {
    let pair = Pair::new(10, "project servers", |sandbox, count| {
        let entry = |number| (format!("p{number}"), echo::entry(json!({"env_vars": ["TOKEN"]})));
        sandbox
            .project_settings(json!({"mcpServers": (0..count).map(entry).collect::<Map<_, _>>()}));
    });
    pair.run(report, "trust show", "p9", LINEAR);
    pair.time(report, "`trust approve`, `deny` and `revoke`", LINEAR, |sandbox| {
        let review = sandbox.run(&["trust", "show", "--json"]).json();
        let approve = format!("trust approve {}", review["fingerprint"].as_str().unwrap());
        [&approve, "trust deny", "trust revoke"].map(|line| step(sandbox, line)).iter().sum()
    });
}

fn secrets(report: &mut Report) {
    let set = |sandbox: &Sandbox, name: &str| {
        timed(|| drop(sandbox.clarvis(&["secret", "set", name]).stdin("a value").run().success()))
    };
    let pair = Pair::new(20, "secrets", |sandbox, count| {
        (0..count).for_each(|number| _ = set(sandbox, &format!("S{number}")));
    });
    pair.run(report, "secret list", "S9", LINEAR);
    pair.time(report, "`secret set` and `remove`", LINEAR, |sandbox| {
        set(sandbox, "NEW") + step(sandbox, "secret remove NEW")
    });
}

fn logins(report: &mut Report) {
    let remote = Remote::start(&[], Replies::Json);
    let _issuer = Issuer::protecting(&remote);
    let log_in = |sandbox: &Sandbox, owner: &str| log_in(sandbox, &["r", "--owner", owner]);
    let pair = Pair::new(10, "logins", |sandbox, count| {
        sandbox.add_server("r", remote.entry("http", json!({})));
        (0..count).for_each(|number| log_in(sandbox, &format!("o{number}")));
    });
    pair.run(report, "mcp call r.echo text=hello --owner o9", "hello", FLAT);
    pair.time(report, "`mcp login` and `logout`", LINEAR, |sandbox| {
        timed(|| log_in(sandbox, "new")) + step(sandbox, "mcp logout r --owner new")
    });
}

fn plugins(report: &mut Report) {
    let manifest = |name: &str| json!({"name": name, "mcpServers": {"s": echo::entry(json!({}))}});
    let pair = Pair::new(10, "plugins, agents and hooks", |sandbox, count| {
        let names: Vec<_> = (0..count).map(|number| format!("p{number}")).collect();
        for name in &names {
            let home = sandbox.home();
            sandbox.write(
                home.join(format!("plugins/{name}/plugin.json")),
                manifest(name).to_string(),
            );
            sandbox.write(home.join(format!("agents/{name}.md")), "You review.");
        }
        let hook = json!({"event": "pre_tool_use", "match": {"tool": "no.*"}, "command": "true"});
        sandbox.edit_user_settings(|settings| {
            (settings["enabledPlugins"], settings["hooks"]) =
                (json!(names), json!(vec![&hook; count]));
        });
        sandbox.write("kit/plugin.json", manifest("kit").to_string());
    });
    pair.run(report, "plugin list", "p9", LINEAR);
    pair.run(report, ECHO_CALL, "hello", LINEAR);
    let life =
        ["plugin install ./kit", "plugin enable kit", "plugin disable kit", "plugin remove kit"];
    pair.cycle(report, "`plugin install`, `enable`, `disable` and `remove`", &life, LINEAR);

    let runtime = runtime();
    pair.time(report, "`ListHooks`, `GetRunOptions` and `WatchServers`", LINEAR, |sandbox| {
        let open = runtime.block_on(sandbox.session());
        let ask = async || {
            let hooks = v1::ListHooksRequest { session: open.reference() };
            let hooks = PluginsClient::new(open.channel.clone()).list_hooks(hooks).await.unwrap();
            let options = v1::RunOptionsRequest { session: open.reference() };
            let options = RunsClient::new(open.channel.clone()).get_run_options(options).await;
            let servers = v1::WatchServersRequest { session: open.reference() };
            let mut servers = open.mcp().watch_servers(servers).await.unwrap().into_inner();
            let count = hooks.get_ref().hooks.len();
            assert_eq!(options.unwrap().get_ref().agents.len(), count);
            assert!(servers.message().await.unwrap().unwrap().servers.len() > count);
        };
        let time = median(5, || timed(|| runtime.block_on(ask())));
        // The connection ends only while its runtime runs, and the daemon's stop would wait for it.
        drop(open);
        runtime.block_on(tokio::task::yield_now());
        time
    });
}

fn conversations(report: &mut Report) {
    let model = Model::answering(|_| Reply::text("An answer."));
    let pair = Pair::new(100, "conversations", |sandbox, count| {
        use_model(sandbox, &model, Api::Chat);
        (0..count).for_each(|_| _ = step(sandbox, "-p earlier"));
    });
    pair.run(report, "conversations list", "earlier", LINEAR);
    pair.run(report, "conversations show", "An answer.", LINEAR);
    pair.run(report, "-p more --continue", "An answer.", LINEAR);
    pair.time(report, "`-p` and `conversations delete`", LINEAR, |sandbox| {
        let mut id = String::new();
        let run = command(sandbox.clarvis(&["-p", "new", "--format", "jsonl"]), |events| {
            let mut events = serde_json::Deserializer::from_slice(events).into_iter();
            let started: serde_json::Value = events.next().unwrap().unwrap();
            id = started["conversation"].as_str().unwrap().to_owned();
        });
        run + step(sandbox, &format!("conversations delete {id}"))
    });
}
