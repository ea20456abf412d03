//! The port through which a feature beside the engine holds back work that would spend too much.

use async_trait::async_trait;
use drover_config::Config;
use drover_domain::{Failure, Usd};
use drover_store::Store;

use crate::request::TurnRequest;

/// The engine asks before each turn, and whenever a turn's tool calls have all ended.
#[async_trait]
pub trait Budgets: Send + Sync {
    /// The budget that keeps this run from spending more, if any does.
    async fn reached(&self, spender: Spender<'_>) -> Result<Option<ReachedBudget>, Failure>;
}

#[derive(Clone, Copy)]
pub struct Spender<'a> {
    pub request: &'a TurnRequest,
    pub key: &'a drover_domain::SessionKey,
    pub config: &'a Config,
    pub store: &'a Store,
    /// What its turn has cost so far, which the store does not know yet.
    pub unrecorded: Usd,
}

#[derive(Debug, Clone)]
pub struct ReachedBudget {
    /// Its name in the store, and the ceilings that it has now and would get by an owner's leave.
    pub name: String,
    pub ceiling: Usd,
    pub raised: Usd,
    /// What has been reached.
    pub words: String,
    /// What going on would mean.
    pub offer: String,
    /// The key of the config that sets it.
    pub setting: &'static str,
}
