//! From one message to a merged pull request: on a real Gitea with real agents, and against what stands
//! in for GitHub.

mod gitea;
mod github;
mod unattended;

use anyhow::Result;
use drover_testkit::Watched;

use super::Scenario;
use super::lab::Lab;
use super::platforms::Stage;
use crate::isolation::Scratch;
use crate::tools::{self, Peers};

pub(super) const WITH_AGENTS: [Scenario<Lab>; 9] = [
    Scenario {
        name: "Gitea: from a message to a merge, on Claude",
        run: |lab| gitea::whole_way(lab, "claude"),
    },
    Scenario {
        name: "Gitea: from a message to a merge, on Codex",
        run: |lab| gitea::whole_way(lab, "codex"),
    },
    Scenario { name: "Gitea: a race of Claude and Codex", run: gitea::race },
    Scenario {
        name: "unattended: a labelled issue, on Claude",
        run: |lab| unattended::labelled_issue(lab, "claude"),
    },
    Scenario {
        name: "unattended: a labelled issue, on Codex",
        run: |lab| unattended::labelled_issue(lab, "codex"),
    },
    Scenario {
        name: "unattended: a nightly job, on Claude",
        run: |lab| unattended::nightly_job(lab, "claude"),
    },
    Scenario {
        name: "unattended: a nightly job, on Codex",
        run: |lab| unattended::nightly_job(lab, "codex"),
    },
    Scenario { name: "unattended: an approval six hours later", run: unattended::late_approval },
    Scenario { name: "unattended: a pause at a budget", run: unattended::budget },
];

pub(super) const GITHUB: [Scenario<Stage>; 2] = [
    Scenario { name: "emulate's GitHub: open, describe and merge", run: github::emulated },
    Scenario { name: "GitHub's schema: our requests, and our fake's answers", run: github::schema },
];

pub fn peers() -> Result<Peers> {
    Peers::install("forges", &["emulate@0.12.2", "@octokit/openapi@24.0.0"])
}

pub fn install() -> Result<()> {
    let folder = tools::peers_folder()?.join("gitea");
    if !folder.join("bin/gitea").exists() {
        tools::install_from_conda(&folder, &["gitea=1.25"])?;
    }
    peers().map(drop)
}

#[track_caller]
fn shell(scratch: &Scratch, lines: &str) -> String {
    let mut shell = scratch.command("sh");
    shell.args(["-ec", lines]);
    Watched::piped(shell).finish().ok().stdout.trim_end().to_owned()
}
