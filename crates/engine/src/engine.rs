use std::collections::HashMap;
use std::sync::Arc;

use drover_config::{Config, Places};
use drover_domain::{
    AgentId, ApprovalId, Decider, Decision, Failure, HarnessId, Harnesses, Outcome, RunId,
    SessionKey, Verdict,
};
use drover_process::Lease;
use drover_store::{Admission, NewTurn, Store, TurnState};
use parking_lot::Mutex;
use tokio::sync::{broadcast, mpsc};
use tokio_util::task::TaskTracker;

use crate::TurnRequest;
use crate::actor::{Actor, Mail};
use crate::decisions::{Decisions, NotOpen};
use crate::locks::Locks;
use crate::routing::route;
use crate::run::{Queued, Run};

const ASIDE_BACKLOG: usize = 64;

/// A config, and the harnesses that it makes.
pub struct Setup {
    pub config: Arc<Config>,
    pub harnesses: Arc<dyn Harnesses>,
}

impl Setup {
    /// Whether `agent` is only a harness id, with no configured agent of that name.
    pub(crate) fn is_bare_harness(&self, agent: &AgentId) -> bool {
        self.config.agents.get(agent).is_none() && self.harnesses.knows(&HarnessId::from(agent))
    }
}

/// What an agent said outside any turn.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Aside {
    pub key: SessionKey,
    pub text: String,
}

pub enum Submission {
    Accepted(Run),
    /// A run with this id has not finished yet.
    InFlight {
        key: SessionKey,
        agent: AgentId,
    },
    /// A run with this id has finished; nothing ran again.
    Finished(Arc<Outcome>),
}

#[derive(Clone)]
pub struct Engine {
    shared: Arc<Shared>,
}

pub(crate) struct Shared {
    pub store: Store,
    pub places: Places,
    pub locks: Locks,
    pub decisions: Arc<Decisions>,
    pub asides: broadcast::Sender<Aside>,
    pub actors: Mutex<HashMap<SessionKey, mpsc::UnboundedSender<Mail>>>,
    pub tasks: TaskTracker,
    setup: Arc<Setup>,
    owner: String,
    _alive: Option<Lease>,
}

impl Engine {
    pub fn new(store: Store, places: Places, setup: Setup) -> Result<Self, Failure> {
        let (locks, owner) = (Locks(places.locks()), uuid::Uuid::new_v4().to_string());
        let shared = Shared {
            _alive: locks.owner(&owner)?,
            store,
            places,
            locks,
            decisions: Arc::default(),
            asides: broadcast::Sender::new(ASIDE_BACKLOG),
            actors: Mutex::default(),
            tasks: TaskTracker::new(),
            setup: Arc::new(setup),
            owner,
        };
        Ok(Self { shared: Arc::new(shared) })
    }

    /// Stores the request and queues it. An error means that nothing was stored.
    pub async fn submit(&self, request: TurnRequest) -> Result<Submission, Failure> {
        let shared = &self.shared;
        let route = route(&shared.setup, &shared.store, &request).await?;
        let verbose = match request.verbose {
            Some(verbose) => verbose,
            None => {
                shared.store.session(&route.key).await?.is_some_and(|it| it.session.options.verbose)
            }
        };
        let turn = NewTurn {
            run_id: request.run_id.clone(),
            key: route.key.clone(),
            agent: route.agent.clone(),
            owner: shared.owner.clone(),
            message: Arc::clone(&request.message),
        };
        let row = match shared.store.admit(turn).await? {
            Admission::Admitted(row) => row,
            Admission::Duplicate(TurnState::InFlight { key, agent }) => {
                return Ok(Submission::InFlight { key, agent });
            }
            Admission::Duplicate(TurnState::Finished(outcome)) => {
                return Ok(Submission::Finished(outcome.into()));
            }
        };
        let (queued, run) = Queued::new(request, route, row, Arc::clone(&shared.setup), verbose);
        let mut actors = shared.actors.lock();
        let actor = actors
            .entry(run.key().clone())
            .or_insert_with_key(|key| Actor::spawn(shared, key.clone()));
        let _ = actor.send(Mail::Turn(Box::new(queued)));
        Ok(Submission::Accepted(run))
    }

    /// Stops a run, whether it is waiting or under way. Its outcome follows.
    pub fn cancel(&self, key: &SessionKey, run: RunId) {
        if let Some(actor) = self.shared.actors.lock().get(key) {
            let _ = actor.send(Mail::Cancel(run));
        }
    }

    pub fn decide(&self, id: &ApprovalId, decision: Decision, name: &str) -> Result<(), NotOpen> {
        let by = Decider::Person { name: name.to_owned() };
        self.shared.decisions.settle(id, Verdict { decision, by })
    }

    pub fn asides(&self) -> broadcast::Receiver<Aside> {
        self.shared.asides.subscribe()
    }

    /// Cancels every turn and ends every worker.
    pub async fn shutdown(&self) {
        for actor in self.shared.actors.lock().values() {
            let _ = actor.send(Mail::Stop);
        }
        self.shared.tasks.close();
        self.shared.tasks.wait().await;
    }
}
