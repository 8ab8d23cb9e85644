//! Many sessions at once, while servers, clients, settings, tokens and the daemon fail. A
//! bystander in another workspace makes calls throughout, and none of those may fail.
//!
//! It takes seconds by default. `CLARVIS_SOAK_SECONDS=1200` runs it that long with 200 sessions,
//! and `CLARVIS_SOAK_SEED` picks other operations; the scheduler still decides their order.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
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

use crate::bystander::{self, percentiles};
use crate::host::{Era, Host};

const STDIO: [&str; 4] = ["shared-old", "shared-new", "private", "project"];
const SERVERS: [&str; 5] = ["shared-old", "shared-new", "private", "project", "remote"];

/// At most one write in this many may fail while the daemon itself is left alone.
const WRITES_PER_FAILURE: usize = 10;
/// Only the long run checks the bystander's latency, since that needs a quiet machine.
const MAX_BYSTANDER_P99: Duration = Duration::from_millis(20);
const MAX_PEAK_KIB: u64 = 512 << 10;
/// How much private memory at rest may grow over the second half.
const MAX_GROWTH_KIB: u64 = 4 << 10;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().expect(name))
}

#[derive(Clone, Copy, Debug)]
struct Resources {
    descriptors: usize,
    tasks: u64,
}

struct Soak {
    sandbox: Sandbox,
    remote: Remote,
    issuer: Issuer,
}

impl Soak {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        sandbox.add_fixture("shared-old", &["--protocol", "2025-06-18"], json!({"shared": true}));
        sandbox.add_fixture("shared-new", &["--noise"], json!({"shared": true}));
        sandbox.add_fixture("private", &["--stderr-bytes", "4096"], json!({}));
        sandbox.add_fixture("bystander", &[], json!({}));
        sandbox.add_fixture("flooding", &["--tool", "flood", "--list-loop"], json!({}));
        sandbox.add_fixture("hanging", &[], json!({"tool_timeout_sec": 1}));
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

