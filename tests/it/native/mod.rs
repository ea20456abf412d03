//! Drover's own runtime, in the built binary, against a strict model.

pub mod bridge;
pub mod cli_backends;
mod commands;
mod delegation;
mod files;
mod hooks;
mod peers;
mod plugins;
mod providers;
mod reasoning;
mod sandbox;
mod secrets;
mod shell;
mod surface;
mod turns;

use drover_testkit::model::{Move, StrictModel};
use drover_testkit::{Finished, Watched};
use serde_json::{Value, json};

use crate::rig::Rig;

pub const MODEL: &str = "lab/one";
pub const MAIN: &str = "agent:main:main";
pub const ALLOW: [&str; 2] = ["--permissions", "approve-all"];

/// A rig whose agent `main` runs on the model.
pub struct Bench {
    pub model: StrictModel,
    rig: Rig,
}

impl std::ops::Deref for Bench {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

pub fn adopt(rig: &Rig, model: &StrictModel) {
    let models = json!([{ "id": "one", "reasoning": true, "input": ["text", "image"] }, { "id": "two" }, { "id": "small", "contextWindow": 8000 }]);
    rig.configure(json!({
        "models": { "providers": { "lab": { "baseUrl": model.url(), "models": models } } },
        "agents": { "defaults": { "model": { "primary": MODEL }, "workspace": rig.path("repo") } },
    }));
}

impl Bench {
    pub fn new() -> Self {
        Self::on(Rig::new())
    }

    fn on(rig: Rig) -> Self {
        Self::with(rig, StrictModel::start())
    }

    pub fn with(rig: Rig, model: StrictModel) -> Self {
        adopt(&rig, &model);
        Self { model, rig }
    }

    fn configured(more: Value) -> Self {
        let bench = Self::new();
        bench.configure(more);
        bench
    }

    pub fn main_turn(&self, message: &str, flags: &[&str]) -> std::process::Command {
        self.turn(message, &[&["--agent", "main"], flags].concat())
    }

    pub fn tell(&self, message: &str, flags: &[&str]) -> Finished {
        Watched::piped(self.main_turn(message, flags)).finish()
    }

    pub fn play(&self, moves: impl IntoIterator<Item = Move>, flags: &[&str]) -> Finished {
        self.tell(&self.model.script(moves), flags)
    }

    /// What the model is told of a call, with everything allowed.
    #[track_caller]
    pub fn result(&self, tool: &str, arguments: Value) -> String {
        self.play([Move::call(tool, arguments)], &ALLOW).ok().stdout.trim_end().to_owned()
    }

    /// The tools that a new turn is shown.
    pub fn tools(&self) -> Vec<String> {
        self.tell("hi", &[]).ok();
        self.model.last().tool_names().into_iter().map(str::to_owned).collect()
    }

    pub fn tasks(&self) -> Vec<Value> {
        self.drover(&["tasks", "--json"]).ok().json()["tasks"].as_array().unwrap().clone()
    }
}

/// Installs a plugin whose hooks are lines of shell, run in its folder.
pub fn hooks(rig: &Rig, id: &str, hooks: &[(&str, &str)]) {
    let hook = |(event, line): &(&str, &str)| json!({ "event": event, "command": "sh", "args": ["-c", line] });
    manifest(rig, id, &json!({ "hooks": hooks.iter().map(hook).collect::<Value>() }));
}

fn manifest(rig: &Rig, id: &str, manifest: &Value) {
    rig.write(&format!("home/.drover/plugins/{id}/drover.plugin.json"), manifest.to_string());
}
