//! When a turn compacts its conversation.

use drover_domain::text::abridge;
use drover_domain::{Notice, StopReason, TurnEvent, json};
use drover_hooks::Hook;
use drover_models::{Answer, Message};
use serde_json::json;

use super::{AttemptError, NativeTurn};
use crate::compaction;

impl NativeTurn<'_, '_> {
    pub(super) async fn answer_within_the_context(&mut self) -> Result<Answer, AttemptError> {
        let model = &self.attempt.choice.model;
        if self.may_compact && compaction::is_due(model, self.tokens()) {
            match self.make_room(model.window as usize / 5).await {
                // If that has not made room, doing it at every step would not either.
                Ok(_) => self.may_compact = !compaction::is_due(model, self.tokens()),
                Err(AttemptError::Cancelled) => return Err(AttemptError::Cancelled),
                Err(AttemptError::Failed(failure)) => {
                    self.may_compact = false;
                    self.attempt
                        .tell(TurnEvent::Notice(Notice::warning(format!(
                            "The conversation could not be compacted. {failure}"
                        ))))
                        .await;
                }
            }
        }
        let answer = match self.answer().await? {
            Err(error)
                if error.is_overflow && self.partial.is_empty() && self.make_room(0).await? =>
            {
                self.answer().await?
            }
            answer => answer,
        };
        answer.map_err(|error| error.failure.into())
    }

    pub(super) async fn compact_on_request(
        &mut self,
        focus: &str,
    ) -> Result<StopReason, AttemptError> {
        let text = match self.memory.messages().len() {
            0 => {
                // The session now names this conversation, so the store must have it.
                self.save().await?;
                "There is nothing to compact yet.".to_owned()
            }
            count => self.compact(count, focus, None).await?,
        };
        self.attempt.tell(TurnEvent::Text { text }).await;
        Ok(StopReason::Stop)
    }

    /// Returns whether there was anything to summarise.
    async fn make_room(&mut self, kept_tokens: usize) -> Result<bool, AttemptError> {
        let count = compaction::older(self.memory.messages(), kept_tokens);
        if count > 0 {
            let report = self
                .compact(count, "", self.attempt.has_output.then_some(&self.attempt.prompt.text))
                .await?;
            self.attempt
                .tell(TurnEvent::Notice(Notice::info(format!("The context was full. {report}"))))
                .await;
        }
        Ok(count > 0)
    }

    /// A `request` that is being worked on stands beside the summary, in its own words.
    async fn compact(
        &mut self,
        count: usize,
        focus: &str,
        request: Option<&str>,
    ) -> Result<String, AttemptError> {
        let model = &self.attempt.choice.model;
        let before = self.tokens();
        self.attempt.observe(
            Hook::BeforeCompaction,
            || json!({ "messageCount": self.memory.messages().len(), "tokenCount": before }),
        );
        let older = self.memory.messages().get(..count).unwrap_or_default();
        let summary = compaction::summarise(
            self.attempt.models,
            &self.attempt.turn_tools.toolbox.agent,
            model,
            older,
            focus,
            &mut self.attempt.usage,
        );
        let summary = self
            .attempt
            .cancel
            .run_until_cancelled(summary)
            .await
            .ok_or(AttemptError::Cancelled)??;
        let request = request.map(|it| {
            format!("\n\n[You are working on this request.]\n{}", abridge(it, model.room() / 4))
        });
        self.memory.replace_start(
            count,
            Message::user(format!(
                "[A summary of the conversation so far.]\n{summary}{}",
                request.unwrap_or_default()
            )),
        );
        self.save().await?;
        let after = self.tokens();
        self.attempt.observe(Hook::AfterCompaction, || json!({ "messageCount": self.memory.messages().len(), "compactedCount": count, "tokenCount": after }));
        Ok(format!("Compacted the conversation from about {before} to {after} tokens."))
    }

    fn tokens(&self) -> usize {
        self.memory.tokens(|| {
            Message::tokens_in(self.system.len() + json::size(&self.attempt.turn_tools.schemas()))
        })
    }
}
