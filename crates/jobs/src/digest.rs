//! What has run, what waits and what it has cost, in one message.

use std::time::Duration;

use drover_domain::clock::today;
use drover_domain::text::{count, excerpt, list};
use drover_domain::{
    CommandAnswer, Failure, JobRun, JobRunState, JobSource, JobState, Usd, escape,
};
use drover_store::{JobRunQuery, Moment};
use jiff::civil::Time;
use jiff::{SignedDuration, Timestamp, ZonedDateTime};

use crate::catalogue::Jobs;
use crate::runner::Runner;
use crate::words;

const CLOCK_CHECK: Duration = Duration::from_mins(1);
const DAY: SignedDuration = SignedDuration::from_hours(24);
const MAX_RUNS: u32 = 10_000;
const SHOWN_RUNS: usize = 12;
const SHOWN_REQUESTS: usize = 5;
const MAX_BUTTONS: usize = 6;

impl Runner {
    pub(crate) async fn keep_digest(&self, refresh_config: &(impl Fn() + Sync)) {
        let mut last = None;
        loop {
            let slot = self.engine().snapshot().config.cron.digest.and_then(|it| latest(it.0));
            if let Some(slot) = slot.filter(|it| Some(*it) != last) {
                match Box::pin(self.send_digest(slot)).await {
                    Ok(()) => last = Some(slot),
                    Err(failure) => tracing::warn!("the digest was not sent: {failure}"),
                }
            }
            tokio::time::sleep(CLOCK_CHECK).await;
            refresh_config();
        }
    }

    /// A day with nothing to tell has none.
    async fn send_digest(&self, slot: Timestamp) -> Result<(), Failure> {
        let now = Timestamp::now();
        let last = self.store().moment(Moment::Digest).await?.filter(|it| *it <= now);
        if last.is_some_and(|it| it >= slot) {
            return Ok(());
        } else if let Some(digest) = self.jobs.digest_since(last.unwrap_or(now - DAY)).await? {
            self.tell(&format!("digest:{slot}"), "Digest", digest).await?;
        }
        Ok(self.store().set_moment(Moment::Digest, now).await?)
    }
}

/// The last time that the clock has shown this.
fn latest(time: Time) -> Option<Timestamp> {
    let now = ZonedDateTime::now();
    let day = if now.time() >= time { now.date() } else { now.date().yesterday().ok()? };
    Some(day.to_datetime(time).to_zoned_datetime(now.time_zone().clone()).ok()?.timestamp())
}

impl Jobs {
    /// Of the last 24 hours.
    pub async fn digest(&self) -> Result<CommandAnswer, Failure> {
        let digest = self.digest_since(Timestamp::now() - DAY).await?;
        Ok(digest.unwrap_or_else(|| {
            "No job has run in the last 24 hours, and nothing waits.".to_owned().into()
        }))
    }

    async fn digest_since(&self, since: Timestamp) -> Result<Option<CommandAnswer>, Failure> {
        let store = self.engine.store();
        let runs = store
            .job_runs(JobRunQuery { source: None, since: Some(since), limit: MAX_RUNS })
            .await?;
        let mut paused: Vec<_> =
            store.jobs(0, u32::MAX).await?.into_iter().map(|it| it.0).collect();
        paused.retain(|it| it.state == JobState::Paused);
        let waiting = self.waiting();
        if runs.is_empty() && waiting.is_empty() && paused.is_empty() {
            return Ok(None);
        }
        let mut lines = vec![format!("Since {}: {}.", words::slot(since), tally(&runs))];
        let shown = most_telling(&runs);
        lines.extend(shown.iter().map(|it| format!("{} {}", mark(it.state), words::run_line(it))));
        lines.extend(
            paused.iter().take(SHOWN_RUNS).map(|it| format!("“{}” is paused.", it.spec.name)),
        );
        lines.extend(waiting);
        lines.push(format!(
            "The cost of all of today's work is {}.",
            store.spent_on(today()).await?.cost_in_words()
        ));
        let mut actions: Vec<_> = paused
            .iter()
            .map(|it| (format!("Enable {}", it.spec.name), format!("/cron enable {}", it.id)))
            .collect();
        for JobRun { name, state, source, session_key, .. } in shown {
            actions.extend(match (state, source, session_key) {
                (JobRunState::Failed, JobSource::Job(id), _) => {
                    Some((format!("Run {name} again"), format!("/cron run {id}")))
                }
                (.., Some(key)) => Some((format!("Diff of {name}"), format!("/diff {key} --all"))),
                _ => None,
            });
        }
        actions.truncate(MAX_BUTTONS);
        actions.push(("Costs".to_owned(), "/spend job".to_owned()));
        let answer = CommandAnswer::from(lines.join("\n"));
        Ok(Some(
            actions.into_iter().fold(answer, |it, (label, command)| it.with_action(label, command)),
        ))
    }

    /// A request is only named here, since nothing may be allowed that has not been shown.
    fn waiting(&self) -> Vec<String> {
        let decisions = self.engine.decisions();
        let approvals =
            decisions.approvals.pending().into_iter().map(|it| it.tool.label().to_owned());
        let questions = decisions
            .questions
            .pending()
            .into_iter()
            .filter_map(|it| Some(it.questions.first()?.question.clone()));
        let line =
            |words: String| format!("Waits for you: {}", escape::line(&excerpt(&words, 100)));
        approvals.chain(questions).take(SHOWN_REQUESTS).map(line).collect()
    }
}

/// `5 runs (4 ok, 1 failed) for $1.20`.
fn tally(runs: &[JobRun]) -> String {
    use JobRunState::{Failed, Missed, Ok, Running, Skipped, Stopped};
    let counts = [Ok, Failed, Running, Stopped, Skipped, Missed].into_iter().filter_map(|state| {
        let count = runs.iter().filter(|it| it.state == state).count();
        (count > 0).then(|| format!("{count} {}", state.name()))
    });
    let counts = Some(list(counts)).filter(|it| !it.is_empty()).map(|it| format!(" ({it})"));
    let cost =
        runs.iter().filter_map(|it| it.cost_usd).reduce(|a, b| a + b).filter(|it| *it > Usd::ZERO);
    let is_whole = runs.iter().all(|it| it.cost_usd.is_some() || it.session_key.is_none());
    let cost = cost.map(|it| format!(" for {}{it}", if is_whole { "" } else { "at least " }));
    format!(
        "{}{}{}",
        count(runs.len(), "run"),
        counts.unwrap_or_default(),
        cost.unwrap_or_default()
    )
}

/// For each name its newest run in each state, the failures first.
fn most_telling(runs: &[JobRun]) -> Vec<&JobRun> {
    let mut seen = std::collections::HashSet::new();
    let mut shown: Vec<_> =
        runs.iter().filter(|it| seen.insert((&it.name, it.state.name()))).collect();
    shown.sort_by_key(|it| it.state != JobRunState::Failed);
    shown.truncate(SHOWN_RUNS);
    shown
}

fn mark(state: JobRunState) -> char {
    match state {
        JobRunState::Ok => '✓',
        JobRunState::Failed => '✗',
        JobRunState::Running => '…',
        JobRunState::Stopped | JobRunState::Skipped | JobRunState::Missed => '–',
    }
}
