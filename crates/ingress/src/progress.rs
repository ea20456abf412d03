//! Shows a run in the chat that waits for it: as a preview, and with a warning if it may be stuck.

use std::sync::Arc;

use drover_config::{AccountSettings, Config};
use drover_delivery::{OutboxSender, Preview};
use drover_domain::TurnEvent;
use drover_domain::chat::Address;
use drover_engine::{Engine, Run, Subscription};

/// What a verbose session's preview shows besides.
const DETAILS: [&str; 5] =
    ["tool_call", "tool_call_update", "agent_thought_chunk", "plan", "usage_update"];

pub fn follow(engine: &Engine, outbox: &OutboxSender) {
    let mut runs = engine.new_runs();
    let spawner = engine.clone();
    let outbox = outbox.clone();
    engine.spawn_follower(async move {
        while let Some(events) = runs.recv().await {
            let Some((at, _)) = events.run().request().audience() else { continue };
            let at = at.clone();
            let preview = preview(&outbox, &spawner.snapshot().config, &events);
            spawner.spawn_follower(show(events, preview, outbox.clone(), at));
        }
    });
}

/// A task has a preview only if it is streamed.
fn preview(outbox: &OutboxSender, config: &Config, events: &Subscription) -> Option<Preview> {
    let run = events.run().clone();
    let request = events.run().request();
    let is_streamed = request.delegation.as_ref().is_some_and(|it| it.stream_log.is_some());
    let (at, asker) = request.origin().or(request.audience().filter(|_| is_streamed))?;
    let mut stream = config.acp.stream.clone();
    if run.is_verbose() {
        stream = stream.with(&DETAILS, true);
    }
    let shows_commentary =
        config.accounts.get(&at.account).is_none_or(AccountSettings::shows_commentary);
    if request.origin().is_none() && !shows_commentary {
        stream = stream.with(&["agent_message_chunk"], false);
    }
    outbox.preview(
        &request.run_id,
        (at, asker.kind),
        stream,
        async move { drop(run.started().await) },
    )
}

async fn show(
    mut events: Subscription,
    preview: Option<Preview>,
    outbox: OutboxSender,
    at: Address,
) {
    if let Some(preview) = &preview {
        events
            .run()
            .events_before(events.position())
            .iter()
            .for_each(|it| preview.recall(&it.event));
    }
    let run = Arc::clone(events.run());
    while let Some(logged) = tokio::select! {
        logged = events.next_batch() => logged,
        () = run.replied() => return,
    } {
        if let TurnEvent::Notice(notice) = &*logged.event
            && notice.offers_stop
        {
            offer_stop(&outbox, events.run(), &at, &notice.text);
        }
        if let Some(preview) = &preview {
            preview.see(&logged.event);
        }
    }
    if let Some(preview) = preview.filter(|_| events.run().outcome().is_none()) {
        preview.leave();
    }
}

fn offer_stop(outbox: &OutboxSender, run: &Run, at: &Address, warning: &str) {
    let text = match run.request().origin() {
        Some(_) => warning.to_owned(),
        None => format!("A task on {}: {warning}", run.agent()),
    };
    // The chat may be bound to another session by then, but only an owner can name one.
    let command = if run.request().sender.is_owner {
        format!("/acp cancel {}", run.key())
    } else {
        "/stop".to_owned()
    };
    outbox.offer_stop(run.id(), at, &text, &command);
}
