//! What each command does.

mod agent;
mod binder;
mod changes;
mod cron;
mod decide;
mod fork;
mod handover;
mod lifetime;
mod login;
mod model;
mod options;
mod patch;
mod permissions;
mod phone;
mod placement;
mod plan;
mod projects;
mod reports;
mod scripts;
mod sessions;
mod shipping;
mod spawn;
mod task;
mod tasks;
mod threads;
mod trust;
mod turns;
mod worktrees;

use std::sync::Arc;

use drover_domain::text::is_slash_command;
use drover_domain::{Backend, CommandAnswer, Failure, Notice, Severity};
use drover_engine::{Route, Run, Selector, TurnRequest};
use futures_util::future::BoxFuture;

pub use self::binder::{BindOrder, Binder};

use self::projects::Place;
use crate::binding::SessionBinding;
use crate::context::Context;
use crate::table::{self, Command, ModelVerb, ThreadVerb, Verb};
use crate::transcript;

type Answer = Result<CommandAnswer, Failure>;
/// An answer that is only a few sentences.
type Text = Result<String, Failure>;

pub enum Response {
    Prompt(Box<TurnRequest>, Route),
    /// The command has no effect until this is polled.
    Answer(BoxFuture<'static, Answer>),
}

/// What a message turns out to ask for.
enum Intent {
    Prompt(Box<TurnRequest>, Route),
    Answer(Work),
}

/// What Drover does itself, and then answers.
enum Work {
    /// A command with its arguments.
    Command(Command, String),
    /// A prompt that is to join the running turn.
    Steer(Box<TurnRequest>, Route),
    /// A prompt that waits until one of these is chosen.
    AskForProject(drover_projects::Projects),
    /// A command that needs a choice first.
    Offer(CommandAnswer),
}

impl Intent {
    fn prompt(context: &Context, route: Route, message: Arc<str>) -> Self {
        Self::Prompt(Box::new(forward(context, &route, message)), route)
    }
}

pub async fn respond(context: Context) -> Response {
    let command = table::parse_for(&context.engine().snapshot(), &context.request.message);
    // A side question leaves no trace in its session, and a login's link is for its owner alone.
    let is_private = |verb| matches!(verb, Verb::ForModels(ModelVerb::SideQuestion) | Verb::Login);
    let is_recorded = command.as_ref().is_none_or(|(it, _)| !is_private(it.verb));
    if command.as_ref().is_some_and(|(it, _)| !it.stops_turns()) {
        let chat = context.origin.as_ref().map(|it| &it.conversation.address);
        let is_here = |run: &Run| run.request().origin().is_some_and(|(at, _)| Some(at) == chat);
        context
            .engine()
            .await_replied(|run| run.key() == context.current_key() || is_here(run))
            .await;
    }
    let work = match Box::pin(intent(&context, command)).await {
        Ok(Intent::Prompt(request, route)) => return Response::Prompt(request, route),
        Ok(Intent::Answer(work)) => Ok(work),
        Err(failure) => Err(failure),
    };
    Response::Answer(Box::pin(async move {
        let answer = match work {
            Ok(Work::Command(command, text)) => answer_and_tidy(&context, &command, &text).await,
            Ok(Work::Steer(request, route)) => {
                turns::join_turn(&context, *request, route).await.map(Into::into)
            }
            Ok(Work::AskForProject(known)) => projects::ask(&context, &known).await,
            Ok(Work::Offer(choices)) => Ok(choices),
            Err(failure) => Err(failure),
        };
        if is_recorded {
            transcript::record(&context, &answer).await;
        }
        answer
    }))
}

async fn intent(context: &Context, command: Option<(Command, &str)>) -> Result<Intent, Failure> {
    let message = Arc::clone(&context.request.message);
    let Some((command, arguments)) = command else {
        return prompt(context, message).await;
    };
    if command.verb == Verb::ForModels(ModelVerb::Compact) {
        let route = context.current().await?;
        if context.engine().runtime_of(&route).await?.0 == Backend::Acp {
            return Ok(Intent::prompt(context, route, message));
        }
    }
    command.check(&context.request.sender, arguments)?;
    match command.verb {
        Verb::Steer => turns::steer(context, &command, arguments).await,
        Verb::ForThreads(ThreadVerb::Steer) => threads::steer(context, &command, arguments).await,
        Verb::Plan if table::is_plan_prompt(arguments) => {
            Box::pin(plan::prompt(context, arguments)).await
        }
        Verb::Continue => turns::resume(context, &command, arguments).await,
        Verb::Task => Box::pin(task::task(context, &command, arguments)).await,
        Verb::Check => shipping::check(context, arguments).await,
        Verb::Fix => Box::pin(shipping::fix(context, arguments)).await,
        Verb::Ship => shipping::ship(context, &command, arguments).await,
        Verb::Reset if !arguments.is_empty() => turns::afresh(context, arguments).await,
        Verb::ForModels(ModelVerb::Compact) => model::compact(context, arguments).await,
        _ => Ok(Intent::Answer(Work::Command(command, arguments.to_owned()))),
    }
}

async fn prompt(context: &Context, mut message: Arc<str>) -> Result<Intent, Failure> {
    let route = match Box::pin(projects::place(context)).await? {
        Place::Session(route) => route,
        Place::OneOf(known) => return Ok(Intent::Answer(Work::AskForProject(known))),
    };
    // Our own runtimes take commands that are for owners, so this way to them is closed.
    if let Some(command) = message.strip_prefix('/').filter(|it| is_slash_command(it))
        && context.engine().runtime_of(&route).await?.0 == Backend::Acp
    {
        message = command.into();
    } else if is_slash_command(&message)
        && let Some(stored) = context.stored(&route).await?
        && let Some(meant) = crate::menu::respelled(&stored.session, &message)
    {
        message = meant.into();
    }
    Ok(Intent::prompt(context, route, message))
}

async fn answer_and_tidy(context: &Context, command: &Command, text: &str) -> Answer {
    let answer = answer(context, command, text).await?;
    // The chat has gone to another session, and its messages must not turn up in a later project.
    if command.reroutes() && command.verb != Verb::Project {
        projects::hand_back(context).await?;
    }
    Ok(answer)
}

async fn answer(context: &Context, command: &Command, text: &str) -> Answer {
    let sentences = match command.verb {
        Verb::Status => return reports::status(context).await,
        Verb::Project => return Box::pin(projects::choose(context, text)).await,
        Verb::Agent => return Box::pin(agent::switch(context, text)).await,
        Verb::Permissions => return permissions::permissions(context, command, text).await,
        Verb::Start => return projects::start(context).await,
        Verb::Race => return Box::pin(task::race(context, command, text)).await,
        Verb::Keep => return Box::pin(worktrees::keep(context, text)).await,
        Verb::Discard => return Box::pin(worktrees::discard(context, text)).await,
        Verb::Restore => return Box::pin(worktrees::restore(context, command, text)).await,
        Verb::Worktrees => return Box::pin(worktrees::list(context)).await,
        Verb::Scripts => return Box::pin(scripts::scripts(context, command, text)).await,
        Verb::Cron => return Box::pin(cron::cron(context, command, text)).await,
        Verb::Spend => return cron::spend(context, command, text).await,
        Verb::Titles => return sessions::list(context, text).await,
        Verb::ForModels(ModelVerb::Model) => return model::choose(context, text).await,
        Verb::Details => return reports::details(context, text).await,
        Verb::Diff => return changes::diff(context, command, text).await,
        Verb::Undo => return changes::undo(context, command, text).await,
        Verb::Rewind => return changes::rewind(context, command, text).await,
        Verb::Tasks => return tasks::tasks(context, command, text).await,
        Verb::ForThreads(verb) => return threads::answer(context, command, verb, text).await,
        Verb::ForModels(ModelVerb::SideQuestion) => {
            return model::side_question(context, command, text).await;
        }
        Verb::Cancel => turns::cancel(context, text).await,
        Verb::Stop => turns::cancel(context, "").await,
        Verb::Spawn => spawn::spawn(context, command, text).await,
        Verb::Fork => Box::pin(fork::fork(context, command, text)).await,
        Verb::Reset => lifetime::reset(context).await,
        Verb::Close => lifetime::close(context, text).await,
        Verb::Focus => placement::focus(context, command, text).await,
        Verb::Unfocus => lifetime::unfocus(context).await,
        Verb::Set(key) => options::set(context, command, key, text).await,
        Verb::ResetOptions => options::reset(context, text).await,
        Verb::Queue => options::queue(context, command, text).await,
        Verb::Decide(decision) => decide::decide(context, command, decision, text).await,
        Verb::Plan => Box::pin(plan::switch(context, text)).await,
        Verb::Rename => sessions::rename(context, command, text).await,
        Verb::ForModels(ModelVerb::Think) => model::think(context, command, text).await,
        Verb::ForModels(ModelVerb::Verbose) => model::verbose(context, command, text).await,
        Verb::Sessions if text.is_empty() => reports::sessions(context).await,
        Verb::Sessions => handover::list(context, command, text).await,
        Verb::HandOff => handover::hand_off(context, text).await,
        Verb::Phone => Box::pin(phone::move_to_chat(context, text)).await,
        Verb::Redo => changes::redo(context, text).await,
        Verb::Merge => Box::pin(shipping::merge(context, command, text)).await,
        Verb::Trust => trust::trust(context, command, text).await,
        Verb::Login => login::login(context, command, text).await,
        Verb::Doctor => Ok(reports::doctor(context).await),
        Verb::Install => Ok(reports::install(context)),
        Verb::Help("/") => reports::help(context).await,
        Verb::Help(prefix) => Ok(table::help(&context.engine().snapshot(), prefix)),
        // These go to a session's queue, and have no answer of their own.
        Verb::Task
        | Verb::Check
        | Verb::Fix
        | Verb::Ship
        | Verb::Steer
        | Verb::Continue
        | Verb::ForModels(ModelVerb::Compact) => Ok(command.help()),
    };
    sentences.map(Into::into)
}

/// The context's own request, with this message, for this session.
fn forward(context: &Context, route: &Route, message: Arc<str>) -> TurnRequest {
    let mut request = TurnRequest { message, ..context.request.clone() };
    if route.key != context.home.key {
        request.selector = Selector::of(&route.key);
        // Several chats may share one home, so its key does not stand for any of them.
        request.conversation = context.origin.is_none().then(|| context.home.key.clone());
    }
    request.unbound = context.origin.as_ref().map(|_| {
        let is_reply = matches!(context.binding, Some(SessionBinding::Reply(_)));
        if is_reply || context.own_binding().is_some() {
            &context.home.key
        } else {
            context.current_key()
        }
        .clone()
    });
    request
}

fn with_notices(text: String, notices: Vec<Notice>) -> String {
    let worth_saying = notices.into_iter().filter(|it| it.severity != Severity::Detail);
    [text].into_iter().chain(worth_saying.map(|it| it.text)).collect::<Vec<_>>().join("\n")
}
