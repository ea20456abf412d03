//! Which of the gateway's sessions an editor means, and the list of them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent_client_protocol_schema::v1 as acp;
use drover_domain::{AgentId, Failure, FailureKind, SessionKey};
use drover_protocol::methods::{ChatHistory, SessionsList, SessionsReset, SessionsResolve};
use drover_protocol::{
    ChatHistoryParams, SessionInfo, SessionsListParams, SessionsResetParams, SessionsResolveParams,
};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::editor::Editor;
use super::view::View;
use super::{Options, history};
use crate::{Gateway, arguments};

const PAGE: u32 = 100;

/// What `session/new` opens. The flags say it, and a request's `_meta` can too.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Target {
    pub session_key: Option<String>,
    pub session_label: Option<String>,
    pub require_existing: bool,
    pub reset_session: bool,
}

impl Target {
    /// A request that names a session replaces the flags whole, so that it inherits no reset.
    fn or(self, flags: &Self) -> Self {
        if self.session_key.is_some() || self.session_label.is_some() {
            return self;
        }
        Self {
            require_existing: self.require_existing || flags.require_existing,
            reset_session: self.reset_session || flags.reset_session,
            ..flags.clone()
        }
    }
}

/// A session that the editor has open.
#[derive(Clone)]
pub struct OpenSession {
    pub key: SessionKey,
    pub cwd: PathBuf,
    /// Cancels the prompts that have come so far.
    pub cancelled: CancellationToken,
    /// Held by the prompt that is running, so that prompts run in order.
    pub prompt_lock: Arc<Mutex<()>>,
}

impl OpenSession {
    pub fn new(key: SessionKey) -> Self {
        Self {
            key,
            cwd: PathBuf::new(),
            cancelled: CancellationToken::new(),
            prompt_lock: Arc::default(),
        }
    }

    pub fn cancel(&mut self) {
        std::mem::take(&mut self.cancelled).cancel();
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Opening {
    New,
    Load,
    Resume,
}

pub struct Opened {
    pub key: SessionKey,
    pub cwd: PathBuf,
    pub response: Value,
}

/// The published types would drop an MCP server that they cannot read, and it would go unrefused.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OpenRequest {
    session_id: Option<String>,
    cwd: PathBuf,
    mcp_servers: Option<Vec<Value>>,
    #[serde(rename = "_meta")]
    meta: Option<Target>,
}

struct Found {
    key: SessionKey,
    /// False until a prompt has reached the session's agent.
    exists: bool,
}

pub struct SessionFinder {
    pub gateway: Gateway,
    pub options: Options,
}

impl SessionFinder {
    /// A session that `is_open` already may be one that the gateway has not heard of yet.
    pub async fn open(
        &self,
        how: Opening,
        params: Value,
        is_open: bool,
        editor: &Editor,
    ) -> Result<Opened, Failure> {
        let OpenRequest { session_id, cwd, mcp_servers, meta } = arguments(params)?;
        let refuse = |message: &str| FailureKind::Input.because(message);
        if mcp_servers.is_some_and(|it| !it.is_empty()) {
            return Err(refuse(
                "`drover acp` cannot pass on an editor's MCP servers. PromptRun them off for this agent, \
                 and name them under acp.mcpServers in the gateway's config.",
            ));
        } else if cwd.is_relative() {
            return Err(refuse("cwd must be an absolute path."));
        } else if how == Opening::New {
            let key = self.choose(meta.unwrap_or_default().or(&self.options.target)).await?;
            return Ok(Opened { response: json!({ "sessionId": key }), key, cwd });
        }
        let id = session_id.ok_or_else(|| refuse("sessionId is missing."))?;
        let Found { key, exists } = self.find(id.clone(), None).await?;
        // The editor will go on under the id that it gave, so no other spelling of the key will do.
        if key.to_string() != id || !(exists || is_open) {
            return Err(missing(&id));
        }
        if how == Opening::Load {
            let mut view = View::new(editor.clone(), key.clone());
            for (run, entry) in history::whole(&self.gateway, &key).await? {
                view.replay(run, entry).await;
            }
        }
        Ok(Opened { key, cwd, response: json!({}) })
    }

    async fn choose(&self, target: Target) -> Result<SessionKey, Failure> {
        let Found { key, exists } = if let Some(label) = target.session_label {
            let params = SessionsResolveParams { label: Some(label), ..<_>::default() };
            self.find(self.gateway.call::<SessionsResolve>(&params).await?.key.into(), None).await?
        } else {
            let key = target.session_key.unwrap_or_else(SessionKey::bridged_name);
            self.find(key, self.options.agent.clone()).await?
        };
        if !exists && target.require_existing {
            return Err(missing(&key.to_string()));
        } else if exists && target.reset_session {
            let params = SessionsResetParams { key: key.to_string(), reason: None };
            self.gateway.call::<SessionsReset>(&params).await?;
        }
        Ok(key)
    }

    /// Unlike `sessions.resolve`, this also spells out the key of a session that is yet to begin.
    async fn find(&self, session_key: String, agent_id: Option<AgentId>) -> Result<Found, Failure> {
        let params = ChatHistoryParams {
            session_key,
            agent_id,
            limit: Some(1),
            max_chars: Some(0),
            ..<_>::default()
        };
        let page = self.gateway.call::<ChatHistory>(&params).await?;
        Ok(Found { key: page.session_key, exists: page.session_id.is_some() })
    }

    pub async fn list(&self, request: acp::ListSessionsRequest) -> Result<Value, Failure> {
        let mut offset = request.cursor.map_or(Ok(0), |cursor| cursor.parse()).map_err(|_| {
            FailureKind::Input.because("The cursor is not one of this agent's. List without one.")
        })?;
        // The gateway stores a folder with its links resolved.
        let real = request.cwd.as_deref().and_then(|it| it.canonicalize().ok());
        let is_wanted = |cwd: &Path| {
            request.cwd.as_deref().is_none_or(|it| it == cwd) || real.as_deref() == Some(cwd)
        };
        loop {
            let params = SessionsListParams {
                limit: Some(PAGE),
                offset: Some(offset),
                agent_id: self.options.agent.clone(),
                include_derived_titles: Some(true),
                ..<_>::default()
            };
            let page = self.gateway.call::<SessionsList>(&params).await?;
            let wanted = page.sessions.into_iter().filter(|it| is_wanted(Path::new(&it.cwd)));
            let rows: Vec<_> = wanted.map(row).collect();
            match page.next_offset {
                Some(next) if rows.is_empty() && next > offset => offset = next,
                next => {
                    return Ok(
                        json!({ "sessions": rows, "nextCursor": next.map(|it| it.to_string()) }),
                    );
                }
            }
        }
    }
}

fn row(session: SessionInfo) -> Value {
    json!({
        "sessionId": session.key, "cwd": session.cwd, "title": session.label.or(session.derived_title),
        "updatedAt": Timestamp::from_millisecond(session.updated_at).ok(),
    })
}

fn missing(id: &str) -> Failure {
    FailureKind::SessionLoad.because(format!(
        "The gateway has no session {id}: it was closed, or never had a prompt. `drover sessions` lists the keys."
    ))
}
