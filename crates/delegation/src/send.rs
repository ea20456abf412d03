//! `sessions_send`.

use std::time::Duration;

use drover_domain::chat::INTERNAL_CHANNEL;
use drover_domain::{Failure, Outcome, QueueMode, RunId, SessionKey, Status, StopReason};
use drover_engine::{Arrival, Route};
use drover_tools::{Plan, ToolError};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::caller::{ToolCaller, lists, parent_of};
use crate::exchange::Exchange;
use crate::spawn;

const USUAL_WAIT_SECONDS: u64 = 30;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Params {
    message: String,
    session_key: Option<String>,
    label: Option<String>,
    /// For its main session
    agent_id: Option<String>,
    /// 0 does not wait
    timeout_seconds: Option<u64>,
    mode: Option<Mode>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Notify,
    Steer,
    #[serde(alias = "resume")]
    Followup,
}

pub async fn send(params: Params, caller: ToolCaller) -> Result<Plan, ToolError> {
    let main = params.agent_id.as_ref().map(|agent| format!("agent:{agent}:main"));
    let name = params
        .session_key
        .as_ref()
        .or(params.label.as_ref())
        .or(main.as_ref())
        .ok_or("Give a sessionKey, a label or an agentId.")?;
    let target = caller.find(name).await?;
    let key = &target.session.key;
    let is_own_child = parent_of(&target.session).as_ref() == Some(caller.key());
    if !target.current || key == caller.key() || key.is_thread() || params.message.trim().is_empty()
    {
        return Err("Send a message that is not empty, to an open session that is neither this one nor a chat's thread.".into());
    }
    let config = caller.config();
    let other = &target.session.agent;
    let is_invited =
        config.tool_settings(caller.agent()).any(|it| lists(&it.agent_to_agent.allow, other))
            && other != caller.agent();
    let is_fenced =
        |agent| config.tool_settings(agent).find_map(|it| it.fs.workspace_only) == Some(true);
    let gain =
        caller.gain_in(&target.session).or((is_fenced(caller.agent()) && !is_fenced(other))
            .then_some("files outside its workspace"));
    if let Some(gain) = gain.filter(|_| !is_own_child && !is_invited) {
        return Err(format!("That session has {gain}, which this one is denied, so it cannot be given work. tools.agentToAgent.allow can permit that.").into());
    }
    // The end of a child's task reports for it, and an exchange on top of that would echo for ever.
    let is_one_shot =
        is_own_child && caller.store().anchors_of(key).await.is_ok_and(|it| it.is_empty());
    let is_own_parent = parent_of(&caller.session().await?.session).as_ref() == Some(key);
    let has_exchange = !is_one_shot
        && !is_own_parent
        && !caller.request.is_exchange()
        && params.mode != Some(Mode::Notify);
    if let Some(earlier) = caller
        .store()
        .task(&key.to_string())
        .await
        .map_err(Failure::from)?
        .filter(|it| is_one_shot && !it.status.is_open())
    {
        return Ok(Plan::free(format!("Send to {key}"), async move {
            let id = caller
                .delegator
                .clone()
                .spawn(spawn::follow_up(caller, earlier.spec, params.message))
                .await
                .ok()
                .flatten()
                .ok_or("Drover is stopping.")??;
            let own = json!({ "status": "accepted", "targetDisposition": "queued", "note": "Its answer will wake you." });
            Ok(drover_hooks::joined(head(&id, &target.session.key, false), own))
        }));
    }
    let exchange = Exchange { caller, target: Route::of(&target.session) };
    Ok(Plan::free(format!("Send to {key}"), deliver(params, exchange, has_exchange)))
}

async fn deliver(
    params: Params,
    exchange: Exchange,
    has_exchange: bool,
) -> Result<Value, ToolError> {
    let delegator = exchange.caller.delegator.clone();
    let key = exchange.target.key.clone();
    let mut request = exchange.request(
        &key,
        format!("[A message from the agent of {}.]\n{}", exchange.caller.key(), params.message),
    );
    if params.mode == Some(Mode::Steer) {
        request.arrival =
            Arrival::Chat { channel: INTERNAL_CHANNEL.to_owned(), mode: Some(QueueMode::Steer) };
    }
    let id = request.run_id.clone();
    let (accept, accepted) = tokio::sync::oneshot::channel();
    let stopped = delegator.stop_of([exchange.caller.key().clone(), key.clone()]);
    delegator.spawn(async move {
        let ended = exchange.start(request, exchange.target.clone()).await;
        let _ = accept.send(ended.as_ref().map(drop).map_err(Clone::clone));
        if let Some(ended) = ended.ok().filter(|_| has_exchange) {
            tokio::select! {
                biased;
                () = stopped => {}
                _ = async { exchange.carry_on(&params.message, ended.await).await } => {}
            }
        }
    });
    accepted.await.map_err(|_| "Drover is stopping.")??;
    let timeout = Duration::from_secs(
        params.timeout_seconds.unwrap_or(if params.mode == Some(Mode::Notify) {
            0
        } else {
            USUAL_WAIT_SECONDS
        }),
    );
    let outcome = if timeout.is_zero() {
        None
    } else {
        Some(tokio::time::timeout(timeout, delegator.engine().outcome_of(&id)).await)
    };
    let own = match outcome {
        None => json!({ "status": "accepted", "targetDisposition": "queued" }),
        Some(Err(_)) => json!({ "status": "timeout", "note": "It goes on. Do not send it again." }),
        Some(Ok(outcome)) => ending(&*outcome?),
    };
    Ok(drover_hooks::joined(head(&id, &key, has_exchange), own))
}

fn head(id: &RunId, key: &SessionKey, has_exchange: bool) -> Value {
    json!({ "runId": id, "sessionKey": key, "delivery": { "status": if has_exchange { "pending" } else { "skipped" }, "mode": "announce" } })
}

fn ending(Outcome { status, reply, .. }: &Outcome) -> Value {
    match status.problem() {
        Some(problem) => json!({ "status": "error", "error": problem }),
        None if *status == (Status::Completed { reason: StopReason::Steered }) => {
            json!({ "status": "accepted", "targetDisposition": "steered" })
        }
        None if *status == (Status::Completed { reason: StopReason::Yielded }) => {
            json!({ "status": "accepted", "targetDisposition": "waiting for its tasks" })
        }
        None if reply.trim().is_empty() => json!({ "status": "no_reply" }),
        None => json!({ "status": "ok", "reply": reply }),
    }
}
