//! What the daemon costs while it waits.

use std::thread::sleep;
use std::time::Duration;

use clarvis_tests::{Sandbox, process};
use serde_json::json;

use super::LARGE;
use crate::echo;
use crate::measure::{MIB, command, has, memory, race, wakeups};
use crate::report::{Figure, Goal, Report};

/// By then the daemon has given back what it can.
const REST: Duration = Duration::from_secs(5);

pub fn daemon(report: &mut Report) {
    let sandbox = Sandbox::new();
    let call = |server: usize, tool: &str, argument: &str| {
        sandbox.clarvis(&["mcp", "call", &format!("s{server}.{tool}"), argument])
    };
    for server in 0..10 {
        let entry = echo::entry(json!({"shared": true, "env": {"NUMBER": server.to_string()}}));
        sandbox.add_server(&format!("s{server}"), entry);
    }
    for server in 0..10 {
        command(call(server, "echo", "text=hello"), has("hello"));
    }
    let daemon = sandbox.daemon_pid();
    assert!(process::tree(daemon).len() > 10);
    // Resident memory would also count pages of the program, which the kernel shares and reclaims.
    let private = || Figure::Bytes(memory(daemon, "Anonymous"));
    sleep(REST);
    let limit = Figure::Bytes(6 * MIB as u64);
    report.limit("Idle daemon with ten servers, private memory", private(), limit);
    // In between, the processor's caches go cold too.
    let after = |pause| {
        sleep(pause);
        command(call(0, "echo", "text=hello"), has("hello"))
    };
    let [rested, paused] = race(5, [&mut || after(REST), &mut || after(Duration::from_secs(1))]);
    report.compare("First CLI call after a rest", rested, "after a second", paused, Goal::None);

    std::thread::scope(|scope| {
        for (server, tool) in (0..8).zip(["text", "structured"].into_iter().cycle()) {
            let burst = move || {
                for _ in 0..4 {
                    let call = call(server, tool, &format!("bytes={LARGE}")).arg("--json");
                    command(call, |reply| echo::check_bulk(tool, LARGE, reply));
                }
            };
            scope.spawn(burst);
        }
    });
    sleep(Duration::from_secs(10));
    let work = "Daemon 10 s after a burst of 8 MiB results, private memory";
    report.limit(work, private(), Figure::Bytes(25 * MIB as u64));

    // By then the runtime's spare threads have timed out and gone.
    sleep(Duration::from_secs(3));
    let woken = Figure::Count(wakeups(daemon, Duration::from_secs(5)));
    report.limit("Idle daemon, wake-ups in 5 s", woken, Figure::Count(0));
}
