//! Sessions, the conversations that are bound to them, and the trust in their folders.

pub mod bindings;
mod descriptions;
pub mod grants;
pub mod projects;
pub mod trust;
pub mod unread;

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use drover_domain::{
    AgentId, NativeSessionId, Session, SessionId, SessionKey, SessionRow, SessionSettings,
    StoredSession,
};
use rusqlite::{Connection, OptionalExtension, Row, params};

use crate::sqlite::cached::Cached;
use crate::sqlite::columns::{Json, Millis, Parsed, Word, now};
use crate::{Error, Store};

impl Store {
    pub async fn session(&self, key: &SessionKey) -> Result<Option<StoredSession>, Error> {
        self.one_session("SELECT * FROM sessions WHERE key = ? AND current", key.to_string()).await
    }

    /// The session that has this key, or else the last that had it.
    pub async fn last_session(&self, key: &SessionKey) -> Result<Option<StoredSession>, Error> {
        let sql = "SELECT * FROM sessions WHERE key = ? ORDER BY current DESC, serial DESC";
        self.one_session(sql, key.to_string()).await
    }

    /// The session with this id, even if it is no longer current.
    pub async fn session_by_id(&self, id: &SessionId) -> Result<Option<StoredSession>, Error> {
        let sql = "SELECT * FROM sessions WHERE id = ? ORDER BY current DESC, serial DESC";
        self.one_session(sql, id.to_string()).await
    }

    /// The session whose id begins so, if there is only one such id.
    pub async fn session_by_short_id(&self, start: &str) -> Result<Option<StoredSession>, Error> {
        let sql = "WITH found AS (SELECT * FROM sessions WHERE id >= ?1 AND id < ?1 || char(127))
               SELECT * FROM found WHERE (SELECT count(DISTINCT id) FROM found) = 1
               ORDER BY current DESC, serial DESC";
        self.one_session(sql, start.to_owned()).await
    }

    async fn one_session(
        &self,
        sql: &'static str,
        by: String,
    ) -> Result<Option<StoredSession>, Error> {
        self.read(move |db| db.prepare_cached(sql)?.query_row([by], from_row).optional()).await
    }

    pub async fn session_by_native_id(
        &self,
        id: &NativeSessionId,
    ) -> Result<Option<StoredSession>, Error> {
        let sql = "SELECT * FROM sessions WHERE native_id = ? AND current";
        self.one_session(sql, id.to_string()).await
    }

    /// Labels ignore ASCII case.
    pub async fn session_by_label(&self, label: &str) -> Result<Option<StoredSession>, Error> {
        let sql = "SELECT * FROM sessions WHERE lower(settings ->> 'label') = lower(?) AND current";
        self.one_session(sql, label.to_owned()).await
    }

