use std::sync::Arc;

use drover_delegation::Delegator;
use drover_delivery::{AccountStatuses, OutboxSender};
use drover_engine::Engine;
use drover_jobs::Runner;
use drover_shipping::Shipping;

use crate::logins::Logins;

/// What commands act on.
#[derive(Clone)]
pub struct CommandServices {
    pub engine: Engine,
    pub delegator: Arc<Delegator>,
    pub outbox: OutboxSender,
    /// Empty unless this process listens to the channels.
    pub accounts: AccountStatuses,
    pub logins: Logins,
    pub shipping: Shipping,
    pub runner: Runner,
}
