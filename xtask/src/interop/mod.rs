//! The built binary against six real agents, with a scripted model behind each.

mod agents;
mod lab;
mod scenarios;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use anyhow::{Result, ensure};

use self::agents::AGENTS;
use self::lab::Lab;
use self::scenarios::SCENARIOS;
use crate::isolation;
use crate::tools::{self, Built, Peers};

#[derive(clap::Args)]
pub struct Args {
    /// A few scenarios on each agent, with the debug build
    #[arg(long)]
    quick: bool,
    /// Only these agents
    #[arg(long, value_parser = AGENTS.map(|agent| agent.id))]
    agent: Vec<String>,
    /// Only the scenarios whose names hold this
    #[arg(long, default_value = "")]
    only: String,
}

pub fn run(args: &Args) -> Result<()> {
    let peers = Peers::install("agents", &AGENTS.map(|agent| agent.package))?;
    if !isolation::is_inside() {
        tools::build(!args.quick, &["--bin", "drover"])?;
        return isolation::rerun_inside();
    }
    isolation::settle_in()?;
    let (mut passed, mut failed) = (0, 0);
    for agent in
        AGENTS.iter().filter(|it| args.agent.is_empty() || args.agent.iter().any(|id| id == it.id))
    {
        let lab = Lab::new(agent, &peers, Built::at(!args.quick)?.drover)?;
        for scenario in
            SCENARIOS.iter().filter(|it| (it.quick || !args.quick) && it.name.contains(&args.only))
        {
            let started = Instant::now();
            let result = catch_unwind(AssertUnwindSafe(|| {
                (scenario.run)(&lab);
                Lab::assert_no_process_is_left();
            }));
            let (count, word) =
                if result.is_ok() { (&mut passed, "ok") } else { (&mut failed, "FAILED") };
            *count += 1;
            println!(
                "{:9} {:52} {word} ({:.1} s)",
                agent.id,
                scenario.name,
                started.elapsed().as_secs_f32()
            );
        }
    }
    println!("interop: {passed} passed, {failed} failed");
    ensure!(passed > 0 && failed == 0, "interop did not pass");
    Ok(())
}
