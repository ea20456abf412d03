//! ACP agents in the real bubblewrap. The agent first runs the test's lines of shell.

mod files;
mod git;
mod hiding;
mod network;
mod sessions;

use std::fmt::Write;
use std::process::Command;

use drover_testkit::Watched;
use serde_json::{Value, json};

use crate::rig::{Rig, scripted_agent};

pub struct Cell(Rig);

impl std::ops::Deref for Cell {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.0
    }
}

/// Its journal would hold the pids of another namespace, so it keeps none.
pub fn cast(rig: &Rig, harness: &str) {
    let (task, agent) = (rig.path("home/task"), scripted_agent());
    let text = format!(
        "#!/bin/sh\nbash {} >results 2>log </dev/null\nexec {}\n",
        task.display(),
        agent.display()
    );
    let program = rig.program("bin/tasked", &text);
    // An argument stays in view, also where the build lies in a folder that the sandbox makes private.
    rig.configure(
        json!({ "acp": { "agents": { harness: { "command": program, "args": [agent] } } } }),
    );
    rig.write("home/task", "");
}

impl Cell {
    fn new(sandbox: Value) -> Self {
        let rig = Rig::bare();
        cast(&rig, "scripted");
        let mut config = json!({});
        config["acp"]["sandbox"] = sandbox;
        rig.configure(config);
        Self(rig)
    }

    fn assign(&self, lines: &[&str]) {
        let mut task = String::new();
        for (index, line) in lines.iter().enumerate() {
            writeln!(task, "({line}\n) >&2 && echo {index}").unwrap();
        }
        self.write("home/task", task);
    }

    /// The lines that succeed in the agent of this turn, which works in `folder`.
    #[track_caller]
    fn successes<'a>(&self, turn: Command, folder: &str, lines: &[&'a str]) -> Vec<&'a str> {
        self.assign(lines);
        Watched::piped(turn).finish().ok();
        let results = self.read(&format!("{folder}/results"));
        results.lines().map(|it| lines[it.parse::<usize>().unwrap()]).collect()
    }

    /// Only `allowed` may succeed in the sandbox. `refused` must succeed without it, or they prove nothing.
    #[track_caller]
    fn holds(&self, flags: &[&str], folder: &str, allowed: &[&str], refused: &[&str]) {
        let cwd = self.path(folder).display().to_string();
        let turn = |flag| self.turn("hi", &[flags, &["--new", "--cwd", &cwd, flag]].concat());
        let log = || self.read(&format!("{folder}/log"));
        assert_eq!(
            self.successes(turn("--sandbox"), folder, &[allowed, refused].concat()),
            allowed,
            "{}",
            log()
        );
        assert_eq!(self.successes(turn("--no-sandbox"), folder, refused), refused, "{}", log());
    }

    #[track_caller]
    fn shell(&self, line: &str) -> String {
        let mut command = self.outside("sh");
        command.args(["-ec", line]);
        Watched::piped(command).finish().ok().stdout
    }
}
