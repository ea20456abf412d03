//! CLI backends, in the built binary, against a strict model.
//!
//! The Claude CLI is a stand-in, unless `DROVER_TEST_CLAUDE` names the real one, as it does in the
//! interop run. `antics` needs the stand-in.

mod antics;
mod bridge;
mod fallbacks;
mod plain;
mod setup;
mod turns;

use std::path::PathBuf;

use drover_testkit::claude::Front;
use drover_testkit::model::{Move, StrictModel};
use serde_json::{Value, json};

use crate::native::{Bench, MODEL};
use crate::rig::Rig;

const CLAUDE: &str = "claude-cli/claude-sonnet-5";

/// A bench that has a Claude CLI.
struct Desk {
    bench: Bench,
    front: Option<Front>,
}

impl std::ops::Deref for Desk {
    type Target = Bench;

    fn deref(&self) -> &Bench {
        &self.bench
    }
}

impl Desk {
    /// Its agent `main` runs on the first of these, and falls back to the others.
    fn on(models: &[&str]) -> Self {
        let bench = Bench::with(Rig::bare(), StrictModel::start().with_unique_ids());
        let real = std::env::var_os("DROVER_TEST_CLAUDE").map(PathBuf::from);
        let front = real.as_ref().map(|_| Front::of(bench.model.url()));
        let cli = real.unwrap_or_else(|| drover_testkit::program("scripted-claude"));
        let (log, cli) = (bench.path("starts"), cli.display());
        let note = format!("echo \"$$ $* $(env | tr '\\n' ' ')\" >> '{}'", log.display());
        bench.program("bin/claude", &format!("#!/bin/sh\n{note}\nexec '{cli}' \"$@\"\n"));
        let url = front.as_ref().map_or(bench.model.url(), Front::url);
        let env = json!({ "ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy-key-0123456789", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1" });
        set(&bench, "claude-cli", json!({ "env": env }));
        choose(&bench, models);
        Self { bench, front }
    }

    fn new() -> Self {
        Self::on(&[CLAUDE])
    }

    fn as_a_fallback() -> Self {
        Self::on(&[MODEL, CLAUDE])
    }

    fn bridged() -> Self {
        let desk = Self::new();
        set(&desk, "claude-cli", json!({ "bundleMcp": true }));
        desk
    }
}

/// One whose own model runs in the CLI, with the bridge. It needs the front for as long as it is used.
pub fn bench() -> (Bench, Option<Front>) {
    let Desk { bench, front } = Desk::bridged();
    choose(&bench, &[MODEL]);
    let provider = json!({ "agentRuntime": { "id": "claude-cli" } });
    bench.configure(json!({ "models": { "providers": { "lab": provider } } }));
    (bench, front)
}

fn set(rig: &Rig, backend: &str, settings: Value) {
    let backends = Value::from_iter([(backend, settings)]);
    rig.configure(json!({ "agents": { "defaults": { "cliBackends": backends } } }));
}

fn choose(rig: &Rig, models: &[&str]) {
    let model = json!({ "primary": models[0], "fallbacks": models[1..] });
    rig.configure(json!({ "agents": { "defaults": { "model": model } } }));
}

/// The pid of each CLI that has been started, with its arguments and environment.
pub fn starts(rig: &Rig) -> Vec<(i32, String)> {
    let text = std::fs::read_to_string(rig.path("starts")).unwrap_or_default();
    let start =
        |line: &str| line.split_once(' ').map(|(pid, rest)| (pid.parse().unwrap(), rest.into()));
    text.lines().filter_map(start).collect()
}

/// All that the user had said, as the model last saw it.
fn heard(bench: &Bench) -> String {
    bench.model.last().texts("user").join("|")
}

/// The last of that.
fn last_heard(bench: &Bench) -> String {
    bench.model.last().texts("user").pop().unwrap()
}

pub fn bridged_call(tool: &str, arguments: Value) -> Move {
    Move::call(&format!("mcp__drover__{tool}"), arguments)
}

fn outage() -> Move {
    Move::refuse(400, "not now")
}
