//! The Copilot SDK harness, in the built binary, against a strict model.
//!
//! The CLI is a stand-in, unless `DROVER_TEST_COPILOT` names the real one, as it does in the interop
//! run. `antics` needs the stand-in.

mod access;
mod antics;
mod provider;
mod setup;
mod tools;
mod turns;

use std::path::PathBuf;

use drover_testkit::model::StrictModel;
use drover_testkit::{Finished, Watched};
use serde_json::{Value, json};

use crate::native::Bench;
use crate::rig::Rig;

const KEY: &str = "dummy-key-0123456789";

fn stand_in() -> PathBuf {
    drover_testkit::program("scripted-copilot")
}

/// One whose agent `main` runs in the CLI, on the user's own provider.
pub fn bench() -> Bench {
    let bench = Bench::with(Rig::bare(), StrictModel::start().with_unique_ids());
    let cli = std::env::var_os("DROVER_TEST_COPILOT").map_or_else(stand_in, PathBuf::from);
    bench.program(
        "bin/copilot",
        &format!(
            "#!/bin/sh\necho \"$$ $* $(env | tr '\\n' ' ')\" >> '{}'\nexec '{}' \"$@\"\n",
            bench.path("starts").display(),
            cli.display()
        ),
    );
    provide(
        &bench,
        json!({ "apiKey": KEY, "agentRuntime": { "id": "copilot" }, "request": { "allowPrivateNetwork": true } }),
    );
    set(&bench, json!({ "env": { "COPILOT_DEBUG_GITHUB_API_URL": bench.model.url() } }));
    bench
}

/// The same on a subscription, by the spec's first example.
fn subscribed() -> Bench {
    let bench = bench();
    let entry = json!({ "agentRuntime": { "id": "copilot" } });
    bench.configure(json!({ "agents": { "defaults": { "model": "github-copilot/auto", "models": { "github-copilot/auto": entry } } } }));
    bench
}

fn set(bench: &Bench, settings: Value) {
    bench.configure(json!({ "plugins": { "entries": { "copilot": Value::from_iter([("config", settings)]) } } }));
}

fn provide(bench: &Bench, provider: Value) {
    bench.configure(json!({ "models": { "providers": Value::from_iter([("lab", provider)]) } }));
}

/// The pid of each CLI that has been started, with its arguments and environment.
fn starts(bench: &Bench) -> Vec<(i32, String)> {
    let text = std::fs::read_to_string(bench.path("starts")).unwrap_or_default();
    text.lines()
        .map(|line| line.split_once(' ').unwrap())
        .map(|(pid, rest)| (pid.parse().unwrap(), rest.to_owned()))
        .collect()
}

fn tell_with(bench: &Bench, variables: &[(&str, &str)], message: &str, flags: &[&str]) -> Finished {
    let mut command = bench.main_turn(message, flags);
    command.envs(variables.iter().copied());
    Watched::piped(command).finish()
}

/// The key or token of the model's last request.
fn bearer(bench: &Bench) -> String {
    bench.model.last().headers["authorization"]
        .to_str()
        .unwrap()
        .trim_start_matches("Bearer ")
        .to_owned()
}

/// All that the user had said, as the model last saw it.
fn heard(bench: &Bench) -> String {
    bench.model.last().texts("user").join("|")
}

/// Changes the config of a running gateway.
fn reload(gateway: &drover_testkit::Served, change: impl FnOnce()) {
    change();
    gateway.process().expect_err("config reloaded");
}
