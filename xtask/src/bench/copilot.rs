//! A warm turn in the Copilot CLI, through Drover and bare, with the same prompt, tools and model.

use std::io::{BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use drover_testkit::copilot::{framed, read_frame};
use drover_testkit::model::{Heard, Move, StrictModel};
use serde_json::{Value, json};

use super::gateway::REPLY;
use super::samples::Samples;
use super::stdout_of;
use crate::isolation::Scratch;
use crate::tools::{Built, Peers};

/// The CLI's own time varies by more than Drover adds.
const TURNS_A_ROUND: usize = 5;

pub fn run(rounds: usize, peers: &Peers) -> Result<()> {
    let (scratch, model, drover) =
        (Scratch::new(peers)?, StrictModel::start(), Built::at(true)?.drover);
    let provider = json!({ "baseUrl": model.url(), "apiKey": "dummy-key", "agentRuntime": { "id": "copilot" }, "request": { "allowPrivateNetwork": true } });
    let config = json!({
        "models": { "providers": { "p": provider } }, "agents": { "defaults": { "model": "p/m", "workspace": scratch.repo() } },
        "plugins": { "entries": { "copilot": { "config": { "cliPath": peers.copilot()? } } } },
    });
    scratch.write(".drover/drover.json5", &config.to_string());
    let gateway = scratch.serve(scratch.command(&drover));
    let mut link = gateway.link();
    link.ask("agent:main:first", "hello");
    let mut bare =
        Bare::start(scratch.command(peers.copilot()?), &scratch, &model.last(), model.url())?;

    let mut samples = <[Samples; 3]>::default();
    for round in 0..=rounds * TURNS_A_ROUND {
        for contestant in (0..3).map(|place| (place + round) % 3) {
            let (prompt, started) = (model.script([Move::say(REPLY)]), Instant::now());
            let reply = match contestant {
                0 => bare.turn(&prompt)?,
                1 => link.ask("agent:main:linked", &prompt),
                _ => {
                    let mut command = scratch.command(&drover);
                    command.args(["agent", "--agent", "main", "-m", &prompt]);
                    stdout_of(command)?
                }
            };
            samples[contestant].push_if(round > 0, started.elapsed());
            ensure!(reply.trim_end() == REPLY, "a wrong reply: {reply}");
            model.take();
        }
    }
    bare.process.wait()?;
    let [bare, linked, commanded] = &samples;
    println!(
        "\n| A warm turn in the Copilot CLI | Time | Added | Goal |\n|---|---|---|---|\n| Bare | {bare} | | |"
    );
    for (name, samples, goal) in [
        ("Through the gateway", linked, "10 ms or less"),
        ("The same from the command line", commanded, ""),
    ] {
        println!("| {name} | {samples} | {:.1} ms | {goal} |", samples.median() - bare.median());
    }
    Ok(())
}

struct Bare {
    process: Child,
    output: BufReader<ChildStdout>,
}

impl Bare {
    /// Its session is set up to send what Drover's sent as `request`.
    fn start(mut cli: Command, scratch: &Scratch, request: &Heard, url: &str) -> Result<Self> {
        cli.args(["--server", "--stdio", "--no-auto-update", "--no-auto-login"])
            .env("COPILOT_DISABLE_KEYTAR", "1");
        let mut process = cli.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut this =
            Self { output: BufReader::new(process.stdout.take().context("no stdout")?), process };
        let tools = request.body["tools"]
            .as_array()
            .context("no tools")?
            .iter()
            .map(|it| it["function"].clone());
        let bridged = |mut tool: Value| {
            (tool["overridesBuiltInTool"], tool["defer"]) = (true.into(), "never".into());
            tool
        };
        let setup = json!({
            "sessionId": "bare", "model": "m", "workingDirectory": scratch.repo(), "streaming": true, "requestUserInput": true,
            "systemMessage": { "mode": "replace", "content": request.texts("system").concat() },
            "tools": tools.filter(|it| it["name"] != "ask_user").map(bridged).collect::<Value>(), "availableTools": request.tool_names(),
            "provider": { "type": "openai", "wireApi": "completions", "baseUrl": url, "apiKey": "dummy-key" },
            "enableSessionTelemetry": false, "enableConfigDiscovery": false, "enableFileHooks": false, "enableHostGitOperations": false,
            "enableSkills": false, "skipCustomInstructions": true, "disabledMcpServers": ["github-mcp-server"],
            "largeOutput": { "enabled": false }, "toolSearch": { "enabled": false },
        });
        for (method, params) in [("connect", json!({})), ("session.create", setup)] {
            this.send(method, &params)?;
            while this.next()?.get("result").is_none() {}
        }
        Ok(this)
    }

    fn turn(&mut self, prompt: &str) -> Result<String> {
        self.send("session.send", &json!({ "sessionId": "bare", "prompt": prompt }))?;
        let mut reply = String::new();
        loop {
            let event = &self.next()?["params"]["event"];
            match event["type"].as_str() {
                Some("assistant.message_delta") => {
                    reply.extend(event["data"]["deltaContent"].as_str());
                }
                Some("session.idle") => return Ok(reply),
                _ => {}
            }
        }
    }

    fn send(&mut self, method: &str, params: &Value) -> Result<()> {
        let frame = framed(json!({ "id": 1, "method": method, "params": params }));
        Ok(self.process.stdin.as_mut().context("no stdin")?.write_all(frame.as_bytes())?)
    }

    fn next(&mut self) -> Result<Value> {
        let message = read_frame(&mut self.output).context("the CLI ended early")?;
        ensure!(message["error"].is_null(), "the CLI refused: {message}");
        Ok(message)
    }
}
