//! What checkpoints add to a warm turn, beside `git status` in the same repository.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use drover_testkit::GatewayClient;
use drover_testkit::agent::{Step, script};
use procfs::process::Process;
use serde_json::json;
use tempfile::TempDir;

use super::samples::Samples;
use super::stdout_of;
use crate::isolation::Scratch;
use crate::tools::Built;

const FILES: usize = 50_000;
const SCALED: usize = 80_000;
const FIRST_TURNS: usize = 5;
/// A snapshot that no reply waits for ends within this.
const REST: Duration = Duration::from_millis(300);
const FILES_IN_A_FOLDER: usize = 20;
/// Git reads a file again and again while it is as young as the index, to the second.
const AGEING: Duration = Duration::from_secs(2);

pub fn run(rounds: usize, built: &Built) -> Result<()> {
    let scratch = Scratch::with_path("/usr/bin:/bin".into())?;
    scratch.configure_scripted(built);
    let gateway = scratch.serve(scratch.command(&built.drover));
    let mut link = gateway.link();
    // Not in the scratch folder, which may lie in a checkout of this project.
    let plain = TempDir::new()?;
    fill(plain.path(), FILES)?;
    turn(&mut link, plain.path(), "hello", None)?;
    let repos = scratch.home().join(".drover/checkpoints");
    ensure!(!repos.exists(), "a folder outside git got checkpoints");
    let repo = repository(&scratch, FILES, true)?;

    let [mut status, mut first, mut outside_first] = <[Samples; 3]>::default();
    for round in 0..=rounds.min(FIRST_TURNS) {
        let _ = fs::remove_dir_all(&repos);
        let key = |folder: &Path| format!("{}-{round}", name(folder));
        first
            .push_if(round > 0, turn_in(&mut link, &key(repo.path()), repo.path(), "hello", None)?);
        outside_first.push_if(
            round > 0,
            turn_in(&mut link, &key(plain.path()), plain.path(), "hello", None)?,
        );
        std::thread::sleep(REST);
    }
    let mut samples = <[[Samples; 2]; 3]>::default();
    for round in 0..=rounds {
        let started = Instant::now();
        git(&scratch, repo.path(), "status")?;
        status.push_if(round > 0, started.elapsed());
        let turns = [
            edit(&format!("echo {round} >>0/0/0.txt")),
            edit(&format!("echo >0/0/new-{round}")),
            "hello".to_owned(),
        ];
        for (message, samples) in turns.iter().zip(&mut samples) {
            let changed = (message != "hello").then_some(1);
            for ((folder, changed), samples) in
                [(&plain, None), (&repo, changed)].into_iter().zip(samples)
            {
                samples.push_if(round > 0, turn(&mut link, folder.path(), message, changed)?);
                std::thread::sleep(REST);
            }
        }
    }

    println!(
        "\n| A turn in {FILES} files | Outside git | In git | Added | Against `git status` | Goal |"
    );
    println!("|---|---|---|---|---|---|");
    let [edits, creates, talks] = &samples;
    for (name, [outside, inside], goal) in [
        ("The first, with its agent's start", [&outside_first, &first], "5 times"),
        ("Only talks", talks.each_ref(), "5 ms"),
        ("Edits a file", edits.each_ref(), "2.5 times"),
        ("Makes a file", creates.each_ref(), "2.5 times"),
    ] {
        let added = inside.median() - outside.median();
        let ratio = added / status.median();
        println!("| {name} | {outside} | {inside} | {added:.1} ms | {ratio:.2} times | {goal} |");
    }
    println!("\n`git status` took {status}.");
    drop(gateway);
    scaling(&scratch, built)
}

/// The CPU time of a gateway and its children, for a first turn that edits a file.
fn scaling(scratch: &Scratch, built: &Built) -> Result<()> {
    println!(
        "\n| CPU of a first turn | {} files | {SCALED} files | Ratio | Goal |\n|---|---|---|---|---|",
        SCALED / 10
    );
    for (name, is_tracked) in [("Committed", true), ("Untracked", false)] {
        let cpu = |files| {
            let repo = repository(scratch, files, is_tracked)?;
            let gateway = scratch.serve(scratch.command(&built.drover));
            let used = || -> Result<u64> {
                let stat = Process::new(gateway.process().pid())?.stat()?;
                Ok(stat.utime + stat.stime + u64::try_from(stat.cutime + stat.cstime)?)
            };
            let before = used()?;
            turn(&mut gateway.link(), repo.path(), &edit("echo x >>0/0/0.txt"), Some(1))?;
            let ticks = u32::try_from(used()? - before)?;
            Ok::<_, anyhow::Error>(
                f64::from(ticks) / f64::from(u32::try_from(procfs::ticks_per_second())?),
            )
        };
        let (few, many) = (cpu(SCALED / 10)?, cpu(SCALED)?);
        println!("| {name} | {few:.2} s | {many:.2} s | {:.1} | 12 |", many / few);
    }
    Ok(())
}

/// Its objects are packed, as those of a clone are.
pub fn repository(scratch: &Scratch, files: usize, is_tracked: bool) -> Result<TempDir> {
    let folder = TempDir::new()?;
    fill(folder.path(), files)?;
    std::thread::sleep(AGEING);
    let commit = ["add -A", "commit -q -m files", "repack -adq"];
    for line in ["init -q"].into_iter().chain(commit.into_iter().filter(|_| is_tracked)) {
        git(scratch, folder.path(), line)?;
    }
    Ok(folder)
}

pub fn git(scratch: &Scratch, folder: &Path, line: &str) -> Result<()> {
    let mut command = scratch.command("git");
    let settings = ["user.name=Bench", "user.email=bench@localhost", "gc.auto=0"];
    command.current_dir(folder).args(settings.into_iter().flat_map(|it| ["-c", it]));
    command.args(line.split(' '));
    stdout_of(command).map(drop)
}

/// The agent asks first, so both checkpoints are within the turn's time.
fn edit(lines: &str) -> String {
    script(&[
        Step::ask(json!({ "title": "Run", "kind": "execute" })),
        Step::Shell(lines.to_owned()),
    ])
}

/// Files of about 1 KiB, no two alike.
fn fill(root: &Path, files: usize) -> Result<()> {
    for number in 0..files {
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

fn name(folder: &Path) -> String {
    folder.file_name().unwrap_or_default().display().to_string()
}

/// In the folder's own session.
fn turn(
    link: &mut GatewayClient,
    folder: &Path,
    message: &str,
    changed: Option<u64>,
) -> Result<Duration> {
    turn_in(link, &name(folder), folder, message, changed)
}

fn turn_in(
    link: &mut GatewayClient,
    session: &str,
    folder: &Path,
    message: &str,
    changed: Option<u64>,
) -> Result<Duration> {
    let key = format!("agent:scripted:{session}");
    let run = format!("run-{}", std::time::UNIX_EPOCH.elapsed()?.as_nanos());
    let params = json!({ "sessionKey": key, "cwd": folder, "message": message, "idempotencyKey": run, "permissions": "approve-all" });
    let started = Instant::now();
    let id = link.send("agent", params);
    let (_accepted, ended) = (link.payload(&id), link.payload(&id));
    let time = started.elapsed();
    ensure!(ended["status"] == "ok", "a turn failed: {ended}");

    let count = &ended["result"]["meta"]["changes"];
    ensure!(
        count["insertions"].as_u64() == changed && count["error"].is_null(),
        "a wrong count: {count}"
    );
    Ok(time)
}
