//! Loads, validates and edits `drover.json5`. It knows what settings exist, not who uses them.
//!
//! Loading has three stages: `source` reads the files into one tree that remembers where each key
//! stood, `variables` expands `${NAME}`, and `validate` turns the result into [`Config`].

mod accounts;
mod diagnostic;
mod edit;
mod file;
mod openclaw;
mod path;
mod places;
mod schema;
mod settings;
mod source;
mod validate;
mod variables;

pub use diagnostic::{Diagnostic, Invalid, Location};
pub use edit::{EditError, NewValue, lock_folder, replace_file};
pub use file::{ConfigFile, IfMissing, Loaded};
pub use path::{InvalidPath, KeyPath};
pub use places::{NoHome, Places, create_private, expand_home};
pub use schema::schema;
pub use settings::{
    AccountSettings, Acp, Agent, AuthMode, Bind, Binding, BindingKind, Config, DmPolicy, DmScope,
    Gateway, GroupPolicy, GroupScope, HarnessSettings, Id, Match, McpServer, McpTransport,
    NonInteractive, Rules, Secret, Stream, ThreadBindings,
};
pub use validate::near_miss;
