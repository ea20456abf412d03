//! From `/task` to the agent's prompt, beside `git worktree add` and the set-up by hand.

use std::time::Instant;

use anyhow::{Result, ensure};
use drover_testkit::agent::{Step, script};
use serde_json::json;

use super::checkpoints::{git, repository};
use super::samples::Samples;
use super::stdout_of;
use crate::isolation::Scratch;
use crate::tools::Built;

/// Each with its count of files, and its set-up.
const PROJECTS: [(usize, &str); 4] = [(100, ""), (100, "sleep 1"), (5000, ""), (5000, "sleep 1")];

pub fn run(rounds: usize, built: &Built) -> Result<()> {
    println!("\n| Files | Set-up | By hand | `/task` to the agent's first word | Ratio | Goal |");
    println!("|---|---|---|---|---|---|");
    for (files, setup) in PROJECTS {
        let scratch = Scratch::with_path("/usr/bin:/bin".into())?;
        let repo = repository(&scratch, files, true)?;
        let config = json!({
            "acp": { "defaultAgent": "scripted", "cwd": repo.path(), "agents": { "scripted": { "command": built.scripted_agent } } },
            "projects": { "entries": { "bench": { "path": repo.path(), "setup": setup } } },
        });
        scratch.write(".drover/drover.json5", &config.to_string());
        let gateway = scratch.serve(scratch.command(&built.drover));
        let mut link = gateway.link();
        let [mut by_hand, mut task] = <[Samples; 2]>::default();
        for round in 0..=rounds {
            let folder = scratch.home().join(format!("by-hand-{round}"));
            let started = Instant::now();
            git(&scratch, repo.path(), &format!("worktree add -q {}", folder.display()))?;
            if !setup.is_empty() {
                let mut shell = scratch.command("sh");
                shell.args(["-c", setup]).current_dir(&folder);
                stdout_of(shell)?;
            }
            by_hand.push_if(round > 0, started.elapsed());

            let message = format!("/task {}", script(&[Step::say("prompted")]));
            let params = json!({ "sessionKey": "main", "message": message, "idempotencyKey": format!("task-{round}") });
            let started = Instant::now();
            link.call("chat.send", params);
            link.await_text(&format!("task-{round}"), "prompted");
            task.push_if(round > 0, started.elapsed());
            ensure!(link.reply(&format!("task-{round}")) == "prompted", "a task has failed");
            // Its first checkpoint must not run beside the next round.
            std::thread::sleep(std::time::Duration::from_secs(1));
        }
        let (setup, ratio) =
            (if setup.is_empty() { "None" } else { "1 s" }, task.median() / by_hand.median());
        println!("| {files} | {setup} | {by_hand} | {task} | {ratio:.2} | 1.5 |");
    }
    Ok(())
}
