//! The methods that start, await and stop runs.

use std::sync::Arc;
use std::time::Duration;

use drover_commands::CommandServices;
use drover_commands::table::{self, Verb};
use drover_domain::chat::INTERNAL_CHANNEL;
use drover_domain::{Caller, Outcome, RunId, SessionKey};
use drover_engine::{Arrival, Selector, Stop, StopScope, Submission, TurnRequest};
use drover_protocol::methods::{Agent, ChatSend};
use drover_protocol::{
    Acceptance, AcceptanceStatus, AgentParams, AgentResponse, AgentWaitParams, AgentWaitResponse,
    ChatAbortParams, ChatAbortResponse, ChatSendParams, ChatSendResponse, ErrorCode, ErrorShape,
    GatewayResult, MAX_MESSAGE_BYTES, RunEnd, Scope, WaitTimeout,
};
use futures_util::FutureExt;
use futures_util::future::OptionFuture;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio_util::sync::CancellationToken;

use super::sessions::{key_of, require_session};
use super::uploads::keep;
use super::{Answer, Call, Handled, Reply, invalid, stored};
use crate::{DeliveryTarget, destination, now};

const DEFAULT_WAIT_MS: u64 = 30_000;

pub async fn agent(call: Call, params: AgentParams) -> Handled<AgentResponse> {
    let wrong = |problem: &str| invalid(format!("invalid agent params: {problem}"));
    let client = &call.client;
    let mut params = params;
    client.mark_as_script();
    let destination = destination(&params).map_err(|it| wrong(&it.message))?;
    if params.idempotency_key.is_none() {
        return Err(wrong("missing field `idempotencyKey`"));
    }
    if params.extra_system_prompt.as_ref().is_some_and(|it| !it.trim().is_empty()) {
        return Err(wrong("this gateway takes no extraSystemPrompt. Put it in the message."));
    }
    check_message(params.message.as_deref().unwrap_or_default()).map_err(|it| wrong(&it))?;
    // These do what the owner's commands do.
    if params.cwd.is_some()
        || params.permissions.is_some()
        || params.sandbox.is_some()
        || params.fresh == Some(true)
        || params.worktree == Some(true)
        || params.env.is_some()
    {
        client.grant.require(Scope::Admin)?;
    }
    params.caller_dir.take_if(|_| !client.grant.allows(Scope::Admin));
    params.caller_env.take_if(|_| !client.grant.allows(Scope::Admin));
    params.attended.take_if(|_| !client.grant.allows(Scope::Approvals));
    if [&params.cwd, &params.caller_dir].into_iter().flatten().any(|it| it.is_relative()) {
        return Err(wrong("a folder must be an absolute path"));
    }

    let media = call.state.engine.snapshot().paths.media();
    let attachments = keep(&media, params.attachments.take().unwrap_or_default()).await?;
    if attachments.iter().any(|it| it.is_voice) {
        return Err(wrong("it takes no voice note. Send that with chat.send."));
    }
    let mut request = TurnRequest { attachments, ..crate::turn_request(params) };
    let id = request.run_id.clone();
    let services = call.state.services().clone();
    let target = match &destination {
        Some(destination) => {
            Some(DeliveryTarget::find(destination, &services.engine, &mut request).await?)
        }
        None => None,
    };
    let place = client.next_place();
    let events = match submit(&call, request).await? {
        Submission::Accepted(events) => events,
        Submission::InFlight(route) => {
            let run = Acceptance::in_flight(id, route.key, route.agent);
            return Ok(Reply::Now(AgentResponse::Accepted(run)));
        }
        Submission::Finished(outcome) => {
            return Ok(Reply::Later(result(services, outcome, target).boxed()));
        }
    };
    let run = Arc::clone(events.run());
    call.acknowledge_at::<Agent>(
        place,
        &AgentResponse::Accepted(Acceptance {
            run_id: Some(id),
            status: AcceptanceStatus::Accepted,
            session_key: Some(run.conversation().clone()),
            agent_id: Some(run.agent().clone()),
            accepted_at: Some(now()),
            timeout: Some(run.timeout().map_or(0, |timeout| timeout.as_secs())),
            verbose: run.is_verbose(),
        }),
    );
    let sent = call.state.callers.follow_new(client, events);
    let relayed = call.state.relay.finished(run.id());
    Ok(Reply::Later(Box::pin(async move {
        // A run that is left to the next gateway never ends here, and the connection's close says so.
        let outcome = run.ended().await;
        relayed.await;
        OptionFuture::from(sent.map(CancellationToken::cancelled_owned)).await;
        result(services, outcome, target).await
    })))
}

