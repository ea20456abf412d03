//! `ask_user`.

use std::time::Duration;

use drover_domain::{Answers, ApprovalId, Decider, Question, Questions, TurnEvent, json};
use drover_tools::{Plan, ToolError};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, json};

use drover_delegation::ToolCaller;

const MAX_QUESTIONS: usize = 3;
const MAX_BYTES: usize = 16 << 10;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Params {
    questions: Vec<Asked>,
    #[schemars(skip)]
    timeout_seconds: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
struct Asked {
    question: String,
    header: Option<String>,
    options: Option<Vec<Choice>>,
}

#[derive(Deserialize, JsonSchema)]
struct Choice {
    label: String,
    description: Option<String>,
}

/// Takes the question down when its call is dropped, unless its turn keeps it for a later answer.
struct Open<'a>(&'a ToolCaller, &'a ApprovalId);

fn cancel(caller: &ToolCaller, id: &ApprovalId) {
    let _ = caller.engine().decisions().questions.settle(id, Answers::none(Decider::Cancellation));
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        if !self.0.request.waits_for_answers {
            cancel(self.0, self.1);
        }
    }
}

pub async fn ask(params: Params, caller: ToolCaller) -> Result<Plan, ToolError> {
    let option = |it: Choice| {
        [("label", Some(it.label)), ("description", it.description)]
            .into_iter()
            .filter_map(|(key, text)| Some((key.to_owned(), text?.into())))
            .collect::<Map<_, _>>()
    };
    let question = |(it, number): (Asked, u8)| Question {
        question_id: format!("q{number}"),
        header: it.header.unwrap_or_else(|| "Question".to_owned()),
        question: it.question,
        options: it.options.into_iter().flatten().map(option).collect(),
    };
    let questions: Vec<_> = params.questions.into_iter().zip(1..u8::MAX).map(question).collect();
    if !(1..=MAX_QUESTIONS).contains(&questions.len()) || json::size(&questions) > MAX_BYTES {
        return Err(format!(
            "Ask 1 to {MAX_QUESTIONS} questions, of at most {} KiB in all.",
            MAX_BYTES >> 10
        )
        .into());
    } else if !caller.engine().decisions().can_ask(&caller.request) {
        return Err("Nobody is there to ask. Go on with your best judgement, or end the turn with your question.".into());
    }
    let most = caller.request.answer_timeout();
    let timeout =
        params.timeout_seconds.filter(|it| *it > 0).map_or(most, Duration::from_secs).min(most);
    Ok(Plan::free("Ask the user", async move {
        let id = ApprovalId::random_for_question();
        let now = Timestamp::now();
        let tool_events = &caller.turn_tools.toolbox.tool_events;
        let session_key = Some(caller.key().clone());
        let run_id = Some(caller.request.run_id.clone());
        let request = Questions {
            id: id.clone(),
            session_key,
            run_id,
            questions,
            created_at: now,
            expires_at: now + timeout,
        };
        // An agent that has given up a call may ask the same again.
        for earlier in caller.engine().decisions().questions.pending() {
            if earlier.session_key == request.session_key && earlier.questions == request.questions
            {
                cancel(&caller, &earlier.id);
            }
        }
        let mut events = caller.engine().decisions().questions.events();
        let _open = Open(&caller, &id);
        // The turn opens the question, so that none is open of which its turn knows nothing.
        tool_events.event(TurnEvent::QuestionAsked(Box::new(request.clone()))).await;
        let mut chosen = None;
        while chosen.is_none()
            && let Some(event) = events.recv().await
        {
            chosen = event.answer.filter(|_| event.id == id).map(|it| it.chosen);
        }
        let chosen = chosen.unwrap_or_default();
        tool_events.event(TurnEvent::QuestionSettled { id: id.clone() }).await;
        let answered = request.questions.iter().filter_map(|it| Some(json!({ "question": it.question, "answer": chosen.get(&it.question_id)?.join(", ") })));
        Ok(
            json!({ "status": if chosen.is_empty() { "no_answer" } else { "answered" }, "answers": answered.collect::<Vec<_>>() }),
        )
    }))
}
