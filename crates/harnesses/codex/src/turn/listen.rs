//! What each of Codex's events means for the turn.

use drover_domain::text::excerpt;
use drover_domain::{Notice, PlanStep, StepStatus, TurnEvent};
use drover_hooks::Hook;
use serde_json::json;

use super::{CodexTurn, Interruption, State};
use crate::items::{Body, Item};
use crate::relay;
use crate::wire::{Delta, Event, HookRun, Step, Tokens};

/// Turns Codex's messages into the reply's text, each piece once.
#[derive(Default)]
pub struct Reply {
    /// The latest message, and what has been shown of it.
    item: String,
    shown: String,
    /// Whether the last thing shown was text, so that another message needs a break before it.
    is_in_text: bool,
    /// What the model has said in its latest answer.
    answer: String,
}

impl Reply {
    /// Something else than text has been shown.
    pub fn interrupt(&mut self) {
        self.is_in_text = false;
    }

    fn add(&mut self, item: String, text: &str) -> String {
        if text.is_empty() {
            return String::new();
        }
        let is_new = self.item != item;
        if is_new {
            self.item = item;
            self.shown = String::new();
        }
        self.shown.push_str(text);
        let needs_break = std::mem::replace(&mut self.is_in_text, true) && is_new;
        [if needs_break { "\n\n" } else { "" }, text].concat()
    }

    /// What its deltas have not brought.
    fn complete(&mut self, item: String, whole: &str) -> String {
        self.answer.push_str(whole);
        let shown = if self.item == item { self.shown.as_str() } else { "" };
        self.add(item, whole.strip_prefix(shown).unwrap_or_default())
    }
}

impl CodexTurn<'_, '_> {
    pub(super) async fn hear(&mut self, event: Event) -> Result<(), Interruption> {
        let model = &self.attempt.choice.model;
        let config = self.attempt.turn_tools.toolbox.config();
        match event {
            Event::Text(Delta { item_id, delta }) => {
                let text = self.reply.add(item_id, &delta);
                self.say(text).await;
            }
            Event::Thought(Delta { delta, .. }) => {
                self.attempt.has_output = true;
                self.attempt.tell(TurnEvent::Thought { text: delta }).await;
            }
            Event::ItemStarted(Item { body: Body::ContextCompaction {}, .. }) => {
                self.attempt.observe(Hook::BeforeCompaction, || json!({}));
            }
            Event::ItemStarted(item) => self.show(item, false).await,
            Event::ItemCompleted(item) => self.completed(item).await?,
            Event::Plan(steps) => {
                self.attempt
                    .tell(TurnEvent::Plan { steps: steps.into_iter().map(step).collect() })
                    .await;
            }
            Event::Windows(windows) => self.attempt.report_windows(windows).await,
            Event::Tokens(tokens) => self.count(tokens).await,
            // Codex would try a key several times, to no end. A login it may renew.
            Event::Retry(error) if error.is_auth() && self.account.definition.is_some() => {
                return Err(error.explain(model, &self.account, &config.redactor).into());
            }
            Event::Retry(error) => {
                let words = error.words(&config.redactor);
                let text = format!("{}: {words}. Codex is trying again.", model.name());
                self.attempt.notice(Notice::warning(text)).await;
            }
            Event::Warning(text) => {
                self.attempt
                    .notice(Notice::detail(excerpt(&config.redactor.clean(text), 500)))
                    .await;
            }
            Event::Rerouted(other) => {
                let text = format!(
                    "OpenAI gave this turn to {} instead of {}.",
                    excerpt(&other, 80),
                    model.id
                );
                self.attempt.notice(Notice::warning(text)).await;
            }
            Event::Hook(run) => self.hook_ran(run).await?,
            Event::Resolved(request) => self.pending.withdraw(&request),
            Event::Started(_) | Event::Completed(_) => {}
        }
        Ok(())
    }

    async fn completed(&mut self, item: Item) -> Result<(), Interruption> {
        match &item.body {
            Body::UserMessage { .. } => {
                self.session.stored.is_kept = true;
                self.session.save().await?;
            }
            Body::AgentMessage { text } => {
                let rest = self.reply.complete(item.id, text);
                self.say(rest).await;
            }
            Body::ContextCompaction {} => {
                self.attempt.observe(Hook::AfterCompaction, || json!({}));
                // The summary may have lost what the thread was told on the way.
                self.session.stored.system_prompt.clear();
                self.session.save().await?;
                if self.attempt.compact_command().is_none() {
                    let text = "The context was full, so Codex compacted the conversation.";
                    self.attempt.notice(Notice::info(text)).await;
                }
            }
            // Only now is its result in the thread.
            Body::DynamicToolCall {} if self.attempt.turn_tools.yield_message.get().is_some() => {
                if let State::Running(id) = &self.state {
                    self.state = State::Yielding(id.clone());
                    self.interrupt()?;
                }
            }
            _ => self.show(item, true).await,
        }
        Ok(())
    }

    async fn show(&mut self, item: Item, has_ended: bool) {
        let Some(call) = item.into_call(has_ended) else { return };
        if has_ended {
            self.open_calls.remove(&call.id);
        } else {
            self.open_calls.insert(call.id.clone(), call.clone());
            self.reply.interrupt();
        }
        self.attempt.has_output = true;
        self.attempt.turn_tools.show_foreign(call).await;
    }

    async fn say(&mut self, text: String) {
        if !text.is_empty() && self.attempt.turn_tools.yield_message.get().is_none() {
            self.attempt.has_output = true;
            self.attempt.tell(TurnEvent::Text { text }).await;
        }
    }

    async fn count(&mut self, Tokens { total, last, model_context_window }: Tokens) {
        // It also repeats the figures of an earlier answer.
        let is_news = self.attempt.has_output || self.attempt.compact_command().is_some();
        if std::mem::replace(&mut self.tokens, total) != total && is_news {
            self.steps += 1;
            self.attempt.answered(&std::mem::take(&mut self.reply.answer), last.into());
        }
        let size = model_context_window.unwrap_or(self.attempt.choice.model.window.into());
        self.attempt.tell(TurnEvent::Usage { used: last.total, size }).await;
    }

    async fn hook_ran(&mut self, run: HookRun) -> Result<(), Interruption> {
        if run.source != relay::SOURCE || run.event_name != "preToolUse" {
            return Ok(());
        }
        let said: Vec<_> = run.entries.into_iter().map(|it| it.text).collect();
        let said = self.attempt.turn_tools.toolbox.config().redactor.clean(said.join(" "));
        match run.status.as_str() {
            "blocked" => {
                let text = format!("Command blocked by PreToolUse hook: {}", excerpt(&said, 500));
                self.attempt.notice(Notice::warning(text)).await;
            }
            // Not even its shell ran, and Codex takes that for leave to go on.
            "failed" => {
                self.attempt.has_output = true;
                let why = format!("Codex could not run the hook ({})", excerpt(&said, 200));
                return Err(relay::unavailable(&why).into());
            }
            _ => {}
        }
        Ok(())
    }
}

fn step(Step { step, status }: Step) -> PlanStep {
    let status = match status.as_str() {
        "completed" => StepStatus::Completed,
        "inProgress" => StepStatus::InProgress,
        _ => StepStatus::Pending,
    };
    PlanStep { text: step, status }
}
