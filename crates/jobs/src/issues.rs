//! Polls the projects that have `issues`, and records a run each time that a listed person has given an
//! issue the label.

use std::collections::HashMap;
use std::time::Duration;

use drover_config::{Config, IssueTrigger, ProjectEntry};
use drover_domain::clock::today;
use drover_domain::text::abridge;
use drover_domain::{
    Failure, IssueLink, JobRun, JobRunState, JobSource, JobSpec, RunId, Workplace, escape,
};
use drover_engine::ConfigSnapshot;
use drover_forge::{Error, Forge, Issue, Labelling, USUAL_POLL, poll_interval};
use drover_shipping::repository_at;
use drover_store::{Moment, RunAdmission, RunLimits};
use futures_util::future::join_all;
use jiff::Timestamp;
use tokio::time::sleep;

use crate::draft::{MAX_MESSAGE_BYTES, bare_spec};
use crate::runner::Runner;
use crate::untrusted;

/// Further issues of a project wait for a later look.
const LIMITS: RunLimits = RunLimits { open: 3, per_minute: 30 };
/// The owner is told after so many failed looks in a row.
const PATIENCE: u32 = 8;

struct Watch<'a> {
    runner: &'a Runner,
    snapshot: &'a ConfigSnapshot,
    project: &'a str,
    entry: &'a ProjectEntry,
    trigger: &'a IssueTrigger,
    /// It holds the answers that make requests conditional.
    forge: Option<Forge>,
    pause: Duration,
    /// For each issue that has been dealt with, when it had last changed.
    settled: HashMap<u64, Timestamp>,
}

pub fn triggers(config: &Config) -> impl Iterator<Item = (&String, &ProjectEntry, &IssueTrigger)> {
    config
        .projects
        .entries
        .iter()
        .filter_map(|(name, entry)| Some((name, entry, entry.issues.as_ref()?)))
}

/// All of a run's spec that does not come from its issue.
pub fn usual_spec(config: &Config, project: &str, entry: &ProjectEntry) -> JobSpec {
    let agent = entry.agent.clone().unwrap_or_else(|| config.agents.default_id());
    let spec = bare_spec(
        format!("Issues of {project}"),
        String::new(),
        agent,
        untrusted::sender("issue".to_owned()),
    );
    JobSpec { folder: Some(entry.path.clone()), workplace: Workplace::Draft, ..spec }
}

impl Runner {
    pub(crate) async fn keep_issues(&self) {
        let mut snapshots = self.engine().snapshots();
        loop {
            let snapshot = std::sync::Arc::clone(&snapshots.borrow_and_update());
            let watches: Vec<_> = triggers(&snapshot.config)
                .map(|(project, entry, trigger)| {
                    let (snapshot, settled) = (&*snapshot, HashMap::new());
                    Watch {
                        runner: self,
                        snapshot,
                        project,
                        entry,
                        trigger,
                        forge: None,
                        pause: USUAL_POLL,
                        settled,
                    }
                    .keep()
                })
                .collect();
            tokio::select! {
                _ = join_all(watches), if triggers(&snapshot.config).next().is_some() => {}
                _ = snapshots.changed() => {}
            }
        }
    }
}

