//! A request that Drover makes before a turn. After a restart the run makes the same again, and the
//! buttons of the first still count.

use drover_domain::{Approval, ApprovalId, Decision, Failure, ToolCall, TurnEvent, Verdict};
use drover_store::TurnRow;
use jiff::Timestamp;

use super::event_sink::EventSink;
use crate::clock::Pause;
use crate::order::Order;
use crate::services::Services;
use crate::stored_request::StoredRequest;

/// It is taken down when it is dropped, as when its turn is stopped.
pub struct PriorRequest<'a> {
    services: &'a Services,
    sink: &'a EventSink,
    id: ApprovalId,
    _pause: Pause,
}

/// What such a request asks.
pub struct Subject {
    /// The same run asks the same only if this is the same.
    pub identity: String,
    pub tool: ToolCall,
    pub description: String,
    /// The one way to say yes.
    pub yes: Decision,
    pub always: &'static str,
}

impl<'a> PriorRequest<'a> {
    /// `turn` is `None` for an order that is no turn.
    pub async fn open(
        services: &'a Services,
        order: &Order,
        turn: Option<TurnRow>,
        sink: &'a EventSink,
        subject: Subject,
    ) -> Result<Self, Failure> {
        let approval = approval(order, subject);
        let this =
            Self { services, sink, id: approval.id.clone(), _pause: sink.stop.clock.pause() };
        if !services.decisions.knows(&this.id) {
            let request = StoredRequest::Prior(Box::new(approval.clone()));
            if let Some(turn) = turn.filter(|_| order.request.waits_for_answers) {
                request.save(&services.store, turn).await?;
            }
            services.decisions.open(request);
        }
        sink.send(TurnEvent::ApprovalRequested(Box::new(approval))).await;
        Ok(this)
    }

    pub async fn verdict(&self) -> Verdict {
        self.services.decisions.verdict(self.id.clone()).await
    }

    /// Call it once the verdict has had its effect, so that a crash cannot lose that. If nobody has
    /// answered, this settles it.
    pub async fn close(self, verdict: Verdict) -> Result<(), Failure> {
        let _ = self.services.decisions.approvals.settle(&self.id, verdict.clone());
        self.services.store.close_request(&self.id).await?;
        self.sink.send(TurnEvent::ApprovalSettled { id: self.id.clone(), verdict }).await;
        Ok(())
    }
}

impl Drop for PriorRequest<'_> {
    fn drop(&mut self) {
        self.services.decisions.cancel(&self.id);
    }
}

fn approval(Order { request, route, .. }: &Order, subject: Subject) -> Approval {
    let now = Timestamp::now();
    Approval {
        id: ApprovalId::derived_from(&format!("{}\n{}", request.run_id, subject.identity)),
        run_id: Some(request.run_id.clone()),
        extendable: false,
        offers_sandbox: false,
        folder: None,
        session_key: Some(route.key.clone()),
        requested_by: Some(request.requester()),
        description: subject.description,
        choices: vec![subject.yes, Decision::Deny],
        tool: subject.tool,
        outside: Vec::new(),
        always: subject.always.to_owned(),
        labels: <_>::default(),
        created_at: now,
        expires_at: now + request.answer_timeout(),
    }
}
