//! The methods that describe the gateway: its state, agents, channels and commands.

use std::collections::BTreeMap;
use std::time::Instant;

use drover_commands::{Menu, Reader};
use drover_delivery::{AccountStatus, ConnectionState};
use drover_domain::{AccountId, AgentId, Backend, HarnessId};
use drover_engine::Route;
use drover_protocol::{
    AccountRow, AccountState, AgentModel, AgentRow, AgentsListResponse, AgentsStartableResponse,
    ChannelsStatusResponse, CommandRow, CommandsListParams, CommandsListResponse, ErrorShape,
    HealthResponse, Heartbeat, NoParams, ProbeParams, SessionInfo, SessionsSummary, StatusResponse,
    TasksSummary,
};
use drover_store::SessionQuery;
use indexmap::IndexSet;

use super::sessions::{behind, key_of};
use super::{Call, Handled, Reply, stored};
use crate::state::State;
use crate::{millis, now};

const RECENT_SESSIONS: u32 = 5;
/// The harness that would only lead back to this gateway.
const THIS_GATEWAY: &str = "drover";

pub async fn list_agents(call: Call, _: NoParams) -> Handled<AgentsListResponse> {
    let (default_id, agents) = agents(&call.state);
    Ok(Reply::Now(AgentsListResponse {
        default_id,
        ownership: "sole".to_owned(),
        selection_required: false,
        main_key: "main".to_owned(),
        scope: "per-sender".to_owned(),
        agents,
    }))
}

pub async fn startable_agents(call: Call, _: NoParams) -> Handled<AgentsStartableResponse> {
    let snapshot = call.state.engine.snapshot();
    let agents = &snapshot.config.agents;
    let main = agents.default_id();
    let has_model =
        agents.model_of(&main).is_some() || snapshot.runtimes.first_usable(&main).is_some();
    let own = agents
        .ids()
        .chain((has_model && agents.get(&main).is_none()).then_some(&main))
        .map(ToString::to_string);
    let needs_no_download = |id: &HarnessId| {
        snapshot.harnesses.get(id).is_ok_and(|it| it.check().is_ok() && it.announcement().is_none())
    };
    let harnesses = snapshot
        .harnesses
        .installed()
        .into_iter()
        .chain(snapshot.harnesses.ids().into_iter().filter(needs_no_download));
    let ids: IndexSet<_> =
        own.chain(harnesses.map(|id| id.to_string()).filter(|id| id != THIS_GATEWAY)).collect();
    let profile = |id: &String| match id.parse().map(|it| snapshot.first_choice(&it)) {
        Ok(Ok((Backend::Acp, harness, _))) => snapshot.config.permissions_on(&harness),
        _ => snapshot.config.acp.permission_mode,
    };
    let permissions = ids.iter().map(|id| (id.clone(), profile(id))).collect();
    Ok(Reply::Now(AgentsStartableResponse { permissions, agents: ids.into_iter().collect() }))
}

pub async fn list_commands(
    call: Call,
    params: CommandsListParams,
) -> Handled<CommandsListResponse> {
    let engine = &call.state.engine;
    let stored = match &params.session_key {
        Some(key) => behind(&call.state, &key_of(&call.state, key, None)?).await?,
        None => None,
    };
    let reader = Reader { is_owner: true, is_in_chat: false };
    let menu = match stored {
        Some(stored) => Menu::of(engine, &Route::of(&stored.session), reader).await?,
        None => Menu::whole(&engine.snapshot()),
    };
    Ok(Reply::Now(CommandsListResponse { commands: command_rows(menu) }))
}

fn command_rows(Menu { commands, own }: Menu) -> Vec<CommandRow> {
    let ours = commands.into_iter().filter(|it| !it.summary.is_empty()).map(|it| CommandRow {
        name: it.full_name(),
        arguments: it.arguments.to_owned(),
        summary: it.summary.to_owned(),
    });
    let own = own.into_iter().map(|it| CommandRow {
        name: it.name,
        arguments: String::new(),
        summary: it.summary,
    });
    ours.chain(own).collect()
}

pub async fn get_channels(call: Call, _: ProbeParams) -> Handled<ChannelsStatusResponse> {
    let accounts = call.state.services().accounts.all().into_iter().map(account).collect();
    Ok(Reply::Now(ChannelsStatusResponse { ts: now(), accounts }))
}

