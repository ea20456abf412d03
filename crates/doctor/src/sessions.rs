//! Stored state that has outlived its process, its folder or its part of the config.

use drover_config::StatePaths;
use drover_domain::{
    AgentId, Backend, Failure, HarnessId, Ownership, RuntimeReport, Session, StoredSession, Wanted,
};
use drover_engine::{ConfigSnapshot, Leftovers};
use drover_store::{DeliveryState, SessionQuery, Store};

use crate::repair::Repair;
use crate::report::or_ok;
use crate::{Check, Status, agents, shell};

const ID: &str = "sessions";
/// Of the faults that only the user can mend, one by one.
const LISTED: usize = 10;

pub async fn check(
    store: &Store,
    paths: &StatePaths,
    snapshot: Option<&ConfigSnapshot>,
) -> Vec<Check> {
    look(store, paths, snapshot).await.unwrap_or_else(|failure| {
        vec![Status::Fail.of(ID, failure.message).fix("drover sessions --all")]
    })
}

async fn look(
    store: &Store,
    paths: &StatePaths,
    snapshot: Option<&ConfigSnapshot>,
) -> Result<Vec<Check>, Failure> {
    let mut faults = leftovers(Leftovers::find(store, paths).await?);
    for key in store.dangling_bindings().await? {
        let message = format!("A conversation is bound to {key}, which no longer exists.");
        faults.push(warn(message).repair(Repair::Unbind(key)));
    }
    let mut lost = store.undelivered().await?;
    lost.retain(|delivery| delivery.progress.state != DeliveryState::Pending);
    if !lost.is_empty() {
        let message = format!("Replies that may not have reached their chat: {}.", lost.len());
        faults.push(warn(message).fix("drover deliveries"));
    }

    let (sessions, total) =
        store.sessions(SessionQuery { limit: u32::MAX, ..<_>::default() }).await?;
    let mut stranded = Vec::new();
    if let Some(snapshot) = snapshot {
        faults.extend(sessions.iter().filter_map(|stored| lost_model(snapshot, stored)));
        let mut agents: Vec<&AgentId> = sessions.iter().map(|it| &it.session.agent).collect();
        agents.sort_by_key(|agent| agent.as_str());
        agents.dedup();
        faults
            .extend(agents.into_iter().flat_map(|agent| idle_runtimes(snapshot, agent, &sessions)));
        stranded.extend(sessions.iter().filter_map(|it| lost_agent(snapshot, &it.session)));
    }
    stranded.extend(sessions.iter().filter_map(|it| lost_folder(&it.session)));
    let more = stranded.len().saturating_sub(LISTED);
    faults.extend(stranded.into_iter().take(LISTED));
    if more > 0 {
        let message = format!("Further sessions that have lost their agent or folder: {more}.");
        faults.push(warn(message).fix("drover sessions"));
    }
    Ok(or_ok(faults, ID, format!("{total} open, and nothing stale.")))
}

fn warn(message: String) -> Check {
    Status::Warn.of(ID, message)
}

fn leftovers(Leftovers { cut_turns, waiting_turns, locks }: Leftovers) -> Vec<Check> {
    let crash = (cut_turns + locks > 0).then(|| {
        let message = format!(
            "Drover was killed, and left unfinished turns ({cut_turns}) or locks ({locks})."
        );
        warn(message).repair(Repair::Leftovers)
    });
    let waiting = (waiting_turns > 0).then(|| {
        warn(format!("Messages that wait for a gateway: {waiting_turns}.")).fix("drover gateway")
    });
    crash.into_iter().chain(waiting).collect()
}

/// A model that was chosen for the session, and whose provider or runtime has gone since.
fn lost_model(
    snapshot: &ConfigSnapshot,
    StoredSession { session, row, .. }: &StoredSession,
) -> Option<Check> {
    let model = session.settings.model.as_ref().filter(|_| session.backend == Backend::Model)?;
    let mut parked = session.options.parked.values().filter_map(|it| it.model.as_ref());
    if parked.any(|(backend, name)| *backend == Backend::Acp && name == model) {
        return None;
    }
    let wanted = Wanted::explicit(model, "the session's model");
    let failure = snapshot.runtimes.for_model(&session.agent, &wanted).err()?;
    let message =
        format!("{} is set to the model {model}, which cannot run. {failure}", session.key);
    let repair = Repair::ForgetModel { row: *row, key: session.key.clone(), model: model.clone() };
    Some(warn(message).repair(repair))
}

/// Runtimes that cannot start, and that own some of this agent's sessions.
fn idle_runtimes(
    snapshot: &ConfigSnapshot,
    agent: &AgentId,
    sessions: &[StoredSession],
) -> Vec<Check> {
    let on_models = sessions.iter().map(|it| &it.session);
    let own: Vec<_> =
        on_models.filter(|it| it.agent == *agent && it.backend == Backend::Model).collect();
    if own.is_empty() {
        return Vec::new();
    }
    let fault = |RuntimeReport { id, owns, readiness }| {
        let Ownership { runtime, .. } = owns?;
        let failure = readiness.err()?;
        let count = own.iter().filter(|it| it.harness.as_str() == runtime).count();
        let message = format!(
            "Sessions of {agent} whose conversation is kept by the runtime {id}: {count}. {failure}"
        );
        (count > 0).then(|| warn(message).fix(agents::fix(snapshot, &id, &failure)))
    };
    snapshot.runtimes.reports(agent).into_iter().filter_map(fault).collect()
}

fn lost_agent(
    snapshot: &ConfigSnapshot,
    Session { key, agent, harness, backend, .. }: &Session,
) -> Option<Check> {
    let is_known = *agent == AgentId::main()
        || snapshot.config.agents.get(agent).is_some()
        || snapshot.harnesses.knows(&HarnessId::from(agent));
    let gone = if *backend == Backend::Acp && !snapshot.harnesses.knows(harness) {
        format!("the harness {harness}")
    } else if !is_known {
        format!("the agent {agent}")
    } else {
        return None;
    };
    let message = format!(
        "{key} needs {gone}, which the config no longer has. Add it again, or close the session."
    );
    Some(warn(message).fix(close(&key.to_string())))
}

fn lost_folder(Session { key, cwd, .. }: &Session) -> Option<Check> {
    (!cwd.is_dir()).then(|| {
        let message = format!(
            "{key} works in {}, which is gone. Move it with --cwd, or close it.",
            cwd.display()
        );
        warn(message).fix(close(&key.to_string()))
    })
}

/// Sent by way of `main`, which always exists. The transcript stays readable.
fn close(key: &str) -> String {
    format!("drover agent --agent main -m {}", shell::word(&format!("/acp close {key}")))
}
