//! Timing contenders in turn, and reading what a process costs.

use std::fs;
use std::io::Read;
use std::process::Stdio;
use std::time::{Duration, Instant};

use clarvis_tests::Cmd;

pub const MIB: usize = 1 << 20;

/// The median time of each contender. They take turns in a shuffled order, so that a change in the
/// machine's load meets all alike. A first turn warms each up and does not count.
pub fn race<const N: usize>(
    rounds: usize,
    contenders: [&mut dyn FnMut() -> Duration; N],
) -> [Duration; N] {
    let mut samples = [const { Vec::new() }; N];
    let mut order: [usize; N] = std::array::from_fn(|index| index);
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..=rounds {
        random.shuffle(&mut order);
        for index in order {
            let time = contenders[index]();
            samples[index].extend((round > 0).then_some(time));
        }
    }
    samples.map(|samples| percentile(samples, 50))
}

/// The median of several runs in a row: one turn for a contender that is quick.
pub fn median(runs: usize, mut run: impl FnMut() -> Duration) -> Duration {
    percentile((0..runs).map(|_| run()).collect(), 50)
}

pub fn percentile(mut samples: Vec<Duration>, percent: usize) -> Duration {
    samples.sort();
    samples[samples.len() * percent / 100]
}

pub fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

/// Times a command from spawn to exit with its stdout on a pipe, and then checks that output.
pub fn command(command: Cmd, check: impl FnOnce(&[u8])) -> Duration {
    thread_local! {
        /// Reused, so that faulting in fresh pages is not charged to the command.
        static OUTPUT: std::cell::RefCell<Vec<u8>> = const { std::cell::RefCell::new(Vec::new()) };
    }
    let mut command = command.into_std();
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    OUTPUT.with_borrow_mut(|output| {
        output.clear();
        let time = timed(|| {
            let mut child = command.spawn().unwrap();
            child.stdout.take().unwrap().read_to_end(output).unwrap();
            let ended = child.wait_with_output().unwrap();
            assert!(ended.status.success(), "{ended:?} from {command:?}");
        });
        check(output);
        time
    })
}

/// A check that the output has this text.
pub fn has(text: &str) -> impl FnOnce(&[u8]) {
    move |output| {
        let found = memchr::memmem::find(output, text.as_bytes()).is_some();
        assert!(found, "no `{text}` in: {:.500}", String::from_utf8_lossy(output));
    }
}

/// The cost of starting a process that does nothing.
pub fn run_true() -> Duration {
    command(Cmd::new("/bin/true"), |_| ())
}

pub fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

fn field(text: &str, name: &str) -> u64 {
    let line = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    line.and_then(|line| line.split_whitespace().next()?.parse().ok()).unwrap_or(0)
}

/// A total of `smaps_rollup`, such as `Rss`, `Pss` or `Anonymous`, in bytes.
pub fn memory(pid: u32, kind: &str) -> u64 {
    field(&fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).unwrap(), kind) * 1024
}

/// How often the process's threads run during `period`.
pub fn wakeups(pid: u32, period: Duration) -> u64 {
    let switches = || -> u64 {
        let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
        let statuses =
            threads.filter_map(|thread| fs::read_to_string(thread.path().join("status")).ok());
        let kinds = ["voluntary_ctxt_switches", "nonvoluntary_ctxt_switches"];
        statuses.flat_map(|status| kinds.map(|kind| field(&status, kind))).sum()
    };
    let before = switches();
    std::thread::sleep(period);
    switches().abs_diff(before)
}
