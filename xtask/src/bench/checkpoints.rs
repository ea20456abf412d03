//! What checkpoints add to a warm turn, beside `git status` in the same repository.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use drover_testkit::GatewayClient;
use drover_testkit::agent::{Step, script};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::samples::Samples;
use super::stdout_of;
use crate::isolation::Scratch;
use crate::tools::Built;

const FILES: usize = 50_000;
const FILES_IN_A_FOLDER: usize = 20;
/// Git reads a file again and again while it is as young as the index, to the second.
const AGEING: Duration = Duration::from_secs(2);

pub fn run(rounds: usize, built: &Built) -> Result<()> {
    let scratch = Scratch::with_path("/usr/bin:/bin".into())?;
    scratch.configure_scripted(built);
    // Not in the scratch folder, which may lie in a checkout of this project.
    let (repo, plain, empty) = (scratch.repo(), TempDir::new()?, TempDir::new()?);
    let git = |line: &str| {
        let mut command = scratch.command("git");
        command.args([
            "-c",
            "user.name=Bench",
            "-c",
            "user.email=bench@localhost",
            "-c",
            "gc.auto=0",
        ]);
        command.args(line.split(' '));
        stdout_of(command)
    };
    fill(&repo).and(fill(plain.path()))?;
    std::thread::sleep(AGEING);
    git("add -A").and(git("commit -q -m files"))?;

    let gateway = scratch.serve(scratch.command(&built.drover));
    let mut link = gateway.link();
    turn(&mut link, empty.path(), "hello")?;
    turn(&mut link, plain.path(), "hello")?;
    let vaults = scratch.home().join(".drover/checkpoints");
    ensure!(!vaults.exists(), "a folder outside git got checkpoints");
    let (first, _) = turn(&mut link, &repo, "hello")?;

    let mut samples = <[Samples; 6]>::default();
    for round in 0..=rounds {
        let edit = script(&[Step::Shell(format!("echo {round} >>0/0/0.txt"))]);
        let started = Instant::now();
        git("status")?;
        samples[0].push_if(round > 0, started.elapsed());
        let turns = [
            (empty.path(), "hello", None),
            (plain.path(), "hello", None),
            (&repo, "hello", None),
            (plain.path(), &edit, None),
            (&repo, &edit, Some(1)),
        ];
        for ((folder, message, expected), samples) in turns.into_iter().zip(&mut samples[1..]) {
            let (time, changes) = turn(&mut link, folder, message)?;
            ensure!(
                changes["files"].as_u64() == expected && changes["error"].is_null(),
                "a wrong count: {changes}"
            );
            samples.push_if(round > 0, time);
        }
    }

    let [status, empty, plain, idle, plain_edit, edit] = &samples;
    println!(
        "\n| Warm turn in {FILES} files | Outside git | In git | Each of its two checkpoints | Against `git status` | Goal |"
    );
    println!("|---|---|---|---|---|---|");
    for (name, outside, inside) in
        [("Changes nothing", plain, idle), ("Edits a file", plain_edit, edit)]
    {
        let each = (inside.median() - outside.median()) / 2.0;
        let ratio = each / status.median();
        println!(
            "| {name} | {outside} | {inside} | {each:.1} ms | {ratio:.2} times | 1.5 or less |"
        );
    }
    println!("\n`git status` took {status}, and a turn in an empty folder outside git {empty}.");
    println!(
        "The first turn in the repository, which copies every file, took {:.1} s.",
        first.as_secs_f64()
    );
    Ok(())
}

/// Files of about 1 KiB, no two alike.
fn fill(root: &Path) -> Result<()> {
    for number in 0..FILES {
        let place = number / FILES_IN_A_FOLDER;
        let folder = root.join(format!("{}/{}", place / 50, place % 50));
        fs::create_dir_all(&folder)?;
        fs::write(
            folder.join(format!("{number}.txt")),
            format!("a line of file {number}\n").repeat(50),
        )?;
    }
    Ok(())
}

/// In the folder's own session. Returns its time, and what it changed.
fn turn(link: &mut GatewayClient, folder: &Path, message: &str) -> Result<(Duration, Value)> {
    let key = format!("agent:scripted:{}", folder.file_name().unwrap_or_default().display());
    let run = format!("run-{}", std::time::UNIX_EPOCH.elapsed()?.as_nanos());
    let params =
        json!({ "sessionKey": key, "cwd": folder, "message": message, "idempotencyKey": run });
    let started = Instant::now();
    let id = link.send("agent", params);
    let (_accepted, mut ended) = (link.payload(&id), link.payload(&id));
    let time = started.elapsed();
    ensure!(ended["status"] == "ok", "a turn failed: {ended}");
    Ok((time, ended["result"]["meta"]["changes"].take()))
}
