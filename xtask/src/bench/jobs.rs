//! What many jobs add to a gateway's start and to its idle time, and the report over many turns.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rusqlite::Connection;

use super::samples::Samples;
use super::stdout_of;
use crate::isolation::Scratch;
use crate::tools::Built;

const JOBS: usize = 10_000;
const IDLE: Duration = Duration::from_secs(65);

/// Copies the one job, with each copy due a minute after the one before.
const COPY_JOBS: &str = "
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < ?1)
    INSERT INTO jobs SELECT 'j' || i, 'j' || i,
        json_set(record, '$.id', 'j' || i, '$.spec.name', 'j' || i,
                 '$.dueAt', strftime('%FT%TZ', due_at / 1000 + 60 * i, 'unixepoch')),
        due_at + 60000 * i, planned_at
    FROM n, jobs";

/// Copies the one turn, spread over a year, 20 projects, 3 agents and 5 jobs. The sums are then made from
/// those turns.
const COPY_TURNS: &str = "
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < 100000)
    INSERT INTO turns (run_id, session_key, agent, owner, message, session, outcome, admitted_at, ended_at, cost)
    SELECT 'r' || i, session_key, agent, owner, message, session, outcome, admitted_at - i * 315360,
           ended_at - i * 315360, 1000
    FROM n, turns;
    DELETE FROM spending;
    INSERT INTO spending
    SELECT date(ended_at / 1000, 'unixepoch') AS day, CAST('/code/p' || (serial % 20) AS BLOB) AS project,
           'a' || (serial % 20 % 3) AS runner, iif(serial % 7, '', 'j' || (serial % 5)) AS job,
           count(*), 0, 9e3, 1e3, 0, 0, 1e4, total(cost)
    FROM turns GROUP BY day, project, runner, job";

pub fn run(rounds: usize, built: &Built) -> Result<()> {
    let homes =
        [Scratch::with_path("/usr/bin:/bin".into())?, Scratch::with_path("/usr/bin:/bin".into())?];
    let drover = |scratch: &Scratch, args: &str| {
        let mut command = scratch.command(&built.drover);
        command.args(args.split(' '));
        stdout_of(command)
    };
    let database = |scratch: &Scratch| Connection::open(scratch.home().join(".drover/drover.db"));
    let [none, many] = &homes;
    drover(none, "cron list")?;
    drover(many, "cron add --name first --every 1d --agent demo --message hello")?;
    database(many)?.execute(COPY_JOBS, [i64::try_from(JOBS)?])?;
    ensure!(drover(many, "cron list")?.lines().count() == JOBS + 1, "the jobs are not all there");

    let mut starts = <[Samples; 2]>::default();
    for round in 0..=rounds {
        for (scratch, samples) in homes.iter().zip(&mut starts) {
            let started = Instant::now();
            let gateway = scratch.serve(scratch.command(&built.drover));
            samples.push_if(round > 0, started.elapsed());
            drop(gateway);
        }
    }
    let gateways = homes.each_ref().map(|it| it.serve(it.command(&built.drover)));
    std::thread::sleep(Duration::from_secs(2));
    let used =
        || gateways.iter().map(|it| processor_time(it.process().pid())).collect::<Result<Vec<_>>>();
    let before = used()?;
    std::thread::sleep(IDLE);
    let idle: Vec<_> = used()?
        .into_iter()
        .zip(before)
        .map(|(after, before)| after.saturating_sub(before))
        .collect();
    drop(gateways);
    let [without, with] = &starts;
    println!("\n| Measure | No job | {JOBS} jobs | Goal |\n|---|---|---|---|");
    println!("| Start to ready | {without} | {with} | under 5 ms more |");
    println!(
        "| Processor time in {} idle seconds | {:.1?} | {:.1?} | no more |",
        IDLE.as_secs(),
        idle[0],
        idle[1]
    );

    drover(none, "agent --local --agent demo -m hello")?;
    database(none)?.execute_batch(COPY_TURNS)?;
    println!("\n| `drover usage` over 100,000 turns | Time | Goal |\n|---|---|---|");
    for flags in
        ["--since 7d", "--since 400d", "--since 400d --by project", "--since 400d --by job"]
    {
        let mut samples = Samples::default();
        for round in 0..=rounds {
            let started = Instant::now();
            let report = drover(none, &format!("usage {flags}"))?;
            samples.push_if(round > 0, started.elapsed());
            ensure!(
                flags.ends_with("7d") || report.contains(" 100000 "),
                "turns are missing: {report}"
            );
        }
        println!("| `{flags}` | {samples} | 50 ms |");
    }
    Ok(())
}

/// Of the threads that are alive, which at rest are all that do anything.
fn processor_time(pid: i32) -> Result<Duration> {
    let mut total = Duration::ZERO;
    for task in procfs::process::Process::new(pid)?.tasks()? {
        let stat = task.context("a thread has gone")?.schedstat();
        total += Duration::from_nanos(stat.map_or(0, |it| it.sum_exec_runtime));
    }
    Ok(total)
}