    /// Does one kind of harm to something other than the daemon. A host that it returns is to be
    /// kept for the rest of the round.
    fn harm(&self, kind: usize, random: &mut Rng) -> Option<Host> {
        let sandbox = &self.sandbox;
        let server = random.choice(STDIO).unwrap();
        // From the daemon's own tree, since an old pid may belong to a stranger by now.
        let victim = || {
            let tree = process::tree(sandbox.daemon_pid());
            sandbox.journal(server).starts().into_iter().rfind(|pid| tree.contains(pid))
        };
        match kind % 11 {
            0 => drop(victim().map(|pid| process::signal(pid, Signal::Kill))),
            1 => {
                let pid = victim()?;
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
            6 => self.remote.cut_streams(),
            7 => {
                // An editor that saves in place leaves the file empty, and then half written.
                let path = sandbox.home().join("settings.json");
                let text = std::fs::read(&path).unwrap();
                let mut file = std::fs::File::create(path).unwrap();
                for half in text.chunks(text.len().div_ceil(2)) {
                    std::thread::sleep(Duration::from_millis(random.u64(..10)));
                    std::io::Write::write_all(&mut file, half).unwrap();
                }
            }
            8 => {
                let flood = r#"{"bytes": 8000000, "lines": 50000}"#;
                assert_eq!(sandbox.call("flooding.flood", &["--args", flood]).text(), "flooded");
            }
            9 => {
                let mut host = Host::start(sandbox, Era::Handshake, &["hanging"]);
                // Its one-second timeout may pass on a loaded machine, and then nothing hangs.
                let pid = host.request("tools/call", json!({"name": "pid"}));
                process::signal(
                    pid["result"]["content"][0]["text"].as_str()?.parse().ok()?,
                    Signal::Stop,
                );
                host.send("tools/call", json!({"name": "pid"}));
                return Some(host);
            }
            _ => {
                let mut host = Host::start(sandbox, Era::Handshake, &["shared-old"]);
                for _ in 0..8 {
                    let slow = json!({"steps": 100, "ms": 2, "text": "p".repeat(10_000)});
                    host.send("tools/call", json!({"name": "progress", "arguments": slow, "_meta": {"progressToken": 1}}));
                    host.send(
                        "tools/call",
                        json!({"name": "text", "arguments": {"bytes": 1 << 20}}),
                    );
                }
                process::signal(host.bridge.pid(), Signal::Stop);
                return Some(host);
            }
        }
        None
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
    fn settle(&self, runtime: &tokio::runtime::Runtime) -> Resources {
        let sandbox = &self.sandbox;
        for server in SERVERS {
            wait_until(server, || {
                let output = sandbox.call(&format!("{server}.echo"), &["text=well"]);
                assert_ne!(output.code, Some(4), "a login or an approval is lost\n{output}");
                output.stdout == "well\n"
            });
        }
        // These sessions name no umask, so they have shared processes apart from the commands'.
        runtime.block_on(async {
            let session = sandbox.session().await;
            for echo in STDIO.map(|server| format!("{server}.echo")) {
                let answered = async {
                    while session.call(&echo, json!({"text": "well"})).await.is_err() {
                        sleep(Duration::from_millis(50)).await;
                    }
                };
                clarvis_tests::within(&echo, answered).await;
            }
        });
        let daemon = sandbox.daemon_pid();
        wait_until("the end of all but the shared servers", || {
            let status = sandbox.daemon_status().unwrap();
            let mut running = process::working_in(&sandbox.workspace());
            running.retain(|&pid| pid != daemon);
            let listed = status["processes"].as_array().unwrap();
            listed.iter().all(|process| process["shared"] == true)
                && listed.len() <= 6
                && running.len() == listed.len()
        });
        self.resources()
    }

    fn resources(&self) -> Resources {
        let (daemon, status) = (self.sandbox.daemon_pid(), self.sandbox.daemon_status().unwrap());
        Resources {
            descriptors: process::open_files(daemon),
            tasks: status["tasks"].as_u64().unwrap(),
        }
    }
}

/// One field of a file under `/proc`, in KiB. Other systems report resident memory instead.
fn memory(daemon: u32, file: &str, fields: &[&str]) -> u64 {
    let Ok(text) = std::fs::read_to_string(format!("/proc/{daemon}/{file}")) else {
        return process::memory(daemon) >> 10;
    };
    let lines = text.lines().filter_map(|line| line.split_once(':'));
    let values = lines.filter(|(name, _)| fields.contains(name)).map(|(_, value)| value);
    values.map(|value| value.trim_end_matches("kB").trim().parse::<u64>().unwrap()).sum()
}

fn private_memory(daemon: u32) -> u64 {
    memory(daemon, "smaps_rollup", &["Anonymous", "Swap"])
}

/// The least private memory over a time in which the daemon is left to return its free heap.
fn resting_memory(daemon: u32) -> u64 {
    let samples = (0..25).map(|_| {
        std::thread::sleep(Duration::from_millis(200));
        private_memory(daemon)
    });
    samples.min().unwrap()
}

fn forget(journal: &Journal) {
    std::fs::write(journal.path(), "").unwrap();
}

/// The ordinary writes of one round.
#[derive(Default)]
struct Writes {
    tried: usize,
    /// The token of each one that its server confirmed.
    confirmed: Vec<String>,
}

async fn operate(session: &Session, random: &mut Rng, writes: &mut Writes) -> Result<(), Problem> {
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
            writes.tried += 1;
            start("count", json!({"token": token})).await.result().await?;
            writes.confirmed.push(token);
        }
        _ => {
            let arguments = json!({"ms": random.u8(..20), "text": token});
            let result = start("sleep", arguments).await.result().await?;
            assert_eq!(result["content"][0]["text"], token, "another caller's reply");
        }
    }
    Ok(())
}

