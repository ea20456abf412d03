//! The providers that need no config, and what is known of their models.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Api {
    Completions,
    Responses,
    AzureResponses,
    Anthropic,
    Gemini,
    Ollama,
}

impl Api {
    pub const ALL: [Self; 6] = [
        Self::Completions,
        Self::Responses,
        Self::AzureResponses,
        Self::Anthropic,
        Self::Gemini,
        Self::Ollama,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Completions => "openai-completions",
            Self::Responses => "openai-responses",
            Self::AzureResponses => "azure-openai-responses",
            Self::Anthropic => "anthropic-messages",
            Self::Gemini => "google-generative-ai",
            Self::Ollama => "ollama",
        }
    }
}

pub struct Row {
    pub id: &'static str,
    pub api: Api,
    pub base_url: &'static str,
    /// Where its key is looked for.
    pub variables: &'static [&'static str],
    /// The model for someone who has only set a key.
    pub usual: Option<&'static str>,
    /// The first whose prefix fits a model's id describes it.
    pub families: &'static [Family],
}

pub struct Family {
    pub prefix: &'static str,
    pub window: u32,
    pub levels: &'static [&'static str],
}

pub const GITHUB_COPILOT: &str = "github-copilot";

pub const NO_THINKING: &[&str] = &["off"];
pub const USUAL_LEVELS: &[&str] = &["off", "minimal", "low", "medium", "high"];
const ALWAYS_THINKING: &[&str] = &["low", "medium", "high"];
const CLAUDE_LEVELS: &[&str] =
    &["off", "minimal", "low", "medium", "high", "xhigh", "max", "adaptive"];

/// For the models that cannot turn thinking off.
const THINKING_CLAUDE_LEVELS: &[&str] = &["low", "medium", "high", "xhigh", "max", "adaptive"];

const fn family(prefix: &'static str, window: u32, levels: &'static [&'static str]) -> Family {
    Family { prefix, window, levels }
}

#[rustfmt::skip]
const CLAUDE_FAMILIES: &[Family] = &[
    family("claude-3", 200_000, NO_THINKING),
    family("claude-opus-4-6", 200_000, &["off", "minimal", "low", "medium", "high", "max", "adaptive"]),
    family("claude-sonnet-4-6", 200_000, &["off", "minimal", "low", "medium", "high", "adaptive"]),
    family("claude-opus-4-7", 1_000_000, CLAUDE_LEVELS),
    family("claude-opus-4-8", 1_000_000, CLAUDE_LEVELS),
    family("claude-opus-4", 200_000, USUAL_LEVELS),
    family("claude-sonnet-4", 200_000, USUAL_LEVELS),
    family("claude-haiku-4", 200_000, USUAL_LEVELS),
    family("claude-haiku-5-5", 1_000_000, THINKING_CLAUDE_LEVELS),
    family("claude-sonnet-5-5", 1_000_000, THINKING_CLAUDE_LEVELS),
    family("claude-opus-5-5", 1_000_000, THINKING_CLAUDE_LEVELS),
    family("claude-fable", 1_000_000, THINKING_CLAUDE_LEVELS),
    family("claude-mythos", 1_000_000, THINKING_CLAUDE_LEVELS),
    family("haiku", 200_000, USUAL_LEVELS),
    family("", 1_000_000, CLAUDE_LEVELS),
];

/// What a CLI backend has for an address.
pub const STDIO: &str = "stdio:";

/// These describe the models of CLI backends, which are no providers of their own.
#[rustfmt::skip]
pub const CLAUDE_CLI: Row = Row { id: "", api: Api::Anthropic, base_url: STDIO, variables: &[], usual: None, families: CLAUDE_FAMILIES };
pub const OTHER_CLI: Row = Row { families: &[], ..CLAUDE_CLI };

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    Row {
        id: "anthropic", api: Api::Anthropic, base_url: "https://api.anthropic.com",
        variables: &["ANTHROPIC_API_KEY"], usual: Some("claude-sonnet-5"),
        families: CLAUDE_FAMILIES,
    },
    Row {
        id: "openai", api: Api::Responses, base_url: "https://api.openai.com/v1",
        variables: &["OPENAI_API_KEY"], usual: Some("gpt-5.5"),
        families: &[
            family("gpt-4", 128_000, NO_THINKING),
            family("o", 200_000, ALWAYS_THINKING),
            family("gpt-5.1", 272_000, &["off", "low", "medium", "high"]),
            family("gpt-5.6", 272_000, &["off", "low", "medium", "high", "xhigh", "max"]),
            family("gpt-5.", 272_000, &["off", "low", "medium", "high", "xhigh"]),
            family("gpt-5", 272_000, &["minimal", "low", "medium", "high"]),
            family("gpt-6-astra", 272_000, &["low", "medium", "high", "xhigh", "max"]),
            family("", 272_000, &["off", "low", "medium", "high", "xhigh", "max"]),
        ],
    },
    Row {
        id: "google", api: Api::Gemini, base_url: "https://generativelanguage.googleapis.com/v1beta",
        variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY"], usual: Some("gemini-3.5-flash"),
        families: &[
            family("gemini-2.5-flash", 1_048_576, USUAL_LEVELS),
            family("gemini-3.5-flash", 1_048_576, &["minimal", "low", "medium", "high"]),
            family("", 1_048_576, ALWAYS_THINKING),
        ],
    },
    Row {
        id: "openrouter", api: Api::Completions, base_url: "https://openrouter.ai/api/v1",
        variables: &["OPENROUTER_API_KEY"], usual: None,
        families: &[family("", 128_000, USUAL_LEVELS)],
    },
    Row {
        id: GITHUB_COPILOT, api: Api::Completions, base_url: "https://api.individual.githubcopilot.com",
        // Many have one of these for other ends, so it chooses no model.
        variables: &["DROVER_GITHUB_TOKEN", "OPENCLAW_GITHUB_TOKEN", "COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN"], usual: None,
        families: &[family("", 128_000, &["off", "low", "medium", "high", "xhigh"])],
    },
    Row {
        id: "ollama", api: Api::Ollama, base_url: "http://127.0.0.1:11434",
        variables: &["OLLAMA_API_KEY"], usual: None,
        families: &[family("", 16_384, &["off", "low", "medium", "high"])],
    },
];

pub fn row(provider: &str) -> Option<&'static Row> {
    ROWS.iter().find(|row| row.id == provider)
}
