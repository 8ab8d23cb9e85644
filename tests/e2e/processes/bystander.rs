//! A host that has no part in the soak's trouble, and times its calls.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use clarvis_tests::{Cmd, DEADLINE, Sandbox, binary};
use serde_json::{Value, json};

/// How long a call took through the bridge, and how long the next took on a server's own pipe,
/// which shows what the machine's load alone adds.
pub struct Latency {
    pub bridged: Duration,
    pub direct: Duration,
}

/// The usual test host polls for output, which would round each time up to the next poll.
struct TimingHost {
    child: Child,
    /// Each line, with the time of its arrival.
    lines: Receiver<(Instant, String)>,
    calls: u64,
}

impl TimingHost {
    fn start(command: Cmd) -> Self {
        let mut command = command.into_std();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        let (output, (sender, lines)) = (child.stdout.take().unwrap(), mpsc::channel());
        std::thread::spawn(move || {
            let mut lines = BufReader::new(output).lines().map_while(Result::ok);
            lines.try_for_each(|line| sender.send((Instant::now(), line)))
        });
        let mut host = Self { child, lines, calls: 0 };
        let info = json!({"name": "bystander", "version": "1"});
        let hello =
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info});
        host.request("initialize", hello);
        host.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        host.count();
        host
    }

    fn send(&mut self, message: &Value) {
        self.child.stdin.as_mut().unwrap().write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    fn request(&mut self, method: &str, params: Value) -> (Duration, Value) {
        let began = Instant::now();
        self.send(&json!({"jsonrpc": "2.0", "id": self.calls, "method": method, "params": params}));
        loop {
            let (arrived, line) = self.lines.recv_timeout(DEADLINE).expect("a reply");
            let message: Value = serde_json::from_str(&line).unwrap();
            if message["id"] == self.calls {
                return (arrived - began, message);
            }
        }
    }

    /// Calls a tool that counts its calls, and so shows a restart of the server.
    fn count(&mut self) -> Duration {
        self.calls += 1;
        let (time, reply) = self.request("tools/call", json!({"name": "count", "arguments": {}}));
        assert_eq!(reply["result"]["content"][0]["text"], self.calls.to_string(), "{reply}");
        time
    }
}

impl Drop for TimingHost {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Calls a server of its own until `done`. `ready` is dropped once that server runs.
pub fn run(sandbox: &Sandbox, ready: Sender<()>, done: &AtomicBool) -> Vec<Latency> {
    let serve = crate::host::serve(sandbox, &["bystander"]).cwd(sandbox.new_workspace("calm"));
    let mut hosts = [serve, sandbox.command(binary("fixture"))].map(TimingHost::start);
    drop(ready);
    let mut latencies = Vec::new();
    while !done.load(Relaxed) {
        let [bridged, direct] = hosts.each_mut().map(|host| {
            std::thread::sleep(Duration::from_millis(5));
            host.count()
        });
        latencies.push(Latency { bridged, direct });
    }
    latencies
}

/// The median, the 90th and the 99th percentile.
pub fn percentiles(times: impl Iterator<Item = Duration>) -> [Duration; 3] {
    let mut times: Vec<_> = times.collect();
    times.sort();
    [50, 90, 99].map(|percent| times[times.len() * percent / 100])
}
