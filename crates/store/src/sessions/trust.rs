//! What people have decided about trusting folders.

use std::path::{Path, PathBuf};

use drover_domain::Trust;
use jiff::Timestamp;
use rusqlite::{OptionalExtension, Row, params};

use crate::sqlite::cached::Cached;
use crate::sqlite::columns::{Millis, now};
use crate::{Error, Store};

#[derive(Debug, Clone)]
pub struct TrustDecision {
    pub folder: PathBuf,
    pub trust: Trust,
    pub by: String,
    pub at: Timestamp,
}

impl Store {
    /// The decision on the first of these folders that has one.
    pub async fn trust_in(&self, folders: Vec<PathBuf>) -> Result<Option<TrustDecision>, Error> {
        self.read(move |db| {
            let mut select = db.prepare_cached("SELECT * FROM trust WHERE folder = ?")?;
            let find = |it: &PathBuf| select.query_row([it.to_string_lossy()], from_row).optional();
            folders.iter().map(find).find_map(Result::transpose).transpose()
        })
        .await
    }

    pub async fn trust_decisions(&self) -> Result<Vec<TrustDecision>, Error> {
        let sql = "SELECT * FROM trust ORDER BY folder";
        self.read(|db| db.prepare_cached(sql)?.query_map([], from_row)?.collect()).await
    }

    /// Decisions on the `covered` folders give way to this one.
    pub async fn decide_trust(
        &self,
        folder: &Path,
        covered: Vec<PathBuf>,
        trust: Trust,
        by: String,
    ) -> Result<(), Error> {
        let folder = folder.to_string_lossy().into_owned();
        self.write(move |db| {
            for other in covered {
                db.execute_cached("DELETE FROM trust WHERE folder = ?", [other.to_string_lossy()])?;
            }
            let row = params![folder, trust == Trust::Trusted, by, now()];
            db.execute_cached("REPLACE INTO trust VALUES (?, ?, ?, ?)", row).map(drop)
        })
        .await
    }
}

fn from_row(row: &Row<'_>) -> rusqlite::Result<TrustDecision> {
    Ok(TrustDecision {
        folder: row.get::<_, String>("folder")?.into(),
        trust: if row.get("is_trusted")? { Trust::Trusted } else { Trust::Untrusted },
        by: row.get("decided_by")?,
        at: row.get::<_, Millis>("decided_at")?.0,
    })
}
