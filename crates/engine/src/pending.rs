//! Requests that wait for a person. The first answer settles one, once.

use std::sync::Arc;
use std::time::Duration;

use drover_domain::ApprovalId;
use indexmap::IndexMap;
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};

use crate::subscribers::Subscribers;

/// How many answers are remembered for those who come to ask late.
const REMEMBERED: usize = 1024;

#[derive(Debug, Clone)]
pub struct RequestEvent<R, A> {
    pub id: ApprovalId,
    pub request: Arc<R>,
    /// `None` when the request opens.
    pub answer: Option<A>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum NotOpen {
    Settled,
    Unknown,
    /// The gateway is stopping, and the next one takes the answer.
    Closed,
}

pub struct PendingRequests<R, A> {
    state: Mutex<State<R, A>>,
    events: Subscribers<RequestEvent<R, A>>,
}

struct State<R, A> {
    open: IndexMap<ApprovalId, (Arc<R>, watch::Sender<Option<A>>)>,
    settled: IndexMap<ApprovalId, A>,
    /// Whether the open requests are left to the next gateway, and so take no answer here.
    is_closed: bool,
}

impl<R: Clone + Send + Sync + 'static, A: Clone + Send + Sync + 'static> PendingRequests<R, A> {
    pub(crate) fn new() -> Arc<Self> {
        let state =
            Mutex::new(State { open: IndexMap::new(), settled: IndexMap::new(), is_closed: false });
        Arc::new(Self { state, events: Subscribers::new() })
    }

    /// The request is open from this call on, whether or not the future is polled. After
    /// `timeout`, `silence` settles it in the same way as an answer.
    pub fn open(
        self: &Arc<Self>,
        id: ApprovalId,
        request: R,
        timeout: Duration,
        silence: A,
    ) -> impl Future<Output = A> + use<R, A> {
        let request = Arc::new(request);
        let (sender, answer) = watch::channel(None);
        let mut state = self.state.lock();
        state.open.insert(id.clone(), (Arc::clone(&request), sender));
        self.announce(&id, &request, None);
        drop(state);

        let this = Arc::clone(self);
        let settled = answer.clone();
        let fallback = silence.clone();
        tokio::spawn(async move {
            if tokio::time::timeout(timeout, await_answer(settled)).await.is_err() {
                let _ = this.settle(&id, silence);
            }
        });
        async move { await_answer(answer).await.unwrap_or(fallback) }
    }

    pub fn settle(&self, id: &ApprovalId, answer: A) -> Result<(), NotOpen> {
        let mut state = self.state.lock();
        if state.is_closed {
            return Err(NotOpen::Closed);
        }
        let (request, waiters) =
            state.open.shift_remove(id).ok_or_else(|| state.why_not_open(id))?;
        if state.settled.len() >= REMEMBERED {
            state.settled.shift_remove_index(0);
        }
        state.settled.insert(id.clone(), answer.clone());
        waiters.send_replace(Some(answer.clone()));
        self.announce(id, &request, Some(&answer));
        Ok(())
    }

    pub(crate) fn close(&self) {
        self.state.lock().is_closed = true;
    }

    pub fn request(&self, id: &ApprovalId) -> Result<Arc<R>, NotOpen> {
        let state = self.state.lock();
        state
            .open
            .get(id)
            .map(|(request, _)| Arc::clone(request))
            .ok_or_else(|| state.why_not_open(id))
    }

    /// The oldest first.
    pub fn pending(&self) -> Vec<Arc<R>> {
        self.state.lock().open.values().map(|(request, _)| Arc::clone(request)).collect()
    }

    /// Waits for the answer, or recalls it. `None` for an unknown id.
    pub async fn answer(&self, id: &ApprovalId) -> Option<A> {
        let waiting = {
            let state = self.state.lock();
            let Some((_, waiters)) = state.open.get(id) else {
                return state.settled.get(id).cloned();
            };
            waiters.subscribe()
        };
        await_answer(waiting).await
    }

    pub fn events(&self) -> mpsc::UnboundedReceiver<RequestEvent<R, A>> {
        self.events.add()
    }

    fn announce(&self, id: &ApprovalId, request: &Arc<R>, answer: Option<&A>) {
        self.events.send(|| RequestEvent {
            id: id.clone(),
            request: Arc::clone(request),
            answer: answer.cloned(),
        });
    }
}

impl<R, A> State<R, A> {
    fn why_not_open(&self, id: &ApprovalId) -> NotOpen {
        if self.settled.contains_key(id) { NotOpen::Settled } else { NotOpen::Unknown }
    }
}

async fn await_answer<A: Clone>(mut answer: watch::Receiver<Option<A>>) -> Option<A> {
    answer.wait_for(Option::is_some).await.ok()?.clone()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_answer_settles_its_own_request_once_and_silence_settles_the_rest() {
        let requests = PendingRequests::new();
        let (first, second) = (ApprovalId::random(), ApprovalId::random());
        let open =
            |id: &ApprovalId| requests.open(id.clone(), (), Duration::from_mins(10), "silence");
        let (answered, ignored) = (open(&first), open(&second));

        assert_eq!(requests.settle(&first, "yes"), Ok(()));
        assert_eq!(requests.settle(&first, "no"), Err(NotOpen::Settled));
        assert_eq!((answered.await, ignored.await), ("yes", "silence"));
        assert_eq!(requests.settle(&second, "yes"), Err(NotOpen::Settled));
        assert_eq!((requests.answer(&first).await, requests.pending().len()), (Some("yes"), 0));
        assert_eq!(requests.settle(&ApprovalId::random(), "yes"), Err(NotOpen::Unknown));
    }
}
