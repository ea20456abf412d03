//! `/project`, and where a chat's message goes when no session is bound to the chat.
//!
//! A chat has one session in each project, so choosing a project again goes on where it left off.

use std::path::{Path, PathBuf};

use drover_domain::text::{excerpt, list};
use drover_domain::{CommandAnswer, Failure, FailureKind, RunId, SessionKey, Severity};
use drover_engine::{Change, Route, Selector, TurnRequest};
use drover_projects::{Lookup, Naming, Project, Projects};
use drover_store::{ChatProject, UnplacedMessage};

use super::placement::{Placement, check_confinement};
use super::{Answer, with_notices};
use crate::context::Context;
use crate::{sessions, words};

const NONE: &str = "none";
const OFFERED: usize = 8;
const MAX_UNPLACED: usize = 20;
const HOW_TO_ADD: &str = "/project <path> works in any folder. To have all your repositories offered, \
    run `drover projects add --root <folder>`.";

pub async fn choose(context: &Context, text: &str) -> Answer {
    let name = words::phrase(text);
    let projects = context.projects().await?;
    let folder = match projects.look_up(name) {
        _ if name.is_empty() => return overview(context, &projects).await,
        Lookup::Whole(project) => project.path.clone(),
        _ if name.eq_ignore_ascii_case(NONE) => return leave(context).await,
        _ if name.starts_with(['/', '~', '.']) => {
            projects.locate(context.request.caller_dir.as_deref(), name, Naming::Whole)?
        }
        Lookup::Part(project) => project.path.clone(),
        Lookup::Several(fitting) => return Ok(offer("Several projects fit that.", fitting)),
        Lookup::Near(near) if near.is_empty() => {
            let name = excerpt(name, 80);
            return Err(FailureKind::Input
                .because(format!("No project is called “{name}”. /project lists them.")));
        }
        Lookup::Near(near) => {
            return Ok(offer("No project is called that. Did you mean another?", near));
        }
    };
    let folder = folder.canonicalize().unwrap_or(folder);
    let (route, text) = enter(context, &folder, &projects).await?;
    Ok((text + place_waiting(context, &route).await?).into())
}

/// What someone who has just opened the chat needs.
pub async fn start(context: &Context) -> Answer {
    let greeting = "Write what you want done, and a coding agent does it.\n\
        You are asked before it changes anything, unless you allow more.\n/help lists the commands.";
    let projects =
        if context.request.sender.is_owner { context.projects().await?.0 } else { Vec::new() };
    Ok(if projects.is_empty() { greeting.to_owned().into() } else { offer(greeting, &projects) })
}

async fn overview(context: &Context, projects: &Projects) -> Answer {
    if projects.0.is_empty() {
        return Ok(format!("No project is known yet. {HOW_TO_ADD}").into());
    }
    let folder = context.stored_current().await?.map(|it| it.session.cwd);
    let heading = match folder.and_then(|it| projects.at(&it)) {
        Some(project) => format!("This chat works in {}.", project.name),
        None => "This chat has no project.".to_owned(),
    };
    Ok(offer(&heading, &projects.0))
}

fn offer<'a>(heading: &str, projects: impl IntoIterator<Item = &'a Project>) -> CommandAnswer {
    let mut names: Vec<_> = projects.into_iter().map(|it| it.name.as_str()).collect();
    let more = match names.split_off(names.len().min(OFFERED)).len() {
        0 => String::new(),
        count => format!(", and {count} more"),
    };
    let text = format!("{heading}\nChoose with /project <part of a name>: {}{more}", list(&names));
    let button =
        |answer: CommandAnswer, name: &str| answer.with_action(name, format!("/project {name}"));
    names.into_iter().fold(text.into(), button)
}

/// Binds the chat to its session in this folder, which it starts if need be.
async fn enter(
    context: &Context,
    folder: &Path,
    projects: &Projects,
) -> Result<(Route, String), Failure> {
    let engine = context.engine();
    let placement = Placement::choose(context, Some(true), None)?;
    let project = projects.at(folder);
    let agent =
        project.and_then(|it| it.agent.clone()).unwrap_or_else(|| context.home.agent.clone());
    let route =
        Route { key: SessionKey::for_project(agent.clone(), folder, &context.anchor()), agent };
    let earlier = context.stored(&route).await?;
    let mut notices = Vec::new();
    if earlier.is_none() {
        let request = TurnRequest { cwd: Some(folder.to_owned()), ..context.request_for(&route) };
        let by = context.request.sender.name.clone();
        let spawn =
            Change::Spawn { label: None, by, oneshot: false, forgetful: None, resume: None };
        notices = engine.change(request, spawn).await?;
        notices.retain(|it| it.severity == Severity::Warning);
    }
    let stored = context.stored(&route).await?;
    check_confinement(context, stored.as_ref())?;
    placement.bind(context, &route.key, "").await?;
    engine.store().choose_project(context.anchor(), Some(folder)).await?;
    let Some(stored) = stored else { return Ok((route, String::new())) };
    let name = project.map_or_else(|| sessions::project_of(&stored.session), |it| it.name.clone());
    let mut text = format!("Now in {name}, with {}.", stored.session.harness);
    if stored.session.answered {
        let title = sessions::Listed::of(engine.store(), stored).await?.title;
        text = format!("{text} “{title}” goes on; /new starts afresh.");
    }
    Ok((route, with_notices(text, notices)))
}

