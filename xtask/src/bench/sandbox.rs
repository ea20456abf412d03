//! What the sandbox adds to an agent's start.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::json;

use super::samples::Samples;
use super::{Bench, stdout_of};
use crate::isolation::Scratch;
use crate::tools::{Built, Peers};

pub fn run(rounds: usize, peers: &Peers) -> Result<()> {
    let bench = Bench { scratch: Scratch::new(peers)?, built: Built::at(true)? };
    // Under OpenCode's name it gets the largest layout of the catalogue.
    let agent = json!({ "command": bench.built.scripted_agent, "args": [] });
    let sandboxes = [
        json!({ "mode": "off" }),
        json!({ "mode": "workspace" }),
        json!({ "mode": "workspace", "network": false }),
    ];
    let mut samples = <[Samples; 3]>::default();
    for round in 0..=rounds {
        for (sandbox, samples) in sandboxes.iter().zip(&mut samples) {
            let config = json!({ "acp": { "sandbox": sandbox, "agents": { "opencode": agent } } });
            bench.scratch.write(".drover/drover.json5", &config.to_string());
            let mut turn = bench.scratch.command(&bench.built.drover);
            turn.args(["agent", "--local", "--agent", "opencode", "--new", "-m", "hello"]);
            let started = Instant::now();
            let reply = stdout_of(turn)?;
            samples.push_if(round > 0, started.elapsed());
            ensure!(reply == "echo: hello\n", "a wrong reply: {reply}");
        }
    }
    let [free, open, closed] = &samples;
    println!("\n| Sandbox | Cold turn | Added | Goal |\n|---|---|---|---|\n| Off | {free} | | |");
    for (name, samples) in [("On", open), ("On, with `network: false`", closed)] {
        println!("| {name} | {samples} | {:.1} ms | under 20 |", samples.median() - free.median());
    }
    Ok(())
}
