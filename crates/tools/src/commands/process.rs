use std::sync::Arc;
use std::time::Duration;

use drover_domain::text::excerpt;
use drover_domain::{ToolCall, ToolKind};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::io::AsyncWriteExt;

use super::exec::report;
use super::shell::Process;
use crate::{Plan, ToolError, TurnTools};

const USUAL_POLL_MS: u64 = 5000;
const MAX_POLL_MS: u64 = 120_000;
const USUAL_LOG_LINES: usize = 200;
const WRITE_DEADLINE: Duration = Duration::from_secs(10);
#[rustfmt::skip]
const KEYS: [(&str, &str); 12] = [
    ("enter", "\r"), ("tab", "\t"), ("escape", "\x1b"), ("esc", "\x1b"), ("space", " "), ("backspace", "\x7f"),
    ("up", "\x1b[A"), ("down", "\x1b[B"), ("right", "\x1b[C"), ("left", "\x1b[D"), ("home", "\x1b[H"), ("end", "\x1b[F"),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Action {
    List,
    Poll,
    Log,
    Write,
    SendKeys,
    Submit,
    Paste,
    Kill,
    Clear,
    Remove,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Params {
    action: Action,
    session_id: Option<String>,
    /// For write, submit or paste
    #[serde(default, alias = "text", alias = "literal")]
    data: String,
    /// Such as Enter, Up or C-c
    #[serde(default)]
    keys: Vec<String>,
    #[serde(default)]
    #[schemars(skip)]
    hex: Vec<String>,
    #[schemars(skip)]
    bracketed: Option<bool>,
    /// Close its input
    #[serde(default)]
    eof: bool,
    /// First line of the log, from 0
    offset: Option<usize>,
    limit: Option<usize>,
    /// Milliseconds that poll waits for its end
    timeout: Option<u64>,
}

pub async fn process(params: Params, turn_tools: Arc<TurnTools>) -> Result<Plan, ToolError> {
    let all = turn_tools.toolbox.shell.in_background();
    let line =
        |it: &Arc<Process>| format!("{} ({}): {}", it.id, it.state(), excerpt(&it.command, 120));
    let listing = if all.is_empty() {
        "No command is in the background.".to_owned()
    } else {
        all.iter().map(line).collect::<Vec<_>>().join("\n")
    };
    if params.action == Action::List {
        return Ok(Plan::free("List the commands", async { Ok(listing) }));
    }
    let process = all
        .into_iter()
        .find(|it| Some(&it.id) == params.session_id.as_ref())
        .ok_or(format!("There is no such sessionId.\n{listing}"))?;
    let title = format!("{:?} {}", params.action, excerpt(&process.command, 80));
    Ok(match params.action {
        Action::List | Action::Poll => Plan::free(title, async move {
            process
                .wait(Duration::from_millis(
                    params.timeout.unwrap_or(USUAL_POLL_MS).min(MAX_POLL_MS),
                ))
                .await;
            Ok(report(&process))
        }),
        Action::Log => Plan::free(title, async move {
            let log = process.log();
            let limit = params.limit.unwrap_or(USUAL_LOG_LINES);
            let count = log.lines().count();
            let first = params.offset.unwrap_or(count.saturating_sub(limit));
            Ok(format!(
                "{}\n[from line {first} of {count}; {}]",
                log.lines().skip(first).take(limit).collect::<Vec<_>>().join("\n"),
                process.state()
            ))
        }),
        Action::Clear if process.ending().is_none() => {
            return Err("It is still running; remove would kill it.".into());
        }
        Action::Kill | Action::Clear | Action::Remove => Plan::free(title, async move {
            process.kill().await;
            turn_tools
                .toolbox
                .shell
                .end(|it| it.id == process.id && params.action != Action::Kill)
                .await;
            Ok(report(&process))
        }),
        Action::Write | Action::SendKeys | Action::Submit | Action::Paste => {
            feed(process, input(&params)?, params.eof)
        }
    })
}

fn input(params: &Params) -> Result<Vec<u8>, ToolError> {
    let mut bytes = params.data.clone().into_bytes();
    for byte in &params.hex {
        bytes.push(
            u8::from_str_radix(byte.trim_start_matches("0x"), 16)
                .map_err(|_| format!("{byte:?} is no byte in hex."))?,
        );
    }
    for key in &params.keys {
        let name = key.to_lowercase();
        match (
            KEYS.iter().find(|(known, _)| *known == name),
            name.strip_prefix("c-").or(name.strip_prefix("ctrl+")).map(str::as_bytes),
        ) {
            (Some((_, sequence)), _) => bytes.extend(sequence.bytes()),
            (_, Some([letter @ b'a'..=b'z'])) => bytes.push(letter - b'a' + 1),
            _ => bytes.extend(key.bytes()),
        }
    }
    Ok(match params.action {
        Action::Submit => [&bytes, &b"\n"[..]].concat(),
        Action::Paste if params.bracketed != Some(false) => {
            [&b"\x1b[200~"[..], &bytes, b"\x1b[201~"].concat()
        }
        _ => bytes,
    })
}

/// What is typed into a shell is a command like any other, and is asked about as one.
fn feed(process: Arc<Process>, bytes: Vec<u8>, closes: bool) -> Plan {
    let call = ToolCall {
        title: format!("Type into {}", excerpt(&process.command, 80)),
        kind: ToolKind::Execute,
        command: Some(String::from_utf8_lossy(&bytes).into_owned()),
        input: serde_json::json!({ "into": process.command }),
        ..ToolCall::default()
    };
    Plan::new(call, async move {
        let mut stdin = process.stdin.lock().await;
        let pipe = stdin
            .as_mut()
            .ok_or("Its input is closed. Start it with background to keep that open.")?;
        let written = tokio::time::timeout(WRITE_DEADLINE, pipe.write_all(&bytes))
            .await
            .map_err(|_| "It does not read its input.")?;
        written.map_err(|_| format!("It takes no more input ({}).", process.state()))?;
        stdin.take_if(|_| closes);
        Ok(format!("Sent {} bytes.", bytes.len()))
    })
}
