//! What people have allowed with "always".

use std::path::Path;

use drover_domain::{GrantId, Session, SessionId};
use rusqlite::params;

use crate::sqlite::cached::Cached;
use crate::{Error, Store};

pub struct StoredGrant {
    /// It is never used again, so that an old button revokes no other grant.
    pub number: i64,
    pub id: GrantId,
    pub is_for_project: bool,
    /// What it covers.
    pub words: String,
    pub by: String,
}

pub struct NewGrant {
    pub id: GrantId,
    /// `None` for every session in the folder.
    pub session: Option<SessionId>,
    pub folder: String,
    pub words: String,
    pub by: String,
}

impl Store {
    pub async fn add_grant(&self, grant: NewGrant) -> Result<(), Error> {
        self.write(move |db| {
            let NewGrant { id, session, folder, words, by } = grant;
            db.execute_cached(
                "INSERT INTO grants (digest, session, folder, words, given_by) SELECT ?1, ?2, ?3, ?4, ?5
                 WHERE NOT EXISTS (SELECT 1 FROM grants WHERE folder = ?3 AND digest = ?1 AND session IS ?2)",
                params![id.0, session.as_ref().map(SessionId::as_str), folder, words, by],
            )
            .map(drop)
        })
        .await
    }

    /// Those of the session and of its folder, and the openings of its `project`, the oldest first.
    /// Only an opening has a colon in its id.
    pub async fn grants(
        &self,
        session: &Session,
        project: &Path,
    ) -> Result<Vec<StoredGrant>, Error> {
        let [folder, project] =
            [&*session.cwd, project].map(|it| it.to_string_lossy().into_owned());
        let id = session.id.to_string();
        self.read(move |db| {
            db.prepare_cached(
                "SELECT serial, digest, session IS NULL, words, given_by FROM grants
                 WHERE (folder = ?1 OR folder = ?3 AND digest LIKE '%:%') AND coalesce(session, ?2) = ?2
                 ORDER BY serial",
            )?
            .query_map([folder, id, project], |row| {
                let (number, id, is_for_project, words, by) = row.try_into()?;
                Ok(StoredGrant { number, id: GrantId(id), is_for_project, words, by })
            })?
            .collect()
        })
        .await
    }

    /// Returns whether there was such a grant.
    pub async fn revoke_grant(&self, number: i64) -> Result<bool, Error> {
        self.write(move |db| {
            Ok(db.execute_cached("DELETE FROM grants WHERE serial = ?", [number])? > 0)
        })
        .await
    }

    pub async fn revoke_grants_of(&self, session: &SessionId) -> Result<(), Error> {
        let session = session.to_string();
        self.write(move |db| {
            db.execute_cached("DELETE FROM grants WHERE session = ?", [session]).map(drop)
        })
        .await
    }
}
