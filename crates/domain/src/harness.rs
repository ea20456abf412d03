//! The port between the engine and whatever runs a turn.

use std::fs::File;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{
    AgentId, Chosen, Decision, Failure, FolderSettings, HarnessId, History, NativeSessionId,
    Notice, PermissionProfile, Probe, Prompt, Question, RunId, SandboxPolicy, SessionId,
    SessionKey, StopReason, ToolCall, Trust, TurnContext, TurnEvent, TurnOptions, Usage,
};

/// The harnesses that one config offers.
pub trait Harnesses: Send + Sync {
    /// Fails if the config lets none of them run.
    fn check(&self) -> Result<(), Failure>;

    /// Every id that [`get`](Self::get) knows, whether or not policy allows it.
    fn ids(&self) -> Vec<HarnessId>;

    /// The id whose settings apply to `id`, which may be an alias.
    fn canonical(&self, id: &HarnessId) -> HarnessId;

    fn knows(&self, id: &HarnessId) -> bool;

    /// Fails for an unknown id, and for one that policy forbids.
    fn get(&self, id: &HarnessId) -> Result<Arc<dyn Harness>, Failure>;

    /// Those that are on this machine and may run, in the order in which one is chosen.
    fn installed(&self) -> Vec<HarnessId>;

    /// Fails as [`get`](Self::get) does.
    fn probe(&self, id: &HarnessId) -> Result<Box<dyn Probe>, Failure>;

    /// The harness for an agent that names none.
    fn first_usable(&self) -> Result<HarnessId, Failure>;
}

#[async_trait]
pub trait Harness: Send + Sync {
    /// What the user should hear before a worker starts, such as that a download is coming.
    fn announcement(&self) -> Option<Notice>;

    /// How a worker would be started, in words, or why none could be.
    fn check(&self) -> Result<String, Failure>;

    /// Whether its workers enforce the config that they began with, and so must not outlast it.
    fn is_tied_to_config(&self) -> bool;

    /// The hooks, servers, plugins, allow rules and endpoints that it would take from the files in
    /// and above `folder`. It is called before each turn, so it only reads files.
    fn folder_settings(&self, folder: &Path) -> FolderSettings;

    /// Whether the user has trusted `folder` in the agent's own program.
    fn is_trusted_by_agent(&self, folder: &Path) -> bool;

    /// Starts a worker on a new conversation, or on the one that `spec` names. A conversation
    /// that will not load is an error, never a new one. Dropping the future stops what it began.
    async fn open(&self, spec: WorkerSpec) -> Result<Box<dyn Worker>, Failure>;

    /// Takes back a worker that has gone on in its host, and gives it again whatever it needs from
    /// this process. `spec` is the one that it was opened with.
    async fn rejoin(&self, _spec: WorkerSpec, worker: Box<dyn Worker>) -> Box<dyn Worker> {
        worker
    }
}

#[derive(Clone)]
pub struct WorkerSpec {
    pub agent: AgentId,
    pub variables: crate::CallerVariables,
    pub key: SessionKey,
    pub session: SessionId,
    pub cwd: PathBuf,
    pub resume: Option<NativeSessionId>,
    pub permissions: PermissionProfile,
    pub trust: Trust,
    pub sandbox: Option<SandboxPolicy>,
    pub process_owner: ProcessOwner,
    pub history: Arc<dyn History>,
    /// MCP servers of ours that the agent is to connect to.
    pub bridges: Vec<McpEndpoint>,
    /// Their port. A host keeps it open, so that no stranger can take it while no gateway runs.
    pub bridge_port: Option<Arc<TcpListener>>,
    /// Asks for a worker in a host, and says how long that goes on with no gateway. A harness that
    /// has no hosts ignores it.
    pub detach_limit: Option<Duration>,
    /// `None` if nobody would hear of a long wait, or could end it.
    pub progress: Option<Progress>,
}

/// Tells the user how a start is going.
pub type Progress = Arc<dyn Fn(Notice) + Send + Sync>;

#[derive(Clone, Serialize, Deserialize)]
pub struct McpEndpoint {
    pub name: String,
    pub url: String,
    pub authorization: String,
}

/// Ties processes to the session that they work for.
#[derive(Debug, Clone)]
pub struct ProcessOwner {
    /// The session's lock. Whoever supervises the processes keeps it until the last has ended.
    pub lock: Arc<File>,
    /// The mark by which those processes are found if their supervisor dies.
    pub mark: PathBuf,
}

/// One live conversation. The engine gives it one prompt at a time, and pulls what follows.
#[async_trait]
pub trait Worker: Send {
    fn state(&self) -> WorkerState;

    /// Whether, as it is configured, it can change files only by Drover's tools. Then the engine
    /// may ask for a [`Signal::Effect`], and leave its checkpoint until that.
    fn has_only_our_tools(&self) -> bool {
        false
    }

    /// Whether, as it runs now, it asks for all that a worker started under the stricter `profile`
    /// would ask for. If not, its turn cannot go on under that profile.
    fn asks_enough_for(&self, _profile: PermissionProfile) -> bool {
        false
    }

    /// Applies options between turns, and returns what the user should know about that. During a turn
    /// it is called only when the agent has changed its own mode.
    async fn configure(&mut self, options: &TurnOptions) -> Result<Vec<Notice>, Failure>;

