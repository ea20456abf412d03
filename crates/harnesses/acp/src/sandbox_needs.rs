//! What each agent of the catalogue reads, writes and calls: what a sandbox must leave it, and what
//! it must keep from it.

use std::path::{Path, PathBuf};

use drover_process::Environment;
use drover_sandbox::{Absent, Entry};

#[derive(Debug)]
pub struct SandboxNeeds {
    pub folders: &'static [Folder],
    /// Its settings and hooks in a workspace, each with a stand-in that sets nothing.
    pub project: &'static [(&'static str, Absent)],
    /// A folder of settings in a workspace that it must be able to add to. What it adds is not kept.
    pub project_scratch: Option<&'static str>,
    /// Those of its models and its login.
    pub hosts: &'static [&'static str],
}

/// A folder of the agent's own. An entry that is not named stays read-only, since it may be a setting.
/// A final `*` matches any ending.
#[derive(Debug)]
pub struct Folder {
    /// The variable that moves it, and what follows that.
    variable: (&'static str, &'static str),
    in_home: &'static str,
    /// Conversations and the login. One that ends in `/` is made if it is missing. With `*`, the
    /// folder itself is writable, as a database needs.
    pub kept: &'static [&'static str],
    /// What the agent rewrites, and starts without in a sandbox.
    pub fresh: &'static [&'static str],
    /// The files that may name another address for its model.
    pub settings: &'static [&'static str],
}

impl SandboxNeeds {
    /// The user's settings for the agent that may name another address for its model.
    pub fn settings_files(&self, env: &Environment) -> Vec<PathBuf> {
        let folders = self.folders.iter().filter_map(|it| Some((it.path(env)?, it.settings)));
        folders.flat_map(|(path, names)| names.iter().map(move |name| path.join(name))).collect()
    }
}

impl Folder {
    pub fn path(&self, env: &Environment) -> Option<PathBuf> {
        let (variable, below) = self.variable;
        let moved = env.get(variable).map(|it| Path::new(it).join(below));
        moved.or(Some(Path::new(env.get("HOME")?).join(self.in_home))).filter(|it| it.is_absolute())
    }

    /// Whether `path` is its usual place, or the file that the agent keeps beside that.
    pub fn is_at(&self, home: &Path, path: &Path) -> bool {
        let usual = home.join(self.in_home);
        path == usual || path == usual.with_added_extension("json")
    }

    pub fn choose(&self, name: &str) -> Entry {
        let names = |pattern: &&str| match pattern.strip_suffix('*') {
            Some(start) => name.starts_with(start),
            None => name == pattern.trim_end_matches('/'),
        };
        if self.kept.iter().any(names) {
            Entry::Writable
        } else if self.fresh.iter().any(names) {
            Entry::Missing
        } else {
            Entry::ReadOnly
        }
    }
}

