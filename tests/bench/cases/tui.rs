//! The TUI in a pseudo-terminal.

use std::time::{Duration, Instant};

use clarvis_proto::v1::RunRequest;
use clarvis_proto::v1::runs_client::RunsClient;
use clarvis_tests::Sandbox;
use clarvis_tests::model::{Api, Model, Reply};
use clarvis_tests::terminal::{Terminal, key};
use serde_json::json;

use super::{add_many_tools, sandbox, use_model};
use crate::measure::{MIB, median, memory, race, run_true, wakeups};
use crate::report::{Figure, Goal, Report};

const FLAT: Goal = Goal::Within(1.5);
const LINEAR: Goal = Goal::Within(10.0);
const READY: &str = "Ask anything";

fn with_model(model: &Model) -> Sandbox {
    let sandbox = sandbox();
    use_model(&sandbox, model, Api::Chat);
    sandbox.run(&["daemon", "start"]).success();
    sandbox
}

/// The TUI, showing a saved conversation of this many messages.
fn conversation(sandbox: &Sandbox, messages: usize) -> Terminal {
    let message = |number: usize| {
        let text = format!("Message {number} has **bold** words, `code` and\n\n- a list\n- of two");
        let role = ["user", "assistant"][number % 2];
        json!({"role": role, "content": {"type": "text", "text": text}})
    };
    let earlier = json!({"messages": (0..messages - 2).map(message).collect::<Vec<_>>()});
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let session = sandbox.session().await;
        let request = RunRequest {
            session: session.reference(),
            prompt: "And now?".into(),
            prompt_messages_json: earlier.to_string().into(),
            ..Default::default()
        };
        let events = RunsClient::new(session.channel.clone()).run(request).await;
        let mut events = events.unwrap().into_inner();
        while events.message().await.unwrap().is_some() {}
    });
    let terminal = Terminal::start(sandbox.clarvis(&["--continue"]));
    terminal.wait("Finished.").wait(&format!("Message {}", messages - 3));
    terminal
}

/// The TUI, browsing a server with this many tools.
fn browser(sandbox: &Sandbox, tools: usize) -> Terminal {
    sandbox.edit_user_settings(|settings| settings["mcpServers"] = json!({}));
    add_many_tools(sandbox, tools);
    sandbox.add_fixture("small", &[], json!({}));
    let terminal = Terminal::start(sandbox.clarvis(&[]));
    terminal.wait(READY).enter("/mcp").wait("many").send(key::ENTER);
    terminal.wait(&format!("Tools {tools}"));
    terminal
}

/// The TUI, with a search of this many tools begun.
fn tool_search(sandbox: &Sandbox, tools: usize) -> Terminal {
    let terminal = browser(sandbox, tools);
    terminal.send(key::ESC).send("/").wait("many.tool_0").send("tool_").wait("filter: tool_");
    terminal
}

/// From a search, calls `echo` with this many lines. Returns the time until the result shows.
fn show_result((terminal, lines): (&Terminal, usize)) -> Duration {
    let text: String = (0..lines).map(|line| format!("row {line}\n")).collect();
    terminal
        .send(key::CTRL_U)
        .enter("small.echo")
        .wait("› small.echo")
        .send("i")
        .wait("Call small.echo");
    terminal.paste(&text).wait(&format!("row {}", lines - 1));
    let sent = Instant::now();
    terminal.send(key::CTRL_S).wait("run again");
    sent.elapsed()
}

/// The median time to a frame while two keys that undo each other are pressed in turn.
fn key_to_frame(terminals: &[Terminal; 2], keys: [&str; 2]) -> [Duration; 2] {
    let press = |terminal: &Terminal| {
        median(15, || keys.map(|key| terminal.time_to_frame(key)).iter().sum::<Duration>() / 2)
    };
    race(5, [&mut || press(&terminals[0]), &mut || press(&terminals[1])])
}

pub fn screens(report: &mut Report) {
    let model = Model::answering(|_| Reply::text("Finished."));
    let (one, other) = (with_model(&model), with_model(&model));
    let first_frame = || Terminal::start(one.clarvis(&[])).time_to_show(READY);
    let [first, nothing] = race(5, [&mut || median(5, first_frame), &mut || median(21, run_true)]);
    report.compare("TUI, first frame", first, "`true`", nothing, Goal::Within(20.0));

    let terminals = [conversation(&one, 10_000), conversation(&other, 100)];
    for (what, keys) in
        [("typing", ["a", key::BACKSPACE]), ("scrolling", [key::PAGE_UP, key::PAGE_DOWN])]
    {
        let [long, short] = key_to_frame(&terminals, keys);
        let work = format!("TUI, key to frame, {what}, 10000 messages");
        report.compare(&work, long, "100 messages", short, FLAT);
    }
    for (terminal, messages) in terminals.iter().zip([10_000, 100]) {
        let resident = Figure::Bytes(memory(terminal.pid(), "Rss"));
        let work = format!("TUI with {messages} messages, RSS");
        report.limit(&work, resident, Figure::Bytes(15 * MIB as u64));
    }
    // A server that was only listed stops after three seconds, which the status line shows.
    std::thread::sleep(Duration::from_secs(4));
    let woken = Figure::Count(wakeups(terminals[1].pid(), Duration::from_secs(3)));
    report.limit("Idle TUI, wake-ups in 3 s", woken, Figure::Count(0));
    drop(terminals);

    let terminals = [browser(&one, 10_000), browser(&other, 100)];
    let [many, few] = key_to_frame(&terminals, [key::DOWN, key::UP]);
    report.compare("TUI, key to frame, 10000 tools", many, "100 tools", few, FLAT);
    drop(terminals);

    let terminals = [tool_search(&one, 10_000), tool_search(&other, 1000)];
    let [many, few] = key_to_frame(&terminals, ["7", key::BACKSPACE]);
    report.compare("TUI, key to frame, searching 10000 tools", many, "1000 tools", few, LINEAR);

    let [long, short] = [(&terminals[0], 50_000), (&terminals[1], 5000)].map(show_result);
    report.compare("TUI, showing a result of 50000 lines", long, "5000 lines", short, LINEAR);
    let [long, short] = key_to_frame(&terminals, [key::PAGE_DOWN, key::PAGE_UP]);
    report.compare("TUI, key to frame, result of 50000 lines", long, "5000 lines", short, FLAT);
}
