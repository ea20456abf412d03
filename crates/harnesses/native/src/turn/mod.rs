//! One turn: the model is called, then its tools, until it has no more to do.
//!
//! However it ends, it leaves a history that a provider takes.

mod calls;
mod context;

use std::sync::Arc;

use drover_domain::{
    Durability, Failure, FailureKind, Notice, Prompt, Signal, StopReason, TurnEnd, TurnEvent, Usage,
};
use drover_hooks::{Hook, Hooks};
use drover_models::{Answer, CallError, Message, Model, Request, Said, Step};
use drover_tools::{Kit, ModelFacts};
use serde_json::{Value, json};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::memory::Memory;
use crate::worker::{Choice, Shared};
use crate::{attachments, briefing};

const MAX_STEPS: usize = 500;
const MAX_REVISIONS: usize = 3;

enum Cut {
    Cancelled,
    Failed(Failure),
}

impl From<Failure> for Cut {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

/// The turn as one model takes it.
struct Attempt<'a> {
    shared: &'a Shared,
    memory: &'a mut Memory,
    prompt: &'a Prompt,
    choice: &'a Choice,
    cancel: &'a CancellationToken,
    kit: Arc<Kit>,
    system: String,
    usage: Usage,
    /// Until then, the turn can be taken back as if it had not begun.
    has_output: bool,
    /// Whether the message stays even then.
    keeps_message: bool,
    /// The text of an answer that is not complete yet.
    partial: String,
    may_compact: bool,
}

pub async fn run(
    shared: Arc<Shared>,
    prompt: Prompt,
    choices: Vec<Choice>,
    cancel: CancellationToken,
) {
    let end = first_that_answers(&shared, &prompt, &choices, &cancel).await;
    shared.toolbox.outlet.signal(Signal::Ended(end)).await;
}

async fn first_that_answers(
    shared: &Shared,
    prompt: &Prompt,
    choices: &[Choice],
    cancel: &CancellationToken,
) -> Result<TurnEnd, Failure> {
    let (mut memory, mut failure) = (shared.memory.lock().await, None);
    for (choice, tried) in choices.iter().zip(1..) {
        if let Some(Failure { message, .. }) = &failure {
            let notice =
                Notice::warning(format!("{message} Falling back to {}.", choice.model.name()));
            shared.toolbox.outlet.event(TurnEvent::Notice(notice)).await;
        }
        *shared.model.lock() = Some(choice.model.name());
        let Some(kit) = cancel
            .run_until_cancelled(
                shared.toolbox.kit(prompt.turn.clone(), Some(facts(&choice.model))),
            )
            .await
        else {
            return Ok(TurnEnd { reason: None, usage: Usage::default() });
        };
        let mut attempt = Attempt {
            shared,
            memory: &mut memory,
            prompt,
            choice,
            cancel,
            kit,
            system: String::new(),
            usage: Usage::default(),
            has_output: false,
            keeps_message: prompt.is_unrepeatable && tried == choices.len(),
            partial: String::new(),
            may_compact: true,
        };
        match attempt.run().await {
            Ok(reason) => return Ok(TurnEnd { reason: Some(reason), usage: attempt.usage }),
            Err(Cut::Cancelled) => return Ok(TurnEnd { reason: None, usage: attempt.usage }),
            Err(Cut::Failed(last)) if attempt.has_output || last.kind == FailureKind::Storage => {
                return Err(last);
            }
            Err(Cut::Failed(last)) => failure = Some(last),
        }
    }
    Err(failure.unwrap_or_else(|| {
        FailureKind::Internal.because("A bug in Drover began a turn with no model.")
    }))
}

fn facts(model: &Model) -> ModelFacts {
    ModelFacts {
        provider: model.provider.clone(),
        id: model.id.clone(),
        api: model.api.name(),
        window: model.window,
        takes_images: model.takes_images,
        is_small_and_local: model.is_small_and_local(),
        compat: model.compat.clone(),
    }
}

