//! The stdio bridge, beside rmcp-mux's.

use std::time::{Duration, Instant};

use clarvis_tests::{installed, wait_until};
use serde_json::json;

use super::{LARGE, bridge_to, direct, let_settings_age, sandbox};
use crate::echo;
use crate::host::Host;
use crate::measure::{MIB, median, memory, percentile, race};
use crate::report::{Figure, Goal, Report};

pub fn beside_mux(report: &mut Report) {
    let sandbox = sandbox();
    let socket = sandbox.path("mux.sock");
    let server = json!({"socket": socket, "cmd": echo::program(), "args": [echo::SWITCH], "max_active_clients": 64});
    let config = sandbox.write("mux.json", json!({"servers": {"echo": server}}).to_string());
    let mux = sandbox.command(installed::path("rmcp-mux/bin/rmcp-mux"));
    let _mux = mux.args(["--log-level", "error", "--config"]).arg(config).spawn();
    wait_until("rmcp-mux's socket", || socket.exists());
    let proxy = sandbox.command(installed::path("rmcp-mux/bin/rmcp-mux-proxy"));
    let mut hosts = [
        bridge_to(&sandbox, "echo"),
        Host::connect(proxy.arg("--socket").arg(socket)),
        direct(&sandbox),
    ];

    let_settings_age();
    let mut compare =
        |work: &str, goal, figure: fn(Duration) -> Figure, turn: &dyn Fn(&mut Host) -> Duration| {
            let [a, b, c] = &mut hosts;
            let [ours, mux, pipe] =
                race(9, [&mut || turn(a), &mut || turn(b), &mut || turn(c)]).map(figure);
            report.compare(work, ours, "rmcp-mux", mux, goal);
            report.compare(work, ours, "a direct pipe", pipe, Goal::None);
        };
    const CALLS: usize = 10_000;
    let rate = |time: Duration| Figure::Rate(CALLS as f64 / time.as_secs_f64());
    compare("Bridge, one call in flight", Goal::Beat(1.0), Figure::Time, &|host| {
        median(501, || host.echo(1, 1))
    });
    compare("Bridge, 32 calls in flight", Goal::Beat(2.0), rate, &|host| host.echo(CALLS, 32));
    for tool in ["text", "structured"] {
        let work = format!("Bridge, 8 MiB {tool} result");
        compare(&work, Goal::Beat(2.0), Figure::Time, &|host| host.bulk(tool, LARGE));
    }
    let private = Figure::Bytes(memory(hosts[0].pid(), "Anonymous"));
    report.limit(
        "Bridge process, private memory after that",
        private,
        Figure::Bytes(2 * MIB as u64),
    );
}

pub fn fairness(report: &mut Report) {
    let sandbox = sandbox();
    sandbox.add_server("other", echo::entry(json!({})));
    let (mut small, mut large) = (bridge_to(&sandbox, "echo"), bridge_to(&sandbox, "other"));
    small.echo(1, 1);
    large.bulk("structured", LARGE);
    let_settings_age();
    let end = Instant::now() + Duration::from_secs(4);
    let times = std::thread::scope(|scope| {
        let sampler = scope.spawn(|| {
            let mut times = Vec::new();
            while Instant::now() < end {
                times.push(small.echo(1, 1));
                // Calls in a tight loop would crowd into the gaps between stalls, and hide them.
                std::thread::sleep(Duration::from_millis(3));
            }
            times
        });
        while !sampler.is_finished() {
            large.bulk("structured", LARGE);
            large.bulk("text", LARGE);
        }
        sampler.join().unwrap()
    });
    let work = "Small call's p99 beside a stream of 8 MiB results";
    report.limit(work, percentile(times, 99), Duration::from_millis(10));
}
