//! How to point each real agent at the scripted model. `$URL` stands for its address.
//!
//! Nothing here makes an agent ask for permission: that is Drover's job, and under test. The
//! variables go to Drover, so its allowlist is under test too.

use serde_json::{Value, json};

pub struct Agent {
    pub id: &'static str,
    pub package: &'static str,
    /// Its own program, and the flag or subcommand with which that answers one prompt.
    pub cli: (&'static str, &'static str),
    pub env: &'static [(&'static str, &'static str)],
    /// A settings file in the home folder, which Drover must leave as it is.
    pub settings: (&'static str, &'static str),
    /// The tool call that writes `hello` to a file.
    pub write: fn(&str) -> (&'static str, Value),
    pub shell: fn(&str) -> (&'static str, Value),
    /// The mode that a session should be in under a profile that asks.
    pub mode: &'static str,
    pub other_mode: &'static str,
    pub can_steer: bool,
    /// Its call of one of our bridge's tools.
    pub bridged: fn(&str, Value) -> (String, Value),
    /// Another model as a user names it, and what then shows in the request. `None` if it has none.
    pub other_model: Option<(&'static str, &'static [&'static str])>,
}

fn gemini_write(path: &str) -> (&'static str, Value) {
    ("write_file", json!({ "file_path": path, "content": "hello\n" }))
}

fn gemini_shell(command: &str) -> (&'static str, Value) {
    ("run_shell_command", json!({ "command": command }))
}

fn bash(command: &str) -> (&'static str, Value) {
    ("bash", json!({ "command": command, "description": "Run it" }))
}

pub const AGENTS: [Agent; 6] = [
    Agent {
        id: "claude",
        package: "@agentclientprotocol/claude-agent-acp@0.101.0",
        cli: ("claude", "-p"),
        env: &[
            ("ANTHROPIC_BASE_URL", "$URL"),
            ("ANTHROPIC_API_KEY", "dummy-key"),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
            ("CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL", "1"),
        ],
        settings: (".claude/settings.json", "{}"),
        write: |path| ("Write", json!({ "file_path": path, "content": "hello\n" })),
        shell: |command| ("Bash", json!({ "command": command })),
        mode: "default",
        other_mode: "plan",
        can_steer: true,
        bridged: |tool, arguments| (format!("mcp__openclaw-tools__{tool}"), arguments),
        other_model: Some(("anthropic/haiku", &["\"model\":\"claude-haiku"])),
    },
    Agent {
        id: "codex",
        package: "@agentclientprotocol/codex-acp@2.13.0",
        cli: ("codex", "exec"),
        env: &[("SCRIPTED_KEY", "dummy-key"), ("NO_BROWSER", "1")],
        settings: (
            ".codex/config.toml",
            r#"
            model = "scripted-a"
            model_provider = "scripted"
            check_for_update_on_startup = false
            web_search = "disabled"
            analytics.enabled = false
            features = { plugins = false, remote_plugin = false, apps = false, api_key_model_discovery = false }
            [model_providers.scripted]
            name = "scripted"
            base_url = "$URL/v1"
            env_key = "SCRIPTED_KEY"
            wire_api = "responses"
            "#,
        ),
        write: |path| {
            let patch = format!("*** Begin Patch\n*** Add File: {path}\n+hello\n*** End Patch");
            ("exec_command", json!({ "cmd": format!("apply_patch <<'END'\n{patch}\nEND") }))
        },
        shell: |command| {
            (
                "exec_command",
                json!({ "cmd": command, "sandbox_permissions": "require_escalated", "justification": "Run it" }),
            )
        },
        mode: "read-only",
        other_mode: "agent",
        can_steer: true,
        bridged: |tool, arguments| (format!("mcp__openclaw_tools/{tool}"), arguments),
        other_model: Some((
            "openai/gpt-5.5/high",
            &["\"model\":\"gpt-5.5\"", "\"effort\":\"high\""],
        )),
    },
    Agent {
        id: "gemini",
        package: "@google/gemini-cli@0.72.0",
        cli: ("gemini", "-p"),
        env: &[
            ("GOOGLE_GEMINI_BASE_URL", "$URL"),
            ("GEMINI_API_KEY", "dummy-key"),
            ("GEMINI_CLI_TRUST_WORKSPACE", "true"),
        ],
        settings: (
            ".gemini/settings.json",
            r#"{
              "security": { "auth": { "selectedType": "gemini-api-key" } },
              "model": { "name": "gemini-2.5-pro" },
              "general": { "enableAutoUpdate": false, "enableAutoUpdateNotification": false },
              "privacy": { "usageStatisticsEnabled": false },
              "tools": { "useRipgrep": false }
            }"#,
        ),
        write: gemini_write,
        shell: gemini_shell,
        mode: "default",
        other_mode: "plan",
        can_steer: false,
        bridged: |tool, arguments| (format!("mcp_openclaw-tools_{tool}"), arguments),
        other_model: Some(("google/gemini-3.8-flash", &["/gemini-3.8-flash:"])),
    },
    Agent {
        id: "opencode",
        package: "opencode-ai@1.19.5",
        cli: ("opencode", "run"),
        env: &[
            ("OPENCODE_DISABLE_AUTOUPDATE", "1"),
            ("OPENCODE_DISABLE_MODELS_FETCH", "1"),
            ("OPENCODE_DISABLE_DEFAULT_PLUGINS", "1"),
            ("OPENCODE_DISABLE_LSP_DOWNLOAD", "1"),
            ("OPENCODE_PURE", "1"),
            ("npm_config_offline", "true"),
        ],
        settings: (
            ".config/opencode/opencode.json",
            r#"{
              "$schema": "https://opencode.ai/config.json",
              "model": "scripted/scripted-a",
              "enabled_providers": ["scripted"],
              "provider": { "scripted": {
                "npm": "@ai-sdk/openai-compatible",
                "options": { "baseURL": "$URL/v1", "apiKey": "dummy-key" },
                "models": { "scripted-a": {}, "scripted-b": {} }
              } }
            }"#,
        ),
        write: |path| ("write", json!({ "filePath": path, "content": "hello\n" })),
        shell: bash,
        mode: "build",
        other_mode: "plan",
        can_steer: false,
        bridged: |tool, arguments| (format!("openclaw-tools_{tool}"), arguments),
        other_model: Some(("scripted/scripted-b", &["\"model\":\"scripted-b\""])),
    },
    Agent {
        id: "qwen",
        package: "@qwen-code/qwen-code@0.24.4",
        cli: ("qwen", "-p"),
        env: &[
            ("OPENAI_BASE_URL", "$URL/v1"),
            ("OPENAI_API_KEY", "dummy-key"),
            ("OPENAI_MODEL", "scripted-a"),
        ],
        settings: (
            ".qwen/settings.json",
            r#"{
              "$version": 4,
              "security": { "auth": { "selectedType": "openai" } },
              "modelProviders": { "openai": [
                { "id": "scripted-a", "envKey": "OPENAI_API_KEY", "baseUrl": "$URL/v1" },
                { "id": "scripted-b", "envKey": "OPENAI_API_KEY", "baseUrl": "$URL/v1" }
              ] },
              "general": { "enableAutoUpdate": false },
              "privacy": { "usageStatisticsEnabled": false },
              "ui": { "enableFollowupSuggestions": false },
              "memory": { "enableManagedAutoMemory": false, "enableManagedAutoDream": false }
            }"#,
        ),
        write: gemini_write,
        shell: gemini_shell,
        mode: "default",
        other_mode: "plan",
        can_steer: false,
        bridged: |tool, arguments| {
            (
                "tool_call".into(),
                json!({ "name": format!("mcp__openclaw-tools__{tool}"), "arguments": arguments }),
            )
        },
        other_model: Some(("scripted-b", &["\"model\":\"scripted-b\""])),
    },
    Agent {
        id: "copilot",
        package: "@github/copilot@1.0.102",
        cli: ("copilot", "-p"),
        env: &[
            ("COPILOT_OFFLINE", "true"),
            ("COPILOT_PROVIDER_BASE_URL", "$URL/v1"),
            ("COPILOT_PROVIDER_API_KEY", "dummy-key"),
            ("COPILOT_MODEL", "scripted-a"),
        ],
        settings: (".copilot/settings.json", "{}"),
        write: |path| ("create", json!({ "path": path, "file_text": "hello\n" })),
        shell: bash,
        mode: "https://agentclientprotocol.com/protocol/session-modes#agent",
        other_mode: "https://agentclientprotocol.com/protocol/session-modes#plan",
        can_steer: false,
        bridged: |tool, arguments| (format!("openclaw-tools-{tool}"), arguments),
        other_model: None,
    },
];
