//! The folders in which sessions have worked, each chat's project, and the messages that wait for one.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use drover_domain::RunId;
use drover_domain::chat::Anchor;
use jiff::Timestamp;
use rusqlite::{OptionalExtension, params};

use crate::sqlite::cached::Cached;
use crate::sqlite::columns::{Json, Millis, Parsed};
use crate::{Error, Store};

const RECENT_SESSIONS: u32 = 2000;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ChatProject {
    NotChosen,
    /// The chat's own session is to work wherever it does.
    Declined,
    Folder(PathBuf),
}

pub struct UnplacedMessage {
    pub run_id: RunId,
    /// The rest of its request, as JSON.
    pub request: String,
    pub message: String,
    pub at: Timestamp,
}

impl Store {
    /// The folders of the newest sessions, each with its last use.
    pub async fn used_folders(&self) -> Result<Vec<(PathBuf, Timestamp)>, Error> {
        self.scan(|db| {
            db.prepare_cached(
                "SELECT cwd, max(updated_at) FROM (SELECT * FROM sessions ORDER BY serial DESC LIMIT ?)
                 GROUP BY cwd",
            )?
            .query_map([RECENT_SESSIONS], |row| {
                Ok((OsString::from_vec(row.get(0)?).into(), row.get::<_, Millis>(1)?.0))
            })?
            .collect()
        })
        .await
    }

    pub async fn chat_project(&self, anchor: Anchor) -> Result<ChatProject, Error> {
        let row = self.read(move |db| {
            db.prepare_cached("SELECT folder FROM chat_projects WHERE anchor = ?")?
                .query_row([Json(anchor)], |row| row.get::<_, Option<String>>(0))
                .optional()
        });
        Ok(match row.await? {
            None => ChatProject::NotChosen,
            Some(None) => ChatProject::Declined,
            Some(Some(folder)) => ChatProject::Folder(folder.into()),
        })
    }

    pub async fn choose_project(&self, anchor: Anchor, folder: Option<&Path>) -> Result<(), Error> {
        let folder = folder.map(|it| it.to_string_lossy().into_owned());
        self.write(move |db| {
            let sql = "INSERT OR REPLACE INTO chat_projects VALUES (?, ?)";
            db.execute_cached(sql, params![Json(anchor), folder]).map(drop)
        })
        .await
    }

    pub async fn add_unplaced(
        &self,
        anchor: Anchor,
        unplaced: UnplacedMessage,
    ) -> Result<(), Error> {
        self.write(move |db| {
            let UnplacedMessage { run_id, request, message, at } = unplaced;
            db.execute_cached(
                "INSERT OR IGNORE INTO unplaced_messages (anchor, run_id, request, message, at) VALUES (?, ?, ?, ?, ?)",
                params![Json(anchor), run_id.as_str(), request, message, at.as_millisecond()],
            )
            .map(drop)
        })
        .await
    }

    /// The oldest first.
    pub async fn unplaced(&self, anchor: Anchor) -> Result<Vec<UnplacedMessage>, Error> {
        self.read(move |db| {
            db.prepare_cached(
                "SELECT run_id, request, message, at FROM unplaced_messages WHERE anchor = ? ORDER BY serial",
            )?
            .query_map([Json(anchor)], |row| {
                let (Parsed(run_id), request, message, Millis(at)) = row.try_into()?;
                Ok(UnplacedMessage { run_id, request, message, at })
            })?
            .collect()
        })
        .await
    }

    pub async fn remove_unplaced(&self, run: RunId) -> Result<(), Error> {
        self.write(move |db| {
            db.execute_cached("DELETE FROM unplaced_messages WHERE run_id = ?", [run.as_str()])
                .map(drop)
        })
        .await
    }
}
