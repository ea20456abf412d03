//! What a running turn spends.

use drover_domain::{Status, UsageWindow};

use super::ActiveTurn;
use crate::cost;
use crate::turn::budget::used_up;

impl ActiveTurn<'_> {
    /// Ends a turn that has reached a budget. Call it between tool calls, where that cuts none short.
    pub(super) async fn check_budget(&mut self) {
        let (order, history) = (self.order, &self.dispatched.history);
        let config = &self.services.snapshot().config;
        // Neither a task nor a one-shot session can be resumed, so a budget holds only their start.
        let can_pause =
            order.request.delegation.is_none() && !self.dispatched.session.settings.oneshot;
        if !can_pause || !(config.budgets.limit_money() || order.request.job.is_some()) {
            return;
        }
        let so_far = cost::settle(config, &mut self.session(), history.meter.tokens, true);
        match self.services.reached_budget(order, so_far.unwrap_or_default()).await {
            Ok(None) => {}
            Ok(Some(budget)) => self.stop(Status::Failed(used_up(&budget, "Send /continue"))),
            Err(failure) => self.stop(Status::Failed(failure)),
        }
    }

    pub(super) async fn save_windows(&mut self, windows: Vec<UsageWindow>) {
        let harness = self.dispatched.session.harness.clone();
        if let Err(error) = self.services.store.save_windows(harness, windows).await {
            tracing::warn!(%error, "a subscription's windows were not stored");
        }
    }
}
