//! A turn as one model takes it, and the fallback to the next.

use std::sync::Arc;

use drover_domain::{
    Failure, FailureKind, Image, Notice, Prompt, Signal, StopReason, TurnEnd, TurnEvent, Usage,
};
use drover_hooks::{Hook, Hooks};
use drover_models::{Model, Models};
use drover_tools::{ModelFacts, TurnTools};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::worker::Shared;
use crate::{Missed, Runtime, attachments, system_prompt};

const MAX_REVISIONS: usize = 3;

#[derive(Clone)]
pub struct Choice {
    pub model: Model,
    pub(crate) runtime: Arc<dyn Runtime>,
    pub thinking: Option<String>,
    /// Whether a thinking level that cannot be had is an error.
    pub insists: bool,
    /// Those of the runtime's that are on.
    pub switches: Vec<&'static str>,
}

/// Why an attempt ended without an answer.
pub enum AttemptError {
    Cancelled,
    Failed(Failure),
}

impl From<Failure> for AttemptError {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

pub struct Attempt<'a> {
    pub models: &'a Models,
    pub prompt: &'a Prompt,
    pub choice: &'a Choice,
    pub cancel: &'a CancellationToken,
    pub turn_tools: Arc<TurnTools>,
    pub usage: Usage,
    /// Until then, the turn can be taken back as if it had not begun.
    pub has_output: bool,
    /// Whether the message stays even then.
    pub keeps_message: bool,
    /// What [`model_input`](Self::model_input) retells before the message. A conversation may ask for more.
    pub missed: Missed,
    /// Whether the runtime reads the workspace's instructions itself, so that we need not send them.
    pub reads_instructions: bool,
    revisions: usize,
    shared: &'a Shared,
}

/// What the model is to be sent, once the hooks have had their say.
pub struct ModelInput {
    pub system: String,
    pub text: String,
    pub images: Vec<Image>,
}

pub async fn first_that_answers(
    shared: &Shared,
    prompt: &Prompt,
    choices: &[Choice],
    cancel: &CancellationToken,
) -> Result<TurnEnd, Failure> {
    let mut conversations = shared.conversations.lock().await;
    let mut failure = None;
    // Another runtime would compact another conversation.
    let is_fit =
        |it: &&Choice| compact_focus(prompt).is_none() || it.runtime.id() == shared.lead.id();
    let choices: Vec<_> = choices.iter().filter(is_fit).collect();
    for (choice, tried) in choices.iter().zip(1..) {
        if let Some(Failure { message, .. }) = &failure {
            let notice =
                Notice::warning(format!("{message} Falling back to {}.", choice.model.name()));
            shared.toolbox.tool_events.event(TurnEvent::Notice(notice)).await;
        }
        shared.turn_to(choice);
        let turn_tools = shared.toolbox.turn_tools(prompt.turn.clone(), Some(facts(choice)));
        let Some(turn_tools) = cancel.run_until_cancelled(turn_tools).await else {
            return Ok(TurnEnd { reason: None, usage: Usage::default() });
        };
        let mut attempt = Attempt {
            models: &shared.models,
            prompt,
            choice,
            cancel,
            turn_tools,
            usage: Usage::default(),
            has_output: false,
            keeps_message: prompt.is_unrepeatable && tried == choices.len(),
            missed: Missed::Nothing,
            reads_instructions: false,
            revisions: 0,
            shared,
        };
        let result = conversations.take(&mut attempt).await;
        attempt.turn_tools.end().await;
        match result {
            Ok(reason) => return Ok(TurnEnd { reason: Some(reason), usage: attempt.usage }),
            Err(AttemptError::Cancelled) => {
                return Ok(TurnEnd { reason: None, usage: attempt.usage });
            }
            Err(AttemptError::Failed(last))
                if attempt.has_output || last.kind == FailureKind::Storage =>
            {
                return Err(last);
            }
            Err(AttemptError::Failed(last)) => failure = Some(last),
        }
    }
    Err(failure.unwrap_or_else(|| {
        FailureKind::Internal.because("A bug in Drover began a turn with no model.")
    }))
}

fn compact_focus(prompt: &Prompt) -> Option<&str> {
    let rest = prompt.text.strip_prefix("/compact")?;
    rest.chars().next().is_none_or(char::is_whitespace).then(|| rest.trim())
}

fn facts(Choice { model, runtime, .. }: &Choice) -> ModelFacts {
    ModelFacts {
        provider: model.provider.clone(),
        id: model.id.clone(),
        api: model.api_name(),
        window: model.window,
        takes_images: model.takes_images,
        is_small_and_local: model.is_small_and_local(),
        compat: model.compat.clone(),
        limits: runtime.limits(),
    }
}

