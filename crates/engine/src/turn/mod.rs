//! One turn, from the session's lock to the recorded outcome.

mod conversation;
mod feed;
mod prepare;
mod recorder;

use std::sync::Arc;

use drover_domain::{FailureKind, Outcome, Pace, Status};
use drover_store::LastWords;
use tokio::time::Instant;

use self::conversation::{Conversation, Ending};
use self::feed::{Feed, Halt};
use self::prepare::Preparation;
use crate::engine::Shared;
use crate::live::Held;
use crate::plan::Lineage;
use crate::run::Queued;

/// Always concludes the job. Returns the session if its worker can take another turn.
pub async fn run(
    shared: Arc<Shared>,
    Queued { job, events }: Queued,
    held: Option<Held>,
) -> Option<Held> {
    let started = Instant::now();
    let receipt = &job.receipt;
    let outcome = |status| Outcome {
        duration_ms: u64::try_from(started.elapsed().as_millis()).unwrap_or(u64::MAX),
        ..receipt.bare_outcome(status)
    };
    let mut feed = Feed::new(events, Halt::new(receipt.cancel.clone(), job.timeout));

    let (mut held, ready) = match Preparation::run(&shared, &job, &mut feed, held).await {
        Ok(prepared) => prepared,
        Err(status) => {
            receipt.conclude(&shared.store, outcome(status), None).await;
            return None;
        }
    };

    let lineage = ready.lineage;
    let Ending { status, usable, mut recorder, usage, mut session } =
        Conversation::run(&shared, &job, &mut feed, &mut held.live, ready).await;
    let Held { live, lease } = held;
    let live = if usable {
        Some(live)
    } else {
        // Ended before the outcome is told, so that no file changes after it.
        recorder.text(live.worker.close(Pace::Hurried).await);
        None
    };

    // An error's own wording often arrives as text, and is no answer.
    let refused = matches!(&status, Status::Failed(it) if matches!(it.kind, FailureKind::Auth | FailureKind::Agent));
    session.answered |=
        status.problem().is_none() || recorder.used_tools() || (recorder.spoke() && !refused);
    let reinstate = match lineage {
        Lineage::Replaces(row) if !session.answered && matches!(status, Status::Failed(_)) => {
            Some(row)
        }
        _ => None,
    };
    let (reply, entries) = recorder.finish();
    let outcome = Outcome {
        reply,
        session_id: Some(session.id.clone()),
        harness: Some(session.harness.clone()),
        model: session.model.clone(),
        usage,
        ..outcome(status)
    };
    receipt.conclude(&shared.store, outcome, Some(LastWords { session, entries, reinstate })).await;
    live.map(|live| Held { live, lease })
}
