//! One of Codex's turns, followed to its end.
//!
//! However that comes, the thread is left idle, or its server is stopped.

mod listen;
mod requests;

use std::collections::HashMap;
use std::time::Duration;

use drover_domain::{
    Failure, FailureKind, NativeSessionId, Notice, Shutdown, StopReason, ToolCall, ToolKind,
    TurnEvent,
};
use drover_hooks::joined;
use drover_rpc::{CallId, Error};
use drover_runtime::{Attempt, AttemptError};
use futures_util::future::OptionFuture;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use uuid::Uuid;

use self::listen::Reply;
use self::requests::Pending;
use crate::account::Account;
use crate::conversation::CodexConversation;
use crate::relay::{self, Listener};
use crate::setup::input;
use crate::wire::{self, Count, Event, Incoming, TurnStatus};

/// Within the time that the engine gives a cancel.
const HALT_DEADLINE: Duration = Duration::from_secs(2);
const MAX_STEPS: usize = 500;

pub struct CodexTurn<'t, 'a> {
    attempt: &'t mut Attempt<'a>,
    session: &'t mut CodexConversation,
    thread: NativeSessionId,
    account: Account,
    relay: Option<Listener>,
    state: State,
    steering: Steering,
    pending: Pending,
    /// The calls of Codex's own tools that have not ended, by id.
    open_calls: HashMap<String, ToolCall>,
    reply: Reply,
    /// The thread's, as last told, and how many calls to the model have added to them.
    tokens: Count,
    steps: usize,
}

