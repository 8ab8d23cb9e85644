//! Marks a server's process tree on Linux, so that a helper is found after it has left the server's
//! process group and session, and has lost its parent.
//!
//! The mark is a number in the soft `RLIMIT_LOCKS`. Linux has not enforced that limit since 2.4.25,
//! and every descendant inherits it. Unlike an environment variable, it survives `env -i`, and the
//! server's environment stays as its caller had it.

use std::{fs, ptr};

use rustix::process::{Pid, Resource, Rlimit, getrlimit, setrlimit};

/// Marks this process. It does nothing under a hard limit that is lower than `mark`.
pub fn set(mark: u64) {
    let limit = getrlimit(Resource::Locks);
    let _ = setrlimit(Resource::Locks, Rlimit { current: Some(mark), ..limit });
}

/// Takes this process out of the tree that started it.
pub fn clear() {
    let limit = getrlimit(Resource::Locks);
    let _ = setrlimit(Resource::Locks, Rlimit { current: limit.maximum, ..limit });
}

/// A running process, with what tells its tree.
pub struct Member {
    pub pid: Pid,
    pub session: i32,
    pub mark: u64,
}

/// The user's processes that `is_wanted` picks, without zombies. Blocks.
pub fn find(is_wanted: impl Fn(&Member) -> bool) -> Vec<Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
    pids.filter_map(member).filter(is_wanted).map(|member| member.pid).filter(is_running).collect()
}

fn member(pid: Pid) -> Option<Member> {
    let mut limit = libc::rlimit64 { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: without a new limit, `prlimit64` only writes to `limit`. `getsid` takes no pointer.
    let (outcome, session) = unsafe {
        let outcome =
            libc::prlimit64(pid.as_raw_pid(), libc::RLIMIT_LOCKS, ptr::null(), &mut limit);
        (outcome, libc::getsid(pid.as_raw_pid()))
    };
    (outcome == 0).then_some(Member { pid, session, mark: limit.rlim_cur })
}

fn is_running(pid: &Pid) -> bool {
    let stat = fs::read(format!("/proc/{}/stat", pid.as_raw_pid())).unwrap_or_default();
    // The state follows the name, which is in parentheses and may hold any byte.
    let state = stat.iter().rposition(|byte| *byte == b')').and_then(|end| stat.get(end + 2));
    state.is_some_and(|state| !b"ZX".contains(state))
}
