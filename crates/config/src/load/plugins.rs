//! Finds plugins, and reads their manifests. A fault in one that is on is a fault of the config: a
//! guard must not be lost to a slip.

use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::load::source::{Drafts, Node, Reader};
use crate::load::validate::{Report, error_path};
use crate::secrets::variables;
use crate::{Diagnostic, KeyPath, Plugins, expand_home};

#[derive(Debug, Clone)]
pub struct Plugin {
    /// The name of its folder.
    pub id: String,
    pub folder: PathBuf,
    /// What keeps it off, if anything does.
    pub blocker: Option<String>,
    pub manifest: Manifest,
    pub entry: PluginEntry,
}

/// Its part of the config.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object")]
pub struct PluginEntry {
    #[serde(rename = "enabled")]
    _enabled: Option<bool>,
    pub config: Value,
    pub env: IndexMap<String, String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
pub struct Manifest {
    pub description: String,
    pub mcp_servers: IndexMap<String, PluginServer>,
    pub hooks: Vec<HookCommand>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
pub struct PluginServer {
    pub command: Option<String>,
    pub args: Vec<String>,
    pub url: Option<String>,
    pub headers: IndexMap<String, String>,
    pub owner_only: bool,
    pub timeout_seconds: Option<NonZeroU64>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
pub struct HookCommand {
    pub event: Hook,
    pub command: String,
    #[serde(default)]
    pub args: Vec<String>,
    #[serde(default)]
    pub priority: i32,
    pub timeout_ms: Option<NonZeroU64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hook {
    BeforeToolCall,
    BeforeAgentRun,
    BeforeModelResolve,
    BeforePromptBuild,
    BeforeAgentFinalize,
    MessageSending,
    ReplyPayloadSending,
    InboundClaim,
    BeforeDispatch,
    ReplyDispatch,
    BeforeAgentReply,
    ToolResultPersist,
    BeforeMessageWrite,
    AfterToolCall,
    AgentEnd,
    LlmInput,
    LlmOutput,
    ModelCallStarted,
    ModelCallEnded,
    MessageReceived,
    MessageSent,
    SessionStart,
    SessionEnd,
    BeforeCompaction,
    AfterCompaction,
    BeforeReset,
    SubagentSpawned,
    SubagentEnded,
    GatewayStart,
    GatewayStop,
}

impl std::fmt::Display for Hook {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl Manifest {
    pub const FILE: &str = "drover.plugin.json";

    pub fn read(folder: &Path) -> Result<Self, Diagnostic> {
        let source = Reader::read(&folder.join(Self::FILE), &Drafts::new()).0?;
        let this: Self = serde_path_to_error::deserialize(source.to_value()).map_err(|error| {
            source.diagnose(
                error_path(error.path()),
                error.inner().to_string().replace("variant", "value"),
            )
        })?;
        match this.mcp_servers.iter().find(|(_, it)| it.command.is_some() == it.url.is_some()) {
            Some((name, _)) => Err(source
                .diagnose(KeyPath::of(&["mcpServers", name]), "give either `command` or `url`")),
            None => Ok(this),
        }
    }
}

impl Plugin {
    /// Fails for a folder whose name could not be a key of the config or a part of a tool's name.
    pub fn id_of(folder: &Path) -> Result<String, String> {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        let id = name.parse::<drover_domain::HarnessId>().map_err(|_| format!("a plugin's id is its folder's name, and {name:?} is none: use letters, digits, `-` or `_`"))?;
        if Plugins::BUILT_IN.contains(&id.as_str()) {
            Err(format!("{id} is the id of a built-in plugin; rename the folder"))
        } else {
            Ok(id.to_string())
        }
    }
}

/// The installed ones, in the order of their names. One with a leading dot is being installed.
/// A link that leads nowhere counts, so that a guard which has gone is noticed.
pub fn installed_in(home: Option<&Path>) -> Vec<PathBuf> {
    let entries = home.and_then(|home| home.read_dir().ok()).into_iter().flatten().flatten();
    let mut folders: Vec<_> = entries
        .filter(|it| !it.file_name().as_encoded_bytes().starts_with(b"."))
        .map(|it| it.path())
        .filter(|it| it.is_dir() || it.is_symlink())
        .collect();
    folders.sort();
    folders
}

pub fn gather(report: &mut Report, value: &Value, source: &Node, base: &Path, home: Option<&Path>) {
    let entries = KeyPath::of(&["plugins", "entries"]);
    let paths = KeyPath::of(&["plugins", "load", "paths"]);
    let is_off =
        |id: &&str| entries.key(id).key("enabled").find(value).is_some_and(|it| it == false);
    report.config.plugins.switched_off =
        entries.keys_in(value).filter(is_off).map(str::to_owned).collect();

    let mut folders = installed_in(home);
    for folder in report.config.plugins.load.paths.iter().map(|it| base.join(expand_home(it))) {
        if folder.is_dir() && !folder.join(Manifest::FILE).exists() {
            let message = format!(
                "{} has no {}, so it has no effect in Drover",
                folder.display(),
                Manifest::FILE
            );
            report.warnings.push(source.diagnose(paths.clone(), message));
        } else {
            folders.push(folder);
        }
    }
    for folder in folders {
        let read = |id: String| {
            let blocker = report.config.plugins.blocker(&id);
            let path = entries.key(&id);
            if report.config.installed.iter().any(|other| other.id == id) {
                return Err(source.diagnose(
                    paths.clone(),
                    format!("there are two plugins named {id}; remove one"),
                ));
            }
            let entry = path
                .find(value)
                .map_or_else(|| Ok(PluginEntry::default()), PluginEntry::deserialize);
            let entry = entry.map_err(|_| {
                source.diagnose(
                    path,
                    "takes `enabled` (true or false), `config`, and `env` (texts by name)",
                )
            })?;
            let mut manifest = Manifest::read(&folder).or_else(|error| {
                if blocker.is_some() { Ok(Manifest::default()) } else { Err(error) }
            })?;
            for header in manifest.mcp_servers.values_mut().flat_map(|it| it.headers.values_mut()) {
                *header = variables::expand(header, |name| {
                    entry.env.get(name).cloned().inspect(|it| report.config.redactor.learn(it))
                });
            }
            Ok(Plugin { id, folder: folder.clone(), blocker, manifest, entry })
        };
        match Plugin::id_of(&folder)
            .map_err(|problem| source.diagnose(KeyPath::of(&["plugins"]), problem))
            .and_then(read)
        {
            Ok(plugin) => report.config.installed.push(plugin),
            Err(error) => report.errors.push(error),
        }
    }
}
