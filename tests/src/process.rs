//! Looking at and signalling the processes that a test started.

use std::path::Path;

pub use sysinfo::Signal;
use sysinfo::{
    Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind,
};

use crate::wait_until;

fn read(which: ProcessesToUpdate<'_>, details: ProcessRefreshKind) -> System {
    let mut system = System::new().expect("a view of the processes");
    system.refresh_processes_specifics(which, true, details.without_tasks());
    system
}

/// A zombie does not count: in a container, nothing may ever reap an orphan.
fn is_live(process: &&Process) -> bool {
    !matches!(process.status(), ProcessStatus::Zombie | ProcessStatus::Dead)
}

fn inspect<T>(pid: u32, look: impl FnOnce(&Process) -> T) -> Option<T> {
    let pid = Pid::from_u32(pid);
    let details = ProcessRefreshKind::nothing().with_memory().with_cmd(UpdateKind::Always);
    read(ProcessesToUpdate::Some(&[pid]), details).process(pid).filter(is_live).map(look)
}

pub fn is_alive(pid: u32) -> bool {
    inspect(pid, |_| ()).is_some()
}

#[track_caller]
pub fn wait_gone(pid: u32) {
    wait_until(&format!("the end of process {pid}"), || !is_alive(pid));
}

/// Signals one process. Windows knows only `Signal::Kill`. Returns false when it is gone.
pub fn signal(pid: u32, signal: Signal) -> bool {
    inspect(pid, |process| process.kill_with(signal)).flatten().unwrap_or(false)
}

/// Resident memory, in bytes.
#[track_caller]
pub fn memory(pid: u32) -> u64 {
    inspect(pid, Process::memory).expect("a live process")
}

#[track_caller]
pub fn open_files(pid: u32) -> usize {
    inspect(pid, Process::open_files).flatten().expect("a live process")
}

pub(crate) fn command_line(pid: u32) -> String {
    inspect(pid, |process| format!("{pid}: {:?}", process.cmd())).unwrap_or_default()
}

/// `root` and its live descendants.
pub fn tree(root: u32) -> Vec<u32> {
    let system = read(ProcessesToUpdate::All, ProcessRefreshKind::nothing());
    let mut found = vec![Pid::from_u32(root)];
    let mut next = 0;
    while let Some(&parent) = found.get(next) {
        let children = system.processes().values().filter(is_live).filter(|process| {
            // Windows keeps a dead parent's id, which may be reused and close a cycle.
            process.parent() == Some(parent) && !found.contains(&process.pid())
        });
        found.extend(children.map(Process::pid).collect::<Vec<_>>());
        next += 1;
    }
    found.into_iter().map(Pid::as_u32).collect()
}

/// The live processes whose working directory is in `scratch`, a directory that a test made.
pub fn working_in(scratch: &Path) -> Vec<u32> {
    let details = ProcessRefreshKind::nothing().with_cwd(UpdateKind::Always);
    let system = read(ProcessesToUpdate::All, details);
    let live = system.processes().values().filter(is_live);
    live.filter(|process| process.cwd().is_some_and(|cwd| cwd.starts_with(scratch)))
        .map(|process| process.pid().as_u32())
        .collect()
}
