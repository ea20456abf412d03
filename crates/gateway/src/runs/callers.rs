//! The `turn` events of a client with `own-runs`.
//!
//! A run waits for its caller, as a local one waits for its stdout. A caller whose connection drops can
//! come back for the rest. Any other client may follow the run too, but never holds it up.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use drover_domain::{EventSeq, RunId, TurnEvent};
use drover_engine::{Arrival, Engine, LoggedEvent, Run, Subscription};
use drover_protocol::{OWN_RUNS, TurnUpdate};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::clients::ConnectedClient;

/// How long after its end a run's log is kept for a caller that has lost its connection.
const KEPT_FOR: Duration = Duration::from_mins(1);

pub struct Callers {
    engine: Engine,
    runs: Mutex<HashMap<RunId, FollowedRun>>,
}

struct FollowedRun {
    run: Arc<Run>,
    /// The name of the token with which a client here has started the run.
    started_by: Option<String>,
    followers: Vec<Follower>,
}

#[derive(Clone)]
struct Follower {
    client: Arc<ConnectedClient>,
    /// Once this is cancelled, the run no longer waits for the client.
    released: CancellationToken,
    /// Cancelled once the run's last event has been posted to the client.
    done: CancellationToken,
}

impl Callers {
    pub fn new(engine: Engine) -> Arc<Self> {
        Arc::new(Self { engine, runs: Mutex::default() })
    }

    /// Keeps the place of the caller of a run that an earlier gateway has accepted.
    pub fn expect(self: &Arc<Self>, run: &Arc<Run>) {
        if run.request().arrival != Arrival::Call {
            return;
        }
        FollowedRun::entry(&mut self.runs.lock(), run).started_by =
            Some(run.request().sender.name.clone());
        let (this, run) = (Arc::clone(self), Arc::clone(run));
        tokio::spawn(async move {
            run.ended().await;
            tokio::time::sleep(KEPT_FOR).await;
            this.runs.lock().retain(|id, it| id != run.id() || !it.followers.is_empty());
        });
    }

    /// Sends a client the events of the run that it has started. The token is cancelled after the last.
    pub fn follow_new(
        self: &Arc<Self>,
        client: &Arc<ConnectedClient>,
        events: Subscription,
    ) -> Option<CancellationToken> {
        if !client.has_cap(OWN_RUNS) {
            return None;
        }
        let mut runs = self.runs.lock();
        let followed = FollowedRun::entry(&mut runs, events.run());
        followed.started_by = Some(client.grant.name.clone());
        Some(self.follow(followed, client, events, true))
    }

    /// The same for a run that a client waits for: its events `after` a number, or else from now on.
    /// `None` if the client takes no events, or the run's log is not here.
    pub fn follow_again(
        self: &Arc<Self>,
        client: &Arc<ConnectedClient>,
        id: &RunId,
        after: Option<EventSeq>,
    ) -> Option<CancellationToken> {
        if !client.has_cap(OWN_RUNS) {
            return None;
        }
        let mut runs = self.runs.lock();
        let run = runs.get(id).map(|it| Arc::clone(&it.run)).or_else(|| self.engine.run(id))?;
        let followed = FollowedRun::entry(&mut runs, &run);
        if let Some(known) = followed.followers.iter().find(|it| Arc::ptr_eq(&it.client, client)) {
            return Some(known.done.clone());
        }
        let is_caller = after.is_some() && followed.started_by.as_ref() == Some(&client.grant.name);
        if is_caller {
            // The caller's earlier connection may be dead without our knowing.
            followed.followers.iter().for_each(|it| it.released.cancel());
        }
        let events = run.subscribe(after.unwrap_or(EventSeq(u64::MAX)));
        self.send_open_requests(client, &events);
        Some(self.follow(followed, client, events, is_caller))
    }

    /// A client must see what is being asked, even if it has before: its answer may have been lost. A
    /// request that it has not had yet comes in its place among the events.
    fn send_open_requests(&self, client: &ConnectedClient, events: &Subscription) {
        let decisions = self.engine.decisions();
        let is_open = |event: &TurnEvent| match event {
            TurnEvent::ApprovalRequested(it) => decisions.approvals.request(&it.id).is_ok(),
            TurnEvent::QuestionAsked(it) => decisions.questions.request(&it.id).is_ok(),
            _ => false,
        };
        let earlier = events.run().events_before(events.position());
        for event in earlier.iter().map(|it| &*it.event).filter(|it| is_open(it)).cloned() {
            let seq = events.position().seq;
            client.event(&TurnUpdate {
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
        record: &mut FollowedRun,
        client: &Arc<ConnectedClient>,
        events: Subscription,
        is_caller: bool,
    ) -> CancellationToken {
        let follower = Follower {
            client: Arc::clone(client),
            released: CancellationToken::new(),
            done: CancellationToken::new(),
        };
        if is_caller {
            client.mark_as_caller();
        } else {
            follower.released.cancel();
        }
        let done = follower.done.clone();
        record.followers.push(follower.clone());
        tokio::spawn(Arc::clone(self).send_all(follower, events));
        done
    }

    async fn send_all(self: Arc<Self>, follower: Follower, events: Subscription) {
        let run = Arc::clone(events.run());
        let was_cut_off = tokio::select! {
            biased;
            _ = follower.client.hung_up() => true,
            () = follower.send_events(events) => false,
        };
        follower.done.cancel();
        // The caller's place is kept until it has come back, or has had the time to.
        let absence = async {
            run.ended().await;
            tokio::time::sleep(KEPT_FOR).await;
        };
        if was_cut_off {
            follower.released.run_until_cancelled(absence).await;
        }
        let mut runs = self.runs.lock();
        if let Some(followed) = runs.get_mut(run.id()) {
            followed.followers.retain(|it| !Arc::ptr_eq(&it.client, &follower.client));
            if followed.followers.is_empty() {
                runs.remove(run.id());
            }
        }
    }
}

impl FollowedRun {
    fn entry<'a>(runs: &'a mut HashMap<RunId, Self>, run: &Arc<Run>) -> &'a mut Self {
        let new = || Self { run: Arc::clone(run), started_by: None, followers: Vec::new() };
        runs.entry(run.id().clone()).or_insert_with(new)
    }
}

impl Follower {
    async fn send_events(&self, mut events: Subscription) {
        while let Some(LoggedEvent { seq, offset, has_gap, event }) = events.next_batch().await {
            self.released.run_until_cancelled(self.client.room()).await;
            if !matches!(*event, TurnEvent::Joined { .. }) {
                let event = Arc::unwrap_or_clone(event);
                self.client.event(&TurnUpdate {
                    run_id: events.run().id().clone(),
                    seq,
                    offset,
                    has_gap,
                    event,
                });
            }
        }
    }
}