async fn result(
    services: CommandServices,
    outcome: Arc<Outcome>,
    target: Option<DeliveryTarget>,
) -> Answer<AgentResponse> {
    // A task of its own, so that a client that leaves cannot cut a send short.
    let sending = target.map(|target| tokio::spawn(async move { target.status(&services).await }));
    let delivery = OptionFuture::from(sending).await.and_then(Result::ok);
    let error = outcome.status.failure().cloned().map(ErrorShape::from);
    Answer::Payload(AgentResponse::Ended(Box::new(GatewayResult::new(&outcome, delivery))), error)
}

pub fn check_message(message: &str) -> Result<(), String> {
    if message.len() > MAX_MESSAGE_BYTES {
        Err(format!(
            "the message is larger than {} MiB. Leave it in a file.",
            MAX_MESSAGE_BYTES >> 20
        ))
    } else if message.trim().is_empty() {
        Err("`message` is missing or empty".into())
    } else {
        Ok(())
    }
}

pub fn stopping() -> ErrorShape {
    let message = "The gateway is stopping and takes no new turn. Send it again shortly.";
    ErrorCode::Unavailable.because(message).retry_after(Duration::from_secs(1))
}

pub async fn submit(call: &Call, request: TurnRequest) -> Result<Submission, ErrorShape> {
    let state = &call.state;
    if state.draining.is_cancelled() {
        let known = state.engine.store().turn_state(&request.run_id).await.map_err(stored)?;
        return known.map(Submission::from).ok_or_else(stopping);
    }
    Ok(state.dispatcher.receive(request, call.sender()).await?)
}

pub async fn send(call: Call, params: ChatSendParams) -> Handled<ChatSendResponse> {
    let has_voice = params.attachments.iter().flatten().any(|it| it.is_voice == Some(true));
    if !has_voice || !params.message.trim().is_empty() {
        check_message(&params.message)
            .map_err(|problem| invalid(format!("invalid chat.send params: {problem}")))?;
    }
    let id = params.idempotency_key;
    if let Some(wanted) = &params.session_id {
        let key = key_of(&call.state, &params.session_key, params.agent_id.as_ref())?;
        require_session(&call, &key, wanted, &id).await?;
    }
    let selector =
        Selector { agent: params.agent_id, key: Some(params.session_key), ..Selector::default() };
    let request = TurnRequest {
        run_id: id.clone(),
        attachments: keep(
            &call.state.engine.snapshot().paths.media(),
            params.attachments.unwrap_or_default(),
        )
        .await?,
        thinking: params.thinking.map(|level| level.to_lowercase()),
        timeout_seconds: params.timeout_ms.map(|ms| ms.div_ceil(1000)),
        arrival: Arrival::Chat { channel: INTERNAL_CHANNEL.to_owned(), mode: params.queue_mode },
        caller: Caller::Person,
        ..TurnRequest::new(selector, params.message)
    };
    if has_voice {
        // The connection's other requests must not wait for a transcript.
        return Ok(Reply::spawned(send_spoken(call, request)));
    }
    let place = call.client.next_place();
    let command =
        table::parse_for(&call.state.engine.snapshot(), &request.message).map(|(it, _)| it.verb);
    let submission = submit(&call, request).await?;
    let mut response = sent(id, &submission);
    if let (Some(Verb::Task | Verb::Check | Verb::Fix | Verb::Ship), Submission::Accepted(events)) =
        (command, &submission)
    {
        response.session_key = Some(events.run().key().clone());
    }
    call.acknowledge_at::<ChatSend>(place, &response);
    if let Submission::Accepted(events) = submission {
        call.state.callers.follow_new(&call.client, events);
    }
    Ok(Reply::Sent)
}

