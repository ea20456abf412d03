//! A run's events, as the protocol's `chat`, `agent` and `turn` events.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use drover_domain::{Outcome, Severity, ToolCall, ToolStatus, TurnEvent};
use drover_engine::Run;
use drover_protocol::openclaw::{
    AgentEvent, AgentStream, AssistantMessage, ChatEvent, ChatState, Lifecycle, RunHeader,
    SideResultEvent, SideResultKind, ToolOutput, ToolPhase, ToolProgress,
};
use drover_protocol::{Event, SESSION_WATCH, Scope, TOOL_EVENTS, TurnUpdate};
use futures_util::FutureExt;

use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::live::LiveRuns;
use crate::metrics::Metrics;
use crate::now;
use crate::peers::{Peer, Peers};

/// Each delta repeats the whole reply, so they are spaced, and the more the longer it grows.
const DELTA_INTERVAL: Duration = Duration::from_millis(100);
const DELTA_BYTES_PER_MS: usize = 1024;
/// Chunks that have already arrived go out together, up to this size.
const BATCH_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub struct Relays {
    pub live: Arc<LiveRuns>,
    peers: Arc<Peers>,
    metrics: Arc<Metrics>,
    tasks: TaskTracker,
    engine_stopped: CancellationToken,
}

impl Relays {
    pub fn new(peers: Arc<Peers>, metrics: Arc<Metrics>) -> Self {
        Self {
            live: Arc::new(LiveRuns::new(Arc::clone(&peers))),
            peers,
            metrics,
            tasks: TaskTracker::new(),
            engine_stopped: CancellationToken::new(),
        }
    }

    /// The handle gives the outcome once the last event is out, or `None` for a run that is left to
    /// the next gateway. Dropping it changes nothing.
    pub fn follow(&self, run: Run) -> JoinHandle<Option<Arc<Outcome>>> {
        self.live.began(&run);
        let relay = Relay {
            shared: self.clone(),
            run,
            seq: 0,
            reply: String::new(),
            told: 0,
            next_delta: Instant::now(),
            tools: HashSet::new(),
        };
        self.tasks.spawn(relay.run())
    }

