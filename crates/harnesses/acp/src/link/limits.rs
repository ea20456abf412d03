//! Tells a usage limit from an agent's other errors. Only the error that answers a prompt is read,
//! never the reply or a tool's output.

use drover_domain::limit::{codex_reset_time, is_codex_limit};
use drover_rpc::ErrorObject;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::state::ReportedLimit;

const TOO_MANY_REQUESTS: i64 = 429;

pub struct Limit<'a> {
    /// The agent's own.
    pub words: &'a str,
    pub resets_at: Option<Timestamp>,
}

/// `reported` is what the agent has said of a limit before it failed.
pub fn find(error: &ErrorObject, reported: ReportedLimit) -> Option<Limit<'_>> {
    let text = |name| error.data.get(name).and_then(Value::as_str);
    let words = text("message").or(text("details")).unwrap_or(&error.message);
    let words = words.trim_start_matches("Internal error: ").trim();
    let resets_at = if matches!(text("errorKind"), Some("rate_limit" | "billing_error")) {
        reported.resets_at.filter(|it| *it > Timestamp::now())
    } else if text("codexErrorInfo").is_some_and(is_codex_limit) {
        codex_reset_time(words)
    } else if error.code == TOO_MANY_REQUESTS {
        suggested_retry(words)
    } else if reported.has_failed_turn
        || text("details").is_some_and(|it| it.starts_with("Quota exhausted:"))
    {
        None
    } else {
        return None;
    };
    Some(Limit { words, resets_at })
}

/// Gemini ends its error with "Suggested retry after 7200s."
fn suggested_retry(words: &str) -> Option<Timestamp> {
    let seconds =
        words.rsplit_once("Suggested retry after ")?.1.strip_suffix("s.")?.parse().ok()?;
    Timestamp::now().checked_add(SignedDuration::try_from_secs_f64(seconds).ok()?).ok()
}
