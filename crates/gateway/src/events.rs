//! The events that belong to no run.

use std::sync::Arc;
use std::time::Duration;

use drover_domain::chat::Anchor;
use drover_domain::{Answers, Approval, Questions, RunId, Verdict};
use drover_engine::{IdleOutput, RequestEvent};
use drover_protocol::openclaw::{
    ApprovalResolvedEvent, AssistantMessage, ChatEvent, ChatState, RunHeader, TaskEvent,
};
use drover_protocol::{ApprovalRow, QuestionOutcome, QuestionRow, Scope, decider_name};
use tokio::time::{Instant, interval, interval_at};

use crate::clients::ConnectedClient;
use crate::methods::status;
use crate::now;

use crate::state::State;

const HEALTH_INTERVAL: Duration = Duration::from_mins(1);
const REFRESH_INTERVAL: Duration = Duration::from_secs(1);

/// Publishes what happens from this call on, whether or not the future has been polled.
pub fn publish(state: Arc<State>) -> impl Future<Output = ()> {
    let mut approvals = state.engine.decisions().approvals.events();
    let mut questions = state.engine.decisions().questions.events();
    let mut idle_outputs = state.engine.idle_output();
    let mut tasks = state.services().delegator.task_events();
    let mut refreshes = interval(REFRESH_INTERVAL);
    let mut checkups = interval_at(Instant::now() + HEALTH_INTERVAL, HEALTH_INTERVAL);
    async move {
        loop {
            tokio::select! {
                Some(event) = approvals.recv() => approval(&state, event),
                Some(event) = questions.recv() => question(&state, event),
                Ok(said) = idle_outputs.recv() => idle_output(&state, said).await,
                Ok(task) = tasks.recv() => state.clients.publish(|client| client.overhears(Scope::Read), || TaskEvent::Upserted { task }),
                _ = refreshes.tick() => state.refresh(),
                _ = checkups.tick() => health(&state).await,
            }
        }
    }
}

pub async fn health(state: &State) {
    if let Ok(health) = status::health(state).await {
        state.clients.publish(|client| client.overhears(Scope::Read), || health);
    }
}

fn approval(state: &State, RequestEvent { id, request, answer }: RequestEvent<Approval, Verdict>) {
    let wants = |client: &ConnectedClient| client.overhears(Scope::Approvals);
    let row = ApprovalRow::from(&*request);
    state.notifier.wake();
    let Some(verdict) = answer else {
        tracing::info!(%id, "approval requested");
        return state.clients.publish(wants, || row);
    };
    tracing::info!(%id, %verdict, "approval settled");
    state.clients.publish(wants, || ApprovalResolvedEvent {
        id,
        decision: verdict.decision,
        resolved_by: decider_name(&verdict.by).to_owned(),
        ts: now(),
        request: row.request,
    });
}

fn question(state: &State, RequestEvent { id, request, answer }: RequestEvent<Questions, Answers>) {
    let wants = |client: &ConnectedClient| client.overhears(Scope::Questions);
    state.notifier.wake();
    match answer {
        None => state.clients.publish(wants, || QuestionRow::from(&*request)),
        Some(answers) => {
            state.clients.publish(wants, || QuestionOutcome::settled(id, &answers));
        }
    }
}

/// What an agent says between turns is a finished message of its own, in each bound conversation.
async fn idle_output(state: &State, IdleOutput { key, text }: IdleOutput) {
    state.relay.watchers.session_changed(&key);
    let anchors = state.engine.store().anchors_of(&key).await.unwrap_or_default();
    let bound: Vec<_> = anchors
        .into_iter()
        .filter_map(|it| if let Anchor::Key(key) = it { Some(key) } else { None })
        .collect();
    for conversation in bound.iter().chain(bound.is_empty().then_some(&key)) {
        state.clients.publish(
            |client| client.overhears(Scope::Read),
            || ChatEvent {
                run: RunHeader {
                    run_id: RunId::random(),
                    session_key: conversation.clone(),
                    agent_id: key.agent().cloned(),
                    seq: 1,
                },
                state: ChatState::Final {
                    stop_reason: "stop".to_owned(),
                    message: Some(AssistantMessage::new(&text)),
                },
            },
        );
    }
}
