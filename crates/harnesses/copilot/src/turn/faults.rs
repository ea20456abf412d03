//! The CLI's errors, in words that name the cause and the next step.

use drover_domain::text::excerpt;
use drover_domain::{Failure, FailureKind};

use super::{AttemptBasis, CopilotTurn};
use crate::client::CallError;
use crate::events::Error;
use crate::proxy::Proxy;

const AUTH_SIGNS: [&str; 4] = [
    "token validation failed",
    "no github oauth token",
    "not authenticated",
    "not created with authentication",
];

impl CopilotTurn<'_, '_> {
    pub(super) fn explain(&self, error: CallError) -> Failure {
        match error {
            CallError::Lost(failure) => failure,
            CallError::Refused(words) => {
                let message =
                    words.rsplit("failed with message: ").next().unwrap_or_default().to_owned();
                self.explain_event(&Error { message, ..Error::default() })
            }
        }
    }

    pub(super) fn explain_event(&self, Error { kind, message, status_code }: &Error) -> Failure {
        let AttemptBasis { access, proxy, .. } = &self.basis;
        let model = &self.attempt.choice.model;
        if let Some(refusal) = proxy.as_ref().and_then(Proxy::refusal) {
            return refusal;
        }
        let words = proxy
            .as_ref()
            .map_or(message.clone(), |it| message.replace(&it.url(), &model.provider));
        let words = self.attempt.turn_tools.toolbox.config().redactor.clean(words);
        // That advice is for those who run the CLI themselves.
        let words = words.split("Check your COPILOT_").next().unwrap_or_default().trim_end();
        let lower = words.to_lowercase();
        let is_auth = matches!(status_code, Some(401 | 403))
            || kind.starts_with("auth")
            || AUTH_SIGNS.iter().any(|sign| lower.contains(sign));
        let words = excerpt(words, 500);
        let words = words.trim_end_matches(['.', ' ']);
        if matches!(kind.as_str(), "quota" | "rate_limit") {
            return Failure::usage_limit(
                format!("{} has reached a usage limit. Copilot says: {words}.", model.name()),
                None,
            );
        }
        let (kind, advice) = if kind == "context_limit" {
            (FailureKind::Agent, "Send /compact, or /new.".to_owned())
        } else if is_auth {
            (FailureKind::Auth, access.advice(&self.session.home))
        } else {
            (
                FailureKind::Agent,
                format!(
                    "If it goes on, see the logs in {}, or send /new.",
                    self.session.home.display()
                ),
            )
        };
        kind.because(format!("{} failed in the Copilot CLI: {words}. {advice}", model.name()))
    }
}
