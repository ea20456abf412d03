//! The open connection, kept on the files that are at its path.
//!
//! SQLite goes on writing to a file that has been removed, and all is lost when it closes. So each
//! commit is checked. A removed database is written back from the connection. A replaced one is left
//! alone, and the connection is of no further use, since its callers hold row ids of the old one.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rusqlite::Connection;
use rusqlite::config::DbConfig;

use crate::Error;
use crate::sqlite::files::{self, Files, Identity, identity, size};
use crate::sqlite::open;

/// From this many pages in the log on, any process that commits copies them to the main file.
const AUTOMATIC_CHECKPOINT: i64 = 1000;
/// How long another program's checkpoint may take to show in the log's index.
const CHECKPOINT_TIME: Duration = Duration::from_secs(1);
/// Reading the figures costs more than all the rest of a check, so it is not done for each.
const EXTENT_LIFE: Duration = Duration::from_millis(400);

pub struct Database {
    path: PathBuf,
    state: State,
    /// Whether the last commit failed as a whole, as on a full disk.
    pub is_failing: bool,
}

enum State {
    Open(Box<OpenDatabase>),
    /// A connection that writes nothing needs no check.
    ReadOnly(Box<Connection>),
    /// Another database is at the path. This holds where the old one's content was saved.
    Replaced(Option<PathBuf>),
}

struct OpenDatabase {
    connection: Connection,
    files: Files,
    /// The identities of the main file, the log and its index.
    identities: [Identity; 3],
    extent: Extent,
    /// The file that the database was written back to, until that has been opened.
    successor: Identity,
}

/// The main file changes its size only by a checkpoint, which shows in the log's figures.
struct Extent {
    /// The pages in the log, and how many of them are in the main file.
    log: (i64, i64),
    /// The counts of our own commits and of others', after which the log may be as long as before.
    changes: (u64, i64),
    bytes: u64,
    read_at: Instant,
}

#[derive(PartialEq, Eq)]
enum FileState {
    InPlace,
    Removed,
    Replaced,
    /// Other content was copied into the same file.
    Overwritten,
}

impl Database {
    pub fn open(path: &Path) -> Result<Self, Error> {
        Ok(Self::at(path, State::Open(OpenDatabase::at(path)?)))
    }

    pub fn read_only(connection: Connection, path: &Path) -> Self {
        Self::at(path, State::ReadOnly(Box::new(connection)))
    }

    fn at(path: &Path, state: State) -> Self {
        Self { path: path.to_owned(), state, is_failing: false }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn connection(&mut self) -> Result<&mut Connection, Error> {
        match &mut self.state {
            State::Open(open) => Ok(&mut open.connection),
            State::ReadOnly(connection) => Ok(connection),
            State::Replaced(saved) => {
                Err(Error::Replaced { path: self.path.clone(), saved: saved.clone() })
            }
        }
    }

    /// After `Ok`, all that the connection has committed is in the files at the path.
    pub fn keep_in_place(&mut self) -> Result<(), Error> {
        let (path, State::Open(open)) = (&self.path, &mut self.state) else {
            return self.connection().map(drop);
        };
        let io = |error| Error::at(path, error);
        if open.successor.is_none() && open.examine(path).map_err(io)? == FileState::InPlace {
            return Ok(());
        }
        // Closing would otherwise write to the main file, and delete the log that is now there.
        let keep_files = DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
        open.connection.set_db_config(keep_files, true).map_err(|error| Error::at(path, error))?;
        files::create_private(files::folder(path)).map_err(io)?;
        let alone = files::lock_folder(path).map_err(io)?;
        if open.successor.is_none() || open.successor != identity(path).map_err(io)? {
            match open.examine(path).map_err(io)? {
                FileState::InPlace => return Ok(()),
                FileState::Removed => open.write_back(path).map_err(io)?,
                state => {
                    let saved = open.give_way(path, &state).map_err(io)?;
                    self.state = State::Replaced(saved);
                    return self.connection().map(drop);
                }
            }
            tracing::warn!(path = %path.display(), "the database was removed, and is written back");
        }
        drop(alone);
        *open = OpenDatabase::at(path)?;
        Ok(())
    }
}

impl OpenDatabase {
    fn at(path: &Path) -> Result<Box<Self>, Error> {
        let connection = open::open(path)?;
        let files = Files::of(path);
        let open = || {
            let extent = Extent::of(&connection, &files)?;
            let identities = identities(path, &files)?;
            Ok(Box::new(Self { connection, files, identities, extent, successor: None }))
        };
        open().map_err(|error: io::Error| Error::at(path, error))
    }

    fn examine(&mut self, path: &Path) -> io::Result<FileState> {
        let [main, log, _] = self.identities;
        let now = identities(path, &self.files)?;
        if now == self.identities {
            return Ok(if self.is_overwritten()? {
                FileState::Overwritten
            } else {
                FileState::InPlace
            });
        }
        let [main_now, log_now, _] = now;
        // A process that has begun a log of its own has been told that what it wrote is stored.
        let has_other_log = log_now != log && size(&self.files.log) > 0;
        let is_replaced = main_now.is_some() && (main_now != main || has_other_log);
        Ok(if is_replaced { FileState::Replaced } else { FileState::Removed })
    }

