//! Many sessions at once, while servers, clients, settings, tokens and the daemon give way.
//!
//! It takes seconds by default. `CLARVIS_SOAK_SECONDS=1200` runs it that long with 200 sessions,
//! and `CLARVIS_SOAK_SEED` picks other operations; the scheduler still decides their order.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use clarvis_proto::v1::{Problem, ProblemKind};
use clarvis_tests::api::Session;
use clarvis_tests::process::{self, Signal};
use clarvis_tests::remote::{Issuer, Remote, Replies, log_in};
use clarvis_tests::{Journal, Sandbox, wait_until};
use fastrand::Rng;
use futures::future::join_all;
use serde_json::{Value, json};
use tokio::time::sleep;
use tonic::transport::Channel;

const STDIO: [&str; 4] = ["shared-old", "shared-new", "private", "project"];
const SERVERS: [&str; 5] = ["shared-old", "shared-new", "private", "project", "remote"];

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().expect(name))
}

#[derive(Clone, Copy, Debug)]
struct Holdings {
    descriptors: usize,
    tasks: u64,
}

struct World {
    sandbox: Sandbox,
    remote: Remote,
    issuer: Issuer,
}

impl World {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        sandbox.add_fixture("shared-old", &["--protocol", "2025-06-18"], json!({"shared": true}));
        sandbox.add_fixture("shared-new", &["--noise"], json!({"shared": true}));
        sandbox.add_fixture("private", &["--stderr-bytes", "4096"], json!({}));
        let project = sandbox.fixture_entry("project", &[], json!({"shared": true}));
        sandbox.project_settings(json!({"mcpServers": {"project": project}}));
        sandbox.approve();

        let journal = sandbox.journal("remote");
        let switches = ["--protocol", "2025-11-25", "--journal", journal.path().to_str().unwrap()];
        let remote = Remote::start(&switches, Replies::Json);
        let issuer = Issuer::protecting(&remote);
        sandbox.add_server("remote", remote.entry("http", json!({})));
        log_in(&sandbox, &["remote"]);
        Self { sandbox, remote, issuer }
    }

    /// Does one kind of harm to something other than the daemon.
    fn harm(&self, random: &mut Rng) {
        let sandbox = &self.sandbox;
        let server = random.choice(STDIO).unwrap();
        // From the daemon's own tree, since an old pid may belong to a stranger by now.
        let victim = || {
            let tree = process::tree(sandbox.daemon_pid());
            sandbox.journal(server).starts().into_iter().rfind(|pid| tree.contains(pid))
        };
        match random.u8(..7) {
            0 => drop(victim().map(|pid| process::signal(pid, Signal::Kill))),
            1 => {
                let Some(pid) = victim() else { return };
                process::signal(pid, Signal::Stop);
                std::thread::sleep(Duration::from_millis(300));
                process::signal(pid, Signal::Continue);
            }
            2 => sandbox.edit_user_settings(|settings| {
                let entry = &mut settings["mcpServers"][random.choice(&STDIO[..3]).unwrap()];
                entry["env"] = json!({"EDITION": random.u32(..).to_string()});
            }),
            3 => {
                let _killed = sandbox.clarvis(&["mcp", "call", &format!("{server}.hang")]).spawn();
                std::thread::sleep(Duration::from_millis(random.u64(..300)));
            }
            4 => self.issuer.ledger().access.clear(),
            5 => self.remote.forget_sessions(),
            _ => self.remote.cut_streams(),
        }
    }

    /// Checks that each server ran each write at most once, and every confirmed one.
    fn audit(&self, confirmed: &[String]) {
        let mut ran = HashSet::new();
        for journal in SERVERS.map(|server| self.sandbox.journal(server)) {
            for call in journal.calls("count") {
                let token = call["params"]["arguments"]["token"].as_str().unwrap().to_owned();
                assert!(ran.insert(token), "a write ran twice: {call}");
            }
            forget(&journal);
        }
        assert!(confirmed.iter().all(|token| ran.contains(token)), "a confirmed write never ran");
    }

    /// Waits until nothing is in use, checks that all still works, and returns what the daemon
    /// holds.
    fn rest(&self) -> Holdings {
        let sandbox = &self.sandbox;
        for server in SERVERS {
            wait_until(server, || {
                let output = sandbox.call(&format!("{server}.echo"), &["text=well"]);
                assert_ne!(output.code, Some(4), "a login or an approval is lost\n{output}");
                output.stdout == "well\n"
            });
        }
        let daemon = sandbox.daemon_pid();
        wait_until("the end of all but the three shared servers", || {
            let status = sandbox.daemon_status().unwrap();
            let mut running = process::working_in(&sandbox.workspace());
            running.retain(|&pid| pid != daemon);
            status["processes"].as_array().unwrap().len() == 3 && running.len() == 3
        });
        self.holdings()
    }

    fn holdings(&self) -> Holdings {
        let (daemon, status) = (self.sandbox.daemon_pid(), self.sandbox.daemon_status().unwrap());
        Holdings {
            descriptors: process::open_files(daemon),
            tasks: status["tasks"].as_u64().unwrap(),
        }
    }
}

/// The daemon's private memory in KiB, once it has given back what it kept for the burst. It shows
/// that by unmapping its code.
#[cfg(target_os = "linux")]
fn resting_memory(daemon: u32) -> u64 {
    let field = |name: &str| -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{daemon}/status")).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
        line.trim_end_matches("kB").trim().parse().unwrap()
    };
    wait_until("the daemon's rest", || field("RssFile:") + field("RssShmem:") < 10 << 10);
    field("RssAnon:")
}

