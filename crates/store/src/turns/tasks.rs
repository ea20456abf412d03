//! A task is opened, ended, told to its parent, and tidied. Each step is one commit and may be repeated.

use drover_domain::clock::steady_now;
use drover_domain::{Outcome, SessionKey, Task, TaskId, TaskRuntime, TaskSpec, TaskStatus};
use jiff::SignedDuration;
use rusqlite::{OptionalExtension, Row, ToSql, params};

use crate::sqlite::cached::Cached;
use crate::sqlite::columns::{Json, Millis, Word, now};
use crate::{Error, Store};

const KEPT: SignedDuration = SignedDuration::from_hours(7 * 24);
const KEPT_IF_LOST: SignedDuration = SignedDuration::from_hours(24);

const SELECT: &str = "SELECT spec, result, created_at, ended_at, coalesce(status, iif(
        (SELECT session FROM turns WHERE turns.run_id = tasks.run_id) IS NULL, 'queued', 'running')) AS status
    FROM tasks";
/// `?1` is an engine, and `?2` whether it is the gateway's.
const OURS: &str = "(owner = ?1 OR (?2 AND durable))";

pub struct NewTask {
    pub spec: TaskSpec,
    pub owner: String,
    pub is_durable: bool,
    pub wake: Option<String>,
}

#[derive(Debug, Clone, Default)]
pub struct TaskQuery {
    pub parent: Option<SessionKey>,
    /// Whether to list only tasks whose parent has not heard of their end.
    pub awaited: bool,
}

impl Store {
    /// Stores a new task. Returns `false` if its parent has `limit` open ones already.
    pub async fn open_task(&self, task: NewTask, limit: u32) -> Result<bool, Error> {
        self.write(move |db| {
            let NewTask { spec, owner, is_durable, wake } = task;
            db.execute_cached(
                "INSERT INTO tasks (id, parent, child, run_id, spec, owner, durable, wake, created_at)
                 SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9
                 WHERE (SELECT count(*) FROM tasks WHERE parent = ?2 AND stage = 'open') < ?10",
                params![spec.id.as_str(), spec.parent.to_string(), spec.child.to_string(), spec.run_id.as_str(), Json(&spec), owner, is_durable, wake, now(), limit],
            )
            .map(|added| added > 0)
        })
        .await
    }

    /// The matching tasks, the newest first.
    pub async fn tasks(&self, query: TaskQuery) -> Result<Vec<Task>, Error> {
        let whose = if query.parent.is_some() { "parent = ?1" } else { "?1 IS NULL" };
        let condition = format!("{whose} AND (NOT ?2 OR stage IN ('open', 'ended'))");
        self.tasks_where(condition, query.parent.map(String::from), query.awaited).await
    }

    /// One page of all tasks, the newest first.
    pub async fn task_page(&self, offset: u32, limit: u32) -> Result<Vec<Task>, Error> {
        let sql = format!("{SELECT} ORDER BY serial DESC LIMIT ? OFFSET ?");
        self.read(move |db| {
            db.prepare_cached(&sql)?.query_map([limit, offset], from_row)?.collect()
        })
        .await
    }

    /// How many tasks there are of each status and runtime.
    pub async fn task_counts(&self) -> Result<Vec<(TaskStatus, TaskRuntime, u32)>, Error> {
        let sql =
            format!("SELECT status, spec ->> 'runtime', count(*) FROM ({SELECT}) GROUP BY 1, 2");
        self.read(move |db| {
            db.prepare_cached(&sql)?
                .query_map([], |row| {
                    let (Word(status), Word(runtime), count) = row.try_into()?;
                    Ok((status, runtime, count))
                })?
                .collect()
        })
        .await
    }

    /// Finds a task by its id, its run's id, or its child's key, which gives the child's newest task.
    pub async fn task(&self, name: &str) -> Result<Option<Task>, Error> {
        let sql = format!(
            "{SELECT} WHERE id = lower(?1) OR child = ?1 OR run_id = ?1 ORDER BY serial DESC"
        );
        let name = name.trim().to_owned();
        self.read(move |db| db.prepare_cached(&sql)?.query_row([name], from_row).optional()).await
    }

    /// The open tasks of an engine whose child has nothing left to do or to wait for. One that has no
    /// turn at all is still being started, unless its maker is gone.
    pub async fn quiet_tasks(&self, owner: &str, is_gateway: bool) -> Result<Vec<Task>, Error> {
        let condition = format!(
            "stage = 'open' AND {OURS}
             AND (owner != ?1 OR EXISTS (SELECT 1 FROM turns WHERE turns.run_id = tasks.run_id))
             AND NOT EXISTS (SELECT 1 FROM turns INDEXED BY turns_unfinished WHERE outcome IS NULL AND session_key = child)
             AND NOT EXISTS (SELECT 1 FROM tasks AS own WHERE own.parent = tasks.child AND own.stage IN ('open', 'ended'))"
        );
        self.tasks_where(condition, owner.to_owned(), is_gateway).await
    }

    pub async fn untold_tasks(&self, owner: &str, is_gateway: bool) -> Result<Vec<Task>, Error> {
        self.tasks_where(format!("stage = 'ended' AND {OURS}"), owner.to_owned(), is_gateway).await
    }

    /// The tasks whose child's session is yet to be tidied. A gateway sees to all of them.
    pub async fn untidy_tasks(&self, owner: &str, is_gateway: bool) -> Result<Vec<Task>, Error> {
        self.tasks_where(
            "stage = 'told' AND (owner = ?1 OR ?2)".to_owned(),
            owner.to_owned(),
            is_gateway,
        )
        .await
    }

