//! Which of the gateway's sessions an editor means, and the list of them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent_client_protocol_schema::v1 as acp;
use drover_domain::{Failure, FailureKind, SessionKey};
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
pub struct Seat {
    pub key: SessionKey,
    pub cwd: PathBuf,
    /// For the prompts so far.
    pub cancelled: CancellationToken,
    /// Held by the prompt whose turn it is.
    pub floor: Arc<Mutex<()>>,
}

impl Seat {
    pub fn new(key: SessionKey) -> Self {
        Self {
            key,
            cwd: PathBuf::new(),
            cancelled: CancellationToken::new(),
            floor: Arc::default(),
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

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Found {
    #[serde(alias = "key")]
    session_key: SessionKey,
    /// `None` until a prompt has reached its agent.
    session_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    sessions: Vec<Row>,
    next_offset: Option<u32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    key: SessionKey,
    cwd: PathBuf,
    label: Option<String>,
    derived_title: Option<String>,
    updated_at: i64,
}

pub struct Sessions {
    pub gateway: Gateway,
    pub options: Options,
}

impl Sessions {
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
                "`drover acp` cannot pass on an editor's MCP servers. Turn them off for this agent, \
                 and name them under acp.mcpServers in the gateway's config.",
            ));
        } else if cwd.is_relative() {
            return Err(refuse("cwd must be an absolute path."));
        } else if how == Opening::New {
            let key = self.choose(meta.unwrap_or_default().or(&self.options.target)).await?;
            return Ok(Opened { response: json!({ "sessionId": key }), key, cwd });
        }
        let id = session_id.ok_or_else(|| refuse("sessionId is missing."))?;
        let Found { session_key: key, session_id: stored } =
            self.find(json!({ "sessionKey": id })).await?;
        // The editor will go on under the id that it gave, so no other spelling of the key will do.
        if key.to_string() != id || (stored.is_none() && !is_open) {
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
        let named = if let Some(label) = target.session_label {
            let found: Found =
                self.gateway.call("sessions.resolve", json!({ "label": label })).await?;
            json!({ "sessionKey": found.session_key })
        } else {
            let key = target.session_key.unwrap_or_else(SessionKey::bridged_name);
            json!({ "sessionKey": key, "agentId": self.options.agent })
        };
        let Found { session_key: key, session_id } = self.find(named).await?;
        if session_id.is_none() && target.require_existing {
            return Err(missing(&key.to_string()));
        } else if session_id.is_some() && target.reset_session {
            self.gateway.call::<Value>("sessions.reset", json!({ "key": key })).await?;
        }
        Ok(key)
    }

    /// Unlike `sessions.resolve`, this also spells out the key of a session that is yet to begin.
    async fn find(&self, mut named: Value) -> Result<Found, Failure> {
        if let Value::Object(fields) = &mut named {
            fields.extend([("limit".to_owned(), json!(1)), ("maxChars".to_owned(), json!(0))]);
        }
        self.gateway.call("chat.history", named).await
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
            let params = json!({ "limit": PAGE, "offset": offset, "agentId": self.options.agent, "includeDerivedTitles": true });
            let Page { sessions, next_offset } = self.gateway.call("sessions.list", params).await?;
            let rows: Vec<_> =
                sessions.into_iter().filter(|row| is_wanted(&row.cwd)).map(Row::info).collect();
            match next_offset {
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

impl Row {
    fn info(self) -> Value {
        json!({
            "sessionId": self.key, "cwd": self.cwd, "title": self.label.or(self.derived_title),
            "updatedAt": Timestamp::from_millisecond(self.updated_at).ok(),
        })
    }
}

fn missing(id: &str) -> Failure {
    FailureKind::SessionLoad.because(format!(
        "The gateway has no session {id}: it was closed, or never had a prompt. `drover sessions` lists the keys."
    ))
}
