//! Storing a request as a run. Its id is honoured only once.

use std::sync::Arc;

use drover_domain::Failure;
use drover_store::{Admission, NewTurn, TurnState};

use crate::locks::Role;
use crate::order::Order;
use crate::queued_run::QueuedRun;
use crate::request::TurnRequest;
use crate::routing::Route;
use crate::services::Services;

/// The error is the state of an earlier run with the same id.
pub type Admitted = Result<QueuedRun, TurnState>;

/// For a run that is to have a turn. A gateway stores its request too, for the next gateway.
pub async fn admit_turn(
    services: &Services,
    mut request: TurnRequest,
    route: Route,
) -> Result<Admitted, Failure> {
    let is_gateway = services.owner.role == Role::Gateway;
    request.waits_for_answers = is_gateway && request.is_worth_waiting(&services.snapshot().config);
    let stored = is_gateway.then(|| serde_json::to_string(&request).ok()).flatten();
    admit(services, request, route, stored).await
}

pub async fn admit(
    services: &Services,
    request: TurnRequest,
    route: Route,
    stored: Option<String>,
) -> Result<Admitted, Failure> {
    let turn = NewTurn {
        run_id: request.run_id.clone(),
        key: route.key.clone(),
        agent: route.agent.clone(),
        owner: services.owner.name.clone(),
        message: Arc::clone(&request.message),
        request: stored,
        reply_to: request.reply_to.clone(),
        first_run: request.first_run.clone(),
    };
    let session = services.store.session(&route.key).await?.map(|stored| stored.session);
    Ok(match services.store.admit(turn).await? {
        Admission::Admitted(row) => {
            let order = Order::new(request, route, services.snapshot(), session.as_ref());
            Ok(QueuedRun::new(order, row, session.as_ref()))
        }
        Admission::Duplicate(state) => Err(state),
    })
}
