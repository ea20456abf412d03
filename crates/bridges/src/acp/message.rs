//! An editor's prompt, as one `agent` call.

use std::fmt::Write;

use agent_client_protocol_schema::v1 as acp;
use drover_domain::text::with_folder_note;
use drover_domain::{Caller, Failure, FailureKind, RunId, SessionKey};
use drover_protocol::{AgentParams, Upload};
use serde_json::json;

use super::Options;
use super::editor::EditorInfo;
use super::sessions::OpenSession;

/// How a prompt shows that it came through the bridge.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Provenance {
    Off,
    /// The prompt's run id shows it, which the transcript, the events and the hooks carry.
    Meta,
    /// A note to the agent shows it too.
    Receipt,
}

pub fn compose(
    prompt: Vec<acp::ContentBlock>,
    session: &OpenSession,
    options: &Options,
    editor: &EditorInfo,
) -> Result<AgentParams, Failure> {
    let (mut text, uploads) = flatten(prompt)?;
    let has_slash = begins_with_slash(&text);
    // Drover has carried out the commands of those who may give them. What is left must stay text.
    if !has_slash || editor.is_drover() {
        if options.prefix_cwd || has_slash {
            text = with_folder_note(&session.cwd, &text);
        }
        if options.provenance == Provenance::Receipt {
            let receipt = json!({ "bridge": "drover acp", "client": editor.name, "cwd": session.cwd, "session": session.key });
            let _ = write!(text, "\n\n[Source receipt: {receipt}]");
        }
    }
    let marked = (options.provenance != Provenance::Off).then(SessionKey::bridged_name);
    Ok(AgentParams {
        message: Some(text),
        attachments: Some(uploads),
        idempotency_key: Some(marked.and_then(|id| id.parse().ok()).unwrap_or_else(RunId::random)),
        session_key: Some(session.key.to_string()),
        caller_dir: Some(session.cwd.clone()),
        attended: Some(true),
        caller: Some(Caller::Editor),
        ..AgentParams::default()
    })
}

/// The gateway looks for a command past spaces, invisible marks and a backtick.
fn begins_with_slash(text: &str) -> bool {
    text.chars().find(|c| c.is_alphanumeric() || (c.is_ascii_graphic() && *c != '`')) == Some('/')
}

/// The words come first, with each file named where it stood, and then the files' contents.
fn flatten(prompt: Vec<acp::ContentBlock>) -> Result<(String, Vec<Upload>), Failure> {
    use acp::ContentBlock::{Image, Resource, ResourceLink, Text};
    use acp::EmbeddedResourceResource::{BlobResourceContents, TextResourceContents};

    let mut words = String::new();
    let mut files = String::new();
    let mut uploads = Vec::new();
    for block in prompt {
        let piece = match block {
            Text(content) => content.text,
            ResourceLink(link) => format!("[{}]({})", link.name, link.uri),
            Image(image) => {
                let file_name = Some(image.mime_type.replace('/', "."));
                uploads.push(Upload {
                    is_voice: None,
                    file_name,
                    mime_type: Some(image.mime_type),
                    content: image.data,
                });
                continue;
            }
            Resource(acp::EmbeddedResource { resource: TextResourceContents(file), .. }) => {
                let fence = fence_for(&file.text);
                let _ = write!(files, "\n\n{}:\n{fence}\n{}\n{fence}", file.uri, file.text);
                file.uri
            }
            Resource(acp::EmbeddedResource { resource: BlobResourceContents(file), .. }) => {
                let file_name = file.uri.rsplit('/').next().map(str::to_owned);
                uploads.push(Upload {
                    is_voice: None,
                    file_name,
                    mime_type: file.mime_type,
                    content: file.blob,
                });
                file.uri
            }
            _ => {
                return Err(FailureKind::Input
                    .because("A prompt may hold text, files and images, and no audio."));
            }
        };
        if words.ends_with(|c: char| !c.is_whitespace())
            && piece.starts_with(|c: char| !c.is_whitespace())
        {
            words.push(' ');
        }
        words.push_str(&piece);
    }
    match (words.trim().is_empty(), uploads.len()) {
        (true, 0) => Err(FailureKind::Input.because("The prompt is empty. Write something.")),
        (true, count) => Ok((format!("[Images attached: {count}]"), uploads)),
        (false, _) => Ok((words + &files, uploads)),
    }
}

/// A code fence that nothing in `text` can close.
fn fence_for(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    "`".repeat(longest.max(2) + 1)
}