/// Opens one session after another until `end`.
async fn user(
    sandbox: &Sandbox,
    channel: Channel,
    mut random: Rng,
    end: Instant,
    pace: u64,
) -> Writes {
    use ProblemKind::{NeedsLogin, OutcomeUnknown, TimedOut, Unreachable, Unspecified};
    let mut writes = Writes::default();
    while Instant::now() < end {
        sleep(Duration::from_millis(random.u64(..pace))).await;
        let Ok(session) = Session::open(channel.clone(), sandbox.options()).await else { continue };
        for _ in 0..random.u8(1..40) {
            match operate(&session, &mut random, &mut writes).await {
                Ok(()) => {}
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
    writes
}

#[test]
fn nothing_is_misdelivered_repeated_lost_or_leaked() {
    let long = setting("CLARVIS_SOAK_SECONDS");
    let (seconds, sessions) = long.map_or((8, 20), |seconds| (seconds, 200));
    let rounds = (seconds / 20).max(4);
    let mut random = Rng::with_seed(setting("CLARVIS_SOAK_SEED").unwrap_or(1));
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let soak = Soak::new();
    let sandbox = &soak.sandbox;

    let (mut baseline, mut resting, mut latencies) = (None, Vec::new(), Vec::new());
    let (mut tried, mut failed, mut harms) = (0, 0, 0..);
    for round in 0..rounds {
        // The daemon is killed or stopped in the first rounds only, so the rest can show a leak.
        let ends_daemon = round < (rounds / 4).max(2);
        let channels: Vec<_> = (0..4).map(|_| runtime.block_on(sandbox.channel())).collect();
        let length = Duration::from_secs(seconds) / rounds as u32;
        let done = AtomicBool::new(false);
        let (confirmed, tried_now) = std::thread::scope(|scope| {
            let (ready, is_ready) = std::sync::mpsc::channel();
            let bystander =
                (!ends_daemon).then(|| scope.spawn(|| bystander::run(sandbox, ready, &done)));
            let _ = bystander.as_ref().map(|_| is_ready.recv());
            let _done = SetOnDrop(&done);

            let (end, pace) = (Instant::now() + length, 5 * sessions as u64);
            let users = channels.into_iter().cycle().take(sessions);
            let users: Vec<_> =
                users.map(|channel| user(sandbox, channel, random.fork(), end, pace)).collect();
            let users = scope.spawn(|| runtime.block_on(join_all(users)));
            if ends_daemon {
                // No token has expired since the last round. An issuer that has rotated a refresh
                // token which the daemon had no time to save would end the login through no fault.
                std::thread::sleep(length / 4);
                let daemon = sandbox.daemon_pid();
                match round % 2 {
                    0 => drop(process::signal(daemon, Signal::Kill)),
                    _ => drop(sandbox.run(&["daemon", "stop", "--force"]).success()),
                }
                process::wait_gone(daemon);
                wait_until("a new daemon", || sandbox.run(&["mcp", "list"]).code == Some(0));
            }
            // However slow the machine is, two rounds go through every kind of harm.
            let (mut hosts, mut count) = (Vec::new(), 0);
            while Instant::now() < end || (count < 6 && !ends_daemon) {
                hosts.extend(soak.harm(harms.next().unwrap(), &mut random));
                count += 1;
                let pause = random.u64(..length.as_millis() as u64 / 8);
                std::thread::sleep(Duration::from_millis(pause));
            }
            let writes = users.join().unwrap();
            done.store(true, Relaxed);
            latencies.extend(bystander.into_iter().flat_map(|thread| thread.join().unwrap()));
            let tried: usize = writes.iter().map(|writes| writes.tried).sum();
            (writes.into_iter().flat_map(|writes| writes.confirmed).collect::<Vec<_>>(), tried)
        });

        let held = soak.settle(&runtime);
        soak.audit(&confirmed);
        println!("round {round}: {} of {tried_now} writes, {held:?}", confirmed.len());
        if !ends_daemon {
            (tried, failed) = (tried + tried_now, failed + tried_now - confirmed.len());
            let first = *baseline.get_or_insert(held);
            // Pooled HTTP connections are closed a little later.
            wait_until(&format!("no more than {first:?}"), || {
                let now = soak.resources();
                now.descriptors <= first.descriptors + 16 && now.tasks <= first.tasks + 16
            });
        }
        if long.is_some() && round >= rounds / 2 {
            resting.push(resting_memory(sandbox.daemon_pid()));
        }
    }

    let bridged @ [.., p99] = percentiles(latencies.iter().map(|latency| latency.bridged));
    let direct = percentiles(latencies.iter().map(|latency| latency.direct));
    let peak = memory(sandbox.daemon_pid(), "status", &["VmHWM"]);
    println!("{failed} of {tried} writes failed; a bystander made {} calls", latencies.len());
    println!("its p50, p90 and p99: {bridged:.1?}, and on a direct pipe {direct:.1?}");
    println!("peak {peak} KiB; private memory at rest over the second half, KiB: {resting:?}");
    assert!(
        tried > 0 && failed <= tried.div_ceil(WRITES_PER_FAILURE),
        "{failed} of {tried} writes failed"
    );
    assert!(peak <= MAX_PEAK_KIB, "a peak of {peak} KiB");
    if long.is_some() {
        assert!(p99 <= MAX_BYSTANDER_P99, "{p99:?}");
        assert!(resting.iter().all(|kib| *kib <= resting[0] + MAX_GROWTH_KIB), "{resting:?}");
    }
}

/// Ends the bystander also when the test fails.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}
