//! OpenClaw's jobs. It keeps them in its database, and before that did so in a file.

use std::path::Path;

use drover_domain::text::excerpt;
use drover_domain::{AgentId, Failure, JobEdit, Schedule};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::catalogue::Jobs;
use crate::draft::{self, MAX_NAME_CHARS, Maker};
use crate::refusal;

pub struct OpenClawJobs(Vec<Value>);

pub struct Imported {
    pub name: String,
    /// What has become of it, or why it was left out.
    pub outcome: Result<String, Failure>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TheirJob {
    enabled: Option<bool>,
    agent_id: Option<AgentId>,
    delete_after_run: Option<bool>,
    schedule: TheirSchedule,
    payload: Payload,
    #[serde(default)]
    delivery: Delivery,
    /// A script that decides whether it runs.
    trigger: Option<Value>,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
enum TheirSchedule {
    At {
        at: Option<String>,
        at_ms: Option<i64>,
    },
    Every {
        every_ms: u64,
        anchor_ms: Option<i64>,
    },
    Cron {
        expr: String,
        tz: Option<String>,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Payload {
    kind: String,
    #[serde(alias = "text")]
    message: Option<String>,
    model: Option<String>,
    thinking: Option<String>,
    timeout_seconds: Option<u64>,
    tools_allow: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Delivery {
    mode: Option<String>,
    channel: Option<String>,
    to: Option<String>,
    account_id: Option<String>,
    thread_id: Option<Value>,
}

impl OpenClawJobs {
    /// `state` is OpenClaw's state folder, which is only read.
    pub fn read(state: &Path) -> Result<Self, Failure> {
        let (database, file) = (state.join("state/openclaw.sqlite"), state.join("cron/jobs.json"));
        let unreadable = |path: &Path| {
            refusal(format!(
                "{} cannot be read, so make its jobs again with `drover cron add`.",
                path.display()
            ))
        };
        let mut jobs = Vec::new();
        if database.exists() {
            let rows =
                drover_store::jobs_in_openclaw(&database).map_err(|_| unreadable(&database))?;
            jobs.extend(rows.iter().map(|it| it.parse().unwrap_or_default()));
        }
        if jobs.is_empty() && file.exists() {
            let text = std::fs::read_to_string(&file).ok();
            let all = text.and_then(|it| it.trim_start_matches('\u{feff}').parse::<Value>().ok());
            let listed = all.as_ref().and_then(|it| it.get("jobs").unwrap_or(it).as_array());
            jobs.clone_from(listed.ok_or_else(|| unreadable(&file))?);
        }
        Ok(Self(jobs))
    }

    pub fn names(&self) -> Vec<String> {
        let mut names: Vec<String> = Vec::new();
        for job in &self.0 {
            let given = job.get("name").and_then(Value::as_str).unwrap_or_default();
            let given = given.replace(|it: char| it.is_control() || "\"“”".contains(it), " ");
            let given = Some(given.trim_start_matches(['-', ' ']))
                .filter(|it| !it.is_empty())
                .unwrap_or("job");
            let name = excerpt(given, MAX_NAME_CHARS - 6).into_owned();
            let numbered = (2..=names.len() + 1).map(|it| format!("{name} {it}"));
            let is_free = |it: &String| !names.iter().any(|taken| taken.eq_ignore_ascii_case(it));
            names
                .push([name.clone()].into_iter().chain(numbered).find(is_free).unwrap_or_default());
        }
        names
    }
}

impl Jobs {
    /// A job whose name is taken is left as it is, so a second import doubles none.
    pub async fn import(&self, theirs: OpenClawJobs) -> Vec<Imported> {
        let mut all = Vec::new();
        for (name, job) in theirs.names().into_iter().zip(theirs.0) {
            all.push(Imported { outcome: Box::pin(self.import_one(&name, job)).await, name });
        }
        all
    }

    async fn import_one(&self, name: &str, job: Value) -> Result<String, Failure> {
        let TheirJob { enabled, agent_id, delete_after_run, schedule, payload, delivery, trigger } =
            serde_json::from_value(job)
                .map_err(|it| refusal(format!("It cannot be read: {it}.")))?;
        if !["agentTurn", "systemEvent"].contains(&payload.kind.as_str()) {
            return Err(refusal("It is no message for an agent."));
        }
        let is_narrowed = payload.tools_allow.is_some_and(|it| it != ["*"])
            || trigger.is_some_and(|it| !it.is_null());
        let has_chat = delivery.mode.as_deref().is_none_or(|it| it == "announce");
        let mut edit = JobEdit {
            name: Some(name.to_owned()),
            message: payload.message,
            agent: agent_id,
            model: payload.model,
            thinking: payload.thinking,
            timeout_seconds: payload.timeout_seconds,
            announce: Some(has_chat),
            channel: delivery.channel.filter(|_| delivery.to.is_some()),
            account: delivery.account_id.filter(|_| delivery.to.is_some()),
            thread_id: delivery
                .thread_id
                .map(|it| it.as_str().map_or_else(|| it.to_string(), str::to_owned)),
            to: delivery.to,
            keep_after_run: delete_after_run.map(|it| !it),
            enabled: Some(enabled != Some(false) && !is_narrowed),
            ..JobEdit::default()
        };
        let time = |milliseconds| Timestamp::from_millisecond(milliseconds).ok();
        let mut first = None;
        match schedule {
            TheirSchedule::At { at, at_ms } => {
                edit.at = at.or(at_ms.and_then(time).map(|it| it.to_string()));
            }
            TheirSchedule::Cron { expr, tz } => {
                (edit.cron, edit.tz) = (Some(expr), tz.filter(|it| !it.is_empty()));
            }
            TheirSchedule::Every { every_ms, anchor_ms } => {
                (edit.every, first) =
                    (Some(format!("{}s", every_ms / 1000)), anchor_ms.and_then(time));
            }
            TheirSchedule::Other => {
                return Err(refusal("It runs on an event, and not on a schedule."));
            }
        }
        let mut job = self.draft(&edit, Maker::owner()).await?.job;
        if let (Schedule::Every { anchor, .. }, Some(first)) = (&mut job.schedule, first) {
            *anchor = first;
            draft::plan(&mut job, Timestamp::now());
        }
        let report = self.report(&job);
        self.save(job).await?;
        Ok(if is_narrowed {
            "It is disabled, since Drover would not keep to its list of tools or its condition."
                .to_owned()
        } else {
            format!(
                "{}; next: {}; results go to {}.",
                report.when,
                crate::words::outlook(&report),
                report.results
            )
        })
    }
}
