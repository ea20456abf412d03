//! `/project`, and where a chat's message goes when no session is bound to the chat.
//!
//! A chat has one session in each project, so choosing a project again goes on where it left off.

use std::path::{Path, PathBuf};
use std::time::Duration;

use drover_domain::clock::is_older;
use drover_domain::text::{excerpt, list};
use drover_domain::{CommandAnswer, Failure, FailureKind, Notice, RunId, SessionKey, Severity};
use drover_engine::{Change, Route, Selector, TurnRequest};
use drover_projects::{Lookup, Project, Projects, path_of};
use drover_store::{ChatProject, UnplacedMessage};
use jiff::Timestamp;

use super::placement::{Placement, check_confinement};
use super::{Answer, with_notices};
use crate::context::Context;
use crate::{sessions, words};

const NONE: &str = "none";
const OFFERED: usize = 8;
const MAX_UNPLACED: usize = 20;
/// A message that has waited for longer may not be wanted any more, and is handed back.
const LONGEST_WAIT: Duration = Duration::from_hours(24);
const HOW_TO_ADD: &str = "/project <path> works in any folder. To have all your repositories offered, \
    run `drover projects add --root <folder>`.";

pub async fn choose(context: &Context, text: &str) -> Answer {
    let name = words::phrase(text);
    let projects = context.projects().await?;
    let folder = match projects.look_up(name) {
        _ if name.is_empty() && !context.is_in_group() => {
            return overview(context, &projects).await;
        }
        Lookup::Whole(project) => project.path.clone(),
        _ if name.eq_ignore_ascii_case(NONE) => return leave(context).await,
        _ if name.starts_with(['/', '~', '.']) => {
            let folder =
                path_of(context.request.caller_dir.as_deref(), name).filter(|it| it.is_dir());
            folder.ok_or_else(|| {
                FailureKind::Input.because(
                    "There is no such folder, or not any more. /project lists the projects.",
                )
            })?
        }
        Lookup::Part(project) => project.path.clone(),
        _ if context.is_in_group() => {
            return Err(FailureKind::Input
                .because("Name one project. They are listed only in your direct chat."));
        }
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
    let warning = if context.is_in_group() {
        " Everyone who may write here now talks to it; /unfocus ends that."
    } else {
        ""
    };
    Ok((text + warning + Box::pin(place_waiting(context, &route)).await?).into())
}

/// What someone who has just opened the chat needs.
pub async fn start(context: &Context) -> Answer {
    let greeting = "Write what you want done, and a coding agent does it.\n\
        You are asked before it changes anything, unless you allow more.\n/help lists the commands.";
    let projects = if context.request.sender.is_owner && !context.is_in_group() {
        context.projects().await?.0
    } else {
        Vec::new()
    };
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
    let mut projects: Vec<_> = projects.into_iter().collect();
    let more = match projects.split_off(projects.len().min(OFFERED)).len() {
        0 => String::new(),
        count => format!(", and {count} more"),
    };
    let names = list(projects.iter().map(|it| &it.name));
    let text = format!("{heading}\nChoose with /project <part of a name>: {names}{more}");
    // A name may mean another folder by the time that its button is pressed.
    projects.into_iter().fold(text.into(), |answer: CommandAnswer, it| {
        answer.with_action(&it.name, format!("/project {}", it.path.display()))
    })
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
    let request = TurnRequest { cwd: Some(folder.to_owned()), ..context.request_for(&route) };
    let mut notices = match context.stored(&route).await? {
        None => spawn(context, request).await?,
        Some(moved) if moved.session.cwd != folder => {
            engine.change(request, Change::Folder(None)).await?
        }
        Some(_) => Vec::new(),
    };
    notices.retain(|it| it.severity == Severity::Warning);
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

/// A stricter profile or a sandbox that was chosen for the chat's own session holds in its projects too.
async fn spawn(context: &Context, mut request: TurnRequest) -> Result<Vec<Notice>, Failure> {
    let engine = context.engine();
    let own =
        context.stored(&context.home).await?.map(|it| it.session.settings).unwrap_or_default();
    request.sandbox = own.sandbox.then_some(true);
    let by = context.request.sender.name.clone();
    let spawn = Change::Spawn { label: None, by, oneshot: false, forgetful: None, resume: None };
    let notices = engine.change(request.clone(), spawn).await?;
    let stored = context.stored(&engine.route(&request).await?).await?;
    let usual = stored.map(|it| engine.snapshot().config.permissions_of(&it.session));
    if let Some(profile) = own.permissions.filter(|it| Some(*it) > usual) {
        engine.change(request, Change::Permissions(profile)).await?;
    }
    Ok(notices)
}

async fn leave(context: &Context) -> Answer {
    let store = context.engine().store();
    if let Some(binding) = context.own_binding() {
        store.unbind(binding.anchor.clone()).await?;
    }
    store.choose_project(context.anchor(), None).await?;
    let sent = Box::pin(place_waiting(context, &context.home)).await?;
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
    match &context.project {
        Some(ChatProject::Folder(folder)) if folder.is_dir() => {
            return Ok(Place::Session(enter(context, folder, &context.projects().await?).await?.0));
        }
        Some(ChatProject::Folder(_) | ChatProject::NotChosen)
            if context.engine().has_no_workspace(&context.home).await? => {}
        _ => return context.current().await.map(Place::Session),
    }
    // A group is never shown the projects.
    if !context.is_in_group() {
        let projects = context.projects().await?;
        if !projects.0.is_empty() {
            return Ok(Place::OneOf(projects));
        }
    }
    tell_of_own_folder(context).await?;
    Ok(Place::Session(context.home.clone()))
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
            "This chat has no project, so the agent works in an empty folder of its own. {HOW_TO_ADD}"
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
        at: Timestamp::now(),
    };
    store.add_unplaced(context.anchor(), unplaced).await?;
    let heading = "Which project is this for? Your message waits for that; /project none sends it without one.";
    Ok(offer(heading, &projects.0).with_action("No project", format!("/project {NONE}")))
}

/// Sends the messages that have waited for a project, and says so.
async fn place_waiting(context: &Context, route: &Route) -> Result<&'static str, Failure> {
    hand_back_older(context, LONGEST_WAIT).await?;
    let waiting = waiting(context, Duration::ZERO).await?;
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
    hand_back_older(context, Duration::ZERO).await
}

async fn hand_back_older(context: &Context, age: Duration) -> Result<usize, Failure> {
    let waiting = waiting(context, age).await?;
    let count = waiting.len();
    for request in waiting {
        let run = request.run_id.clone();
        context.engine().hand_back(request, context.home.clone()).await?;
        context.engine().store().remove_unplaced(run).await?;
    }
    Ok(count)
}

/// Each has a stored run id, so a crash before its removal cannot make it run twice.
async fn waiting(context: &Context, least_age: Duration) -> Result<Vec<TurnRequest>, Failure> {
    let request = |UnplacedMessage { run_id, request, message, .. }| TurnRequest {
        run_id,
        message: message.into(),
        ..serde_json::from_str(&request).unwrap_or_else(|_| context.request.clone())
    };
    let mut waiting = context.engine().store().unplaced(context.anchor()).await?;
    waiting.retain(|it| least_age.is_zero() || is_older(it.at, least_age));
    Ok(waiting.into_iter().map(request).collect())
}
