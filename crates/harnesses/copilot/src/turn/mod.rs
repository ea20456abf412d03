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
use drover_runtime::{Attempt, AttemptError};
use serde_json::{Value, json};

use self::calls::Calls;
use crate::access::Access;
use crate::client::{CallError, SessionHandle};
use crate::conversation::CopilotConversation;
use crate::events::Event;
use crate::proxy::Proxy;
use crate::stored::Thread;

/// The first call also waits for the CLI to start.
const CALL_DEADLINE: Duration = Duration::from_secs(90);
/// Within the time that the engine gives a cancel.
const ABORT_DEADLINE: Duration = Duration::from_secs(2);

/// What an attempt runs on.
pub struct AttemptBasis {
    pub access: Access,
    pub proxy: Option<Proxy>,
    pub thread: Thread,
    pub setup: Value,
    /// No CLI has heard of the thread.
    pub is_new: bool,
}

pub struct CopilotTurn<'t, 'a> {
    attempt: &'t mut Attempt<'a>,
    session: &'t mut CopilotConversation,
    handle: SessionHandle,
    basis: AttemptBasis,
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

impl<'t, 'a> CopilotTurn<'t, 'a> {
    pub fn new(
        attempt: &'t mut Attempt<'a>,
        session: &'t mut CopilotConversation,
        handle: SessionHandle,
        basis: AttemptBasis,
    ) -> Self {
        session.reply_text.begin_afresh();
        Self {
            attempt,
            session,
            handle,
            basis,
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

    pub async fn run(mut self, text: String, images: &[Image]) -> Result<StopReason, AttemptError> {
        let stored = &mut self.session.stored;
        let earlier_notes = stored.note_count();
        let text = stored.with_reminder(text);
        stored.note_message(&self.attempt.prompt.text).await?;
        let result = self.converse(&text, images).await;
        let had_calls_running = !self.calls.is_empty();
        self.halt().await;

        let is_undone = matches!(result, Err(AttemptError::Failed(_)))
            && !self.attempt.has_output
            && !self.attempt.keeps_message;
        let is_saved = self.opening.is_some() && self.state == State::Idle;
        if is_undone && is_saved {
            // Sending it again must not make it stand twice.
            let _ =
                self.try_call("session.history.truncate", json!({ "eventId": self.opening })).await;
        }
        self.basis.thread.is_kept |= is_saved && !is_undone;
        let notes = if is_undone {
            earlier_notes
        } else if is_saved && !had_calls_running && self.unheard.is_empty() {
            0
        } else {
            usize::MAX
        };
        // Notes that stay only make the next message longer.
        if let Err(failure) = self.session.stored.save(&self.basis.thread, notes).await {
            tracing::warn!("the end of a Copilot turn was not noted: {failure}");
        }
        result
    }

    async fn converse(&mut self, text: &str, images: &[Image]) -> Result<StopReason, AttemptError> {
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
            if let Some(yield_message) = self.attempt.turn_tools.yield_message.get() {
                self.say(yield_message.clone()).await;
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
    async fn steer(&mut self) -> Result<bool, AttemptError> {
        let Some(text) = self.attempt.steering() else { return Ok(false) };
        // From here on the next turn would be reminded of it, so it counts as taken.
        self.session.stored.note_message(&text).await?;
        self.attempt.has_output = true;
        self.attempt.steered().await;
        self.session.reply_text.begin_afresh();
        self.send(json!({ "prompt": text, "mode": "immediate" })).await.map(|()| true)
    }

    async fn send(&mut self, message: Value) -> Result<(), AttemptError> {
        Ok(self.try_send(message).await?.map_err(|refusal| self.explain(refusal))?)
    }

    async fn try_send(&mut self, message: Value) -> Result<Result<(), CallError>, AttemptError> {
        if self.attempt.cancel.is_cancelled() {
            return Err(AttemptError::Cancelled);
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
        self.attempt.turn_tools.stop();
        // Without the proxy it would fail, and the CLI would then drop messages instead.
        if std::mem::take(&mut self.is_compacting) {
            let SessionHandle { client, session, .. } = &self.handle;
            let cancel = |method| client.call(session, method, json!({}), ABORT_DEADLINE / 4);
            let _ = tokio::join!(
                cancel("session.history.cancelBackgroundCompaction"),
                cancel("session.history.abortManualCompaction")
            );
        }
        let abort = async |handle: &SessionHandle| {
            handle
                .client
                .call(&handle.session, "session.abort", json!({}), ABORT_DEADLINE)
                .await
                .ok()
        };
        let Self { handle, calls, state, opening, .. } = self;
        let is_busy = *state == State::Busy;
        let until_idle = async {
            let confirmed = if is_busy { abort(handle).await } else { None };
            calls.abandon(&handle.client).await;
            confirmed?;
            loop {
                match handle.next().await.ok()? {
                    Event::Idle(_) => return Some(()),
                    // The abort has overtaken it.
                    Event::Heard { event_id, .. } => {
                        opening.get_or_insert(event_id);
                        abort(handle).await?;
                    }
                    _ => {}
                }
            }
        };
        let is_idle =
            tokio::time::timeout(ABORT_DEADLINE, until_idle).await.is_ok_and(|it| it.is_some());
        calls.abandon(&handle.client).await;
        if is_busy {
            *state = if is_idle { State::Idle } else { State::Lost };
        }
        if *state == State::Lost {
            self.session.copilot.pool.retire(&handle.client);
        }
    }

    async fn call(&mut self, method: &'static str, params: Value) -> Result<Value, AttemptError> {
        Ok(self.try_call(method, params).await?.map_err(|refusal| self.explain(refusal))?)
    }

    /// The inner error is the CLI's refusal.
    async fn try_call(
        &mut self,
        method: &'static str,
        params: Value,
    ) -> Result<Result<Value, CallError>, AttemptError> {
        self.call_within(CALL_DEADLINE, method, params).await
    }

    async fn call_within(
        &mut self,
        deadline: Duration,
        method: &'static str,
        params: Value,
    ) -> Result<Result<Value, CallError>, AttemptError> {
        match self
            .attempt
            .unless_cancelled(self.handle.client.call(
                &self.handle.session,
                method,
                params,
                deadline,
            ))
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
