//! The session tools that only read.

use drover_domain::{Entry, Failure, StoredSession};
use drover_store::{SessionQuery, TaskQuery};
use drover_tools::{Plan, ToolError};
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use drover_delegation::{ToolCaller, spawn};

const USUAL_ROWS: u32 = 20;
const MAX_ROWS: u32 = 200;
/// How many of the newest are looked through for those that match.
const SEARCHED: u32 = 1000;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StatusParams {
    session_key: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ListParams {
    limit: Option<u32>,
    /// Part of a key or label
    #[serde(alias = "label")]
    search: Option<String>,
    active_minutes: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HistoryParams {
    session_key: String,
    limit: Option<u32>,
    #[serde(default)]
    include_tools: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct NoParams {}

fn row(StoredSession { session, status, tokens, updated_at, .. }: &StoredSession) -> Value {
    json!({
        "sessionKey": session.key, "sessionId": session.id, "agentId": session.agent, "label": session.settings.label, "runtime": session.harness,
        "model": session.model, "status": status, "totalTokens": tokens, "updatedAt": updated_at,
    })
}

fn rows(limit: Option<u32>) -> usize {
    limit.unwrap_or(USUAL_ROWS).clamp(1, MAX_ROWS) as usize
}

pub async fn status(params: StatusParams, caller: ToolCaller) -> Result<Plan, ToolError> {
    Ok(Plan::free("Show the session's status", async move {
        let stored = caller
            .find(
                &params
                    .session_key
                    .filter(|it| it != "current")
                    .unwrap_or_else(|| caller.key().to_string()),
            )
            .await?;
        let tasks = caller
            .store()
            .tasks(TaskQuery { parent: Some(stored.session.key.clone()), awaited: false })
            .await
            .map_err(Failure::from)?;
        let tasks = tasks.iter().take(rows(None)).map(|it| json!({ "title": it.spec.title(), "childSessionKey": it.spec.child, "status": it.status }));
        let time = Timestamp::now()
            .to_zoned_datetime(jiff::tz::TimeZone::system())
            .strftime("%A %Y-%m-%d %H:%M %:z")
            .to_string();
        Ok(
            json!({ "time": time, "session": row(&stored), "thinking": stored.session.options.thinking, "tasks": tasks.collect::<Value>() }),
        )
    }))
}

pub async fn list(params: ListParams, caller: ToolCaller) -> Result<Plan, ToolError> {
    Ok(Plan::free("List sessions", async move {
        let query =
            SessionQuery { search: params.search, limit: SEARCHED, ..SessionQuery::default() };
        let (newest, _) = caller.store().sessions(query).await.map_err(Failure::from)?;
        let is_active = |it: &&StoredSession| {
            params.active_minutes.is_none_or(|minutes| {
                Timestamp::now().duration_since(it.updated_at)
                    <= SignedDuration::from_mins(minutes.into())
            })
        };
        let mut found = Vec::new();
        for stored in newest.iter().filter(is_active) {
            if found.len() < rows(params.limit) && caller.can_see(&stored.session).await? {
                found.push(row(stored));
            }
        }
        Ok(json!({ "count": found.len(), "sessions": found }))
    }))
}

pub async fn history(params: HistoryParams, caller: ToolCaller) -> Result<Plan, ToolError> {
    Ok(Plan::free("Read a session's history", async move {
        let stored = caller.find(&params.session_key).await?;
        let items =
            caller.store().transcript_tail(stored.row, SEARCHED).await.map_err(Failure::from)?;
        let wanted = items
            .iter()
            .rev()
            .filter(|it| params.include_tools || !matches!(it.entry, Entry::Tool(_)));
        let mut lines: Vec<_> =
            wanted.filter_map(|it| it.entry.retold()).take(rows(params.limit)).collect();
        lines.reverse();
        Ok(lines.join("\n\n"))
    }))
}

pub async fn agents(_: NoParams, caller: ToolCaller) -> Result<Plan, ToolError> {
    Ok(Plan::free("List agents", async move {
        let snapshot = caller.engine().snapshot();
        let agents = &caller.config().agents;
        let ids = [caller.agent()]
            .into_iter()
            .chain(agents.ids().filter(|id| *id != caller.agent()))
            .filter(|id| spawn::may_be_subagent(&caller, id));
        let own: Value = ids
            .map(|id| json!({ "id": id, "name": agents.get(id).and_then(|it| it.name.as_ref()) }))
            .collect();
        let acp = spawn::check_acp(
            &snapshot,
            &caller.turn_tools.toolbox,
            caller.turn_tools.model.as_ref(),
        )
        .map(|()| spawn::harnesses(&snapshot))
        .unwrap_or_default();
        Ok(json!({ "requester": caller.agent(), "agents": own, "acpHarnesses": acp }))
    }))
}
