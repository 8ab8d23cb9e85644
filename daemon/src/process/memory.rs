//! How much memory process trees use.

use std::collections::HashMap;

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

/// The resident bytes of each process and its descendants, or 0 for one that is gone. Blocks.
pub fn tree_memory(pids: &[u32]) -> Vec<u64> {
    let Some(system) = pids.first().and_then(|_| survey(ProcessesToUpdate::All)) else {
        return vec![0; pids.len()];
    };
    let mut children: HashMap<Pid, Vec<Pid>> = HashMap::new();
    for (pid, process) in system.processes() {
        if let Some(parent) = process.parent() {
            children.entry(parent).or_default().push(*pid);
        }
    }
    let mut total = |leader: &u32| {
        let (mut bytes, mut pending) = (0, vec![Pid::from_u32(*leader)]);
        while let Some(pid) = pending.pop() {
            bytes += system.process(pid).map_or(0, sysinfo::Process::memory);
            // Removing them ends the walk even where reused ids make a parent its own descendant.
            pending.extend(children.remove(&pid).unwrap_or_default());
        }
        bytes
    };
    pids.iter().map(&mut total).collect()
}

/// The resident bytes of the daemon alone. Blocks.
pub fn own_memory() -> u64 {
    let pid = Pid::from_u32(std::process::id());
    let system = survey(ProcessesToUpdate::Some(&[pid]));
    system.and_then(|system| Some(system.process(pid)?.memory())).unwrap_or(0)
}

fn survey(processes: ProcessesToUpdate<'_>) -> Option<System> {
    let mut system = System::new().ok()?;
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_memory();
    system.refresh_processes_specifics(processes, true, wanted);
    Some(system)
}
