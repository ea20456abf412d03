//! Turns that outlive their gateway.

mod faults;
mod restarts;
mod runtimes;

use drover_testkit::Watched;
use drover_testkit::agent::Step;

use crate::rig::Rig;

const KEY: &str = "agent:scripted:main";

/// A rig whose gateway does not wait for running turns when it stops.
fn rig() -> Rig {
    let rig = Rig::new();
    rig.configure(serde_json::json!({ "gateway": { "port": 0, "drainSeconds": 0 } }));
    rig
}

/// A `drover agent` whose turn has said "before ", and says "after" once the function is called.
fn held_turn(rig: &Rig) -> (Watched, impl FnOnce() + use<>) {
    let (gate, open) = rig.gate();
    let turn = rig.start(&[Step::say("before "), gate, Step::say("after")], &[]);
    turn.expect_out("before");
    (turn, open)
}

/// The turn must end well, on the one process and the one prompt that it began with.
#[track_caller]
fn assert_unbroken(rig: &Rig, turn: Watched) {
    assert_eq!(turn.finish().ok().stdout, "before after\n");
    assert_eq!((rig.prompts().len(), rig.journal.pids().len()), (1, 1));
}