impl<'a> Attempt<'a> {
    /// What the summary is to keep, if the message is `/compact`.
    pub fn compact_command(&self) -> Option<&'a str> {
        compact_focus(self.prompt)
    }

    /// The usual one, which no hook has seen.
    pub fn system_prompt(&self) -> String {
        self.usual_prompt().0
    }

    fn usual_prompt(&self) -> (String, Option<Notice>) {
        let folder = (!self.reads_instructions).then_some(self.shared.folder.as_path());
        system_prompt::system_prompt(&self.turn_tools, folder)
    }

    /// For `/compact`, that is the system prompt alone.
    pub async fn model_input(&self) -> Result<ModelInput, AttemptError> {
        if self.compact_command().is_some() {
            let system = self.system_prompt();
            return Ok(ModelInput { system, text: String::new(), images: Vec::new() });
        }
        let prompt = self.prompt;
        let turn_tools = &self.turn_tools;
        let framing =
            self.hooks().before_prompt_build(|| turn_tools.event(json!({ "prompt": prompt.text })));
        let framing = self.unless_cancelled(framing).await?;
        let (system, left_out) =
            framing.system_prompt.map_or_else(|| self.usual_prompt(), |own| (own, None));
        let history = &*self.shared.history;
        let model = &self.choice.model;
        let recap = Vec::from_iter(self.missed.recap(history, &prompt.turn.run_id, model).await?);
        let mut text = [recap, framing.before, vec![prompt.text.to_string()], framing.after]
            .concat()
            .join("\n\n");
        self.observe(Hook::LlmInput, || json!({ "systemPrompt": system, "prompt": text }));
        let (images, notices) = attachments::add(&mut text, &prompt.files, model);
        for notice in left_out.into_iter().chain(notices) {
            self.notice(notice).await;
        }
        Ok(ModelInput { system, text, images })
    }

    /// Takes note of one whole answer of the model's.
    pub fn answered(&mut self, text: &str, usage: Usage) {
        self.has_output = true;
        self.usage += usage;
        self.observe(Hook::LlmOutput, || json!({ "assistantTexts": [text], "usage": usage }));
    }

    /// A message that waits to join the turn. It goes back in line unless [`steered`](Self::steered) follows.
    pub fn steering(&self) -> Option<String> {
        self.shared.steering.lock().clone()
    }

    /// The same, for a runtime that can take one at any moment. Cancel-safe.
    pub async fn next_steering(&self) -> String {
        loop {
            match self.steering() {
                Some(text) => return text,
                None => self.shared.steering_came.notified().await,
            }
        }
    }

    pub async fn steered(&self) {
        self.shared.steering.lock().take();
        self.turn_tools.toolbox.tool_events.signal(Signal::Steered(true)).await;
    }

    /// The message with which a plugin sends the model's last answer back, if one does.
    pub async fn revision(
        &mut self,
        answer: &str,
        reason: StopReason,
    ) -> Result<Option<String>, AttemptError> {
        if reason != StopReason::Stop || self.revisions >= MAX_REVISIONS {
            return Ok(None);
        }
        self.revisions += 1;
        let event = || self.turn_tools.event(json!({ "lastAssistantMessage": answer }));
        let wish = self.unless_cancelled(self.hooks().before_agent_finalize(event)).await?;
        Ok(wish.map(|wish| format!("[A plugin asks you to revise your answer.]\n{wish}")))
    }

    pub fn check_progress(&self) -> Result<(), Failure> {
        if self.turn_tools.is_stuck() {
            return Err(FailureKind::Agent.because("The model kept making the same tool call, so the turn was stopped. Tell it how to go on."));
        }
        Ok(())
    }

    pub async fn unless_cancelled<T>(
        &self,
        work: impl Future<Output = T>,
    ) -> Result<T, AttemptError> {
        self.cancel.run_until_cancelled(work).await.ok_or(AttemptError::Cancelled)
    }

    pub async fn tell(&self, event: TurnEvent) {
        self.turn_tools.toolbox.tool_events.event(event).await;
    }

    pub async fn report_windows(&self, windows: Vec<drover_domain::UsageWindow>) {
        self.turn_tools.toolbox.tool_events.signal(drover_domain::Signal::Windows(windows)).await;
    }

    pub async fn notice(&self, notice: Notice) {
        self.tell(TurnEvent::Notice(notice)).await;
    }

    pub fn observe(&self, hook: Hook, own: impl Fn() -> Value) {
        self.hooks().observe(hook, || self.turn_tools.event(own()));
    }

    fn hooks(&self) -> &Hooks {
        &self.turn_tools.toolbox.tool_context.hooks
    }
}
