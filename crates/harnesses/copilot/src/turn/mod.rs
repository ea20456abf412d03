//! One attempt: a message is sent, and the CLI is followed until it is idle.
//!
//! However that ends, the session is left idle, or its CLI is retired.

mod calls;
mod compact;
mod faults;
mod listen;
mod load;
mod question;

use std::time::Duration;

use drover_domain::{Failure, Image, StopReason, Usage};
use drover_runtime::{Attempt, Cut};
use serde_json::{Value, json};

use self::calls::Calls;
use crate::access::Access;
use crate::client::{CallError, Line};
use crate::events::Event;
use crate::ledger::Thread;
use crate::proxy::Proxy;
use crate::session::Session;

/// The first call also waits for the CLI to start.
const CALL_DEADLINE: Duration = Duration::from_secs(90);
/// Within the time that the engine gives a cancel.
const ABORT_DEADLINE: Duration = Duration::from_secs(2);

/// What an attempt runs on.
pub struct Footing {
    pub access: Access,
    pub proxy: Option<Proxy>,
    pub thread: Thread,
    pub setup: Value,
    /// No CLI has heard of the thread.
    pub is_new: bool,
}

pub struct Turn<'t, 'a> {
    attempt: &'t mut Attempt<'a>,
    session: &'t mut Session,
    line: Line,
    footing: Footing,
    calls: Calls,
    state: State,
    is_compacting: bool,
    /// The ids of the messages that have been sent, and have not yet entered the conversation.
    unheard: Vec<String>,
    /// The event by which the first did. What comes before it is not of this turn.
    opening: Option<String>,
    /// Of the model's latest answer.
    answer: String,
    usage: Usage,
    reason: StopReason,
    error: Option<Failure>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Idle,
    Busy,
    /// Nothing can be said of it any more.
    Lost,
}

impl<'t, 'a> Turn<'t, 'a> {
    pub fn new(
        attempt: &'t mut Attempt<'a>,
        session: &'t mut Session,
        line: Line,
        footing: Footing,
    ) -> Self {
        session.mirror.begin_afresh();
        Self {
            attempt,
            session,
            line,
            footing,
            calls: Calls::default(),
            state: State::Idle,
            is_compacting: false,
            unheard: Vec::new(),
            opening: None,
            answer: String::new(),
            usage: Usage::default(),
            reason: StopReason::Stop,
            error: None,
        }
    }

    pub async fn run(mut self, text: String, images: &[Image]) -> Result<StopReason, Cut> {
        let ledger = &mut self.session.ledger;
        let (earlier_notes, text) = (ledger.note_count(), ledger.with_reminder(text));
        ledger.note_message(&self.attempt.prompt.text).await?;
        let result = self.converse(&text, images).await;
        let had_calls_running = !self.calls.is_empty();
        self.halt().await;

        let is_undone = matches!(result, Err(Cut::Failed(_)))
            && !self.attempt.has_output
            && !self.attempt.keeps_message;
        let is_saved = self.opening.is_some() && self.state == State::Idle;
        if is_undone && is_saved {
            // Sending it again must not make it stand twice.
            let _ =
                self.try_call("session.history.truncate", json!({ "eventId": self.opening })).await;
        }
        self.footing.thread.is_kept |= is_saved && !is_undone;
        let notes = if is_undone {
            earlier_notes
        } else if is_saved && !had_calls_running && self.unheard.is_empty() {
            0
        } else {
            usize::MAX
        };
        // Notes that stay only make the next message longer.
        if let Err(failure) = self.session.ledger.save(&self.footing.thread, notes).await {
            tracing::warn!("the end of a Copilot turn was not noted: {failure}");
        }
        result
    }

    async fn converse(&mut self, text: &str, images: &[Image]) -> Result<StopReason, Cut> {
        let blob =
            |it: &Image| json!({ "type": "blob", "data": it.base64, "mimeType": it.media_type });
        let message =
            json!({ "prompt": text, "attachments": images.iter().map(blob).collect::<Value>() });
        self.load().await?;
        match self.try_send(message.clone()).await? {
            // The CLI forgets a session that has been idle for long.
            Err(refusal) if refusal.is_unknown_session() => {
                self.session.forget_setup();
                self.load().await?;
                self.send(message).await?;
            }
            sent => sent.map_err(|refusal| self.explain(refusal))?,
        }
        loop {
            self.follow().await?;
            if let Some(farewell) = self.attempt.kit.farewell.get() {
                self.say(farewell.clone()).await;
                return Ok(StopReason::Yielded);
            } else if !self.steer().await? {
                let Some(wish) = self.attempt.revision(&self.answer, self.reason).await? else {
                    return Ok(self.reason);
                };
                self.send(json!({ "prompt": wish })).await?;
            }
        }
    }