pub async fn get_health(call: Call, _: ProbeParams) -> Handled<HealthResponse> {
    health(&call.state).await.map(Reply::Now)
}

pub async fn get_status(call: Call, _: ProbeParams) -> Handled<StatusResponse> {
    let state = &call.state;
    let engine = &state.engine;
    let summary = |it: &AccountStatus| format!("{}: {:?}", it.account, it.state).to_lowercase();
    Ok(Reply::Now(StatusResponse {
        sessions: sessions(state).await?,
        tasks: tasks(state).await?,
        runtime_version: env!("CARGO_PKG_VERSION").to_owned(),
        pid: std::process::id(),
        uptime_ms: millis(state.started.elapsed()),
        draining: state.draining.is_cancelled(),
        heartbeat: Heartbeat {
            default_agent_id: engine.snapshot().config.agents.default_id(),
            agents: Vec::new(),
        },
        channel_summary: state.services().accounts.all().iter().map(summary).collect(),
        active_runs: engine.runs_in(None).len(),
        live_workers: engine.live_workers(),
        connections: state.clients.all().len(),
        pending_approvals: engine.decisions().approvals.pending().len(),
    }))
}

pub async fn health(state: &State) -> Result<HealthResponse, ErrorShape> {
    let started = Instant::now();
    let (default_agent_id, agents) = agents(state);
    let sessions = sessions(state).await?;
    let mut channels = BTreeMap::new();
    for row in state.services().accounts.all().into_iter().map(account) {
        if row.account_id == AccountId::default() || !channels.contains_key(row.channel.as_str()) {
            channels.insert(row.channel.to_string(), row);
        }
    }
    Ok(HealthResponse {
        ok: !state.draining.is_cancelled(),
        ts: now(),
        duration_ms: millis(started.elapsed()),
        channel_order: channels.keys().cloned().collect(),
        channels,
        default_agent_id,
        agents,
        sessions,
    })
}

/// The default agent's id, and every agent's row.
fn agents(state: &State) -> (AgentId, Vec<AgentRow>) {
    let snapshot = state.engine.snapshot();
    let agents = &snapshot.config.agents;
    let default = agents.default_id();
    let row = |id: &AgentId| {
        let folder = agents
            .get(id)
            .and_then(|it| Some(it.folder()?.0))
            .or(agents.defaults.workspace.as_ref());
        let primary = agents.model_of(id).and_then(|(model, _)| model.primary());
        AgentRow {
            id: id.clone(),
            agent_id: id.clone(),
            workspace: folder.map(|it| it.to_string_lossy().into_owned()),
            model: AgentModel { primary: primary.map(ToString::to_string) },
        }
    };
    let rows =
        agents.ids().chain(agents.get(&default).is_none().then_some(&default)).map(row).collect();
    (default, rows)
}

async fn sessions(state: &State) -> Result<SessionsSummary, ErrorShape> {
    let store = state.engine.store();
    let query = SessionQuery { limit: RECENT_SESSIONS, ..SessionQuery::default() };
    let (recent, count) = store.sessions(query).await.map_err(stored)?;
    Ok(SessionsSummary {
        path: store.path().to_string_lossy().into_owned(),
        count,
        recent: recent.iter().map(SessionInfo::new).collect(),
    })
}

async fn tasks(state: &State) -> Result<TasksSummary, ErrorShape> {
    let mut summary = TasksSummary::default();
    for (status, runtime, count) in state.engine.store().task_counts().await.map_err(stored)? {
        summary.total += count;
        summary.active += if status.is_open() { count } else { 0 };
        *summary.by_status.entry(status.name().to_owned()).or_default() += count;
        *summary.by_runtime.entry(runtime.name().to_owned()).or_default() += count;
    }
    Ok(summary)
}

fn account(AccountStatus { account, state, name, problem }: AccountStatus) -> AccountRow {
    let state = match state {
        ConnectionState::Connecting => AccountState::Connecting,
        ConnectionState::Connected => AccountState::Connected,
        ConnectionState::Stopped => AccountState::Stopped,
    };
    AccountRow::new(account, state, name, problem)
}
