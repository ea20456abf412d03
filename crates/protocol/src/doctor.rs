//! `doctor.run`: the document of `drover doctor --json`, as the gateway sees things.

use drover_domain::{HarnessId, Measurement};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DoctorRunParams {
    /// Starts each installed harness, which takes seconds. Without it, no harness is listed.
    pub probe: Option<bool>,
    /// Checks what would stop work with nobody there, and sends the owner a test message.
    pub leaving: Option<bool>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DoctorRunResponse {
    /// Whether no check failed. Warnings do not count.
    pub ok: bool,
    pub checks: Vec<CheckRow>,
    pub harnesses: Vec<HarnessRow>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CheckRow {
    /// The check's kind, and after a dot its subject.
    pub id: String,
    pub status: CheckStatus,
    pub message: String,
    /// A shell command that mends the fault.
    pub fix: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CheckStatus {
    Ok,
    Warn,
    Fail,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HarnessRow {
    pub id: HarnessId,
    #[serde(flatten)]
    pub measured: Measurement,
    pub error: Option<String>,
}
