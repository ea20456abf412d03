//! The built binary against six real agents, with a scripted model behind each, against
//! OpenClaw's own clients, and against other people's fakes of the chat platforms and the providers.

mod agents;
mod bridges;
mod chats;
mod cli_backends;
mod codex;
mod copilot;
mod day;
mod delegation;
mod doctor;
mod forges;
mod gateway;
mod handover;
mod hosts;
mod lab;
mod launchers;
mod logins;
mod offers;
mod openclaw;
mod platforms;
mod providers;
mod sandbox;
mod scenarios;
mod slurm;
mod suite;
mod toolchains;
mod trust;
mod turns;
mod undo;
mod voice;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use anyhow::{Result, ensure};

pub use self::agents::AGENTS;
pub use self::lab::Lab;
use self::openclaw::Desk;
use self::scenarios::SCENARIOS;
use crate::tools::{self, Built, Peers};
use crate::{ci, isolation, whatsapp};

const WHATSAPP: &str = "whatsapp";

#[derive(clap::Args)]
pub struct Args {
    /// Only one turn on each of the six agents, with the debug build
    #[arg(long, conflicts_with = "only")]
    quick: bool,
    /// With the debug build
    #[arg(long)]
    debug: bool,
    /// Only these agents; `openclaw` stands for its clients, `bridges` for acpx and the MCP SDK, `platforms` for the fake chat platforms, `providers` for aimock, `slurm` for a cluster on loopback, `disks` for a disk that ignores case, `logins` for each way to log in, `forges` for Gitea and GitHub's API, `toolchains` for package managers in the sandbox, `voice` for Whisper, `app-server` for the native Codex runtime, `claude-cli` for that CLI backend, `sdk` for the Copilot SDK harness, and `whatsapp` for the linked device's tests
    #[arg(long)]
    agent: Vec<String>,
    /// Only the scenarios whose names hold this
    #[arg(long, default_value = "")]
    only: String,
}

pub fn run(args: &Args) -> Result<()> {
    if isolation::is_inside() {
        return run_scenarios(args);
    }
    if args.agent != [WHATSAPP] {
        prepare(args)?;
        isolation::rerun_inside()?;
    }
    // Last, as its build takes the place of the ordinary debug binary.
    if args.includes(WHATSAPP) && !args.quick && args.only.is_empty() {
        whatsapp::test()?;
    }
    Ok(())
}

/// Does what needs the network.
fn prepare(args: &Args) -> Result<()> {
    Peers::agents()?;
    if !args.quick {
        Others::install()?;
    }
    if !args.quick && args.includes("forges") {
        forges::install()?;
    }
    if !args.quick && args.includes("voice") {
        voice::install()?;
    }
    // The scenarios of these peers are tests of `tests/it`, whose build also gives the debug binary.
    if !args.is_release() || ["app-server", "claude-cli", "sdk"].iter().any(|it| args.includes(it))
    {
        tools::run(tools::cargo().args(ci::TEST).args(["--no-run", "--quiet"]))?;
    }
    if args.is_release() {
        tools::build_release()?;
    }
    Ok(())
}

/// The peers that are no agents.
struct Others {
    clients: Peers,
    fakes: Peers,
    mock: Peers,
    bridged: Peers,
}

impl Others {
    fn install() -> Result<Self> {
        Ok(Self {
            clients: Peers::openclaw()?,
            fakes: Peers::install("platforms", &platforms::PACKAGES)?,
            mock: Peers::install("providers", &[providers::PACKAGE])?,
            bridged: Peers::install("bridges", &bridges::PACKAGES)?,
        })
    }
}

fn run_scenarios(args: &Args) -> Result<()> {
    isolation::settle_in()?;
    let peers = Peers::agents()?;
    let only = if args.quick { scenarios::QUICK } else { &args.only };
    let mut tally = Tally { only, passed: 0, failed: 0 };
    for agent in AGENTS.iter().filter(|agent| args.includes(agent.id)) {
        let lab = Lab::new(agent, &peers, Built::at(args.is_release())?.drover)?;
        tally.run(agent.id, &lab, &SCENARIOS);
        tally.run(agent.id, &lab, &offers::of(agent.id));
        if agent.id == "claude" {
            let name = "hosts: tests in the background, then a fix";
            tally.run(agent.id, &lab, &[Scenario { name, run: hosts::background_work }]);
            let name = "a first hour in a chat, with Codex";
            tally.run(agent.id, &lab, &[Scenario { name, run: day::first_hour }]);
        }
    }
    if !args.quick {
        run_other_scenarios(args, &peers, &mut tally)?;
    }
    println!("interop: {} passed, {} failed", tally.passed, tally.failed);
    ensure!(tally.passed > 0 && tally.failed == 0, "interop did not pass");
    Ok(())
}

fn run_other_scenarios(args: &Args, peers: &Peers, tally: &mut Tally) -> Result<()> {
    let Others { clients, fakes, mock, bridged } = Others::install()?;
    let release = args.is_release();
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
    if args.includes("disks") {
        tally.run("disks", &stage, &undo::DISKS);
    }
    let with_agents = platforms::Stage { peers: Peers::agents()?, built: Built::at(release)? };
    if args.includes("logins") {
        tally.run("logins", &with_agents, &logins::SCENARIOS);
    }
    if args.includes("forges") {
        let lab = Lab::new(&AGENTS[0], peers, Built::at(release)?.drover)?;
        tally.run("forges", &lab, &forges::WITH_AGENTS);
        tally.run(
            "forges",
            &platforms::Stage { peers: forges::peers()?, built: Built::at(release)? },
            &forges::GITHUB,
        );
    }
    if args.includes("toolchains") {
        tally.run("toolchains", &with_agents, &toolchains::SCENARIOS);
    }
    if args.includes("voice") {
        let lab = Lab::new(&AGENTS[0], peers, with_agents.built.drover)?;
        tally.run("voice", &lab, &voice::SCENARIOS);
    }
    if args.includes("claude-cli") {
        let backend = cli_backends::Backend::new(peers, Built::at(release)?)?;
        tally.run("claude-cli", &backend, &cli_backends::SCENARIOS);
    }
    if args.includes("app-server") {
        tally.run("app-server", &peers.codex()?, &codex::SCENARIOS);
    }
    if args.includes("sdk") {
        tally.run("sdk", &copilot::Sdk { stage, cli: peers.copilot()? }, &copilot::SCENARIOS);
    }
    Ok(())
}

impl Args {
    fn is_release(&self) -> bool {
        !self.quick && !self.debug
    }

    fn includes(&self, peer: &str) -> bool {
        self.agent.is_empty() || self.agent.iter().any(|id| id == peer)
    }
}

struct Scenario<World> {
    name: &'static str,
    run: fn(&World),
}

struct Tally<'a> {
    only: &'a str,
    passed: u32,
    failed: u32,
}

impl Tally<'_> {
    fn run<World>(&mut self, peer: &str, world: &World, scenarios: &[Scenario<World>]) {
        for scenario in scenarios.iter().filter(|it| it.name.contains(self.only)) {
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
