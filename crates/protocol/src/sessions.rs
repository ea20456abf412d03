//! `sessions.*`: listing, finding, changing and watching sessions.

use std::path::PathBuf;
use std::sync::Arc;

use drover_domain::{
    AgentId, CommandAnswer, ContextUse, Cost, HarnessId, NativeSessionId, Notice,
    PermissionProfile, Returned, RunId, SessionId, SessionKey, StoredSession, TurnEvent,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionInfo {
    pub key: SessionKey,
    pub session_id: SessionId,
    pub agent_id: AgentId,
    pub kind: SessionKind,
    pub label: Option<String>,
    /// The start of the first prompt, if `includeDerivedTitles` asked for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub derived_title: Option<String>,
    pub harness: HarnessId,
    /// The same as `harness`.
    pub model_provider: HarnessId,
    pub harness_session_id: Option<NativeSessionId>,
    pub cwd: String,
    /// `new`, `running`, `closed`, or the outcome of the last turn.
    pub status: String,
    pub has_active_run: bool,
    pub model: Option<String>,
    pub mode: Option<String>,
    pub available_models: Vec<String>,
    pub available_modes: Vec<String>,
    pub thinking_level: Option<String>,
    pub total_tokens: u64,
    pub created_at: i64,
    pub updated_at: i64,
    /// The session's chat or null, if `includeActivity` asked for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chat: Option<Option<String>>,
    /// How many runs wait or are under way, if `includeActivity` asked for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub active_runs: Option<usize>,
    /// If `includeActivity` asked for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overview: Option<Box<SessionOverview>>,
}

/// What people know a session by.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionOverview {
    /// Its label, else the agent's name for it, else the start of its first prompt.
    pub title: Option<String>,
    /// Its folder, or the one that its worktree was made from, with `~` for the home folder.
    pub project: String,
    /// That of its worktree.
    pub branch: Option<String>,
    pub permissions: PermissionProfile,
    /// Whether it runs on a coding agent, for which another can take over.
    pub is_coding_agent: bool,
    /// Whether it has been closed or replaced.
    pub is_closed: bool,
    /// Whether its last turn has ended with nobody there to see it.
    pub is_unread: bool,
    pub context: Option<ContextUse>,
    pub cost: Option<Cost>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SessionsSearchParams {
    pub words: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionsSearchResponse {
    /// Up to 50, closed ones among them.
    pub found: Vec<FoundSession>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FoundSession {
    pub session: SessionInfo,
    /// The place in its transcript that has the words, if it was found by that.
    pub quote: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SessionsLookParams {
    /// Null when the person looks away.
    pub session_key: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SessionsRenameParams {
    pub session_key: String,
    pub label: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SessionKind {
    Direct,
    /// The session's key names no agent.
    Global,
}

impl SessionInfo {
    pub fn new(stored: &StoredSession) -> Self {
        let session = stored.session.clone();
        Self {
            kind: if session.key.agent().is_some() {
                SessionKind::Direct
            } else {
                SessionKind::Global
            },
            key: session.key,
            session_id: session.id,
            agent_id: session.agent,
            label: session.settings.label,
            derived_title: None,
            harness: session.harness.clone(),
            model_provider: session.harness,
            harness_session_id: session.native_id,
            cwd: session.cwd.to_string_lossy().into_owned(),
            status: stored.status.clone(),
            has_active_run: stored.status == StoredSession::RUNNING,
            model: session.model,
            mode: session.options.last_mode,
            available_models: session.options.models,
            available_modes: session.options.modes,
            thinking_level: session.options.thinking,
            total_tokens: stored.tokens,
            created_at: stored.created_at.as_millisecond(),
            updated_at: stored.updated_at.as_millisecond(),
            chat: None,
            active_runs: None,
            overview: None,
        }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SessionsListParams {
    /// 200 unless given, and at most 1000.
    pub limit: Option<u32>,
    pub offset: Option<u32>,
    /// Part of a session's key, workspace or label.
    pub search: Option<String>,
    pub agent_id: Option<AgentId>,
    pub include_derived_titles: Option<bool>,
    pub include_activity: Option<bool>,
    /// Lists the sessions that were closed or replaced, in place of the open ones.
    pub closed: Option<bool>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionsListResponse {
    pub ts: i64,
    /// The database's path.
    pub path: String,
    /// How many sessions this page holds.
    pub count: usize,
    pub total_count: u64,
    pub has_more: bool,
    pub next_offset: Option<u32>,
    /// Always empty.
    pub defaults: Map<String, Value>,
    /// The most recently used first.
    pub sessions: Vec<SessionInfo>,
}

/// One of the three is needed.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SessionsResolveParams {
    pub key: Option<String>,
    pub session_id: Option<String>,
    pub label: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SessionsResetParams {
    pub key: String,
    /// OpenClaw's clients send this. It has no effect.
    pub reason: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionKeyResponse {
    pub ok: bool,
    pub key: SessionKey,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SessionsCreateParams {
    pub agent_id: AgentId,
    /// The workspace, beginning with `/` or `~`, or a project's name.
    pub cwd: Option<String>,
    pub label: Option<String>,
    pub permissions: Option<PermissionProfile>,
    pub worktree: Option<bool>,
    /// The first prompt. It is sent once the agent has started, even if the client has left.
    pub message: Option<String>,
    /// That prompt's run id. A repeat gives the same session.
    pub idempotency_key: Option<RunId>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SessionsSetOptionParams {
    pub session_key: String,
    pub option: SessionOption,
    pub value: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SessionOption {
    Model,
    Mode,
    Permissions,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionChangeResponse {
    pub key: SessionKey,
    pub notices: Vec<Notice>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SessionsImageParams {
    pub session_key: String,
    /// A PNG, JPEG, GIF or WebP file in the session's workspace.
    pub path: PathBuf,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionsImageResponse {
    pub mime_type: String,
    /// In base64.
    pub content: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SessionsWatchParams {
    pub session_key: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionsWatchResponse {
    pub session_key: SessionKey,
    /// The runs under way. What they do next comes in `session.step` events.
    pub runs: Vec<WatchedRun>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WatchedRun {
    pub run_id: RunId,
    pub message: Arc<str>,
    pub sender_label: Option<String>,
    pub steps: Vec<RunStep>,
}

/// `session.step`: a step of a run in the watched session.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionStepEvent {
    pub run_id: RunId,
    pub step: RunStep,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum RunStep {
    Began {
        message: Arc<str>,
        sender_label: Option<String>,
    },

    Ended {
        stop_reason: String,
        reply: String,
        /// The answer to a command, of which `reply` is the text.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        answer: Option<CommandAnswer>,
        problem: Option<String>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        returned: Vec<Returned>,
    },
    /// A `text`, `thought`, `plan`, `tool`, `notice` or `user`.
    #[serde(untagged)]
    Event(TurnEvent),
}

/// `sessions.changed`: a session's run has begun or ended, or something else that a list shows has changed.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionsChangedEvent {
    pub session_key: SessionKey,
}
