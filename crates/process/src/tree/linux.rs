//! The kernel hands a tree's orphans to its supervisor, so the tree is whatever descends from that.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::process::Command;

use procfs::process::Process;
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, WaitId, WaitIdOptions};

use super::MARK;

/// All that this process starts, and all that those start.
#[derive(Clone)]
pub struct Tree {
    root: Pid,
}

impl Tree {
    /// Call it before the child is started.
    pub fn adopt(_child: &mut Command) -> io::Result<Self> {
        let root = rustix::process::getpid();
        rustix::process::set_child_subreaper(Some(root))?;
        rustix::thread::set_name(crate::supervisor::NAME)?;
        Ok(Self { root })
    }

    #[expect(clippy::unused_self, reason = "elsewhere it has to search")]
    pub fn is_empty(&self) -> bool {
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        matches!(rustix::process::waitid(WaitId::All, peek), Err(Errno::CHILD))
    }

    pub fn signal(&self, signal: Signal) {
        let mut children: HashMap<i32, Vec<(i32, u64)>> = HashMap::new();
        for stat in processes().filter_map(|process| process.stat().ok()) {
            children.entry(stat.ppid).or_default().push((stat.pid, stat.starttime));
        }
        let mut parents = vec![self.root.as_raw_pid()];
        while let Some(parent) = parents.pop() {
            for (pid, started) in children.remove(&parent).unwrap_or_default() {
                signal_if(pid, signal, |found| found.stat().is_ok_and(|s| s.starttime == started));
                parents.push(pid);
            }
        }
    }
}

/// Returns how many there were.
pub fn kill_marked(mark: &Path) -> usize {
    let is_marked = |process: &Process| {
        let variables = process.environ().unwrap_or_default();
        variables.get(OsStr::new(MARK)).is_some_and(|value| value == mark)
    };
    processes()
        .filter(is_marked)
        .filter_map(|process| signal_if(process.pid, Signal::KILL, is_marked))
        .count()
}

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
