//! What has become of each slot, label and call. A run's id is taken only once.

use drover_domain::{Job, JobId, JobRun, JobSource, JobSpec, Outcome, RunId, SessionKey};
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, params};

use crate::sqlite::cached::Cached;
use crate::sqlite::columns::{Json, now};
use crate::{Error, Store};

/// How many records a job keeps.
const KEPT: u32 = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RunAdmission {
    Added,
    /// A run with this id has been recorded before.
    Known,
    /// Its source has as many runs as it may have.
    Refused,
}

/// How many runs one source may have.
#[derive(Debug, Clone, Copy)]
pub struct RunLimits {
    pub open: u32,
    pub per_minute: u32,
}

/// How far the work is that began with a run.
#[derive(Debug)]
pub enum WorkProgress {
    NotBegun,
    Going,
    /// With the last outcome in its session.
    Over(Box<Outcome>),
}

#[derive(Debug, Clone, Default)]
pub struct JobRunQuery {
    pub source: Option<JobSource>,
    /// Leaves out those that had ended by then.
    pub since: Option<Timestamp>,
    pub limit: u32,
}

impl Store {
    pub async fn admit_job_run(
        &self,
        run: JobRun,
        spec: JobSpec,
        limits: RunLimits,
    ) -> Result<RunAdmission, Error> {
        self.write_jobs(move |db| {
            let recent: u32 = db.query_row_cached(
                "SELECT count(*) FROM (SELECT at FROM job_runs WHERE source = ?1 ORDER BY serial DESC LIMIT ?2)
                 WHERE at BETWEEN ?3 - 60000 AND ?3",
                params![Json(&run.source), limits.per_minute, now()],
                |row| row.get(0),
            )?;
            if find(db, &run.run_id)?.is_some() {
                return Ok(RunAdmission::Known);
            } else if recent >= limits.per_minute || count_open(db, &run.source)? >= limits.open {
                return Ok(RunAdmission::Refused);
            }
            insert(db, &run, Some(&spec)).map(|()| RunAdmission::Added)
        })
        .await
    }

    /// Records one that is not begun, unless its id is known.
    pub async fn skip_job_run(&self, run: JobRun) -> Result<(), Error> {
        self.write_jobs(move |db| insert(db, &run, None)).await
    }

    pub async fn job_run(&self, id: &RunId) -> Result<Option<JobRun>, Error> {
        let id = id.clone();
        self.read(move |db| find(db, &id)).await
    }

    /// The newest first.
    pub async fn job_runs(&self, query: JobRunQuery) -> Result<Vec<JobRun>, Error> {
        let JobRunQuery { source, since, limit } = query;
        let whose = if source.is_some() { "source = ?1" } else { "?1 IS NULL" };
        let sql = format!(
            "SELECT record FROM job_runs WHERE {whose} AND (spec IS NOT NULL OR at > ?2) ORDER BY serial DESC LIMIT ?3"
        );
        self.read(move |db| {
            let given =
                params![source.map(Json), since.map_or(i64::MIN, Timestamp::as_millisecond), limit];
            let mut select = db.prepare_cached(&sql)?;
            Ok(select.query_map(given, |row| Ok(row.get::<_, Json<_>>(0)?.0))?.flatten().collect())
        })
        .await
    }

    /// Those that have not ended, the oldest first.
    pub async fn open_job_runs(&self) -> Result<Vec<(JobRun, JobSpec)>, Error> {
        self.read(|db| open(db)).await
    }

    /// Records a run's end, and in the same commit has `settle` change its job. That returns whether
    /// the job stays.
    pub async fn end_job_run(
        &self,
        run: JobRun,
        settle: fn(&mut Job, &JobRun) -> bool,
    ) -> Result<(), Error> {
        self.write_jobs(move |db| {
            let (true, JobSource::Job(id)) = (end(db, &run)?, &run.source) else { return Ok(()) };
            let Some(mut job) = super::find(db, id.as_str())? else { return Ok(()) };
            if settle(&mut job, &run) {
                super::update(db, &job).map(drop)
            } else {
                super::remove(db, id)
            }
        })
        .await
    }

