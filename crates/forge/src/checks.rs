//! What a forge's CI says of a commit: its statuses, and on GitHub its check runs too.

use serde::Deserialize;

use crate::{Error, Forge, Kind};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CheckState {
    Pending,
    Passed,
    Failed,
}

#[derive(Debug)]
pub struct Check {
    pub name: String,
    pub state: CheckState,
    /// What it says of itself, which may be nothing.
    pub summary: String,
    pub url: Option<String>,
    /// Its job in GitHub Actions.
    job: Option<u64>,
}

#[derive(Deserialize)]
struct Status {
    id: u64,
    context: String,
    #[serde(alias = "status")]
    state: String,
    description: Option<String>,
    target_url: Option<String>,
}

#[derive(Deserialize)]
struct CheckRun {
    id: u64,
    name: String,
    conclusion: Option<String>,
    html_url: Option<String>,
    output: Output,
}

#[derive(Deserialize)]
struct Output {
    title: Option<String>,
    summary: Option<String>,
    text: Option<String>,
}

#[derive(Deserialize)]
struct Job {
    id: u64,
    html_url: String,
    head_sha: String,
}

impl Forge {
    pub async fn checks(&self, commit: &str) -> Result<Vec<Check>, Error> {
        let url = |last| self.api.url(&["commits", commit, last]);
        let mut statuses: Vec<Status> = self.api.list(url("statuses"), "").await?;
        // Only the latest of each name counts.
        statuses.sort_by(|a, b| a.context.cmp(&b.context).then(b.id.cmp(&a.id)));
        statuses.dedup_by(|a, b| a.context == b.context);
        let mut checks: Vec<_> = statuses.into_iter().map(Check::from).collect();
        if self.kind == Kind::Github {
            let runs: Vec<CheckRun> = match self.api.list(url("check-runs"), "/check_runs").await {
                Err(Error::Refused { host, status: 403, .. }) => Err(Error::ChecksHidden { host }),
                runs => runs,
            }?;
            checks.extend(runs.into_iter().map(Check::from));
        }
        Ok(checks)
    }

    /// The end of a check's log, if the forge ran it itself and still has that.
    pub async fn log(&self, commit: &str, check: &Check) -> Option<String> {
        let job = match self.kind {
            Kind::Github => check.job?,
            Kind::Gitea => self.gitea_job(commit, check.url.as_ref()?).await?,
        };
        self.api.log_end(self.api.url(&["actions", "jobs", &job.to_string(), "logs"])).await.ok()
    }

    /// A status names the page of its job, whose numbers are not the job's id.
    async fn gitea_job(&self, commit: &str, page: &str) -> Option<u64> {
        #[derive(Deserialize)]
        struct Jobs {
            jobs: Vec<Job>,
        }
        let (_, place) = page.split_once("/actions/runs/")?;
        let mut url = self.api.url(&["actions", "jobs"]);
        url.query_pairs_mut().extend_pairs([("status", "failure"), ("limit", "50")]);
        let Jobs { jobs } = self.api.get(url).await.ok()?;
        let is_its = |job: &&Job| {
            job.head_sha == commit && job.html_url.ends_with(&format!("/runs/{place}"))
        };
        jobs.iter().find(is_its).map(|it| it.id)
    }
}

impl From<Status> for Check {
    fn from(Status { context, state, description, target_url, .. }: Status) -> Self {
        let state = match state.as_str() {
            "failure" | "error" => CheckState::Failed,
            "success" | "warning" | "skipped" => CheckState::Passed,
            _ => CheckState::Pending,
        };
        let url = target_url.filter(|it| !it.is_empty());
        Self { name: context, state, summary: description.unwrap_or_default(), url, job: None }
    }
}

impl From<CheckRun> for Check {
    fn from(CheckRun { id, name, conclusion, html_url, output }: CheckRun) -> Self {
        let state = match conclusion.as_deref() {
            Some("success" | "neutral" | "skipped") => CheckState::Passed,
            // It waits for a person, as the first run from a fork does.
            None | Some("action_required" | "stale") => CheckState::Pending,
            Some(_) => CheckState::Failed,
        };
        let said: Vec<_> =
            [output.title, output.summary, output.text].into_iter().flatten().collect();
        Self { name, state, summary: said.join("\n"), url: html_url, job: Some(id) }
    }
}
