//! The vocabulary that every other crate shares: ids, turn events, outcomes, and the ports to harnesses
//! and chat platforms.
//!
//! Nothing here does I/O or names a vendor. Types that derive `Serialize` are stored in the
//! database or printed for scripts, so their JSON may gain fields but never lose or rename one.

mod answer;
mod bounds;
pub mod chat;
pub mod clock;
pub mod escape;
mod event;
mod failure;
mod harness;
mod ids;
mod job;
pub mod json;
mod key;
pub mod limit;
mod options;
mod outcome;
mod permission;
mod probe;
mod prompt;
mod redactor;
mod runtime;
mod sandbox;
mod session;
mod settings;
mod spending;
mod task;
pub mod text;
mod threads;
mod tool;
mod transcript;
mod trust;
mod variables;

pub use answer::{AnswerAction, AnswerBlock, AnswerField, CommandAnswer, fenced_diff};
pub use event::{
    EventSeq, FileDiff, Notice, PlanStep, Severity, StepStatus, ToolCall, ToolKind, ToolStatus,
    TurnEvent,
};
pub use failure::{Failure, FailureKind};
pub use harness::{
    AgentCommand, Demand, Harness, Harnesses, McpEndpoint, ProcessOwner, Progress, Shutdown,
    Signal, SignalSeq, Ticket, ToolUse, TurnEnd, Worker, WorkerSpec, WorkerState,
};
pub use ids::{
    AccountId, AgentId, ApprovalId, ChannelId, ChatId, DeviceName, HarnessId, InvalidId, JobId,
    MessageId, NativeSessionId, PersonId, RunId, SessionId, TaskId, ThreadId, TokenName,
};
pub use job::{
    IssueLink, Job, JobEdit, JobReport, JobRun, JobRunState, JobSource, JobSpec, JobState,
    Recipient, Schedule, Workplace,
};
pub use key::{InvalidKey, SessionKey};
pub use options::{
    ContextUse, Cost, CountedCost, Origin, Parked, SessionOptions, TurnOptions, Wanted,
};
pub use outcome::{FileChanges, Outcome, Returned, Status, StopReason, Usage};
pub use permission::{
    Answers, Approval, Choice, Chosen, Decider, Decision, Extent, GrantId, PermissionProfile,
    Question, Questions, UnknownProfile, Verdict,
};
pub use probe::{LinkLogin, Login, Measurement, NativeSession, Presence, Probe};
pub use prompt::{Attachment, Caller, Prompt, Sender, TurnContext};
pub use redactor::Redactor;
pub use runtime::{Durability, History, Ownership, RuntimeReport, Runtimes};
pub use sandbox::{Endpoint, InvalidEndpoint, Network, Opening, SandboxPolicy, WORKTREE_BRANCHES};
pub use session::{Backend, Session, SessionRow, StoredSession};
pub use settings::{DropPolicy, QueueMode, QueueSettings, SessionSettings};
pub use spending::{
    Grouping, HarnessWindow, Price, SpendingReport, SpendingRow, Spent, UsageWindow, Usd,
};
pub use task::{Task, TaskRuntime, TaskSpec, TaskStatus, Tidying};
pub use threads::{Thread, Threads};
pub use tool::{Image, ToolSchema};
pub use transcript::{
    Entry, MessageContent, Note, PageQuery, PageStart, Position, TranscriptItem, TranscriptMessage,
    TranscriptPage,
};
pub use trust::{FolderSetting, FolderSettings, Trust};
pub use variables::{CallerVariables, Variables};
