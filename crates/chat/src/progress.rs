//! Where a run's progress goes besides to its caller: a preview in a chat, and for a task, a log.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use drover_config::{AccountSettings, Stream, create_private};
use drover_domain::TurnEvent;
use drover_engine::Run;
use serde_json::json;

use crate::Chat;

const DETAILS: [&str; 5] =
    ["tool_call", "tool_call_update", "agent_thought_chunk", "plan", "usage_update"];

pub fn show(chat: &Chat, run: &mut Run) {
    let (request, setup) = (run.request(), chat.engine.setup());
    let log = request.delegation.as_ref().and_then(|it| it.stream_log.as_deref());
    let watch = request.origin().or(log.and(request.audience())).and_then(|(at, asker)| {
        let mut stream: Stream = setup.config.acp.stream.clone();
        if run.is_verbose() {
            stream = stream.with(&DETAILS, true);
        }
        if request.origin().is_none()
            && !setup.config.accounts.get(&at.account).is_none_or(AccountSettings::shows_commentary)
        {
            stream = stream.with(&["agent_message_chunk"], false);
        }
        chat.courier.watch(run.id(), (at, asker.kind), stream, run.started())
    });
    let log = log.and_then(|path| {
        open(path)
            .inspect_err(|error| tracing::warn!(%error, "a task's stream log cannot be written"))
            .ok()
    });
    // A task has no preview, and its chat must still hear that it may be stuck.
    let audience = request.audience().map(|(at, _)| at.clone());
    if audience.is_some() || log.is_some() {
        let (id, courier) = (run.id().clone(), chat.courier.clone());
        let task = match request.origin() {
            Some(_) => String::new(),
            None => format!("A task on {}: ", run.agent()),
        };
        // The chat may be bound to another session by then, but only an owner can name one.
        let stop = if request.sender.is_owner {
            format!("/acp cancel {}", run.key())
        } else {
            "/stop".to_owned()
        };
        run.observe(move |event: &TurnEvent| {
            if let (TurnEvent::Notice(notice), Some(at)) = (event, &audience)
                && notice.offers_stop
            {
                courier.offer_stop(&id, at, &format!("{task}{}", notice.text), &stop);
            }
            if let Some(watch) = &watch {
                watch.see(event);
            }
            if let Some(mut log) = log.as_ref() {
                let line = drover_hooks::joined(
                    json!({ "ts": jiff::Timestamp::now(), "runId": id }),
                    json!(event),
                );
                let _ = log.write_all(format!("{line}\n").as_bytes());
            }
        });
    }
}

fn open(path: &Path) -> std::io::Result<File> {
    create_private(path.parent().unwrap_or(path))?;
    File::options().create(true).append(true).open(path)
}