async fn leave(context: &Context) -> Answer {
    let store = context.engine().store();
    if let Some(binding) = context.own_binding() {
        store.unbind(binding.anchor.clone()).await?;
    }
    store.choose_project(context.anchor(), None).await?;
    let sent = place_waiting(context, &context.home).await?;
    Ok(format!("This chat has no project, and its agent works in its usual folder.{sent}").into())
}

/// The project of the chat, if that still exists.
pub async fn folder_of_chat(context: &Context) -> Result<Option<PathBuf>, Failure> {
    Ok(match context.engine().store().chat_project(context.anchor()).await? {
        ChatProject::Folder(folder) => Some(folder).filter(|it| it.is_dir()),
        ChatProject::NotChosen | ChatProject::Declined => None,
    })
}

/// Where a prompt goes.
pub enum Place {
    Session(Route),
    /// It would run in an agent's own folder, although these are known.
    OneOf(Projects),
}

/// An owner's prompt in an unbound chat goes to the chat's project.
pub async fn place(context: &Context) -> Result<Place, Failure> {
    let (engine, current) = (context.engine(), context.current().await?);
    if context.origin.is_none() || context.binding.is_some() || !context.request.sender.is_owner {
        return Ok(Place::Session(current));
    }
    match engine.store().chat_project(context.anchor()).await? {
        ChatProject::Folder(folder) if folder.is_dir() => {
            return Ok(Place::Session(
                enter(context, &folder, &context.projects().await?).await?.0,
            ));
        }
        ChatProject::Folder(_) | ChatProject::NotChosen
            if engine.has_no_workspace(&current).await? => {}
        _ => return Ok(Place::Session(current)),
    }
    let projects = context.projects().await?;
    if !projects.0.is_empty() {
        return Ok(Place::OneOf(projects));
    }
    tell_of_own_folder(context).await?;
    Ok(Place::Session(current))
}

/// For a command that starts an agent, and cannot wait for a choice.
pub async fn placed(context: &Context) -> Result<Route, Failure> {
    match place(context).await? {
        Place::Session(route) => Ok(route),
        Place::OneOf(_) => {
            Err(FailureKind::Input.because("Choose a /project first, and then send this again."))
        }
    }
}

async fn tell_of_own_folder(context: &Context) -> Result<(), Failure> {
    let engine = context.engine();
    let is_coding_agent = engine.runtime_of(&context.home).await?.0 == drover_domain::Backend::Acp;
    let is_first = context.stored(&context.home).await?.is_none()
        && engine.runs_in(Some(&context.home.key)).is_empty();
    if let Some(origin) = context.origin.as_ref().filter(|_| is_coding_agent && is_first) {
        let text = format!(
            "No project is known, so the agent works in an empty folder of its own. {HOW_TO_ADD}"
        );
        let message = drover_store::OutgoingMessage::plain(text);
        engine.store().post(origin.conversation.address.clone(), message, false).await?;
    }
    Ok(())
}

/// Keeps the context's message until the chat has chosen one of these.
pub async fn ask(context: &Context, projects: &Projects) -> Answer {
    let (store, request) = (context.engine().store(), &context.request);
    if store.unplaced(context.anchor()).await?.len() >= MAX_UNPLACED {
        return Err(FailureKind::Busy.because(
            "Too many messages wait for a project, so this one was not taken. Choose one with /project.",
        ));
    }
    let unplaced = UnplacedMessage {
        run_id: RunId::derived_from(&format!("placed:{}", request.run_id)),
        request: serde_json::to_string(request)
            .map_err(|it| FailureKind::Internal.because(it.to_string()))?,
        message: request.message.to_string(),
    };
    store.add_unplaced(context.anchor(), unplaced).await?;
    let heading = "Which project is this for? Your message waits for that; /project none sends it without one.";
    Ok(offer(heading, &projects.0).with_action("No project", format!("/project {NONE}")))
}

/// Sends the messages that have waited for a project, and says so.
async fn place_waiting(context: &Context, route: &Route) -> Result<&'static str, Failure> {
    let waiting = waiting(context).await?;
    let said = if waiting.is_empty() { "" } else { " Your message has gone to the agent." };
    for request in waiting {
        let run = request.run_id.clone();
        let (selector, unbound) = (Selector::of(&route.key), Some(context.home.key.clone()));
        context
            .engine()
            .submit(TurnRequest { selector, unbound, ..request }, route.clone())
            .await?;
        context.engine().store().remove_unplaced(run).await?;
    }
    Ok(said)
}

/// Hands back the messages that wait for a project. Returns how many there were.
pub async fn hand_back(context: &Context) -> Result<usize, Failure> {
    let waiting = waiting(context).await?;
    let count = waiting.len();
    for request in waiting {
        let run = request.run_id.clone();
        context.engine().hand_back(request, context.home.clone()).await?;
        context.engine().store().remove_unplaced(run).await?;
    }
    Ok(count)
}

/// Each has a stored run id, so a crash before its removal cannot make it run twice.
async fn waiting(context: &Context) -> Result<Vec<TurnRequest>, Failure> {
    let request = |UnplacedMessage { run_id, request, message }| TurnRequest {
        run_id,
        message: message.into(),
        ..serde_json::from_str(&request).unwrap_or_else(|_| context.request.clone())
    };
    Ok(context
        .engine()
        .store()
        .unplaced(context.anchor())
        .await?
        .into_iter()
        .map(request)
        .collect())
}
