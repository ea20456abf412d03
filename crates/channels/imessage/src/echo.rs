//! Telling what people wrote from what comes back of our own sends.
//!
//! With another person that is easy: our rows are "from me". In a chat with oneself the user's are
//! too, and Messages may add a twin of each row that is not. Nothing in a row tells who wrote it, so
//! each send is first noted on the disk, where the gateway also finds those of other processes.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use drover_config::create_private;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::rows::Row;
use crate::watch::MAX_AGE;

/// Between a note and its row: a slow send, and two clocks.
const NOTE_REACH: SignedDuration = SignedDuration::from_mins(15);
const TWIN_REACH: SignedDuration = SignedDuration::from_secs(10);
const MAX_SINGLES: usize = 64;

/// Stands for a text, whatever Messages does to its white space.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest(String);

impl Digest {
    pub fn of(text: &str) -> Self {
        let dense = text.replace(char::is_whitespace, "");
        Self(Uuid::new_v5(&Uuid::NAMESPACE_OID, dense.as_bytes()).simple().to_string())
    }
}

/// A folder with an empty file for each of our sends whose row has not been read yet.
#[derive(Clone)]
pub struct PendingSends(PathBuf);

pub struct Note {
    path: PathBuf,
    digest: Digest,
    at: Timestamp,
}

impl PendingSends {
    pub fn at(folder: PathBuf) -> Self {
        Self(folder)
    }

    pub async fn note(&self, text: &str) -> io::Result<Note> {
        let pending_sends = self.clone();
        let digest = Digest::of(text);
        let write = move || {
            let at = Timestamp::now();
            let path = pending_sends.0.join(format!("{}.{}", digest.0, Uuid::new_v4()));
            create_private(&pending_sends.0)?;
            // With no gateway, nothing else would clear them away.
            pending_sends
                .notes()?
                .into_iter()
                .filter(|it| it.at < at - MAX_AGE)
                .for_each(Note::discard);
            File::create_new(&path)?;
            File::open(&pending_sends.0)?.sync_all()?;
            Ok(Note { path, digest, at })
        };
        tokio::task::spawn_blocking(write).await?
    }

    pub fn notes(&self) -> io::Result<Vec<Note>> {
        let read = |entry: fs::DirEntry| {
            let digest = Digest(entry.file_name().to_str()?.split_once('.')?.0.to_owned());
            let at = entry.metadata().ok()?.modified().ok()?.try_into().ok()?;
            Some(Note { path: entry.path(), digest, at })
        };
        match fs::read_dir(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            entries => Ok(entries?.flatten().filter_map(read).collect()),
        }
    }
}

impl Note {
    /// Takes the one that is for this row, if we sent it.
    pub fn take(notes: &mut Vec<Self>, row: &Row) -> Option<Self> {
        let digest = row.is_from_me.then(|| Digest::of(&row.text()))?;
        // The row bears the Mac's time. If that is not ours, a row that comes at once still counts.
        let is_it = |note: &Self| {
            let is_near = |time| note.at.duration_since(time).abs() <= NOTE_REACH;
            note.digest == digest && (is_near(row.created_at) || is_near(Timestamp::now()))
        };
        notes.iter().position(is_it).map(|at| notes.swap_remove(at))
    }

    pub fn discard(self) {
        let _ = fs::remove_file(self.path);
    }
}

/// The rows that may yet get a twin. They are stored with the cursor, which may fall between the two.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Twins(VecDeque<Single>);

#[derive(Debug, Serialize, Deserialize)]
struct Single {
    digest: Digest,
    author: String,
    at: Timestamp,
    is_from_me: bool,
}

impl Twins {
    /// Whether this row is the first record of something that a person wrote to us.
    pub fn admit(&mut self, row: &Row, is_ours: bool) -> bool {
        let Some(peer) = row.peer() else { return !row.is_from_me };
        let own = row.own_handle();
        let is_to_self = own.as_ref() == Some(&peer);
        // A Mac has several handles, and the twin is in the chat of the one that wrote.
        let author = own.filter(|_| row.is_from_me).unwrap_or(peer);
        let digest = Digest::of(&row.text());
        let at = row.created_at;
        let is_from_me = row.is_from_me;
        let twin = self.0.iter().position(|it| {
            (&it.digest, &it.author, it.is_from_me) == (&digest, &author, !is_from_me)
                && it.at.duration_since(at).abs() <= TWIN_REACH
        });
        if twin.and_then(|at| self.0.remove(at)).is_some() {
            return false;
        }
        if is_ours || is_to_self {
            self.0.push_front(Single { digest, author, at, is_from_me });
            self.0.truncate(MAX_SINGLES);
        }
        !is_ours && (is_to_self || !is_from_me)
    }
}
