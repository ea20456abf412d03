//! What a provider's error means: for the user, and for trying again.

use std::time::Duration;

use drover_domain::text::excerpt;
use drover_domain::{Failure, FailureKind};
use jiff::Timestamp;
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::Model;

const RETRIES: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// A provider that asks for a longer wait is given up, so that a fallback can answer.
const LONGEST_PAUSE: Duration = Duration::from_mins(1);
const OVERFLOW_SIGNS: [&str; 13] = [
    // A summary has no images, so it cures these two as well.
    "request_too_large",
    "image dimensions exceed",
    "max_prompt_tokens",
    "context_length",
    "context length",
    "context window",
    "context size",
    "prompt is too long",
    "maximum number of tokens",
    // In the words of xAI, Bedrock, Kimi and DashScope.
    "maximum prompt length",
    "input is too long",
    "exceeded model token limit",
    "range of input length",
];
const STALE_REASONING_SIGNS: [&str; 4] = [
    "signature in thinking block",
    "redacted_thinking block",
    "blocks in the latest assistant message cannot be modified",
    "invalid_encrypted_content",
];
/// Of a failed response, genai passes on the words and not the code.
const PASSING_SIGNS: [&str; 6] = [
    "overloaded",
    "rate_limit",
    "rate limit",
    "server_error",
    "api_error",
    "while processing your request",
];

/// In a provider's refusal, these say that the account's credit or allowance is used up.
const EXHAUSTED_SIGNS: [&str; 5] =
    ["insufficient_quota", "usage_limit_reached", "spend_limit", "credit_balance", "perday"];
/// Anthropic says that with the status of a bad request. Other such errors may quote the request.
const EXHAUSTED_OPENINGS: [&str; 2] =
    ["Your credit balance is too low", "You have reached your specified"];

#[derive(Debug, Clone)]
pub struct CallError {
    pub failure: Failure,
    /// The conversation is more than the model can take.
    pub is_overflow: bool,
}