impl Attempt<'_> {
    async fn run(&mut self) -> Result<StopReason, Cut> {
        self.memory.close_open_calls();
        if let Some(focus) = context::compact_command(&self.prompt.text) {
            return self.compact_on_request(focus).await;
        }
        self.begin().await?;
        let result = self.converse().await;
        self.kit.end().await;
        if !self.partial.trim().is_empty() {
            let text = format!("{}\n[This answer was cut short.]", self.partial);
            self.memory.push(Message::Assistant(Said {
                text,
                model: self.choice.model.name(),
                ..Said::default()
            }));
        } else if !self.has_output && !self.keeps_message && matches!(result, Err(Cut::Failed(_))) {
            // Sending it again must not make it stand twice.
            self.memory.pop();
        }
        self.memory.save(&self.kit, Durability::WithTheOutcome).await?;
        result
    }

    async fn begin(&mut self) -> Result<(), Cut> {
        let (prompt, kit) = (self.prompt, &self.kit);
        let framing = self
            .unless_cancelled(
                self.hooks().before_prompt_build(|| kit.event(json!({ "prompt": prompt.text }))),
            )
            .await?;
        let (system, left_out) = framing
            .system_prompt
            .map_or_else(|| briefing::system_prompt(kit, &self.shared.folder), |own| (own, None));
        let text =
            [framing.before, vec![prompt.text.to_string()], framing.after].concat().join("\n\n");
        self.observe(Hook::LlmInput, || json!({ "systemPrompt": system, "prompt": text }));
        let (message, notices) = attachments::message(text, &prompt.files, &self.choice.model);
        for notice in left_out.into_iter().chain(notices) {
            self.tell(TurnEvent::Notice(notice)).await;
        }
        self.system = system;
        self.memory.push(message);
        Ok(())
    }

    async fn converse(&mut self) -> Result<StopReason, Cut> {
        let mut revisions = 0;
        for _ in 0..MAX_STEPS {
            self.memory.save(&self.kit, Durability::WithTheOutcome).await?;
            let Answer { said, reason, usage } = self.answer_within_the_context().await?;
            let (text, calls) = (said.text.clone(), said.calls.clone());
            self.partial.clear();
            self.has_output = true;
            self.usage += usage;
            if !text.trim().is_empty() || !calls.is_empty() {
                self.memory.push(Message::Assistant(said));
            }
            self.memory.measure(usage.total);
            self.tell(TurnEvent::Usage {
                used: usage.total,
                size: self.choice.model.window.into(),
            })
            .await;
            self.observe(Hook::LlmOutput, || json!({ "assistantTexts": [text], "usage": usage }));

            self.call_tools(&calls).await?;
            if let Some(farewell) = self.kit.farewell.get() {
                self.tell(TurnEvent::Text { text: farewell.clone() }).await;
                return Ok(StopReason::Yielded);
            } else if self.take_steering().await? || !calls.is_empty() {
                continue;
            }
            let event = || self.kit.event(json!({ "lastAssistantMessage": text }));
            let may_revise = reason == StopReason::Stop && revisions < MAX_REVISIONS;
            let wish = if may_revise {
                self.unless_cancelled(self.hooks().before_agent_finalize(event)).await?
            } else {
                None
            };
            let Some(wish) = wish else { return Ok(reason) };
            revisions += 1;
            self.memory
                .push(Message::user(format!("[A plugin asks you to revise your answer.]\n{wish}")));
            self.tell(TurnEvent::Text { text: "\n\n".to_owned() }).await;
        }
        Err(FailureKind::Agent.because(format!("The turn was stopped after {MAX_STEPS} calls to the model. Send /continue to go on.")).into())
    }

    async fn take_steering(&mut self) -> Result<bool, Failure> {
        let Some(text) = self.shared.steering.lock().clone() else { return Ok(false) };
        self.memory.push(Message::user(text));
        self.memory
            .save(&self.kit, Durability::WithTheOutcome)
            .await
            .inspect_err(|_| self.memory.pop())?;
        self.shared.steering.lock().take();
        self.shared.toolbox.outlet.signal(Signal::Steered(true)).await;
        Ok(true)
    }

    async fn answer(&mut self) -> Result<Result<Answer, CallError>, Cut> {
        let (started, cancel) = (Instant::now(), self.cancel);
        self.observe(Hook::ModelCallStarted, || json!({}));
        let answer = cancel.run_until_cancelled(self.stream()).await;
        let outcome = answer
            .as_ref()
            .map_or("cancelled", |it| if it.is_ok() { "completed" } else { "error" });
        self.observe(
            Hook::ModelCallEnded,
            || json!({ "outcome": outcome, "durationMs": started.elapsed().as_millis() }),
        );
        answer.ok_or(Cut::Cancelled)
    }

    async fn stream(&mut self) -> Result<Answer, CallError> {
        let (Choice { model, thinking }, toolbox) = (self.choice, &self.shared.toolbox);
        let request = Request {
            system: &self.system,
            messages: self.memory.messages(),
            tools: self.kit.schemas(),
            thinking: thinking.as_deref(),
            conversation: Some(self.memory.id().as_str()),
        };
        let mut call = self.shared.models.call(&toolbox.agent, model, request)?;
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
            self.has_output |= !matches!(event, TurnEvent::Notice(_));
            toolbox.outlet.event(event).await;
        }
    }

    async fn unless_cancelled<T>(&self, work: impl Future<Output = T>) -> Result<T, Cut> {
        self.cancel.run_until_cancelled(work).await.ok_or(Cut::Cancelled)
    }

    async fn tell(&self, event: TurnEvent) {
        self.shared.toolbox.outlet.event(event).await;
    }

    fn hooks(&self) -> &Hooks {
        &self.shared.toolbox.workshop.hooks
    }

    fn observe(&self, hook: Hook, own: impl Fn() -> Value) {
        self.hooks().observe(hook, || self.kit.event(own()));
    }
}
