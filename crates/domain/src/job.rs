//! Work that begins with nobody there: on a schedule, by a label on an issue, or by a webhook.

use std::path::PathBuf;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::chat::ReplyTo;
use crate::{AgentId, JobId, PermissionProfile, RunId, Sender, SessionKey, Usd};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    pub id: JobId,
    pub spec: JobSpec,
    pub schedule: Schedule,
    pub state: JobState,
    /// Its next slot. Only an enabled job has one.
    pub due_at: Option<Timestamp>,
    /// What the clock showed when that was worked out.
    pub planned_at: Timestamp,
    /// How many of its runs in a row have failed.
    pub failures: u8,
    /// Whether it stays after its only run has gone well.
    pub is_kept: bool,
    pub created_at: Timestamp,
}

/// What a run is to do.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JobSpec {
    pub name: String,
    pub message: String,
    pub agent: AgentId,
    /// `None` is the agent's usual one.
    pub folder: Option<PathBuf>,
    pub workplace: Workplace,
    /// `None` is `approve-sandboxed`, unless the config asks for more care than the default.
    pub permissions: Option<PermissionProfile>,
    /// Whether it may run only in a sandbox.
    pub needs_sandbox: bool,
    pub model: Option<String>,
    pub thinking: Option<String>,
    pub timeout_seconds: Option<u64>,
    pub recipient: Recipient,
    pub sender: Sender,
    /// The issue that its pull request closes.
    pub issue: Option<IssueLink>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct IssueLink {
    pub number: u64,
    pub title: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Workplace {
    /// The folder itself.
    #[default]
    Folder,
    /// A fresh worktree, which is checked.
    Worktree,
    /// The same, and work that passes becomes a draft pull request.
    Draft,
}

/// Where a run's result goes, besides the page.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Recipient {
    /// An owner's direct chat, if there is one at the time.
    Owner,
    Chat(ReplyTo),
    Nobody,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Schedule {
    At {
        #[schemars(with = "String")]
        at: Timestamp,
    },
    /// The slots lie whole intervals from `anchor`.
    Every {
        seconds: u32,
        #[schemars(with = "String")]
        anchor: Timestamp,
    },
    /// With no `tz` it follows the machine's zone.
    Cron { expr: String, tz: Option<String> },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum JobState {
    Enabled,
    Disabled,
    /// Too many of its runs in a row have failed.
    Paused,
}

/// What a person says of a job. Whatever is left out has its default, or stays as it is.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct JobEdit {
    pub name: Option<String>,
    /// A time such as `2027-03-01T07:00` or `07:00`, or a delay such as `20m`.
    pub at: Option<String>,
    /// An interval such as `2h`.
    pub every: Option<String>,
    pub cron: Option<String>,
    pub tz: Option<String>,
    pub message: Option<String>,
    pub agent: Option<AgentId>,
    /// A project's name, or a folder.
    pub project: Option<String>,
    pub workplace: Option<Workplace>,
    pub permissions: Option<PermissionProfile>,
    pub model: Option<String>,
    pub thinking: Option<String>,
    pub timeout_seconds: Option<u64>,
    /// Whether results go to a chat: that of `to`, or else an owner's.
    pub announce: Option<bool>,
    pub channel: Option<String>,
    pub to: Option<String>,
    pub account: Option<String>,
    pub thread_id: Option<String>,
    pub keep_after_run: Option<bool>,
    pub enabled: Option<bool>,
}

/// A job as it is shown.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobReport {
    pub id: JobId,
    pub name: String,
    pub state: JobState,
    pub schedule: Schedule,
    /// The schedule in words.
    pub when: String,
    /// Up to three, each in RFC 3339 with the offset of the job's zone.
    pub next_runs: Vec<String>,
    pub message: String,
    pub agent: AgentId,
    pub project: Option<String>,
    pub workplace: Workplace,
    pub permissions: PermissionProfile,
    pub model: Option<String>,
    /// Where its results go, in words.
    pub results: String,
    pub last_run: Option<JobRun>,
}

/// What has become of one slot, label or call.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobRun {
    /// That of its first turn.
    pub run_id: RunId,
    pub source: JobSource,
    pub name: String,
    #[schemars(with = "String")]
    pub slot: Timestamp,
    /// For `missed`, the slot of the catch-up. The record stands for all from `slot` up to that one.
    #[schemars(with = "Option<String>")]
    pub missed_until: Option<Timestamp>,
    pub state: JobRunState,
    /// The start of its result, or why it has none.
    pub note: Option<String>,
    pub session_key: Option<SessionKey>,
    pub pull_url: Option<String>,
    /// `None` if it is not known.
    pub cost_usd: Option<Usd>,
    #[schemars(with = "Option<String>")]
    pub ended_at: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", content = "id", rename_all = "camelCase")]
pub enum JobSource {
    Job(JobId),
    /// A label on an issue of the project with this name.
    Issue(String),
    Webhook,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum JobRunState {
    Running,
    Ok,
    Failed,
    Stopped,
    /// It was not begun, and its note says why.
    Skipped,
    /// No gateway was running.
    Missed,
}

impl JobRun {
    pub fn running(run_id: RunId, source: JobSource, name: &str, slot: Timestamp) -> Self {
        Self {
            run_id,
            source,
            name: name.to_owned(),
            slot,
            missed_until: None,
            state: JobRunState::Running,
            note: None,
            session_key: None,
            pull_url: None,
            cost_usd: None,
            ended_at: None,
        }
    }

    pub fn ended(self, state: JobRunState, note: impl Into<String>, at: Timestamp) -> Self {
        Self { state, note: Some(note.into()), ended_at: Some(at), ..self }
    }
}

impl JobState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Enabled => "enabled",
            Self::Disabled => "disabled",
            Self::Paused => "paused",
        }
    }
}

impl JobRunState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Ok => "ok",
            Self::Failed => "failed",
            Self::Stopped => "stopped",
            Self::Skipped => "skipped",
            Self::Missed => "missed",
        }
    }
}
