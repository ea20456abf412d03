//! Sessions, turns, transcripts and chat messages in one SQLite database. All of Drover's SQL is here.
//!
//! Every write takes effect whole or not at all, and is on the disk when its method returns, unless the caller
//! says that it can wait.

mod chats;
mod jobs;
mod notifications;
mod sessions;
mod spending;
mod sqlite;
mod transcript;
mod turns;
mod upkeep;
mod works;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_domain::chat::Address;
use drover_domain::{Failure, FailureKind};
use parking_lot::Mutex;
use rusqlite::{Connection, Transaction};
use tokio::sync::{Notify, oneshot};

use crate::sqlite::commits::{Commits, Flush};
use crate::sqlite::database::Database;
use crate::sqlite::{columns, open};

pub use chats::ephemeral::{EphemeralMessage, Numbering, Subject};
pub use chats::inbox::{INBOX_RETENTION, Reception, Waiting};
pub use chats::messages::Incoming;
pub use chats::outbox::{
    Content, Delivery, DeliveryId, DeliveryState, OutgoingMessage, Part, Progress, Speaker,
};
pub use chats::pairings::{Pairing, paired_in_openclaw};
pub use jobs::runs::{JobRunQuery, RunAdmission, RunLimits, WorkProgress};
pub use jobs::{JobTimes, Moment, jobs_in_openclaw};
pub use notifications::{NotificationSubject, Subscriber};
pub use sessions::bindings::Binding;
pub use sessions::grants::{NewGrant, StoredGrant};
pub use sessions::projects::{ChatProject, UnplacedMessage};
pub use sessions::trust::TrustDecision;
pub use sessions::unread::UnreadTurn;
pub use sessions::{SessionQuery, Standing};
pub use spending::Payer;
pub use transcript::search::Found;
pub use turns::checkpoints::Checkpoint;
pub use turns::requests::RequestRow;
pub use turns::takeover::{AdoptedTurn, LastTurn, UnfinishedTurn};
pub use turns::tasks::{NewTask, TaskQuery};
pub use turns::undos::{Undo, UndoId, UndoNotes, UndoPart};
pub use turns::{
    Admission, CutTurn, FinalWrite, NewTurn, ReturnedTurn, TurnRow, TurnState, Withdrawal,
};
pub use upkeep::inspection::Inspection;
pub use upkeep::marks::ChangeMarks;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error(
        "{} was written by a newer Drover (format {found}; this one reads up to {supported}). \
         It was left untouched. Upgrade Drover, or set DROVER_STATE_DIR to another folder.",
        path.display()
    )]
    Newer { path: PathBuf, found: u32, supported: usize },
    #[error(
        "The database {} cannot be used: {source}. Check its permissions and the free disk space. \
         If it is damaged, restore it or move it aside.",
        path.display()
    )]
    Database { path: PathBuf, source: Arc<dyn std::error::Error + Send + Sync> },
    #[error(
        "The database is locked: another process keeps writing to {}, or was stopped while it did. \
         Let that one go on or end it, and try again.",
        path.display()
    )]
    Locked { path: PathBuf },
    #[error(
        "The database {} was replaced while it was in use, and the new one is left untouched. {} \
         Try again; a gateway starts over on the new one by itself.",
        path.display(),
        saved.as_ref().map_or("The old one was overwritten.".to_owned(), |it| format!("The old one is saved as {}.", it.display()))
    )]
    Replaced { path: PathBuf, saved: Option<PathBuf> },
}

impl Error {
    fn at(path: &Path, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        let (path, source): (_, Arc<dyn std::error::Error + Send + Sync>) =
            (path.to_owned(), Arc::new(source));
        match source.downcast_ref().and_then(rusqlite::Error::sqlite_error_code) {
            Some(rusqlite::ErrorCode::DatabaseBusy) => Self::Locked { path },
            _ => Self::Database { path, source },
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        FailureKind::Storage.because(error.to_string())
    }
}

#[derive(Clone)]
pub struct Store {
    database: Arc<Mutex<Database>>,
    commits: Arc<Commits>,
    /// Has scans run one at a time, so that they leave threads for the writes.
    scanning: Arc<tokio::sync::Mutex<()>>,
    path: Arc<Path>,
    wakeups: Arc<Wakeups>,
}

#[derive(Default)]
struct Wakeups {
    inbox: Notify,
    outbox: Notify,
    works: Notify,
    jobs: Notify,
    job_changes: std::sync::atomic::AtomicU64,
    /// Unlike the others, these two wake any number of listeners.
    turns: Notify,
    budgets: Notify,
}

impl Store {
    /// Opens the database, creating or upgrading it as needed.
    pub fn open(path: &Path) -> Result<Self, Error> {
        Database::open(path).map(Self::of)
    }

