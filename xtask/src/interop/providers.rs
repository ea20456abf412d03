//! Our own runtime against aimock, whose reading of each provider's API is not ours.

use std::path::Path;

use drover_testkit::{Watched, http_get};
use serde_json::{Value, json};

use super::Scenario;
use super::platforms::Stage;
use crate::isolation::Scratch;

pub const PACKAGE: &str = "@copilotkit/aimock@1.44.0";
const ADDRESS: &str = "127.0.0.1:4010";
const ANSWER: &str = "The note says quince, and that is the whole of it.";

macro_rules! scenarios {
    ($($api:literal at $path:literal,)*) => {
        [$(Scenario { name: concat!($api, ": a streamed turn with tools"), run: |stage| turn(stage, $api, $path, None) }),*]
    };
}

pub(super) const SCENARIOS: [Scenario<Stage>; 6] = scenarios! {
    "openai-completions" at "/v1/chat/completions",
    "openai-responses" at "/v1/responses",
    "azure-openai-responses" at "/v1/responses",
    "anthropic-messages" at "/v1/messages",
    "google-generative-ai" at ":streamGenerateContent",
    "ollama" at "/api/chat",
};

/// In the Copilot CLI, if one is given.
pub fn turn(stage: &Stage, api: &str, path: &str, copilot: Option<&Path>) {
    let scratch = Scratch::new(&stage.peers).unwrap();
    std::fs::write(scratch.repo().join("note.txt"), "quince").unwrap();
    let calls = json!([{ "name": "ls", "arguments": "{}" }, { "name": "read", "arguments": json!({ "path": "note.txt" }).to_string() }]);
    let fixtures = json!({ "fixtures": [
        { "match": { "userMessage": "And again" }, "response": { "content": "Still quince." } },
        { "match": { "toolResultContains": "quince" }, "response": { "content": ANSWER } },
        { "match": { "userMessage": "Read the note", "hasToolResult": false }, "response": { "toolCalls": calls } },
    ] });
    scratch.write("fixtures.json", &fixtures.to_string());
    let mut command = scratch.command("llmock");
    command
        .args(["--strict", "--chunk-size", "5", "--fixtures"])
        .arg(scratch.home().join("fixtures.json"));
    let mock = Watched::piped(command);
    mock.expect_out(ADDRESS);

    let runtime = if copilot.is_some() { "copilot" } else { "openclaw" };
    let provider = json!({
        "baseUrl": format!("http://{ADDRESS}"), "api": api, "apiKey": "dummy-key",
        "agentRuntime": { "id": runtime }, "request": { "allowPrivateNetwork": true },
    });
    let config = json!({
        "models": { "providers": { "mock": provider } }, "agents": { "defaults": { "model": "mock/m" } },
        "plugins": { "entries": { "copilot": { "config": { "cliPath": copilot } } } },
    });
    scratch.write(".drover/drover.json5", &config.to_string());
    let say = |message| {
        let mut command = scratch.command(&stage.built.drover);
        command.args(["agent", "--agent", "main", "--stream-json", "-m", message]);
        Watched::piped(command).finish().ok().json_lines()
    };
    let events = say("Read the note");
    let texts: Vec<_> = events
        .iter()
        .filter(|it| it["type"] == "text")
        .map(|it| it["text"].as_str().unwrap())
        .collect();
    assert!(texts.len() > 5 && texts.concat() == ANSWER, "{events:#?}");
    assert_eq!(
        events.iter().filter(|it| it["type"] == "tool" && it["status"] == "completed").count(),
        2
    );
    let result = say("And again").pop().unwrap();
    assert_eq!(
        [&result["payloads"][0]["text"], &result["meta"]["agentMeta"]["agentHarnessId"]],
        ["Still quince.", runtime]
    );

    let journal: Value = http_get(ADDRESS, "/__aimock/journal").unwrap().1.parse().unwrap();
    let paths: Vec<_> =
        journal.as_array().unwrap().iter().map(|it| it["path"].as_str().unwrap()).collect();
    assert!(paths.len() == 3 && paths.iter().all(|it| it.contains(path)), "{paths:?}");
    mock.signal(rustix::process::Signal::KILL);
    mock.finish();
}
