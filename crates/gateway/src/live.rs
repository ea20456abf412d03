//! What each run has done so far, so that a client who begins to watch in mid-turn misses nothing.
//!
//! A snapshot and an event are each sent under the one lock, so what is not in the first comes as the second.

use std::sync::Arc;

use drover_domain::{Outcome, RunId, SessionKey, Severity, Status, StopReason, TurnEvent};
use drover_engine::Run;
use drover_protocol::{
    RunStep, SESSION_WATCH, Scope, SessionStepEvent, SessionsChangedEvent, WatchedRun, stop_reason,
};
use indexmap::IndexMap;
use parking_lot::Mutex;
use serde_json::Value;

use crate::peers::{Peer, Peers};

/// The oldest give way. The transcript has them all once the turn has ended.
const MAX_STEPS: usize = 1000;
const MAX_DIFF_BYTES: usize = 256 << 10;

pub struct LiveRuns {
    peers: Arc<Peers>,
    runs: Mutex<IndexMap<RunId, LiveRun>>,
}

struct LiveRun {
    /// Its session, and the conversation that it came from.
    keys: [SessionKey; 2],
    message: Arc<str>,
    sender_label: Option<String>,
    steps: Vec<RunStep>,
}

impl LiveRuns {
    pub fn new(peers: Arc<Peers>) -> Self {
        Self { peers, runs: Mutex::default() }
    }

    /// From now on `peer` is told of this session's runs and no other's. `answer` gets those under way.
    pub fn watch(&self, peer: &Arc<Peer>, key: &SessionKey, answer: impl FnOnce(Vec<WatchedRun>)) {
        let runs = self.runs.lock();
        self.peers.watch(peer, key.clone());
        let own = runs.iter().filter(|(_, run)| run.keys.contains(key));
        answer(
            own.map(|(id, run)| WatchedRun {
                run_id: id.clone(),
                message: Arc::clone(&run.message),
                sender_label: run.sender_label.clone(),
                steps: run.steps.clone(),
            })
            .collect(),
        );
    }

    pub fn began(&self, run: &Run) {
        let (keys, message) =
            ([run.key().clone(), run.conversation().clone()], Arc::clone(&run.request().message));
        let sender_label = run.request().author();
        let live = LiveRun {
            keys,
            message: Arc::clone(&message),
            sender_label: sender_label.clone(),
            steps: Vec::new(),
        };
        let mut runs = self.runs.lock();
        self.tell(run.id(), &live, || RunStep::Began { message, sender_label });
        runs.insert(run.id().clone(), live);
        self.changed(run.key());
    }

    pub fn event(&self, id: &RunId, event: &TurnEvent) {
        let mut event = match event {
            TurnEvent::Notice(notice) if notice.severity == Severity::Detail => return,
            TurnEvent::Text { .. }
            | TurnEvent::Thought { .. }
            | TurnEvent::Plan { .. }
            | TurnEvent::Tool(_)
            | TurnEvent::Notice(_) => event.clone(),
            _ => return,
        };
        if let TurnEvent::Tool(call) = &mut event {
            call.diffs.retain(|it| {
                it.new.len() + it.old.as_ref().map_or(0, String::len) <= MAX_DIFF_BYTES
            });
            if call.input.to_string().len() > MAX_DIFF_BYTES {
                call.input = Value::Null;
            }
        }
        if let Some(run) = self.runs.lock().get_mut(id) {
            let step = RunStep::Event(event);
            self.tell(id, run, || step.clone());
            run.add(step);
        }
    }

    pub fn ended(&self, outcome: &Outcome) {
        let (mut runs, Outcome { run_id, status, reply, .. }) = (self.runs.lock(), outcome);
        let Some(run) = runs.shift_remove(run_id) else { return };
        if *status == (Status::Completed { reason: StopReason::Steered })
            && let Some((id, host)) =
                runs.iter_mut().find(|(_, it)| it.keys.first() == run.keys.first())
        {
            let step = RunStep::User {
                text: Arc::clone(&run.message),
                sender_label: run.sender_label.clone(),
            };
            self.tell(id, host, || step.clone());
            host.add(step);
        }
        let ended = || {
            let (stop_reason, problem) =
                (stop_reason(status).to_owned(), status.problem().map(str::to_owned));
            RunStep::Ended {
                stop_reason,
                reply: reply.clone(),
                problem,
                returned: outcome.returned.clone(),
            }
        };
        self.tell(run_id, &run, ended);
        self.changed(&outcome.session_key);
    }

    pub fn changed(&self, key: &SessionKey) {
        self.peers.publish(
            |peer| peer.overhears(Scope::Read) && peer.has_cap(SESSION_WATCH),
            || SessionsChangedEvent { session_key: key.clone() },
        );
    }

    fn tell(&self, id: &RunId, run: &LiveRun, step: impl FnOnce() -> RunStep) {
        self.peers.publish(
            |peer| peer.watches(&run.keys),
            || SessionStepEvent { run_id: id.clone(), step: step() },
        );
    }
}

impl LiveRun {
    fn add(&mut self, step: RunStep) {
        use TurnEvent::{Plan, Text, Thought, Tool};
        if let (Some(RunStep::Event(Text { text })), RunStep::Event(Text { text: more })) =
            (self.steps.last_mut(), &step)
        {
            return text.push_str(more);
        }
        let is_replaced = |earlier: &&mut RunStep| match (&**earlier, &step) {
            (RunStep::Event(Tool(earlier)), RunStep::Event(Tool(call))) => earlier.id == call.id,
            (RunStep::Event(Plan { .. }), RunStep::Event(Plan { .. })) => true,
            _ => false,
        };
        if let Some(earlier) = self.steps.iter_mut().rfind(is_replaced) {
            *earlier = step;
        } else if !matches!(step, RunStep::Event(Thought { .. })) {
            self.steps.push(step);
            self.steps.drain(..self.steps.len().saturating_sub(MAX_STEPS));
        }
    }
}
