//! The record of approvals and questions that a client asked for, outside any turn.

use drover_domain::ApprovalId;
use rusqlite::params;
use serde::Serialize;

use crate::sqlite::columns::{Json, now};
use crate::{Error, Store};

impl Store {
    /// Records the answer to a request that belongs to no turn.
    pub async fn record_decision(
        &self,
        id: ApprovalId,
        request: impl Serialize + Send + 'static,
        answer: impl Serialize + Send + 'static,
    ) -> Result<(), Error> {
        self.write(move |db| {
            db.prepare_cached(
                "INSERT INTO decisions (id, request, answer, at) VALUES (?, ?, ?, ?)",
            )?
            .execute(params![id.as_str(), Json(request), Json(answer), now()])
            .map(drop)
        })
        .await
    }
}