#[cfg(not(target_os = "linux"))]
fn resting_memory(daemon: u32) -> u64 {
    process::memory(daemon) >> 10
}

fn forget(journal: &Journal) {
    std::fs::write(journal.path(), "").unwrap();
}

/// One operation. Returns the token of a write that the server confirmed.
async fn operate(session: &Session, random: &mut Rng) -> Result<Option<String>, Problem> {
    let server = random.choice(SERVERS).unwrap();
    let token = format!("{:x}", random.u128(..));
    let start = async |tool: &str, arguments: Value| {
        session.start(&format!("{server}.{tool}"), arguments).await
    };
    match random.u16(..400) {
        0 if server != "remote" => {
            let crash =
                start("count", json!({"token": token, "then": "exit"})).await.result().await;
            return Err(crash.expect_err("a reply from a dead server"));
        }
        0..8 => {
            let result = start("text", json!({"bytes": 1 << 20})).await.raw().await?;
            assert!(result.json.len() > 1 << 20);
        }
        8..16 => {
            let _unread = start("progress", json!({"steps": 300, "text": "p".repeat(1000)})).await;
            sleep(Duration::from_millis(random.u64(..200))).await;
        }
        16..40 => {
            let _abandoned = start("count", json!({"token": token, "then": "hang"})).await;
            sleep(Duration::from_millis(random.u64(..50))).await;
        }
        40..60 => drop(session.tools().await?),
        60..200 => {
            start("count", json!({"token": token})).await.result().await?;
            return Ok(Some(token));
        }
        _ => {
            let arguments = json!({"ms": random.u8(..20), "text": token});
            let result = start("sleep", arguments).await.result().await?;
            assert_eq!(result["content"][0]["text"], token, "another caller's reply");
        }
    }
    Ok(None)
}

/// Opens one session after another until `end`, and returns the writes that were confirmed.
async fn user(
    sandbox: &Sandbox,
    channel: Channel,
    mut random: Rng,
    end: Instant,
    pace: u64,
) -> Vec<String> {
    use ProblemKind::{NeedsLogin, OutcomeUnknown, TimedOut, Unreachable, Unspecified};
    let mut confirmed = Vec::new();
    while Instant::now() < end {
        sleep(Duration::from_millis(random.u64(..pace))).await;
        let Ok(session) = Session::open(channel.clone(), sandbox.options()).await else { continue };
        for _ in 0..random.u8(1..40) {
            match operate(&session, &mut random).await {
                Ok(token) => confirmed.extend(token),
                // The daemon has gone, and this session with it.
                Err(problem) if problem.kind() == Unspecified => break,
                Err(problem) if problem.message.contains("no session") => break,
                Err(problem) => {
                    // A token may be withdrawn again between its refresh and the second try.
                    let expected = [NeedsLogin, OutcomeUnknown, TimedOut, Unreachable];
                    assert!(expected.contains(&problem.kind()), "{problem:?}");
                }
            }
            if Instant::now() > end {
                break;
            }
            sleep(Duration::from_millis(random.u64(..pace))).await;
        }
    }
    confirmed
}

#[test]
fn nothing_is_misdelivered_repeated_lost_or_leaked() {
    let long = setting("CLARVIS_SOAK_SECONDS");
    let (seconds, sessions) = long.map_or((8, 20), |seconds| (seconds, 200));
    let rounds = (seconds / 20).max(4);
    let mut random = Rng::with_seed(setting("CLARVIS_SOAK_SEED").unwrap_or(1));
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let world = World::new();
    let sandbox = &world.sandbox;

    let (mut baseline, mut writes) = (None, 0);
    for round in 0..rounds {
        // The daemon is killed in the first rounds only, so that the rest can show a leak.
        let deadly = round < rounds / 4;
        let channels: Vec<_> = (0..4).map(|_| runtime.block_on(sandbox.channel())).collect();
        let length = Duration::from_secs(seconds) / rounds as u32;
        let end = Instant::now() + length;
        let users = channels.into_iter().cycle().take(sessions);
        let pace = 5 * sessions as u64;
        let users: Vec<_> =
            users.map(|channel| user(sandbox, channel, random.fork(), end, pace)).collect();
        let confirmed = std::thread::scope(|scope| {
            let users = scope.spawn(|| runtime.block_on(join_all(users)).concat());
            if deadly {
                // No token has expired since the last rest. An issuer that has rotated a refresh
                // token which the daemon had no time to save would end the login through no fault.
                std::thread::sleep(length / 4);
                process::signal(sandbox.daemon_pid(), Signal::Kill);
                wait_until("a new daemon", || sandbox.run(&["mcp", "list"]).code == Some(0));
            }
            while Instant::now() < end {
                world.harm(&mut random);
                std::thread::sleep(Duration::from_millis(
                    random.u64(..length.as_millis() as u64 / 8),
                ));
            }
            users.join().unwrap()
        });

        let held = world.rest();
        let kib = resting_memory(sandbox.daemon_pid());
        world.audit(&confirmed);
        writes += confirmed.len();
        println!("round {round}: {} writes, {kib} KiB, {held:?}", confirmed.len());
        if !deadly {
            let (first, first_kib) = *baseline.get_or_insert((held, kib));
            assert!(kib <= first_kib + (16 << 10), "it has grown from {first_kib} KiB");
            // Pooled HTTP connections are closed a little later.
            wait_until(&format!("no more than {first:?}"), || {
                let now = world.holdings();
                now.descriptors <= first.descriptors + 16 && now.tasks <= first.tasks + 16
            });
        }
    }
    assert!(writes > 0);
}
