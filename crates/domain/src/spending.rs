//! What turns cost: money, prices, the windows of a subscription, and sums of those.

use std::fmt;
use std::ops::{Add, AddAssign};
use std::str::FromStr;

use jiff::Timestamp;
use jiff::civil::Date;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{HarnessId, Usage};

const MILLION: u64 = 1_000_000;
const MAX_DOLLARS: f64 = 1e9;

/// An amount of US dollars.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "f64", into = "f64")]
#[schemars(with = "f64", inline, description = "")]
pub struct Usd {
    /// Whole millionths, so that sums are exact.
    pub micros: u64,
}

#[derive(Debug, thiserror::Error)]
#[error("expected an amount of dollars, from 0 to a billion")]
pub struct InvalidAmount;

impl Usd {
    pub const ZERO: Self = Self { micros: 0 };

    pub fn saturating_sub(self, other: Self) -> Self {
        Self { micros: self.micros.saturating_sub(other.micros) }
    }
}

impl TryFrom<f64> for Usd {
    type Error = InvalidAmount;

    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "it is in range")]
    fn try_from(dollars: f64) -> Result<Self, InvalidAmount> {
        let dollars = Some(dollars).filter(|it| (0.0..=MAX_DOLLARS).contains(it));
        Ok(Self { micros: (dollars.ok_or(InvalidAmount)? * 1e6).round() as u64 })
    }
}

impl From<Usd> for f64 {
    #[expect(clippy::cast_precision_loss, reason = "nine billion dollars are still exact")]
    fn from(amount: Usd) -> Self {
        amount.micros as f64 / 1e6
    }
}

impl Add for Usd {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { micros: self.micros.saturating_add(other.micros) }
    }
}

impl fmt::Display for Usd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let places = if (1..MILLION / 100).contains(&self.micros) { 4 } else { 2 };
        write!(f, "${:.places$}", f64::from(*self))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Price {
    /// Dollars for a million tokens that the model reads.
    pub input: Usd,
    /// Dollars for a million tokens that it writes.
    pub output: Usd,
    /// Dollars for a million tokens that it reads from its cache.
    pub cache_read: Usd,
    /// Dollars for a million tokens that it adds to its cache.
    pub cache_write: Usd,
}

impl Price {
    /// `None` if no tokens have been counted.
    pub fn of(self, usage: Usage) -> Option<Usd> {
        let parts = [
            (usage.input, self.input),
            (usage.output, self.output),
            (usage.cache_read, self.cache_read),
            (usage.cache_write, self.cache_write),
        ];
        let costs = parts.iter().map(|(tokens, price)| tokens.saturating_mul(price.micros));
        let micros = costs.fold(0, u64::saturating_add) / MILLION;
        parts.iter().any(|(tokens, _)| *tokens > 0).then_some(Usd { micros })
    }
}

/// A stretch of time for which a subscription has an allowance.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UsageWindow {
    /// Such as `5-hour` or `weekly`.
    pub name: String,
    pub used_percent: u8,
    #[schemars(with = "String")]
    pub resets_at: Timestamp,
}

/// A window as an agent has last reported it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct HarnessWindow {
    pub harness: HarnessId,
    #[serde(flatten)]
    pub window: UsageWindow,
}

impl fmt::Display for HarnessWindow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { harness, window: UsageWindow { name, used_percent, resets_at } } = self;
        let time = crate::clock::local_time(*resets_at);
        write!(
            f,
            "{harness} has used {used_percent}% of its {name} window, which resets at {time}."
        )
    }
}

/// The sum of some turns.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spent {
    pub turns: u64,
    /// How many of them have an unknown cost, and so add nothing to `costUsd`.
    pub unpriced_turns: u64,
    pub tokens: Usage,
    pub cost_usd: Usd,
}

impl Spent {
    /// It never passes off an unknown cost as none.
    pub fn cost_in_words(&self) -> String {
        match self.unpriced_turns {
            0 => self.cost_usd.to_string(),
            all if all == self.turns => "unknown".to_owned(),
            _ => format!("{} + unknown", self.cost_usd),
        }
    }
}

impl AddAssign for Spent {
    fn add_assign(&mut self, other: Self) {
        self.turns += other.turns;
        self.unpriced_turns += other.unpriced_turns;
        self.tokens += other.tokens;
        self.cost_usd = self.cost_usd + other.cost_usd;
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Grouping {
    #[default]
    Day,
    Project,
    Agent,
    Job,
}

#[derive(Debug, thiserror::Error)]
#[error("use day, project, agent or job")]
pub struct UnknownGrouping;

impl Grouping {
    pub const ALL: [Self; 4] = [Self::Day, Self::Project, Self::Agent, Self::Job];

    pub fn name(self) -> &'static str {
        match self {
            Self::Day => "day",
            Self::Project => "project",
            Self::Agent => "agent",
            Self::Job => "job",
        }
    }
}

impl FromStr for Grouping {
    type Err = UnknownGrouping;

    fn from_str(text: &str) -> Result<Self, UnknownGrouping> {
        let word = text.trim_end_matches(['.', 's']);
        Self::ALL.into_iter().find(|it| it.name().eq_ignore_ascii_case(word)).ok_or(UnknownGrouping)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SpendingReport {
    /// The first and the last day that it covers, in the machine's time zone.
    #[schemars(with = "String")]
    pub since: Date,
    #[schemars(with = "String")]
    pub until: Date,
    pub by: Grouping,
    /// Days are in their order, and anything else has the costliest first.
    pub rows: Vec<SpendingRow>,
    pub total: Spent,
    pub today: Spent,
    pub daily_budget_usd: Option<Usd>,
    /// Those that have not reset since they were reported.
    pub windows: Vec<HarnessWindow>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SpendingRow {
    /// A date, a folder, an agent or a job. It is empty for the turns of no job.
    pub name: String,
    #[serde(flatten)]
    pub spent: Spent,
}
