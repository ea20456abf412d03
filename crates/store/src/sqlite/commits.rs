//! Writes that wait for the connection together share one commit, and so one sync of the disk.

use parking_lot::Mutex;
use rusqlite::{Connection, Transaction, TransactionBehavior};
use tokio::sync::oneshot;

use crate::Error;
use crate::sqlite::database::Database;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flush {
    Synced,
    /// The write outlasts a crash, but a power cut only once a synced commit has taken it along.
    Unsynced,
}

type Job = Box<dyn FnOnce(&Transaction<'_>) -> rusqlite::Result<()> + Send>;
pub type CommitResult = Result<(), Error>;

struct Write {
    job: Job,
    flush: Flush,
    verdict: oneshot::Sender<CommitResult>,
}

#[derive(Default)]
pub struct Commits(Mutex<Vec<Write>>);

impl Commits {
    /// The verdict comes after a call of [`commit`](Self::commit).
    pub fn add(&self, flush: Flush, job: Job) -> oneshot::Receiver<CommitResult> {
        let (verdict, receiver) = oneshot::channel();
        self.0.lock().push(Write { job, flush, verdict });
        receiver
    }

    /// Commits all that waits, in order. A write that fails leaves no trace, and spoils no other.
    pub fn commit(&self, db: &mut Database) {
        let writes = std::mem::take(&mut *self.0.lock());
        if writes.is_empty() {
            return;
        }
        let is_synced = writes.iter().any(|it| it.flush == Flush::Synced);
        let (jobs, verdicts): (Vec<_>, Vec<_>) =
            writes.into_iter().map(|it| (it.job, it.verdict)).unzip();
        let mut results = Vec::new();
        // Checked before, so as not to write to another's log, and after, so that it lasts.
        let path = db.path().to_owned();
        let in_place = db.keep_in_place();
        let failed = |error| Error::at(&path, error);
        let shared = in_place
            .and_then(|()| {
                transact(db.connection()?, is_synced, jobs, &mut results).map_err(failed)
            })
            .and_then(|()| db.keep_in_place());
        db.is_failing = shared.is_err();
        let results = results.into_iter().chain(std::iter::repeat_with(|| Ok(())));
        for (verdict, own) in verdicts.into_iter().zip(results) {
            drop(verdict.send(own.map_err(failed).and(shared.clone())));
        }
    }
}

fn transact(
    db: &mut Connection,
    is_synced: bool,
    jobs: Vec<Job>,
    results: &mut Vec<rusqlite::Result<()>>,
) -> rusqlite::Result<()> {
    db.pragma_update(None, "synchronous", if is_synced { "FULL" } else { "NORMAL" })?;
    // The transaction takes the write lock up front: SQLite does not wait when a reader turns into a writer.
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let run = |sql| transaction.prepare_cached(sql)?.execute([]);
    for job in jobs {
        run("SAVEPOINT job")?;
        match job(&transaction) {
            // On a full disk, SQLite has rolled back the others too.
            Err(error) if transaction.is_autocommit() => return Err(error),
            Err(error) => {
                results.push(Err(error));
                run("ROLLBACK TO job")?;
            }
            Ok(()) => results.push(Ok(())),
        }
        run("RELEASE job")?;
    }
    transaction.commit()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether each was told that it is stored, and what is.
    fn commit_together(statements: &[&'static str]) -> (Vec<bool>, String) {
        let (folder, commits) = (tempfile::tempdir().unwrap(), Commits::default());
        let mut db = Database::open(&folder.path().join("db")).unwrap();
        db.connection().unwrap().execute_batch("CREATE TABLE t (n UNIQUE)").unwrap();
        let add = |sql: &&'static str| {
            let sql = *sql;
            commits.add(Flush::Synced, Box::new(move |db| db.execute_batch(sql)))
        };
        let verdicts: Vec<_> = statements.iter().map(add).collect();
        commits.commit(&mut db);
        let stored =
            db.connection()
                .unwrap()
                .query_one("SELECT json_group_array(n) FROM t", [], |row| row.get(0));
        (
            verdicts.into_iter().map(|mut it| it.try_recv().unwrap().is_ok()).collect(),
            stored.unwrap(),
        )
    }

    #[test]
    fn a_write_that_fails_is_taken_back_alone() {
        let (told, stored) = commit_together(&[
            "INSERT INTO t VALUES (1)",
            "INSERT INTO t VALUES (2); INSERT INTO t VALUES (1)",
            "INSERT INTO t VALUES (3)",
        ]);
        assert_eq!((told, &*stored), (vec![true, false, true], "[1,3]"));
    }

    #[test]
    fn when_the_whole_is_rolled_back_nobody_is_told_that_it_was_stored() {
        let (told, stored) = commit_together(&[
            "INSERT INTO t VALUES (1)",
            "INSERT OR ROLLBACK INTO t VALUES (1)",
            "INSERT INTO t VALUES (3)",
        ]);
        assert_eq!((told, &*stored), (vec![false; 3], "[]"));
    }
}
