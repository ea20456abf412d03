//! What turns have cost, the windows of subscriptions, and the budgets that an owner has raised.
//!
//! The sums are floats, since an agent may report any number and SQLite fails a sum that overflows.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use drover_domain::clock::today;
use drover_domain::{
    AgentId, Grouping, HarnessId, HarnessWindow, Outcome, RunId, SpendingRow, Spent, Usage,
    UsageWindow, Usd,
};
use jiff::SignedDuration;
use jiff::civil::Date;
use rusqlite::{Connection, OptionalExtension, Row, params};

use crate::sqlite::cached::Cached;
use crate::sqlite::columns::{Micros, Millis, Parsed, now};
use crate::{Error, Store};

/// Longer than any day, window or run that a raise is for.
const RAISE_LIFE: SignedDuration = SignedDuration::from_hours(90 * 24);

/// What a turn's cost is put down to, besides its day and its agent.
#[derive(Clone)]
pub struct Payer {
    pub project: PathBuf,
    pub job: Option<String>,
}

impl Store {
    /// The sums from this day on, in the order of their names.
    pub async fn spending(&self, since: Date, by: Grouping) -> Result<Vec<SpendingRow>, Error> {
        let sql = format!(
            "SELECT CAST({0} AS BLOB), sum(turns), sum(unpriced_turns), total(input), total(output),
                    total(cache_read), total(cache_write), total(total), total(cost)
             FROM spending WHERE day >= ? GROUP BY {0}",
            by.name()
        );
        self.read(move |db| db.prepare_cached(&sql)?.query_map([since.to_string()], sum)?.collect())
            .await
    }

    pub async fn spent_on(&self, day: Date) -> Result<Spent, Error> {
        let rows = self.spending(day, Grouping::Day).await?;
        Ok(rows
            .first()
            .filter(|it| it.name == day.to_string())
            .map(|it| it.spent)
            .unwrap_or_default())
    }

    /// The known cost of a run and of all that have carried its work on. `None` if none is known.
    pub async fn cost_of(&self, first_run: &RunId) -> Result<Option<Usd>, Error> {
        let run = first_run.to_string();
        let sql = "SELECT sum(cost) FROM turns WHERE run_id = ?1 OR first_run = ?1";
        self.read(move |db| db.query_row_cached(sql, [run], |row| row.get::<_, Option<Micros>>(0)))
            .await
            .map(|it| it.map(|it| it.0))
    }

    pub async fn save_windows(
        &self,
        harness: HarnessId,
        windows: Vec<UsageWindow>,
    ) -> Result<(), Error> {
        self.write_unsynced(move |db| {
            windows.into_iter().try_for_each(|it| {
                db.execute_cached(
                    "INSERT OR REPLACE INTO usage_windows VALUES (?, ?, ?, ?)",
                    params![
                        harness.as_str(),
                        it.name,
                        it.used_percent,
                        it.resets_at.as_millisecond()
                    ],
                )
                .map(drop)
            })
        })
        .await
    }

    /// Those that have not reset since they were reported.
    pub async fn windows(&self) -> Result<Vec<HarnessWindow>, Error> {
        self.read(|db| {
            db.prepare_cached("SELECT * FROM usage_windows WHERE resets_at > ?")?
                .query_map([now()], |row| {
                    let (Parsed(harness), name, used_percent, Millis(resets_at)) =
                        row.try_into()?;
                    Ok(HarnessWindow {
                        harness,
                        window: UsageWindow { name, used_percent, resets_at },
                    })
                })?
                .collect()
        })
        .await
    }

    /// `None` unless the budget with this name has been raised.
    pub async fn ceiling(&self, budget: &str) -> Result<Option<Usd>, Error> {
        let (budget, sql) =
            (budget.to_owned(), "SELECT ceiling FROM raised_budgets WHERE budget = ?");
        self.read(move |db| {
            db.query_row_cached(sql, [budget], |row| Ok(row.get::<_, Micros>(0)?.0)).optional()
        })
        .await
    }

    pub async fn raise_budget(&self, budget: String, ceiling: Usd) -> Result<(), Error> {
        self.write(move |db| {
            let horizon = now() - RAISE_LIFE.as_secs() * 1000;
            db.execute_cached("DELETE FROM raised_budgets WHERE at < ?", [horizon])?;
            db.execute_cached(
                "INSERT INTO raised_budgets VALUES (?1, ?2, ?3)
                 ON CONFLICT DO UPDATE SET ceiling = max(ceiling, ?2), at = ?3",
                params![budget, Micros(ceiling), now()],
            )
        })
        .await?;
        self.wakeups.budgets.notify_waiters();
        Ok(())
    }

    /// Returns when this process raises a budget after this call.
    pub fn budget_raised(&self) -> impl Future<Output = ()> {
        self.wakeups.budgets.notified()
    }
}

#[expect(clippy::cast_precision_loss, reason = "see the module's comment")]
pub(crate) fn add(db: &Connection, outcome: &Outcome, payer: &Payer) -> rusqlite::Result<()> {
    // The agent that exists with no config says nothing about who has done the work.
    let harness = outcome.harness.as_ref().filter(|_| outcome.agent_id == AgentId::main());
    let Usage { input, output, cache_read, cache_write, total } = outcome.usage;
    let [input, output, cache_read, cache_write, total, cost] =
        [input, output, cache_read, cache_write, total, outcome.cost.unwrap_or_default().micros]
            .map(|it| it as f64);
    db.execute_cached(
        "INSERT INTO spending VALUES (?1, ?2, ?3, ?4, 1, ?5, ?6, ?7, ?8, ?9, ?10, ?11)
         ON CONFLICT DO UPDATE SET turns = turns + 1, unpriced_turns = unpriced_turns + ?5,
             input = input + ?6, output = output + ?7, cache_read = cache_read + ?8,
             cache_write = cache_write + ?9, total = total + ?10, cost = cost + ?11",
        params![
            today().to_string(),
            payer.project.as_os_str().as_bytes(),
            harness.map_or(outcome.agent_id.as_str(), HarnessId::as_str),
            payer.job.as_deref().unwrap_or_default(),
            outcome.cost.is_none(),
            input,
            output,
            cache_read,
            cache_write,
            total,
            cost,
        ],
    )
    .map(drop)
}

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the cast saturates")]
fn sum(row: &Row<'_>) -> rusqlite::Result<SpendingRow> {
    let number = |column| row.get::<_, f64>(column).map(|it| it as u64);
    let tokens = Usage {
        input: number(3)?,
        output: number(4)?,
        cache_read: number(5)?,
        cache_write: number(6)?,
        total: number(7)?,
    };
    let (turns, unpriced_turns, cost_usd) = (number(1)?, number(2)?, Usd { micros: number(8)? });
    let name =
        String::from_utf8_lossy(&row.get::<_, Option<Vec<u8>>>(0)?.unwrap_or_default()).into();
    Ok(SpendingRow { name, spent: Spent { turns, unpriced_turns, tokens, cost_usd } })
}
