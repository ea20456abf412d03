//! The files from which each agent takes a folder's settings. Those of the first six were tried on
//! the pinned versions, and the rest are as others have described them.

use self::Format::{Json, JsonWithIncludes, Markdown, Program, Rules, Toml, Variables};
use crate::front_matter::Dialect;
use crate::keys::{self, Keys};
use crate::records::Records;

#[derive(Debug)]
pub struct Agent {
    /// The names of its programs and packages, by which it is known in a command of the user's.
    programs: &'static [&'static str],
    pub sources: &'static [Source],
    pub(crate) records: Records,
}

#[derive(Debug)]
pub struct Source {
    /// A file, or with `ending` a folder of them at any depth.
    pub path: &'static str,
    pub(crate) ending: Option<&'static str>,
    pub(crate) format: Format,
    pub(crate) reach: Reach,
    pub leaving_out: LeavingOut,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Format {
    Json(Keys),
    /// The agent replaces `{env:…}` and `{file:…}` before it parses the text.
    JsonWithIncludes(Keys),
    Toml(Keys),
    Variables,
    Markdown(Dialect),
    /// Code that decides which commands need no approval.
    Rules,
    /// Code, or whatever else counts by being there.
    Program,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// The folder, and those above it in its repository.
    Repository,
    /// Those, and for a worktree the checkout that it belongs to.
    Checkout,
    /// The folder, and all above it.
    Root,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LeavingOut {
    Possible,
    /// But for plugins, and for what we do not know.
    ExceptPlugins,
    Impossible,
}

impl Agent {
    /// The agent that one of the words of a command names.
    pub fn named_in(command: &str) -> Option<&'static Self> {
        let names = command
            .split_whitespace()
            .filter_map(|it| it.trim_matches(['"', '\'']).rsplit('/').next()?.split('@').next());
        names.into_iter().find_map(|name| ALL.into_iter().find(|it| it.programs.contains(&name)))
    }
}

const fn file(path: &'static str, format: Format) -> Source {
    let reach = Reach::Repository;
    let leaving_out = LeavingOut::Possible;
    Source { path, ending: None, format, reach, leaving_out }
}

const fn files(path: &'static str, ending: &'static str, format: Format) -> Source {
    Source { ending: Some(ending), ..file(path, format) }
}

impl Source {
    const fn up_to(self, reach: Reach) -> Self {
        Self { reach, ..self }
    }

    const fn unavoidable(self) -> Self {
        Self { leaving_out: LeavingOut::Impossible, ..self }
    }

