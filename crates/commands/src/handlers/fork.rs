//! `/fork`: a second session that begins with a copy of this one's conversation.

use drover_domain::{Backend, Failure, FailureKind, SessionKey};
use drover_engine::{Change, Route, TurnRequest};

use super::placement::Placement;
use super::{Text, with_notices};
use crate::context::Context;
use crate::sessions::{check_label, described, label, short_name};
use crate::table::Command;

pub async fn fork(context: &Context, command: &Command, text: &str) -> Text {
    let engine = context.engine();
    let snapshot = engine.snapshot();
    let label =
        (!text.is_empty()).then(|| label(text)).transpose().map_err(|it| command.misused(&it))?;
    if let Some(label) = &label {
        check_label(engine.store(), label, None).await?;
    }
    let nothing = || {
        FailureKind::Input.because("There is no conversation to fork yet. Send a message first.")
    };
    let source = context.stored(&context.current().await?).await?.ok_or_else(nothing)?.session;
    if source.backend != Backend::Acp {
        let message = "Only a coding agent's conversation can be forked. /new starts another.";
        return Err(FailureKind::UnsupportedOption.because(message));
    } else if !engine.runs_in(Some(&source.key)).is_empty() {
        return Err(
            FailureKind::Busy.because("A turn is running. Wait for it, or send /stop first.")
        );
    }
    let conversation = source.native_id.as_ref().filter(|_| source.answered).ok_or_else(nothing)?;
    let placement = Placement::choose(context, Some(true), None).unwrap_or(Placement::Nowhere);
    let (_, lease) = drover_doctor::neutral_ground(&snapshot)?;
    let probe = snapshot.harnesses.probe(&source.harness)?;
    let decided = engine.folders().trust_in(&source.cwd).await?.map(|it| it.trust);
    let copy = probe.fork(conversation, &source, decided, lease.owner()).await?;

    let route =
        Route { key: SessionKey::spawned(source.agent.clone()), agent: source.agent.clone() };
    let request = TurnRequest {
        cwd: Some(source.cwd.clone()),
        sandbox: source.settings.sandbox.then_some(true),
        thinking: source.options.thinking.clone(),
        ..context.request_for(&route)
    };
    let settings = drover_domain::SessionSettings {
        label,
        spawned_by: Some(context.request.sender.name.clone()),
        harness: Some(source.harness.clone()),
        keeps_folder: true,
        forgetful: Some(false),
        oneshot: false,
        ..source.settings.clone()
    };
    let notices = engine.change(request, Change::Fork(Box::new(settings), copy)).await?;
    let next = placement.bind(context, &route.key, "").await?;
    let fork = context.stored(&route).await?.map(|it| short_name(&it.session));
    let text = format!(
        "Forked {} as {}. {next} Both work in the same folder, and /sessions goes back.",
        described(&source),
        fork.ok_or_else(|| -> Failure { nothing() })?
    );
    Ok(with_notices(text, notices))
}