    pub async fn awaits_tasks(&self, owner: &str, is_gateway: bool) -> Result<bool, Error> {
        let found = self.tasks_where(
            format!("stage IN ('open', 'ended') AND {OURS}"),
            owner.to_owned(),
            is_gateway,
        );
        Ok(!found.await?.is_empty())
    }

    async fn tasks_where(
        &self,
        condition: String,
        by: impl ToSql + Send + 'static,
        flag: bool,
    ) -> Result<Vec<Task>, Error> {
        let sql = format!("{SELECT} WHERE {condition} ORDER BY serial DESC");
        self.read(move |db| {
            db.prepare_cached(&sql)?.query_map(params![by, flag], from_row)?.collect()
        })
        .await
    }

    /// The outcomes of the child's turns, the oldest first.
    pub async fn outcomes_of(&self, task: &TaskSpec) -> Result<Vec<Outcome>, Error> {
        let names = [task.child.to_string(), task.run_id.to_string()];
        self.read(move |db| {
            db.prepare_cached(
                "SELECT outcome FROM turns WHERE session_key = ? AND outcome IS NOT NULL
                 AND serial >= (SELECT serial FROM turns WHERE run_id = ?) ORDER BY serial",
            )?
            .query_map(names, |row| Ok(row.get::<_, Json<_>>(0)?.0))?
            .collect()
        })
        .await
    }

    /// Ends a task. Returns `false` if it has ended already.
    pub async fn end_task(
        &self,
        id: &TaskId,
        status: TaskStatus,
        result: String,
    ) -> Result<bool, Error> {
        let id = id.to_string();
        self.write(move |db| {
            db.execute_cached(
                "UPDATE tasks SET stage = 'ended', status = ?, result = ?, ended_at = ? WHERE id = ? AND stage = 'open'",
                params![status.name(), result, now(), id],
            )
            .map(|changed| changed > 0)
        })
        .await
    }

    /// Ends a task as cancelled. The process that keeps it then stops its child, and tells its parent.
    pub async fn cancel_task(&self, id: &TaskId) -> Result<bool, Error> {
        self.end_task(id, TaskStatus::Cancelled, "The user cancelled it.".to_owned()).await
    }

    /// Ends a task if it is open, and has its parent never told.
    pub async fn give_up_task(
        &self,
        id: &TaskId,
        status: TaskStatus,
        result: String,
    ) -> Result<(), Error> {
        let id = id.to_string();
        self.write(move |db| {
            db.execute_cached(
                "UPDATE tasks SET stage = 'told', status = coalesce(status, ?), result = coalesce(result, ?),
                                  ended_at = coalesce(ended_at, ?)
                 WHERE id = ? AND stage IN ('open', 'ended')",
                params![status.name(), result, now(), id],
            )
            .map(drop)
        })
        .await
    }

    /// The request that wakes a task's parent. `None` if the parent is not, or no longer, to be told.
    pub async fn wake_of(&self, id: &TaskId) -> Result<Option<String>, Error> {
        let id = id.to_string();
        self.read(move |db| {
            let sql = "SELECT wake FROM tasks WHERE id = ? AND stage = 'ended'";
            Ok(db.query_row_cached(sql, [id], |row| row.get(0)).optional()?.flatten())
        })
        .await
    }

    pub async fn mark_task_told(&self, id: &TaskId) -> Result<(), Error> {
        self.advance_task(id, "ended", "told").await
    }

    pub async fn mark_task_tidy(&self, id: &TaskId) -> Result<(), Error> {
        self.advance_task(id, "told", "tidy").await
    }

    async fn advance_task(
        &self,
        id: &TaskId,
        from: &'static str,
        to: &'static str,
    ) -> Result<(), Error> {
        let id = id.to_string();
        self.write(move |db| {
            db.execute_cached(
                "UPDATE tasks SET stage = ? WHERE id = ? AND stage = ?",
                [to, &id, from],
            )
            .map(drop)
        })
        .await
    }

    /// The unfinished tasks that no gateway takes over, each with the process that it depends on.
    pub async fn mortal_tasks(&self) -> Result<Vec<(TaskId, String)>, Error> {
        self.read(|db| {
            db.prepare_cached("SELECT json_quote(id), owner FROM tasks WHERE stage IN ('open', 'ended') AND NOT durable")?
                .query_map([], |row| Ok((row.get::<_, Json<_>>(0)?.0, row.get(1)?)))?
                .collect()
        })
        .await
    }

    pub async fn forget_old_tasks(&self) -> Result<(), Error> {
        let before = [KEPT_IF_LOST, KEPT].map(|age| (steady_now() - age).as_millisecond());
        self.write(move |db| {
            db.execute_cached(
                "DELETE FROM tasks WHERE stage = 'tidy' AND ended_at < iif(status = 'lost', ?, ?)",
                before,
            )
            .map(drop)
        })
        .await
    }
}

fn from_row(row: &Row<'_>) -> rusqlite::Result<Task> {
    Ok(Task {
        spec: row.get::<_, Json<_>>("spec")?.0,
        status: row.get::<_, Word<_>>("status")?.0,
        result: row.get("result")?,
        created_at: row.get::<_, Millis>("created_at")?.0,
        ended_at: row.get::<_, Option<Millis>>("ended_at")?.map(|it| it.0),
    })
}
