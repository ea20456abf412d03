//! Finding our processes in `/proc`, and signalling them without hitting a stranger.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use procfs::process::Process;
use rustix::process::{Pid, PidfdFlags, Signal};

/// The variable that every process of a tree inherits; see [`drover_domain::Custody`].
pub const MARK: &str = "DROVER_CUSTODY";

const SWEEP_ROUNDS: usize = 50;
const SWEEP_INTERVAL: Duration = Duration::from_millis(20);

fn processes() -> impl Iterator<Item = Process> {
    procfs::process::all_processes().into_iter().flatten().flatten()
}

/// Signals `pid` if `is_ours` holds for it. The pidfd is opened first: should the pid pass to
/// another process at any point, either the check fails or the signal goes nowhere.
fn signal_if(pid: i32, signal: Signal, is_ours: impl Fn(&Process) -> bool) -> Option<()> {
    let pidfd = rustix::process::pidfd_open(Pid::from_raw(pid)?, PidfdFlags::empty()).ok()?;
    Process::new(pid).ok().filter(is_ours)?;
    rustix::process::pidfd_send_signal(pidfd, signal).ok()
}

pub fn signal_descendants(signal: Signal) {
    let mut children: HashMap<i32, Vec<(i32, u64)>> = HashMap::new();
    for stat in processes().filter_map(|process| process.stat().ok()) {
        children.entry(stat.ppid).or_default().push((stat.pid, stat.starttime));
    }
    let mut parents = vec![rustix::process::getpid().as_raw_pid()];
    while let Some(parent) = parents.pop() {
        for (pid, started) in children.remove(&parent).unwrap_or_default() {
            signal_if(pid, signal, |found| found.stat().is_ok_and(|s| s.starttime == started));
            parents.push(pid);
        }
    }
}

/// Kills what is left of a tree whose supervisor died. The caller holds the lock that `mark` names.
pub fn sweep(mark: &Path) {
    let is_marked = |process: &Process| {
        let variables = process.environ().unwrap_or_default();
        variables.get(OsStr::new(MARK)).is_some_and(|value| value == mark)
    };
    for _ in 0..SWEEP_ROUNDS {
        let killed = processes()
            .filter(is_marked)
            .filter_map(|process| signal_if(process.pid, Signal::KILL, is_marked))
            .count();
        if killed == 0 {
            return;
        }
        std::thread::sleep(SWEEP_INTERVAL);
    }
}
