//! `/acp spawn`.

use std::path::PathBuf;

use drover_domain::text::excerpt;
use drover_domain::{AgentId, Failure, FailureKind, SessionKey};
use drover_engine::{Change, Route, TurnRequest};

use super::placement::{Placement, Thread};
use super::{Text, handover, projects, with_notices};
use crate::context::Context;
use crate::sessions::{MAX_LABEL_CHARS, check_label, label, project_of, short_name};
use crate::table::Command;
use crate::words;

#[derive(Default)]
struct Arguments<'a> {
    agent: &'a str,
    oneshot: Option<bool>,
    bind: Option<bool>,
    thread: Option<Thread>,
    cwd: Option<&'a str>,
    label: Option<String>,
    sandbox: bool,
    worktree: bool,
    resume: Option<&'a str>,
}

impl<'a> Arguments<'a> {
    fn parse(text: &'a str) -> Result<Self, String> {
        let (agent, mut rest) = words::until_flag(text);
        let mut this = Self { agent, ..Self::default() };
        while let Some((name, after)) = words::flag(rest) {
            let value;
            (value, rest) = words::until_flag(after);
            match (name.to_lowercase().as_str(), value.to_lowercase().trim_end_matches('.')) {
                ("sandbox", "" | "on" | "workspace") => this.sandbox = true,
                ("worktree" | "worktree.", "" | "on") => this.worktree = true,
                _ if value.is_empty() => {
                    return Err(format!("--{} needs a value.", excerpt(name, 40)));
                }
                ("mode", "persistent" | "session") => this.oneshot = Some(false),
                ("mode", "oneshot" | "run") => this.oneshot = Some(true),
                ("bind", "here") => this.bind = Some(true),
                ("bind", "off") => this.bind = Some(false),
                ("thread", "auto") => this.thread = Some(Thread::Auto),
                ("thread", "here") => this.thread = Some(Thread::Here),
                ("thread", "off") => this.thread = Some(Thread::Off),
                ("cwd", _) => this.cwd = Some(value),
                ("resume", _) => this.resume = Some(value),
                ("label", _) => this.label = Some(label(value)?),
                _ => {
                    return Err(format!(
                        "Cannot read --{}.",
                        excerpt(&format!("{name} {value}"), 80)
                    ));
                }
            }
        }
        if this.bind == Some(true) && this.thread.is_some_and(|it| it != Thread::Off) {
            return Err("Use either --bind or --thread, not both.".to_owned());
        }
        if this.worktree && this.resume.is_some() {
            return Err("A resumed conversation stays in its folder, so it cannot get a worktree."
                .to_owned());
        }
        Ok(this)
    }
}

/// What a chat starts begins where the chat works, unless the agent has a folder of its own.
async fn folder_of_chat(context: &Context, agent: &AgentId) -> Result<Option<PathBuf>, Failure> {
    let engine = context.engine();
    let has_own =
        engine.snapshot().config.agents.get(agent).is_some_and(|it| it.folder().is_some());
    if has_own || context.request.caller_dir.is_some() {
        return Ok(None);
    }
    let bound = context.stored_current().await?.filter(|_| context.binding.is_some());
    match bound.map(|it| it.session.cwd).filter(|it| it.is_dir()) {
        Some(folder) => Ok(Some(folder)),
        None => projects::folder_of_chat(context).await,
    }
}

pub async fn spawn(context: &Context, command: &Command, text: &str) -> Text {
    let arguments = Arguments::parse(text).map_err(|problem| command.misused(&problem))?;
    let engine = context.engine();
    let sender = &context.request.sender;
    let named = match (arguments.agent, &engine.snapshot().config.acp.default_agent) {
        ("", Some(default)) => default.to_string(),
        ("", None) => return Err(command.misused("Name a harness, or set acp.defaultAgent.")),
        (name, _) => name.to_owned(),
    };
    let agent = named.parse::<AgentId>().map_err(|error| command.misused(&format!("{error}.")))?;
    check(context, &agent, &arguments).await?;
    let placement = Placement::choose(context, arguments.bind, arguments.thread)?;

    let route = Route { key: SessionKey::spawned(agent.clone()), agent };
    let cwd = match arguments.cwd {
        Some(name) => Some(context.folder(name).await?),
        None if arguments.resume.is_some() || context.request.cwd.is_some() => None,
        None => folder_of_chat(context, &route.agent).await?,
    };
    let (resume, cwd) = match arguments.resume {
        Some(id) => {
            handover::find(context, &route.agent, id, cwd).await.map(|(id, cwd)| (Some(id), cwd))?
        }
        None => (None, cwd),
    };
    let request = TurnRequest {
        cwd: cwd.or(context.request.cwd.clone()),
        sandbox: (arguments.sandbox || context.request.sandbox == Some(true)).then_some(true),
        worktree: arguments.worktree || context.request.worktree,
        ..context.request_for(&route)
    };
    let Arguments { label, oneshot, .. } = arguments;
    let name = label.clone();
    let forgetful = oneshot.filter(|oneshot| !oneshot);
    let oneshot = oneshot == Some(true);
    let notices = engine
        .change(
            request,
            Change::Spawn { label, by: sender.name.clone(), oneshot, forgetful, resume },
        )
        .await?;

    let session = context.stored(&route).await?.map(|it| it.session);
    let is_sandboxed = session.as_ref().is_some_and(|it| engine.snapshot().config.is_sandboxed(it));
    let is_oneshot = session.as_ref().is_some_and(|it| engine.snapshot().is_oneshot(it));
    let (shown, place) = match &session {
        Some(it) if !context.shows_keys() => (short_name(it), project_of(it)),
        it => (
            route.key.to_string(),
            it.as_ref().map(|it| it.cwd.display().to_string()).unwrap_or_default(),
        ),
    };
    let folder = session.map(|it| it.cwd).unwrap_or_default();
    let title = name.unwrap_or_else(|| {
        format!("{} in {}", route.agent, folder.file_name().unwrap_or_default().display())
    });
    let next = match placement.bind(context, &route.key, &excerpt(&title, MAX_LABEL_CHARS)).await {
        Ok(next) => next,
        Err(failure) => return engine.close(route).await.and(Err(failure)),
    };
    let mode = if is_oneshot { "oneshot" } else { "persistent" };
    let sandboxed = if is_sandboxed { ", sandboxed" } else { "" };
    let text = format!("Spawned ACP session {shown} ({mode}{sandboxed}, in {place}). {next}");
    Ok(with_notices(text, notices))
}

/// All that can be refused without starting an agent.
async fn check(
    context: &Context,
    agent: &AgentId,
    arguments: &Arguments<'_>,
) -> Result<(), Failure> {
    let engine = context.engine();
    let snapshot = context.engine().snapshot();
    if snapshot.config.confinement(&context.home.key, &context.home.agent).is_some()
        && snapshot
            .config
            .acp_sandbox(&snapshot.harness_named_by(agent), arguments.sandbox)
            .is_none()
    {
        return Err(FailureKind::Policy.because(
            "Sandboxed sessions cannot spawn ACP sessions that run on the host. \
             Add --sandbox, or spawn from a session that is not sandboxed.",
        ));
    }
    if let Some(label) = &arguments.label {
        check_label(engine.store(), label, None).await?;
    }
    Ok(())
}
