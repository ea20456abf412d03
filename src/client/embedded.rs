//! A run in this process, with all that comes of it: its tasks, and the turns that their ends begin.

use std::collections::VecDeque;
use std::sync::Arc;

use drover_app::App;
use drover_delegation::Delegator;
use drover_domain::{
    Answers, Decider, Failure, Outcome, RunId, Sender, SessionKey, Severity, Status, StopReason,
    TurnEvent,
};
use drover_engine::{Engine, NewRuns, Reviewer, Submission, Subscription, TurnRequest};
use drover_gateway::DeliveryTarget;
use drover_protocol::{Acceptance, DeliveryStatus, RunResult, Transport};
use drover_service::Dispatcher;
use tokio::sync::mpsc;

use super::{Invocation, Purpose, RunReport};
use crate::signals::Signals;
use crate::terminal::Reply;

const BACKLOG: usize = 64;

pub struct Embedded {
    app: App,
    new_runs: NewRuns,
    _reviewer: Option<Reviewer>,
}

impl Embedded {
    /// With `can_ask`, the children's requests are put to the terminal too.
    pub fn new(app: App, can_ask: bool) -> Self {
        app.dispatcher.services().delegator.keep_tasks();
        let reviewer = can_ask.then(|| app.engine.decisions().reviewer());
        Self { new_runs: app.engine.new_runs(), _reviewer: reviewer, app }
    }

    pub fn engine(&self) -> &Engine {
        &self.app.engine
    }

    pub fn dispatcher(&self) -> &Dispatcher {
        &self.app.dispatcher
    }

    fn delegator(&self) -> &Arc<Delegator> {
        &self.app.dispatcher.services().delegator
    }

    pub async fn run(
        &mut self,
        invocation: &mut Invocation,
        purpose: Purpose,
    ) -> Result<RunReport, Failure> {
        let mut idle_output = self.engine().idle_output();
        let mut request = drover_gateway::turn_request(std::mem::take(&mut invocation.params));
        let target = self.delivery_target(invocation, &mut request).await?;
        let (first, later) = match self.app.dispatcher.receive(request, Sender::owner()).await? {
            Submission::Accepted(events) => self.follow(events, invocation).await?,
            Submission::Finished(outcome) => {
                invocation.view.repeats(&invocation.id, Some(&outcome.session_key));
                invocation.view.complete(&outcome.reply);
                (outcome, Vec::new())
            }
            Submission::InFlight(route) => {
                return Ok(RunReport::InFlight(Acceptance::in_flight(
                    invocation.id.clone(),
                    route.key,
                    route.agent,
                )));
            }
        };
        let mut last_words = Vec::new();
        if purpose == Purpose::OneRun {
            self.engine().shutdown(async {}).await;
            last_words.extend(std::iter::from_fn(|| idle_output.try_recv().ok()).map(|it| it.text));
            for text in &last_words {
                invocation.view.paragraph(text);
            }
        }
        let outcome = later.iter().fold(Outcome::clone(&first), |sum, next| sum.followed_by(next));
        let mut result = RunResult::new(&outcome, &last_words, Transport::Embedded);
        for turn in [&first].into_iter().chain(&later) {
            let status = self.deliver(invocation, target.as_ref(), &turn.run_id).await;
            result.delivery_status =
                result.delivery_status.filter(|it| it.problem().is_some()).or(status);
        }
        Ok(RunReport::Embedded(Box::new(result), outcome.status.failure().cloned()))
    }

    /// Sends the reply of a run that has ended elsewhere, if the invocation asks for that.
    pub async fn deliver_stored(
        &self,
        invocation: &Invocation,
    ) -> Result<Option<DeliveryStatus>, Failure> {
        let mut request = drover_gateway::turn_request(invocation.params.clone());
        let target = self.delivery_target(invocation, &mut request).await?;
        Ok(self.deliver(invocation, target.as_ref(), &invocation.id).await)
    }

    pub async fn shutdown(self) {
        drop(self.new_runs);
        self.app.shutdown().await;
    }

    async fn delivery_target(
        &self,
        invocation: &Invocation,
        request: &mut TurnRequest,
    ) -> Result<Option<DeliveryTarget>, Failure> {
        let Some(destination) = &invocation.destination else { return Ok(None) };
        DeliveryTarget::find(destination, self.engine(), request).await.map(Some)
    }

