use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use drover_testkit::model::{Reply, ScriptedModel};
use drover_testkit::{Finished, Watched};

use super::agents::Agent;
use crate::isolation::{Scratch, descendants};
use crate::tools::Peers;

/// One agent's world: a home that holds no Drover config, a repository and a model.
pub struct Lab {
    pub agent: &'static Agent,
    pub model: ScriptedModel,
    pub scratch: Scratch,
    drover: PathBuf,
}

impl Lab {
    pub fn new(agent: &'static Agent, peers: &Peers, drover: PathBuf) -> Result<Self> {
        let lab =
            Self { agent, model: ScriptedModel::start(), scratch: Scratch::new(peers)?, drover };
        lab.scratch.write(agent.settings.0, &lab.settings());
        Ok(lab)
    }

    pub fn settings(&self) -> String {
        self.agent.settings.1.replace("$URL", self.model.url())
    }

    pub fn drover(&self, args: &[&str]) -> Command {
        let mut command = self.program(&self.drover);
        command.args(args);
        command
    }

    /// With the variables that point the agent at the model.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.scratch.command(program);
        command.envs(
            self.agent
                .env
                .iter()
                .map(|(name, value)| (name, value.replace("$URL", self.model.url()))),
        );
        command
    }

    pub fn turn(&self, reply: Reply, flags: &[&str]) -> Command {
        let mut command =
            self.drover(&["agent", "--agent", self.agent.id, "-m", &self.model.cue(reply)]);
        command.args(flags);
        command
    }

    pub fn run(&self, reply: Reply, flags: &[&str]) -> Finished {
        Watched::piped(self.turn(reply, flags)).finish()
    }

    pub fn write_to(&self, file: &Path) -> Reply {
        let (name, arguments) = (self.agent.write)(file.to_str().unwrap());
        Reply::Tool { name: name.to_owned(), arguments }
    }

    pub fn shell(&self, command: &str) -> Reply {
        let (name, arguments) = (self.agent.shell)(command);
        Reply::Tool { name: name.to_owned(), arguments }
    }

    pub fn processes() -> Vec<procfs::process::Process> {
        descendants(rustix::process::getpid().as_raw_pid())
    }

    pub fn assert_no_process_is_left() {
        let left: Vec<_> =
            Self::processes().iter().filter_map(|process| process.cmdline().ok()).collect();
        assert!(left.is_empty(), "left running: {left:?}");
    }
}
