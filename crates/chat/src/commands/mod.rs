//! What each command does.

mod binder;
mod changes;
mod decide;
mod family;
mod handover;
mod lifetime;
mod model;
mod options;
mod placement;
mod reports;
mod spawn;
mod tasks;
mod trust;
mod turns;

use std::pin::Pin;
use std::sync::Arc;

use drover_domain::{Backend, Failure, Notice, Severity};
use drover_engine::{Route, Selector, TurnRequest};

pub use self::binder::{BindOrder, Binder};
pub use self::turns::resumption;
use crate::context::Context;
use crate::table::{self, ModelVerb, Verb};

type Answer = Result<String, Failure>;

pub enum Response {
    Prompt(Box<TurnRequest>, Route),
    /// It has no effect until it is polled.
    Answer(Pin<Box<dyn Future<Output = Answer> + Send>>),
}

impl Response {
    pub fn prompt(context: &Context, route: Route, message: Arc<str>) -> Self {
        Self::Prompt(Box::new(forward(context, &route, message)), route)
    }
}

/// The context's own request, with this message, for this session.
fn forward(context: &Context, route: &Route, message: Arc<str>) -> TurnRequest {
    let mut request = TurnRequest { message, ..context.request.clone() };
    if route.key != context.home.key {
        request.selector = Selector::of(&route.key);
        // Several chats may share one home, so its key does not stand for any of them.
        request.conversation = context.visit.is_none().then(|| context.home.key.clone());
    }
    request.unbound = context.visit.as_ref().map(|_| match context.own_binding() {
        Some(_) => context.home.key.clone(),
        None => context.current_key().clone(),
    });
    request
}

pub async fn respond(context: Context) -> Result<Response, Failure> {
    let (message, setup) = (Arc::clone(&context.request.message), context.engine().setup());
    let Some((command, arguments)) = table::parse_for(&setup, &message) else {
        return Ok(Response::prompt(&context, context.current().await?, message));
    };
    if let Verb::ForModels(_) = command.verb {
        let route = context.current().await?;
        if context.engine().runtime_of(&route).await?.0 == Backend::Acp {
            return Ok(Response::prompt(&context, route, message));
        }
    }
    command.check(&context.request.sender, arguments)?;
    let text = arguments.to_owned();
    macro_rules! later {
        ($answer:expr) => {
            Ok(Response::Answer(Box::pin(async move { $answer })))
        };
    }
    match command.verb {
        Verb::Steer => turns::steer(context, &command, arguments).await,
        Verb::ForThreads(verb) => {
            Box::pin(family::respond(context, command, verb, arguments)).await
        }
        Verb::Continue => turns::resume(&context, arguments).await,
        Verb::Reset if !arguments.is_empty() => turns::afresh(&context, arguments).await,
        Verb::Cancel => later!(turns::cancel(&context, &text).await),
        Verb::Stop => later!(turns::cancel(&context, "").await),
        Verb::Spawn => later!(spawn::spawn(&context, &command, &text).await),
        Verb::Reset => later!(lifetime::reset(&context).await),
        Verb::Close => later!(lifetime::close(&context, &text).await),
        Verb::Focus => later!(placement::focus(&context, &command, &text).await),
        Verb::Unfocus => later!(lifetime::unfocus(&context).await),
        Verb::Set(key) => later!(options::set(&context, &command, key, &text).await),
        Verb::ResetOptions => later!(options::reset(&context, &text).await),
        Verb::Queue => later!(options::queue(&context, &command, &text).await),
        Verb::Decide(decision) => later!(decide::decide(&context, &command, decision, &text).await),
        Verb::ForModels(ModelVerb::Compact) => model::compact(&context, arguments).await,
        Verb::ForModels(ModelVerb::Model) => later!(model::choose(&context, &text).await),
        Verb::ForModels(ModelVerb::Think) => later!(model::think(&context, &command, &text).await),
        Verb::ForModels(ModelVerb::Verbose) => {
            later!(model::verbose(&context, &command, &text).await)
        }
        Verb::ForModels(ModelVerb::Aside) => later!(model::aside(&context, &command, &text).await),
        Verb::Tasks => later!(tasks::tasks(&context, &command, &text).await),
        Verb::Status => later!(reports::status(&context).await),
        Verb::Details => later!(reports::details(&context, &text).await),
        Verb::Sessions if text.is_empty() => later!(reports::sessions(&context).await),
        Verb::Sessions => later!(handover::list(&context, &command, &text).await),
        Verb::HandOff => later!(handover::hand_off(&context, &text).await),
        Verb::Diff => later!(changes::diff(&context, &command, &text).await),
        Verb::Undo => later!(changes::undo(&context, &command, &text).await),
        Verb::Redo => later!(changes::redo(&context, &text).await),
        Verb::Merge => later!(changes::merge(&context, &text).await),
        Verb::Trust => later!(trust::trust(&context, &command, &text).await),
        Verb::Doctor => later!(Ok(reports::doctor(&context).await)),
        Verb::Install => later!(Ok(reports::install(&context))),
        Verb::Help(prefix) => later!(Ok(table::help(&setup, prefix))),
    }
}

fn with_notices(text: String, notices: Vec<Notice>) -> String {
    let worth_saying = notices.into_iter().filter(|it| it.severity != Severity::Detail);
    [text].into_iter().chain(worth_saying.map(|it| it.text)).collect::<Vec<_>>().join("\n")
}