    /// Only while the CLI is idle or waits for a result, so that the message cannot miss the turn.
    async fn steer(&mut self) -> Result<bool, Cut> {
        let Some(text) = self.attempt.steering() else { return Ok(false) };
        // From here on the next turn would be reminded of it, so it counts as taken.
        self.session.ledger.note_message(&text).await?;
        self.attempt.has_output = true;
        self.attempt.steered().await;
        self.session.mirror.begin_afresh();
        self.send(json!({ "prompt": text, "mode": "immediate" })).await.map(|()| true)
    }

    async fn send(&mut self, message: Value) -> Result<(), Cut> {
        Ok(self.try_send(message).await?.map_err(|refusal| self.explain(refusal))?)
    }

    async fn try_send(&mut self, message: Value) -> Result<Result<(), CallError>, Cut> {
        if self.attempt.cancel.is_cancelled() {
            return Err(Cut::Cancelled);
        }
        let before = std::mem::replace(&mut self.state, State::Busy);
        let sent =
            self.try_call("session.send", message).await?.inspect_err(|_| self.state = before);
        Ok(sent.map(|it| {
            self.unheard
                .push(it.get("messageId").and_then(Value::as_str).unwrap_or_default().to_owned());
        }))
    }

    /// Ends whatever still runs, here and in the CLI.
    async fn halt(&mut self) {
        self.attempt.kit.stop();
        // Without the proxy it would fail, and the CLI would then drop messages instead.
        if std::mem::take(&mut self.is_compacting) {
            let Line { client, session, .. } = &self.line;
            let cancel = |method| client.call(session, method, json!({}), ABORT_DEADLINE / 4);
            let _ = tokio::join!(
                cancel("session.history.cancelBackgroundCompaction"),
                cancel("session.history.abortManualCompaction")
            );
        }
        let abort = async |line: &Line| {
            line.client.call(&line.session, "session.abort", json!({}), ABORT_DEADLINE).await.ok()
        };
        let Self { line, calls, state, opening, .. } = self;
        let is_busy = *state == State::Busy;
        let until_idle = async {
            let confirmed = if is_busy { abort(line).await } else { None };
            calls.abandon(&line.client).await;
            confirmed?;
            loop {
                match line.next().await.ok()? {
                    Event::Idle(_) => return Some(()),
                    // The abort has overtaken it.
                    Event::Heard { event_id, .. } => {
                        opening.get_or_insert(event_id);
                        abort(line).await?;
                    }
                    _ => {}
                }
            }
        };
        let is_idle =
            tokio::time::timeout(ABORT_DEADLINE, until_idle).await.is_ok_and(|it| it.is_some());
        calls.abandon(&line.client).await;
        if is_busy {
            *state = if is_idle { State::Idle } else { State::Lost };
        }
        if *state == State::Lost {
            self.session.copilot.pool.retire(&line.client);
        }
    }

    async fn call(&mut self, method: &'static str, params: Value) -> Result<Value, Cut> {
        Ok(self.try_call(method, params).await?.map_err(|refusal| self.explain(refusal))?)
    }

    /// The inner error is the CLI's refusal.
    async fn try_call(
        &mut self,
        method: &'static str,
        params: Value,
    ) -> Result<Result<Value, CallError>, Cut> {
        self.call_within(CALL_DEADLINE, method, params).await
    }

    async fn call_within(
        &mut self,
        deadline: Duration,
        method: &'static str,
        params: Value,
    ) -> Result<Result<Value, CallError>, Cut> {
        match self
            .attempt
            .unless_cancelled(self.line.client.call(&self.line.session, method, params, deadline))
            .await?
        {
            Err(CallError::Lost(failure)) => {
                self.state = State::Lost;
                Err(failure.into())
            }
            answer => Ok(answer),
        }
    }
}
