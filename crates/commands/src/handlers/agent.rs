//! `/agent`: another coding agent goes on in the same session, and is told what it has missed.

use std::fmt::Write;

use drover_domain::text::{excerpt, list};
use drover_domain::{
    Backend, CommandAnswer, Failure, FailureKind, HarnessId, Session, StoredSession,
};
use drover_engine::{Change, Handover, Route, Span};

use super::{Answer, projects, with_notices};
use crate::context::Context;
use crate::words;

pub async fn switch(context: &Context, text: &str) -> Answer {
    let engine = context.engine();
    let refuse = |message: &str| Err(FailureKind::Input.because(message));
    let (name, target) = words::first(text).unwrap_or_default();
    let is_here = target.is_empty() && !name.is_empty();
    let route =
        if is_here { projects::placed(context).await? } else { context.target(target).await? };
    let stored = context.stored(&route).await?;
    if engine.runtime_of(&route).await?.0 == Backend::Model {
        return refuse(
            "This session runs on a model, and /model chooses another. /acp spawn starts a coding agent.",
        );
    } else if name.is_empty() {
        return Ok(choices(context, stored.as_ref().map(|it| &it.session)));
    } else if engine.has_turn(&route.key) {
        return refuse("A turn is under way. Send this after it, or /stop it first.");
    }
    let harnesses = &engine.snapshot().harnesses;
    let known = name.trim_end_matches('.').parse().ok().filter(|it| harnesses.knows(it));
    let Some(harness) = known.map(|it: HarnessId| harnesses.canonical(&it)) else {
        return refuse(&format!("There is no agent “{}”. /agent lists them.", excerpt(name, 80)));
    };
    if stored.as_ref().is_some_and(|it| it.session.harness == harness) {
        return Ok(format!("This session already runs on {harness}.").into());
    }
    let handover = match &stored {
        Some(stored) => handover(context, stored, harness.clone()).await?,
        None => Handover {
            harness: harness.clone(),
            heard: <_>::default(),
            text: None,
            permissions: None,
            sandbox: false,
        },
    };
    let told = if handover.text.is_some() {
        " It gets the conversation so far with your next message."
    } else {
        ""
    };
    let notices =
        engine.change(context.request_for(&route), Change::Agent(Box::new(handover))).await?;
    let text = with_notices(format!("{harness} takes over, in the same folder.{told}"), notices);
    continuation(context, &route, text).await
}

fn choices(context: &Context, session: Option<&Session>) -> CommandAnswer {
    let harnesses = &context.engine().snapshot().harnesses;
    let mut others = harnesses.installed();
    others.retain(|it| session.is_none_or(|own| own.harness != *it));
    let now =
        session.map(|it| format!("This session runs on {}. ", it.harness)).unwrap_or_default();
    if others.is_empty() {
        return format!(
            "{now}No other coding agent is installed; /acp install says how to get one."
        )
        .into();
    }
    let target = session.map(|it| format!(" {}", it.id)).unwrap_or_default();
    let text = format!("{now}Switch with /agent <name>: {}", list(&others));
    others.iter().fold(text.into(), |answer: CommandAnswer, it| {
        answer.with_action(it.as_str(), format!("/agent {it}{target}"))
    })
}

async fn handover(
    context: &Context,
    stored: &StoredSession,
    harness: HarnessId,
) -> Result<Handover, Failure> {
    let (engine, session) = (context.engine(), &stored.session);
    let mut heard = session.options.heard.clone();
    // An agent that has not been given its own handover yet knows no more than before.
    if let Some(last) =
        engine.store().last_turn(stored.row).await?.filter(|_| session.options.handover.is_none())
    {
        heard.insert(session.harness.to_string(), last.outcome.run_id);
    }
    let (config, next) =
        (&engine.snapshot().config, Session { harness: harness.clone(), ..session.clone() });
    let record = engine.store().retell_after(stored.row, heard.get(harness.as_str())).await?;
    let permissions =
        Some(config.permissions_of(session)).filter(|it| *it > config.permissions_of(&next));
    let sandbox = config.is_sandboxed(session) && !config.is_sandboxed(&next);
    let handover = Handover { harness, heard, text: None, permissions, sandbox };
    let Some(record) = record else {
        return Ok(handover);
    };
    let mut text = format!(
        "[Another agent has worked in this folder, and you take over. This is a record of what you have missed, \
         not a list of things to do.]\n\n{record}"
    );
    if let Ok(Some(diff)) = engine.folders().diff(stored, Span::Session).await {
        let _ = write!(text, "\n\n[The session's changes to files so far: {}]", diff.summary());
    }
    Ok(Handover { text: Some(text), ..handover })
}

/// After a turn that was cut short, as by a usage limit, the new agent can take that up.
async fn continuation(context: &Context, route: &Route, text: String) -> Answer {
    let Some(StoredSession { row, session, .. }) = context.stored(route).await? else {
        return Ok(text.into());
    };
    if context.engine().store().unfinished_prompt(row).await?.is_none() {
        return Ok(text.into());
    }
    let answer = CommandAnswer::from(format!(
        "{text}\n/continue has it take up the turn that was cut short."
    ));
    Ok(answer.with_action("Continue", format!("/continue {}", session.id)))
}
