//! Restarts, signals, sizes, colours and hostile text.

use clarvis_tests::model::Reply;
use clarvis_tests::process::{self, Signal};
use clarvis_tests::terminal::{Terminal, key};
use clarvis_tests::wait_until;
use serde_json::json;

use crate::conversation::counting;
use crate::{Scene, ask};

#[test]
fn a_daemon_restart_shows_a_notice_and_the_conversation_goes_on() {
    let scene = Scene::with(counting());
    let terminal = scene.open(&[]);
    ask(&terminal, "one", "answer 1.");
    scene.sandbox.run(&["daemon", "restart"]).success();
    terminal.wait("Reconnected to the daemon");
    ask(&terminal, "two", "answer 2.");
}

#[test]
fn a_run_cut_off_by_a_crash_says_so_and_can_be_continued() {
    let scene = Scene::new([Reply::text("half").held(), Reply::text("whole")]);
    let terminal = scene.open(&[]);
    terminal.enter("one").wait("half");
    process::signal(scene.sandbox.daemon_pid(), Signal::Kill);
    scene.snapshot("restart", terminal.wait("daemon was lost").wait("Reconnected to the daemon"));
    ask(&terminal, "two", "whole");
    assert_eq!(scene.model.requests()[1].prompts().concat().replace('\n', ""), "onetwo");
}

#[test]
fn the_first_frame_and_typing_wait_for_nothing() {
    let scene = Scene::with(counting());
    scene.sandbox.run(&["daemon", "start"]).success();
    let daemon = scene.sandbox.daemon_pid();
    process::signal(daemon, Signal::Stop);
    let terminal = Terminal::start(scene.sandbox.clarvis(&[]));
    terminal.wait("Ask anything").enter("early").wait("next: early");
    process::signal(daemon, Signal::Continue);
    terminal.wait("answer 1.");
}

#[test]
fn the_terminal_is_restored_on_every_way_out() {
    let scene = Scene::without_model();
    let ways: [&dyn Fn(&Terminal); 4] = [
        &|terminal| _ = terminal.enter("/quit"),
        &|terminal| _ = terminal.send(key::CTRL_C).wait("again to leave").send(key::CTRL_C),
        &|terminal| _ = process::signal(terminal.pid(), Signal::Term),
        &|terminal| _ = process::signal(terminal.pid(), Signal::Hangup),
    ];
    for leave in ways {
        let mut terminal = scene.open(&[]);
        assert!(!terminal.is_restored());
        leave(&terminal);
        assert_eq!(terminal.finish(), 0);
        assert!(terminal.is_restored());
    }
    let mut terminal = Terminal::start(scene.sandbox.clarvis(&["--workspace", "missing"]));
    assert_eq!(terminal.finish(), 2);
    assert!(
        terminal.is_restored() && terminal.text().starts_with("error: "),
        "{}",
        terminal.text()
    );
}

#[test]
fn ctrl_z_gives_the_terminal_back_until_fg() {
    let scene = Scene::without_model();
    let terminal =
        Terminal::start(scene.sandbox.command("/bin/sh").arg("-i").env("PS1", "shell> "));
    terminal
        .wait("shell>")
        .enter("clarvis")
        .wait("keys and commands")
        .send("draft")
        .wait("› draft");
    terminal.send(key::CTRL_Z).wait("Stopped");
    assert!(!terminal.screen().alternate_screen() && !terminal.screen().bracketed_paste());
    terminal
        .enter("fg")
        .wait("› draft")
        .wait("keys and commands")
        .send(key::CTRL_C)
        .wait("Ask anything")
        .send(key::CTRL_D);
    terminal.wait_gone("keys and commands").wait("shell>");
    // Taking it twice after `fg` would leave raw mode for a moment, and could lose a key.
    assert_eq!(terminal.received().matches("\x1b[?1049h").count(), 2);
}

#[test]
fn closing_the_terminal_ends_it() {
    let scene = Scene::without_model();
    // The shell stays, so that killing it hangs up on the TUI and not the other way round.
    let terminal = Terminal::start(scene.sandbox.command("/bin/sh").args(["-c", "clarvis; true"]));
    let processes = process::tree(terminal.wait("keys and commands").pid());
    drop(terminal);
    let daemon = scene.sandbox.daemon_pid();
    let kept = process::tree(daemon);
    processes.into_iter().filter(|pid| !kept.contains(pid)).for_each(process::wait_gone);
}

#[test]
fn every_screen_survives_every_size() {
    let scene = Scene::new([
        Reply::call("ask", json!({})),
        Reply::text("| a | 日本語 |\n|-|-|\n| 1 | 2 |\n\nThe end"),
    ]);
    let terminal = scene.open(&[]);
    let shake = |keys: &str, shown: &str| {
        terminal.send(keys).wait(shown);
        for (columns, rows) in [(200, 60), (21, 7), (7, 3), (2, 2), (80, 2), (3, 40), (80, 24)] {
            terminal.resize(columns, rows).time_to_frame("\x0c");
        }
        terminal.wait(shown);
    };
    shake("Go 日本語\r", "Allow a call");
    shake(&format!("{}\r", key::RIGHT), "Server fx asks");
    shake(key::ESC, "The end");
    shake("/", "Show keys");
    shake("model\r", "Model:");
    shake(&format!("{}/workspace-trust\r", key::ESC), "Workspace trust");
    shake(&format!("{}/mcp\r", key::ESC), "MCP servers");
    shake(key::ENTER, "Arguments");
    shake(key::ENTER, "Input schema");
    shake("/type", "search: type");
    shake(&format!("{0}{0}i", key::ESC), "Call fx.echo");
    shake(&format!("日本語{}", key::CTRL_S), "run again");
    shake(&format!("{}/activity\r", key::ESC.repeat(3)), "CALLS/MIN");
    shake(&format!("{}/permissions\r", key::ESC), "no rules");
    shake(&format!("{}/search end\r", key::ESC), "Search this");
    assert!(!terminal.received().contains("\x1b[?1049l"), "Ctrl-L let go of the terminal");
}

