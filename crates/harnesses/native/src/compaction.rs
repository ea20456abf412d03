//! Makes room in the context: the older messages give way to the model's own summary of them.

use std::fmt::Write;

use drover_domain::text::abridge;
use drover_domain::{AgentId, Failure, FailureKind, Usage};
use drover_models::{Message, Model, Models, Request};

const SYSTEM: &str = "You condense the record of a conversation between a user and a coding agent, so that the agent can carry on from your text alone. \
Keep the user's goals and constraints, decisions, what has been done and must not be done again, exact paths, names and ids, and what is still open. \
Write the summary and nothing else.";
const MAX_RESULT_BYTES: usize = 2 << 10;

/// Whether a request of so many tokens leaves too little for an answer.
pub fn is_due(model: &Model, tokens: usize) -> bool {
    let window = model.window as usize;
    tokens > window - (model.max_tokens.unwrap_or_default() as usize).clamp(window / 5, window / 2)
}

/// How many messages to summarise, so that at most `budget` tokens stay. A call is never parted from its
/// results, and a message that has had no answer yet always stays.
pub fn older(messages: &[Message], budget: usize) -> usize {
    let mut count = messages.len();
    let mut tokens = 0;
    for (index, message) in messages.iter().enumerate().rev() {
        tokens += message.tokens();
        match message {
            Message::User { .. } if index + 1 == messages.len() => count = index,
            _ if tokens > budget => break,
            Message::Tool { .. } => {}
            _ => count = index,
        }
    }
    count
}

/// Takes as many calls as the record needs, each of which builds on the one before.
pub async fn summarise(
    models: &Models,
    agent: &AgentId,
    model: &Model,
    messages: &[Message],
    focus: &str,
    usage: &mut Usage,
) -> Result<String, Failure> {
    let room = model.room();
    let mut summary = String::new();
    let mut lines = messages
        .iter()
        .map(|it| abridge(&retell(it), room / 2).into_owned())
        .collect::<Vec<_>>()
        .into_iter()
        .peekable();
    while let Some(first) = lines.next() {
        let mut record = if summary.is_empty() {
            first
        } else {
            format!("Summary so far: {}\n\n{first}", abridge(&summary, room / 2))
        };
        while let Some(line) = lines.next_if(|line| record.len() + line.len() <= room) {
            let _ = write!(record, "\n\n{line}");
        }
        let messages = [Message::user(
            format!("<record>\n{record}\n</record>\nSummarise this record. {focus}").trim_end(),
        )];
        let request = Request {
            system: SYSTEM,
            messages: &messages,
            tools: &[],
            thinking: None,
            conversation: None,
        };
        let answer =
            models.call(agent, model, request)?.finish().await.map_err(|error| error.failure)?;
        *usage += answer.usage;
        summary = answer.said.text;
        if summary.trim().is_empty() {
            return Err(FailureKind::Agent.because(format!("{} gave an empty summary, so the conversation stays as it is. Try /compact again, or /new.", model.name())));
        }
    }
    Ok(summary)
}

fn retell(message: &Message) -> String {
    match message {
        Message::User { text, .. } => format!("User: {text}"),
        Message::Tool { name, text, .. } => {
            format!("Result of {name}: {}", abridge(text, MAX_RESULT_BYTES))
        }
        Message::Assistant(said) => {
            said.calls.iter().fold(format!("Agent: {}", said.text), |text, call| {
                format!(
                    "{text}\nCalls {} with {}",
                    call.name,
                    abridge(&call.arguments.to_string(), MAX_RESULT_BYTES)
                )
            })
        }
    }
}

#[cfg(test)]
mod tests {
    use drover_models::{Said, ToolRequest};

    use super::*;

    #[test]
    fn no_budget_parts_a_call_from_its_results_or_takes_the_unanswered_message() {
        let call = ToolRequest { id: "a".into(), name: "ls".into(), arguments: "{}".into() };
        let asking = Message::Assistant(Said { calls: vec![call.clone(); 2], ..Said::default() });
        let result = Message::result(&call, "x".repeat(90), Vec::new());
        let messages =
            [Message::user("one"), asking, result.clone(), result, Message::user("x".repeat(300))];
        let counts: std::collections::BTreeSet<_> =
            (0..400).map(|budget| older(&messages, budget)).collect();
        assert_eq!(Vec::from_iter(counts), [0, 1, 4]);
        assert_eq!(older(&messages[..4], 40), 4);
    }
}
