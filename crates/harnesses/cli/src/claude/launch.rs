//! How a Claude CLI is started, so that it can do nothing but talk and call the bridge.

use std::ffi::OsString;

use drover_domain::{Failure, FailureKind, McpEndpoint, ToolSchema};
use drover_models::Model;
use drover_process::Environment;
use serde_json::{Value, json};

use crate::CliBackend;

pub const COMMAND: &str = "claude";
pub const SERVER: &str = "drover";
pub const TOOL_PREFIX: &str = "mcp__drover__";

/// No `ANTHROPIC_API_KEY`: the CLI would prefer it to its login, and it may be what has just failed.
pub const VARIABLES: &[&str] = &[
    "CLAUDE_CONFIG_DIR",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_DISABLE_*",
    "CLAUDE_CODE_CLIENT_*",
    "CLAUDE_CODE_CERT_STORE",
    "DISABLE_AUTOUPDATER",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_TELEMETRY",
];

#[rustfmt::skip]
const ARGS: &[&str] = &[
    "--print", "--verbose", "--include-partial-messages",
    "--input-format", "stream-json", "--output-format", "stream-json",
    "--tools", "", "--strict-mcp-config", "--permission-mode", "dontAsk",
    // The user's settings may say how to reach the model. Their hooks would run commands.
    "--setting-sources", "user", "--settings", r#"{"disableAllHooks":true}"#,
];
/// These add to what [`ARGS`] allow, where a later flag would not take it back.
const WIDENING: [&str; 2] = ["--tools", "--mcp-config"];

/// Whatever the config says.
const FIXED: [(&str, &str); 4] = [
    // Or `@path` in a message has the CLI read that file.
    ("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1"),
    ("CLAUDE_CODE_DISABLE_CLAUDE_MDS", "1"),
    ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1"),
    ("ENABLE_TOOL_SEARCH", "false"),
];
const USUAL: [(&str, &str); 2] = [
    // Its own ten take minutes, during which a fallback waits.
    ("CLAUDE_CODE_MAX_RETRIES", "3"),
    // A call may wait for a person.
    ("MCP_TOOL_TIMEOUT", "2000000000"),
];
/// Others can read a process's arguments, but not its environment.
const SECRET: &str = "DROVER_BRIDGE_AUTHORIZATION";

/// The settings that a running CLI cannot change. A turn that needs others gets a new process.
#[derive(PartialEq)]
pub struct LaunchSettings {
    model: String,
    thinking: Option<String>,
    system: String,
    pub tools: Vec<ToolSchema>,
}

pub enum Start<'a> {
    New(&'a str),
    /// With a bookmark, it forgets what came after that.
    Resume(&'a str, Option<&'a str>),
    Unrecorded,
}

/// Fails for settings that cannot be followed.
pub fn check(backend: &CliBackend) -> Result<(), Failure> {
    let mut flags = backend.settings.args.iter().filter_map(|it| it.split('=').next());
    flags.find(|it| WIDENING.contains(it)).map_or(Ok(()), |flag| {
        Err(FailureKind::Config.because(format!(
            "{} has {flag}, whose tools would get round Drover's permissions. Remove it; bundleMcp gives the CLI Drover's tools.",
            backend.key("args")
        )))
    })
}

impl LaunchSettings {
    pub fn new(
        backend: &CliBackend,
        model: &Model,
        thinking: Option<String>,
        system: String,
        tools: &[ToolSchema],
    ) -> Result<Self, Failure> {
        Ok(Self {
            model: full_id(backend.model_id(model)?),
            thinking,
            system,
            tools: tools.to_vec(),
        })
    }

    pub fn command(
        &self,
        backend: &CliBackend,
        start: &Start<'_>,
        bridge: Option<&McpEndpoint>,
    ) -> (Vec<OsString>, Environment) {
        let mut args: Vec<&str> = backend.settings.args.iter().map(String::as_str).collect();
        args.extend(ARGS.iter().chain(&["--model", &self.model]));
        match *start {
            Start::New(id) => args.extend(["--session-id", id]),
            Start::Resume(id, None) => args.extend(["--resume", id]),
            Start::Resume(id, Some(at)) => args.extend(["--resume", id, "--resume-session-at", at]),
            Start::Unrecorded => args.push("--no-session-persistence"),
        }
        let mut env = backend.environment();
        let usual = USUAL.into_iter().filter(|(name, _)| !backend.settings.env.contains_key(*name));
        usual.chain(FIXED).for_each(|(name, value)| env.set(name, value));
        match self.thinking.as_deref() {
            None | Some("adaptive") => {}
            Some("off") => env.set("MAX_THINKING_TOKENS", "0"),
            Some("minimal") => args.extend(["--effort", "low"]),
            Some(level) => args.extend(["--effort", level]),
        }
        let mut args: Vec<OsString> = args.into_iter().map(Into::into).collect();
        if let Some(McpEndpoint { name, url, authorization }) = bridge {
            let headers = json!({ "Authorization": format!("${{{SECRET}}}") });
            let servers = json!({ "mcpServers": { name: { "type": "http", "url": url, "headers": headers } } });
            let allowed = format!("mcp__{name}");
            let servers = servers.to_string();
            args.extend(["--allowedTools", &allowed, "--mcp-config", &servers].map(Into::into));
            env.set(SECRET, authorization);
            bypass_proxies(&mut env);
        }
        (args, env)
    }

    /// The first line to send. Left to itself, the CLI would keep a session's first system prompt.
    pub fn greeting(&self) -> Value {
        json!({ "subtype": "initialize", "systemPrompt": [self.system], "systemPromptSnapshot": false })
    }
}

fn bypass_proxies(env: &mut Environment) {
    let others = env.get("no_proxy").or(env.get("NO_PROXY")).map(|it| it.to_string_lossy());
    let all = match others.as_deref() {
        Some("*") => return,
        Some(others) => format!("{others},127.0.0.1"),
        None => "127.0.0.1".to_owned(),
    };
    env.set("no_proxy", &all);
    env.set("NO_PROXY", all);
}

/// `opus-4.6` is short for `claude-opus-4-6`.
fn full_id(id: String) -> String {
    match id.split_once('-') {
        Some(("opus" | "sonnet" | "haiku", _)) => format!("claude-{}", id.replace('.', "-")),
        _ => id,
    }
}
