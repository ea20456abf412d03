//! One turn: the model is called, then its tools, until it has no more to do.
//!
//! However it ends, it leaves a history that a provider takes.

mod calls;
mod context;

use drover_domain::{Durability, Failure, FailureKind, StopReason, TurnEvent};
use drover_hooks::Hook;
use drover_models::{Answer, CallError, Message, Request, Said, Step};
use drover_runtime::{Attempt, AttemptError, Choice, ModelInput};
use serde_json::json;
use tokio::time::Instant;

use crate::memory::Memory;

const MAX_STEPS: usize = 500;

pub struct NativeTurn<'t, 'a> {
    attempt: &'t mut Attempt<'a>,
    memory: &'t mut Memory,
    system: String,
    /// The text of an answer that is not complete yet.
    partial: String,
    may_compact: bool,
}

impl<'t, 'a> NativeTurn<'t, 'a> {
    pub async fn run(
        attempt: &'t mut Attempt<'a>,
        memory: &'t mut Memory,
    ) -> Result<StopReason, AttemptError> {
        memory.close_open_calls();
        let mut this = Self {
            attempt,
            memory,
            system: String::new(),
            partial: String::new(),
            may_compact: true,
        };
        match this.attempt.compact_command() {
            Some(focus) => this.compact_on_request(focus).await,
            None => this.take_message().await,
        }
    }

    async fn take_message(&mut self) -> Result<StopReason, AttemptError> {
        let ModelInput { system, text, images } = self.attempt.model_input().await?;
        self.system = system;
        self.memory.push(Message::User { text, images });
        let result = self.converse().await;
        let Attempt { choice, has_output, keeps_message, .. } = *self.attempt;
        if !self.partial.trim().is_empty() {
            let text = format!("{}\n[This answer was cut short.]", self.partial);
            self.memory.push(Message::Assistant(Said {
                text,
                model: choice.model.name(),
                ..Said::default()
            }));
        } else if !has_output && !keeps_message && matches!(result, Err(AttemptError::Failed(_))) {
            // Sending it again must not make it stand twice.
            self.memory.pop();
        }
        self.save().await?;
        result
    }

    async fn converse(&mut self) -> Result<StopReason, AttemptError> {
        for _ in 0..MAX_STEPS {
            self.save().await?;
            let Answer { said, reason, usage } = self.answer_within_the_context().await?;
            let text = said.text.clone();
            let calls = said.calls.clone();
            self.partial.clear();
            if !text.trim().is_empty() || !calls.is_empty() {
                self.memory.push(Message::Assistant(said));
            }
            self.memory.measure(usage.total);
            let size = self.attempt.choice.model.window.into();
            self.attempt.tell(TurnEvent::Usage { used: usage.total, size }).await;
            self.attempt.answered(&text, usage);

            self.call_tools(&calls).await?;
            if let Some(yield_message) = self.attempt.turn_tools.yield_message.get() {
                self.attempt.tell(TurnEvent::Text { text: yield_message.clone() }).await;
                return Ok(StopReason::Yielded);
            } else if self.take_steering().await? || !calls.is_empty() {
                continue;
            }
            let Some(wish) = self.attempt.revision(&text, reason).await? else { return Ok(reason) };
            self.memory.push(Message::user(wish));
            self.attempt.tell(TurnEvent::Text { text: "\n\n".to_owned() }).await;
        }
        Err(FailureKind::Agent.because(format!("The turn was stopped after {MAX_STEPS} calls to the model. Send /continue to go on.")).into())
    }

    async fn take_steering(&mut self) -> Result<bool, Failure> {
        let Some(text) = self.attempt.steering() else { return Ok(false) };
        self.memory.push(Message::user(text));
        self.save().await.inspect_err(|_| self.memory.pop())?;
        self.attempt.steered().await;
        Ok(true)
    }

    async fn answer(&mut self) -> Result<Result<Answer, CallError>, AttemptError> {
        let started = Instant::now();
        let cancel = self.attempt.cancel;
        self.attempt.observe(Hook::ModelCallStarted, || json!({}));
        let answer = cancel.run_until_cancelled(self.stream()).await;
        let outcome = answer
            .as_ref()
            .map_or("cancelled", |it| if it.is_ok() { "completed" } else { "error" });
        self.attempt.observe(
            Hook::ModelCallEnded,
            || json!({ "outcome": outcome, "durationMs": started.elapsed().as_millis() }),
        );
        answer.ok_or(AttemptError::Cancelled)
    }

    async fn stream(&mut self) -> Result<Answer, CallError> {
        let Attempt {
            models, choice: Choice { model, thinking, .. }, turn_tools, has_output, ..
        } = self.attempt;
        let request = Request {
            system: &self.system,
            messages: self.memory.messages(),
            tools: turn_tools.schemas(),
            thinking: thinking.as_deref(),
            conversation: Some(self.memory.id.as_str()),
        };
        let mut call = models.call(&turn_tools.toolbox.agent, model, request)?;
        loop {
            let event = match call.next().await? {
                Step::Done(answer) => return Ok(answer),
                Step::Notice(notice) => TurnEvent::Notice(notice),
                Step::Thought(text) => TurnEvent::Thought { text },
                Step::Text(text) => {
                    self.partial.push_str(&text);
                    TurnEvent::Text { text }
                }
            };
            *has_output |= !matches!(event, TurnEvent::Notice(_));
            turn_tools.toolbox.tool_events.event(event).await;
        }
    }

    async fn save(&mut self) -> Result<(), Failure> {
        self.memory.save(&self.attempt.turn_tools, Durability::WithTheOutcome).await
    }
}
