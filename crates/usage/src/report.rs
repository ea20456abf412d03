//! What has been spent, by day, project, agent or job.

use std::path::Path;
use std::str::FromStr;

use drover_config::{Config, abbreviate_home};
use drover_domain::clock::{parse_duration, today};
use drover_domain::text::excerpt;
use drover_domain::{
    CommandAnswer, Failure, FailureKind, Grouping, SpendingReport, SpendingRow, Spent, escape,
};
use drover_store::Store;
use jiff::civil::Date;
use jiff::{SignedDuration, ZonedDateTime};

const USUAL_DAYS: i64 = 7;
/// More would not fit a chat's message.
const ANSWERED_ROWS: usize = 14;

/// The first day of a report. Sums are kept by the day, so a report has no part of one.
#[derive(Debug, Clone, Copy)]
pub struct Since(Date);

impl Since {
    fn days(count: i64) -> Option<Self> {
        today()
            .checked_sub(SignedDuration::from_hours(count.checked_sub(1)?.checked_mul(24)?))
            .ok()
            .map(Self)
    }
}

impl Default for Since {
    fn default() -> Self {
        Self::days(USUAL_DAYS).unwrap_or(Self(Date::MIN))
    }
}

impl FromStr for Since {
    type Err = Failure;

    /// `7d` is today and the six days before it.
    fn from_str(text: &str) -> Result<Self, Failure> {
        let by_length = |length: SignedDuration| match length.as_hours() {
            hours if hours >= 24 && hours % 24 == 0 => Self::days(hours / 24),
            _ => ZonedDateTime::now().checked_sub(length).ok().map(|it| Self(it.date())),
        };
        let since = match text.trim().to_lowercase().as_str() {
            "today" => Self::days(1),
            "yesterday" => Self::days(2),
            text => {
                text.parse().ok().map(Self).or_else(|| parse_duration(text).and_then(by_length))
            }
        };
        since.filter(|it| it.0.year() > 0 && it.0 <= today()).ok_or_else(|| {
            FailureKind::Input.because(format!(
                "“{}” is no day that has begun. Give a length such as 30d, a date such as {}, or today.",
                excerpt(text, 40),
                today()
            ))
        })
    }
}

pub async fn report(
    store: &Store,
    config: &Config,
    Since(since): Since,
    by: Grouping,
) -> Result<SpendingReport, Failure> {
    let mut rows = store.spending(since, by).await?;
    let mut total = Spent::default();
    for row in &mut rows {
        total += row.spent;
        if by == Grouping::Project {
            row.name = abbreviate_home(Path::new(&row.name));
        }
    }
    if by != Grouping::Day {
        rows.sort_by_key(|it| std::cmp::Reverse((it.spent.cost_usd, it.spent.tokens.total)));
    }
    Ok(SpendingReport {
        since,
        until: today(),
        by,
        rows,
        total,
        today: store.spent_on(today()).await?,
        daily_budget_usd: config.budgets.daily_usd,
        windows: store.windows().await?,
    })
}

/// A name, turns, tokens and cost for each row, and last for their sum.
pub fn table(report: &SpendingReport) -> Vec<[String; 4]> {
    let cells = |name: &str, spent: &Spent| {
        let name = if name.is_empty() { "(no job)".into() } else { escape::line(name) };
        [
            name.into_owned(),
            spent.turns.to_string(),
            rounded(spent.tokens.total),
            spent.cost_in_words(),
        ]
    };
    let rows = report.rows.iter().map(|SpendingRow { name, spent }| cells(name, spent));
    rows.chain([cells("Total", &report.total)]).collect()
}

/// What is to be said below the table.
pub fn footnotes(report: &SpendingReport) -> Vec<String> {
    let budget = (report.daily_budget_usd)
        .map(|limit| format!("Today has cost {} of its budget of {limit}.", report.today.cost_usd));
    let unknown = (report.total.unpriced_turns > 0).then(|| {
        let Spent { unpriced_turns, turns, .. } = report.total;
        format!(
            "The cost is unknown for {unpriced_turns} of {turns} turns, so no budget counts those. \
             models.prices can give their model a price."
        )
    });
    budget
        .into_iter()
        .chain(report.windows.iter().map(ToString::to_string))
        .chain(unknown)
        .collect()
}

pub fn to_answer(report: &SpendingReport) -> CommandAnswer {
    let (since, by) = (report.since, report.by);
    let mut rows = table(report);
    let hidden = rows.len().saturating_sub(ANSWERED_ROWS + 1);
    let first_hidden = if by == Grouping::Day { 0 } else { rows.len() - 1 - hidden };
    rows.drain(first_hidden..first_hidden + hidden);
    let line = |[name, turns, tokens, cost]: [String; 4]| {
        let plural = if turns == "1" { "" } else { "s" };
        format!("{name}: {cost} · {turns} turn{plural} · {tokens} tokens")
    };
    let mut lines = vec![format!("Spent since {since}, by {}:", by.name())];
    lines.extend((hidden > 0).then(|| format!("({hidden} more are only in the total)")));
    lines.extend(rows.into_iter().map(line).chain(footnotes(report)));
    let others = Grouping::ALL.into_iter().filter(|it| *it != by).map(Grouping::name);
    others.fold(lines.join("\n").into(), |answer: CommandAnswer, other| {
        answer.with_action(format!("By {other}"), format!("/spend {other} {since}"))
    })
}

/// `950`, `12.3k`, `4.5M`.
fn rounded(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        1000..1_000_000 => format!("{}.{}k", count / 1000, count % 1000 / 100),
        _ => format!("{}.{}M", count / 1_000_000, count % 1_000_000 / 100_000),
    }
}