    /// Those whose key, label or folder has this name, or unless `is_whole`, whose id, label, key or
    /// key's UUID begins so. The open ones come first. ASCII case does not matter.
    pub async fn sessions_named(
        &self,
        name: &str,
        is_whole: bool,
        limit: u32,
    ) -> Result<Vec<StoredSession>, Error> {
        const WHOLE: &str = "?1 IN (lower(key), lower(settings ->> 'label'))
            OR lower(key) = 'agent:' || agent || ':' || ?1
            OR lower(substr(CAST(cwd AS TEXT), -length(?1) - 1)) = '/' || ?1";
        const START: &str = "1 IN (instr(lower(id), ?1), instr(lower(settings ->> 'label'), ?1),
            instr(lower(key), ?1), instr(key, ':acp:' || ?1) > 0)";
        let (name, fits) = (name.to_ascii_lowercase(), if is_whole { WHOLE } else { START });
        self.scan(move |db| {
            db.prepare_cached(&format!(
                "SELECT * FROM sessions WHERE {fits} ORDER BY current DESC, updated_at DESC LIMIT ?2"
            ))?
            .query_map(params![name, limit], from_row)?
            .collect()
        })
        .await
    }

    /// The open sessions that work in this folder or below it.
    pub async fn sessions_under(&self, folder: &Path) -> Result<Vec<StoredSession>, Error> {
        let folder = folder.to_owned();
        self.read(move |db| {
            let sql = "SELECT * FROM sessions WHERE current AND substr(cwd, 1, length(?1)) = ?1";
            let mut sessions: Vec<_> = (db.prepare_cached(sql)?)
                .query_map([folder.as_os_str().as_bytes()], from_row)?
                .collect::<Result<_, _>>()?;
            sessions.retain(|it| it.session.cwd.starts_with(&folder));
            Ok(sessions)
        })
        .await
    }

    /// The most recently used sessions, and how many match in all.
    pub async fn sessions(&self, query: SessionQuery) -> Result<(Vec<StoredSession>, u64), Error> {
        const MATCHING: &str = "(?1 IS NULL OR agent = ?1)
            AND (?2 IS NULL OR instr(lower(key || ' ' || cwd || ' ' || coalesce(settings ->> 'label', '')), lower(?2)))
            AND (?3 IS NULL OR settings ->> 'spawnedBy' = ?3)
            AND (?4 IS NULL OR instr(lower(settings ->> 'label'), lower(?4))
                OR lower(substr(CAST(cwd AS TEXT), -length(?4) - 1)) = '/' || lower(?4))";
        const HAS_CHAT: &str = "(EXISTS (SELECT 1 FROM bindings WHERE session_key = key)
            OR EXISTS (SELECT 1 FROM turns WHERE session_key = key AND asker IS NOT NULL))";
        self.scan(move |db| {
            let SessionQuery {
                agent,
                search,
                name,
                spawned_by,
                standing,
                with_chat,
                limit,
                offset,
            } = query;
            let from = format!(
                "FROM sessions WHERE {} AND {} AND {MATCHING}",
                match standing {
                    Standing::Open => "current",
                    Standing::Past => "NOT current",
                    Standing::Any => "1",
                },
                if with_chat { HAS_CHAT } else { "1" },
            );
            let agent = agent.as_ref().map(AgentId::as_str);
            let total: i64 = db
                .prepare_cached(&format!("SELECT count(*) {from}"))?
                .query_row(params![agent, search, spawned_by, name], |row| row.get(0))?;
            let page = db
                .prepare_cached(&format!(
                    "SELECT * {from} ORDER BY updated_at DESC, serial DESC LIMIT ?5 OFFSET ?6"
                ))?
                .query_map(params![agent, search, spawned_by, name, limit, offset], from_row)?
                .collect::<Result<_, _>>()?;
            Ok((page, total.unsigned_abs()))
        })
        .await
    }

    /// Saves a session outside a turn: in the row `existing`, or as a new one.
    pub async fn save_session(
        &self,
        existing: Option<SessionRow>,
        session: Session,
    ) -> Result<SessionRow, Error> {
        self.write(move |db| save(db, existing, &session)).await
    }

    pub async fn edit_settings(
        &self,
        row: SessionRow,
        edit: impl FnOnce(&mut SessionSettings) + Send + 'static,
    ) -> Result<(), Error> {
        self.write(move |db| {
            let Json(mut settings) = db.query_row_cached(
                "SELECT settings FROM sessions WHERE serial = ?",
                [row.0],
                |row| row.get(0),
            )?;
            edit(&mut settings);
            db.execute_cached(
                "UPDATE sessions SET settings = ? WHERE serial = ?",
                params![Json(settings), row.0],
            )
            .map(drop)
        })
        .await
    }

    /// Frees the key and ends the bindings to it. The transcript stays readable by the session's id.
    pub async fn close_session(&self, key: &SessionKey) -> Result<(), Error> {
        let key = key.to_string();
        self.write(move |db| close(db, &key)).await
    }
}

#[derive(Debug, Clone, Default)]
pub struct SessionQuery {
    pub agent: Option<AgentId>,
    /// Part of the key or the label.
    pub search: Option<String>,
    /// Part of the label, or the whole name of the folder.
    pub name: Option<String>,
    pub spawned_by: Option<String>,
    pub standing: Standing,
    /// Whether to list only sessions that are bound to something, or that a chat has written to.
    pub with_chat: bool,
    pub limit: u32,
    pub offset: u32,
}

#[derive(Debug, Clone, Copy, Default)]
pub enum Standing {
    #[default]
    Open,
    /// Closed or replaced.
    Past,
    Any,
}