impl From<Failure> for CallError {
    fn from(failure: Failure) -> Self {
        Self { failure, is_overflow: false }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Kind {
    Passing,
    RateLimit,
    /// No retry helps, but another key may.
    Exhausted,
    KeyRefused,
    Overflow,
    UnknownModel,
    /// It takes the request without the reasoning of earlier answers.
    StaleReasoning,
    /// It takes the request if that asks for no summary of its reasoning.
    NoSummaries,
    Lasting,
}

pub struct Fault {
    pub kind: Kind,
    /// Completes a sentence whose subject is the model. It may quote a secret.
    pub words: String,
    asked_wait: Option<Duration>,
}

impl Fault {
    pub fn new(kind: Kind, words: impl Into<String>) -> Self {
        Self { kind, words: words.into(), asked_wait: None }
    }

    pub fn of(error: &genai::Error) -> Self {
        use genai::Error::{ChatResponse, HttpError, StreamParse, WebStream};
        match error {
            HttpError { status, body, headers, .. } => {
                Self::answered(status.as_u16(), body, headers)
            }
            WebStream { error, .. } => {
                error.downcast_ref().map_or_else(|| Self::cut_off(&**error), Self::of)
            }
            ChatResponse { body, .. } => Self::reported(&body.to_string(), &message_in(body)),
            StreamParse { serde_error, .. } => {
                Self::reported(&serde_error.to_string(), &serde_error.to_string())
            }
            other => Self::new(Kind::Lasting, format!("could not be called: {other}")),
        }
    }

    pub fn answered(status: u16, body: &str, headers: &HeaderMap) -> Self {
        let parsed = drover_domain::json::from_str(body).unwrap_or_else(|_| Value::from(body));
        let message = message_in(&parsed);
        let kind = match status {
            400 | 413 | 422 if shows(body, &OVERFLOW_SIGNS) => Kind::Overflow,
            400 if shows(&body.replace('`', ""), &STALE_REASONING_SIGNS) => Kind::StaleReasoning,
            400 if shows(body, &["reasoning.summary", "reasoning summaries"]) => Kind::NoSummaries,
            402 => Kind::Exhausted,
            400 if EXHAUSTED_OPENINGS.iter().any(|it| message.starts_with(it)) => Kind::Exhausted,
            429 if shows(body, &EXHAUSTED_SIGNS) => Kind::Exhausted,
            401 | 403 => Kind::KeyRefused,
            400 if body.contains("API_KEY_INVALID") => Kind::KeyRefused,

            404 => Kind::UnknownModel,
            429 => Kind::RateLimit,
            408 | 500 | 502.. => Kind::Passing,
            _ => Kind::Lasting,
        };
        let words = format!("answered {status}: {message}");
        // Google names a wait of seconds also for a quota that lasts the day.
        let delay = || retry_delay(&parsed).filter(|_| kind != Kind::Exhausted);
        let asked_wait =
            until_reset(headers, &parsed).or_else(|| retry_after(headers)).or_else(delay);
        Self { kind, words, asked_wait }
    }

    pub fn cut_off(error: &(dyn std::error::Error + 'static)) -> Self {
        let cause = drover_web::root_cause(error);
        Self::new(Kind::Passing, format!("could not be reached, or broke off: {cause}"))
    }

    /// An error within a stream that had begun well.
    pub fn reported(whole: &str, message: &str) -> Self {
        let kind = if shows(whole, &OVERFLOW_SIGNS) {
            Kind::Overflow
        } else if shows(whole, &PASSING_SIGNS) {
            Kind::Passing
        } else {
            Kind::Lasting
        };
        Self::new(kind, format!("reported an error: {message}"))
    }

    /// How long to wait before one more try, if there is to be one.
    pub fn pause(&self, retries: u32) -> Option<Duration> {
        let may_pass = matches!(self.kind, Kind::Passing | Kind::RateLimit) && retries < RETRIES;
        may_pass
            .then(|| self.asked_wait.unwrap_or(FIRST_PAUSE * (1 << retries)))
            .filter(|pause| *pause <= LONGEST_PAUSE)
    }

    /// Takes `words` that are free of secrets.
    pub fn sentence(&self, model: &Model) -> String {
        format!("{} {}.", model.name(), excerpt(&self.words, 500).trim_end_matches(['.', ' ']))
    }

    pub fn explain(&self, model: &Model, key: Option<&str>) -> CallError {
        let provider = &model.provider;
        let (kind, advice) = match (&self.kind, self.asked_wait) {
            (Kind::RateLimit | Kind::Exhausted, wait) => {
                let resets_at = wait.and_then(|it| Timestamp::now().checked_add(it).ok());
                let message = format!("A usage limit is reached. {}", self.sentence(model));
                return Failure::usage_limit(message, resets_at).into();
            }
            (Kind::KeyRefused, _) => (
                FailureKind::Auth,
                key.map_or(
                    format!("Give it a key with `drover models auth add {provider}`."),
                    |source| format!("Check the key in {source}."),
                ),
            ),
            (Kind::UnknownModel, _) => (
                FailureKind::Agent,
                format!("Check the model's id, and models.providers.{provider}.baseUrl."),
            ),
            (Kind::Overflow, _) => {
                (FailureKind::Agent, "Send /compact or /new, or a shorter message.".to_owned())
            }
            (Kind::Passing, Some(wait)) => {
                (FailureKind::Agent, format!("It asks to wait {} s.", wait.as_secs()))
            }
            (Kind::Passing, None) => {
                (FailureKind::Agent, "Check that it is up, then send /continue.".to_owned())
            }
            (Kind::Lasting | Kind::StaleReasoning | Kind::NoSummaries, _) => (
                FailureKind::Agent,
                format!("If it goes on, check models.providers.{provider}, or send /new."),
            ),
        };
        CallError {
            failure: kind.because(format!("{} {advice}", self.sentence(model))),
            is_overflow: self.kind == Kind::Overflow,
        }
    }
}

fn shows(text: &str, signs: &[&str]) -> bool {
    let text = text.to_lowercase();
    signs.iter().any(|sign| text.contains(sign))
}

fn message_in(body: &Value) -> String {
    let found = ["/error/message", "/0/error/message", "/message", "/error", ""]
        .into_iter()
        .find_map(|place| body.pointer(place)?.as_str());
    found.map_or_else(
        || body.to_string(),
        |text| text.split_whitespace().collect::<Vec<_>>().join(" "),
    )
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let seconds = text("retry-after-ms")
        .and_then(|ms| Some(ms.parse::<f64>().ok()? / 1000.0))
        .or_else(|| text("retry-after")?.parse().ok());
    let until =
        || jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text("retry-after")?).ok();
    let seconds =
        seconds.or_else(|| Some(until()?.duration_since(Timestamp::now()).as_secs_f64()))?;
    Some(Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX))
}

/// A subscription's limit names the second at which it ends.
fn until_reset(headers: &HeaderMap, body: &Value) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok();
    let is_rejected = text("anthropic-ratelimit-unified-status") == Some("rejected");
    let in_header =
        || text("anthropic-ratelimit-unified-reset").filter(|_| is_rejected)?.parse().ok();
    let second = body.pointer("/error/resets_at").and_then(Value::as_i64).or_else(in_header)?;
    Timestamp::from_second(second).ok()?.duration_since(Timestamp::now()).try_into().ok()
}

