//! Real servers that `npx` and `uvx` start: through Clarvis, and as a host starts them itself.
//!
//! The packages are unmodified, and come from a mirror on loopback that `runners-setup` fills. Every
//! cache is warm on both sides.

#[path = "../../interop/runners/publisher.rs"]
#[allow(dead_code, reason = "the interop tests use the rest")]
mod publisher;
#[path = "../../interop/runners/registry.rs"]
mod registry;

use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use clarvis_tests::remote::Web;
use clarvis_tests::{Cmd, Sandbox, installed, process, wait_until};
use serde_json::{Value, json};

use crate::host::Host;
use crate::measure::{self, race, timed};
use crate::pair::{LINEAR, Pair};
use crate::report::{Figure, Goal, Report};

pub const CASES: &[(&str, super::Case)] = &[
    ("runner-start", start),
    ("runner-habit", habit),
    ("runner-memory", memory),
    ("runner-locks", locks),
];

/// Each server's name, and its command as its README has it. Sessions use the first four.
const SERVERS: [(&str, &str); 8] = [
    ("memory", "npx -y @modelcontextprotocol/server-memory"),
    ("time", "uvx mcp-server-time"),
    ("files", "npx -y @modelcontextprotocol/server-filesystem ROOT"),
    ("git", "uvx mcp-server-git"),
    ("everything", "npx -y @modelcontextprotocol/server-everything"),
    ("thinking", "npx -y @modelcontextprotocol/server-sequential-thinking"),
    ("context7", "npx -y @upstash/context7-mcp"),
    ("fetch", "uvx mcp-server-fetch"),
];
const USED: usize = 4;
const ROUNDS: usize = 7;

struct User {
    sandbox: Sandbox,
    mirror: Web,
}

impl User {
    /// Has the first `count` servers as `mcp adopt` writes them, with these further `keys`.
    fn new(count: usize, keys: &Value) -> Self {
        let mirror = registry::serve(&installed::path("runner-mirror"));
        let user = Self { sandbox: registry::sandbox(&mirror), mirror };
        user.sandbox.command("git").args(["init", "--quiet"]).run().success();
        for (name, _) in &SERVERS[..count] {
            let (words, mut entry) = (user.words(name), keys.clone());
            entry["command"] = json!(words[0]);
            entry["args"] = json!(words[1..]);
            entry["inherit_env"] = json!(true);
            user.sandbox.add_server(name, entry);
        }
        user
    }

    fn words(&self, name: &str) -> Vec<String> {
        let line = SERVERS.iter().find(|(known, _)| *known == name).unwrap().1;
        let root = self.sandbox.root().to_str().unwrap();
        line.split(' ').map(|word| word.replace("ROOT", root)).collect()
    }

    fn own(&self, name: &str) -> Cmd {
        let words = self.words(name);
        self.sandbox.command(&words[0]).args(&words[1..])
    }

    /// The program that Clarvis has installed for a server, with nothing in front of it.
    fn entry_point(&self, name: &str) -> Cmd {
        let trees = std::fs::read_dir(self.sandbox.home().join("packages/trees")).unwrap();
        let program = match self.words(name)[0].as_str() {
            "npx" => format!("node_modules/.bin/mcp-server-{name}"),
            _ => format!("env/bin/mcp-server-{name}"),
        };
        let mut programs = trees.map(|tree| tree.unwrap().path().join(&program));
        self.sandbox.command(programs.find(|path| path.exists()).unwrap())
    }

    fn bridged(&self, name: &str) -> Cmd {
        self.sandbox.clarvis(&["mcp", "serve", name, "--scope", "user", "--adopted"])
    }

    fn call(&self, name: &str, host: &mut Host) {
        let (tool, arguments) = match name {
            "memory" => ("read_graph", json!({})),
            "time" => ("get_current_time", json!({"timezone": "UTC"})),
            "files" => ("list_allowed_directories", json!({})),
            _ => ("git_status", json!({"repo_path": self.sandbox.workspace()})),
        };
        let result = host.request("tools/call", json!({"name": tool, "arguments": arguments}));
        assert!(result["content"][0]["text"].is_string(), "{result}");
    }

    /// From the launch to the first result. Nothing of it is running afterwards.
    fn first_result(&self, name: &str, command: Cmd) -> Duration {
        let mut host = None;
        let time = timed(|| {
            let host = host.insert(Host::connect(command));
            assert!(host.count_tools() > 0);
            self.call(name, host);
        });
        self.end(host.into_iter().collect());
        time
    }

    /// Ends the sessions, and waits for their private servers.
    fn end(&self, hosts: Vec<Host>) {
        let pids: Vec<_> = hosts.iter().flat_map(|host| process::tree(host.pid())).collect();
        drop(hosts);
        pids.into_iter().for_each(process::wait_gone);
        wait_until("the end of the private servers", || {
            let status = self.sandbox.daemon_status().unwrap_or_default();
            status["processes"]
                .as_array()
                .into_iter()
                .flatten()
                .all(|found| found["shared"] == true)
        });
    }