pub(crate) fn close(db: &Connection, key: &str) -> rusqlite::Result<()> {
    db.execute_cached(
        "UPDATE sessions SET current = 0, status = ? WHERE key = ? AND current",
        [StoredSession::CLOSED, key],
    )?;
    db.execute_cached("DELETE FROM bindings WHERE session_key = ?", [key]).map(drop)
}

pub(crate) fn save(
    db: &Connection,
    existing: Option<SessionRow>,
    session: &Session,
) -> rusqlite::Result<SessionRow> {
    let row = existing.map_or_else(|| insert(db, session), Ok)?;
    update(db, row, session).map(|()| row)
}

pub(crate) fn from_row(row: &Row<'_>) -> rusqlite::Result<StoredSession> {
    let session = Session {
        key: row.get::<_, Parsed<_>>("key")?.0,
        id: row.get::<_, Parsed<_>>("id")?.0,
        agent: row.get::<_, Parsed<_>>("agent")?.0,
        backend: row.get::<_, Word<_>>("backend")?.0,
        harness: row.get::<_, Parsed<_>>("harness")?.0,
        cwd: OsString::from_vec(row.get("cwd")?).into(),
        native_id: row.get::<_, Option<Parsed<_>>>("native_id")?.map(|id| id.0),
        answered: row.get("answered")?,
        model: row.get("model")?,
        options: row.get::<_, Json<_>>("options")?.0,
        settings: row.get::<_, Json<_>>("settings")?.0,
    };
    Ok(StoredSession {
        row: SessionRow(row.get("serial")?),
        session,
        current: row.get("current")?,
        status: row.get("status")?,
        tokens: row.get::<_, i64>("tokens")?.unsigned_abs(),
        // A database that is only inspected may have an earlier format.
        is_unread: row.get::<_, i64>("unread_turn").is_ok(),
        created_at: row.get::<_, Millis>("created_at")?.0,
        updated_at: row.get::<_, Millis>("updated_at")?.0,
    })
}

/// Adds a session, which takes over its key from any that had it.
fn insert(db: &Connection, session: &Session) -> rusqlite::Result<SessionRow> {
    let key = session.key.to_string();
    db.prepare_cached("UPDATE sessions SET current = 0 WHERE key = ? AND current")?
        .execute([&key])?;
    db.prepare_cached(
        "INSERT INTO sessions (key, id, agent, harness, cwd, answered, options, settings, status, created_at, updated_at)
         VALUES (?1, ?2, ?3, ?4, x'', 0, '{}', ?5, ?6, ?7, ?7)",
    )?
    .insert(params![key, session.id.as_str(), session.agent.as_str(), session.harness.as_str(), Json(&session.settings), StoredSession::NEW, now()])
    .map(SessionRow)
}

pub(crate) fn update(db: &Connection, row: SessionRow, session: &Session) -> rusqlite::Result<()> {
    db.prepare_cached(
        "UPDATE sessions SET backend = ?, harness = ?, cwd = ?, native_id = ?, answered = ?, model = ?, options = ? WHERE serial = ?",
    )?
    .execute(params![
        session.backend.name(),
        session.harness.as_str(),
        session.cwd.as_os_str().as_bytes(),
        session.native_id.as_ref().map(NativeSessionId::as_str),
        session.answered,
        session.model,
        Json(&session.options),
        row.0,
    ])
    .map(drop)
}

pub(crate) fn touch(
    db: &Connection,
    row: SessionRow,
    status: &str,
    tokens: u64,
) -> rusqlite::Result<()> {
    // An agent's count is outside input; an absurd one must not overflow the column.
    let tokens = u32::try_from(tokens).unwrap_or(u32::MAX);
    db.prepare_cached(
        "UPDATE sessions SET status = ?, tokens = tokens + ?, updated_at = ? WHERE serial = ?",
    )?
    .execute(params![status, tokens, now(), row.0])
    .map(drop)
}

/// Gives a key back to the session that had it before `successor`.
pub(crate) fn reinstate(
    db: &Connection,
    row: SessionRow,
    successor: SessionRow,
) -> rusqlite::Result<()> {
    let mut set_current = db.prepare_cached("UPDATE sessions SET current = ? WHERE serial = ?")?;
    set_current.execute(params![false, successor.0])?;
    set_current.execute(params![true, row.0]).map(drop)
}