enum State {
    /// Nothing was sent, or it was refused.
    Unsent,
    Sent(&'static str, CallId),
    Running(String),
    /// A tool has ended the turn, and Codex has been told.
    Yielding(String),
    Ended(wire::TurnInfo),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Steering {
    Open,
    Offered(CallId),
    /// Codex holds it until a running tool has ended, and drops it at an interrupt.
    Held,
    Closed,
}

/// Why following stopped before Codex had ended the turn.
enum Interruption {
    AttemptError(AttemptError),
    Lost(Error),
}

impl From<Error> for Interruption {
    fn from(error: Error) -> Self {
        Self::Lost(error)
    }
}

impl From<AttemptError> for Interruption {
    fn from(cut: AttemptError) -> Self {
        Self::AttemptError(cut)
    }
}

impl From<Failure> for Interruption {
    fn from(failure: Failure) -> Self {
        Self::AttemptError(failure.into())
    }
}

pub async fn nothing_to_compact(attempt: &Attempt<'_>) -> StopReason {
    attempt.tell(TurnEvent::Text { text: "There is nothing to compact yet.".to_owned() }).await;
    StopReason::Stop
}

impl<'t, 'a> CodexTurn<'t, 'a> {
    pub fn new(
        attempt: &'t mut Attempt<'a>,
        session: &'t mut CodexConversation,
        thread: NativeSessionId,
        account: Account,
    ) -> Result<Self, Failure> {
        Ok(Self {
            relay: session.relay.listen()?,
            attempt,
            session,
            thread,
            account,
            state: State::Unsent,
            steering: Steering::Open,
            pending: Pending::default(),
            open_calls: HashMap::new(),
            reply: Reply::default(),
            tokens: Count::default(),
            steps: 0,
        })
    }

    pub async fn converse(mut self, params: Value) -> Result<StopReason, AttemptError> {
        let result = self.run("turn/start", params).await;
        if let Some(yield_message) =
            self.attempt.turn_tools.yield_message.get().filter(|_| result.is_ok())
        {
            self.attempt.tell(TurnEvent::Text { text: yield_message.clone() }).await;
            return Ok(StopReason::Yielded);
        }
        let is_undone = matches!(result, Err(AttemptError::Failed(_)))
            && !self.attempt.has_output
            && !self.attempt.keeps_message;
        if let (true, State::Ended(turn)) = (is_undone, &self.state) {
            // Sending it again must not make it stand twice.
            let params = json!({ "threadId": self.thread, "beforeTurnId": turn.id });
            let revert = self.session.server.call::<IgnoredAny>("thread/revert", params);
            if let Err(error) = self.attempt.unless_cancelled(revert).await? {
                tracing::warn!("a failed turn stays in its thread: {}", Failure::from(error));
                self.attempt.has_output = true;
            }
        }
        result.map(|()| StopReason::Stop)
    }

    pub async fn compact(mut self, focus: &str) -> Result<StopReason, AttemptError> {
        if !focus.is_empty() {
            let text = "Codex takes no word on what to keep, so it summarizes as it sees fit.";
            self.attempt.notice(Notice::warning(text)).await;
        }
        self.steering = Steering::Closed;
        self.run("thread/compact/start", json!({})).await?;
        self.attempt.tell(TurnEvent::Text { text: "Compacted the conversation.".to_owned() }).await;
        Ok(StopReason::Stop)
    }

    async fn run(&mut self, method: &'static str, params: Value) -> Result<(), AttemptError> {
        let followed = self.follow(method, params).await;
        self.attempt.turn_tools.stop();
        self.relay = None;
        self.pending.abandon().await;
        let result = match followed {
            Ok(()) => self.outcome().map_err(AttemptError::Failed),
            Err(Interruption::AttemptError(cut)) => {
                if !matches!(tokio::time::timeout(HALT_DEADLINE, self.halt()).await, Ok(Ok(()))) {
                    self.attempt.has_output = true;
                    self.session.server.stop(Shutdown::Fast).await;
                }
                Err(cut)
            }
            Err(Interruption::Lost(error)) => {
                // It may have done more than it told.
                self.attempt.has_output = true;
                Err(self.session.server.lose(error).await.into())
            }
        };
        // Codex may have it, so it must not be sent again.
        let is_dropped =
            matches!(&self.state, State::Ended(turn) if turn.status == TurnStatus::Interrupted);
        if matches!(self.steering, Steering::Offered(_) | Steering::Held) && !is_dropped {
            self.attempt.steered().await;
        }
        result
    }

    async fn follow(&mut self, method: &'static str, params: Value) -> Result<(), Interruption> {
        if self.attempt.cancel.is_cancelled() {
            return Err(AttemptError::Cancelled.into());
        }
        self.state = State::Sent(method, self.request(method, params)?);
        let model = &self.attempt.choice.model;
        // The answer to a steering message may come after the turn's end.
        while !matches!(self.state, State::Ended(_))
            || matches!(self.steering, Steering::Offered(_))
        {
            // Where tools are called from a script, a steer would leave that behind with its call open.
            let may_steer = matches!(self.state, State::Running(_))
                && self.pending.is_empty()
                && self.steering == Steering::Open
                && self.attempt.turn_tools.yield_message.get().is_none();
            let is_waited_for = !self.pending.is_empty() || !self.open_calls.is_empty();
            tokio::select! {
                biased;
                () = self.attempt.cancel.cancelled() => return Err(AttemptError::Cancelled.into()),
                Some(done) = self.pending.next_done() => self.deliver(done).await?,
                text = self.attempt.next_steering(), if may_steer => {
                    let params = json!({
                        "expectedTurnId": self.id(), "input": input(&text, &[]), "clientUserMessageId": Uuid::new_v4().to_string(),
                    });
                    self.steering = Steering::Offered(self.request("turn/steer", params)?);
                }
                incoming = self.session.server.next() => self.take(incoming?).await?,
                Some(stream) = OptionFuture::from(self.relay.as_ref().map(Listener::accept)) => {
                    self.pending.hear(stream.map_err(|error| relay::unavailable(&error.to_string()))?);
                }
                () = tokio::time::sleep(model.program_silence()), if !is_waited_for => {
                    return Err(FailureKind::AgentUnresponsive.because(format!(
                        "Codex said nothing for {} s and did not end its turn, so that was stopped. Send /continue to go on, or allow more in models.providers.{}.timeoutSeconds.",
                        model.silence().as_secs(),
                        model.provider
                    )).into());
                }
            }
            if self.steps > MAX_STEPS {
                return Err(FailureKind::Agent.because(format!("The turn was stopped after {MAX_STEPS} calls to the model. Send /continue to go on.")).into());
            }
        }
        Ok(())
    }

    fn outcome(&self) -> Result<(), Failure> {
        let State::Ended(turn) = &self.state else { return Ok(()) };
        let model = &self.attempt.choice.model;
        let redactor = &self.attempt.turn_tools.toolbox.config().redactor;
        match (turn.status, &turn.error) {
            (TurnStatus::Completed, _) => Ok(()),
            _ if self.attempt.turn_tools.yield_message.get().is_some() => Ok(()),
            (_, Some(error)) => Err(error.explain(model, &self.account, redactor)),
            _ => Err(FailureKind::Agent
                .because("Codex broke the turn off by itself. Send /continue to go on.")),
        }
    }

    /// Codex refuses to interrupt a turn that it has not yet said is running.
    async fn halt(&mut self) -> Result<(), Error> {
        let is_command = |call: &ToolCall| call.kind == ToolKind::Execute;
        let mut is_told = false;
        let mut has_commands = self.open_calls.values().any(is_command);
        while !matches!(self.state, State::Unsent | State::Ended(_)) {
            if self.id().is_some() && !std::mem::replace(&mut is_told, true) {
                self.interrupt()?;
            }
            match self.session.server.next().await? {
                // The interrupt withdraws a request, where a refusal would let the model go on.
                Incoming::Request(..) => {}
                Incoming::Event(_, Event::ItemStarted(item)) => {
                    let call = item.into_call(false);
                    self.attempt.has_output |= call.is_some();
                    has_commands |= call.as_ref().is_some_and(is_command);
                }
                other => drop(self.keep_track(other).await),
            }
        }
        // An interrupt leaves them running.
        if has_commands {
            let cleaning = self.request("thread/backgroundTerminals/clean", json!({}))?;
            while !matches!(self.session.server.next().await?, Incoming::Response(id, _) if id == cleaning)
            {
            }
        }
        Ok(())
    }

    fn interrupt(&mut self) -> Result<(), Error> {
        self.request("turn/interrupt", json!({ "turnId": self.id() })).map(drop)
    }

    fn request(&mut self, method: &str, params: Value) -> Result<CallId, Error> {
        self.session.server.request(method, joined(json!({ "threadId": self.thread }), params))
    }

    /// Codex's, while it runs.
    fn id(&self) -> Option<&str> {
        if let State::Running(id) | State::Yielding(id) = &self.state { Some(id) } else { None }
    }

    /// What names no turn is of the thread, and so of this turn too.
    fn is(&self, turn: Option<&str>) -> bool {
        turn.is_none() || turn == self.id()
    }

    /// Notes how the turn stands, and returns whatever says something else.
    async fn keep_track(&mut self, incoming: Incoming) -> Result<Option<Incoming>, Failure> {
        match (incoming, &self.state) {
            (Incoming::Response(id, result), _) if self.steering == Steering::Offered(id) => {
                self.steering = if result.is_ok() { Steering::Held } else { Steering::Closed };
                self.attempt.has_output |= result.is_ok();
            }
            (Incoming::Event(_, Event::ItemCompleted(item)), _) if item.is_steering() => {
                self.steering = Steering::Open;
                self.attempt.has_output = true;
                self.reply.interrupt();
                self.attempt.steered().await;
            }
            (Incoming::Response(id, Err(words)), &State::Sent(method, sent)) if id == sent => {
                self.state = State::Unsent;
                return Err(self.session.server.refusal(method, &words).into());
            }
            (Incoming::Event(_, Event::Started(turn)), State::Sent(..)) => {
                self.state = State::Running(turn.id);
            }
            (Incoming::Event(_, Event::Completed(turn)), _)
                if self.id().is_none_or(|id| id == turn.id) =>
            {
                self.state = State::Ended(turn);
            }
            (other, _) => return Ok(Some(other)),
        }
        Ok(None)
    }

    async fn take(&mut self, incoming: Incoming) -> Result<(), Interruption> {
        let incoming = self.keep_track(incoming).await?;
        match incoming {
            Some(Incoming::Event(turn, event)) if self.is(turn.as_deref()) => {
                self.hear(event).await
            }
            Some(Incoming::Request(id, turn, request)) if self.is(turn.as_deref()) => {
                self.begin(id, request).await
            }
            Some(Incoming::Request(id, ..)) => {
                Ok(self.session.server.refuse(&id, "that turn has ended")?)
            }
            _ => Ok(()),
        }
    }
}
