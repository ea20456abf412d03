//! `jobs.*` and `usage.report`: work that runs with nobody there, and what all work has cost.

use drover_domain::{Grouping, JobEdit, JobReport, JobRun, RunId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobsListResponse {
    /// In the order of their names.
    pub jobs: Vec<JobReport>,
    /// The `offset` of the next page, if there is one.
    pub next_offset: Option<u32>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct JobsEditParams {
    /// The job's id or name.
    pub id: String,
    pub edit: JobEdit,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct JobResponse {
    pub job: JobReport,
    /// What its maker should know.
    pub notices: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct JobParams {
    /// The job's id or name.
    pub id: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct JobsRunParams {
    /// The job's id or name.
    pub id: String,
    pub idempotency_key: Option<RunId>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct JobsRunsParams {
    /// A job's id or name. Without one, the runs of all jobs, labels and webhooks are listed.
    pub id: Option<String>,
    /// The default is 50.
    pub limit: Option<u16>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct JobsRunsResponse {
    /// The newest first.
    pub runs: Vec<JobRun>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct UsageReportParams {
    /// A length such as `30d`, or a date. The default is `7d`.
    pub since: Option<String>,
    pub by: Option<Grouping>,
}
