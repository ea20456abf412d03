//! The built binary against six real agents, with a scripted model behind each, against
//! OpenClaw's own clients, and against other people's fakes of the chat platforms and the providers.

mod agents;
mod bridges;
mod chats;
mod cli_backends;
mod codex;
mod copilot;
mod delegation;
mod doctor;
mod gateway;
mod handover;
mod lab;
mod launchers;
mod openclaw;
mod platforms;
mod providers;
mod sandbox;
mod scenarios;
mod slurm;
mod suite;
mod trust;
mod turns;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use anyhow::{Result, ensure};

pub use self::agents::AGENTS;
pub use self::lab::Lab;
use self::openclaw::Desk;
use self::scenarios::SCENARIOS;
use crate::isolation;
use crate::tools::{self, Built, Peers};

#[derive(clap::Args)]
pub struct Args {
    /// A few scenarios on each agent, with the debug build
    #[arg(long)]
    quick: bool,
    /// With the debug build
    #[arg(long)]
    debug: bool,
    /// Only these agents; `openclaw` stands for its clients, `bridges` for acpx and the MCP SDK, `platforms` for the fake chat platforms, `providers` for aimock, `slurm` for a cluster on loopback, `app-server` for the native Codex runtime, `claude-cli` for that CLI backend, and `sdk` for the Copilot SDK harness
    #[arg(long)]
    agent: Vec<String>,
    /// Only the scenarios whose names hold this
    #[arg(long, default_value = "")]
    only: String,
}

pub fn run(args: &Args) -> Result<()> {
    let peers = Peers::agents()?;
    let clients = Peers::openclaw()?;
    let fakes = Peers::install("platforms", &platforms::PACKAGES)?;
    let mock = Peers::install("providers", &[providers::PACKAGE])?;
    let bridged = Peers::install("bridges", &bridges::PACKAGES)?;
    let release = !args.quick && !args.debug;
    if !isolation::is_inside() {
        tools::build(release)?;
        if ["app-server", "claude-cli", "sdk"].iter().any(|it| args.includes(it)) {
            suite::build()?;
        }
        return isolation::rerun_inside();
    }
    isolation::settle_in()?;
    let mut tally = Tally { args, passed: 0, failed: 0 };
    for agent in AGENTS.iter().filter(|agent| args.includes(agent.id)) {
        tally.run(agent.id, &Lab::new(agent, &peers, Built::at(release)?.drover)?, &SCENARIOS);
    }
    if args.includes("openclaw") {
        let desk = Desk::new(&clients, Built::at(release)?)?;
        tally.run("openclaw", &desk, &openclaw::SCENARIOS);
    }
    if args.includes("bridges") {
        let stage = platforms::Stage { peers: bridged, built: Built::at(release)? };
        tally.run("bridges", &stage, &bridges::SCENARIOS);
    }
    if args.includes("platforms") {
        tally.run(
            "platforms",
            &platforms::Stage { peers: fakes, built: Built::at(release)? },
            &platforms::SCENARIOS,
        );
    }
    let stage = platforms::Stage { peers: mock, built: Built::at(release)? };
    if args.includes("providers") {
        tally.run("providers", &stage, &providers::SCENARIOS);
    }
    if args.includes("slurm") {
        tally.run("slurm", &stage, &launchers::SCENARIOS);
    }
    if args.includes("claude-cli") {
        let backend = cli_backends::Backend::new(&peers, Built::at(release)?)?;
        tally.run("claude-cli", &backend, &cli_backends::SCENARIOS);
    }
    if args.includes("app-server") {
        tally.run("app-server", &peers.codex()?, &codex::SCENARIOS);
    }
    if args.includes("sdk") {
        tally.run("sdk", &copilot::Sdk { stage, cli: peers.copilot()? }, &copilot::SCENARIOS);
    }
    println!("interop: {} passed, {} failed", tally.passed, tally.failed);
    ensure!(tally.passed > 0 && tally.failed == 0, "interop did not pass");
    Ok(())
}

impl Args {
    fn includes(&self, peer: &str) -> bool {
        self.agent.is_empty() || self.agent.iter().any(|id| id == peer)
    }
}

struct Scenario<World> {
    name: &'static str,
    quick: bool,
    run: fn(&World),
}

struct Tally<'a> {
    args: &'a Args,
    passed: u32,
    failed: u32,
}

impl Tally<'_> {
    fn run<World>(&mut self, peer: &str, world: &World, scenarios: &[Scenario<World>]) {
        let Args { quick, only, .. } = self.args;
        for scenario in scenarios.iter().filter(|it| (it.quick || !quick) && it.name.contains(only))
        {
            let started = Instant::now();
            let result = catch_unwind(AssertUnwindSafe(|| {
                (scenario.run)(world);
                Lab::assert_no_process_is_left();
            }));
            let (count, verdict) = if result.is_ok() {
                (&mut self.passed, "ok")
            } else {
                (&mut self.failed, "FAILED")
            };
            *count += 1;
            let seconds = started.elapsed().as_secs_f32();
            println!("{peer:10} {:52} {verdict} ({seconds:.1} s)", scenario.name);
        }
    }
}
