//! Model runs against a scripted model on loopback.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use clarvis_tests::model::{Api, Model, Reply, Request};
use clarvis_tests::{Cmd, Sandbox, installed};
use serde_json::json;

use super::{sandbox, use_model};
use crate::echo;
use crate::measure::{MIB, memory, percentile, race};
use crate::report::{Figure, Goal, Report};

fn print(sandbox: &Sandbox) -> Cmd {
    sandbox.clarvis(&["-p", "Call the tool.", "--allow", "echo.*"])
}

fn has_result(request: &Request) -> bool {
    request.last_result().is_some_and(|result| result.contains("marker"))
}

pub fn first_result(report: &mut Report) {
    let model = Model::answering(|request| match request.last_result() {
        Some(_) => Reply::text("Finished."),
        None => Reply::call("echo", json!({"text": "marker"})),
    });
    let sandbox = sandbox();
    use_model(&sandbox, &model, Api::Responses);
    let config = format!(
        "model = 'model'\nmodel_provider = 'scripted'\n\
         [model_providers.scripted]\nname = 'scripted'\nbase_url = '{}'\nwire_api = 'responses'\n\
         [mcp_servers.echo]\ncommand = '{}'\nargs = ['{}']\nrequired = true\n",
        model.base_url(Api::Responses),
        echo::program(),
        echo::SWITCH,
    );
    sandbox.write(sandbox.user_home().join(".codex/config.toml"), config);
    let codex = || {
        let codex = sandbox.command(installed::npm_program("codex"));
        codex.args(["exec", "--skip-git-repo-check", "Call the tool."])
    };
    let until_result = |command: Cmd| {
        let start = Instant::now();
        command.run().success().stdout_has("Finished.");
        let requests = model.take_requests();
        requests.iter().find(|request| has_result(request)).expect("a tool result").received - start
    };
    let [ours, theirs] =
        race(9, [&mut || until_result(print(&sandbox)), &mut || until_result(codex())]);
    report.compare(
        "Print mode, first tool result to the model",
        ours,
        "`codex exec`",
        theirs,
        Goal::Beat(10.0),
    );

    let held = Model::script([
        Reply::call("echo", json!({"text": "marker"})),
        Reply::text("Finished.").held(),
    ]);
    use_model(&sandbox, &held, Api::Responses);
    let mut frontend = print(&sandbox).spawn();
    frontend.close_stdin();
    frontend.wait_stdout("Finished.");
    let resident = Figure::Bytes(memory(frontend.pid(), "Rss"));
    report.limit("Print mode frontend, RSS", resident, Figure::Bytes(10 * MIB as u64));
    held.release();
    frontend.finish().success();
}

pub fn turns(report: &mut Report) {
    const TURNS: usize = 500;
    // Each turn is timed from the model's reply to the next request, which leaves the model out.
    let (record, recorded) = mpsc::channel::<(Duration, usize)>();
    let (mut replied, mut turn) = (Instant::now(), 0);
    let model = Model::answering(move |request| {
        assert!(turn == 0 || has_result(request));
        record.send((request.received - replied, request.size)).unwrap();
        turn += 1;
        replied = Instant::now();
        match turn {
            ..=TURNS => Reply::call("echo", json!({"text": format!("marker {turn} {:x<200}", "")})),
            _ => Reply::text("Finished."),
        }
    });
    let sandbox = sandbox();
    use_model(&sandbox, &model, Api::Chat);
    let agent = format!("---\ndescription: Goes on\niteration_limit: {}\n---\nGo on.\n", 2 * TURNS);
    sandbox.write(sandbox.home().join("agents/long.md"), agent);
    let mut run = print(&sandbox).args(["--agent", "long"]).spawn();
    run.close_stdin();
    while run.is_running() {
        drop(model.take_requests());
        std::thread::sleep(Duration::from_millis(100));
    }
    run.finish().success().stdout_has("Finished.");

    let turns: Vec<_> = recorded.try_iter().collect();
    let around = |turn: usize| {
        let times = turns[turn - 10..turn + 10].iter().map(|(time, _)| *time).collect();
        (percentile(times, 50), turns[turn].1 as f64)
    };
    let ((early, early_size), (late, late_size)) = (around(50), around(TURNS - 10));
    report.compare("Turn 490 of a conversation", late, "turn 50", early, Goal::None);
    let (cost, size) = (late.div_duration_f64(early), late_size / early_size);
    report.compare(
        "Growth of a turn's cost",
        Figure::Factor(cost),
        "of its request",
        Figure::Factor(size),
        Goal::Within(1.0),
    );
}
