//! The three budgets: of a day, of a run, and the part of a subscription's window that jobs leave.

use async_trait::async_trait;
use drover_config::Config;
use drover_domain::clock::today;
use drover_domain::{Failure, HarnessWindow, Usd};
use drover_engine::{Budgets, ReachedBudget, Spender};
use drover_store::Store;

pub struct ConfiguredBudgets;

#[async_trait]
impl Budgets for ConfiguredBudgets {
    async fn reached(&self, spender: Spender<'_>) -> Result<Option<ReachedBudget>, Failure> {
        let Spender { request, config, store, .. } = spender;
        if let Some(limit) = config.budgets.daily_usd {
            let (day, setting) = (today(), "budgets.dailyUsd");
            let spent = store.spent_on(day).await?.cost_usd;
            let budget = Money {
                name: format!("day:{day}"),
                subject: "Today's work",
                setting,
                limit,
                spent,
            };
            if let Some(mut reached) = budget.reached(spender).await? {
                reached.offer.push_str(" With no answer, it goes on tomorrow.");
                return Ok(Some(reached));
            }
        }
        if let Some(limit) = config.budgets.per_run_usd {
            let (run, setting) = (request.first_run(), "budgets.perRunUsd");
            let spent = store.cost_of(run).await?.unwrap_or_default();
            let budget =
                Money { name: format!("run:{run}"), subject: "This run", setting, limit, spent };
            if let Some(reached) = budget.reached(spender).await? {
                return Ok(Some(reached));
            }
        }
        if request.job.is_some() { reserve(spender).await } else { Ok(None) }
    }
}

struct Money {
    name: String,
    subject: &'static str,
    setting: &'static str,
    limit: Usd,
    spent: Usd,
}

impl Money {
    async fn reached(self, spender: Spender<'_>) -> Result<Option<ReachedBudget>, Failure> {
        /// What one leave allows where the budget is nothing.
        const LEAST_RAISE: Usd = Usd { micros: 1_000_000 };
        let Self { name, subject, setting, limit, spent } = self;
        let spent = spent + spender.unrecorded;
        if spent < limit {
            return Ok(None);
        }
        let ceiling = spender.store.ceiling(&name).await?.map_or(limit, |it| it.max(limit));
        let more = if limit == Usd::ZERO { LEAST_RAISE } else { limit };
        Ok((spent >= ceiling).then(|| ReachedBudget {
            name,
            ceiling,
            raised: spent + more,
            words: format!("{subject} has cost {spent}, and {setting} is {limit}."),
            offer: format!("If it goes on, it may spend {more} more."),
            setting,
        }))
    }
}

/// The windows of which no more is left than the reserve.
pub async fn reserved_windows(
    store: &Store,
    config: &Config,
) -> Result<Vec<HarnessWindow>, Failure> {
    let reserve = config.budgets.reserve_percent.0;
    let mut windows = store.windows().await?;
    windows.retain(|it| reserve > 0 && it.window.used_percent >= 100 - reserve);
    Ok(windows)
}

/// An owner's leave is for one run and one window.
async fn reserve(
    Spender { request, key, config, store, .. }: Spender<'_>,
) -> Result<Option<ReachedBudget>, Failure> {
    for full in reserved_windows(store, config).await? {
        let HarnessWindow { harness, window } = &full;
        let name = format!("window:{harness}:{}:{}", window.name, request.first_run());
        let is_its_own = store.session(key).await?.is_some_and(|it| it.session.harness == *harness);
        if is_its_own && store.ceiling(&name).await?.is_none() {
            let percent = config.budgets.reserve_percent.0;
            return Ok(Some(ReachedBudget {
                name,
                ceiling: Usd::ZERO,
                raised: Usd::ZERO,
                words: format!("{full} Jobs leave the last {percent}% to you."),
                offer:
                    "If it goes on, it may use the rest. With no answer, it goes on at the reset."
                        .to_owned(),
                setting: "budgets.reservePercent",
            }));
        }
    }
    Ok(None)
}
