//! The document that scripts and the web page read. Fields may be added; none may go.

use std::fmt;

use drover_domain::{HarnessId, Measurement};
use serde::Serialize;

use crate::repair::Repair;

#[derive(Debug, Serialize)]
pub struct Report {
    /// Whether no check failed. Warnings do not count.
    pub ok: bool,
    pub checks: Vec<Check>,
    pub harnesses: Vec<HarnessReport>,
}

#[derive(Debug, Serialize)]
pub struct Check {
    /// Its kind, and after a dot its subject. Several faults may share one.
    pub id: String,
    pub status: Status,
    pub message: String,
    /// A shell command. What stands in `<>` is for the user to fill in.
    pub fix: Option<String>,
    #[serde(skip)]
    pub(crate) repair: Option<Repair>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Warn,
    /// Something that the config asks for cannot work, or a stranger could get in.
    Fail,
}

#[derive(Debug, Serialize)]
pub struct HarnessReport {
    pub id: HarnessId,
    #[serde(flatten)]
    pub measured: Measurement,
    pub error: Option<String>,
}

impl Report {
    pub fn new(checks: Vec<Check>, harnesses: Vec<HarnessReport>) -> Self {
        Self { ok: checks.iter().all(|check| check.status != Status::Fail), checks, harnesses }
    }
}

impl Status {
    pub(crate) fn fail_if(is_grave: bool) -> Self {
        if is_grave { Self::Fail } else { Self::Warn }
    }

    pub fn of(self, id: impl Into<String>, message: impl Into<String>) -> Check {
        Check { id: id.into(), status: self, message: message.into(), fix: None, repair: None }
    }
}

impl Check {
    pub fn fix(self, command: impl Into<String>) -> Self {
        Self { fix: Some(command.into()), ..self }
    }

    pub(crate) fn repair(self, repair: Repair) -> Self {
        Self { repair: Some(repair), ..self.fix("drover doctor --fix") }
    }
}

/// `faults`, or if there are none, one check that says so.
pub(crate) fn or_ok(faults: Vec<Check>, id: &str, message: impl Into<String>) -> Vec<Check> {
    if faults.is_empty() { vec![Status::Ok.of(id, message)] } else { faults }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mark = match self.status {
            Status::Ok => '✓',
            Status::Warn => '!',
            Status::Fail => '✗',
        };
        write!(f, "{mark} {}: {}", self.id, self.message.replace('\n', "\n    "))?;
        self.fix.iter().try_for_each(|fix| write!(f, "\n    Fix: {fix}"))
    }
}
