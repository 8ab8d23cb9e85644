//! How much memory and processor time process trees use.

use std::collections::HashMap;
use std::time::Duration;

use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System};

/// The resident bytes of each process and its descendants, or 0 for one that is gone. Blocks.
pub fn tree_memory(pids: &[u32]) -> Vec<u64> {
    tree_totals(pids, Process::memory)
}

/// The processor time that a process and its running descendants have used. Blocks.
pub fn tree_cpu_time(pid: u32) -> Duration {
    Duration::from_millis(tree_totals(&[pid], Process::accumulated_cpu_time)[0])
}

fn tree_totals(pids: &[u32], measure: fn(&Process) -> u64) -> Vec<u64> {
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
        let (mut sum, mut pending) = (0, vec![Pid::from_u32(*leader)]);
        while let Some(pid) = pending.pop() {
            sum += system.process(pid).map_or(0, measure);
            // Removing them ends the walk even where reused ids make a parent its own descendant.
            pending.extend(children.remove(&pid).unwrap_or_default());
        }
        sum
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
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_memory().with_cpu();
    system.refresh_processes_specifics(processes, true, wanted);
    Some(system)
}
