//! One account's files: the library's database of keys, a note of the login, and two locks.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use drover_domain::chat::{ChannelError, Fault};
use drover_process::Lease;
use tokio::task::spawn_blocking;
use tokio::time::sleep;
use whatsapp_rust::store::persistence_manager::PersistenceManager;
use whatsapp_rust::store::{SqliteStore, SqliteStoreConfig, Synchronous};

/// Other processes change the folder, and this one is not told.
pub const POLL: Duration = Duration::from_secs(1);
const LOCK_RETRY: Duration = Duration::from_millis(100);
/// Enough for the copy of the longest message, and the keys that it changes.
const ROOM_BYTES: usize = 1 << 20;

const KEYS: [&str; 3] = ["keys.db", "keys.db-wal", "keys.db-shm"];
/// Holds the phone number, and exists only while the keys are those of a linked device.
const NOTE: &str = "number";
/// Held by whoever is connected.
const CONNECTION_LOCK: &str = "connection.lock";
/// Held by a login or logout, for which all others give way.
const CHANGE_LOCK: &str = "change.lock";

#[derive(Clone)]
pub struct Folder(PathBuf);

/// Differs after each `drover channels login`.
#[derive(Clone, PartialEq, Eq)]
pub struct Login {
    pub number: String,
    at: SystemTime,
}

impl Folder {
    pub fn new(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn login(&self) -> Result<Option<Login>, ChannelError> {
        let read = |file: File| {
            let number = io::read_to_string(&file)?.trim().to_owned();
            Ok(Login { number, at: file.metadata()?.modified()? })
        };
        match File::open(self.0.join(NOTE)).and_then(read) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            login => login.map(Some).map_err(|error| self.unusable(error)),
        }
    }

    pub fn note_login(&self, number: &str) -> Result<(), ChannelError> {
        let write = || {
            let mut file = self.private_file(NOTE)?;
            file.set_len(0)?;
            file.write_all(number.as_bytes())?;
            file.sync_all()?;
            File::open(&self.0)?.sync_all()
        };
        write().map_err(|error| self.unusable(error))
    }

    pub fn forget_login(&self) -> Result<(), ChannelError> {
        [NOTE].iter().chain(&KEYS).try_for_each(|name| match fs::remove_file(self.0.join(name)) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(self.unusable(error)),
            _ => Ok(()),
        })
    }

    /// Only for the holder of the lock. With no keys there yet, it makes new ones.
    pub async fn open_keys(&self) -> Result<Arc<PersistenceManager>, ChannelError> {
        self.check_room().await?;
        let path = self.0.join(KEYS[0]);
        // SQLite would make it readable to all. Closing a file drops its process's locks on it, so
        // one that exists is left alone.
        if !path.exists() {
            self.private_file(KEYS[0]).map_err(|error| self.unusable(error))?;
        }
        let path = path.to_str().ok_or_else(|| self.unusable("its path is not UTF-8"))?;
        // A key that is used twice after a power cut would break its chat.
        let config = SqliteStoreConfig { synchronous: Synchronous::Full, ..Default::default() };
        let open = async {
            PersistenceManager::new(Arc::new(SqliteStore::with_config(path, config).await?)).await
        };
        open.await.map(Arc::new).map_err(|error| self.unusable(drover_web::root_cause(&error)))
    }

    /// A message can be decrypted only once. If the library then cannot store its copy, it says
    /// nothing, and takes the next delivery for a repeat. So it gets no message without this.
    pub async fn check_room(&self) -> Result<(), ChannelError> {
        let folder = self.0.clone();
        let fill = move || tempfile::tempfile_in(folder)?.write_all(&vec![0; ROOM_BYTES]);
        spawn_blocking(fill).await.unwrap_or_else(|error| Err(error.into())).map_err(|error| {
            Fault::PASSING.because(format!(
                "WhatsApp's messages cannot be kept in {}: {error}. They wait with WhatsApp. \
                 Check the disk's free space and the folder's permissions.",
                self.0.display()
            ))
        })
    }

    /// `None` while another is connected, or wants to change the login.
    pub fn try_lock(&self) -> Result<Option<Arc<Lease>>, ChannelError> {
        if self.is_wanted() { Ok(None) } else { self.try_take(CONNECTION_LOCK) }
    }

    pub async fn lock_in_turn(&self) -> Result<Arc<Lease>, ChannelError> {
        persevere(|| self.try_lock()).await
    }

    /// Makes whoever is connected give way, for as long as the first lock is kept.
    pub async fn lock_first(&self) -> Result<(Arc<Lease>, Arc<Lease>), ChannelError> {
        let change = persevere(|| self.try_take(CHANGE_LOCK)).await?;
        Ok((change, persevere(|| self.try_take(CONNECTION_LOCK)).await?))
    }

    pub fn is_locked(&self) -> bool {
        Lease::signature(&self.0.join(CONNECTION_LOCK)).is_some()
    }

    pub fn is_wanted(&self) -> bool {
        Lease::signature(&self.0.join(CHANGE_LOCK)).is_some()
    }

    fn try_take(&self, name: &str) -> Result<Option<Arc<Lease>>, ChannelError> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.0);
        let lease = made.and_then(|()| Lease::try_take(&self.0.join(name)));
        Ok(lease.map_err(|error| self.unusable(error))?.map(Arc::new))
    }

    fn private_file(&self, name: &str) -> io::Result<File> {
        File::options().create(true).append(true).mode(0o600).open(self.0.join(name))
    }

    fn unusable(&self, cause: impl std::fmt::Display) -> ChannelError {
        Fault::Fatal.because(format!(
            "The WhatsApp login in {} cannot be used: {cause}. Put that right, or log out and in again.",
            self.0.display()
        ))
    }
}

async fn persevere<T>(
    take: impl Fn() -> Result<Option<T>, ChannelError>,
) -> Result<T, ChannelError> {
    loop {
        if let Some(taken) = take()? {
            return Ok(taken);
        }
        sleep(LOCK_RETRY).await;
    }
}
