//! Gives each worker of other harnesses an MCP server of its own, with the tools that the config bridges.

mod port;
mod runtime;
mod service;

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use drover_domain::{
    Decision, Failure, FailureKind, FolderSettings, Harness, HarnessId, Harnesses, Notice, Probe,
    Prompt, RunId, Shutdown, Signal, SignalSeq, StopReason, Ticket, TurnContext, TurnEnd,
    TurnOptions, Worker, WorkerSpec, WorkerState,
};
use drover_tools::{ToolContext, ToolEvents, Toolbox};
use tokio::sync::mpsc;

use self::port::Port;
pub use self::runtime::{BridgedCall, RuntimeBridge};
use self::service::Bridge;

pub struct Bridged<T> {
    inner: T,
    tool_context: Arc<ToolContext>,
}

impl<T: Harnesses> Bridged<T> {
    pub fn new(inner: T, tool_context: Arc<ToolContext>) -> Self {
        Self { inner, tool_context }
    }
}

impl<T: Harnesses> Harnesses for Bridged<T> {
    fn check(&self) -> Result<(), Failure> {
        self.inner.check()
    }

    fn ids(&self) -> Vec<HarnessId> {
        self.inner.ids()
    }

    fn canonical(&self, id: &HarnessId) -> HarnessId {
        self.inner.canonical(id)
    }

    fn knows(&self, id: &HarnessId) -> bool {
        self.inner.knows(id)
    }

    fn get(&self, id: &HarnessId) -> Result<Arc<dyn Harness>, Failure> {
        let inner = self.inner.get(id)?;
        let acp = &self.tool_context.config.acp;
        let is_on = acp.plugin_tools_mcp_bridge || acp.open_claw_tools_mcp_bridge;
        Ok(if is_on {
            Arc::new(Bridged { inner, tool_context: Arc::clone(&self.tool_context) })
        } else {
            inner
        })
    }

    fn installed(&self) -> Vec<HarnessId> {
        self.inner.installed()
    }

    fn probe(&self, id: &HarnessId) -> Result<Box<dyn Probe>, Failure> {
        self.inner.probe(id)
    }

    fn first_usable(&self) -> Result<HarnessId, Failure> {
        self.inner.first_usable()
    }
}

#[async_trait]
impl Harness for Bridged<Arc<dyn Harness>> {
    fn announcement(&self) -> Option<Notice> {
        self.inner.announcement()
    }

    fn check(&self) -> Result<String, Failure> {
        self.inner.check()
    }

    fn is_tied_to_config(&self) -> bool {
        true
    }

    fn folder_settings(&self, folder: &Path) -> FolderSettings {
        self.inner.folder_settings(folder)
    }

    fn is_trusted_by_agent(&self, folder: &Path) -> bool {
        self.inner.is_trusted_by_agent(folder)
    }

    async fn open(&self, spec: WorkerSpec) -> Result<Box<dyn Worker>, Failure> {
        let (tool_events, signals) = ToolEvents::new();
        let toolbox = Toolbox::open(&self.tool_context, &spec, tool_events.clone()).await?;
        let port = Port::new().map_err(|error| cannot_listen(&error))?;
        let bridge_port = Some(Arc::clone(&port.listener));
        let (bridge, bridges) =
            Bridge::open(&toolbox, port).map_err(|error| cannot_listen(&error))?;
        bridge.settle();
        let inner = self.inner.open(WorkerSpec { bridges, bridge_port, ..spec }).await?;
        Ok(Box::new(BridgedWorker { inner, bridge, tool_events, signals, is_prompted: false }))
    }

    async fn rejoin(&self, spec: WorkerSpec, inner: Box<dyn Worker>) -> Box<dyn Worker> {
        let Some((listener, endpoint)) = spec.bridge_port.clone().zip(spec.bridges.first()) else {
            return inner;
        };
        let port = Port { listener, authorization: endpoint.authorization.clone() };
        let (tool_events, signals) = ToolEvents::new();
        let toolbox = Toolbox::open(&self.tool_context, &spec, tool_events.clone()).await;
        match toolbox.and_then(|it| Bridge::open(&it, port).map_err(|error| cannot_listen(&error)))
        {
            Ok((bridge, _)) => {
                Box::new(BridgedWorker { inner, bridge, tool_events, signals, is_prompted: false })
            }
            Err(failure) => {
                tracing::error!(session = %spec.key, "an agent goes on without Drover's tools: {failure}");
                inner
            }
        }
    }
}

fn cannot_listen(error: &std::io::Error) -> Failure {
    FailureKind::Launch
        .because(format!("The MCP bridge cannot listen: {error}. Turn it off under acp."))
}

struct BridgedWorker {
    inner: Box<dyn Worker>,
    bridge: Bridge,
    tool_events: ToolEvents,
    signals: mpsc::Receiver<Signal>,
    /// Whether the latest turn began with a prompt.
    is_prompted: bool,
}

#[async_trait]
impl Worker for BridgedWorker {
    fn state(&self) -> WorkerState {
        self.inner.state()
    }

    async fn configure(&mut self, options: &TurnOptions) -> Result<Vec<Notice>, Failure> {
        self.inner.configure(options).await
    }

    fn prompt(&mut self, prompt: &Prompt) -> Result<(), Failure> {
        self.bridge.begin_turn(prompt.turn.clone());
        self.is_prompted = true;
        self.inner.prompt(prompt)
    }

    fn follow(&mut self, turn: &TurnContext) {
        self.bridge.begin_turn(turn.clone());
        self.is_prompted = false;
        self.inner.follow(turn);
    }

    fn steer(&mut self, run: &RunId, text: &str) -> Result<(), Failure> {
        self.inner.steer(run, text)
    }

    async fn next(&mut self) -> Signal {
        self.bridge.settle();
        let signal = tokio::select! {
            biased;
            Some(signal) = self.signals.recv() => signal,
            signal = self.inner.next() => signal,
        };
        // The agent's own turn may have ended just before a prompt came.
        if signal == Signal::Rested && !self.is_prompted {
            self.bridge.end_turn();
        }
        let has_yielded = matches!(signal, Signal::Ended(_)) && self.bridge.end_turn();
        match signal {
            Signal::Ended(Ok(end)) if has_yielded && end.reason == Some(StopReason::Stop) => {
                Signal::Ended(Ok(TurnEnd { reason: Some(StopReason::Yielded), ..end }))
            }
            signal => signal,
        }
    }

    fn answer(&mut self, ticket: Ticket, decision: Decision) {
        if !self.tool_events.answer(ticket, decision) {
            self.inner.answer(ticket, decision);
        }
    }

    fn reply(&mut self, ticket: Ticket, chosen: &drover_domain::Chosen) {
        self.inner.reply(ticket, chosen);
    }

    fn cancel(&mut self) {
        self.bridge.end_turn();
        self.tool_events.deny_all();
        self.inner.cancel();
    }

    async fn is_stale(&mut self) -> bool {
        self.inner.is_stale().await
    }

    async fn running_commands(&mut self) -> Vec<String> {
        self.inner.running_commands().await
    }

    fn position(&self) -> Option<SignalSeq> {
        self.inner.position()
    }

    fn detach(self: Box<Self>) {
        self.bridge.end_turn();
        self.inner.detach();
    }

    async fn close(self: Box<Self>, shutdown: Shutdown) -> String {
        self.bridge.end_turn();
        self.inner.close(shutdown).await
    }
}
