//! The least that any client must do: three requests, and picking the text out of the updates.

use std::borrow::Cow;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

/// Typed, so that the baseline is not slowed by building a tree for each chunk.
#[derive(Deserialize)]
struct Incoming<'a> {
    #[serde(borrow)]
    params: Option<Params<'a>>,
    result: Option<Value>,
}

#[derive(Deserialize)]
struct Params<'a> {
    #[serde(borrow)]
    update: Update<'a>,
}

#[derive(Deserialize)]
struct Update<'a> {
    #[serde(borrow)]
    content: Content<'a>,
}

#[derive(Deserialize)]
struct Content<'a> {
    #[serde(borrow)]
    text: Cow<'a, str>,
}

pub fn turn(mut agent: Command, cwd: &Path, prompt: &str) -> Result<String> {
    let mut agent = agent.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let mut stdout = BufReader::with_capacity(64 * 1024, agent.stdout.take().context("no stdout")?);
    let stdin = agent.stdin.as_mut().context("no stdin")?;
    let (mut reply, mut line) = (String::new(), String::new());
    let mut call = |id: u8, method: &str, params: Value| -> Result<Value> {
        let request = json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params });
        stdin.write_all(format!("{request}\n").as_bytes())?;
        loop {
            line.clear();
            ensure!(stdout.read_line(&mut line)? > 0, "the agent ended early");
            let incoming: Incoming = serde_json::from_str(&line)?;
            match incoming.params {
                Some(params) => reply.push_str(&params.update.content.text),
                None => return incoming.result.context("the agent refused"),
            }
        }
    };
    call(1, "initialize", json!({ "protocolVersion": 1 }))?;
    let session = call(2, "session/new", json!({ "cwd": cwd, "mcpServers": [] }))?;
    call(
        3,
        "session/prompt",
        json!({ "sessionId": session["sessionId"], "prompt": [{ "type": "text", "text": prompt }] }),
    )?;
    agent.wait()?;
    Ok(reply)
}
