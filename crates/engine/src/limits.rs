//! What follows a usage limit: the words for it, and the time at which a turn goes on.

use std::time::Duration;

use drover_domain::clock::local_time;
use drover_domain::{Failure, FailureKind, Outcome, RunId};
use jiff::Timestamp;

use crate::order::Order;
use crate::request::{Arrival, Cause, TurnRequest};
use crate::resumption::resumption;

const MAX_RESUMES: u8 = 3;
/// The provider's clock is not ours. Each further try in a row waits longer than the one before.
const FIRST_MARGIN: Duration = Duration::from_secs(2);
const FURTHER_MARGIN: Duration = Duration::from_mins(1);

const UNKNOWN_END: &str =
    "It is not known when that ends. Check your plan or credit, and send /continue to try again.";

/// Keeps a message that waited behind a usage limit from meeting it too.
#[derive(Clone, Copy)]
pub struct Hold {
    /// Without a time, it is held until the user sends or stops something.
    pub until: Option<Timestamp>,
}

impl Hold {
    pub fn after(outcome: &Outcome) -> Option<Self> {
        let failure = outcome.status.failure().filter(|it| it.kind == FailureKind::UsageLimit)?;
        Some(Self { until: failure.resets_at.map(|it| resume_time(it, 1)) })
    }
}

pub fn resume_time(resets_at: Timestamp, earlier_tries: u8) -> Timestamp {
    let margin = FIRST_MARGIN + FURTHER_MARGIN * earlier_tries.into();
    resets_at.max(Timestamp::now()).saturating_add(margin).unwrap_or(Timestamp::MAX)
}

/// The run that resumes this order's turn when its limit resets, if the config asks for that. A caller
/// that waits for its result is told instead, and so is the parent of a task.
pub fn automatic_resumption(order: &Order, failure: &Failure) -> Option<TurnRequest> {
    let request = &order.request;
    let tries = tries_in_a_row(request);
    let is_wanted = order.snapshot.config.agents.defaults.resume_after_limit
        && request.arrival != Arrival::Call
        && request.delegation.is_none();
    let resets_at = failure.resets_at.filter(|_| is_wanted && tries < MAX_RESUMES)?;
    let next = request.continuation(
        resumption_id(&request.run_id),
        &order.route.key,
        resumption(&request.message),
        Cause::LimitReset { tries: tries + 1 },
    );
    Some(TurnRequest { not_before: Some(resume_time(resets_at, tries)), ..next })
}

pub fn resumption_id(limited: &RunId) -> RunId {
    RunId::derived_from(&format!("limit:{limited}"))
}

fn tries_in_a_row(request: &TurnRequest) -> u8 {
    if let Some(Cause::LimitReset { tries }) = request.cause { tries } else { 0 }
}

/// Adds the time and the next step to the agent's words. Only a gateway `can_wait` for that time.
pub fn explain(
    failure: &mut Failure,
    request: &TurnRequest,
    resumes_at: Option<Timestamp>,
    can_wait: bool,
) {
    let next = match (failure.resets_at.map(local_time), resumes_at) {
        (Some(time), Some(_)) => {
            format!("It resets at {time}, and the turn will go on then. /stop cancels that.")
        }
        (Some(time), None) if can_wait && tries_in_a_row(request) >= MAX_RESUMES => format!(
            "It resets at {time}. The turn has been resumed {MAX_RESUMES} times in a row, and now \
             waits for you. /continue --at-reset resumes it then."
        ),
        (Some(time), None) if can_wait => {
            format!("It resets at {time}. /continue --at-reset resumes the turn then.")
        }
        (Some(time), None) => format!("It resets at {time}. Send /continue after that."),
        (None, _) => UNKNOWN_END.to_owned(),
    };
    failure.message = format!("{}\n{next}", failure.message);
}

/// Tells of the `count` messages that wait behind the limit.
pub fn explain_hold(failure: &mut Failure, count: usize) {
    let held = match count {
        0 => return,
        1 => "One message is held meanwhile, and /stop hands it back.".to_owned(),
        _ => format!("{count} messages are held meanwhile, and /stop hands them back."),
    };
    failure.message = format!("{}\n{held}", failure.message);
}
