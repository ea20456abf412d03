use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[expect(clippy::struct_excessive_bools, reason = "each is one independent quirk")]
pub struct Profile {
    /// Where it keeps its conversations and its journal. Without one it keeps nothing.
    pub home: Option<PathBuf>,
    pub controls: Controls,
    /// Further config options, as they go on the wire.
    pub options: Vec<Value>,
    pub can_resume: bool,
    /// It gives one conversation a page.
    pub can_list: bool,
    pub can_fork: bool,
    pub can_steer: bool,
    pub cannot_load: bool,
    pub http_mcp: bool,
    /// Whether a prompt may hold images, audio and the content of files.
    pub takes_content: bool,
    /// Whether a conversation's model outlives the process.
    pub keeps_model: bool,
    /// The kind of login that it reports unasked, as Claude's and Codex's adapters do; `none` is one.
    pub login: Option<String>,
    pub protocol_version: Option<u16>,
    /// A method that it never answers.
    pub hangs_at: Option<String>,
    /// A method that it answers with this error.
    pub fails_at: Option<(String, Value)>,
    /// A method at which it writes to stderr and exits.
    pub dies_at: Option<String>,
    /// Whether it lives on when its stdin closes.
    pub outstays: bool,
}

impl Profile {
    pub const VARIABLE: &str = "SCRIPTED_AGENT";
}

/// How it advertises its model, thinking level and mode. It starts in `auto`, which never asks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Controls {
    #[default]
    None,
    ConfigOptions,
    /// `models` and `modes`. Like some real agents, it then accepts any model's name.
    Legacy,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Step {
    Say(String),
    /// One chunk for each number below this, each in a write of its own.
    Count(u32),
    /// One chunk of this many bytes.
    Large(usize),
    /// A `session/update` with this body.
    Update(Value),
    /// This text on stdout, as a line.
    Raw(String),
    EndlessLine,
    /// Sends a request of this method, and says the error code that it gets.
    Request(String),
    /// Asks for permission, offering these kinds, and says `<kind>` or `<cancelled>`. If allowed
    /// it writes the call's diffs. In `auto` mode it does that without asking.
    Ask {
        call: Value,
        offers: Vec<String>,
    },
    /// Sends a request of this method with these parameters, and says the result.
    Call(String, Value),
    /// Asks for permission and goes on without the answer.
    AskAndGoOn(Value),
    /// Takes back its last request.
    Withdraw,
    /// Answers an earlier prompt of this process once more.
    StaleResult,
    /// Starts a process that leaves the group and the parent, and ignores SIGTERM.
    Daemon,
    /// Runs this with `sh -e` in its folder, as a tool call. If that fails, so does the turn.
    Shell(String),
    /// The same with no word of it, as an agent's hook would.
    SilentShell(String),
    /// Says the earlier prompts' plain texts, joined by `|`.
    Recall,
    /// Says the content of each file that a prompt of this process has linked to, or the error.
    ReadFiles,
    /// Says its settings, folder and environment as JSON.
    Report,
    SwitchMode(String),
    /// Waits until someone opens this FIFO for writing.
    Await(PathBuf),
    /// Waits for `session/cancel`, and ends the turn as cancelled.
    AwaitCancel,
    /// Waits until it has been steered, and says with what.
    AwaitSteering,
    /// Never ends the turn, whatever it is told.
    Hang,
    /// Ends the turn with this result. Later steps still run.
    End(Value),
    /// Ends the turn with this error.
    Fail(Value),
    Exit {
        code: i32,
        stderr: String,
    },
}

impl Step {
    pub fn say(text: &str) -> Self {
        Self::Say(text.to_owned())
    }

    pub fn end(stop_reason: &str) -> Self {
        Self::End(json!({ "stopReason": stop_reason }))
    }

    /// With the lasting grant first, as some real agents have it.
    pub fn ask(call: Value) -> Self {
        Self::Ask {
            call,
            offers: ["allow_always", "allow_once", "reject_once"].map(String::from).into(),
        }
    }

    pub fn write(path: &str) -> Self {
        let diff = json!({ "type": "diff", "path": path, "oldText": "old\n", "newText": "new\n" });
        Self::ask(json!({ "title": format!("Write {path}"), "kind": "edit", "content": [diff] }))
    }
}

/// The prompt that makes the agent take these steps.
pub fn script(steps: &[Step]) -> String {
    serde_json::to_string(steps).unwrap()
}