const MCP_SERVERS: (&str, Absent) = (".mcp.json", Absent::File(r#"{"mcpServers":{}}"#));
/// It would add this key by itself.
const OPENCODE_SETTINGS: Absent = Absent::File(r#"{"$schema":"https://opencode.ai/config.json"}"#);

pub const UNKNOWN: SandboxNeeds =
    SandboxNeeds { folders: &[], project: &[], project_scratch: None, hosts: &[] };

#[rustfmt::skip]
pub const CLAUDE: SandboxNeeds = SandboxNeeds {
    folders: &[Folder {
        variable: ("CLAUDE_CONFIG_DIR", ""),
        in_home: ".claude",
        kept: &["projects/", ".credentials.json"],
        fresh: &[
            "backups", "cache", "debug", "file-history", "history.jsonl", "ide", "paste-cache", "plans",
            "session-env", "sessions", "shell-snapshots", "statsig", "tasks", "telemetry", "todos",
        ],
        settings: &["settings.json"],
    }],
    project: &[(".claude", Absent::Folder), MCP_SERVERS],
    hosts: &["api.anthropic.com", "console.anthropic.com", "platform.claude.com"],
    ..UNKNOWN
};

#[rustfmt::skip]
pub const CODEX: SandboxNeeds = SandboxNeeds {
    folders: &[Folder {
        variable: ("CODEX_HOME", ""),
        in_home: ".codex",
        kept: &["sessions", "auth.json", "installation_id"],
        fresh: &["goals_*", "log*", "memories*", "queue_*", "shell_snapshots", "skills", "state_*", "thread*", "tmp", ".tmp"],
        settings: &["config.toml", ".env"],
    }],
    project: &[(".codex", Absent::Folder)],
    hosts: &["api.openai.com", "auth.openai.com", "chatgpt.com"],
    ..UNKNOWN
};

#[rustfmt::skip]
pub const GEMINI: SandboxNeeds = SandboxNeeds {
    folders: &[Folder {
        variable: ("GEMINI_CLI_HOME", ".gemini"),
        in_home: ".gemini",
        kept: &["tmp/", "oauth_creds.json"],
        fresh: &["history", "projects.json*"],
        settings: &["settings.json", ".env"],
    }],
    project: &[(".gemini", Absent::Folder)],
    hosts: &[
        "generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com", "oauth2.googleapis.com",
    ],
    ..UNKNOWN
};

#[rustfmt::skip]
pub const OPENCODE: SandboxNeeds = SandboxNeeds {
    folders: &[
        Folder {
            variable: ("XDG_CONFIG_HOME", "opencode"),
            in_home: ".config/opencode",
            kept: &[],
            fresh: &[],
            settings: &["opencode.json", "opencode.jsonc"],
        },
        Folder {
            variable: ("XDG_DATA_HOME", "opencode"),
            in_home: ".local/share/opencode",
            kept: &["*"],
            fresh: &["bin", "snapshot", "worktree"],
            settings: &[],
        },
        Folder {
            variable: ("XDG_STATE_HOME", "opencode"),
            in_home: ".local/state/opencode",
            kept: &[],
            fresh: &["locks"],
            settings: &[],
        },
    ],
    project: &[("opencode.json", OPENCODE_SETTINGS), ("opencode.jsonc", OPENCODE_SETTINGS)],
    project_scratch: Some(".opencode"),
    hosts: &[
        "opencode.ai", "models.opencode.ai", "models.dev", "api.anthropic.com", "api.openai.com", "auth.openai.com",
        "chatgpt.com", "api.githubcopilot.com", "openrouter.ai", "generativelanguage.googleapis.com",
    ],
};

#[rustfmt::skip]
pub const QWEN: SandboxNeeds = SandboxNeeds {
    folders: &[Folder {
        variable: ("QWEN_HOME", ""),
        in_home: ".qwen",
        kept: &["projects/", "oauth_creds.json"],
        fresh: &["debug", "extension-store", "sessions", "tmp", "todos", "usage_record.jsonl", ".openai-logs-*"],
        settings: &["settings.json", ".env"],
    }],
    project: &[(".qwen", Absent::Folder), MCP_SERVERS],
    hosts: &["chat.qwen.ai", "portal.qwen.ai", "dashscope.aliyuncs.com", "dashscope-intl.aliyuncs.com"],
    ..UNKNOWN
};

#[rustfmt::skip]
pub const COPILOT: SandboxNeeds = SandboxNeeds {
    folders: &[Folder {
        variable: ("COPILOT_HOME", ""),
        in_home: ".copilot",
        kept: &["session-state/"],
        fresh: &["logs", "session-store.db*", "settings.json.lock"],
        settings: &[],
    }],
    project: &[
        (".github/hooks", Absent::Folder),
        (".github/copilot", Absent::Folder),
        (".github/extensions", Absent::Folder),
        MCP_SERVERS,
    ],
    hosts: &["*.githubcopilot.com", "api.github.com"],
    ..UNKNOWN
};
