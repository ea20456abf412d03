//! Compaction is the CLI's. Drover asks for it on `/compact`, and tells hooks and the user of it.

use drover_domain::text::excerpt;
use drover_domain::{FailureKind, Notice, StopReason};
use drover_hooks::Hook;
use drover_runtime::AttemptError;
use serde::Deserialize;
use serde_json::json;

use super::CopilotTurn;
use crate::client::CallError;
use crate::events::Compaction;

const NOTHING: &str = "There is nothing to compact yet.";

impl CopilotTurn<'_, '_> {
    pub async fn compact(mut self, focus: &str) -> Result<StopReason, AttemptError> {
        let report = if self.basis.thread.is_kept {
            self.compact_now(focus).await
        } else {
            Ok(NOTHING.to_owned())
        };
        self.halt().await;
        self.say(report?).await;
        Ok(StopReason::Stop)
    }

    async fn compact_now(&mut self, focus: &str) -> Result<String, AttemptError> {
        // Even one that is loaded is resumed, since the CLI may have forgotten it.
        self.session.forget_setup();
        self.load().await?;
        self.compaction_began(None);
        let params =
            if focus.is_empty() { json!({}) } else { json!({ "customInstructions": focus }) };
        match self
            .call_within(self.attempt.choice.model.silence(), "session.history.compact", params)
            .await?
        {
            Err(CallError::Refused(words)) if words.contains("Nothing to compact") => {
                Ok(NOTHING.to_owned())
            }
            Err(refusal) => Err(self.explain(refusal).into()),
            Ok(result) => {
                let report = Compaction::deserialize(result)
                    .map_err(|error| error.to_string())
                    .and_then(|it| self.report(&it));
                Ok(report.map_err(|why| FailureKind::Agent.because(format!("The conversation could not be compacted: {why}. Try /compact again, or /new.")))?)
            }
        }
    }

    pub(super) fn compaction_began(&mut self, tokens: Option<u64>) {
        self.is_compacting = true;
        self.attempt.observe(Hook::BeforeCompaction, || json!({ "tokenCount": tokens }));
    }

    pub(super) async fn compaction_ended(&mut self, outcome: &Compaction) {
        let notice = match self.report(outcome) {
            Ok(report) => Notice::info(format!("The context was full. {report}")),
            Err(why) => Notice::warning(format!(
                "The conversation could not be compacted: {why}. Try /compact, or /new."
            )),
        };
        self.attempt.notice(notice).await;
    }

    fn report(&mut self, outcome: &Compaction) -> Result<String, String> {
        self.is_compacting = false;
        if !outcome.success {
            let said = || {
                self.attempt
                    .turn_tools
                    .toolbox
                    .config()
                    .redactor
                    .clean(outcome.error.as_deref().unwrap_or("the Copilot CLI gave no reason"))
            };
            let why = self.trouble().map_or_else(said, |it| format!("the model {it}"));
            return Err(excerpt(&why, 300).trim_end_matches('.').to_owned());
        }
        let [messages, tokens] = [outcome.messages_removed, outcome.tokens_removed]
            .map(|it| it.unwrap_or_default().max(0));
        self.attempt.observe(Hook::AfterCompaction, || json!({ "compactedCount": messages }));
        Ok(format!("Compacted the conversation by {messages} messages and about {tokens} tokens."))
    }
}
