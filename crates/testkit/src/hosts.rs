//! The processes in which a gateway's agents outlive it.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::process::{Pid, Signal, kill_process};

use crate::{await_exit, is_alive};

/// The live hosts of this state folder, the oldest first. Each has its own folder as its mark.
pub fn hosts_of(state: &Path) -> Vec<i32> {
    let mark = [b"DROVER_CUSTODY=", state.join("hosts/").as_os_str().as_bytes()].concat();
    let is_host = |pid: &i32| {
        let read = |name| std::fs::read(format!("/proc/{pid}/{name}")).unwrap_or_default();
        read("cmdline").starts_with(b"agent-host\0")
            && read("environ").split(|it| *it == 0).any(|it| it.starts_with(&mark))
    };
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    let pids = processes.filter_map(|it| it.file_name().to_str()?.parse().ok());
    pids.filter(is_host).filter(|pid| is_alive(*pid)).collect()
}

/// Their supervisors then end the agents.
pub fn kill_hosts(state: &Path) {
    let hosts = hosts_of(state);
    for pid in &hosts {
        signal(*pid, Signal::KILL);
    }
    hosts.into_iter().for_each(await_exit);
}

/// The process may have ended already.
pub fn signal(pid: i32, signal: Signal) {
    let _ = kill_process(Pid::from_raw(pid).unwrap(), signal);
}
