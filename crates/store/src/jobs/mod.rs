//! Jobs with a schedule. Their `runs` are recorded in the same commit that moves their next slot on.

pub mod runs;

use std::sync::atomic::Ordering;

use drover_domain::{Job, JobId, JobRun, JobRunState, JobSource};
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, params};

use crate::sqlite::cached::Cached;
use crate::sqlite::columns::{Json, Millis};
use crate::{Error, Store};

/// So many jobs are moved on in one commit, so that turns do not wait for more.
const BATCH: u32 = 200;

/// The times by which the timetable knows when to look at the jobs.
#[derive(Debug, Clone, Copy)]
pub struct JobTimes {
    pub first_due: Option<Timestamp>,
    pub last_planned: Option<Timestamp>,
}

/// When something has last happened.
#[derive(Debug, Clone, Copy)]
pub enum Moment {
    Digest,
    /// The database was put back from a backup.
    Restore,
}

impl Store {
    /// Returns `false`, and adds nothing, if its name is taken.
    pub async fn add_job(&self, job: Job) -> Result<bool, Error> {
        self.write_jobs(move |db| {
            let sql = "INSERT OR IGNORE INTO jobs (id, name, record, due_at, planned_at) VALUES (?1, ?2, ?3, ?4, ?5)";
            save(db, sql, &job)
        })
        .await
    }

    /// By its id or its name.
    pub async fn job(&self, name: &str) -> Result<Option<Job>, Error> {
        let name = name.to_owned();
        self.read(move |db| find(db, &name)).await
    }

    /// In the order of their names, each with its last run. A damaged one is left out.
    pub async fn jobs(&self, offset: u32, limit: u32) -> Result<Vec<(Job, Option<JobRun>)>, Error> {
        self.read(move |db| {
            let mut page =
                db.prepare_cached("SELECT record FROM jobs ORDER BY name LIMIT ? OFFSET ?")?;
            let jobs = page.query_map([limit, offset], |row| row.get::<_, Json<Job>>(0))?.flatten();
            jobs.map(|Json(job)| runs::last_of(db, &job.id).map(|run| (job, run))).collect()
        })
        .await
    }

    /// Reads, changes and writes a job in one commit. `None` if it is gone, or its new name is taken.
    pub async fn edit_job(
        &self,
        id: JobId,
        edit: impl FnOnce(&mut Job) + Send + 'static,
    ) -> Result<Option<Job>, Error> {
        self.write_jobs(move |db| {
            let Some(mut job) = find(db, id.as_str())? else { return Ok(None) };
            edit(&mut job);
            Ok(update(db, &job)?.then_some(job))
        })
        .await
    }

    /// The records of its runs stay.
    pub async fn remove_job(&self, id: JobId) -> Result<(), Error> {
        self.write_jobs(move |db| remove(db, &id)).await
    }

    pub async fn job_times(&self) -> Result<JobTimes, Error> {
        let sql = "SELECT (SELECT min(due_at) FROM jobs WHERE due_at IS NOT NULL), (SELECT max(planned_at) FROM jobs)";
        self.read(move |db| {
            db.query_row_cached(sql, [], |row| {
                let time =
                    |column| row.get::<_, Option<Millis>>(column).map(|it| it.map(|it| it.0));
                Ok(JobTimes { first_due: time(0)?, last_planned: time(1)? })
            })
        })
        .await
    }

    /// Has `advance` move on some of the jobs that are due at `now`, or were planned after it, and
    /// records the runs that it returns. It is told whether the job has a run that has not ended.
    pub async fn advance_jobs(
        &self,
        now: Timestamp,
        advance: fn(&mut Job, Timestamp, bool) -> Vec<JobRun>,
    ) -> Result<(), Error> {
        self.write_jobs(move |db| {
            let found: Vec<(String, Option<Json<Job>>)> = db
                .prepare_cached(
                    "SELECT id, record FROM jobs WHERE due_at <= ?1 OR planned_at > ?1 LIMIT ?2",
                )?
                .query_map(params![now.as_millisecond(), BATCH], |row| {
                    Ok((row.get(0)?, row.get(1).ok()))
                })?
                .collect::<Result<_, _>>()?;
            for (id, record) in found {
                let Some(Json(mut job)) = record else {
                    tracing::error!(job = id, "a job is damaged in the database, and does not run");
                    db.execute_cached(
                        "UPDATE jobs SET due_at = NULL, planned_at = 0 WHERE id = ?",
                        [id],
                    )?;
                    continue;
                };
                let is_running = runs::count_open(db, &JobSource::Job(job.id.clone()))? > 0;
                for run in advance(&mut job, now, is_running) {
                    runs::insert(
                        db,
                        &run,
                        (run.state == JobRunState::Running).then_some(&job.spec),
                    )?;
                }
                update(db, &job)?;
            }
            Ok(())
        })
        .await
    }

