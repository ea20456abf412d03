//! `/task` and `/race`: a prompt that gets a session and a worktree of its own, on one agent or on several.

use std::path::PathBuf;

use drover_domain::chat::ChatKind;
use drover_domain::text::{excerpt, list};
use drover_domain::{
    AgentId, CommandAnswer, Failure, FailureKind, PermissionProfile, RunId, Session, SessionKey,
};
use drover_engine::{Arrival, Change, Role, Route, TurnRequest};
use drover_workspace::{Base, Worktree};

use super::placement::Placement;
use super::{Answer, Intent, Work, forward, projects};
use crate::context::Context;
use crate::table::Command;
use crate::words;

const MAX_RACERS: usize = 5;
const OFFERED_PROJECTS: usize = 8;

#[derive(Default)]
struct Arguments<'a> {
    agents: Vec<AgentId>,
    project: Option<&'a str>,
    base: Option<&'a str>,
    waits: bool,
    prompt: &'a str,
}

impl<'a> Arguments<'a> {
    /// The flags come first, so that the prompt can hold anything.
    fn parse(command: &Command, text: &'a str) -> Result<Self, Failure> {
        let mut this = Self { prompt: text, ..Self::default() };
        while let Some((name, after)) = words::flag(this.prompt) {
            let (value, rest) = words::first(after).unwrap_or_default();
            this.prompt = rest;
            match name.to_lowercase().as_str() {
                "wait" => (this.waits, this.prompt) = (true, after),
                "project" => this.project = Some(value),
                "base" => this.base = Some(value),
                "agent" | "agents" => {
                    let named = value.split(',').filter(|it| !it.is_empty()).map(str::parse);
                    this.agents = named
                        .collect::<Result<_, _>>()
                        .map_err(|it| command.misused(&format!("{it}.")))?;
                }
                _ => return Err(command.misused(&format!("Cannot read --{}.", excerpt(name, 40)))),
            }
        }
        // A prompt that begins with a dash can follow this.
        this.prompt = this.prompt.strip_prefix("-- ").unwrap_or(this.prompt).trim();
        if this.prompt.is_empty() {
            return Err(command.misused("Say what is to be done."));
        }
        Ok(this)
    }
}

pub async fn task(context: &Context, command: &Command, text: &str) -> Result<Intent, Failure> {
    let arguments = Arguments::parse(command, text)?;
    let here = context.stored_current().await?.map(|it| it.session);
    let Some(folder) = folder(context, arguments.project, here.as_ref()).await? else {
        return Ok(Intent::Answer(Work::Offer(offer_projects(context, command, text).await?)));
    };
    let agent = match &arguments.agents[..] {
        [] => {
            usual_agent(context, &folder, here.as_ref().filter(|_| arguments.project.is_none()))
                .await?
        }
        [named] => named.clone(),
        _ => return Err(command.misused("A task has one agent. /race takes several.")),
    };
    let route = Route { key: SessionKey::for_task(agent.clone(), &context.request.run_id), agent };
    begin(context, &route, folder, &arguments, here.as_ref()).await?;
    // In a group, everyone's next message would go to it.
    if context.origin.as_ref().is_some_and(|it| it.conversation.kind == ChatKind::Direct)
        && let Ok(placement) = Placement::choose(context, Some(true), None)
    {
        placement.bind(context, &route.key, "").await?;
    }
    let request = forward(context, &route, arguments.prompt.into());
    let request =
        TurnRequest { cwd: None, fresh: false, worktree: false, editable: None, ..request };
    Ok(Intent::Prompt(Box::new(request), route))
}

