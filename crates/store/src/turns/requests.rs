//! The approvals and questions of turns, for as long as they wait for a person.

use drover_domain::{AgentId, ApprovalId, RunId, SessionKey};
use rusqlite::params;

use crate::sqlite::cached::Cached;
use crate::sqlite::columns::Parsed;
use crate::{Error, Store, TurnRow};

pub struct RequestRow {
    pub id: ApprovalId,
    /// The approval or the questions, as JSON.
    pub request: String,
    pub run_id: RunId,
    pub key: SessionKey,
    pub agent: AgentId,
    /// The request of the turn that asked.
    pub turn_request: Option<String>,
}

impl Store {
    pub async fn open_request(
        &self,
        id: &ApprovalId,
        turn: TurnRow,
        request: String,
    ) -> Result<(), Error> {
        let id = id.to_string();
        self.write(move |db| {
            db.prepare_cached(
                "INSERT OR IGNORE INTO requests (id, turn, request) VALUES (?, ?, ?)",
            )?
            .execute(params![id, turn.0, request])
            .map(drop)
        })
        .await
    }

    pub async fn close_request(&self, id: &ApprovalId) -> Result<(), Error> {
        let id = id.to_string();
        self.write(move |db| {
            db.prepare_cached("DELETE FROM requests WHERE id = ?")?.execute([id]).map(drop)
        })
        .await
    }

    pub async fn has_request(&self, id: &ApprovalId) -> Result<bool, Error> {
        let id = id.to_string();
        self.read(move |db| db.prepare_cached("SELECT 1 FROM requests WHERE id = ?")?.exists([id]))
            .await
    }

    /// Returns `true` only the first time, and only for a stored request.
    pub async fn mark_reminded(&self, id: &ApprovalId) -> Result<bool, Error> {
        let id = id.to_string();
        let sql = "UPDATE requests SET was_reminded = 1 WHERE id = ? AND NOT was_reminded";
        self.write(move |db| db.execute_cached(sql, [id]).map(|changed| changed > 0)).await
    }

    /// The oldest first. Those whose conversation has been closed, reset or continued since their turn
    /// ended are dropped.
    pub async fn open_requests(&self) -> Result<Vec<RequestRow>, Error> {
        self.write_unsynced(|db| {
            db.execute_cached(
                "DELETE FROM requests WHERE EXISTS (
                    SELECT 1 FROM turns AS own WHERE own.serial = turn AND own.outcome IS NOT NULL AND (
                        NOT EXISTS (SELECT 1 FROM sessions WHERE serial = own.session AND current)
                        OR EXISTS (SELECT 1 FROM turns AS later WHERE later.session = own.session
                            AND later.admitted_at > own.ended_at
                            AND iif(json_valid(later.request), later.request ->> 'cause', NULL) IS NULL)
                    )
                )",
                [],
            )?;
            db.prepare_cached(
                "SELECT id, requests.request, run_id, session_key, agent, turns.request
                 FROM requests JOIN turns ON serial = turn ORDER BY requests.rowid",
            )?
            .query_map([], |row| {
                let (Parsed(id), request, Parsed(run_id), Parsed(key), Parsed(agent), turn_request) = row.try_into()?;
                Ok(RequestRow { id, request, run_id, key, agent, turn_request })
            })?
            .collect()
        })
        .await
    }
}
