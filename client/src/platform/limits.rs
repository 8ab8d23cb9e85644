//! This process's umask, priority and resource limits, which its servers should get too.

use clarvis_proto::v1::SessionOptions;

/// Options with only those fields set.
#[cfg(unix)]
pub fn own() -> SessionOptions {
    use clarvis_proto::v1::ResourceLimit;
    use rustix::process::{Resource, getpriority_process, getrlimit};

    let resources = [
        ("as", Resource::As),
        ("core", Resource::Core),
        ("cpu", Resource::Cpu),
        ("data", Resource::Data),
        ("fsize", Resource::Fsize),
        ("memlock", Resource::Memlock),
        ("nofile", Resource::Nofile),
        ("nproc", Resource::Nproc),
        ("stack", Resource::Stack),
    ];
    let limits = resources.map(|(name, resource)| {
        let limit = getrlimit(resource);
        (name.to_owned(), ResourceLimit { soft: limit.current, hard: limit.maximum })
    });
    SessionOptions {
        umask: Some(umask()),
        nice: getpriority_process(None).ok(),
        limits: limits.into(),
        #[cfg(target_os = "linux")]
        cpus: cpus(),
        ..Default::default()
    }
}

#[cfg(not(unix))]
pub fn own() -> SessionOptions {
    SessionOptions::default()
}

/// The only way to read the umask is to set it, so that is done once, and with the strictest value.
#[cfg(unix)]
fn umask() -> u32 {
    use rustix::fs::Mode;

    static UMASK: std::sync::LazyLock<Mode> = std::sync::LazyLock::new(|| {
        let mask = rustix::process::umask(Mode::RWXG | Mode::RWXO);
        rustix::process::umask(mask);
        mask
    });
    #[allow(clippy::useless_conversion, reason = "a mode has 16 bits on macOS")]
    UMASK.bits().into()
}

#[cfg(target_os = "linux")]
fn cpus() -> Vec<u32> {
    use rustix::thread::{CpuSet, sched_getaffinity};

    let Ok(set) = sched_getaffinity(None) else { return Vec::new() };
    (0..CpuSet::MAX_CPU).filter(|cpu| set.is_set(*cpu)).map(|cpu| cpu as u32).collect()
}

/// Whether the daemon `pid` was started under restrictions that this process does not have, and that
/// it cannot lift: a lower priority, or a limit on CPU time that will one day kill it.
#[cfg(unix)]
pub fn is_more_restricted(pid: u32) -> bool {
    use rustix::process::{Pid, getpriority_process};

    let allowance = |pid: Option<Pid>| {
        let nice = getpriority_process(pid).ok()?.max(0);
        Some((-nice, cpu_time_limit(pid)?))
    };
    let daemon = Pid::from_raw(pid.cast_signed()).and_then(|pid| allowance(Some(pid)));
    daemon
        .zip(allowance(None))
        .is_some_and(|(theirs, ours)| theirs != ours && theirs.0 <= ours.0 && theirs.1 <= ours.1)
}

#[cfg(not(unix))]
pub fn is_more_restricted(_pid: u32) -> bool {
    false
}

#[cfg(target_os = "linux")]
fn cpu_time_limit(pid: Option<rustix::process::Pid>) -> Option<u64> {
    let (pid, mut limit) =
        (rustix::process::Pid::as_raw(pid), libc::rlimit64 { rlim_cur: 0, rlim_max: 0 });
    // SAFETY: without a new limit, this only writes to `limit`.
    let outcome = unsafe { libc::prlimit64(pid, libc::RLIMIT_CPU, std::ptr::null(), &mut limit) };
    (outcome == 0).then_some(limit.rlim_max)
}

/// Only Linux tells another process's limits.
#[cfg(all(unix, not(target_os = "linux")))]
fn cpu_time_limit(_pid: Option<rustix::process::Pid>) -> Option<u64> {
    Some(u64::MAX)
}
