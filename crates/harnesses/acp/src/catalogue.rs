//! What we know about each agent.

use crate::clouds::{Cloud, Switch};
use crate::folder::{self, Handling};
use crate::sandbox_needs::{self, SandboxNeeds};

#[derive(Debug, Clone, Copy)]
pub struct Row {
    pub id: &'static str,
    pub aliases: &'static [&'static str],
    pub program: Program,
    pub args: &'static [&'static str],
    /// The pinned npm package that `npx` runs when the program is not installed.
    pub package: Option<&'static str>,
    /// The vendor's own CLI, where the program is only an adapter for it.
    pub vendor_cli: Option<&'static str>,
    /// Whether it may be chosen for an agent that names no harness.
    pub automatic: bool,
    /// Completes "To log in, ...". The command that does it comes first, in backticks.
    pub login: &'static str,
    /// Whether it refuses to open a conversation while logged out. Others fail at the first prompt.
    pub checks_login_early: bool,
    /// The file that holds its login. An idle agent is replaced once that has changed.
    pub login_file: Option<LoginFile>,
    /// The arguments with which its program logs in by a link, with no browser and no terminal.
    pub link_login: Option<&'static [&'static str]>,
    /// Variables of its login and endpoint. A final `*` matches any ending.
    pub variables: &'static [&'static str],
    /// Variables that it is started with, unless the user has set them.
    pub presets: &'static [(&'static str, &'static str)],
    /// The clouds that it can get its model from, each with the sign that it does.
    pub clouds: &'static [(Cloud, Switch)],
    /// A variable that has it use a login from its environment, as it would at the terminal.
    /// The first whose switch is on gives the value, unless the user has chosen a login at `chosen_at`.
    pub login_choice: Option<LoginChoice>,
    pub home: Home,
    /// `None` for one that only passes messages on, so that a sandbox would hold nothing.
    pub sandbox_needs: Option<&'static SandboxNeeds>,
    /// `None` for one that is not known to take settings from its folder.
    pub folder: Option<&'static Handling>,
    /// The command that continues a conversation at the terminal, up to its id.
    pub resume: Option<&'static str>,
    /// Whether a conversation that is opened in another folder is not found there, or goes on
    /// working in its first.
    pub is_tied_to_folder: bool,
    pub asking: Asking,
    /// The `_meta` of our capabilities and of each session, which asks for what `state/extensions.rs` reads.
    pub client_meta: Option<&'static str>,
    pub session_meta: Option<&'static str>,
    /// The `_meta` of each session, where a mode alone does not make it ask.
    pub asking_meta: Option<&'static str>,
    /// The mode for `approve-all`, where the stock one would let a reviewing model overrule that.
    pub approved_mode: Option<&'static str>,
    /// The same inside our sandbox, where one of the agent's own may not be able to start.
    pub confined_mode: Option<&'static str>,
    pub models: Models,
    /// Thinking levels under another name; `None` sends nothing.
    pub thinking: &'static [(&'static str, Option<&'static str>)],
    /// Chunks that begin so while a tool runs come from the program, not from the model.
    pub chatter: &'static [&'static str],
    /// The start of the chatter that names its new mode, if it sends no update for that.
    pub mode_chatter: Option<&'static str>,
    pub hidden_failure: Option<HiddenFailure>,
    pub counting: Counting,
}

/// How an agent counts tokens.
#[derive(Debug, Clone, Copy)]
pub enum Counting {
    /// For each turn, with the input apart from what was cached, and thoughts as output.
    Usual,
    SinceItsStart,
    /// The input includes what was cached, and thoughts are in no sum.
    AsGoogle,
}

#[derive(Debug, Clone, Copy)]
pub struct LoginChoice {
    pub variable: &'static str,
    pub chosen_at: Switch,
    pub values: &'static [(Switch, &'static str)],
}