pub async fn race(context: &Context, command: &Command, text: &str) -> Answer {
    let arguments = Arguments::parse(command, text)?;
    let here = context.stored_current().await?.map(|it| it.session);
    if arguments.agents.is_empty() {
        return offer_agents(context, command, text);
    } else if !(2..=MAX_RACERS).contains(&arguments.agents.len()) {
        return Err(
            command.misused(&format!("Name 2 to {MAX_RACERS} agents, with commas and no spaces."))
        );
    }
    let Some(folder) = folder(context, arguments.project, here.as_ref()).await? else {
        return offer_projects(context, command, text).await;
    };
    let (request, shipping) = (&context.request, &context.services.shipping);
    let (mut prompts, mut worktrees) = (Vec::new(), Vec::new());
    for (place, agent) in arguments.agents.iter().enumerate() {
        let run_id = RunId::derived_from(&format!("race:{}:{place}", request.run_id));
        let route =
            Route { key: SessionKey::for_task(agent.clone(), &run_id), agent: agent.clone() };
        match begin(context, &route, folder.clone(), &arguments, here.as_ref()).await {
            Ok(worktree) => worktrees.push(worktree),
            Err(failure) => return Err(call_off(context, &worktrees, failure).await),
        }
        // Its requests reach the chat, but its replies do not.
        let prompt = request.delegate(&route.key, arguments.prompt, PermissionProfile::ApproveAll);
        let (attachments, variables) = (request.attachments.clone(), request.variables.clone());
        let waits_for_answers = request.has_reader();
        let arrival = Arrival::Task;
        prompts.push((
            TurnRequest { run_id, arrival, attachments, variables, waits_for_answers, ..prompt },
            route,
        ));
    }
    for (prompt, route) in prompts {
        context.engine().submit(prompt, route).await?;
    }
    shipping.begin_race(request, &worktrees).await?;
    if arguments.waits || context.engine().owner().role != Role::Gateway {
        let (shipping, race) = (shipping.clone(), request.run_id.clone());
        let ranking = context.engine().spawn(async move { Box::pin(shipping.rank(&race)).await });
        let stopping =
            "Drover is stopping. The race goes on with the next gateway; /worktrees shows it.";
        return ranking
            .await
            .ok()
            .flatten()
            .unwrap_or_else(|| Err(FailureKind::Interrupted.because(stopping)));
    }
    shipping.rank_later(request.clone());
    let agents = list(&arguments.agents);
    Ok(format!("The race of {agents} has begun. The ranking comes when all are done; /worktrees shows them meanwhile.").into())
}

async fn call_off(context: &Context, begun: &[Worktree], failure: Failure) -> Failure {
    for worktree in begun {
        if let Err(left) = context.services.shipping.discard(worktree).await {
            tracing::warn!(
                worktree = worktree.name,
                "a race that did not begin has left a worktree: {left}"
            );
        }
    }
    failure.kind.because(format!("The race has not begun. {failure}"))
}

async fn begin(
    context: &Context,
    route: &Route,
    folder: PathBuf,
    arguments: &Arguments<'_>,
    here: Option<&Session>,
) -> Result<Worktree, Failure> {
    let (request, snapshot) = (&context.request, context.engine().snapshot());
    let configured = snapshot.config.permissions_on(&snapshot.harness_named_by(&route.agent));
    let stricter =
        stricter_choice(here).max(Some(configured).filter(|it| it.is_stricter_than_usual()));
    let permissions =
        request.permissions.or(stricter).unwrap_or(PermissionProfile::ApproveSandboxed);
    let first = TurnRequest {
        cwd: Some(folder),
        base: arguments.base.map_or(Base::Newest, |it| Base::Branch(it.to_owned())),
        sandbox: needs_sandbox(context, here).then_some(true),
        permissions: Some(permissions),
        ..context.request_for(route)
    };
    let racer = if arguments.agents.len() > 1 { route.agent.as_str() } else { "" };
    let title = format!("{racer} {}", drover_shipping::subject_of(arguments.prompt));
    let change = Change::Task { by: request.sender.name.clone(), label: None, title, permissions };
    context.services.shipping.begin_task(first, route, change, arguments.prompt).await
}