impl Watch<'_> {
    async fn keep(mut self) {
        let mut failures = 0;
        loop {
            let mut pause = Duration::ZERO;
            match Box::pin(self.look()).await {
                Ok(()) => failures = 0,
                Err(Trouble::Forge(Error::RateLimit { until, .. })) => {
                    pause = Timestamp::now().duration_until(until).try_into().unwrap_or_default();
                }
                Err(Trouble::Forge(error @ Error::Unreachable { .. }))
                    if failures + 1 < PATIENCE =>
                {
                    failures += 1;
                    tracing::warn!(project = self.project, "its issues could not be read: {error}");
                }
                Err(trouble) => {
                    // The token or the remote may be another next time.
                    (failures, self.forge) = (failures + 1, None);
                    self.tell_of(trouble).await;
                }
            }
            sleep(pause.max(self.pause * failures.clamp(1, PATIENCE))).await;
        }
    }

    async fn tell_of(&self, trouble: Trouble) {
        let failure = match trouble {
            Trouble::Forge(error) => error.into(),
            Trouble::Other(failure) => failure,
        };
        let text = format!(
            "Drover cannot read the issues of {}, and keeps trying. {failure}",
            self.project
        );
        tracing::warn!("{text}");
        let event = format!("issues:{}:{}", self.project, today());
        if let Err(failure) = self.runner.tell(&event, "Issues cannot be read", text.into()).await {
            tracing::warn!("its owner was not told: {failure}");
        }
    }

    async fn look(&mut self) -> Result<(), Trouble> {
        let ConfigSnapshot { config, workspaces, .. } = self.snapshot;
        let forge = if let Some(forge) = self.forge.take() {
            forge
        } else {
            let repository = repository_at(workspaces, &self.entry.path).await?;
            self.pause = poll_interval(&repository, config);
            Forge::of(&repository, config, &self.runner.helpers).await?
        };
        let looked = self.look_at(&forge).await;
        self.forge = Some(forge);
        looked
    }

    async fn look_at(&mut self, forge: &Forge) -> Result<(), Trouble> {
        let label = self.trigger.label.trim();
        let issues = forge.labelled_issues(label).await?;
        self.settled.retain(|number, at| {
            issues.iter().any(|it| it.number == *number && it.updated_at == *at)
        });
        for issue in &issues {
            if !self.settled.contains_key(&issue.number)
                && let Some(labelling) = forge.labelling(issue.number, label).await?
                && self.record(issue, &labelling).await?
            {
                self.settled.insert(issue.number, issue.updated_at);
            }
        }
        Ok(())
    }

    /// Returns `false` if it has to wait.
    async fn record(
        &self,
        issue: &Issue,
        Labelling { id, by, at }: &Labelling,
    ) -> Result<bool, Failure> {
        let (store, project) = (self.runner.store(), self.project);
        let name = format!("{project} #{}", issue.number);
        // It holds no name, since a repository and a project can both be renamed.
        let run_id = RunId::derived_from(&format!("label:{}:{id}:{at}", issue.number));
        let run = JobRun::running(run_id, JobSource::Issue(project.to_owned()), &name, *at);
        let is_listed = self
            .trigger
            .allow_from
            .iter()
            .any(|it| it.trim().trim_start_matches('@').eq_ignore_ascii_case(by));
        let obstacle = if !is_listed || by.is_empty() {
            Some(format!(
                "Its label is from {}, who is not in the project's issues.allowFrom.",
                escape::line(by)
            ))
        } else if store.moment(Moment::Restore).await?.is_some_and(|restored| *at < restored) {
            Some("Drover was restored from a backup since, so this may have run. Give it the label again.".to_owned())
        } else {
            None
        };
        if let Some(why) = obstacle {
            store.skip_job_run(run.ended(JobRunState::Skipped, why, Timestamp::now())).await?;
            return Ok(true);
        } else if store
            .open_job_runs()
            .await?
            .iter()
            .any(|(it, _)| it.name == name && it.run_id != run.run_id)
        {
            return Ok(false);
        }
        let text = format!("{}\n\n{}", issue.title, issue.body.as_deref().unwrap_or_default());
        let message = format!(
            "Resolve issue #{} of this repository. {} has written it, and {by} has handed it to you. {}",
            issue.number,
            issue.author(),
            untrusted::quoted(&abridge(&text, MAX_MESSAGE_BYTES))
        );
        let link = IssueLink { number: issue.number, title: issue.title.clone() };
        let spec = JobSpec {
            name,
            message,
            issue: Some(link),
            ..usual_spec(&self.snapshot.config, project, self.entry)
        };
        Ok(store.admit_job_run(run, spec, LIMITS).await? != RunAdmission::Refused)
    }
}

enum Trouble {
    Forge(Error),
    Other(Failure),
}

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        Self::Forge(error)
    }
}

impl From<Failure> for Trouble {
    fn from(failure: Failure) -> Self {
        Self::Other(failure)
    }
}