    /// Call it once the engine has stopped.
    pub async fn finish(&self) {
        self.engine_stopped.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

struct Relay {
    shared: Relays,
    run: Run,
    seq: u64,
    reply: String,
    /// How much of the reply has gone out in deltas.
    told: usize,
    next_delta: Instant,
    tools: HashSet<String>,
}

impl Relay {
    async fn run(mut self) -> Option<Arc<Outcome>> {
        let started = now();
        self.agent(|| AgentStream::Lifecycle(Lifecycle::Start { started_at: started }));
        loop {
            tokio::select! {
                biased;
                () = sleep_until(self.next_delta), if self.told < self.reply.len() => self.delta(),
                event = self.run.next_event() => match event {
                    Some(event) => self.batch(event),
                    None => break,
                },
            }
        }
        let outcome = tokio::select! {
            biased;
            outcome = self.run.ended() => outcome,
            () = self.shared.engine_stopped.cancelled() => return None,
        };
        self.shared.live.ended(&outcome);
        let message = Arc::clone(&self.run.request().message);
        match drover_chat::side_question(&message).filter(|_| outcome.harness.is_none()) {
            None => self.conclude(&outcome, started),
            Some(question) => {
                let problem = outcome.status.problem();
                self.publish(
                    |_| true,
                    |run| SideResultEvent {
                        run,
                        kind: SideResultKind::Btw,
                        question: question.to_owned(),
                        text: problem.unwrap_or(&outcome.reply).to_owned(),
                        is_error: problem.is_some(),
                        ts: now(),
                    },
                );
                self.conclude(
                    &Outcome { reply: String::new(), ..Outcome::clone(&outcome) },
                    started,
                );
            }
        }
        Some(outcome)
    }

    fn batch(&mut self, mut event: TurnEvent) {
        while let Some(Some(next)) = self.run.next_event().now_or_never() {
            match (&mut event, next) {
                (TurnEvent::Text { text }, TurnEvent::Text { text: more })
                    if text.len() < BATCH_BYTES =>
                {
                    text.push_str(&more);
                }
                (_, next) => self.event(std::mem::replace(&mut event, next)),
            }
        }
        self.event(event);
    }

    fn event(&mut self, event: TurnEvent) {
        let offset = self.reply.len();
        match &event {
            TurnEvent::Text { text } => {
                self.reply.push_str(text);
                if self.next_delta <= Instant::now() {
                    self.delta();
                }
            }
            TurnEvent::Thought { text } => {
                self.agent(|| AgentStream::Thinking { delta: text.clone() })
            }
            TurnEvent::Plan { steps } => self.agent(|| AgentStream::Plan { steps: steps.clone() }),
            TurnEvent::Usage { used, size } => {
                self.agent(|| AgentStream::Usage { used: *used, size: *size });
            }
            TurnEvent::Tool(call) => self.tool(call),
            TurnEvent::Notice(notice) if notice.severity != Severity::Detail => {
                self.agent(|| AgentStream::RunStatus(notice.clone()));
            }
            TurnEvent::ApprovalRequested(_) | TurnEvent::QuestionAsked(_) => self.delta(),
            TurnEvent::Notice(_)
            | TurnEvent::ApprovalSettled { .. }
            | TurnEvent::QuestionSettled { .. } => {}
        }
        let id = self.run.id();
        self.shared.live.event(id, &event);
        let update = || TurnUpdate { run_id: id.clone(), offset, event };
        self.shared.peers.tell_followers(id, update);
    }

    fn delta(&mut self) {
        let (reply, told) = (std::mem::take(&mut self.reply), self.told);
        if let Some(delta) = reply.get(told..).filter(|delta| !delta.is_empty()) {
            self.agent(|| AgentStream::Assistant { text: reply.clone(), delta: delta.to_owned() });
            self.chat(|| ChatState::Delta {
                delta_text: delta.to_owned(),
                message: AssistantMessage::new(&reply),
            });
            let for_size = Duration::from_millis((reply.len() / DELTA_BYTES_PER_MS) as u64);
            self.next_delta = Instant::now() + DELTA_INTERVAL.max(for_size);
        }
        (self.told, self.reply) = (reply.len(), reply);
    }

    fn tool(&mut self, call: &ToolCall) {
        self.delta();
        let output = || ToolOutput::new(&call.output);
        let is_new = self.tools.insert(call.id.clone());
        let mut tell = |phase: &dyn Fn() -> ToolPhase| {
            self.publish(
                |peer| peer.has_cap(TOOL_EVENTS),
                |run| {
                    let progress = ToolProgress {
                        name: call.title.clone(),
                        tool_call_id: call.id.clone(),
                        phase: phase(),
                    };
                    AgentEvent { run, ts: now(), stream: AgentStream::Tool(progress) }
                },
            );
        };
        if is_new {
            tell(&|| ToolPhase::Start { args: call.input.clone() });
        }
        if !call.status.is_open() {
            tell(&|| ToolPhase::Result {
                result: output(),
                is_error: call.status != ToolStatus::Completed,
            });
        } else if !is_new {
            tell(&|| ToolPhase::Update { args: call.input.clone(), partial_result: output() });
        }
    }

    fn conclude(&mut self, outcome: &Outcome, started: i64) {
        // A command's answer comes only in its outcome.
        self.reply.clone_from(&outcome.reply);
        self.delta();
        let (id, status) = (&outcome.run_id, &outcome.status);
        self.agent(|| AgentStream::Lifecycle(Lifecycle::ended(status, started)));
        self.chat(|| ChatState::ended(outcome));
        self.shared.peers.forget(id);
        self.shared.metrics.ended(outcome);
        let (session, status, ms) = (&outcome.session_key, status.name(), outcome.duration_ms);
        tracing::info!(run = %id, %session, status, ms, "run ended");
    }

    fn chat(&mut self, state: impl FnOnce() -> ChatState) {
        self.publish(|_| true, |run| ChatEvent { run, state: state() });
    }

    fn agent(&mut self, stream: impl FnOnce() -> AgentStream) {
        self.publish(|_| true, |run| AgentEvent { run, ts: now(), stream: stream() });
    }

    fn publish<E: Event>(
        &mut self,
        wants: impl Fn(&Peer) -> bool,
        event: impl FnOnce(RunHeader) -> E,
    ) {
        self.seq += 1;
        let Self { run, seq, shared, .. } = self;
        let header = || RunHeader {
            run_id: run.id().clone(),
            session_key: run.conversation().clone(),
            agent_id: Some(run.agent().clone()),
            seq: *seq,
        };
        shared.peers.publish(
            |peer| peer.overhears(Scope::Read) && !peer.has_cap(SESSION_WATCH) && wants(peer),
            || event(header()),
        );
    }
}
