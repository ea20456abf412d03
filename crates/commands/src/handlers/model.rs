//! The commands that choose a session's model, or ask it something.

use drover_domain::text::{excerpt, list};
use drover_domain::{
    AnswerBlock, Backend, CommandAnswer, Failure, FailureKind, QueueMode, Session,
};
use drover_engine::{Arrival, Change, TurnRequest};
use futures_util::future::OptionFuture;

use super::{Answer, Intent, Text, forward, options, threads, with_notices};
use crate::context::Context;
use crate::table::Command;
use crate::words;

const OFFERED_MODELS: usize = 10;

pub async fn choose(context: &Context, text: &str) -> Answer {
    let engine = context.engine();
    let route = context.current().await?;
    let model = match words::phrase(text) {
        "" | "list" | "status" => {
            let (backend, current) = engine.runtime_of(&route).await?;
            if backend == Backend::Acp {
                return Ok(models_of_agent(context.stored(&route).await?.map(|it| it.session)));
            }
            let known = list(engine.snapshot().runtimes.models(&route.agent));
            let current = current.as_deref().unwrap_or("none");
            return Ok(format!("Model: {current}\nIn the config: {known}").into());
        }
        "reset" | "default" => None,
        name => Some(name.to_owned()),
    };
    let notices = engine.change(context.request_for(&route), Change::Model(model)).await?;
    let model = context.stored(&route).await?.and_then(|it| it.session.model).unwrap_or_default();
    Ok(with_notices(format!("This session now runs on {model}."), notices).into())
}

fn models_of_agent(session: Option<Session>) -> CommandAnswer {
    let Some(Session { id, model, options, harness, .. }) = session else {
        return "The agent names its models once it has started. Send a message first."
            .to_owned()
            .into();
    };
    let Some(model) = model.filter(|_| !options.models.is_empty()) else {
        return format!("{harness} offers no choice of model.").into();
    };
    let text = format!("Model: {model}\nChoose with /model <name>: {}", list(&options.models));
    let others = options.models.iter().filter(|it| **it != model).take(OFFERED_MODELS);
    others.fold(text.into(), |answer: CommandAnswer, it| {
        answer.with_action(it, format!("/acp model {it} {id}"))
    })
}

pub async fn think(context: &Context, command: &Command, text: &str) -> Text {
    if !text.is_empty() {
        return options::set(context, command, Some("thinking"), text).await;
    }
    let level =
        context.stored(&context.current().await?).await?.and_then(|it| it.session.options.thinking);
    Ok(format!("Thinking: {}", level.as_deref().unwrap_or("the default")))
}

pub async fn verbose(context: &Context, command: &Command, text: &str) -> Text {
    let route = context.current().await?;
    let verbose = match text.to_lowercase().trim_end_matches('.') {
        "" => None,
        "on" | "full" => Some(true),
        "off" => Some(false),
        other => return Err(command.misused(&format!("Cannot read {:?}.", excerpt(other, 80)))),
    };
    if verbose.is_some() {
        context
            .engine()
            .change(TurnRequest { verbose, ..context.request_for(&route) }, Change::Verbose)
            .await?;
    }
    let is_on = context.stored(&route).await?.is_some_and(|it| it.session.options.verbose);
    Ok(format!("Verbose: {}", if is_on { "on" } else { "off" }))
}

/// It is a turn of its own, which the runtime knows by its first word.
pub async fn compact(context: &Context, focus: &str) -> Result<Intent, Failure> {
    let route = context.current().await?;
    let mut request = forward(context, &route, format!("/compact {focus}").trim_end().into());
    if let Arrival::Chat { mode, .. } = &mut request.arrival {
        *mode = Some(QueueMode::Followup);
    }
    Ok(Intent::Prompt(Box::new(request), route))
}

pub async fn side_question(context: &Context, command: &Command, question: &str) -> Answer {
    let engine = context.engine();
    let route = context.current().await?;
    if question.is_empty() {
        return Err(command.misused("The question is missing."));
    }
    if engine.runtime_of(&route).await?.0 == Backend::Acp {
        return Err(FailureKind::UnsupportedOption.because(
            "A coding agent cannot be asked a side question, so nothing was sent. Ask in a message.",
        ));
    }
    let snapshot = engine.snapshot();
    // It reaches the provider, so what would block a turn blocks this too.
    let event = || {
        drover_hooks::event(
            &route.agent,
            &route.key,
            Some(&context.request.context()),
            serde_json::json!({ "prompt": question }),
        )
    };
    snapshot.hooks.before_agent_run(event).await.map_err(|why| FailureKind::Policy.because(why))?;
    let model = engine.runtime_of(&route).await?.1.ok_or_else(|| {
        FailureKind::Config.because("There is no model to ask. Set agents.defaults.model.")
    })?;
    if let Some(text) = threads::side_question(context, &route, &model, question).await? {
        return Ok(AnswerBlock::Markdown { text }.into());
    }
    let record =
        OptionFuture::from(context.stored(&route).await?.map(|it| engine.store().retell(it.row)))
            .await
            .transpose()?;
    let prompt = format!(
        "{}\n\nAnswer only this side question, and do not carry on with the work: {question}",
        record.unwrap_or_default()
    );
    let text = snapshot.runtimes.ask(&route.agent, &model, prompt.trim_start()).await?;
    Ok(AnswerBlock::Markdown { text }.into())
}
