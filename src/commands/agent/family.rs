//! A run in this process with all that comes of it: its tasks, and the turns that their ends begin.

use std::collections::VecDeque;
use std::sync::Arc;

use drover_chat::Chat;
use drover_domain::{
    Answers, Decider, Failure, Outcome, SessionKey, Severity, Status, TurnEvent, Verdict,
};
use drover_engine::{Engine, Reviewer, Run};
use tokio::sync::mpsc;

use super::view::View;
use crate::signals::Signals;
use crate::terminal::Reply;

const BACKLOG: usize = 64;

pub struct Family {
    engine: Engine,
    adopted: mpsc::UnboundedReceiver<Run>,
    _reviewer: Option<Reviewer>,
}

impl Family {
    /// With `can_ask`, the children's requests are put to the terminal too.
    pub fn of(chat: &Chat, can_ask: bool) -> Self {
        let ((sender, adopted), engine) = (mpsc::unbounded_channel(), chat.engine().clone());
        chat.adopt_with(move |run| drop(sender.send(run)));
        chat.keep_tasks();
        Self { _reviewer: can_ask.then(|| engine.decisions().reviewer()), engine, adopted }
    }

    /// Returns the outcome of `first`, and those of its session's later turns.
    pub async fn follow(
        &mut self,
        first: Run,
        view: &mut View,
        signals: &Signals,
    ) -> Result<(Arc<Outcome>, Vec<Arc<Outcome>>), Failure> {
        let (engine, key, first_end) = (self.engine.clone(), first.key().clone(), first.ended());
        // A task of its own, since this thread may be blocked writing.
        let stopper = tokio::spawn(stop_on_a_signal(engine.clone(), key.clone(), signals.clone()));
        let (mut own, mut outcomes, (forward, mut overheard)) =
            (VecDeque::from([first]), Vec::new(), mpsc::channel(BACKLOG));
        let mut quiet = std::pin::pin!(engine.quiet());
        view.begin(own.front().is_some_and(Run::is_verbose));
        loop {
            let is_between_turns = own.is_empty();
            tokio::select! {
                biased;
                Some(run) = self.adopted.recv() => {
                    if *run.key() == key && !run.request().is_exchange() {
                        own.push_back(run);
                    } else {
                        tokio::spawn(overhear(run, forward.clone()));
                    }
                }
                Some(event) = overheard.recv() => view.overhear(event),
                Some(event) = async { Some(own.front_mut()?.next_event().await) } => match event {
                    Some(event) => view.event(event),
                    None => if let Some(run) = own.pop_front() {
                        view.complete(&outcomes.push_mut(run.outcome().await).reply);
                        view.begin(false);
                    },
                },
                reply = view.attend() => settle(&engine, reply),
                result = &mut quiet, if is_between_turns => break result?,
            }
        }
        let mut later: Vec<_> = outcomes.into_iter().skip(1).collect();
        let first = first_end.await;
        if signals.exit_status().is_none() {
            stopper.abort();
        } else if stopper.await.is_ok_and(|tasks| tasks > 0) {
            later.push(Arc::new(Outcome::bare(
                first.run_id.clone(),
                key,
                first.agent_id.clone(),
                Status::Cancelled,
            )));
        }
        Ok((first, later))
    }
}

/// Returns how many tasks that has cancelled.
async fn stop_on_a_signal(engine: Engine, key: SessionKey, signals: Signals) -> usize {
    signals.first().await;
    let stopped =
        engine.stop(&key).await.inspect_err(|failure| crate::output::error(&failure.message));
    engine.cancel(&engine.runs_in(None));
    stopped.map_or(0, |(_, tasks)| tasks)
}

/// Of another session's turn, a person sees only its steps, its warnings and what it asks.
async fn overhear(mut run: Run, forward: mpsc::Sender<TurnEvent>) {
    while let Some(mut event) = run.next_event().await {
        match &mut event {
            TurnEvent::Tool(call) => call.id = format!("{}/{}", run.id(), call.id),
            TurnEvent::Notice(notice) if notice.severity == Severity::Warning => {
                notice.text = format!("{}: {}", run.agent(), notice.text);
            }
            TurnEvent::ApprovalRequested(approval) => {
                approval.tool.title = format!("{}: {}", run.agent(), approval.tool.title);
            }
            TurnEvent::ApprovalSettled { .. }
            | TurnEvent::QuestionAsked(_)
            | TurnEvent::QuestionSettled { .. } => {}
            _ => continue,
        }
        let _ = forward.send(event).await;
    }
}

/// If something else settled it first, its event says so.
fn settle(engine: &Engine, reply: Reply) {
    let (by, decisions) = (Decider::Person { name: "the terminal".to_owned() }, engine.decisions());
    let _ = match reply {
        Reply::Decision(id, decision) => decisions.approvals.settle(&id, Verdict { decision, by }),
        Reply::Answers(id, chosen) => decisions.questions.settle(&id, Answers { chosen, by }),
    };
}
