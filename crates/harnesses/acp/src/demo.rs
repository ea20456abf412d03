//! A small ACP agent with no model behind it, for trying Drover without an account.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use agent_client_protocol_schema::v1 as acp;
use drover_domain::text::{excerpt, without_folder_note};
use drover_rpc::{Connection, Error, ErrorObject, Message};
use serde_json::{Value, json};
use tokio::io::Stdin;

use crate::tools::text_of;

/// The hidden subcommand that must call [`serve`].
pub const SUBCOMMAND: &str = "demo-agent";

const NOTE: &str = "drover-demo.txt";
const NOTE_TEXT: &str = "Drover's demo agent wrote this after you allowed it. You can delete it.\n";
const ANSWER_TIMEOUT: Duration = Duration::from_hours(24);

/// Serves one client on stdin and stdout, until it hangs up.
pub async fn serve() {
    let mut client = Connection::new(tokio::io::stdin(), tokio::io::stdout());
    while serve_one(&mut client).await.is_ok() {}
    client.finish().await;
}

async fn serve_one(client: &mut Connection<Stdin>) -> Result<(), Error> {
    let request = client.recv(|_, message| match message {
        Message::Request { id, method, params } => {
            Some((id, method.into_owned(), params.to_owned()))
        }
        _ => None,
    });
    let Some((id, method, params)) = request.await? else { return Ok(()) };
    let result = match method.as_str() {
        "initialize" => {
            json!({
                "protocolVersion": 1, "agentCapabilities": { "loadSession": true },
                "agentInfo": { "name": "drover-demo", "version": env!("CARGO_PKG_VERSION") },
            })
        }
        "session/new" => json!({ "sessionId": uuid::Uuid::new_v4().to_string() }),
        "session/load" => json!({}),
        "session/prompt" => {
            turn(client, serde_json::from_str(params.get())?).await?;
            json!({ "stopReason": "end_turn" })
        }
        _ => return client.refuse(&id, &ErrorObject::method_not_found()),
    };
    client.respond(&id, result)
}

async fn turn(client: &mut Connection<Stdin>, prompt: acp::PromptRequest) -> Result<(), Error> {
    let session = prompt.session_id;
    let message: String = prompt.prompt.into_iter().map(text_of).collect();
    let message = without_folder_note(&message).trim();
    // Drover puts word of an undo in a paragraph before the message.
    let last_paragraph = message.rsplit("\n\n").next().unwrap_or(message);
    let text = if last_paragraph.eq_ignore_ascii_case("write") {
        let path = std::path::absolute(NOTE).unwrap_or_else(|_| PathBuf::from(NOTE));
        let said = write_note(client, &session, &path).await?;
        format!("{said} No model is behind the demo agent.")
    } else {
        format!(
            "This is Drover's demo agent. No model is behind it, so it can only repeat you:\n\n\
             > {}\n\n\
             Send it \"write\" to see a permission request. For real work, choose an agent that you \
             have, with --agent or in a new session: claude, codex, gemini, opencode, qwen or copilot.",
            excerpt(message, 2000).replace('\n', "\n> ")
        )
    };
    let content = json!({ "type": "text", "text": text });
    update(client, &session, &json!({ "sessionUpdate": "agent_message_chunk", "content": content }))
}

async fn write_note(
    client: &mut Connection<Stdin>,
    session: &acp::SessionId,
    path: &Path,
) -> Result<String, Error> {
    let request = json!({
        "sessionId": session,
        "toolCall": {
            "toolCallId": "note",
            "title": format!("Write {NOTE}"),
            "kind": "edit",
            "content": [{ "type": "diff", "path": path.to_string_lossy(), "newText": NOTE_TEXT }],
        },
        "options": [
            { "optionId": "yes", "name": "Allow", "kind": "allow_once" },
            { "optionId": "no", "name": "Deny", "kind": "reject_once" },
        ],
    });
    let answer =
        client.call("session/request_permission", request, ANSWER_TIMEOUT, |_, _| {}).await?;
    let answer: Value = serde_json::from_str(answer.get())?;
    let written = (answer.pointer("/outcome/optionId").is_some_and(|chosen| chosen == "yes"))
        .then(|| std::fs::File::create_new(path)?.write_all(NOTE_TEXT.as_bytes()));
    let (status, said) = match written {
        Some(Ok(())) => ("completed", format!("I wrote {NOTE}.")),
        Some(Err(error)) => ("failed", format!("I could not write {NOTE}: {error}.")),
        None => ("failed", "That was not allowed, so I wrote nothing.".to_owned()),
    };
    let change =
        json!({ "sessionUpdate": "tool_call_update", "toolCallId": "note", "status": status });
    update(client, session, &change).map(|()| said)
}

fn update(
    client: &Connection<Stdin>,
    session: &acp::SessionId,
    update: &Value,
) -> Result<(), Error> {
    client.notify("session/update", json!({ "sessionId": session, "update": update }))
}