    const fn with_plugins(self) -> Self {
        Self { leaving_out: LeavingOut::ExceptPlugins, ..self }
    }
}

/// There, `tools` narrows what an agent has. In OpenCode it allows, and `model` names a provider.
const NARROWING: Format = Markdown(Dialect { harmless: "tools model", runs_commands: false });
const EXPANDING: Format = Markdown(Dialect { harmless: "", runs_commands: true });
const EXPANDING_SKILL: Format =
    Markdown(Dialect { harmless: "allowed-tools tools model", runs_commands: true });
const OPENCODE_SETTINGS: Format = JsonWithIncludes(keys::OPENCODE);
const SKILL: &str = "skill.md";

static ALL: [&Agent; 12] = [
    &CLAUDE, &CODEX, &GEMINI, &OPENCODE, &QWEN, &COPILOT, &CURSOR, &DROID, &IFLOW, &KILO, &KIMI,
    &KIRO,
];

pub static CLAUDE: Agent = Agent {
    programs: &["claude", "claude-code", "claude-agent-acp", "claude-code-acp"],
    sources: &[
        file(".claude/settings.json", Json(keys::CLAUDE)),
        file(".claude/settings.local.json", Json(keys::CLAUDE)).up_to(Reach::Checkout),
        file(".mcp.json", Json(keys::SERVERS)).up_to(Reach::Root),
        file(".claude/scheduled_tasks.json", Json(keys::NONE)),
        files(".claude/skills", SKILL, NARROWING),
        files(".claude/skills", ".claude-plugin/plugin.json", Program),
        files(".claude/commands", ".md", NARROWING),
        files(".claude/agents", ".md", NARROWING),
    ],
    records: Records::Claude,
};

pub static CODEX: Agent = Agent {
    programs: &["codex", "codex-acp"],
    sources: &[
        file(".codex/config.toml", Toml(keys::CODEX)).up_to(Reach::Checkout),
        file(".codex/hooks.json", Json(keys::HOOKS)).up_to(Reach::Checkout),
        files(".codex/rules", ".rules", Rules),
        files(".codex/agents", ".toml", Toml(keys::CODEX_AGENT)),
    ],
    records: Records::Codex,
};

pub static GEMINI: Agent = Agent {
    programs: &["gemini", "gemini-cli"],
    sources: &[
        file(".gemini/settings.json", Json(keys::GEMINI)),
        file(".gemini/.env", Variables).up_to(Reach::Root),
        file(".env", Variables).up_to(Reach::Root),
        files(".gemini/policies", ".toml", Rules),
        files(".gemini/agents", ".md", NARROWING),
    ],
    records: Records::Gemini,
};

pub static OPENCODE: Agent = Agent {
    programs: &["opencode", "opencode-ai"],
    sources: &[
        file("opencode.json", OPENCODE_SETTINGS).with_plugins(),
        file("opencode.jsonc", OPENCODE_SETTINGS).with_plugins(),
        file(".opencode/opencode.json", OPENCODE_SETTINGS).with_plugins(),
        file(".opencode/opencode.jsonc", OPENCODE_SETTINGS).with_plugins(),
        files(".opencode/plugin", "", Program).unavoidable(),
        files(".opencode/plugins", "", Program).unavoidable(),
        files(".opencode/tool", "", Program),
        files(".opencode/tools", "", Program),
        // It installs packages in that folder, and this file can name the git that fetches them.
        file(".opencode/.npmrc", Program),
        files(".opencode/agent", ".md", EXPANDING),
        files(".opencode/agents", ".md", EXPANDING),
        files(".opencode/mode", ".md", EXPANDING),
        files(".opencode/modes", ".md", EXPANDING),
        files(".opencode/command", ".md", EXPANDING),
        files(".opencode/commands", ".md", EXPANDING),
        files(".opencode/skill", SKILL, EXPANDING_SKILL),
        files(".opencode/skills", SKILL, EXPANDING_SKILL),
        files(".claude/skills", SKILL, EXPANDING_SKILL),
        files(".agents/skills", SKILL, EXPANDING_SKILL),
    ],
    records: Records::None,
};

pub static QWEN: Agent = Agent {
    programs: &["qwen", "qwen-code"],
    sources: &[
        file(".qwen/settings.json", Json(keys::QWEN)),
        file(".qwen/.env", Variables).up_to(Reach::Root),
        file(".env", Variables).up_to(Reach::Root),
        file(".mcp.json", Json(keys::SERVERS)),
        files(".qwen/skills", SKILL, NARROWING),
        files(".agents/skills", SKILL, NARROWING),
        files(".qwen/agents", ".md", NARROWING),
    ],
    records: Records::Qwen,
};

pub static COPILOT: Agent = Agent {
    programs: &["copilot"],
    sources: &[
        files(".github/hooks", ".json", Json(keys::HOOKS)).unavoidable(),
        files(".github/agents", ".md", NARROWING).with_plugins(),
        files(".claude/agents", ".md", NARROWING).with_plugins(),
        file(".github/copilot/settings.json", Json(keys::COPILOT)),
        file(".github/copilot/settings.local.json", Json(keys::COPILOT)),
        file(".claude/settings.json", Json(keys::FROM_CLAUDE)),
        file(".claude/settings.local.json", Json(keys::FROM_CLAUDE)),
        file(".mcp.json", Json(keys::SERVERS)),
        file(".github/mcp.json", Json(keys::SERVERS)),
        file(".github/lsp.json", Json(keys::NONE)),
        files(".github/extensions", "", Program),
    ],
    records: Records::Copilot,
};

pub static CURSOR: Agent = Agent {
    programs: &["cursor-agent"],
    sources: &[
        file(".cursor/hooks.json", Json(keys::HOOKS)).unavoidable(),
        file(".cursor/mcp.json", Json(keys::SERVERS)).unavoidable(),
        file(".cursor/cli.json", Json(keys::CURSOR)).unavoidable(),
        file(".claude/settings.json", Json(keys::FROM_CLAUDE)).unavoidable(),
        file(".claude/settings.local.json", Json(keys::FROM_CLAUDE)).unavoidable(),
    ],
    records: Records::None,
};

pub static DROID: Agent = Agent {
    programs: &["droid"],
    sources: &[
        file(".factory/settings.json", Json(keys::USUAL)).unavoidable(),
        file(".factory/settings.local.json", Json(keys::USUAL)).unavoidable(),
        file(".factory/hooks.json", Json(keys::HOOKS)).unavoidable(),
        file(".factory/hooks/hooks.json", Json(keys::HOOKS)).unavoidable(),
        file(".factory/mcp.json", Json(keys::SERVERS)).unavoidable(),
    ],
    records: Records::None,
};

pub static IFLOW: Agent = Agent {
    programs: &["iflow", "iflow-cli"],
    sources: &[file(".iflow/settings.json", Json(keys::USUAL)).unavoidable()],
    records: Records::None,
};

pub static KILO: Agent = Agent {
    programs: &["kilo", "kilocode"],
    sources: &[
        file("kilo.json", OPENCODE_SETTINGS).unavoidable(),
        file("kilo.jsonc", OPENCODE_SETTINGS).unavoidable(),
        file("opencode.json", OPENCODE_SETTINGS).unavoidable(),
        file("opencode.jsonc", OPENCODE_SETTINGS).unavoidable(),
        file(".kilo/kilo.json", OPENCODE_SETTINGS).unavoidable(),
        file(".kilo/kilo.jsonc", OPENCODE_SETTINGS).unavoidable(),
        file(".kilocode/mcp.json", Json(keys::SERVERS)).unavoidable(),
        files(".kilo/plugin", "", Program).unavoidable(),
        files(".kilo/plugins", "", Program).unavoidable(),
    ],
    records: Records::None,
};

pub static KIMI: Agent = Agent {
    programs: &["kimi"],
    sources: &[file(".kimi-code/mcp.json", Json(keys::SERVERS)).unavoidable()],
    records: Records::None,
};

pub static KIRO: Agent = Agent {
    programs: &["kiro-cli", "kiro-cli-chat"],
    sources: &[
        file(".kiro/settings/mcp.json", Json(keys::SERVERS)).unavoidable(),
        files(".kiro/agents", ".json", Json(keys::USUAL)).unavoidable(),
    ],
    records: Records::None,
};
