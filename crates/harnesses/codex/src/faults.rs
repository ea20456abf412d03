//! Codex's errors, in words that name the cause and the next step.

use drover_domain::limit::{codex_reset_time, is_codex_limit};
use drover_domain::text::excerpt;
use drover_domain::{Failure, FailureKind, Redactor};
use drover_models::Model;
use serde_json::Value;

use crate::account::Account;
use crate::wire::TurnError;

impl TurnError {
    pub fn is_auth(&self) -> bool {
        let mut details = self.codex_error_info.as_object().into_iter().flat_map(|it| it.values());
        self.codex_error_info == "unauthorized"
            || details.any(|it| it.get("httpStatusCode").is_some_and(|code| code == 401))
    }

    pub fn words(&self, redactor: &Redactor) -> String {
        let said = self.additional_details.as_ref().unwrap_or(&self.message);
        // It may be the provider's whole answer.
        let body: Value = said.parse().unwrap_or_default();
        let said = body.pointer("/error/message").and_then(Value::as_str).unwrap_or(said);
        let said = if said.trim().is_empty() { "it gave no reason" } else { said };
        excerpt(&redactor.clean(said), 500).trim_end_matches(['.', ' ', '\n']).to_owned()
    }

    pub fn explain(&self, model: &Model, account: &Account, redactor: &Redactor) -> Failure {
        if self.codex_error_info.as_str().is_some_and(is_codex_limit) {
            let message = format!(
                "{} has reached a usage limit. Codex says: {}.",
                model.name(),
                self.words(redactor)
            );
            return Failure::usage_limit(message, codex_reset_time(&self.message));
        }
        let (kind, advice) = match self.codex_error_info.as_str() {
            _ if self.is_auth() => (FailureKind::Auth, account.advice.as_str()),
            Some("contextWindowExceeded") => (FailureKind::Agent, "Send /compact, or /new."),
            Some("modelNotFound") => (FailureKind::Agent, "Choose another with /model."),
            _ => (FailureKind::Agent, "Try again, or choose another model."),
        };
        kind.because(format!(
            "{} failed in Codex: {}. {advice}",
            model.name(),
            self.words(redactor)
        ))
    }
}
