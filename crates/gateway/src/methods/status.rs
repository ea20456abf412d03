//! The methods that describe the gateway.

use std::collections::BTreeMap;
use std::time::Instant;

use drover_chat::{LinkState, LinkStatus};
use drover_domain::{AccountId, AgentId, Task};
use drover_protocol::{ErrorShape, SessionInfo};
use drover_store::{SessionQuery, TaskQuery};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Call, Handled, NoParams, Reply, stored};
use crate::now;
use crate::state::State;

const RECENT: u32 = 5;

fn agents(state: &State) -> (AgentId, Vec<Value>) {
    let setup = state.engine.setup();
    let (agents, default) = (&setup.config.agents, setup.config.agents.default_id());
    let row = |id: &AgentId| {
        let agent = agents.get(id);
        let folder =
            agent.and_then(|it| Some(it.folder()?.0)).or(agents.defaults.workspace.as_ref());
        json!({
            "id": id, "agentId": id, "workspace": folder.map(|it| it.to_string_lossy()),
            "model": { "primary": agents.model_of(id).and_then(|(model, _)| model.primary()) },
        })
    };
    let rows =
        agents.ids().chain(agents.get(&default).is_none().then_some(&default)).map(row).collect();
    (default, rows)
}

pub async fn list_agents(call: Call, _: NoParams) -> Handled {
    let (default, agents) = agents(&call.state);
    Ok(Reply::Now(json!({
        "defaultId": default, "ownership": "sole", "selectionRequired": false, "mainKey": "main",
        "scope": "per-sender", "agents": agents,
    })))
}

async fn sessions(state: &State) -> Result<Value, ErrorShape> {
    let (store, query) = (state.engine.store(), SessionQuery { limit: RECENT, ..<_>::default() });
    let (recent, count) = store.sessions(query).await.map_err(stored)?;
    let recent: Vec<_> = recent.iter().map(SessionInfo::new).collect();
    Ok(json!({ "path": store.path().to_string_lossy(), "count": count, "recent": recent }))
}

async fn tasks(state: &State) -> Result<Value, ErrorShape> {
    let tasks = state.engine.store().tasks(TaskQuery::default()).await.map_err(stored)?;
    let count_by = |name: fn(&Task) -> &'static str| {
        tasks.iter().fold(BTreeMap::<_, usize>::new(), |mut counts, task| {
            *counts.entry(name(task)).or_default() += 1;
            counts
        })
    };
    Ok(json!({
        "total": tasks.len(), "active": tasks.iter().filter(|it| it.status.is_open()).count(),
        "byStatus": count_by(|it| it.status.name()), "byRuntime": count_by(|it| it.spec.runtime.name()),
    }))
}

pub async fn health(state: &State) -> Result<Value, ErrorShape> {
    let (started, (default, agents)) = (Instant::now(), agents(state));
    let (sessions, links) = (sessions(state).await?, state.desk.links());
    // A channel is as its default account is, or with none, its first.
    let mut channels = serde_json::Map::new();
    for link in &links {
        if link.account.id == AccountId::default()
            || !channels.contains_key(link.account.channel.as_str())
        {
            channels.insert(link.account.channel.to_string(), account(link));
        }
    }
    Ok(json!({
        "ok": !state.draining.is_cancelled(), "ts": now(), "durationMs": started.elapsed().as_millis(),
        "channelOrder": channels.keys().collect::<Vec<_>>(), "channels": channels,
        "defaultAgentId": default, "agents": agents,
        "sessions": sessions,
    }))
}

fn account(LinkStatus { account, state, name, problem }: &LinkStatus) -> Value {
    json!({
        "channel": account.channel, "accountId": account.id, "state": state, "name": name, "lastError": problem,
        "configured": true, "running": *state != LinkState::Stopped, "connected": *state == LinkState::Connected,
    })
}

pub async fn get_channels(call: Call, _: ProbeParams) -> Handled {
    Ok(Reply::Now(
        json!({ "ts": now(), "accounts": call.state.desk.links().iter().map(account).collect::<Value>() }),
    ))
}

/// The options ask for channels to be probed. Their state is always current, so there is no need.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProbeParams {
    #[serde(rename = "probe", alias = "includeChannelSummary")]
    _probe: Option<bool>,
}

pub async fn get_health(call: Call, _: ProbeParams) -> Handled {
    health(&call.state).await.map(Reply::Now)
}

pub async fn get_status(call: Call, _: ProbeParams) -> Handled {
    let (state, engine) = (&call.state, &call.state.engine);
    Ok(Reply::Now(json!({
        "runtimeVersion": env!("CARGO_PKG_VERSION"),
        "pid": std::process::id(),
        "uptimeMs": state.started.elapsed().as_millis(),
        "draining": state.draining.is_cancelled(),
        "heartbeat": { "defaultAgentId": engine.setup().config.agents.default_id(), "agents": [] },
        "channelSummary": state.desk.links().iter().map(|it| format!("{}: {:?}", it.account, it.state).to_lowercase()).collect::<Value>(),
        "sessions": sessions(state).await?,
        "tasks": tasks(state).await?,
        "activeRuns": engine.runs_in(None).len(),
        "liveWorkers": engine.live_workers(),
        "connections": state.peers.all().len(),
        "pendingApprovals": engine.decisions().approvals.pending().len(),
    })))
}
