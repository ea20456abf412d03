//! One session of a thousand turns. Its cost may grow only as its request does.

use anyhow::{Result, ensure};
use drover_testkit::model::{Reply, ScriptedModel};

use super::gateway::{Contestant, REPLY, stop};
use super::memory;
use super::samples::Samples;
use crate::tools::{Built, Peers};

/// Each row is of the turns that lead up to its own.
const ROWS: [usize; 4] = [20, 100, 500, 1000];
const TURNS_IN_A_ROW: usize = 15;

pub fn run(peers: &Peers) -> Result<()> {
    let model = ScriptedModel::start();
    let prompt = format!(
        "{}. {}",
        model.cue(Reply::Say(REPLY.to_owned())),
        "Some words of a message. ".repeat(8)
    );
    let drover = Contestant::drover(peers, &Built::at(true)?, 18770, &model)?;
    let (gateway, mut done) = (drover.start()?.0, 0);
    println!("\n| Turn | Request | Time | Memory |\n|---|---|---|---|");
    for row in ROWS {
        let mut samples = Samples::default();
        for turn in done..row {
            samples.push_if(turn >= row - TURNS_IN_A_ROW, drover.ask(&prompt)?);
        }
        ensure!(
            model.last_request().matches(&prompt).count() == row,
            "the request does not hold every turn"
        );
        println!(
            "| {row} | {} bytes | {samples} | {:.1} MiB |",
            model.last_request_bytes(),
            memory::of_tree(gateway.pid())?
        );
        done = row;
    }
    stop(gateway);
    Ok(())
}
