//! `/plan`, for any agent that has a mode for planning.

use drover_domain::{Failure, FailureKind, Session};
use drover_engine::{Change, Route};

use super::{Intent, Text, projects};
use crate::context::Context;

const PLAN: &str = "plan";
/// What agents call the mode in which they begin.
const USUAL: [&str; 3] = ["default", "build", "agent"];
/// Codex plans by this option, and not by a mode.
const OPTION: &str = "collaboration_mode";

pub async fn switch(context: &Context, text: &str) -> Text {
    if text.is_empty() {
        begin(context).await?;
        return Ok("The agent now plans, and changes nothing. /plan off ends that.".to_owned());
    }
    let route = context.current().await?;
    let change =
        context.stored(&route).await?.and_then(|it| end(&it.session)).ok_or_else(|| {
            FailureKind::Input
                .because("The agent is not planning. /acp set-mode chooses any of its modes.")
        })?;
    context.engine().change(context.request_for(&route), change).await?;
    Ok("The agent no longer only plans.".to_owned())
}

/// Copilot's modes are URLs that end in their names.
fn name_of(mode: &str) -> &str {
    mode.rsplit('#').next().unwrap_or(mode)
}

/// The change that ends a session's planning.
fn end(Session { settings, options, .. }: &Session) -> Option<Change> {
    if settings.others.get(OPTION).is_some_and(|it| it == PLAN) {
        return Some(Change::Other(OPTION.to_owned(), "default".to_owned()));
    }
    options.last_mode.as_ref().filter(|it| name_of(it) == PLAN)?;
    let mut others = options.modes.iter().filter(|it| name_of(it) != PLAN);
    let usual = others.clone().find(|it| USUAL.contains(&name_of(it)));
    usual.or_else(|| others.next()).cloned().map(Change::Mode)
}

pub async fn prompt(context: &Context, text: &str) -> Result<Intent, Failure> {
    Ok(Intent::prompt(context, begin(context).await?, text.into()))
}

async fn begin(context: &Context) -> Result<Route, Failure> {
    let (engine, route) = (context.engine(), projects::placed(context).await?);
    if engine.has_turn(&route.key) {
        return Err(FailureKind::Busy
            .because("A turn is under way. Send this after it, or /stop it first."));
    } else if context.stored(&route).await?.is_none_or(|it| it.session.options.modes.is_empty()) {
        // An agent names its modes as it starts.
        engine.change(context.request_for(&route), Change::Verbose).await?;
    }
    let modes =
        context.stored(&route).await?.map(|it| it.session.options.modes).unwrap_or_default();
    let mode = modes.into_iter().find(|it| name_of(it) == PLAN);
    let change =
        mode.map_or_else(|| Change::Other(OPTION.to_owned(), PLAN.to_owned()), Change::Mode);
    match engine.change(context.request_for(&route), change).await {
        Err(Failure { kind: kind @ FailureKind::UnsupportedOption, .. }) => Err(kind.because(
            "This agent has no mode for planning, so nothing was sent. Ask it for a plan in words.",
        )),
        changed => changed.map(|_| route),
    }
}