/// Whoever has asked for more care than the default keeps that.
pub fn stricter_choice(here: Option<&Session>) -> Option<PermissionProfile> {
    here?.settings.permissions.filter(|it| it.is_stricter_than_usual())
}

pub fn needs_sandbox(context: &Context, here: Option<&Session>) -> bool {
    let config = &context.engine().snapshot().config;
    context.request.sandbox == Some(true)
        || here.is_some_and(|it| it.settings.sandbox)
        || config.confinement(&context.home.key, &context.home.agent).is_some()
}

/// The folder in the user's checkout that the conversation is about.
pub async fn folder(
    context: &Context,
    named: Option<&str>,
    here: Option<&Session>,
) -> Result<Option<PathBuf>, Failure> {
    if let Some(name) = named {
        return context.folder(name).await.map(Some);
    }
    let (request, workspaces) = (&context.request, &context.engine().snapshot().workspaces);
    let candidates = [
        request.cwd.clone(),
        here.filter(|_| context.binding.is_some()).map(|it| it.cwd.clone()),
        projects::folder_of_chat(context).await?,
        request.caller_dir.clone(),
        here.map(|it| it.cwd.clone()),
        context.engine().first_folder(&context.home, request),
    ];
    let mut folders = candidates.into_iter().flatten().filter_map(|it| it.canonicalize().ok());
    // A caller's own choice is never swapped for another folder.
    let folder = folders.find(|it| request.cwd.is_some() || workspaces.find(it).is_some());
    Ok(folder.map(|it| workspaces.origin_of(&it).unwrap_or(it)))
}

pub async fn usual_agent(
    context: &Context,
    folder: &std::path::Path,
    here: Option<&Session>,
) -> Result<AgentId, Failure> {
    if let Some(here) = here {
        let switched = here.settings.harness.as_ref().and_then(|it| it.as_str().parse().ok());
        if switched.is_some() || context.binding.is_some() || context.origin.is_none() {
            return Ok(switched.unwrap_or_else(|| here.agent.clone()));
        }
    }
    let is_named = context.origin.is_none() && context.request.selector.agent.is_some();
    let own = context.projects().await?.at(folder).and_then(|it| it.agent.clone());
    Ok(own.filter(|_| !is_named).unwrap_or_else(|| context.home.agent.clone()))
}

async fn offer_projects(context: &Context, command: &Command, text: &str) -> Answer {
    let name = command.full_name();
    let projects = if context.is_in_group() { Vec::new() } else { context.projects().await?.0 };
    let words = format!(
        "Nothing has begun, as this needs a git repository. Name one with {name} --project <name or path>."
    );
    if projects.is_empty()
        || !context.request.attachments.is_empty()
        || !context.request.has_reader()
    {
        return Err(FailureKind::Input.because(words));
    }
    Ok(projects.iter().take(OFFERED_PROJECTS).fold(words.into(), |answer: CommandAnswer, it| {
        answer.with_action(&it.name, format!("{name} --project “{}” {text}", it.path.display()))
    }))
}

fn offer_agents(context: &Context, command: &Command, text: &str) -> Answer {
    let mut installed = context.engine().snapshot().harnesses.installed();
    installed.truncate(MAX_RACERS);
    if installed.len() < 2
        || !context.request.attachments.is_empty()
        || !context.request.has_reader()
    {
        return Err(command.misused("Name the agents."));
    }
    let pairs = installed.iter().enumerate().flat_map(|(at, first)| {
        installed.iter().skip(at + 1).map(move |second| format!("{first},{second}"))
    });
    let all = (installed.len() > 2).then(|| list(&installed).replace(' ', ""));
    let words = "Which agents are to race? Name them with --agents.".to_owned();
    Ok(pairs.take(6).chain(all).fold(words.into(), |answer: CommandAnswer, agents| {
        answer.with_action(agents.replace(',', ", "), format!("/race --agents {agents} {text}"))
    }))
}
