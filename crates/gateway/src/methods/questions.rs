//! `question.*`: one client asks, another answers.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use drover_domain::text::list as listed;
use drover_domain::{Answers, ApprovalId, Decider, Question, Questions, RunId};
use drover_engine::NotOpen;
use drover_protocol::ErrorShape;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::approvals::patience;
use super::sessions::key_of;
use super::{Call, Handled, NoParams, Reply, invalid};

const MAX_BYTES: usize = 64 << 10;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RequestParams {
    questions: Vec<Question>,
    session_key: Option<String>,
    run_id: Option<RunId>,
    timeout_ms: Option<u64>,
}

pub async fn request(call: Call, params: RequestParams) -> Handled {
    let (engine, questions) = (call.state.engine.clone(), params.questions);
    let board = &engine.decisions().questions;
    let patience = patience(params.timeout_ms, board.pending().len())?;
    let ids: HashSet<_> = questions.iter().map(|it| &it.question_id).collect();
    let has_labels =
        |it: &Question| it.options.iter().all(|it| it.get("label").is_some_and(Value::is_string));
    if !(1..=3).contains(&questions.len())
        || ids.len() < questions.len()
        || !questions.iter().all(has_labels)
    {
        return Err(invalid(
            "Give 1 to 3 questions with distinct ids, and a label for each option.",
        ));
    }
    check_size(&json!(questions))?;
    let (id, now) = (ApprovalId::random_for_question(), Timestamp::now());
    let request = Questions {
        id: id.clone(),
        session_key: params.session_key.map(|key| key_of(&call.state, &key, None)).transpose()?,
        run_id: params.run_id,
        questions,
        created_at: now,
        expires_at: now + patience,
    };
    let reply = json!({ "id": id, "expiresAtMs": request.expires_at.as_millisecond() });
    let (record, silence) = (json!(request), Answers::none(Decider::Silence));
    let answers = board.open(id.clone(), request, patience, silence);
    tokio::spawn(async move {
        let answers = json!(answers.await);
        if let Err(error) = engine.store().record_decision(id, record, answers).await {
            tracing::error!(%error, "an answer was not recorded");
        }
    });
    Ok(Reply::Now(reply))
}

fn check_size(value: &Value) -> Result<(), ErrorShape> {
    if value.to_string().len() > MAX_BYTES {
        return Err(invalid(format!("Questions and answers are at most {} KiB.", MAX_BYTES >> 10)));
    }
    Ok(())
}

pub fn row(request: &Questions) -> Value {
    json!({
        "id": request.id, "questions": request.questions, "status": "pending",
        "sessionKey": request.session_key, "runId": request.run_id,
        "createdAtMs": request.created_at.as_millisecond(), "expiresAtMs": request.expires_at.as_millisecond(),
    })
}

pub fn result(id: &ApprovalId, answers: &Answers) -> Value {
    match answers.by {
        Decider::Person { .. } => {
            json!({ "id": id, "status": "answered", "answers": { "answers": answers.chosen } })
        }
        _ => json!({ "id": id, "status": "expired" }),
    }
}

pub async fn list(call: Call, _: NoParams) -> Handled {
    let open = call.state.engine.decisions().questions.pending();
    Ok(Reply::Now(json!({ "questions": open.iter().map(|it| row(it)).collect::<Value>() })))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ResolveParams {
    id: ApprovalId,
    answers: Chosen,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Chosen {
    answers: BTreeMap<String, Vec<String>>,
}

pub async fn resolve(call: Call, ResolveParams { id, answers }: ResolveParams) -> Handled {
    let (board, chosen) = (&call.state.engine.decisions().questions, answers.answers);
    let request = board.request(&id).map_err(|it| not_open(&it))?;
    let ids = || request.questions.iter().map(|it| &it.question_id);
    if chosen.len() != ids().len()
        || !ids().all(|id| chosen.get(id).is_some_and(|it| !it.is_empty()))
    {
        return Err(invalid(format!("Answer each of these, and no other: {}.", listed(ids()))));
    }
    check_size(&json!(chosen))?;
    let answers = Answers { chosen, by: Decider::Person { name: call.peer.name() } };
    let reply = result(&id, &answers);
    board.settle(&id, answers).map_err(|it| not_open(&it))?;
    Ok(Reply::Now(reply))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WaitParams {
    id: ApprovalId,
    timeout_ms: Option<u64>,
}

pub async fn wait(call: Call, WaitParams { id, timeout_ms }: WaitParams) -> Handled {
    let patience = timeout_ms.map_or(Duration::MAX, Duration::from_millis);
    Ok(Reply::later(async move {
        let answers = call.state.engine.decisions().questions.answer(&id);
        match tokio::time::timeout(patience, answers).await {
            Ok(answers) => Ok(result(&id, &answers.ok_or_else(|| not_open(&NotOpen::Unknown))?)),
            Err(_) => Ok(json!({ "id": id, "status": "pending" })),
        }
    }))
}

fn not_open(why: &NotOpen) -> ErrorShape {
    match why {
        NotOpen::Settled => invalid("That question is already resolved; the first answer stands.")
            .with("reason", "QUESTION_ALREADY_TERMINAL"),
        NotOpen::Unknown => {
            invalid("unknown or expired question id. question.list shows the open ones.")
                .with("reason", "QUESTION_NOT_FOUND")
        }
    }
}