/// Google names its wait in the body.
fn retry_delay(body: &Value) -> Option<Duration> {
    let details = body.pointer("/error/details")?.as_array()?;
    let delay = details.iter().find_map(|it| it.get("retryDelay")?.as_str())?;
    Duration::try_from_secs_f64(delay.strip_suffix('s')?.parse().ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_the_one_asked_for_or_a_growing_one_and_both_are_bounded() {
        let pause = |status: u16, header: Option<(&'static str, &str)>, retries| {
            let headers = Box::new(
                header
                    .into_iter()
                    .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
                    .collect(),
            );
            let error = genai::Error::HttpError {
                status: status.try_into().unwrap(),
                canonical_reason: String::new(),
                body: String::new(),
                headers,
            };
            Fault::of(&error).pause(retries).map(|it| it.as_millis())
        };
        assert_eq!(
            [0, 1, 2, 3].map(|retries| pause(529, None, retries)),
            [Some(500), Some(1000), Some(2000), None]
        );
        assert_eq!(pause(429, Some(("retry-after", "7")), 0), Some(7000));
        assert_eq!(pause(429, Some(("retry-after-ms", "250")), 2), Some(250));
        assert_eq!(pause(503, Some(("retry-after", "Sun, 06 Nov 1994 08:49:37 GMT")), 0), Some(0));
        assert_eq!(pause(429, Some(("retry-after", "61")), 0), None);
        assert_eq!(pause(429, Some(("retry-after", "1e300")), 0), None);
        assert_eq!((pause(400, None, 0), pause(401, None, 0)), (None, None));
        let google = r#"{"error":{"details":[{},{"retryDelay":"34.5s"}]}}"#;
        let asked = Fault::answered(429, google, &HeaderMap::new()).pause(0);
        assert_eq!(asked, Some(Duration::from_millis(34_500)));
    }

    #[test]
    fn credit_that_is_used_up_is_told_from_a_request_that_quotes_such_words() {
        let kind = |status, error: Value| {
            let body = serde_json::json!({ "error": error }).to_string();
            Fault::answered(status, &body, &HeaderMap::new()).kind
        };
        assert_eq!(kind(429, "insufficient_quota".into()), Kind::Exhausted);
        assert_eq!(kind(400, "Your credit balance is too low to go on.".into()), Kind::Exhausted);
        assert_eq!(
            kind(400, "Invalid: 'spend_limit, Your credit balance is too low'".into()),
            Kind::Lasting
        );
    }

    #[test]
    fn what_a_retry_or_a_summary_can_cure_is_known_by_its_words() {
        let reported = |words| Fault::reported(words, words).kind;
        assert_eq!(reported("Rate limit reached for gpt-5"), Kind::Passing);
        assert_eq!(reported("An error occurred while processing your request."), Kind::Passing);
        assert_eq!(reported("Invalid schema"), Kind::Lasting);
        for (status, body) in
            [(413, "request_too_large"), (400, "image dimensions exceed max allowed size")]
        {
            assert_eq!(Fault::answered(status, body, &HeaderMap::new()).kind, Kind::Overflow);
        }
    }
}
