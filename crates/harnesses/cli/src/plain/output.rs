//! Finds the answer in what a program has written.

use drover_config::CliOutput;
use drover_domain::Usage;
use serde_json::Value;

use crate::is_plain_word;

const TEXT_FIELDS: [&str; 6] = ["result", "response", "text", "content", "message", "output"];
const SESSION_FIELDS: [&str; 5] =
    ["session_id", "sessionId", "conversation_id", "conversationId", "thread_id"];

#[derive(Debug, Default, PartialEq)]
pub struct Reply {
    pub text: String,
    pub session: Option<String>,
    pub usage: Usage,
    pub error: Option<String>,
}

impl Reply {
    pub fn read(written: &str, format: CliOutput, session_fields: Option<&[String]>) -> Self {
        let written = written.trim_start_matches('\u{feff}');
        let mut reply = Self::default();
        let records: Box<dyn Iterator<Item = Value>> = match format {
            CliOutput::Text => {
                written.clone_into(&mut reply.text);
                Box::new(std::iter::empty())
            }
            CliOutput::Json => Box::new(document(written).into_iter()),
            CliOutput::Jsonl => {
                Box::new(written.lines().filter_map(|it| drover_domain::json::from_str(it).ok()))
            }
        };
        let fields = session_fields
            .map_or_else(|| SESSION_FIELDS.to_vec(), |it| it.iter().map(String::as_str).collect());
        for record in records {
            let named = fields.iter().find_map(|name| record.get(name)?.as_str());
            reply.session = named.filter(|it| is_plain_word(it)).map(Into::into).or(reply.session);
            reply.usage = usage(&record).unwrap_or(reply.usage);
            reply.hear(&record);
        }
        Self { text: reply.text.trim_end().trim_start_matches(['\r', '\n']).to_owned(), ..reply }
    }

    /// The last whole message is the answer, and an error counts unless a message follows it.
    fn hear(&mut self, record: &Value) {
        let said = record.get("item").unwrap_or(record);
        let word = |name| said.get(name).and_then(Value::as_str).unwrap_or_default();
        let is = |name| said.get(name).and_then(Value::as_bool) == Some(true);
        let error = said.get("error").filter(|it| !it.is_null() && **it != false);
        if error.is_some() || is("is_error") || (word("type") == "error" && said == record) {
            self.error = Some(text(error.unwrap_or(said)).unwrap_or_else(|| said.to_string()));
            return;
        }
        let kinds =
            ["", "result", "message", "assistant", "agent_message", "assistant_message", "text"];
        let is_answer = kinds.contains(&word("type")) && ["", "assistant"].contains(&word("role"));
        if let Some(text) = text(said).filter(|it| is_answer && !it.is_empty()) {
            self.text = if is("delta") { std::mem::take(&mut self.text) + &text } else { text };
            self.error = None;
        }
    }
}

/// The first object that begins a line, so that a banner does no harm.
fn document(written: &str) -> Option<Value> {
    let starts = [0].into_iter().chain(written.match_indices("\n{").map(|(at, _)| at));
    starts.take(100).find_map(|at| {
        let rest = drover_domain::json::prune(written.get(at..)?);
        let mut values = serde_json::Deserializer::from_str(&rest).into_iter::<Value>();
        values.next()?.ok().filter(Value::is_object)
    })
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Array(parts) => Some(parts.iter().filter_map(text).collect()),
        _ => TEXT_FIELDS.iter().find_map(|name| text(value.get(name)?)),
    }
}

fn usage(record: &Value) -> Option<Usage> {
    let counts = record.get("usage").or(record.get("stats"))?;
    let count = |names: &[&str]| {
        let tokens = names.iter().find_map(|name| counts.get(name)?.as_u64());
        tokens.unwrap_or_default().min(u32::MAX.into())
    };
    Some(Usage::with_cached(
        count(&["input_tokens", "prompt_tokens"]),
        count(&["output_tokens", "completion_tokens"]),
        count(&["cached_input_tokens", "cached"]),
        0,
    ))
}

pub fn tells_of_a_lost_session(words: &str) -> bool {
    words.to_lowercase().lines().any(|line| {
        let has = |words: &[&str]| words.iter().any(|word| line.contains(word));
        has(&["session", "conversation", "thread"])
            && (has(&["not found", "no such", "not exist", "invalid session"])
                || (has(&["no "]) && has(&[" found"])))
    })
}

#[cfg(test)]
mod tests {
    use CliOutput::{Json, Jsonl, Text};

    use super::*;

    #[test]
    fn each_shape_gives_its_answer_session_and_error() {
        for (format, written, expected) in [
            (Text, "\u{feff}\n  indented\r\n", ("  indented", None, None)),
            (Text, r#"{"result":"x"}"#, (r#"{"result":"x"}"#, None, None)),
            (
                Json,
                "Loaded {1} file\n{\n\"response\":\"hi\",\"session_id\":\"s\"}\nbye",
                ("hi", Some("s"), None),
            ),
            (
                Json,
                r#"{"message":{"content":[{"text":"a"},{"text":"b"}]},"error":null}"#,
                ("ab", None, None),
            ),
            (Json, r#"{"result":"hi","sessionId":"--yes"}"#, ("hi", None, None)),
            (Json, r#"{"result":"no key","is_error":true}"#, ("", None, Some("no key"))),
            (Json, "plain words", ("", None, None)),
            (
                Jsonl,
                r#"{"type":"thread.started","thread_id":"t"}
                {"type":"error","message":"reconnecting"}
                {"type":"item.completed","item":{"type":"agent_message","text":"first"}}
                {"type":"item.completed","item":{"type":"agent_message","text":"last"}}
                {"type":"item.completed","item":{"type":"reasoning","text":"hm"}}"#,
                ("last", Some("t"), None),
            ),
            (
                Jsonl,
                r#"{"type":"message","role":"user","content":"q"}
                {"type":"message","role":"assistant","content":"a","delta":true}
                {"type":"message","role":"assistant","content":"b","delta":true}
                {"type":"result","error":{"message":"quota"}}"#,
                ("ab", None, Some("quota")),
            ),
        ] {
            let Reply { text, session, error, .. } = Reply::read(written, format, None);
            assert_eq!((&*text, session.as_deref(), error.as_deref()), expected, "{written}");
        }
    }
}
