//! A Telegram message to its reply, on the same two gateways.

use std::time::{Duration, Instant};

use anyhow::Result;
use drover_testkit::chat::{FakeChat, Place, Platform};
use drover_testkit::model::{Reply, ScriptedModel};
use serde_json::json;

use super::gateway::{Contestant, REPLY, stop};
use super::memory;
use super::samples::Samples;
use crate::tools::{Built, Peers};

/// Lets the other gateway finish what it does after a reply.
const BREATHER: Duration = Duration::from_secs(1);

pub fn run(rounds: usize, peers: &Peers) -> Result<()> {
    let model = ScriptedModel::start();
    let prompt = model.cue(Reply::Say(REPLY.to_owned()));
    let mut all = Vec::new();
    for contestant in [
        Contestant::openclaw(peers, &model)?,
        Contestant::drover(peers, &Built::at(true)?, 18770, &model)?,
    ] {
        let chat = FakeChat::start(Platform::Telegram);
        let mut settings = chat.config();
        (settings["dmPolicy"], settings["allowFrom"]) = (json!("allowlist"), json!(["1"]));
        contestant.set_channels(json!({ "telegram": settings }))?;
        all.push((contestant.start()?.0, chat, contestant, Samples::default()));
    }
    for round in 0..=rounds {
        for (_, chat, _, samples) in &mut all {
            let started = Instant::now();
            chat.ask(1, &Place::direct(1), &prompt, REPLY);
            samples.push_if(round > 0, started.elapsed());
            std::thread::sleep(BREATHER);
        }
    }
    let (theirs, ours) = (&all[0].3, &all[1].3);
    println!("\n| Chat | OpenClaw | Drover | Ratio | Goal |\n|---|---|---|---|---|");
    println!(
        "| A Telegram message to its reply | {theirs} | {ours} | {:.0} | 50 |",
        theirs.median() / ours.median()
    );
    let (theirs, ours) = (memory::of_tree(all[0].0.pid())?, memory::of_tree(all[1].0.pid())?);
    println!(
        "| Memory after the turns | {theirs:.0} MiB | {ours:.1} MiB | {:.0} | |",
        theirs / ours
    );
    for (gateway, _chat, _home, _) in all {
        stop(gateway);
    }
    Ok(())
}
