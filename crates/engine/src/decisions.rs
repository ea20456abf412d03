//! The requests that wait for a person. The first answer settles one, and no answer means no.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use drover_domain::{ApprovalId, Decider, Verdict};
use parking_lot::Mutex;
use tokio::sync::oneshot;

pub const PATIENCE: Duration = Duration::from_mins(10);

#[derive(Default)]
pub struct Decisions {
    open: Mutex<HashMap<ApprovalId, oneshot::Sender<Verdict>>>,
}

/// The request was already settled, or never existed.
#[derive(Debug, PartialEq, Eq)]
pub struct NotOpen;

impl fmt::Display for NotOpen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("that request is no longer open")
    }
}

impl Decisions {
    /// The request is open from this call on, whether or not the future is being polled.
    pub fn open(self: &Arc<Self>, id: ApprovalId) -> impl Future<Output = Verdict> + use<> {
        let (sender, mut answer) = oneshot::channel();
        self.open.lock().insert(id.clone(), sender);
        let this = Arc::clone(self);
        async move {
            if let Ok(Ok(verdict)) = tokio::time::timeout(PATIENCE, &mut answer).await {
                return verdict;
            }
            // Silence takes the same way as an answer, so that only one of the two counts.
            let silence = Verdict::deny(Decider::Silence);
            let _ = this.settle(&id, silence.clone());
            answer.await.unwrap_or(silence)
        }
    }

    pub fn settle(&self, id: &ApprovalId, verdict: Verdict) -> Result<(), NotOpen> {
        self.open.lock().remove(id).ok_or(NotOpen)?.send(verdict).map_err(|_| NotOpen)
    }
}

#[cfg(test)]
mod tests {
    use drover_domain::Decision;

    use super::*;

    fn allow() -> Verdict {
        Verdict { decision: Decision::AllowOnce, by: Decider::Person { name: "owner".into() } }
    }

    #[tokio::test(start_paused = true)]
    async fn an_answer_settles_its_own_request_once_and_silence_denies() {
        let decisions = Arc::new(Decisions::default());
        let (first, second) = (ApprovalId::random(), ApprovalId::random());
        let (answered, ignored) = (decisions.open(first.clone()), decisions.open(second.clone()));

        assert_eq!(decisions.settle(&first, allow()), Ok(()));
        assert_eq!(decisions.settle(&first, Verdict::deny(Decider::Cancellation)), Err(NotOpen));
        assert_eq!(answered.await, allow());
        assert_eq!(ignored.await, Verdict::deny(Decider::Silence));
        assert_eq!(decisions.settle(&second, allow()), Err(NotOpen));
    }
}
