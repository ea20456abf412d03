//! `doctor.run`: the document of `drover doctor --json`, as the gateway sees things.

use drover_doctor::{Check, HarnessReport, Report, Status};
use drover_protocol::{CheckRow, CheckStatus, DoctorRunParams, DoctorRunResponse, HarnessRow};

use super::{Call, Handled, Reply};

pub async fn run(
    call: Call,
    DoctorRunParams { probe, leaving }: DoctorRunParams,
) -> Handled<DoctorRunResponse> {
    let services = call.state.services().clone();
    if leaving == Some(true) {
        call.state.refresh();
        return Ok(Reply::spawned(async move { Ok(response(services.examine_leaving().await?)) }));
    }
    Ok(Reply::later(async move { Ok(response(services.examine(probe.unwrap_or_default()).await)) }))
}

fn response(Report { ok, checks, harnesses }: Report) -> DoctorRunResponse {
    let check = |Check { id, status, message, fix, .. }| {
        let status = match status {
            Status::Ok => CheckStatus::Ok,
            Status::Warn => CheckStatus::Warn,
            Status::Fail => CheckStatus::Fail,
        };
        CheckRow { id, status, message, fix }
    };
    let harness = |HarnessReport { id, measured, error }| HarnessRow { id, measured, error };
    DoctorRunResponse {
        ok,
        checks: checks.into_iter().map(check).collect(),
        harnesses: harnesses.into_iter().map(harness).collect(),
    }
}
