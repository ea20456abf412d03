//! A gateway process, and clients of it.

mod access;
mod approvals;
mod client;
mod commands;
pub mod devices;
mod fallback;
pub mod history;
mod lifetime;
mod methods;
mod notes;
mod page;
mod queue;
mod reach;
mod recovery;
mod run_log;
mod schema;
mod server;
mod settings;
mod state_folder;
pub mod strangers;

use drover_testkit::agent::{Step, script};
use drover_testkit::{GatewayClient, Served};
use serde_json::{Value, json};

use crate::rig::Rig;

const KEY: &str = "agent:scripted:chat";

/// The parameters of an `agent` call.
fn turn(run: &str, key: &str, message: &str) -> Value {
    json!({ "idempotencyKey": run, "sessionKey": key, "message": message })
}

/// Starts a turn that has reached the agent and now waits at this step.
fn hold(link: &mut GatewayClient, key: &str, step: Step) -> String {
    let run = link.chat(key, &script(&[Step::say("held "), step]));
    link.await_text(&run, "held");
    run
}

fn report(link: &mut GatewayClient, key: &str) -> Value {
    link.ask(key, &script(&[Step::Report])).parse().unwrap()
}

fn token(rig: &Rig, name: &str, scopes: &str) -> String {
    let made = rig.drover(&["gateway", "token", "create", name, "--scopes", scopes]);
    made.ok().stdout.trim().to_owned()
}

/// A client that may send messages, and is not the owner.
pub fn guest(rig: &Rig, gateway: &Served) -> GatewayClient {
    GatewayClient::connect(&gateway.url, &token(rig, "guest", "write"), &[])
}

#[track_caller]
pub fn holds(text: impl std::fmt::Display, words: &[&str]) {
    let text = text.to_string();
    for words in words {
        assert!(text.contains(words), "no {words:?} in {text}");
    }
}
