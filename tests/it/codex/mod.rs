//! The native Codex runtime, in the built binary, against a strict model. `acp` has Codex's other way.
//!
//! The app-server is a stand-in, unless `DROVER_TEST_CODEX` names the real one, as it does in the
//! interop run. `antics` needs the stand-in.

mod acp;
mod antics;
mod approvals;
mod commands;
mod relay;
mod setup;
mod tools;
mod turns;

use std::path::{Path, PathBuf};

use drover_testkit::chat::{FakeChat, Place, Platform};
use drover_testkit::model::{Move, StrictModel};
use serde_json::{Value, json};

use crate::native::Bench;
use crate::rig::Rig;

const KEY: &str = "dummy-key-0123456789";
const OWNER: u64 = 1;
const MEMBER: u64 = 2;
const DM: Place = Place::direct(OWNER);
/// The real one offers these tools only on request, and with the others it would look for a network.
const FEATURES: &str = "--enable request_permissions_tool --enable default_mode_request_user_input --disable plugins --disable apps";

/// With Codex installed, and nothing that runs on it.
fn installed() -> Bench {
    let bench = Bench::with(Rig::bare(), StrictModel::start().with_responses());
    let stand_in = || drover_testkit::program("scripted-codex");
    let program = std::env::var_os("DROVER_TEST_CODEX").map_or_else(stand_in, PathBuf::from);
    let (log, program) = (bench.path("servers").display().to_string(), program.display());
    bench.program(
        "bin/codex",
        &format!("#!/bin/sh\necho $$ >> '{log}'\nexec '{program}' \"$@\" {FEATURES}\n"),
    );
    bench
}

/// Its agent `main` is given to Codex by name, with the plugin left off.
pub fn bench() -> Bench {
    let bench = installed();
    provide(
        &bench,
        "lab",
        json!({ "api": "openai-responses", "apiKey": KEY, "agentRuntime": { "id": "codex" } }),
    );
    bench
}

/// The plugin is on, `openai` is the strict model, and `main` stays on the built-in runtime.
fn plugged() -> Bench {
    let bench = installed();
    provide(
        &bench,
        "openai",
        json!({ "baseUrl": format!("{}/v1", bench.model.url()), "apiKey": KEY }),
    );
    plugin(&bench, json!({ "enabled": true }));
    bench
}

fn plugin(bench: &Bench, entry: Value) {
    bench.configure(json!({ "plugins": { "entries": Value::from_iter([("codex", entry)]) } }));
}

fn provide(bench: &Bench, name: &str, provider: Value) {
    bench.configure(json!({ "models": { "providers": Value::from_iter([(name, provider)]) } }));
}

fn chat(bench: &Bench) -> FakeChat {
    let (chat, id) = (FakeChat::start(Platform::Telegram), |user| Platform::Telegram.user_id(user));
    bench.configure(json!({ "channels": { "telegram": chat.config() } }));
    bench.configure(json!({
        "channels": { "telegram": { "allowFrom": [id(OWNER), id(MEMBER)] } }, "messages": { "queue": { "debounceMs": 0 } },
        "commands": { "ownerAllowFrom": [format!("telegram:{}", id(OWNER))] },
    }));
    chat
}

/// The pid of each app-server that has been started.
pub fn servers(bench: &Bench) -> Vec<i32> {
    let text = std::fs::read_to_string(bench.path("servers")).unwrap_or_default();
    text.lines().map(|pid| pid.parse().unwrap()).collect()
}

/// Outside Codex's sandbox, for which it must ask.
fn command(line: &str) -> Move {
    Move::call(
        "exec_command",
        json!({ "cmd": line, "sandbox_permissions": "require_escalated", "justification": "It is needed" }),
    )
}

pub fn patch(path: &Path) -> Move {
    let body = format!("*** Begin Patch\n*** Add File: {}\n+new\n*** End Patch", path.display());
    Move::call("exec_command", json!({ "cmd": format!("apply_patch <<'EOF'\n{body}\nEOF") }))
}

/// Codex's own by their names, and ours as `drover/<name>`.
fn tools(bench: &Bench) -> Vec<String> {
    let name = |tool: &Value| tool["name"].as_str().unwrap_or_default().to_owned();
    let names = |tool: &Value| match tool["tools"].as_array() {
        Some(inner) => inner.iter().map(|it| format!("{}/{}", name(tool), name(it))).collect(),
        None => vec![name(tool)],
    };
    bench.model.last().body["tools"].as_array().unwrap().iter().flat_map(names).collect()
}

/// All that this role had said, as the model last saw it.
fn heard(bench: &Bench, role: &str) -> String {
    bench.model.last().texts(role).join("|")
}

fn runtime_of(bench: &Bench, flags: &[&str]) -> Value {
    let result = bench.tell("hi", &[flags, &["--json"]].concat()).ok().json();
    result.pointer("/meta/agentMeta/agentHarnessId").unwrap_or_else(|| panic!("{result:#}")).clone()
}
