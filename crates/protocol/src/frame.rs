//! What travels in each WebSocket message.

use std::time::Duration;

use drover_domain::{Failure, FailureKind};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub const VERSION: u32 = 4;
/// How often a gateway shows that it is alive.
pub const TICK: Duration = Duration::from_secs(30);

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type")]
pub enum Frame {
    #[serde(rename = "req")]
    Request {
        id: String,
        method: String,
        #[serde(default)]
        params: Value,
    },
    /// One request may get two.
    #[serde(rename = "res")]
    Response {
        id: String,
        #[serde(flatten)]
        response: Response,
    },
    #[serde(rename = "event")]
    Event {
        event: String,
        #[serde(default)]
        payload: Value,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Response {
    ok: bool,
    /// A turn that failed has both this and an error.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub payload: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<ErrorShape>,
}

impl Response {
    pub fn new(payload: Value, error: Option<ErrorShape>) -> Self {
        Self { ok: error.is_none(), payload, error }
    }

    pub fn into_result(self) -> Result<Value, ErrorShape> {
        self.error.map_or(Ok(self.payload), Err)
    }
}

impl From<Result<Value, ErrorShape>> for Response {
    fn from(result: Result<Value, ErrorShape>) -> Self {
        match result {
            Ok(payload) => Self::new(payload, None),
            Err(error) => Self::new(Value::Null, Some(error)),
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
#[error("{message}")]
pub struct ErrorShape {
    pub code: ErrorCode,
    pub message: String,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub details: Box<Map<String, Value>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub retryable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after_ms: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum ErrorCode {
    InvalidRequest,
    Forbidden,
    ApprovalNotFound,
    #[serde(other)]
    Unavailable,
}

impl ErrorCode {
    pub fn because(self, message: impl Into<String>) -> ErrorShape {
        ErrorShape {
            code: self,
            message: message.into(),
            details: Box::default(),
            retryable: false,
            retry_after_ms: None,
        }
    }
}

impl ErrorShape {
    pub fn with(mut self, detail: &str, value: impl Serialize) -> Self {
        self.details.insert(detail.to_owned(), serde_json::json!(value));
        self
    }

    pub fn retry_after(self, wait: Duration) -> Self {
        Self { retryable: true, retry_after_ms: wait.as_millis().try_into().ok(), ..self }
    }
}

impl From<Failure> for ErrorShape {
    fn from(Failure { kind, message }: Failure) -> Self {
        let code = match kind {
            FailureKind::Usage
            | FailureKind::Input
            | FailureKind::Policy
            | FailureKind::UnknownAgent
            | FailureKind::UnsupportedOption => ErrorCode::InvalidRequest,
            FailureKind::Forbidden => ErrorCode::Forbidden,
            _ => ErrorCode::Unavailable,
        };
        code.because(message).with("kind", kind)
    }
}

impl From<ErrorShape> for Failure {
    fn from(error: ErrorShape) -> Self {
        let named = error.details.get("kind").and_then(|kind| FailureKind::deserialize(kind).ok());
        let implied = match error.code {
            ErrorCode::InvalidRequest | ErrorCode::ApprovalNotFound => FailureKind::Input,
            ErrorCode::Forbidden => FailureKind::Forbidden,
            ErrorCode::Unavailable => FailureKind::Gateway,
        };
        named.unwrap_or(implied).because(error.message)
    }
}
