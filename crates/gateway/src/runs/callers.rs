//! The `turn` events of a client with `own-runs`.
//!
//! A run waits for its caller, as a local one waits for its stdout. A caller whose connection drops can
//! come back for the rest.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use drover_domain::{EventSeq, RunId, TurnEvent};
use drover_engine::{Engine, LoggedEvent, Run, Subscription};
use drover_protocol::{OWN_RUNS, TurnUpdate};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::peers::Peer;

/// How long after its end a run's log is kept for a caller that has lost its connection.
const KEPT_FOR: Duration = Duration::from_mins(1);

pub struct Callers {
    engine: Engine,
    following: Mutex<HashMap<RunId, Vec<Follower>>>,
    kept: Mutex<HashMap<RunId, Arc<Run>>>,
}

struct Follower {
    peer: Arc<Peer>,
    /// Cancelled once the run's last event has been posted to the client.
    done: CancellationToken,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Interest {
    /// The run waits until this client has read.
    Caller,
    /// A client that only waits for someone else's run must not hold it up.
    Bystander,
}

impl Callers {
    pub fn new(engine: Engine) -> Arc<Self> {
        Arc::new(Self { engine, following: Mutex::default(), kept: Mutex::default() })
    }

    /// Sends a client the events of the run that it has started. The token is cancelled after the last.
    pub fn follow_new(
        self: &Arc<Self>,
        peer: &Arc<Peer>,
        events: Subscription,
    ) -> Option<CancellationToken> {
        peer.has_cap(OWN_RUNS).then(|| self.follow(peer, events, Interest::Caller))
    }

    /// The same for a run that a client waits for: its events `after` a number, or else from now on.
    /// `None` if the client takes no events, or the run's log is not here.
    pub fn follow_again(
        self: &Arc<Self>,
        peer: &Arc<Peer>,
        id: &RunId,
        after: Option<EventSeq>,
    ) -> Option<CancellationToken> {
        if !peer.has_cap(OWN_RUNS) {
            return None;
        }
        let is_same = |it: &&Follower| Arc::ptr_eq(&it.peer, peer);
        if let Some(known) = self.following.lock().get(id).and_then(|all| all.iter().find(is_same))
        {
            return Some(known.done.clone());
        }
        let run = self.engine.run(id).or_else(|| self.kept.lock().get(id).cloned())?;
        let Some(after) = after else {
            let events = run.subscribe(EventSeq(u64::MAX));
            self.send_open_requests(peer, &events);
            return Some(self.follow(peer, events, Interest::Bystander));
        };
        Some(self.follow(peer, run.subscribe(after), Interest::Caller))
    }

    /// A client that begins in mid-turn must see what is being asked.
    fn send_open_requests(&self, peer: &Peer, events: &Subscription) {
        let decisions = self.engine.decisions();
        let is_ours = |run: &Option<RunId>| run.as_ref() == Some(events.run().id());
        let approvals = (decisions.approvals.pending().into_iter())
            .filter(|it| is_ours(&it.run_id))
            .map(|it| TurnEvent::ApprovalRequested(Arc::unwrap_or_clone(it).into()));
        let questions = (decisions.questions.pending().into_iter())
            .filter(|it| is_ours(&it.run_id))
            .map(|it| TurnEvent::QuestionAsked(Arc::unwrap_or_clone(it).into()));
        for event in approvals.chain(questions) {
            let seq = events.position().seq;
            peer.event(&TurnUpdate {
                run_id: events.run().id().clone(),
                seq,
                offset: 0,
                has_gap: false,
                event,
            });
        }
    }

    fn follow(
        self: &Arc<Self>,
        peer: &Arc<Peer>,
        events: Subscription,
        interest: Interest,
    ) -> CancellationToken {
        let done = CancellationToken::new();
        let follower = Follower { peer: Arc::clone(peer), done: done.clone() };
        self.following.lock().entry(events.run().id().clone()).or_default().push(follower);
        tokio::spawn(Arc::clone(self).send_all(Arc::clone(peer), events, interest, done.clone()));
        done
    }

    async fn send_all(
        self: Arc<Self>,
        peer: Arc<Peer>,
        events: Subscription,
        interest: Interest,
        done: CancellationToken,
    ) {
        let run = Arc::clone(events.run());
        let was_cut_off = tokio::select! {
            biased;
            _ = peer.hung_up() => true,
            () = send_events(&peer, events, interest) => false,
        };
        self.forget(&peer, run.id());
        done.cancel();
        if was_cut_off && interest == Interest::Caller {
            self.kept.lock().insert(run.id().clone(), Arc::clone(&run));
            run.ended().await;
            tokio::time::sleep(KEPT_FOR).await;
            self.kept.lock().remove(run.id());
        }
    }

    fn forget(&self, peer: &Arc<Peer>, run: &RunId) {
        let mut following = self.following.lock();
        if let Some(followers) = following.get_mut(run) {
            followers.retain(|it| !Arc::ptr_eq(&it.peer, peer));
            if followers.is_empty() {
                following.remove(run);
            }
        }
    }
}

async fn send_events(peer: &Peer, mut events: Subscription, interest: Interest) {
    while let Some(LoggedEvent { seq, offset, has_gap, event }) = events.next_batch().await {
        if interest == Interest::Caller {
            peer.room().await;
        }
        if !matches!(*event, TurnEvent::Joined { .. }) {
            let event = Arc::unwrap_or_clone(event);
            peer.event(&TurnUpdate {
                run_id: events.run().id().clone(),
                seq,
                offset,
                has_gap,
                event,
            });
        }
    }
}
