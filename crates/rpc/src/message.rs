use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

/// The id of a request that we sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
pub struct CallId(pub(crate) u64);

/// The id of a request that the peer sent. Its numbers may overlap ours.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PeerId(Value);

/// A message, borrowed from the line that it came in.
#[derive(Debug)]
pub enum Message<'a> {
    Request { id: PeerId, method: Cow<'a, str>, params: &'a RawValue },
    Notification { method: Cow<'a, str>, params: &'a RawValue },
    Response { id: CallId, result: Result<&'a RawValue, ErrorObject> },
}

#[derive(Deserialize)]
struct Envelope<'a> {
    id: Option<Value>,
    #[serde(borrow)]
    method: Option<Method<'a>>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    error: Option<Value>,
    jsonrpc: Option<serde::de::IgnoredAny>,
}

/// Serde borrows a `Cow` only where it is a field by itself, not inside an `Option`.
#[derive(Deserialize)]
struct Method<'a>(#[serde(borrow)] Cow<'a, str>);

/// Replaces broken characters, for which a whole message would otherwise be lost. A JavaScript peer
/// that cuts a string inside an emoji sends half of a surrogate pair.
pub(crate) fn mend(line: &[u8]) -> Cow<'_, str> {
    let mut text = String::from_utf8_lossy(line);
    let mut at = 0;
    while let Some(offset) = text.as_bytes().get(at..).and_then(|rest| memchr::memchr(b'\\', rest))
    {
        at += offset;
        let unit = |at| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
        at += match (unit(at), unit(at + 6)) {
            (Some(0xD800..0xDC00), Some(0xDC00..0xE000)) => 12,
            (Some(0xD800..0xE000), _) => {
                text.to_mut().replace_range(at..at + 6, "\\ufffd");
                6
            }
            _ => 2,
        };
    }
    text
}

impl<'a> Message<'a> {
    /// `None` for anything that is not JSON-RPC, such as a banner or a log line.
    pub(crate) fn parse(line: &'a str, is_versioned: bool) -> Option<Self> {
        let envelope: Envelope = serde_json::from_str(line).ok()?;
        let params = envelope.params.unwrap_or(RawValue::NULL);
        Some(match (envelope.method, envelope.id) {
            (Some(Method(method)), Some(id)) => Self::Request { id: PeerId(id), method, params },
            (Some(Method(method)), None) => Self::Notification { method, params },
            (None, id) => {
                // A JSON log line may well have an `id`; it must not pass for an answer.
                if is_versioned {
                    envelope.jsonrpc?;
                }
                let result = match envelope.error {
                    Some(error) => Err(ErrorObject::from_value(error)),
                    None => Ok(envelope.result.unwrap_or(RawValue::NULL)),
                };
                Self::Response { id: CallId(id?.as_u64()?), result }
            }
        })
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ErrorObject {
    pub code: i64,
    pub message: String,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub data: Value,
}

impl ErrorObject {
    pub fn method_not_found() -> Self {
        Self { code: -32601, message: "Method not found".to_owned(), data: Value::Null }
    }

    pub fn invalid_params(reason: impl fmt::Display) -> Self {
        Self { code: -32602, message: format!("Invalid params: {reason}"), data: Value::Null }
    }

    /// A malformed error is still an error, and its content still the best explanation.
    fn from_value(error: Value) -> Self {
        Self::deserialize(&error).unwrap_or(Self { data: error, ..Self::default() })
    }
}

/// Peers often say only "Internal error" and put the cause in `data`, so that is shown too.
impl fmt::Display for ErrorObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let detail = match self.data.get("details").unwrap_or(&self.data) {
            Value::Null => String::new(),
            Value::Object(fields) if fields.is_empty() => String::new(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        if self.message.contains(&detail) {
            f.write_str(&self.message)
        } else if self.message.is_empty() {
            f.write_str(&detail)
        } else {
            write!(f, "{} ({detail})", self.message)
        }
    }
}
