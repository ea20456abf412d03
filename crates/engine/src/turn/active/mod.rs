//! From the prompt to the turn's end: events out, permission requests settled, progress saved.

mod permissions;
mod settings;
mod silence;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use drover_domain::{
    ApprovalId, Decision, Entry, FailureKind, Notice, PermissionProfile, Prompt, Session,
    SessionRow, Signal, Status, StopReason, Ticket, ToolCall, TurnContext, TurnEnd, TurnEvent,
    Usage, Verdict,
};
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, sleep_until};

use super::checkpoint::Checkpoint;
use super::event_sink::EventSink;
use super::recorder::Recorder;
use super::steering::Steering;
use crate::job::Job;
use crate::live_session::LiveSession;
use crate::plan::Lineage;
use crate::policy::Grant;
use crate::queued_run::QueuedRun;
use crate::request::Arrival;
use crate::run::Run;
use crate::services::Services;

/// Real agents confirm a cancel within a tenth of this.
const CANCEL_GRACE: Duration = Duration::from_secs(3);
/// What a crash can cost of a running turn's transcript.
const SAVE_INTERVAL: Duration = Duration::from_secs(1);
const MAX_REPLY_BYTES: usize = 64 << 20;

/// A turn whose dispatch is committed. The prompt is the next thing to happen.
pub struct Dispatched {
    pub session: Session,
    pub row: SessionRow,
    pub lineage: Lineage,
    pub permissions: PermissionProfile,
    pub checkpoint: Checkpoint,
}

pub struct TurnResult {
    pub status: Status,
    /// Whether the worker can take another turn.
    pub is_worker_usable: bool,
    pub recorder: Recorder,
    pub usage: Usage,
    pub session: Session,
    pub checkpoint: Checkpoint,
}

pub struct ActiveTurn<'a> {
    services: &'a Services,
    job: &'a Job,
    run: &'a Run,
    steering: &'a mut Steering,
    sink: &'a EventSink,
    live: &'a mut LiveSession,
    dispatched: Dispatched,
    recorder: Recorder,
    usage: Usage,
    /// Each with what an "always" would grant.
    asked: HashMap<Ticket, (ApprovalId, Box<ToolCall>, Option<Grant>)>,
    answers: FuturesUnordered<BoxFuture<'static, (Ticket, Verdict)>>,
    /// Each ends when its question is settled.
    questions: FuturesUnordered<BoxFuture<'static, ()>>,
    denied: bool,
    /// The agent's, when it was last looked at.
    mode: Option<String>,
    silence_due: Option<Instant>,
    /// Whether the worker must end with the turn, however that goes.
    is_worker_unfit: bool,
    /// Why the turn is being stopped, and when the agent's time to comply is up.
    stopping: Option<(Status, Instant)>,
}

impl<'a> ActiveTurn<'a> {
    pub async fn run(
        services: &'a Services,
        job: &'a Job,
        run: &'a Run,
        steering: &'a mut Steering,
        sink: &'a EventSink,
        live: &'a mut LiveSession,
        dispatched: Dispatched,
    ) -> TurnResult {
        let mut this = Self {
            services,
            job,
            run,
            steering,
            sink,
            live,
            mode: dispatched.session.options.last_mode.clone(),
            dispatched,
            recorder: Recorder::default(),
            usage: Usage::default(),
            asked: HashMap::new(),
            answers: FuturesUnordered::new(),
            questions: FuturesUnordered::new(),
            denied: false,
            silence_due: None,
            is_worker_unfit: false,
            stopping: None,
        };
        sink.notices().iter().for_each(|notice| this.recorder.notice(notice));
        let request = &job.request;
        let prefaced =
            this.dispatched.checkpoint.begun().and_then(|it| it.preface(&request.message));
        let prompt = Prompt {
            text: prefaced.unwrap_or_else(|| Arc::clone(&request.message)),
            files: request.attachments.clone(),
            turn: TurnContext {
                announces_effects: this.dispatched.checkpoint.is_due(),
                ..request.context()
            },
            is_unrepeatable: request.arrival == Arrival::Task,
        };
        let (status, usable) = this.follow(&prompt).await;
        this.is_worker_unfit |= !usable;
        this.follow_mode().await;
        this.withdraw(|_| true);
        while let Some((ticket, verdict)) = this.answers.next().await {
            this.answered(ticket, verdict).await;
        }
        let session = this.session();
        let status = this.stopping.map_or(status, |(status, _)| status);
        TurnResult {
            status,
            is_worker_usable: !this.is_worker_unfit,
            recorder: this.recorder,
            usage: this.usage,
            session,
            checkpoint: this.dispatched.checkpoint,
        }
    }

