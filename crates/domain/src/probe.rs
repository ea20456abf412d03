//! The port by which a harness is asked about itself, without a prompt.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Failure, NativeSessionId, ProcessOwner, Session, Trust};

#[async_trait]
pub trait Probe: Send + Sync {
    fn presence(&self) -> Presence;

    /// The shell command that installs it, where that is known.
    fn install_command(&self) -> Option<String>;

    fn login_command(&self) -> Option<String>;

    /// Starts a login that needs no browser or terminal on this machine, and waits for its link.
    async fn begin_login(
        &self,
        cwd: &Path,
        owner: ProcessOwner,
    ) -> Result<Box<dyn LinkLogin>, Failure>;

    /// Starts it, opens a conversation and ends it. Only for one that is [`Presence::Installed`].
    /// What was learnt before a failure is kept.
    async fn measure(&self, cwd: &Path, owner: ProcessOwner) -> (Measurement, Option<Failure>);

    /// The conversations that it has stored, the newest first. It is started in `cwd`; some agents
    /// list only those of the folder that they are asked `about`.
    async fn conversations(
        &self,
        cwd: &Path,
        about: Option<&Path>,
        owner: ProcessOwner,
    ) -> Result<Vec<NativeSession>, Failure>;

    /// Copies a session's conversation, and returns the copy's id. `decided` is Drover's record of trust
    /// in its folder.
    async fn fork(
        &self,
        id: &NativeSessionId,
        session: &Session,
        decided: Option<Trust>,
        owner: ProcessOwner,
    ) -> Result<NativeSessionId, Failure>;

    /// The variables of its login and endpoint, as it is set up. A final `*` matches any ending.
    fn variables(&self) -> Vec<String>;

    /// Whether its conversations can go on only in the folder where they began.
    fn is_tied_to_folder(&self) -> bool;

    /// The shell command that continues a conversation in the agent's own program.
    fn resume_command(&self, id: &NativeSessionId, cwd: &Path) -> Option<String>;
}

/// A login that waits for its user to open a link. Dropping it ends it.
#[async_trait]
pub trait LinkLogin: Send {
    /// What the agent's program has printed: the link, and any code to enter there.
    fn instructions(&self) -> &str;

    /// Whether the page behind the link gives a code, which must be [entered](Self::enter) here.
    fn takes_code(&self) -> bool;

    async fn enter(&mut self, code: &str);

    /// Cancel-safe.
    async fn ended(&mut self) -> Result<(), Failure>;
}

/// A conversation as its agent lists it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NativeSession {
    pub id: NativeSessionId,
    pub cwd: PathBuf,
    pub title: Option<String>,
    pub updated_at: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Presence {
    Installed,
    /// The user has it, but to start it might download this.
    Fetched(String),
    Absent,
    /// It is part of Drover or a client of some gateway, and of interest only if the config names it.
    OnRequest,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Measurement {
    pub version: Option<String>,
    pub login: Login,
    pub resume: bool,
    pub models: Vec<String>,
    pub modes: Vec<String>,
    pub steering: bool,
    pub images: bool,
}

/// Whether the agent has credentials. Only a turn can tell whether its provider takes them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Login {
    Yes,
    No,
    #[default]
    Unknown,
}