    async fn deliver(
        &self,
        invocation: &Invocation,
        target: Option<&DeliveryTarget>,
        run: &RunId,
    ) -> Option<DeliveryStatus> {
        let stopped = "It was stopped by a signal. `drover deliveries` shows how far it got.";
        // The first signal is the one that cancelled the turn, if any did.
        let signals = 1 + usize::from(invocation.signals.exit_status().is_some());
        tokio::select! {
            biased;
            status = target?.for_run(run.clone()).status(self.app.dispatcher.services()) => Some(status),
            () = invocation.signals.count(signals) => Some(DeliveryStatus::failed(0, stopped.to_owned())),
        }
    }

    /// Returns the outcome of `first`, and those of its session's later turns.
    async fn follow(
        &mut self,
        first: Subscription,
        Invocation { view, signals, .. }: &mut Invocation,
    ) -> Result<(Arc<Outcome>, Vec<Arc<Outcome>>), Failure> {
        let delegator = Arc::clone(self.delegator());
        let first_run = Arc::clone(first.run());
        let key = first_run.key();
        // Signals get a task of their own, since this thread may be blocked writing.
        let stopper =
            tokio::spawn(stop_on_a_signal(Arc::clone(&delegator), key.clone(), signals.clone()));
        let mut own = VecDeque::from([first]);
        let mut outcomes = Vec::new();
        let (forward, mut from_children) = mpsc::channel(BACKLOG);
        let mut quiet = std::pin::pin!(delegator.quiet());
        view.begin(first_run.is_verbose());
        loop {
            let is_between_turns = own.is_empty();
            tokio::select! {
                biased;
                Some(events) = self.new_runs.recv() => match events.run() {
                    run if run.id() == first_run.id() => {}
                    run if run.key() == key && !run.request().is_exchange() => own.push_back(events),
                    _ => drop(tokio::spawn(follow_child(events, forward.clone()))),
                },
                Some(event) = from_children.recv() => view.show(event),
                Some(logged) = async { Some(own.front_mut()?.next().await) } => match logged {
                    Some(logged) => view.event(Arc::unwrap_or_clone(logged.event)),
                    None => if let Some(events) = own.pop_front() {
                        view.complete(&outcomes.push_mut(events.outcome().await).reply);
                        view.begin(false);
                    },
                },
                reply = view.attend() => settle(delegator.engine(), reply),
                result = &mut quiet, if is_between_turns => break result?,
            }
        }
        let mut later: Vec<_> = outcomes.into_iter().skip(1).collect();
        later.retain(|it| it.status != Status::Completed { reason: StopReason::Steered });
        if signals.exit_status().is_none() {
            stopper.abort();
        } else if stopper.await.is_ok_and(|tasks| tasks > 0) {
            let agent = first_run.agent().clone();
            later.push(Arc::new(Outcome::bare(
                first_run.id().clone(),
                key.clone(),
                agent,
                Status::Cancelled,
            )));
        }
        Ok((first_run.ended().await, later))
    }
}

/// Returns how many tasks that has cancelled.
async fn stop_on_a_signal(delegator: Arc<Delegator>, key: SessionKey, signals: Signals) -> usize {
    signals.first().await;
    let stopped =
        delegator.stop(&key).await.inspect_err(|failure| crate::output::error(&failure.message));
    delegator.engine().cancel(&delegator.engine().runs_in(None));
    stopped.map_or(0, |it| it.tasks)
}

/// Of another session's turn, a person sees only its steps, its warnings and what it asks.
async fn follow_child(mut events: Subscription, forward: mpsc::Sender<TurnEvent>) {
    while let Some(logged) = events.next().await {
        let run = events.run();
        let mut event = Arc::unwrap_or_clone(logged.event);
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

/// If something else has settled the request first, its event says so.
fn settle(engine: &Engine, reply: Reply) {
    let name = "the terminal".to_owned();
    let _ = match reply {
        Reply::Decision(id, choice) => engine.decisions().approvals.settle(&id, choice.by(name)),
        Reply::Answers(id, chosen) => engine
            .decisions()
            .questions
            .settle(&id, Answers { chosen, by: Decider::Person { name } }),
    };
}