    /// The work goes on while a run or a task of it has not ended.
    pub async fn progress_of(
        &self,
        first_run: &RunId,
        key: &SessionKey,
    ) -> Result<WorkProgress, Error> {
        let given = [first_run.to_string(), key.to_string()];
        self.read(move |db| {
            let db = db.transaction()?;
            let is_going = db
                .prepare_cached(
                    "SELECT 1 FROM turns WHERE (run_id = ?1 OR first_run = ?1) AND ended_at IS NULL
                     UNION ALL SELECT 1 FROM tasks WHERE parent = ?2 AND stage IN ('open', 'ended')",
                )?
                .exists(given.each_ref())?;
            if is_going {
                return Ok(WorkProgress::Going);
            }
            let last = db.query_row_cached(
                "SELECT outcome FROM turns WHERE (run_id = ?1 OR first_run = ?1) AND session_key = ?2
                 ORDER BY serial DESC",
                given,
                |row| Ok(row.get::<_, Json<_>>(0)?.0),
            );
            Ok(last.optional()?.map_or(WorkProgress::NotBegun, WorkProgress::Over))
        })
        .await
    }
}

fn find(db: &Connection, id: &RunId) -> rusqlite::Result<Option<JobRun>> {
    let sql = "SELECT record FROM job_runs WHERE run_id = ?";
    db.query_row_cached(sql, [id.as_str()], |row| Ok(row.get::<_, Json<_>>(0)?.0)).optional()
}

pub(super) fn last_of(db: &Connection, job: &JobId) -> rusqlite::Result<Option<JobRun>> {
    let sql = "SELECT record FROM job_runs WHERE source = ? ORDER BY serial DESC";
    let last =
        db.query_row_cached(sql, [Json(JobSource::Job(job.clone()))], |row| Ok(row.get(0).ok()));
    Ok(last.optional()?.flatten().map(|Json(run)| run))
}

pub(super) fn count_open(db: &Connection, source: &JobSource) -> rusqlite::Result<u32> {
    let sql = "SELECT count(*) FROM job_runs INDEXED BY job_runs_open WHERE source = ? AND spec IS NOT NULL";
    db.query_row_cached(sql, [Json(source)], |row| row.get(0))
}

pub(super) fn open(db: &Connection) -> rusqlite::Result<Vec<(JobRun, JobSpec)>> {
    let sql = "SELECT record, spec FROM job_runs INDEXED BY job_runs_open WHERE spec IS NOT NULL ORDER BY serial";
    let mut select = db.prepare_cached(sql)?;
    let rows = select.query_map([], |row| row.try_into())?;
    Ok(rows.flatten().map(|(Json(run), Json(spec))| (run, spec)).collect())
}

pub(super) fn insert(
    db: &Connection,
    run: &JobRun,
    spec: Option<&JobSpec>,
) -> rusqlite::Result<()> {
    db.execute_cached(
        "INSERT OR IGNORE INTO job_runs (run_id, source, record, spec, at) VALUES (?, ?, ?, ?, ?)",
        params![run.run_id.as_str(), Json(&run.source), Json(run), spec.map(Json), now()],
    )?;
    // Labels and calls can come again at any time, and only their records tell that.
    if matches!(run.source, JobSource::Job(_)) {
        db.execute_cached(
            "DELETE FROM job_runs WHERE source = ?1 AND spec IS NULL AND serial <=
                 (SELECT serial FROM job_runs WHERE source = ?1 ORDER BY serial DESC LIMIT 1 OFFSET ?2)",
            params![Json(&run.source), KEPT],
        )?;
    }
    Ok(())
}

/// Returns `false` if it had ended already.
pub(super) fn end(db: &Connection, run: &JobRun) -> rusqlite::Result<bool> {
    let sql =
        "UPDATE job_runs SET record = ?, spec = NULL, at = ? WHERE run_id = ? AND spec IS NOT NULL";
    db.execute_cached(sql, params![Json(run), now(), run.run_id.as_str()])
        .map(|changed| changed > 0)
}
