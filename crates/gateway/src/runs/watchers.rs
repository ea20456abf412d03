//! The clients that watch a session, as the page does.
//!
//! One that begins in mid-turn is given the run's log up to where the others are. That and each further
//! step are sent under one lock, so what is not in the first comes as the second.

use std::sync::Arc;

use drover_domain::{Outcome, RunId, SessionKey, Severity, TurnEvent};
use drover_engine::{LogPosition, Run};
use drover_protocol::{
    RunStep, Scope, SessionStepEvent, SessionsChangedEvent, WatchedRun, stop_reason,
};
use indexmap::IndexMap;
use parking_lot::Mutex;

use crate::clients::{Clients, ConnectedClient};

/// The oldest steps give way. The transcript has them all once the turn has ended.
const MAX_STEPS: usize = 1000;

pub struct Watchers {
    clients: Arc<Clients>,
    runs: Mutex<IndexMap<RunId, Underway>>,
}

struct Underway {
    run: Arc<Run>,
    /// How far its steps have been sent.
    sent: LogPosition,
    has_heard_agent: bool,
}

impl Watchers {
    pub fn new(clients: Arc<Clients>) -> Self {
        Self { clients, runs: Mutex::default() }
    }

    /// From now on `client` is told of this session's runs and no other's. `answer` gets those under way.
    pub fn watch(
        &self,
        client: &Arc<ConnectedClient>,
        key: &SessionKey,
        answer: impl FnOnce(Vec<WatchedRun>),
    ) {
        let runs = self.runs.lock();
        self.clients.watch(client, key.clone());
        let own =
            runs.values().filter(|it| keys(&it.run).contains(&key) && may_see(client, &it.run));
        answer(own.map(|it| so_far(&it.run, it.sent)).collect());
    }

    pub fn session_changed(&self, key: &SessionKey) {
        self.clients.publish(ConnectedClient::follows_lists, || SessionsChangedEvent {
            session_key: key.clone(),
        });
    }

    pub(super) fn began(&self, run: &Arc<Run>) {
        let mut runs = self.runs.lock();
        let underway =
            Underway { run: Arc::clone(run), sent: LogPosition::default(), has_heard_agent: false };
        runs.insert(run.id().clone(), underway);
        let request = run.request();
        self.send(run, || RunStep::Began {
            message: Arc::clone(&request.message),
            sender_label: request.author(),
        });
        self.session_changed(run.key());
    }

    /// `position` is that after the event.
    pub(super) fn event(&self, run: &Run, event: &TurnEvent, position: LogPosition) {
        let mut runs = self.runs.lock();
        let Some(underway) = runs.get_mut(run.id()) else { return };
        underway.sent = position;
        if is_step(event) {
            self.send(run, || RunStep::Event(as_step(event)));
        }
        // A session's title, model and mode are stored only once its agent has started.
        if !underway.has_heard_agent && is_from_agent(event) {
            underway.has_heard_agent = true;
            self.session_changed(run.key());
        }
    }

    pub(super) fn ended(&self, run: &Run, outcome: &Outcome) {
        let mut runs = self.runs.lock();
        runs.shift_remove(run.id());
        self.send(run, || RunStep::Ended {
            stop_reason: stop_reason(&outcome.status).to_owned(),
            reply: outcome.reply.to_string(),
            answer: outcome.answer.clone(),
            problem: outcome.status.problem().map(str::to_owned),
            returned: outcome.returned.clone(),
        });
        self.session_changed(run.key());
    }

    fn send(&self, run: &Run, step: impl FnOnce() -> RunStep) {
        self.clients.publish(
            |client| client.watches(keys(run)) && may_see(client, run),
            || SessionStepEvent { run_id: run.id().clone(), step: step() },
        );
    }
}

fn may_see(client: &ConnectedClient, run: &Run) -> bool {
    client.grant.allows(Scope::Admin) || !drover_commands::table::is_login(&run.request().message)
}

fn keys(run: &Run) -> [&SessionKey; 2] {
    [run.key(), run.conversation()]
}

fn is_step(event: &TurnEvent) -> bool {
    use TurnEvent::{Joined, Notice, Plan, Text, Thought, Tool, Usage};
    match event {
        Notice(notice) => notice.severity != Severity::Detail,
        Usage { .. } => true,
        _ => matches!(event, Text { .. } | Thought { .. } | Plan { .. } | Tool(_) | Joined { .. }),
    }
}

fn is_from_agent(event: &TurnEvent) -> bool {
    use TurnEvent::{Plan, Text, Thought, Tool};
    matches!(event, Text { .. } | Thought { .. } | Plan { .. } | Tool(_))
}

fn as_step(event: &TurnEvent) -> TurnEvent {
    match event {
        TurnEvent::Tool(call) => TurnEvent::Tool(call.without_large_details()),
        other => other.clone(),
    }
}

/// The run as it stands: its text in paragraphs, and each tool call and the plan once, at their latest.
fn so_far(run: &Run, position: LogPosition) -> WatchedRun {
    use TurnEvent::{Plan, Text, Thought, Tool, Usage};
    let mut steps: Vec<TurnEvent> = Vec::new();
    for event in run.events_before(position).iter().map(|it| &*it.event).filter(|it| is_step(it)) {
        let earlier = match event {
            Thought { .. } | Usage { .. } => continue,
            Text { .. } => steps.last_mut().filter(|it| matches!(it, Text { .. })),
            Tool(call) => steps.iter_mut().rfind(|it| matches!(it, Tool(old) if old.id == call.id)),
            Plan { .. } => steps.iter_mut().rfind(|it| matches!(it, Plan { .. })),
            _ => None,
        };
        match (earlier, event) {
            (Some(Text { text }), Text { text: more }) => text.push_str(more),
            (Some(earlier), _) => *earlier = as_step(event),
            (None, _) => steps.push(as_step(event)),
        }
    }
    let too_old = steps.len().saturating_sub(MAX_STEPS);
    WatchedRun {
        run_id: run.id().clone(),
        message: Arc::clone(&run.request().message),
        sender_label: run.request().author(),
        steps: steps.into_iter().skip(too_old).map(RunStep::Event).collect(),
    }
}
