//! The commands that only read.

use std::path::PathBuf;

use drover_config::Config;
use drover_doctor::{Check, Status};
use drover_domain::clock::local_time;
use drover_domain::text::list;
use drover_domain::{
    AnswerBlock, Backend, CommandAnswer, Failure, Ownership, RuntimeReport, Session, StoredSession,
    Trust,
};
use drover_engine::{Engine, QueuePolicy, Route};
use drover_store::SessionQuery;

use super::{Answer, Text};
use crate::context::Context;
use crate::menu::Menu;
use crate::sessions::{self, Listed};
use crate::table::Reader;

const LISTED: u32 = 20;
const NOTHING_YET: &str = "nothing has run here yet";

type Rows = Vec<(&'static str, Option<String>)>;

pub async fn status(context: &Context) -> Answer {
    let route = context.current().await?;
    let Some(stored) = context.stored(&route).await? else {
        let folder = shown_folder(context, context.engine().first_folder(&route, &context.request));
        let rows = [("Session", "none yet"), ("State", NOTHING_YET)];
        let rows = rows.map(|(name, value)| (name, Some(value.to_owned())));
        return Ok(AnswerBlock::fields(rows.into_iter().chain([folder])).into());
    };
    let title = Listed::of(context.engine().store(), stored.clone()).await?.title;
    let has_project = !context.engine().has_no_workspace(&route).await?;
    let project =
        if has_project { sessions::project_of(&stored.session) } else { "none".to_owned() };
    let mut rows = vec![
        ("Session", Some(format!("{title} ({})", sessions::short_name(&stored.session)))),
        ("Project", context.request.sender.is_owner.then_some(project)),
        shown_folder(context, Some(stored.session.cwd.clone())),
    ];
    rows.extend(overview(context, &stored));
    Ok(answer(context, &stored, rows))
}

/// Only at a terminal, where the path says more than a project's name.
fn shown_folder(context: &Context, folder: Option<PathBuf>) -> (&'static str, Option<String>) {
    let is_shown = context.request.sender.is_owner && context.request.caller_dir.is_some();
    ("Folder", folder.filter(|_| is_shown).map(|it| it.display().to_string()))
}

pub async fn help(context: &Context) -> Text {
    let session = context.stored_current().await?.map(|it| it.session);
    let route = session.as_ref().map_or_else(|| context.home.clone(), Route::of);
    let reader =
        Reader { is_owner: context.request.sender.is_owner, is_in_chat: context.origin.is_some() };
    Ok(Menu::of(context.engine(), &route, reader).await?.help())
}

pub async fn details(context: &Context, target: &str) -> Answer {
    let route = context.target(target).await?;
    let Some(stored) = context.stored(&route).await? else {
        let rows = [("Session", route.key.to_string()), ("State", NOTHING_YET.to_owned())];
        return Ok(AnswerBlock::fields(rows.map(|(name, value)| (name, Some(value)))).into());
    };
    let Session { id, backend, cwd, native_id, model, options, settings, .. } = &stored.session;
    let snapshot = context.engine().snapshot();
    let profile = snapshot.config.permissions_of(&stored.session);
    let timeout = settings.timeout_seconds.or(snapshot.config.agents.defaults.timeout_seconds);
    let timeout = match timeout {
        None => "none, but for `drover agent`".to_owned(),
        Some(0) => "none".to_owned(),
        Some(seconds) => format!("{seconds} s"),
    };
    let trust = context.engine().folders().trust_in(cwd).await?.map(|it| match it.trust {
        Trust::Trusted => format!("given by {}", it.by),
        Trust::Untrusted => format!("withheld by {}", it.by),
    });
    let session_mode = if snapshot.is_oneshot(&stored.session) { "oneshot" } else { "persistent" };
    let others = settings.others.iter().map(|(key, value)| format!("{key}={value}"));
    let offered = [
        (true, "cancel"),
        (model.is_some(), "model"),
        (options.last_mode.is_some(), "set-mode"),
        (options.can_steer, "steer"),
    ];
    let bound = context.binding.as_ref().filter(|link| *link.session() == route.key);
    let mut rows = vec![
        ("Session", Some(route.key.to_string())),
        ("Label", settings.label.clone()),
        ("Bound to", bound.map(|_| context.anchor().to_string())),
    ];
    rows.extend(overview(context, &stored));
    rows.extend([
        ("Backend", Some(if *backend == Backend::Acp { "acpx" } else { "built in" }.to_owned())),
        ("Session mode", Some(session_mode.to_owned())),
        ("Session id", Some(id.to_string())),
        ("Agent's session id", native_id.as_ref().map(ToString::to_string)),
        ("Folder", Some(cwd.display().to_string())),
        ("Folder trust", trust),
        ("Machine", machine(&snapshot.config, &stored.session)),
        ("Mode", options.last_mode.clone()),
        ("Thinking", options.thinking.clone()),
        ("Permissions", Some(profile.to_string())),
        ("Worktree branch", context.engine().folders().branch_at(&stored.session.cwd)),
        ("Sandbox", Some(sandbox(&snapshot.config, &stored.session))),
        ("Timeout", Some(timeout)),
        ("Other options", (!settings.others.is_empty()).then(|| list(others))),
        ("Capabilities", Some(list(offered.iter().filter(|it| it.0).map(|it| it.1)))),
    ]);
    Ok(answer(context, &stored, rows))
}

fn sandbox(config: &Config, session: &Session) -> String {
    let policy = config.sandbox_under(session, config.permissions_of(session));
    match (config.confinement(&session.key, &session.agent), policy) {
        (Some(confinement), _) => format!("on by {}, with no network", confinement.setting),
        (None, Some(policy)) if policy.is_optional() => {
            format!("on by {}, where one can be had; {policy}", policy.setting)
        }
        (None, Some(policy)) => format!("on by {}; {policy}", policy.setting),
        (None, None) => "off".to_owned(),
    }
}

fn machine(config: &Config, session: &Session) -> Option<String> {
    let launcher = config.launcher_of(session)?;
    Some(match &session.options.machine {
        Some(machine) => format!("{machine}, through `{}`", launcher.program()),
        None => format!("none yet; it starts through {launcher}"),
    })
}

pub fn state(engine: &Engine, StoredSession { session, status, .. }: &StoredSession) -> String {
    let runs: Vec<_> =
        engine.runs_in(Some(&session.key)).iter().filter_map(|id| engine.run(id)).collect();
    // A usage limit is what keeps runs from starting after a turn that failed.
    let is_held = status == "error" && !runs.iter().any(|it| it.is_running());
    let resumes_at = runs.iter().find_map(|it| it.request().not_before).filter(|_| is_held);
    match (runs.len(), status.as_str(), resumes_at.map(local_time)) {
        (1, _, Some(time)) => format!("resumes at {time}"),
        (count, _, Some(time)) => format!("resumes at {time}, {} waiting", count - 1),
        (0, "ok" | StoredSession::NEW, _) => "idle".to_owned(),
        (count @ 1.., ..) if is_held => format!("idle, {count} waiting"),
        (0 | 1, StoredSession::RUNNING, _) | (1, ..) => "running".to_owned(),
        (0, last, _) => format!("idle (last turn: {last}; /continue resumes it)"),
        (count, ..) => format!("running, {} waiting", count - 1),
    }
}

fn overview(context: &Context, stored: &StoredSession) -> Rows {
    let engine = context.engine();
    let session = &stored.session;
    let state = state(engine, stored);

    let queue = QueuePolicy::of(&engine.snapshot().config, context.channel(), Some(session));
    vec![
        ("Agent", Some(session.harness.to_string())),
        ("State", Some(state)),
        ("Model", session.model.clone()),
        ("Tokens", Some(stored.tokens.to_string())),
        ("Queue", Some(queue.to_string())),
    ]
}

fn answer(context: &Context, stored: &StoredSession, rows: Rows) -> CommandAnswer {
    let answer = CommandAnswer::from(AnswerBlock::fields(rows));
    let key = &stored.session.key;
    let is_unfinished =
        !["ok", StoredSession::NEW, StoredSession::RUNNING].contains(&&*stored.status);
    if is_unfinished
        && context.request.sender.is_owner
        && context.engine().runs_in(Some(key)).is_empty()
    {
        return answer.with_action("Continue", format!("/continue {key}"));
    }
    answer
}

/// Others than the owner see the session that they are in, and those that they spawned.
pub async fn sessions(context: &Context) -> Text {
    let spawned_by =
        (!context.request.sender.is_owner).then(|| context.request.sender.name.clone());
    let query = SessionQuery { spawned_by, limit: LISTED, ..SessionQuery::default() };
    let (mut found, total) = context.engine().store().sessions(query).await?;
    let current = context.current().await.unwrap_or_else(|_| context.home.clone());
    let is_current = |it: &StoredSession| it.session.key == current.key;
    if !found.iter().any(is_current) {
        found.extend(context.stored(&current).await?);
    }
    if found.is_empty() {
        return Ok("No sessions yet. Start one with /acp spawn.".to_owned());
    }
    let line = |stored: &StoredSession| {
        let Session { key, harness, settings, .. } = &stored.session;
        let label = settings.label.as_ref().map(|it| format!(" \"{it}\"")).unwrap_or_default();
        let mark = if is_current(stored) { '*' } else { '-' };
        let name = if context.shows_keys() {
            key.to_string()
        } else {
            sessions::short_name(&stored.session)
        };
        format!("{mark} {name}{label} ({harness}, {})", stored.status)
    };
    let more = (total > LISTED.into()).then(|| format!("These are the newest of {total}."));
    Ok(found.iter().map(line).chain(more).collect::<Vec<_>>().join("\n"))
}

pub async fn doctor(context: &Context) -> String {
    let agent = context.current().await.unwrap_or_else(|_| context.home.clone()).agent;
    let line = |RuntimeReport { id, owns, readiness }| {
        let owns = owns.map(|Ownership { provider, runtime, session_key, profile_prefix }| {
            format!("\n  It owns the provider {provider}, the runtime {runtime}, the session key {session_key} and the profiles {profile_prefix}*.")
        });
        verdict(context, &id, readiness) + &owns.unwrap_or_default()
    };
    let runtimes: Vec<_> =
        context.engine().snapshot().runtimes.reports(&agent).into_iter().map(line).collect();
    let readiness =
        format!("{}\n\nRuntimes for models:\n{}", acp_readiness(context), runtimes.join("\n"));
    // The checks name files, accounts and other people's sessions.
    if !context.request.sender.is_owner {
        return readiness;
    }
    let checks = context.services.examine(false).await.checks;
    let is_news = |it: &&Check| it.status != Status::Ok || !it.id.starts_with("harnesses.");
    let checks: Vec<_> = checks.iter().filter(is_news).map(ToString::to_string).collect();
    format!(
        "{readiness}\n\nChecks:\n{}\n\n`drover doctor` also starts each agent.",
        checks.join("\n")
    )
}

fn verdict(context: &Context, id: &str, readiness: Result<String, Failure>) -> String {
    match readiness {
        // Where programs lie on the host is the owner's business.
        Ok(how) if context.request.sender.is_owner => format!("✓ {id}: {how}"),
        Ok(_) => format!("✓ {id}"),
        Err(failure) => format!("✗ {id}: {failure}"),
    }
}

fn acp_readiness(context: &Context) -> String {
    let snapshot = context.engine().snapshot();
    if let Err(Failure { message, .. }) = snapshot.harnesses.check() {
        return format!("ACP backend acpx: not ready.\n{message}");
    }
    let cap = snapshot.config.acp.max_concurrent_sessions;
    let live = context.engine().live_workers();
    let mut lines = vec![format!("ACP backend acpx: ready; {live} of {cap} workers live.")];
    if !snapshot.config.acp.dispatch.enabled {
        lines.push("ACP dispatch is disabled by policy (acp.dispatch.enabled=false).".to_owned());
    }
    for id in snapshot.harnesses.ids() {
        lines.push(verdict(
            context,
            id.as_str(),
            snapshot.harnesses.get(&id).and_then(|harness| harness.check()),
        ));
    }
    lines.join("\n")
}

pub fn install(context: &Context) -> String {
    let snapshot = context.engine().snapshot();
    let command = snapshot.config.acp.runtime.install_command.as_ref();
    let install = command.map_or_else(
        || "Install an agent on the gateway's machine, or Node.js to have one fetched".to_owned(),
        |command| format!("On the gateway's machine, run: {command}"),
    );
    format!(
        "The ACP runtime (acpx) is built into Drover.\n1. {install}\n\
         2. Log in to the agent there, with its own command\n\
         3. If plugins.allow is set, add \"acpx\" to it\n4. Send /acp doctor"
    )
}
