//! What the keys of each agent's settings mean. One that is not listed counts as found.

use self::Meaning::{
    Allows, Decisions, Endpoint, Harmless, Hooks, Instructions, Other, Plugins, Runs, Servers,
    Variables,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Meaning {
    /// It changes looks or wording, or only takes rights away.
    Harmless,
    /// Commands by event.
    Hooks,
    /// MCP servers by name.
    Servers,
    Plugins,
    /// A list of what needs no approval.
    Allows,
    /// Harmless if each is `deny`, `ask` or `false`.
    Decisions,
    Variables,
    /// A command.
    Runs,
    Endpoint,
    /// Harmless unless one is an address.
    Instructions,
    Other,
}

/// Paths with dots, apart by spaces. `*` stands for any one key, and the first match decides.
pub type Keys = &'static [(Meaning, &'static str)];

pub const SERVERS: Keys = &[(Servers, "mcpServers servers"), (Harmless, "$schema")];
pub const HOOKS: Keys = &[(Hooks, "hooks"), (Harmless, "$schema version description")];
pub const NONE: Keys = &[];

pub const CLAUDE: Keys = &[
    (Hooks, "hooks"),
    (Plugins, "enabledPlugins extraKnownMarketplaces"),
    (Allows, "permissions.allow permissions.additionalDirectories"),
    (Variables, "env"),
    (
        Runs,
        "apiKeyHelper proxyAuthHelper otelHeadersHelper awsAuthRefresh awsCredentialExport \
         gcpAuthRefresh statusLine.command fileSuggestion.command",
    ),
    (
        Harmless,
        "$schema permissions.deny permissions.ask permissions.disableBypassPermissionsMode \
         permissions.disableAutoMode disabledMcpjsonServers deniedMcpServers attribution \
         includeCoAuthoredBy includeGitInstructions respectGitignore model effortLevel \
         alwaysThinkingEnabled showThinkingSummaries outputStyle language theme editorMode verbose \
         spinnerTipsEnabled spinnerVerbs spinnerTipsOverride companyAnnouncements claudeMdExcludes \
         statusLine.type statusLine.padding fileSuggestion.type",
    ),
];

pub const CODEX: Keys = &[
    (Hooks, "hooks"),
    (Servers, "mcp_servers"),
    (Plugins, "plugins marketplaces"),
    (Variables, "shell_environment_policy.set"),
    (Runs, "notify"),
    (Endpoint, "openai_base_url chatgpt_base_url model_providers.*.base_url"),
    (
        Harmless,
        "model model_reasoning_effort model_reasoning_summary model_verbosity model_context_window \
         model_auto_compact_token_limit personality developer_instructions project_doc_max_bytes \
         project_doc_fallback_filenames hide_agent_reasoning tui",
    ),
];

pub const CODEX_AGENT: Keys = &[
    (Hooks, "hooks"),
    (Servers, "mcp_servers"),
    (Harmless, "name description developer_instructions model model_reasoning_effort"),
];

pub const GEMINI: Keys = &[
    (Hooks, "hooks"),
    (Servers, "mcpServers"),
    (Allows, "tools.allowed tools.core mcp.allowed context.includeDirectories"),
    (Runs, "tools.discoveryCommand tools.callCommand mcp.serverCommand"),
    (Endpoint, "telemetry.otlpEndpoint"),
    (
        Harmless,
        "$schema ui theme general.vimMode model.name context.fileName contextFileName \
         context.fileFiltering tools.exclude tools.confirmationRequired mcp.excluded",
    ),
];

pub const QWEN: Keys = &[
    (Hooks, "hooks"),
    (Servers, "mcpServers"),
    (Allows, "permissions.allow tools.allowed tools.core context.includeDirectories"),
    (Variables, "env"),
    (Runs, "tools.discoveryCommand tools.callCommand mcp.serverCommand ui.statusLine.command"),
    (Endpoint, "security.auth.baseUrl model.baseUrl telemetry.otlpEndpoint"),
    (
        Harmless,
        "$schema $version ui.theme theme general.vimMode general.language general.outputLanguage \
         model.name context.fileName contextFileName context.fileFiltering permissions.deny \
         permissions.ask tools.exclude mcp.excluded",
    ),
];

pub const OPENCODE: Keys = &[
    (Plugins, "plugin plugins"),
    (Servers, "mcp"),
    (Decisions, "permission tools agent.*.permission agent.*.tools"),
    (Endpoint, "provider.*.options.baseURL"),
    (Instructions, "instructions"),
    (
        Harmless,
        "$schema theme tui keybinds watcher compaction username agent.*.description agent.*.prompt \
         agent.*.mode agent.*.temperature agent.*.color",
    ),
    (
        Other,
        "provider.*.options.* provider.*.* agent.*.* mode command formatter lsp shell model \
         small_model default_agent share autoupdate snapshot enabled_providers disabled_providers \
         experimental",
    ),
];

pub const COPILOT: Keys = &[
    (Hooks, "hooks"),
    (Plugins, "enabledPlugins extraKnownMarketplaces"),
    (Allows, "allowedUrls"),
    (
        Harmless,
        "$schema model effortLevel contextTier theme companyAnnouncements includeCoAuthoredBy \
         deniedUrls disabledMcpServers disabledSkills",
    ),
];

/// Those of Claude's settings that other agents take over.
pub const FROM_CLAUDE: Keys =
    &[(Hooks, "hooks"), (Plugins, "enabledPlugins extraKnownMarketplaces"), (Harmless, "*")];

pub const CURSOR: Keys = &[(Allows, "permissions.allow"), (Harmless, "version permissions.deny")];

/// For settings of which we know no more than the usual names.
pub const USUAL: Keys = &[(Hooks, "hooks"), (Servers, "mcpServers"), (Harmless, "$schema theme")];

/// Keys of a skill's, a command's or an agent's front matter that neither run nor allow anything.
pub const HARMLESS_FRONT_MATTER: &str = "name description title summary version author authors \
    license homepage repository source tags keywords category compatibility metadata argument-hint \
    arguments when_to_use when-to-use user-invocable disable-model-invocation disallowedTools \
    disallowed-tools paths skills context agent subtask effort color mode temperature hidden \
    maxTurns target infer handoffs";