    /// Begins a turn, which ends with exactly one [`Signal::Ended`] or [`Signal::Gone`].
    /// A file that the agent cannot take as it is gets a warning among the turn's events.
    fn prompt(&mut self, prompt: &Prompt) -> Result<(), Failure>;

    /// Says for whom the turn runs that began with [`Signal::Woke`]. It takes the place of a prompt.
    fn follow(&mut self, _turn: &TurnContext) {}

    /// Adds the message of `run` to the running turn; only where [`WorkerState::can_steer`], and one at a time. Its
    /// [`Signal::Steered`] comes before the turn's [`Signal::Ended`].
    fn steer(&mut self, run: &RunId, text: &str) -> Result<(), Failure>;

    /// Waits for the next signal, in a turn or between turns. Cancel-safe.
    async fn next(&mut self) -> Signal;

    /// Answers a signal that has a ticket. One that is no longer open is ignored.
    fn answer(&mut self, ticket: Ticket, decision: Decision);

    /// Answers a [`Signal::Questions`]. With nothing chosen, the agent goes on without answers.
    fn reply(&mut self, _ticket: Ticket, _chosen: &Chosen) {}

    /// Asks for the turn to end, and settles its open permission requests as cancelled.
    fn cancel(&mut self);

    /// Whether a new worker should take the next turn: this one has ended, or what it started with has
    /// changed.
    async fn is_stale(&mut self) -> bool {
        false
    }

    /// The commands that the agent's turns have left running.
    async fn running_commands(&mut self) -> Vec<String> {
        Vec::new()
    }

    /// For a worker in a host, the number of the last signal that [`next`](Self::next) has returned.
    /// The host may forget that signal once `next` is called again.
    fn position(&self) -> Option<SignalSeq> {
        None
    }

    /// Leaves a worker in a host to the next gateway. Any other is ended, as when it is dropped.
    fn detach(self: Box<Self>) {}

    /// Ends the worker and all that it started. Returns any text that it still said.
    async fn close(self: Box<Self>, shutdown: Shutdown) -> String;
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkerState {
    pub native_id: NativeSessionId,
    pub model: Option<String>,
    /// The runtime of that model, if it is a fallback on another one than the session's.
    pub stand_in: Option<HarnessId>,
    pub mode: Option<String>,
    /// The choices that the agent offers for those two.
    pub models: Vec<String>,
    pub modes: Vec<String>,
    pub can_steer: bool,
    /// Where a launcher has put it.
    pub machine: Option<String>,
    #[serde(default)]
    pub commands: Vec<AgentCommand>,
    /// What it has called the conversation.
    #[serde(default)]
    pub title: Option<String>,
    #[serde(default)]
    pub cost: Option<crate::Cost>,
    #[serde(default)]
    pub tool_use: ToolUse,
}

/// What Drover gets to know of an agent's own tool calls.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ToolUse {
    /// It is known to ask before it writes.
    AsksFirst,
    Reported,
    /// It should report them, and may not.
    #[default]
    Unknown,
    Unreported,
}

/// One of an agent's own commands or skills, which a prompt calls as `/name`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AgentCommand {
    pub name: String,
    pub summary: String,
}

/// A signal's number among those of one host. The first has 1.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SignalSeq(pub u64);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Signal {
    Event(TurnEvent),
    Permission(Ticket, Box<ToolCall>),
    /// A request that only a person may allow, whatever the profile.
    Demand(Ticket, Box<ToolCall>, Demand),
    Questions(Ticket, Vec<Question>),
    /// A tool that may change files waits to run. Only where [`TurnContext::announces_effects`](crate::TurnContext).
    Effect(Ticket),
    /// The agent no longer wants an answer.
    Withdrawn(Ticket),
    /// Whether the agent took the text into its turn. If not, it has not seen it.
    Steered(bool),
    /// How much of its subscription's allowances is used.
    Windows(Vec<crate::UsageWindow>),
    /// The turn is over and the worker can take another.
    Ended(Result<TurnEnd, Failure>),
    /// The agent has gone to work with no prompt. That is a turn with this run id, until [`Signal::Rested`].
    /// If a prompt comes first, the work becomes part of the prompt's turn.
    Woke(RunId),
    /// Such a turn has met a usage limit, and is about to end.
    Limited(Failure),
    Rested,
    /// The worker is of no further use.
    Gone(Failure),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Demand {
    /// Who insists, and why.
    pub reason: String,
    pub choices: Vec<Decision>,
    pub timeout: Option<Duration>,
}

impl Demand {
    /// One that "always" cannot settle.
    pub fn each_time(reason: String) -> Self {
        Self { reason, choices: vec![Decision::AllowOnce, Decision::Deny], timeout: None }
    }
}

/// Names one permission request to the worker that raised it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Ticket(pub u64);

impl Ticket {
    /// The tickets of Drover's own tools begin here, far above those of an agent.
    pub const FIRST_OF_OUR_TOOLS: u64 = 1 << 63;

    pub fn is_of_our_tool(self) -> bool {
        self.0 >= Self::FIRST_OF_OUR_TOOLS
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct TurnEnd {
    /// `None` when the agent calls the turn cancelled.
    pub reason: Option<StopReason>,
    pub usage: Usage,
}

/// How long processes get to end by themselves.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shutdown {
    Graceful,
    /// For an agent that has stopped listening.
    Fast,
}
