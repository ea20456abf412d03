//! The whole configuration of one of the CLI's sessions. It forgets most of it, so a resume sends it all again.

use drover_config::Copilot as Settings;
use drover_domain::ToolSchema;
use drover_runtime::Attempt;
use serde_json::{Value, json};

use crate::access::Access;

/// The CLI's tool of this name stands in for ours, and is the only one of its own that the model gets.
pub const ASK_USER: &str = "ask_user";
pub const YIELD: &str = "sessions_yield";

/// All but `provider`.
pub fn setup(attempt: &Attempt<'_>, system: &str, access: &Access, settings: &Settings) -> Value {
    let turn_tools = &attempt.turn_tools;
    let model = &attempt.choice.model;
    let bridged = |tool: &ToolSchema| {
        // The wrapper decides on each call, so the CLI need not ask.
        let marks = json!({ "overridesBuiltInTool": true, "skipPermission": true, "defer": "never", "isTerminal": tool.name == YIELD });
        drover_hooks::joined(json!(tool), marks)
    };
    let mut setup = json!({
        "clientName": "drover",
        "model": model.id,
        "workingDirectory": turn_tools.toolbox.workspace.root(),
        "streaming": true,
        "systemMessage": { "mode": "replace", "content": system },
        "tools": turn_tools.schemas().iter().filter(|it| it.name != ASK_USER).map(bridged).collect::<Value>(),
        "availableTools": turn_tools.schemas().iter().map(|it| it.name.as_str()).collect::<Value>(),
        "requestPermission": true,
        "requestUserInput": true,
        "hooks": !settings.hooks_config.is_empty(),
        "enableSessionTelemetry": settings.enable_session_telemetry,
        // Each of these would have the CLI read or run something that no wrapper or sandbox sees.
        "enableConfigDiscovery": false,
        "enableFileHooks": false,
        "enableHostGitOperations": false,
        "enableSkills": false,
        "skipCustomInstructions": true,
        "disabledMcpServers": ["github-mcp-server"],
        // An agent's sessions share a CLI and a home, and these would let one learn of another.
        "enableSessionStore": false,
        "memory": { "enabled": false },
        "skipEmbeddingRetrieval": true,
        "embeddingCacheStorage": "in-memory",
        // The shared surface does these.
        "largeOutput": { "enabled": false },
        "toolSearch": { "enabled": false },
    });
    let more = match access {
        Access::LoggedIn => json!({}),
        Access::Token(token) => json!({ "gitHubToken": token.value }),
        Access::Own(_) => {
            json!({ "modelCapabilities": { "supports": { "vision": model.takes_images } } })
        }
    };
    if let Some(compaction) = &settings.infinite_session_config {
        setup = drover_hooks::joined(setup, json!({ "infiniteSessions": compaction }));
    }
    drover_hooks::joined(setup, more)
}

/// The nearest of the SDK's efforts to a thinking level.
pub fn effort(level: &str) -> Option<&str> {
    match level {
        "off" => None,
        "minimal" => Some("low"),
        "adaptive" => Some("medium"),

        level => Some(level),
    }
}