#[test]
fn the_screen_is_cleared_once_when_the_terminal_is_taken_again() {
    let scene = Scene::without_model();
    let terminal = scene.open(&[]);
    // With no shell above it, the TUI gives the terminal back and takes it again at once.
    terminal.send(key::CTRL_Z).send("back").wait("› back");
    let received = terminal.received();
    assert_eq!(
        ["\x1b[?1049h", "\x1b[2J"].map(|sequence| received.matches(sequence).count()),
        [2, 2]
    );
}

#[test]
fn broken_servers_take_one_row_each_and_have_their_details_a_key_away() {
    let scene = Scene::with(counting());
    scene.sandbox.add_server("crashing", json!({"command": "fixture", "args": ["--crash"]}));
    scene.sandbox.add_server("missing", json!({"command": "no-such-program"}));
    let terminal = scene.open(&[]);
    ask(&terminal, "one", "answer 1.");
    let text = terminal.wait("`crashing`").wait("`missing`").text();
    let above_composer: Vec<_> =
        text.lines().rev().skip(4).take_while(|row| !row.is_empty()).collect();
    assert_eq!(above_composer.len(), 2, "{text}");
    scene.picture("notices", &terminal);
    scene.picture(
        "problems",
        terminal.send(key::CTRL_N).wait("Recent problems").wait("boom").wait("hint:"),
    );
}

#[test]
fn a_burst_of_keys_is_read_to_its_end() {
    let scene = Scene::without_model();
    scene.open(&[]).send(&format!("{} omega", "word ".repeat(600))).wait("omega");
}

#[test]
fn a_command_typed_before_the_daemon_answers_is_kept() {
    let scene = Scene::without_model();
    scene.sandbox.run(&["daemon", "start"]).success();
    let daemon = scene.sandbox.daemon_pid();
    process::signal(daemon, Signal::Stop);
    let terminal = Terminal::start(scene.sandbox.clarvis(&[]));
    terminal.wait("Ask anything").enter("/fx.greet Ada").wait("Not connected");
    terminal.wait("› /fx.greet Ada").send(key::CTRL_C).enter("early").wait("next: early");
    process::signal(daemon, Signal::Continue);
    terminal.wait("Choose a model first");
}

#[test]
fn a_resize_wraps_the_text_again() {
    let scene = Scene::new([Reply::text("one two three four five six seven eight nine ten")]);
    let terminal = scene.open(&[]);
    ask(&terminal, "Count", "nine ten");
    terminal.resize(30, 12).wait("\n   six seven eight nine ten");
}

#[test]
fn no_color_leaves_the_selection_visible() {
    let mut scene = Scene::without_model();
    scene.sandbox.set_env("NO_COLOR", "1");
    let terminal = scene.open(&[]);
    let screen = terminal.enter("/mcp").wait("○ declared").screen();
    let cells = || {
        (0..24)
            .flat_map(|row| (0..80).map(move |column| (row, column)))
            .filter_map(|(row, column)| screen.cell(row, column))
    };
    assert!(
        cells().all(|cell| cell.fgcolor() == vt100::Color::Default
            && cell.bgcolor() == vt100::Color::Default)
    );
    assert!(cells().any(|cell| cell.inverse() && cell.contents() == "○"));
}

#[test]
fn escape_sequences_are_shown_and_not_obeyed() {
    let hostile = "\x1b]0;owned\x07\u{202e}";
    let scene = Scene::new([
        Reply::call("echo", json!({"text": hostile})),
        Reply::text(format!("{hostile} &#27;[2J end")),
    ]);
    let terminal = scene.open_allowing();
    ask(&terminal, "Go", "end");
    scene.snapshot("escapes", &terminal);
    assert!(
        !terminal.received().contains("\x1b]")
            && !terminal.received().contains(['\x07', '\u{202e}'])
    );
}

#[cfg(target_os = "linux")]
#[test]
fn an_idle_tui_is_never_woken() {
    use std::time::Duration;

    let scene = Scene::with(counting());
    // A server that stops when it is idle would be news for the TUI.
    scene.sandbox.add_server("fx", json!({"command": "fixture", "enabled": false}));
    let terminal = scene.open(&[]);
    ask(&terminal, "one", "answer 1.");
    let context_switches = || -> u64 {
        let threads = std::fs::read_dir(format!("/proc/{}/task", terminal.pid())).unwrap();
        let status = |thread: std::fs::DirEntry| {
            std::fs::read_to_string(thread.path().join("status")).unwrap()
        };
        let all: String = threads.map(Result::unwrap).map(status).collect();
        let counts = all.lines().filter_map(|line| line.split_once("ctxt_switches:"));
        counts.map(|(_, count)| count.trim().parse::<u64>().unwrap()).sum()
    };
    let wakings_in = |time| {
        let before = context_switches();
        std::thread::sleep(time);
        context_switches() - before
    };
    wait_until("the run's last frame", || wakings_in(Duration::from_secs(1)) == 0);
    // One measurement, which is not repeated until it passes.
    assert_eq!(wakings_in(Duration::from_secs(6)), 0);
    let before = context_switches();
    terminal.send("a").wait("› a");
    wait_until("a key to count as a waking", || context_switches() > before);
}
