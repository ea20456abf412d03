//! Says how a run ended: in words on stderr, and as the one JSON document.

use drover_domain::{Failure, FileChanges};
use drover_protocol::{Acceptance, DeliveryStatus, ErrorEnvelope, GatewayResult, RunResult};
use serde::Serialize;

use super::view::View;
use crate::output::{self, Format};

pub enum Ending {
    Embedded(Box<RunResult>, Option<Failure>),
    Gateway(Box<GatewayResult>, Option<Failure>),
    InFlight(Acceptance),
}

impl Ending {
    pub fn result(&self) -> Option<&RunResult> {
        match self {
            Self::Embedded(result, _) => Some(result),
            Self::Gateway(answer, _) => Some(&answer.result),
            Self::InFlight(_) => None,
        }
    }
}

#[derive(Serialize)]
#[serde(tag = "origin", rename = "gateway")]
struct FromGateway<'a> {
    #[serde(flatten)]
    result: &'a GatewayResult,
}

/// Returns whether all that was asked for happened.
pub fn report(ending: &Ending, view: View, format: Format) -> Result<bool, Failure> {
    view.finish()?;
    let (result, failure) = match ending {
        Ending::Embedded(result, failure) => (&**result, failure),
        Ending::Gateway(answer, failure) => (&answer.result, failure),
        Ending::InFlight(run) => {
            let id = run.run_id.as_ref().map(ToString::to_string).unwrap_or_default();
            output::note(&format!("The run {id} is still in flight, so it was not started again."));
            return format.document(run).map(|()| false);
        }
    };
    let succeeded = in_words(result, failure.as_ref());
    match (ending, failure) {
        (Ending::Gateway(result, _), Some(failure)) => {
            format.document(&ErrorEnvelope::new(failure, FromGateway { result }))
        }
        (Ending::Gateway(answer, _), None) => format.document(answer),
        (_, Some(failure)) => format.document(&ErrorEnvelope::new(failure, result)),
        (_, None) => format.document(result),
    }
    .map(|()| succeeded)
}

fn in_words(result: &RunResult, failure: Option<&Failure>) -> bool {
    let problem = failure.map(|it| it.message.as_str()).or(result.problem());
    match (problem, result.meta.stop_reason.as_str()) {
        (Some(problem), _) => output::error(problem),
        (None, "length") => output::warn("The reply was cut off at the model's limit."),
        (None, "refusal") => output::warn("The model refused to go on."),
        (None, "denied") => output::note("The agent stopped after the denial."),
        (None, "yielded") => {
            output::note("The agent is waiting for its tasks; `drover tasks` lists them.");
        }
        _ if result.texts().all(|text| text.trim().is_empty()) => {
            output::note("The agent finished the turn with no reply.");
        }
        _ => {}
    }
    match &result.meta.changes {
        Some(changes @ FileChanges::Counted { .. }) => output::note(&changes.to_string()),
        Some(unknown) => output::warn(&unknown.to_string()),
        None => {}
    }
    let undelivered = result.delivery_status.as_ref().and_then(DeliveryStatus::problem);
    if let Some(problem) = &undelivered {
        output::error(&format!("The reply {problem}"));
    }
    problem.is_none() && undelivered.is_none()
}
