//! The CLI's `ask_user`, put to the user by ours, so that it passes the wrapper and reaches every surface.

use std::sync::Arc;

use drover_tools::TurnTools;
use serde_json::{Value, json};

use crate::events::Question;
use crate::setup::ASK_USER;

const MAX_ASKINGS: usize = 3;

pub fn no_answer() -> Value {
    reply("", true)
}

fn reply(answer: &str, is_free_text: bool) -> Value {
    json!({ "answer": answer, "wasFreeform": is_free_text })
}

pub async fn ask(
    turn_tools: Arc<TurnTools>,
    Question { text: question, choices, allow_freeform }: Question,
) -> Value {
    let choices = choices.unwrap_or_default();
    let options: Value = choices.iter().map(|label| json!({ "label": label })).collect();
    for asking in 0..MAX_ASKINGS {
        let text = if asking == 0 {
            question.clone()
        } else {
            format!("Please answer with one of the options. {question}")
        };
        let id = uuid::Uuid::new_v4().to_string();
        let output = turn_tools
            .call_nested(
                &id,
                ASK_USER,
                json!({ "questions": [{ "question": text, "options": options }] }),
            )
            .await;
        if output.is_error {
            return reply(&format!("[The user was not asked. {}]", output.text), true);
        }
        let result: Value = output.text.parse().unwrap_or_default();
        match result.pointer("/answers/0/answer").and_then(Value::as_str) {
            Some(answer) if choices.iter().any(|it| it == answer) => return reply(answer, false),
            Some(answer) if choices.is_empty() || allow_freeform != Some(false) => {
                return reply(answer, true);
            }
            Some(_) => {}
            None => break,
        }
    }
    no_answer()
}
