//! A run's events, as the protocol's `chat`, `agent` and `turn` events.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use drover_domain::{Outcome, Severity, Status, ToolCall, ToolStatus, TurnEvent};
use drover_engine::Run;
use drover_protocol::{Scope, TurnUpdate, stop_reason};
use futures_util::FutureExt;
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::live::{LiveRuns, WATCHER};
use crate::metrics::Metrics;
use crate::peers::{Peer, Peers};
use crate::{merged, now};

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
        self.agent("lifecycle", || json!({ "phase": "start", "startedAt": started }));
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
                let result = || json!({ "kind": "btw", "question": question, "text": problem.unwrap_or(&outcome.reply), "isError": problem.is_some(), "ts": now() });
                self.publish("chat.side_result", |_| true, result);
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
            TurnEvent::Thought { text } => self.agent("thinking", || json!({ "delta": text })),
            TurnEvent::Plan { steps } => self.agent("plan", || json!({ "steps": steps })),
            TurnEvent::Usage { used, size } => {
                self.agent("usage", || json!({ "used": used, "size": size }));
            }
            TurnEvent::Tool(call) => self.tool(call),
            TurnEvent::Notice(notice) if notice.severity != Severity::Detail => {
                self.agent("run_status", || json!(notice));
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
            self.agent("assistant", || json!({ "text": reply, "delta": delta }));
            self.chat(|| json!({ "state": "delta", "deltaText": delta, "message": assistant_message(&reply) }));
            let for_size = Duration::from_millis((reply.len() / DELTA_BYTES_PER_MS) as u64);
            self.next_delta = Instant::now() + DELTA_INTERVAL.max(for_size);
        }
        (self.told, self.reply) = (reply.len(), reply);
    }

    fn tool(&mut self, call: &ToolCall) {
        self.delta();
        let output = || json!({ "content": [{ "type": "text", "text": call.output }] });
        let is_new = self.tools.insert(call.id.clone());
        let mut tell = |phase: &str, details: &dyn Fn() -> Value| {
            self.publish(
                "agent",
                |peer| peer.has_cap("tool-events"),
                || {
                    let data = json!({ "phase": phase, "name": call.title, "toolCallId": call.id });
                    json!({ "ts": now(), "stream": "tool", "data": merged(data, details()) })
                },
            );
        };
        if is_new {
            tell("start", &|| json!({ "args": call.input }));
        }
        if !call.status.is_open() {
            let failed = call.status != ToolStatus::Completed;
            tell("result", &|| json!({ "result": output(), "isError": failed }));
        } else if !is_new {
            tell("update", &|| json!({ "args": call.input, "partialResult": output() }));
        }
    }

    fn conclude(&mut self, outcome: &Outcome, started: i64) {
        // A command's answer comes only in its outcome.
        self.reply.clone_from(&outcome.reply);
        self.delta();
        let (id, status) = (&outcome.run_id, &outcome.status);
        let failure = status.problem().filter(|_| *status != Status::Cancelled);
        let phase = if failure.is_some() { "error" } else { "end" };
        self.agent("lifecycle", || {
            json!({
                "phase": phase, "startedAt": started, "endedAt": now(),
                "aborted": *status == Status::Cancelled, "error": failure,
            })
        });
        self.chat(|| last_chat_event(outcome));
        self.shared.peers.forget(id);
        self.shared.metrics.ended(outcome);
        let (session, status, ms) = (&outcome.session_key, status.name(), outcome.duration_ms);
        tracing::info!(run = %id, %session, status, ms, "run ended");
    }

    fn chat(&mut self, fields: impl FnOnce() -> Value) {
        self.publish("chat", |_| true, fields);
    }

    fn agent(&mut self, stream: &str, data: impl FnOnce() -> Value) {
        self.publish(
            "agent",
            |_| true,
            || json!({ "ts": now(), "stream": stream, "data": data() }),
        );
    }

    fn publish(
        &mut self,
        name: &'static str,
        wants: impl Fn(&Peer) -> bool,
        fields: impl FnOnce() -> Value,
    ) {
        self.seq += 1;
        let Self { run, seq, shared, .. } = self;
        shared.peers.publish(name, |peer| peer.overhears(Scope::Read) && !peer.has_cap(WATCHER) && wants(peer), || {
            let head =
                json!({ "runId": run.id(), "sessionKey": run.conversation(), "agentId": run.agent(), "seq": seq });
            merged(head, fields())
        });
    }
}

fn last_chat_event(outcome: &Outcome) -> Value {
    let event = match &outcome.status {
        status @ Status::Completed { .. } => {
            json!({ "state": "final", "stopReason": stop_reason(status) })
        }
        Status::Cancelled if outcome.returned.iter().any(|it| it.run_id == outcome.run_id) => {
            json!({ "state": "aborted", "stopReason": "rpc", "returned": true })
        }
        Status::Cancelled => json!({ "state": "aborted", "stopReason": "rpc" }),
        status => json!({ "state": "error", "errorMessage": status.problem() }),
    };
    if outcome.reply.is_empty() {
        return event;
    }
    merged(event, json!({ "message": assistant_message(&outcome.reply) }))
}

pub fn assistant_message(text: &str) -> Value {
    json!({ "role": "assistant", "content": [{ "type": "text", "text": text }], "timestamp": now() })
}