/// A file in the folder that a variable names, or else in the usual folder below the home.
#[derive(Debug, Clone, Copy)]
pub struct LoginFile {
    pub variable: &'static str,
    pub usual_folder: &'static str,
    pub name: &'static str,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Program {
    Named(&'static str),
    Drover,
    /// Only the config can say.
    Custom,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Home {
    Users,
    /// A `CODEX_HOME` of our making.
    IsolatedCodex,
}

/// How to make an agent ask before it acts, without touching its settings.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Asking {
    /// By this mode. If the agent has modes and none that asks, it does not run.
    Mode(&'static str),
    /// By a variable, with one value for when reads may pass and one for when nothing may.
    Variable { name: &'static str, writes: &'static str, everything: &'static str },
    /// Not known. A mode with one of the usual names is chosen where there is one.
    Guess,
    /// Its modes do not bear on asking.
    AsItIs,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Models {
    /// Only those that it lists. Some agents accept any name and pass it on to fail later.
    Listed,
    /// It lists aliases, also takes full ids, and refuses what it does not know.
    JudgedByAgent,
    /// Those that it lists, optionally followed by `/` and one of these thinking levels.
    WithEffort(&'static [&'static str]),
}

/// How to tell that a turn failed although the agent ended it as a success.
#[derive(Debug, Clone, Copy)]
pub enum HiddenFailure {
    /// A `session_info_update` has this value at this JSON pointer.
    Marker { pointer: &'static str, value: &'static str },
    /// The turn's last chunk is a whole message that begins so.
    LastChunk(&'static str),
}

/// The row of an agent that only the config knows.
pub const CUSTOM: Row = Row {
    id: "",
    aliases: &[],
    program: Program::Custom,
    args: &[],
    package: None,
    vendor_cli: None,
    automatic: true,
    login: "use the agent's own command, or give it its key under acp.agents.<id>.env",
    checks_login_early: false,
    login_file: None,
    link_login: None,
    client_meta: None,
    session_meta: None,
    variables: &[],
    presets: &[],
    clouds: &[],
    login_choice: None,
    home: Home::Users,
    sandbox_needs: Some(&sandbox_needs::UNKNOWN),
    folder: None,
    resume: None,
    is_tied_to_folder: false,
    asking: Asking::Guess,
    asking_meta: None,
    approved_mode: None,
    confined_mode: None,
    models: Models::Listed,
    thinking: &[],
    chatter: &[],
    mode_chatter: None,
    hidden_failure: None,
    counting: Counting::Usual,
};

/// The harness that is a session of a Drover gateway, through `drover acp`.
pub const BRIDGE: &str = "drover";

/// Logins that live in the desktop's keyring are reached through this.
pub const KEYRING: &str = "DBUS_SESSION_BUS_ADDRESS";
const GEMINI_LOGIN: &str = "/security/auth/selectedType";

/// In the order in which an installed one is chosen.
#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    Row {
        id: "claude",
        program: Program::Named("claude-agent-acp"),
        package: Some("@agentclientprotocol/claude-agent-acp@0.101.0"),
        vendor_cli: Some("claude"),
        login: "run `claude` and type /login, or set ANTHROPIC_API_KEY",
        login_file: Some(LoginFile { variable: "CLAUDE_CONFIG_DIR", usual_folder: ".claude", name: ".credentials.json" }),
        link_login: Some(&["--cli", "auth", "login", "--claudeai"]),
        // Nobody sees a suggested prompt, and each costs a request to the model.
        session_meta: Some(r#"{"claudeCode":{"options":{"promptSuggestions":false},"emitRawSDKMessages":[
            {"type":"system","subtype":"session_state_changed"},{"type":"system","subtype":"background_tasks_changed"},
            {"type":"system","subtype":"api_retry"},{"type":"rate_limit_event"}]}}"#),
        variables: &[
            "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL", "ANTHROPIC_CUSTOM_*",
            "ANTHROPIC_DEFAULT_*", "ANTHROPIC_MODEL", "CLAUDE_CONFIG_DIR", "CLAUDE_CODE_OAUTH_TOKEN",
            "CLAUDE_CODE_USE_*", "CLAUDE_CODE_DISABLE_*", "CLAUDE_CODE_EXECUTABLE",
            "CLAUDE_CODE_SKIP_*", "CLAUDE_CODE_CLIENT_*", "CLAUDE_CODE_CERT_STORE", "CLAUDE_CODE_PROXY_RESOLVES_HOSTS",
            "ANTHROPIC_PROFILE", "ANTHROPIC_CONFIG_DIR", "ANTHROPIC_BETAS", "ANTHROPIC_SMALL_FAST_MODEL*",
            "DISABLE_AUTOUPDATER", "DISABLE_ERROR_REPORTING", "DISABLE_TELEMETRY",
        ],
        clouds: &[
            (Cloud::Aws, Switch::Variable("CLAUDE_CODE_USE_BEDROCK")),
            (Cloud::Aws, Switch::Variable("CLAUDE_CODE_USE_MANTLE")),
            (Cloud::Google, Switch::Variable("CLAUDE_CODE_USE_VERTEX")),
            (Cloud::Azure, Switch::Variable("CLAUDE_CODE_USE_FOUNDRY")),
        ],
        sandbox_needs: Some(&sandbox_needs::CLAUDE),
        folder: Some(&folder::CLAUDE),
        resume: Some("claude --resume "),
        asking: Asking::Mode("default"),
        // The model can enter plan mode unasked, where a classifier would approve its commands.
        asking_meta: Some(r#"{"claudeCode":{"options":{"settings":{"useAutoModeDuringPlan":false}}}}"#),
        approved_mode: Some("default"),
        models: Models::JudgedByAgent,
        ..CUSTOM
    },
    Row {
        id: "codex",
        program: Program::Named("codex-acp"),
        package: Some("@agentclientprotocol/codex-acp@2.13.0"),
        vendor_cli: Some("codex"),
        login: "run `codex login`, or set CODEX_API_KEY",
        login_file: Some(LoginFile { variable: "CODEX_HOME", usual_folder: ".codex", name: "auth.json" }),
        link_login: Some(&["cli", "login", "--device-auth"]),
        variables: &["CODEX_API_KEY", "CODEX_PATH", "OPENAI_API_KEY", "OPENAI_BASE_URL", "NO_BROWSER"],
        clouds: &[(Cloud::Aws, Switch::Setting("/model_provider", "amazon-bedrock"))],
        home: Home::IsolatedCodex,
        sandbox_needs: Some(&sandbox_needs::CODEX),
        folder: Some(&folder::CODEX),
        resume: Some("codex resume "),
        asking: Asking::Mode("read-only"),
        approved_mode: Some("workspace-write"),
        confined_mode: Some("agent-full-access"),
        models: Models::WithEffort(&["off", "minimal", "low", "medium", "high", "xhigh", "max"]),
        thinking: &[("minimal", Some("low")), ("off", None)],
        hidden_failure: Some(HiddenFailure::Marker {
            pointer: "/_meta/codex/threadStatus/type",
            value: "systemError",
        }),
        ..CUSTOM
    },
    Row {
        id: "gemini",
        counting: Counting::AsGoogle,
        program: Program::Named("gemini"),
        args: &["--acp"],
        package: Some("@google/gemini-cli@0.72.0"),
        is_tied_to_folder: true,
        login: "run `gemini` once, or set GEMINI_API_KEY",
        login_file: Some(LoginFile { variable: "GEMINI_CLI_HOME", usual_folder: "", name: ".gemini/oauth_creds.json" }),
        checks_login_early: true,
        variables: &[
            "GEMINI_API_KEY", "GEMINI_MODEL", "GEMINI_CLI_HOME",
            "GOOGLE_API_KEY", "GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL", "GOOGLE_GENAI_*",
            "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_PROJECT_ID", KEYRING,
        ],
        clouds: &[
            (Cloud::Google, Switch::Variable("GOOGLE_GENAI_USE_VERTEXAI")),
            (Cloud::Google, Switch::Setting(GEMINI_LOGIN, "vertex-ai")),
        ],
        // Without this it resumes nothing. `authenticate` would rewrite the user's settings.
        login_choice: Some(LoginChoice {
            variable: "GEMINI_CLI_AUTH_OVERRIDE",
            chosen_at: Switch::Setting(GEMINI_LOGIN, ""),
            values: &[
                (Switch::Variable("GOOGLE_GENAI_USE_GCA"), "oauth-personal"),
                (Switch::Variable("GOOGLE_GENAI_USE_VERTEXAI"), "vertex-ai"),
                (Switch::Variable("GOOGLE_GEMINI_BASE_URL"), "gateway"),
                (Switch::Variable("GEMINI_API_KEY"), "gemini-api-key"),
            ],
        }),
        sandbox_needs: Some(&sandbox_needs::GEMINI),
        folder: Some(&folder::GEMINI),
        resume: Some("gemini --resume "),
        asking: Asking::Mode("default"),
        mode_chatter: Some("[MODE_UPDATE] "),
        ..CUSTOM
    },
    Row {
        id: "opencode",
        program: Program::Named("opencode"),
        args: &["acp"],
        package: Some("opencode-ai@1.19.5"),
        is_tied_to_folder: true,
        login: "run `opencode auth login`",
        login_file: Some(LoginFile { variable: "XDG_DATA_HOME", usual_folder: ".local/share", name: "opencode/auth.json" }),
        variables: &[
            "OPENCODE_*", "ANTHROPIC_API_KEY", "OPENAI_API_KEY", "OPENROUTER_API_KEY",
            "GOOGLE_GENERATIVE_AI_API_KEY",
        ],
        clouds: &[
            (Cloud::Aws, Switch::Provider( "amazon-bedrock")),
            (Cloud::Google, Switch::Provider( "google-vertex")),
        ],
        sandbox_needs: Some(&sandbox_needs::OPENCODE),
        folder: Some(&folder::OPENCODE),
        resume: Some("opencode --session "),
        asking: Asking::Variable {
            name: "OPENCODE_PERMISSION",
            writes: r#"{"edit":"ask","bash":"ask","webfetch":"ask"}"#,
            everything: r#"{"edit":"ask","bash":"ask","webfetch":"ask","read":"ask","glob":"ask","grep":"ask","list":"ask"}"#,
        },
        ..CUSTOM
    },
    Row {
        id: "qwen",
        program: Program::Named("qwen"),
        args: &["--acp"],
        package: Some("@qwen-code/qwen-code@0.24.4"),
        is_tied_to_folder: true,
        login: "run `qwen` once, or set OPENAI_API_KEY, OPENAI_BASE_URL and OPENAI_MODEL",
        login_file: Some(LoginFile { variable: "QWEN_HOME", usual_folder: ".qwen", name: "oauth_creds.json" }),
        checks_login_early: true,
        variables: &["QWEN_*", "DASHSCOPE_API_KEY", "OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_MODEL"],
        // Otherwise its first turn can begin before it has the tools of its MCP servers.
        presets: &[("QWEN_CODE_LEGACY_MCP_BLOCKING", "1")],
        sandbox_needs: Some(&sandbox_needs::QWEN),
        folder: Some(&folder::QWEN),
        resume: Some("qwen --resume "),
        asking: Asking::Mode("default"),
        ..CUSTOM
    },
    Row {
        id: "copilot",
        program: Program::Named("copilot"),
        args: &["--acp", "--no-auto-update"],
        package: Some("@github/copilot@1.0.102"),
        login: "run `copilot login`, or set COPILOT_GITHUB_TOKEN",
        link_login: Some(&["login", "--device-code"]),
        client_meta: Some(r#"{"github.com/copilot":{"events":["session.error","assistant.turn_retry"]}}"#),
        variables: &[
            "COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN", "GH_HOST", "COPILOT_GH_HOST",
            "COPILOT_HOME", "COPILOT_MODEL", "COPILOT_OFFLINE", "COPILOT_PROVIDER_*", KEYRING,
        ],
        sandbox_needs: Some(&sandbox_needs::COPILOT),
        folder: Some(&folder::COPILOT),
        resume: Some("copilot --resume="),
        asking: Asking::Mode("https://agentclientprotocol.com/protocol/session-modes#agent"),
        chatter: &["Info: "],
        hidden_failure: Some(HiddenFailure::LastChunk("Error: ")),
        counting: Counting::SinceItsStart,
        ..CUSTOM
    },
    Row {
        id: "cursor",
        program: Program::Named("cursor-agent"),
        args: &["acp"],
        login: "run `cursor-agent login`, or set CURSOR_API_KEY",
        variables: &["CURSOR_API_KEY"],
        folder: Some(&folder::CURSOR),
        asking: Asking::AsItIs,
        ..CUSTOM
    },
    Row {
        id: "droid",
        aliases: &["factory-droid", "factorydroid"],
        program: Program::Named("droid"),
        args: &["exec", "--output-format", "acp"],
        login: "run `droid` once, or set FACTORY_API_KEY",
        variables: &["FACTORY_API_KEY"],
        folder: Some(&folder::DROID),
        ..CUSTOM
    },
    Row {
        id: "iflow",
        program: Program::Named("iflow"),
        args: &["--experimental-acp"],
        login: "run `iflow` once",
        variables: &["IFLOW_*"],
        folder: Some(&folder::IFLOW),
        ..CUSTOM
    },
    Row {
        id: "kilocode",
        program: Program::Named("kilo"),
        args: &["acp"],
        package: Some("@kilocode/cli@7.8.1"),
        login: "run `kilo` once",
        variables: &["KILO_*", "KILOCODE_*"],
        folder: Some(&folder::KILO),
        asking: Asking::AsItIs,
        ..CUSTOM
    },
    Row {
        id: "kimi",
        program: Program::Named("kimi"),
        args: &["acp"],
        login: "run `kimi` once",
        variables: &["KIMI_*", "MOONSHOT_API_KEY"],
        folder: Some(&folder::KIMI),
        ..CUSTOM
    },
    Row {
        id: "kiro",
        program: Program::Named("kiro-cli-chat"),
        args: &["acp"],
        login: "run `kiro-cli login`",
        variables: &["KIRO_*"],
        folder: Some(&folder::KIRO),
        ..CUSTOM
    },
    Row {
        id: "openclaw",
        program: Program::Named("openclaw"),
        args: &["acp"],
        automatic: false,
        login: "start the OpenClaw gateway, and set OPENCLAW_GATEWAY_TOKEN if it is remote",
        variables: &["OPENCLAW_GATEWAY_*", "OPENCLAW_STATE_DIR", "OPENCLAW_CONFIG_PATH"],
        sandbox_needs: None,
        asking: Asking::AsItIs,
        ..CUSTOM
    },
    Row {
        id: "demo",
        program: Program::Drover,
        args: &[crate::demo::SUBCOMMAND],
        automatic: false,
        asking: Asking::AsItIs,
        ..CUSTOM
    },
    Row {
        id: BRIDGE,
        program: Program::Drover,
        args: &["acp"],
        automatic: false,
        login: "run `drover gateway`, or set DROVER_GATEWAY_URL and DROVER_GATEWAY_TOKEN",
        variables: &["DROVER_GATEWAY_*", "DROVER_STATE_DIR", "DROVER_CONFIG_PATH"],
        sandbox_needs: None,
        asking: Asking::AsItIs,
        ..CUSTOM
    },
];

pub fn find(id: &str) -> Option<&'static Row> {
    ROWS.iter().find(|row| row.id == id || row.aliases.contains(&id))
}
