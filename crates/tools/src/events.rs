use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use drover_domain::{Decision, Demand, Signal, Ticket, ToolCall, TurnEvent};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use crate::ToolError;

/// Whoever is ahead of the engine by this much waits for it.
const BACKLOG: usize = 64;
static NEXT_TICKET: AtomicU64 = AtomicU64::new(Ticket::FIRST_OF_OUR_TOOLS);

/// Carries the events and permission requests of a turn's tools to the engine, and its answers back.
#[derive(Clone)]
pub struct ToolEvents {
    signals: mpsc::Sender<Signal>,
    open: Arc<Mutex<HashMap<Ticket, oneshot::Sender<Decision>>>>,
}

struct Asking<'a>(&'a ToolEvents, Ticket);

impl ToolEvents {
    pub fn new() -> (Self, mpsc::Receiver<Signal>) {
        let (signals, receiver) = mpsc::channel(BACKLOG);
        (Self { signals, open: Arc::default() }, receiver)
    }

    pub async fn signal(&self, signal: Signal) {
        let _ = self.signals.send(signal).await;
    }

    pub async fn event(&self, event: TurnEvent) {
        self.signal(Signal::Event(event)).await;
    }

    pub(crate) async fn ask(
        &self,
        call: &ToolCall,
        demand: Option<Demand>,
    ) -> Result<(), ToolError> {
        let call = Box::new(call.clone());
        self.await_permission(|ticket| match demand {
            Some(demand) => Signal::Demand(ticket, call, demand),
            None => Signal::Permission(ticket, call),
        })
        .await
    }

    pub(crate) async fn await_permission(
        &self,
        request: impl FnOnce(Ticket) -> Signal,
    ) -> Result<(), ToolError> {
        let ticket = Ticket(NEXT_TICKET.fetch_add(1, Ordering::Relaxed));
        let (sender, decision) = oneshot::channel();
        let _asking = Asking(self, ticket);
        self.open.lock().insert(ticket, sender);
        self.signal(request(ticket)).await;
        match decision.await {
            Ok(Decision::AllowOnce | Decision::AllowAlways) => Ok(()),
            _ => Err("Permission was denied, so nothing was done. Do not try to reach the same end another way.".into()),
        }
    }

    /// Returns whether the ticket is an open one of ours.
    pub fn answer(&self, ticket: Ticket, decision: Decision) -> bool {
        self.open.lock().remove(&ticket).map(|asker| asker.send(decision)).is_some()
    }

    pub fn deny_all(&self) {
        self.open.lock().clear();
    }
}

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        let Self(tool_events, ticket) = self;
        if tool_events.open.lock().remove(ticket).is_some() {
            // If there is no room for this, the turn's end withdraws it.
            let _ = tool_events.signals.try_send(Signal::Withdrawn(*ticket));
        }
    }
}
