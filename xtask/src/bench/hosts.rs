//! What it costs that an agent runs in a host.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use drover_testkit::agent::{Step, script};
use drover_testkit::{GatewayClient, Served, hosts_of};
use procfs::process::Process;
use rustix::process::Signal;
use serde_json::json;

use super::memory;
use super::samples::Samples;
use crate::isolation::Scratch;
use crate::tools::{Built, Peers};

const RUNNING: usize = 64;
/// One turn is too short to time, so each round has this many.
const TURNS: usize = 20;
/// Longer than a host takes to give back the code of its last turn.
const REST: Duration = Duration::from_secs(11);

pub fn run(rounds: usize, without_hosts: Option<&Path>, peers: &Peers) -> Result<()> {
    let (built, scratch) = (Built::at(true)?, Scratch::new(peers)?);
    let agents = json!({ "scripted": { "command": built.scripted_agent } });
    let acp =
        json!({ "defaultAgent": "scripted", "agents": agents, "maxConcurrentSessions": RUNNING });
    scratch.write(".drover/drover.json5", &json!({ "acp": acp }).to_string());
    let serve = || scratch.serve(scratch.command(&built.drover));
    let hosts_pss = || {
        let hosts = hosts_of(&scratch.home().join(".drover"));
        let sizes = hosts.into_iter().map(|pid| memory::pss(&Process::new(pid)?));
        sizes.collect::<Result<Vec<_>>>()?.into_iter().reduce(f64::max).context("no host")
    };

    let gateway = serve();
    let older = Scratch::new(peers)?;
    older.write(".drover/drover.json5", &json!({ "acp": acp }).to_string());
    let older = without_hosts.map(|program| older.serve(older.command(program)));
    let warm = warm_turns(rounds, [&gateway].into_iter().chain(&older))?;
    drop(older);
    let busy = hosts_pss()?;
    std::thread::sleep(REST);
    let alone = hosts_pss()?;
    let (gateway, attaching) = restarts(rounds, gateway, serve)?;
    let among_many = hosts_pss()?;
    drop(gateway);

    println!("\n| Hosts | Result | Goal |\n|---|---|---|");
    println!("| One host that waits (PSS) | {alone:.2} MiB | at most 4 |");
    println!("| One host in a run of turns (PSS) | {busy:.2} MiB | at most 4 |");
    println!("| The largest of {RUNNING} hosts (PSS) | {among_many:.2} MiB | at most 4 |");
    for (name, samples) in ["A warm turn", "The same without hosts"].into_iter().zip(&warm) {
        println!("| {name} | {samples} | |");
    }
    match &warm[..] {
        [hosted, unhosted] => {
            println!("| Added | {:.2} ms | under 1 |", hosted.median() - unhosted.median());
        }
        _ => println!("| Added | Not measured; give --without-hosts | under 1 |"),
    }
    println!(
        "| From the start until {RUNNING} running turns have stopped on request | {attaching} | at most 250 |"
    );
    Ok(())
}

/// The gateways take turns. No session is in a git repository, so no turn has a checkpoint.
fn warm_turns<'a>(
    rounds: usize,
    gateways: impl Iterator<Item = &'a Served>,
) -> Result<Vec<Samples>> {
    let mut contestants: Vec<_> = gateways.map(|it| (it.link(), Samples::default())).collect();
    for turn in 0..(rounds + 1) * TURNS {
        for (link, samples) in &mut contestants {
            let started = Instant::now();
            ensure!(link.ask("0", "hello") == "echo: hello", "a wrong reply");
            samples.push_if(turn >= TURNS, started.elapsed());
        }
    }
    Ok(contestants.into_iter().map(|(_, samples)| samples).collect())
}

/// Only an attached agent can be told to stop, so each round is timed until all have done that.
fn restarts(
    rounds: usize,
    mut gateway: Served,
    serve: impl Fn() -> Served,
) -> Result<(Served, Samples)> {
    let mut samples = Samples::default();
    let prompt = script(&[Step::say("held"), Step::AwaitCancel]);
    for round in 0..=rounds {
        let mut link = gateway.link();
        let runs: Vec<_> = (0..RUNNING).map(|key| link.chat(&key.to_string(), &prompt)).collect();
        for run in &runs {
            link.await_text(run, "held");
        }
        gateway.end(Signal::KILL);

        let started = Instant::now();
        gateway = serve();
        stop_all(&mut gateway.link(), &runs)?;
        samples.push_if(round > 0, started.elapsed());
    }
    Ok((gateway, samples))
}

fn stop_all(link: &mut GatewayClient, runs: &[String]) -> Result<()> {
    for key in 0..runs.len() {
        link.send("chat.abort", json!({ "sessionKey": key.to_string() }));
    }
    ensure!(runs.iter().all(|run| link.ending(run)["state"] == "aborted"), "a turn was lost");
    Ok(())
}
