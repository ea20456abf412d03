//! A real Slurm of two nodes on loopback. It has no authentication, so it is for our namespace only.

use std::path::{Path, PathBuf};
use std::process::Command;

use drover_testkit::Watched;

use crate::isolation::{Scratch, await_all, descendants};
use crate::tools;

const PROGRAMS: [&str; 4] =
    ["/usr/sbin/slurmctld", "/usr/sbin/slurmd", "/usr/bin/srun", "/usr/bin/squeue"];
const NODES: [&str; 2] = ["n1", "n2"];

/// Each node runs one job at a time.
pub struct Cluster<'a> {
    scratch: &'a Scratch,
    machines: Vec<(&'static str, Watched)>,
}

impl<'a> Cluster<'a> {
    pub fn start(scratch: &'a Scratch) -> Self {
        assert!(
            PROGRAMS.iter().all(|it| Path::new(it).exists()),
            "install the packages slurmctld, slurmd and slurm-client"
        );
        // Slurm resolves no address while 127.0.0.1 is the only one.
        tools::run(Command::new("ip").args(["address", "replace", "127.0.0.2/8", "dev", "lo"]))
            .unwrap();
        let folder = scratch.home().join("slurm");
        let folder = folder.display();
        let config = format!(
            "ClusterName=interop
             SlurmctldHost=localhost(127.0.0.1)
             SlurmUser=root
             AuthType=auth/none
             CredType=cred/none
             MpiDefault=none
             TaskPlugin=task/none
             ProctrackType=proctrack/linuxproc
             SlurmdParameters=config_overrides
             StateSaveLocation={folder}/state
             SlurmctldPidFile={folder}/controller.pid
             SlurmdSpoolDir={folder}/%n
             SlurmdPidFile={folder}/%n.pid
             NodeName=n[1-2] NodeHostname=localhost NodeAddr=127.0.0.1 Port=[17001-17002] CPUs=1
             PartitionName=all Nodes=ALL Default=YES
            "
        );
        scratch.write("slurm/slurm.conf", &config);
        let mut cluster = Self { scratch, machines: Vec::new() };
        cluster.boot("localhost", &["/usr/sbin/slurmctld", "-D"], "Running as primary controller");
        for node in NODES {
            cluster.boot(node, &["/usr/sbin/slurmd", "-D", "-N", node], "slurmd started on");
        }
        cluster
    }

    /// A machine has its own name and processes, all of which die with it.
    fn boot(&mut self, name: &'static str, daemon: &[&str], ready: &str) {
        let mut command = self.command("unshare");
        command.args(["--uts", "--pid", "--mount-proc", "--kill-child", "sh", "-c"]);
        command.args([r#"hostname "$0" && exec "$@""#, name]).args(daemon);
        let machine = Watched::piped(command);
        machine.expect_err(ready);
        self.machines.push((name, machine));
    }

    fn command(&self, program: &str) -> Command {
        let mut command = self.scratch.command(program);
        command.env("SLURM_CONF", self.config());
        command
    }

    pub fn config(&self) -> PathBuf {
        self.scratch.home().join("slurm/slurm.conf")
    }

    pub fn pending_jobs(&self) -> usize {
        let mut squeue = self.command("squeue");
        squeue.args(["--noheader", "--states=pending"]);
        Watched::piped(squeue).finish().ok().stdout.lines().count()
    }

    /// As by a cut in power: nothing on it gets to say a word.
    pub fn kill(&mut self, node: &str) {
        let at = self.machines.iter().position(|(name, _)| *name == node).unwrap();
        let processes = descendants(self.machines[at].1.pid());
        self.machines.remove(at);
        await_all(processes);
    }
}
