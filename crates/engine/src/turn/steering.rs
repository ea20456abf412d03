//! Messages that want to join a running turn. Each either does, or goes back to the queue.

use std::sync::Arc;

use drover_domain::{
    FailureKind, Notice, QueueMode, Returned, SessionRow, Status, StopReason, ToolCall, TurnEvent,
};
use drover_store::Store;
use tokio::sync::mpsc;

use crate::queued_run::QueuedRun;
use crate::request::TurnRequest;
use crate::runs::Runs;

/// Further ones take their place in the queue at once.
const MAX_WAITING: usize = 20;

pub struct Steering {
    store: Store,
    runs: Arc<Runs>,
    waiting: mpsc::Receiver<QueuedRun>,
    /// The way back to the actor, for a message that needs a turn of its own.
    refused: mpsc::UnboundedSender<QueuedRun>,
    /// Sent to the agent, which has not yet said whether it took it.
    offered: Option<QueuedRun>,
    /// Those that the agent took, and may not have read yet. It holds one back until a tool has ended
    /// or the model is called again, and drops it if the turn is stopped first.
    unread: Vec<Returned>,
    /// The first tool call that began after the last of them. Its end shows that the model went on.
    next_tool: Option<String>,
}

impl Steering {
    pub fn new(
        store: Store,
        runs: Arc<Runs>,
        refused: mpsc::UnboundedSender<QueuedRun>,
    ) -> (mpsc::Sender<QueuedRun>, Self) {
        let (sender, waiting) = mpsc::channel(MAX_WAITING);
        (
            sender,
            Self {
                store,
                runs,
                waiting,
                refused,
                offered: None,
                unread: Vec::new(),
                next_tool: None,
            },
        )
    }

    /// `None` while an offer is open. Cancel-safe.
    pub async fn next(&mut self) -> Option<QueuedRun> {
        if self.offered.is_some() { None } else { self.waiting.recv().await }
    }

    /// Makes the message the [`offered`](Self::offered) one, once it is on record that the agent may have
    /// seen it. `session` is `None` when the agent cannot be steered.
    pub async fn offer(&mut self, message: QueuedRun, session: Option<SessionRow>) {
        if session.is_none()
            || message.run.cancel.is_cancelled()
            || self.store.mark_offered(message.run.row, session).await.is_err()
        {
            self.queue_instead(message);
        } else {
            self.offered = Some(message);
        }
    }

    /// The message of which the agent has yet to say whether it took it.
    pub fn offered(&self) -> Option<&TurnRequest> {
        self.offered.as_ref().map(|it| &it.order.request)
    }

    /// Goes on where an earlier gateway has left off. The agent may not have read those that `joined`.
    pub fn take_over(&mut self, offered: Option<QueuedRun>, joined: Vec<Returned>) {
        self.offered = offered;
        self.unread = joined;
    }

    /// Leaves an open offer to the next gateway.
    pub fn leave(&mut self) {
        self.offered = None;
    }

    /// Gives the actor a run that this turn has brought about.
    pub fn hand_on(&self, run: QueuedRun) {
        let _ = self.refused.send(run);
    }

    pub async fn answered(&mut self, taken: bool) {
        let Some(message) = self.offered.take() else { return };
        if taken {
            self.runs.end(&message.run, Status::Completed { reason: StopReason::Steered }).await;
            let request = message.order.request;
            if request.author().is_some() {
                self.unread.push(Returned {
                    run_id: request.run_id.clone(),
                    text: Arc::clone(&request.message),
                });
                self.next_tool = None;
            }
            return;
        }
        // Should this fail, a crash reports the message as interrupted, which is the safe side.
        let _ = self.store.mark_offered(message.run.row, None).await;
        self.queue_instead(message);
    }

    pub fn see_tool(&mut self, call: &ToolCall, is_new: bool) {
        if is_new && !self.unread.is_empty() {
            self.next_tool.get_or_insert_with(|| call.id.clone());
        }
        if !call.status.is_open() && self.next_tool.as_ref() == Some(&call.id) {
            self.unread.clear();
        }
    }

    pub fn take_unread(&mut self) -> Vec<Returned> {
        std::mem::take(&mut self.unread)
    }

    pub async fn finish(mut self) {
        if let Some(message) = self.offered.take() {
            let text = "The turn ended before the agent said whether it took this message. It was not sent again.";
            self.runs
                .end(&message.run, Status::Failed(FailureKind::Interrupted.because(text)))
                .await;
        }
        self.waiting.close();
        while let Some(message) = self.waiting.recv().await {
            self.queue_instead(message);
        }
    }

    fn queue_instead(&self, mut message: QueuedRun) {
        if let Some(policy) = &mut message.policy {
            policy.mode = QueueMode::Followup;
        }
        let notice = Notice::info("The agent cannot take this in mid-turn, so it is queued.");
        message.run.log.append(TurnEvent::Notice(notice));
        let _ = self.refused.send(message);
    }
}
