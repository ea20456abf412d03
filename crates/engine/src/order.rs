use std::sync::Arc;

use drover_domain::{Session, SessionId};
use drover_hooks::Hook;
use serde_json::{Value, json};

use crate::change::Change;
use crate::clock::TimeLimit;
use crate::config_snapshot::ConfigSnapshot;
use crate::request::{Selector, TurnRequest};
use crate::routing::Route;

/// What an actor is to do in its session: send the request's message, or try a change.
pub struct Order {
    pub request: TurnRequest,
    pub route: Route,
    pub change: Option<Change>,
    /// The config as it was when the order was accepted.
    pub snapshot: Arc<ConfigSnapshot>,
    pub limit: Option<TimeLimit>,
    /// Whether its turn has begun under an earlier gateway.
    pub is_resumed: bool,
}

impl Order {
    pub fn new(
        request: TurnRequest,
        route: Route,
        snapshot: Arc<ConfigSnapshot>,
        session: Option<&Session>,
    ) -> Self {
        let limit = TimeLimit::of(&request, session.map(|it| &it.settings), &snapshot.config);
        Self { request, route, change: None, snapshot, limit, is_resumed: false }
    }

    /// An order that names its session, and has no message.
    pub fn without_message(route: Route, snapshot: Arc<ConfigSnapshot>) -> Self {
        Self::new(TurnRequest::new(Selector::of(&route.key), ""), route, snapshot, None)
    }

    /// A hook's event, with the context of this order.
    pub fn event(&self, own: Value) -> Value {
        drover_hooks::event(&self.route.agent, &self.route.key, Some(&self.request.context()), own)
    }

    pub fn observe_end_of(&self, session: &SessionId, is_reset: bool) {
        let reason = if is_reset { "reset" } else { "closed" };
        for hook in is_reset.then_some(Hook::BeforeReset).into_iter().chain([Hook::SessionEnd]) {
            self.observe(hook, || json!({ "sessionId": session, "reason": reason }));
        }
    }

    pub fn observe(&self, hook: Hook, own: impl Fn() -> Value) {
        self.snapshot.hooks.observe(hook, || self.event(own()));
    }
}
