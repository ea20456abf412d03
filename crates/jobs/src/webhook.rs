//! A call of `POST /hooks/agent`, once its token has been checked.

use drover_domain::text::excerpt;
use drover_domain::{
    AgentId, Failure, FailureKind, JobEdit, JobRun, JobRunState, JobSource, RunId, Workplace,
};
use drover_store::{RunAdmission, RunLimits};
use jiff::Timestamp;
use serde::Deserialize;

use crate::catalogue::Jobs;
use crate::draft::{MAX_NAME_CHARS, Maker, bare_spec};
use crate::{refusal, untrusted};

const LIMITS: RunLimits = RunLimits { open: 20, per_minute: 30 };
const MAX_KEY_CHARS: usize = 256;
/// A run ends with no event that a caller could wait for.
const POLL: std::time::Duration = std::time::Duration::from_millis(250);

/// OpenClaw's fields, and `project`. Any other is ignored, as it is there.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Call {
    message: String,
    name: Option<String>,
    agent_id: Option<AgentId>,
    project: Option<String>,
    session_key: Option<String>,
    pub idempotency_key: Option<String>,
    pub wait_for_completion: bool,
    deliver: Option<bool>,
    channel: Option<String>,
    to: Option<String>,
    account_id: Option<String>,
    model: Option<String>,
    thinking: Option<String>,
    timeout_seconds: Option<u64>,
}

pub enum Refusal {
    Invalid(String),
    /// Too many calls wait, or have come in the last minute.
    Flood,
    Unavailable(Failure),
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        if failure.kind == FailureKind::Storage {
            Self::Unavailable(failure)
        } else {
            Self::Invalid(failure.message)
        }
    }
}

impl Jobs {
    /// The run is stored when this returns. A key that has been seen gives its run, whatever else is sent.
    pub async fn take_call(&self, call: Call) -> Result<RunId, Refusal> {
        let (snapshot, store) = (self.engine.snapshot(), self.engine.store());
        let (config, default) = (&snapshot.config, snapshot.config.agents.default_id());
        let run_id =
            match call.idempotency_key.as_deref().map(str::trim).filter(|it| !it.is_empty()) {
                Some(key) if key.chars().count() > MAX_KEY_CHARS => {
                    return Err(refusal(format!(
                        "An idempotency key can have {MAX_KEY_CHARS} characters."
                    ))
                    .into());
                }
                Some(key) => RunId::derived_from(&format!("webhook:{key}")),
                None => RunId::random(),
            };
        if store.job_run(&run_id).await.map_err(Failure::from)?.is_some() {
            return Ok(run_id);
        }
        let agent = call.agent_id.unwrap_or_else(|| default.clone());
        let obstacle = if call.message.trim().is_empty() {
            Some("message is required.".to_owned())
        } else if call.session_key.is_some() {
            Some("Each call has a fresh session. Leave out sessionKey.".to_owned())
        } else if !config.hooks.allow(&agent, &default) {
            Some(format!("The agent {agent} is not in hooks.allowedAgentIds."))
        } else {
            let unlisted =
                call.project.as_ref().filter(|it| !config.hooks.allowed_projects.contains(it));
            unlisted.map(|it| {
                format!("The project {} is not in hooks.allowedProjects.", excerpt(it, 60))
            })
        };
        obstacle.map_or(Ok(()), |why| Err(refusal(why)))?;
        let name = call
            .name
            .unwrap_or_default()
            .replace(|it: char| it.is_control() || "\"“”".contains(it), " ");
        let name: String = format!("Hook {}", name.trim()).chars().take(MAX_NAME_CHARS).collect();
        let edit = JobEdit {
            name: Some(name),
            agent: Some(agent.clone()),
            workplace: call.project.as_ref().map(|_| Workplace::Worktree),
            project: call.project,
            announce: call.deliver,
            channel: call.channel,
            to: call.to,
            account: call.account_id,
            model: call.model,
            thinking: call.thinking,
            timeout_seconds: call.timeout_seconds.filter(|it| *it > 0),
            ..JobEdit::default()
        };
        let opening = "A webhook has sent this work.".to_owned();
        let spec =
            bare_spec(String::new(), opening, agent, untrusted::sender("webhook".to_owned()));
        let mut spec = self.edited(spec, &edit, &Maker::default()).await?;
        spec.message = format!("{} {}", spec.message, untrusted::quoted(&call.message));
        let run = JobRun::running(run_id.clone(), JobSource::Webhook, &spec.name, Timestamp::now());
        match store.admit_job_run(run, spec, LIMITS).await.map_err(Failure::from)? {
            RunAdmission::Added | RunAdmission::Known => Ok(run_id),
            RunAdmission::Refused => Err(Refusal::Flood),
        }
    }

    /// Waits for the end of a recorded run, also of one that another process carries out.
    pub async fn await_end(&self, id: &RunId) -> Result<JobRun, Failure> {
        loop {
            match self.engine.store().job_run(id).await? {
                Some(run) if run.state == JobRunState::Running => tokio::time::sleep(POLL).await,
                run => return run.ok_or_else(|| refusal("That run is no longer on record.")),
            }
        }
    }
}