    async fn follow(&mut self, prompt: &Prompt) -> (Status, bool) {
        let switch = &self.run.profile;
        switch.in_force.send_replace(Some(self.dispatched.permissions));
        let mut profiles = switch.wanted.subscribe();
        let wanted = *profiles.borrow_and_update();
        if let Some(profile) = wanted {
            self.follow_profile(profile);
        }
        if self.stopping.is_some() {
            return (Status::Cancelled, false);
        } else if let Err(failure) = self.live.worker.prompt(prompt) {
            return (Status::Failed(failure), false);
        }
        self.heard();
        let mut stopped = std::pin::pin!(self.sink.stop.wait());
        let mut save = tokio::time::interval_at(Instant::now() + SAVE_INTERVAL, SAVE_INTERVAL);
        save.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            let deadline = self.stopping.as_ref().map(|(_, until)| *until);
            tokio::select! {
                biased;
                why = &mut stopped, if deadline.is_none() => self.stop(why.status("the agent was working")),
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {
                    return (Status::Cancelled, false);
                }
                Ok(()) = profiles.changed() => {
                    let wanted = *profiles.borrow_and_update();
                    if let Some(profile) = wanted {
                        self.follow_profile(profile);
                    }
                }
                Some((ticket, verdict)) = self.answers.next() => {
                    self.answered(ticket, verdict).await;
                    self.heard();
                }
                Some(()) = self.questions.next() => self.heard(),
                _ = save.tick(), if !self.recorder.unsaved().is_empty() => self.save_progress().await,
                () = self.run.save.notified() => self.save_progress().await,
                Some(message) = self.steering.next(), if deadline.is_none() => self.steer(message).await,
                signal = self.live.worker.next() => if let Some(end) = self.signal(signal.bounded()).await {
                    return end;
                },
                () = sleep_until(self.silence_due.unwrap_or_else(Instant::now)), if self.silence_due.is_some() => self.silent().await,
            }
        }
    }

    /// At the turn's end, returns its status and whether the worker can take another.
    async fn signal(&mut self, signal: Signal) -> Option<(Status, bool)> {
        match signal {
            Signal::Steered(taken) => self.steered(taken).await,
            Signal::Event(event) => self.event(event).await,
            Signal::Permission(ticket, call) => self.requested(ticket, call).await,
            Signal::Demand(ticket, call, demand) => self.demanded(ticket, call, demand).await,
            Signal::Effect(ticket) => self.before_effect(ticket).await,
            Signal::Withdrawn(ticket) => self.withdraw(|open| open == ticket),
            Signal::Ended(end) => {
                return Some((end.map_or_else(Status::Failed, |end| self.status_of(end)), true));
            }
            Signal::Gone(failure) => return Some((Status::Failed(failure), false)),
        }
        self.heard();
        None
    }

    fn status_of(&mut self, end: TurnEnd) -> Status {
        self.usage = end.usage;
        match end.reason {
            Some(reason) => Status::Completed { reason },
            // Some agents answer a denial by calling the turn cancelled.
            None if self.denied => Status::Completed { reason: StopReason::Denied },
            None => Status::Cancelled,
        }
    }

    /// The first reason to stop is the turn's outcome, whatever the agent says afterwards.
    fn stop(&mut self, status: Status) {
        if self.stopping.is_none() {
            self.stopping = Some((status, Instant::now() + CANCEL_GRACE));
            self.live.worker.cancel();
            self.withdraw(|_| true);
        }
    }

    async fn event(&mut self, mut event: TurnEvent) {
        match &mut event {
            TurnEvent::Text { text }
                if self.recorder.reply_bytes() + text.len() > MAX_REPLY_BYTES =>
            {
                return self.stop(Status::Failed(FailureKind::Agent.because(format!(
                    "The reply passed {} MiB, so the turn was stopped. Ask for long output in a file.",
                    MAX_REPLY_BYTES >> 20
                ))));
            }
            TurnEvent::Text { text } => *text = self.recorder.text(std::mem::take(text)),
            TurnEvent::Tool(call) => {
                let first = !self.recorder.used_tools();
                self.steering.see_tool(call, !self.recorder.knows_tool(&call.id));
                self.recorder.tool(call);
                if first {
                    // Whoever thinks of sending the message again must be able to see this.
                    self.save().await;
                }
                self.follow_mode().await;
            }
            TurnEvent::Notice(notice) => self.recorder.notice(notice),
            TurnEvent::QuestionAsked(asked) => self.question_asked(asked.id.clone()),
            TurnEvent::Plan { steps } => self.recorder.entry(Entry::Plan { steps: steps.clone() }),
            _ => {}
        }
        self.sink.send(event).await;
    }

    async fn notice(&mut self, notice: Notice) {
        self.recorder.notice(&notice);
        self.sink.notice(notice).await;
    }

    async fn steer(&mut self, message: QueuedRun) {
        let ceiling = message.job.request.delegation.as_ref().map(|it| it.ceiling);
        let can_steer = self.live.worker.state().can_steer
            && ceiling.is_none_or(|it| it <= self.dispatched.permissions);
        if let Some(text) =
            self.steering.offer(message, can_steer.then_some(self.dispatched.row)).await
            && self.live.worker.steer(&text).is_err()
        {
            self.steered(false).await;
        }
    }

    async fn steered(&mut self, taken: bool) {
        self.run.was_joined.fetch_or(taken, Ordering::Relaxed);
        if let Some(request) = self.steering.answered(taken).await {
            let text = request.message.to_string();
            self.recorder.interjection(text.clone(), request.author());
            self.sink.send(TurnEvent::Joined { text, sender_label: request.author() }).await;
        }
    }

    fn session(&self) -> Session {
        let state = self.live.worker.state();
        let mut session = self.dispatched.session.clone();
        session.model = state.model;
        session.options.last_mode = state.mode;
        session
    }

    async fn record(&mut self) -> Result<(), drover_store::Error> {
        let session = Session { answered: true, ..self.session() };
        let entries = self.recorder.unsaved().to_vec();
        self.services.store.record(self.run.row, self.dispatched.row, session, entries).await?;
        self.recorder.mark_saved();
        Ok(())
    }

    async fn save_progress(&mut self) {
        if !self.recorder.unsaved().is_empty()
            && let Err(error) = self.record().await
        {
            tracing::error!(run = %self.run.id(), %error, "a running turn's transcript is behind");
        }
        self.run.saved.notify_waiters();
    }

    /// For what must be on record before it has an effect.
    async fn save(&mut self) {
        if let Err(error) = self.record().await {
            self.stop(Status::Failed(error.into()));
        }
    }

    async fn before_effect(&mut self, ticket: Ticket) {
        let Dispatched { checkpoint, session, .. } = &mut self.dispatched;
        if self.stopping.is_none()
            && let Err(status) =
                Box::pin(checkpoint.begin(&self.services.folders, self.run.row, session, self.sink))
                    .await
        {
            self.stop(status);
        }
        let decision = if self.stopping.is_none() { Decision::AllowOnce } else { Decision::Deny };
        self.live.worker.answer(ticket, decision);
    }
}