    /// Returns when this process may have changed a job or its runs. For one listener.
    pub async fn jobs_change(&self) {
        self.wakeups.jobs.notified().await;
    }

    /// For a change that another process has made.
    pub fn note_jobs_change(&self) {
        self.wakeups.job_changes.fetch_add(1, Ordering::Relaxed);
        self.wakeups.jobs.notify_one();
    }

    pub async fn moment(&self, moment: Moment) -> Result<Option<Timestamp>, Error> {
        self.read(move |db| {
            let sql = "SELECT at FROM moments WHERE name = ?";
            db.query_row_cached(sql, [moment.name()], |row| Ok(row.get::<_, Millis>(0)?.0))
                .optional()
        })
        .await
    }

    pub async fn set_moment(&self, moment: Moment, at: Timestamp) -> Result<(), Error> {
        self.write(move |db| set_moment(db, moment, at)).await
    }

    async fn write_jobs<T: Send + 'static>(
        &self,
        write: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        self.write(|db| write(db)).await.inspect(|_| self.note_jobs_change())
    }
}

impl Moment {
    fn name(self) -> &'static str {
        match self {
            Self::Digest => "digest",
            Self::Restore => "restore",
        }
    }
}

fn set_moment(db: &Connection, moment: Moment, at: Timestamp) -> rusqlite::Result<()> {
    let sql = "INSERT OR REPLACE INTO moments VALUES (?, ?)";
    db.execute_cached(sql, params![moment.name(), at.as_millisecond()]).map(drop)
}

/// The slots since a backup may have had their runs, so each job is planned anew from now on.
pub(crate) fn settle_restored(db: &Connection, why: &str) -> rusqlite::Result<()> {
    let now = Timestamp::now();
    for (run, _) in runs::open(db)? {
        runs::end(db, &run.ended(JobRunState::Stopped, why, now))?;
    }
    db.execute(
        "UPDATE jobs SET planned_at = ?, record = json_set(record, '$.dueAt', NULL) WHERE json_valid(record)",
        [Timestamp::MAX.as_millisecond()],
    )?;
    set_moment(db, Moment::Restore, now)
}

fn find(db: &Connection, name: &str) -> rusqlite::Result<Option<Job>> {
    let sql = "SELECT record FROM jobs WHERE id = ?1 OR name = ?1 ORDER BY id = ?1 DESC";
    db.query_row_cached(sql, [name], |row| Ok(row.get::<_, Json<_>>(0)?.0)).optional()
}

fn update(db: &Connection, job: &Job) -> rusqlite::Result<bool> {
    let sql = "UPDATE OR IGNORE jobs SET name = ?2, record = ?3, due_at = ?4, planned_at = ?5 WHERE id = ?1";
    save(db, sql, job)
}

fn save(db: &Connection, sql: &str, job: &Job) -> rusqlite::Result<bool> {
    let (due_at, planned_at) =
        (job.due_at.map(Timestamp::as_millisecond), job.planned_at.as_millisecond());
    db.execute_cached(sql, params![job.id.as_str(), job.spec.name, Json(job), due_at, planned_at])
        .map(|changed| changed > 0)
}

fn remove(db: &Connection, id: &JobId) -> rusqlite::Result<()> {
    db.execute_cached("DELETE FROM jobs WHERE id = ?", [id.as_str()]).map(drop)
}

/// The JSON of each job in OpenClaw's own database. It is only read.
pub fn jobs_in_openclaw(database: &std::path::Path) -> Result<Vec<String>, Error> {
    let read = || {
        let db = Connection::open_with_flags(database, rusqlite::OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        if !db.table_exists(None, "cron_jobs")? {
            return Ok(Vec::new());
        }
        db.prepare("SELECT job_json FROM cron_jobs")?.query_map([], |row| row.get(0))?.collect()
    };
    read().map_err(|error: rusqlite::Error| Error::at(database, error))
}
