//! One-shot commands, beside the other MCP command lines.

use std::path::PathBuf;
use std::time::Duration;

use clarvis_tests::{Cmd, Sandbox, installed, process};
use serde_json::{Value, json};

use super::{LARGE, direct, let_settings_age, sandbox};
use crate::echo;
use crate::measure::{command, has, median, race, run_true};
use crate::report::{Goal, Report};

/// A peer that keeps the echo server alive between commands, until it is dropped.
struct Peer<'a> {
    sandbox: &'a Sandbox,
    program: PathBuf,
    /// The words in front of every command.
    prefix: Vec<String>,
    stop: &'static [&'static str],
}

impl<'a> Peer<'a> {
    /// Not started yet.
    fn valve(sandbox: &'a Sandbox) -> Self {
        let server = json!({
            "command": [echo::program(), echo::SWITCH],
            "default_args": [], "supports_daemon": true, "description": "", "env": {},
        });
        let config = sandbox.user_home().join(".config/mcp-valve/servers.json");
        sandbox.write(config, json!({"echo": server}).to_string());
        let prefix = ["--server", "echo"].map(String::from);
        let program = installed::path("mcp-valve/bin/mcp-valve");
        Self { sandbox, program, prefix: prefix.into(), stop: &["stop-daemon"] }
    }

    fn mcporter(sandbox: &'a Sandbox) -> Self {
        let server = echo::entry(json!({"lifecycle": "keep-alive"}));
        let config = json!({"mcpServers": {"echo": server}, "imports": []});
        sandbox.write("config/mcporter.json", config.to_string());
        let program = installed::path("npm-peers/node_modules/.bin/mcporter");
        Self { sandbox, program, prefix: Vec::new(), stop: &["daemon", "stop"] }
    }

    fn mcpc(sandbox: &'a Sandbox) -> Self {
        let config = json!({"mcpServers": {"echo": echo::entry(json!({}))}});
        let config = sandbox.write("mcpc.json", config.to_string());
        let program = installed::path("npm-peers/node_modules/.bin/mcpc");
        let peer =
            Self { sandbox, program, prefix: vec!["--json".into()], stop: &["@echo", "close"] };
        peer.command(&["connect", &format!("{}:echo", config.display()), "@echo"]).run().success();
        peer
    }

    fn command(&self, words: &[&str]) -> Cmd {
        self.sandbox.command(&self.program).args(&self.prefix).args(words)
    }

    fn start_valve(&self) -> Duration {
        let mut start = self.command(&["start-daemon"]).into_std();
        start.stderr(std::process::Stdio::null()).stdout(std::process::Stdio::null());
        crate::measure::timed(|| assert!(start.status().unwrap().success()))
    }

    fn call_valve(&self, tool: &str, arguments: Value) -> Cmd {
        self.command(&["call", tool, "--args", &arguments.to_string()])
    }
}

impl Drop for Peer<'_> {
    fn drop(&mut self) {
        self.command(self.stop).run();
    }
}

/// Times a call of `echo`. The text is new each time, so that a stale reply shows.
fn echoed(call: impl FnOnce(&str) -> Cmd) -> Duration {
    let text = format!("t{}", fastrand::u32(..));
    command(call(&text), has(&text))
}

fn clarvis_echo(sandbox: &Sandbox) -> Duration {
    echoed(|text| sandbox.clarvis(&["mcp", "call", "echo.echo", &format!("text={text}")]))
}

fn valve_echo(valve: &Peer<'_>) -> Duration {
    echoed(|text| valve.call_valve("echo", json!({"text": text})))
}

pub fn warm(report: &mut Report) {
    let sandbox = sandbox();
    let (valve, mcporter, mcpc) =
        (Peer::valve(&sandbox), Peer::mcporter(&sandbox), Peer::mcpc(&sandbox));
    valve.start_valve();
    let_settings_age();
    let [ours, nothing, valve, mcporter, mcpc] = race(
        9,
        [
            &mut || median(41, || clarvis_echo(&sandbox)),
            &mut || median(41, run_true),
            &mut || median(41, || valve_echo(&valve)),
            &mut || {
                echoed(|text| mcporter.command(&["call", "echo.echo", &format!("text={text}")]))
            },
            &mut || {
                echoed(|text| {
                    mcpc.command(&["@echo", "tools-call", "echo", &format!("text:={text}")])
                })
            },
        ],
    );
    let work = "Warm CLI call";
    report.compare(work, ours, "`true`", nothing, Goal::Within(3.0));
    report.compare(work, ours, "mcp-valve", valve, Goal::Within(1.5));
    report.compare(work, ours, "mcporter", mcporter, Goal::Beat(150.0));
    report.compare(work, ours, "mcpc", mcpc, Goal::Beat(150.0));
}

pub fn large(report: &mut Report) {
    let sandbox = sandbox();
    let valve = Peer::valve(&sandbox);
    valve.start_valve();
    let mut pipe = direct(&sandbox);
    for (tool, flags) in [("text", &[][..]), ("text", &["--json"]), ("structured", &["--json"])] {
        let check = |reply: &[u8]| echo::check_bulk(tool, LARGE, reply);
        let words = ["mcp", "call", &format!("echo.{tool}"), &format!("bytes={LARGE}")];
        let [ours, limit, valve] = race(
            11,
            [
                &mut || command(sandbox.clarvis(&words).args(flags), check),
                &mut || pipe.bulk(tool, LARGE) + run_true(),
                &mut || command(valve.call_valve(tool, json!({"bytes": LARGE})), check),
            ],
        );
        let work =
            format!("CLI, 8 MiB {tool} result{}", if flags.is_empty() { "" } else { " as JSON" });
        report.compare(&work, ours, "a pipe and `true`", limit, Goal::Within(3.0));
        report.compare(&work, ours, "mcp-valve", valve, Goal::Beat(2.0));
    }
}

pub fn cold(report: &mut Report) {
    let sandbox = sandbox();
    let [ours, valve] = race(
        9,
        [
            &mut || {
                let time = clarvis_echo(&sandbox);
                let tree = process::tree(sandbox.daemon_pid());
                sandbox.stop_daemon();
                tree.into_iter().for_each(process::wait_gone);
                time
            },
            &mut || {
                let valve = Peer::valve(&sandbox);
                valve.start_valve() + valve_echo(&valve)
            },
        ],
    );
    report.compare("Cold start and one call", ours, "mcp-valve", valve, Goal::Beat(2.0));
}