    fn on(read_only: Connection, path: &Path) -> Self {
        Self::of(Database::read_only(read_only, path))
    }

    fn of(database: Database) -> Self {
        let (commits, scanning, wakeups) = Default::default();
        let path = database.path().into();
        Self { database: Arc::new(Mutex::new(database)), commits, scanning, path, wakeups }
    }

    /// Writes the database back if one of its files was removed. Each write does that too.
    pub async fn keep_in_place(&self) -> Result<(), Error> {
        self.with_database(Database::keep_in_place).await
    }

    /// Whether a write would last. It tries one only if the last has failed.
    pub async fn check_writable(&self) -> Result<(), Error> {
        if !self.with_database(|db| db.keep_in_place().map(|()| db.is_failing)).await? {
            return Ok(());
        }
        self.write(|db| {
            let version: u32 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
            db.pragma_update(None, "user_version", version)
        })
        .await
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    async fn addresses(&self, sql: &'static str) -> Result<Vec<Address>, Error> {
        self.read(move |db| {
            db.prepare_cached(sql)?
                .query_map([], |row| Ok(row.get::<_, columns::Json<_>>(0)?.0))?
                .collect()
        })
        .await
    }

    async fn read<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let path = Arc::clone(&self.path);
        self.with_database(move |db| job(db.connection()?).map_err(|error| Error::at(&path, error)))
            .await
    }

    async fn with_database<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Database) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let database = Arc::clone(&self.database);
        tokio::task::spawn_blocking(move || job(&mut database.lock()))
            .await
            .map_err(|error| Error::at(&self.path, error))?
    }

    /// Runs a read that may take long. Its connection is its own, so no turn waits.
    async fn scan<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let alone = Arc::clone(&self.scanning).lock_owned().await;
        let path = Arc::clone(&self.path);
        let database = Arc::clone(&self.database);
        let scan = move || {
            database.lock().keep_in_place()?;
            let _alone = alone;
            let (db, _) = open::open_to_read(&path)?;
            let snapshot = db.unchecked_transaction();
            snapshot.and_then(|db| job(&db)).map_err(|error| Error::at(&path, error))
        };
        tokio::task::spawn_blocking(scan).await.map_err(|error| Error::at(&self.path, error))?
    }

    fn write<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Transaction<'_>) -> rusqlite::Result<T> + Send + 'static,
    ) -> impl Future<Output = Result<T, Error>> {
        // Boxed, or each future on the way would hold a copy of all that the job holds.
        self.commit(Flush::Synced, Box::new(job))
    }

    fn write_unsynced<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Transaction<'_>) -> rusqlite::Result<T> + Send + 'static,
    ) -> impl Future<Output = Result<T, Error>> {
        self.commit(Flush::Unsynced, Box::new(job))
    }

    async fn commit<T: Send + 'static>(&self, flush: Flush, job: Box<Job<T>>) -> Result<T, Error> {
        let (answer, value) = oneshot::channel();
        let verdict =
            self.commits.add(flush, Box::new(|db| job(db).map(|it| drop(answer.send(it)))));
        let database = Arc::clone(&self.database);
        let commits = Arc::clone(&self.commits);
        tokio::task::spawn_blocking(move || commits.commit(&mut database.lock()));
        let lost = |error| Error::at(&self.path, error);
        verdict.await.map_err(lost)??;
        value.await.map_err(lost)
    }
}

type Job<T> = dyn FnOnce(&Transaction<'_>) -> rusqlite::Result<T> + Send;
