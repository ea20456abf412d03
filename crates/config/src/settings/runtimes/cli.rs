use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::expand_home;

/// A local program that answers as a model does. Its id is the provider in `provider/model`.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct CliBackend {
    /// The program, as a name on the `PATH` or as a path from the config's folder.
    pub command: Option<PathBuf>,
    /// The program's arguments. They come before those that Drover adds.
    pub args: Vec<String>,
    /// The arguments to use in place of `args` when a conversation goes on. `{sessionId}` stands
    /// for the program's id for that conversation.
    pub resume_args: Option<Vec<String>>,
    /// Further environment variables for the program.
    pub env: IndexMap<String, String>,
    /// The names of variables that the program would get from Drover, and must not get.
    pub clear_env: Vec<String>,
    /// OpenClaw's choice of how the prompt is passed. Drover always passes it on stdin, and warns
    /// about `arg`.
    input: CliInput,
    /// The format in which the program writes its answer. The default is `text`.
    pub output: CliOutput,
    /// The format to expect in place of `output` when a conversation goes on.
    pub resume_output: Option<CliOutput>,
    /// The flag that comes before the model's id, such as `--model`.
    pub model_arg: Option<String>,
    /// The program's own model ids, each under the id that you write in `<backend>/<id>`.
    pub model_aliases: IndexMap<String, String>,
    /// The flag that comes before the conversation's id.
    pub session_arg: Option<String>,
    /// Whole arguments that pass the conversation's id, for which `{sessionId}` stands. Use this
    /// where one flag is not enough.
    pub session_args: Vec<String>,
    /// Who gives a new conversation its id. With `always`, the default, Drover does. With
    /// `existing` the program does, in its output. With `none` the program keeps no conversation.
    pub session_mode: CliSessions,
    /// The fields of the program's JSON output that may hold the conversation's id.
    pub session_id_fields: Option<Vec<String>>,
    /// The flag that comes before the system prompt.
    pub system_prompt_arg: Option<String>,
    /// The flag that comes before the path of a file that holds the system prompt.
    pub system_prompt_file_arg: Option<String>,
    /// When the program gets the system prompt. The default, `first`, gives it only to a new
    /// conversation.
    pub system_prompt_when: SystemPromptWhen,
    /// Set this to `true` if the program has no tools of its own. It may then run under any
    /// permission profile, sandbox and tool policy.
    pub text_only: bool,
    /// For a Claude CLI, set this to `true` to give it Drover's tools over MCP.
    pub bundle_mcp: bool,
    /// Set this if the program is a Claude CLI, so that Drover runs it as it runs `claude-cli`.
    live_session: Option<LiveSession>,
}

impl CliBackend {
    pub const KEY: &str = "agents.defaults.cliBackends";
    /// The one that needs no config.
    pub const CLAUDE: &str = "claude-cli";

    pub fn is_claude(&self) -> bool {
        self.live_session.is_some()
    }

    pub(crate) fn into_claude(self) -> Self {
        Self { live_session: Some(LiveSession::ClaudeStdio), ..self }
    }

    pub(crate) fn wants_an_argument(&self) -> bool {
        self.input == CliInput::Arg
    }

    pub(crate) fn anchor(&mut self, base: &Path) {
        for command in self.command.iter_mut().filter(|it| it.components().count() > 1) {
            *command = base.join(expand_home(command));
        }
    }

    /// What runs outside any sandbox.
    pub(crate) fn paths(&self) -> impl Iterator<Item = PathBuf> {
        let args = self.args.iter().chain(self.resume_args.iter().flatten()).map(PathBuf::from);
        self.command.clone().into_iter().chain(args).filter(|it| it.is_absolute() && it.is_file())
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum CliInput {
    #[default]
    Stdin,
    Arg,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CliOutput {
    #[default]
    Text,
    Json,
    Jsonl,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CliSessions {
    /// Drover names a new session.
    #[default]
    Always,
    /// The program names it, in its output.
    Existing,
    None,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SystemPromptWhen {
    /// Only a new conversation gets the system prompt.
    #[default]
    First,
    Always,
    Never,
}

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum LiveSession {
    ClaudeStdio,
}
