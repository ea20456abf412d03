use std::path::PathBuf;

use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, ValueEnum, ValueHint};
use drover_domain::{AgentId, PermissionProfile, RunId, SessionId};

use crate::output::Format;

/// Run one turn on a coding agent
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(group(ArgGroup::new("text").required(true).multiple(true).args(["message", "message_file"])))]
#[command(group(ArgGroup::new("session").required(true).multiple(true).args(["agent", "to", "session_key", "session_id"])))]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct Args {
    /// The message
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    pub message: Option<String>,
    /// Read the message from a UTF-8 file of up to 4 MiB; - is stdin
    #[arg(long, value_name = "PATH")]
    pub message_file: Option<PathBuf>,

    /// A configured agent, `main`, or a harness: claude, codex, gemini, opencode, qwen, copilot,
    /// demo, ... A harness has one session for each folder
    #[arg(long, value_name = "ID", help_heading = SESSION)]
    pub agent: Option<AgentId>,
    /// agent:<agent-id>:<name>, or a name within the agent
    #[arg(long, value_name = "KEY", help_heading = SESSION)]
    pub session_key: Option<String>,
    /// The session with this id; an unknown id starts one
    #[arg(long, value_name = "ID", help_heading = SESSION)]
    pub session_id: Option<SessionId>,
    /// A recipient, from whom the session key is derived
    #[arg(short, long, value_name = "DEST", value_parser = NonEmptyStringValueParser::new(), help_heading = SESSION)]
    pub to: Option<String>,
    /// Work in this folder
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, help_heading = SESSION)]
    pub cwd: Option<PathBuf>,
    /// Start the session afresh
    #[arg(long, help_heading = SESSION)]
    pub new: bool,

    /// One of the agent's models, for this run
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new(), help_heading = TURN)]
    pub model: Option<String>,
    /// off, minimal, low, medium, high, or another level that the agent has; the session keeps it
    #[arg(long, value_name = "LEVEL", value_parser = NonEmptyStringValueParser::new(), help_heading = TURN)]
    pub thinking: Option<String>,
    /// How permission requests are answered in this run [default: approve-reads]
    #[arg(long, value_name = "MODE", value_parser = profiles(), ignore_case = true, help_heading = TURN)]
    pub permissions: Option<PermissionProfile>,
    /// Stop the turn after this long; 0 is unlimited [default: 600]
    #[arg(long, value_name = "SECONDS", help_heading = TURN)]
    pub timeout: Option<u64>,
    /// An idempotency key: a run with this id is never run twice
    #[arg(long, value_name = "ID", help_heading = TURN)]
    pub run_id: Option<RunId>,
    /// Run in this process, without a gateway. In this version every run does
    #[arg(long, help_heading = TURN)]
    pub local: bool,
    /// Fail if the gateway cannot run the turn
    #[arg(long, conflicts_with = "local", help_heading = TURN)]
    pub no_fallback: bool,

    /// Print one JSON document
    #[arg(long, help_heading = OUTPUT)]
    json: bool,
    /// Print one JSON event a line, the result last
    #[arg(long, conflicts_with = "json", help_heading = OUTPUT)]
    stream_json: bool,
    /// Show thoughts and steps on stderr, also in a pipe; the session keeps it
    #[arg(long, value_name = "on|off", ignore_case = true, hide_possible_values = true, help_heading = OUTPUT)]
    pub verbose: Option<Switch>,

    /// Send the reply to a chat. This version has no channels, so the delivery fails
    #[arg(long, help_heading = DELIVERY)]
    pub deliver: bool,
    /// The channel to deliver on
    #[arg(long, value_name = "CHANNEL", help_heading = DELIVERY)]
    pub channel: Option<String>,
    /// Deliver to this target instead
    #[arg(long, value_name = "TARGET", allow_hyphen_values = true, help_heading = DELIVERY)]
    reply_to: Option<String>,
    /// Deliver on this channel instead
    #[arg(long, value_name = "CHANNEL", help_heading = DELIVERY)]
    pub reply_channel: Option<String>,
    /// Deliver from this account instead
    #[arg(long, value_name = "ID", help_heading = DELIVERY)]
    reply_account: Option<String>,
}

const SESSION: &str = "Session (give at least one of the first four)";
const TURN: &str = "Turn";
const OUTPUT: &str = "Output";
const DELIVERY: &str = "Delivery";

const EXAMPLES: &str = "\
Examples:
  drover agent --agent demo -m hello
  drover agent --agent claude -m \"fix the failing test\"
  drover agent --agent claude -m \"now add a changelog entry\"     (the same conversation)
  drover agent --agent codex --model openai/gpt-5.5/high --new --message-file task.md
  git diff | drover agent --agent gemini --message-file - --permissions deny-all --json

Exit status: 0 the turn completed, 1 it did not, 2 wrong usage, 130 and 143 signals.";

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Switch {
    On,
    Off,
}

fn profiles() -> impl TypedValueParser<Value = PermissionProfile> {
    PossibleValuesParser::new(PermissionProfile::ALL.map(PermissionProfile::as_str))
        .try_map(|name| name.parse())
}

impl Args {
    pub fn format(&self) -> Format {
        if self.stream_json { Format::StreamJson } else { Format::json_if(self.json) }
    }

    pub fn reads_stdin(&self) -> bool {
        self.message_file.as_ref().is_some_and(|path| path.as_os_str() == "-")
    }
}