    fn is_overwritten(&mut self) -> io::Result<bool> {
        let Extent { changes: (ours, _), bytes, read_at, .. } = self.extent;
        let is_same = (ours, bytes) == (self.connection.total_changes(), size(&self.files.main));
        if is_same && read_at.elapsed() < EXTENT_LIFE {
            return Ok(false);
        }
        let is_unexplained = |now: &Extent, before: &Extent| {
            let (pages, copied) = now.log;
            let may_be_copying = pages >= AUTOMATIC_CHECKPOINT && copied < pages;
            let is_idle = (now.log, now.changes) == (before.log, before.changes);
            now.bytes != before.bytes && is_idle && !may_be_copying
        };
        let mut now = Extent::of(&self.connection, &self.files)?;
        if is_unexplained(&now, &self.extent) {
            std::thread::sleep(CHECKPOINT_TIME);
            now = Extent::of(&self.connection, &self.files)?;
            // A file that was removed meanwhile has no size either.
            if identity(&self.files.main)? != self.identities[0] {
                return Err(io::Error::other("it is being moved"));
            } else if is_unexplained(&now, &self.extent) {
                return Ok(true);
            }
        }
        self.extent = now;
        Ok(false)
    }

    /// Writes the database back. That is always to a new file, since other processes may still write to the old ones.
    fn write_back(&mut self, path: &Path) -> io::Result<()> {
        let target = Files::of(path);
        let draft = files::with_suffix(&target.main, "-draft");
        files::remove(&draft)?;
        self.copy_to(&draft)?;
        let written = identity(&draft)?;
        let there = identity(&target.main)?;
        if there.is_none() {
            target.remove_log()?;
            // Unlike a rename, this fails if a file has been put there meanwhile.
            fs::hard_link(&draft, &target.main).or_else(|error| match error.kind() {
                io::ErrorKind::AlreadyExists => Err(error),
                _ => fs::rename(&draft, &target.main),
            })?;
        } else if there == self.identities[0] {
            target.remove_log()?;
            fs::rename(&draft, &target.main)?;
        }
        files::remove(&draft)?;
        if identity(&target.main)? != written {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        File::open(files::folder(&target.main))?.sync_all()?;
        self.successor = written;
        Ok(())
    }

    /// Takes our log away from the new database, and saves the old one if that can still be read.
    fn give_way(&self, path: &Path, state: &FileState) -> io::Result<Option<PathBuf>> {
        let backups = files::folder(path).join("backups");
        let copy = backups.join(format!("replaced-{}.db", jiff::Timestamp::now().as_millisecond()));
        let [_, log, index] = self.identities;
        for (file, ours) in [(&self.files.log, log), (&self.files.index, index)] {
            if identity(file)? == ours {
                files::remove(file)?;
            }
        }
        if *state == FileState::Overwritten {
            return Ok(None);
        }
        files::create_private(&backups).and_then(|()| self.copy_to(&copy)).map(|()| Some(copy))
    }

    fn copy_to(&self, path: &Path) -> io::Result<()> {
        let file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
        let name = path.as_os_str().as_encoded_bytes();
        let copied = self.connection.execute("VACUUM INTO CAST(? AS TEXT)", [name]);
        let synced = copied.map_err(io::Error::other).and_then(|_| file.sync_all());
        synced.inspect_err(|_| drop(fs::remove_file(path)))
    }
}

impl Extent {
    fn of(connection: &Connection, files: &Files) -> io::Result<Self> {
        let figures = || -> rusqlite::Result<_> {
            let mut log = connection.prepare_cached("PRAGMA wal_checkpoint(NOOP)")?;
            let log = log.query_one([], |row| Ok((row.get(1)?, row.get(2)?)))?;
            let theirs = connection
                .prepare_cached("PRAGMA data_version")?
                .query_one([], |row| row.get(0))?;
            Ok((log, (connection.total_changes(), theirs)))
        };
        let (log, changes) = figures().map_err(io::Error::other)?;
        // The size comes last, so that a checkpoint meanwhile explains it the next time.
        Ok(Self { log, changes, bytes: size(&files.main), read_at: Instant::now() })
    }
}

fn identities(path: &Path, files: &Files) -> io::Result<[Identity; 3]> {
    Ok([identity(path)?, identity(&files.log)?, identity(&files.index)?])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_checkpoint_of_ours_or_of_another_is_taken_for_an_overwrite() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("db");
        let (mut ours, theirs) = (Database::open(&path).unwrap(), open::open(&path).unwrap());
        theirs.execute_batch("CREATE TABLE t (n)").unwrap();
        let large = "INSERT INTO t VALUES (zeroblob(5000000))";
        for sql in [large, large, large, "INSERT INTO t VALUES (zeroblob(50000))"] {
            ours.connection().unwrap().execute_batch(sql).unwrap();
            ours.keep_in_place().unwrap();
        }
        for sql in ["PRAGMA wal_checkpoint", large, large, large, "DELETE FROM t", "VACUUM"] {
            theirs.execute_batch(sql).unwrap();
            ours.keep_in_place().unwrap();
        }
    }
}
