//! The file to which a streamed task's events are written, one line of JSON for each.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use drover_config::create_private;
use drover_domain::TurnEvent;
use drover_engine::{Engine, Subscription};
use serde_json::json;

pub fn follow(engine: &Engine) {
    let mut runs = engine.new_runs();
    let spawner = engine.clone();
    engine.spawn_follower(async move {
        while let Some(events) = runs.recv().await {
            let delegation = events.run().request().delegation.as_ref();
            match delegation.and_then(|it| it.stream_log.as_deref()).map(open) {
                Some(Ok(file)) => spawner.spawn_follower(write(events, file)),
                Some(Err(error)) => tracing::warn!(%error, "a task's stream log cannot be written"),
                None => {}
            }
        }
    });
}

fn open(path: &Path) -> std::io::Result<File> {
    create_private(path.parent().unwrap_or(path))?;
    File::options().create(true).append(true).open(path)
}

async fn write(mut events: Subscription, mut file: File) {
    while let Some(logged) = events.next().await {
        if !matches!(*logged.event, TurnEvent::Joined { .. }) {
            let head = json!({ "ts": jiff::Timestamp::now(), "runId": events.run().id() });
            let line = drover_hooks::joined(head, json!(logged.event));
            let _ = file.write_all(format!("{line}\n").as_bytes());
        }
    }
}
