//! `question.*`: one client asks, another answers.

use std::collections::HashSet;
use std::time::Duration;

use drover_domain::text::list as listed;
use drover_domain::{Answers, ApprovalId, Decider, Question, Questions};
use drover_engine::NotOpen;
use drover_protocol::{
    ErrorCode, ErrorShape, NoParams, QuestionListResponse, QuestionOutcome, QuestionRequestParams,
    QuestionRequestResponse, QuestionResolveParams, QuestionRow, QuestionStatus,
    QuestionWaitParams,
};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::approvals::{RESTARTING, request_timeout};
use super::sessions::key_of;
use super::{Call, Handled, Reply, invalid};

const MAX_BYTES: usize = 64 << 10;

pub async fn request(
    call: Call,
    params: QuestionRequestParams,
) -> Handled<QuestionRequestResponse> {
    let engine = call.state.engine.clone();
    let open = &engine.decisions().questions;
    let timeout = request_timeout(params.timeout_ms, open.pending().len())?;
    let questions = params.questions;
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
    check_size(&questions)?;
    let id = ApprovalId::random_for_question();
    let now = Timestamp::now();
    let request = Questions {
        id: id.clone(),
        session_key: params.session_key.map(|key| key_of(&call.state, &key, None)).transpose()?,
        run_id: params.run_id,
        questions,
        created_at: now,
        expires_at: now + timeout,
    };
    let response = QuestionRequestResponse {
        id: id.clone(),
        expires_at_ms: request.expires_at.as_millisecond(),
    };
    let answers = open.open(id.clone(), request.clone(), timeout, Answers::none(Decider::Silence));
    tokio::spawn(async move {
        let answers = answers.await;
        if let Err(error) = engine.store().record_decision(id, request, answers).await {
            tracing::error!(%error, "an answer was not recorded");
        }
    });
    Ok(Reply::Now(response))
}

fn check_size(value: &impl Serialize) -> Result<(), ErrorShape> {
    if drover_domain::json::size(value) > MAX_BYTES {
        return Err(invalid(format!("Questions and answers are at most {} KiB.", MAX_BYTES >> 10)));
    }
    Ok(())
}

pub async fn list(call: Call, _: NoParams) -> Handled<QuestionListResponse> {
    let open = call.state.engine.decisions().questions.pending();
    let questions = open.iter().map(|it| QuestionRow::from(&**it)).collect();
    Ok(Reply::Now(QuestionListResponse { questions }))
}

pub async fn resolve(
    call: Call,
    QuestionResolveParams { id, answers }: QuestionResolveParams,
) -> Handled<QuestionOutcome> {
    let open = &call.state.engine.decisions().questions;
    let request = open.request(&id).map_err(|it| not_open(&it))?;
    let chosen = answers.answers;
    let ids = || request.questions.iter().map(|it| &it.question_id);
    if chosen.len() != ids().len()
        || !ids().all(|id| chosen.get(id).is_some_and(|it| !it.is_empty()))
    {
        return Err(invalid(format!("Answer each of these, and no other: {}.", listed(ids()))));
    }
    check_size(&chosen)?;
    let answers = Answers { chosen, by: Decider::Person { name: call.client.name() } };
    let outcome = QuestionOutcome::settled(id.clone(), &answers);
    open.settle(&id, answers).map_err(|it| not_open(&it))?;
    Ok(Reply::Now(outcome))
}

pub async fn wait(
    call: Call,
    QuestionWaitParams { id, timeout_ms }: QuestionWaitParams,
) -> Handled<QuestionOutcome> {
    let timeout = timeout_ms.map_or(Duration::MAX, Duration::from_millis);
    Ok(Reply::later(async move {
        let answers = call.state.engine.decisions().questions.answer(&id);
        match tokio::time::timeout(timeout, answers).await {
            Ok(Some(answers)) => Ok(QuestionOutcome::settled(id, &answers)),
            Ok(None) => Err(not_open(&NotOpen::Unknown)),
            Err(_) => Ok(QuestionOutcome { id, status: QuestionStatus::Pending, answers: None }),
        }
    }))
}

fn not_open(why: &NotOpen) -> ErrorShape {
    match why {
        NotOpen::Settled => invalid("That question is already resolved; the first answer stands.")
            .with("reason", "QUESTION_ALREADY_TERMINAL"),
        NotOpen::Closed => ErrorCode::Unavailable.because(RESTARTING),
        NotOpen::Unknown => {
            invalid("unknown or expired question id. question.list shows the open ones.")
                .with("reason", "QUESTION_NOT_FOUND")
        }
    }
}