    /// A session in `directory`: it lists all eight servers, and calls four.
    fn session(&self, directory: &Path, command: fn(&Self, &str) -> Cmd) -> Vec<Host> {
        let spawn = |(name, _): &(&str, &str)| Host::spawn(command(self, name).cwd(directory));
        let mut hosts: Vec<_> = SERVERS.iter().map(spawn).collect();
        for (index, host) in hosts.iter_mut().enumerate() {
            host.shake_hands();
            assert!(host.count_tools() > 0);
            if index < USED {
                self.call(SERVERS[index].0, host);
            }
        }
        hosts
    }
}

fn start(report: &mut Report) {
    let user = User::new(2, &json!({}));
    // The same store, for a user whose registry answers every request with an error.
    let offline = User::new(2, &json!({}));
    for (name, _) in &SERVERS[..2] {
        user.first_result(name, user.bridged(name));
        offline.first_result(name, offline.bridged(name));
    }
    offline.mirror.rule(|_| Some(clarvis_tests::remote::json_response(503, "{}")));
    for (name, runner, times) in [("memory", "npx", 3.0), ("time", "uvx", 1.5)] {
        let [ours, theirs, unreachable, alone] = race(
            ROUNDS,
            [
                &mut || user.first_result(name, user.bridged(name)),
                &mut || user.first_result(name, user.own(name)),
                &mut || offline.first_result(name, offline.bridged(name)),
                &mut || user.first_result(name, user.entry_point(name)),
            ],
        );
        let work = format!("Launch to first result, private `{runner}` server");
        report.compare(&work, ours, &format!("`{runner}`"), theirs, Goal::Beat(times));
        let work = format!("The same `{runner}` server, registry down");
        report.compare(&work, unreachable, "registry up", ours, Goal::Within(1.1));
        let work = format!("The same `{runner}` server");
        report.compare(&work, ours, "its entry point alone", alone, Goal::Within(1.1));
    }

    // Many container images set this, and `uvx` then compiles the server at every start.
    let mut uncached = User::new(2, &json!({}));
    uncached.sandbox.set_env("PYTHONDONTWRITEBYTECODE", "1");
    let [ours, theirs] = race(
        3,
        [&mut || uncached.first_result("time", uncached.bridged("time")), &mut || {
            uncached.first_result("time", uncached.own("time"))
        }],
    );
    let work = "The same `uvx` server, with `PYTHONDONTWRITEBYTECODE`";
    report.compare(work, ours, "`uvx`", theirs, Goal::Beat(1.5));
}

fn habit(report: &mut Report) {
    let user = User::new(1, &json!({}));
    let first_call = |command: Cmd| {
        let mut host = Host::connect(command);
        host.count_tools();
        sleep(Duration::from_secs(3));
        let time = timed(|| user.call("memory", &mut host));
        user.end(vec![host]);
        time
    };
    for _ in 0..3 {
        user.first_result("memory", user.bridged("memory"));
    }
    let [ours, running] = race(
        ROUNDS,
        [&mut || first_call(user.bridged("memory")), &mut || first_call(user.own("memory"))],
    );
    let work = "First call to a habitual server, 3 s in";
    report.compare(work, ours, "one that is running", running, Goal::None);
    report.limit(
        "The same, the difference",
        ours.saturating_sub(running),
        Duration::from_millis(5),
    );
}

/// The PSS of three sessions in two repositories, after one earlier session in the first.
fn three_sessions(keys: &Value, command: fn(&User, &str) -> Cmd) -> Figure {
    let user = User::new(SERVERS.len(), keys);
    let (first, second) = (user.sandbox.workspace(), user.sandbox.new_workspace("second"));
    user.end(user.session(&first, command));
    let sessions = [&first, &first, &second].map(|directory| user.session(directory, command));
    let hosts: Vec<_> = sessions.into_iter().flatten().collect();
    sleep(Duration::from_secs(10));
    let daemon = user.sandbox.daemon_status().map(|_| user.sandbox.daemon_pid());
    let pids = hosts.iter().map(Host::pid).chain(daemon).flat_map(process::tree);
    let total = pids.map(|pid| measure::memory(pid, "Pss")).sum();
    user.end(hosts);
    Figure::Bytes(total)
}

fn memory(report: &mut Report) {
    let theirs = three_sessions(&json!({}), User::own);
    for (label, keys, times) in [
        ("private", json!({}), 3.0),
        ("`shared`", json!({"shared": true}), 6.0),
        ("`all_workspaces`", json!({"all_workspaces": true}), 6.0),
    ] {
        let (work, ours) = (
            format!("Three sessions, eight servers, {label}, PSS"),
            three_sessions(&keys, User::bridged),
        );
        report.compare(&work, ours, "the host's own", theirs, Goal::Beat(times));
    }
}

/// The entries all name one small package, so what grows is Clarvis's part and not the download.
fn locks(report: &mut Report) {
    let published = publisher::Registry::new(publisher::Runner::Uvx);
    let pair = Pair::of(
        || registry::sandbox(&published.web),
        2,
        "packages",
        |sandbox, count| {
            for number in 0..count {
                let mut entry = published.entry("");
                entry["env"] = json!({"NUMBER": number.to_string()});
                sandbox.add_server(&format!("s{number}"), entry);
            }
        },
    );
    pair.cycle(report, "`mcp lock` and `--remove`", &["mcp lock", "mcp lock --remove"], LINEAR);
    pair.cycle(report, "`mcp outdated`", &["mcp outdated"], LINEAR);
    pair.cycle(report, "`mcp update`", &["mcp update --yes"], LINEAR);
}
