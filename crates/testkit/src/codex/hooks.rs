//! The hooks on its command line.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use super::thread::Thread;
use super::turn::CodexTurn;

/// The variable that has it trust no hook, as managed settings can.
pub const FORBIDS_HOOKS: &str = "SCRIPTED_CODEX_FORBIDS_HOOKS";

/// Each event, with its command.
fn given() -> impl Iterator<Item = (String, String)> {
    std::env::args().filter_map(|argument| {
        let (event, rest) = argument.strip_prefix("hooks.")?.split_once('=')?;
        let quoted = rest.split_once(",command=")?.1.rsplit_once(",timeout=")?.0;
        Some((event.to_owned(), serde_json::from_str(quoted).unwrap()))
    })
}

fn hash(command: &str) -> String {
    uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_OID, command.as_bytes()).to_string()
}

fn trusts(thread: &Thread, event: &str, command: &str) -> bool {
    std::env::var_os(FORBIDS_HOOKS).is_none()
        && thread.setup["config"]["hooks.state"][event]["trusted_hash"] == hash(command)
}

pub fn listed(thread: Option<&Thread>) -> Value {
    let row = |(event, command): (String, String)| {
        let trust = if thread.is_some_and(|it| trusts(it, &event, &command)) {
            "trusted"
        } else {
            "untrusted"
        };
        json!({ "key": event, "source": "sessionFlags", "enabled": true, "currentHash": hash(&command), "trustStatus": trust })
    };
    given().map(row).collect()
}

/// Returns why it blocks, if it does. One that fails in any other way is passed over.
pub async fn run(turn: &CodexTurn, event: &str, mut input: Value) -> Option<String> {
    let (_, line) = given().find(|(it, line)| it == event && trusts(&turn.thread, event, line))?;
    input["hook_event_name"] = event.into();
    let mut command = tokio::process::Command::new("/bin/sh");
    command.args(["-c", &line]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.kill_on_drop(true).spawn().unwrap();
    let _ = child.stdin.take().unwrap().write_all(input.to_string().as_bytes()).await;
    let output = child.wait_with_output().await.unwrap();
    let answer: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    let (status, why) = match output.status.code() {
        Some(2) => ("blocked", Some(String::from_utf8_lossy(&output.stderr).trim().to_owned())),
        Some(0) if answer["decision"] == "block" => {
            ("blocked", Some(super::text(&answer["reason"]).to_owned()))
        }
        Some(0) => ("completed", None),
        _ => ("failed", None),
    };
    tell(turn, event, status, why.as_deref().unwrap_or_default());
    why
}

pub fn tell(turn: &CodexTurn, event: &str, status: &str, words: &str) {
    let (first, rest) = event.split_at(1);
    let run = json!({ "eventName": first.to_lowercase() + rest, "source": "sessionFlags", "status": status, "entries": [{ "text": words }] });
    turn.tell("hook/completed", json!({ "run": run }));
}
