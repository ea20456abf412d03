//! Loads, validates and edits `drover.json5`. It knows what settings exist, not who uses them.
//!
//! Loading has three stages: `source` reads the files into one tree that remembers where each key
//! stood, `references` resolves `${NAME}` and SecretRefs, and `validate` turns the result into [`Config`].

mod accounts;
mod changes;
mod confinement;
mod diagnostic;
mod disk;
mod edit;
mod file;
mod import;
mod legacy;
mod openclaw;
mod path;
mod plugins;
mod references;
mod rewrite;
mod schema;
mod secrets;
mod settings;
mod source;
mod state_paths;
mod validate;
mod variables;

pub use changes::Change;
pub use confinement::Confinement;
pub use diagnostic::{Diagnostic, Invalid, Location};
pub use disk::{lock_folder, open_without_links, replace_file};
pub use edit::{EditError, NewValue};
pub use file::{ConfigFile, IfMissing, Loaded};
pub use import::{Finding, Import, ImportError, KNOWN_OPENCLAW, Section};
pub use legacy::{LegacyModel, modern_model};
pub use path::{InvalidPath, KeyPath};
pub use plugins::{Hook, HookCommand, Manifest, Plugin, PluginServer};
pub use schema::schema;
pub use secrets::{Runner, SecretProvider, SecretRef, Secrets, Unresolved};
pub use settings::{
    AccountSettings, Acp, Agent, Ask, AuthMode, Bind, Binding, BindingKind, CHANNELS, Callback,
    CallbackCommand, CatalogueMode, CliBackend, CliOutput, CliSessions, CodeMode, Codex,
    CodexAsking, CodexSandbox, Compat, Config, Copilot, DmPolicy, DmScope, Gate, Gateway,
    GroupPolicy, GroupScope, HarnessSettings, Id, LauncherSettings, Match, McpServer, McpTransport,
    ModelChoice, ModelDefinition, ModelEntry, ModelParams, NonInteractive, Plugins, Provider,
    Retention, Rules, SandboxScope, SearchMode, Secret, SendTransport, Service, Stream,
    SystemPromptWhen, ThreadBindings, ToolFilter, ToolProfile, Tools, Visibility, Way,
    WorkspaceAccess,
};
pub use state_paths::{NoHome, StatePaths, create_private, expand_home, follow_links};
pub use validate::near_miss;