async fn send_spoken(call: Call, mut request: TurnRequest) -> Result<ChatSendResponse, ErrorShape> {
    let (id, state) = (request.run_id.clone(), &call.state);
    if let Some(known) = state.engine.store().turn_state(&id).await.map_err(stored)? {
        return Ok(sent(id, &known.into()));
    }
    let (mut stops, route) = (state.engine.stops(), state.engine.route(&request).await?);
    let mut paragraphs =
        Vec::from_iter(Some(request.message.to_string()).filter(|it| !it.trim().is_empty()));
    for recording in request.attachments.iter().filter(|it| it.is_voice) {
        let transcriber = state.dispatcher.transcriber(&route.agent)?;
        tokio::select! {
            transcript = transcriber.transcribe(recording) => paragraphs.push(transcript?.labelled()),
            () = stopped(&mut stops, &route.key) => return Err(invalid("The session was stopped while its voice note was being transcribed.".to_owned())),
        }
    }
    drop(stops);
    request.message = paragraphs.join("\n\n").into();
    let submission = submit(&call, request).await?;
    let response = sent(id, &submission);
    if let Submission::Accepted(events) = submission {
        state.callers.follow_new(&call.client, events);
    }
    Ok(response)
}

/// Returns once a person stops the session. Until it is a run, a voice note is out of the engine's reach.
async fn stopped(stops: &mut UnboundedReceiver<Stop>, key: &SessionKey) {
    while stops.recv().await.is_some_and(|it| it.key != *key || it.scope != StopScope::Session) {}
}

fn sent(run_id: RunId, submission: &Submission) -> ChatSendResponse {
    let status = match submission {
        Submission::Accepted(_) => ChatSendResponse::STARTED,
        Submission::InFlight(_) => ChatSendResponse::IN_FLIGHT,
        Submission::Finished(outcome) => outcome.status.name(),
    };
    ChatSendResponse { run_id, status: status.to_owned(), session_key: None }
}

pub async fn wait(
    call: Call,
    AgentWaitParams { run_id, timeout_ms, after_seq }: AgentWaitParams,
) -> Handled<AgentWaitResponse> {
    let engine = call.state.engine.clone();
    let sent = call.state.callers.follow_again(&call.client, &run_id, after_seq);
    let has_gap = after_seq.is_some() && sent.is_none();
    let known = engine.store().turn_state(&run_id).await.map_err(stored)?.map(Submission::from);
    let timeout = Duration::from_millis(timeout_ms.unwrap_or(DEFAULT_WAIT_MS));
    Ok(Reply::later(async move {
        let outcome = match known {
            Some(Submission::Finished(outcome)) => outcome,
            _ => match tokio::time::timeout(timeout, engine.outcome_of(&run_id)).await {
                Ok(outcome) => outcome?,
                Err(_) => {
                    return Ok(AgentWaitResponse::TimedOut {
                        run_id,
                        status: WaitTimeout::Timeout,
                    });
                }
            },
        };
        OptionFuture::from(sent.map(CancellationToken::cancelled_owned)).await;
        Ok(AgentWaitResponse::Ended(RunEnd { has_gap, ..RunEnd::from(&*outcome) }))
    }))
}

pub async fn abort(call: Call, params: ChatAbortParams) -> Handled<ChatAbortResponse> {
    let engine = &call.state.engine;
    let key = key_of(&call.state, &params.session_key, params.agent_id.as_ref())?;
    let mut runs = engine.runs_in(Some(&key));
    runs.retain(|run| params.run_id.as_ref().is_none_or(|named| named == run));
    let returned = engine.returned_by(&runs);
    match params.run_id {
        None => runs = engine.stop(&key).await?,
        Some(_) => engine.cancel(&runs),
    }
    Ok(Reply::later(async move {
        Ok(ChatAbortResponse {
            ok: true,
            aborted: !runs.is_empty(),
            run_ids: runs,
            returned: returned.await,
        })
    }))
}
