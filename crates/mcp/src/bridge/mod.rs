//! Gives each worker of other harnesses an MCP server of its own, with the tools that the config bridges.

mod port;
mod runtime;
mod service;

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use drover_domain::{
    Decision, Failure, FolderSettings, Harness, HarnessId, Harnesses, Notice, Probe, Prompt,
    Shutdown, Signal, StopReason, Ticket, TurnEnd, TurnOptions, Worker, WorkerSpec, WorkerState,
};
use drover_tools::{ToolContext, ToolEvents, Toolbox};
use tokio::sync::mpsc;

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
        let (bridge, bridges) =
            Bridge::open(Toolbox::open(&self.tool_context, &spec, tool_events.clone()).await?)
                .await?;
        let inner = self.inner.open(WorkerSpec { bridges, ..spec }).await?;
        Ok(Box::new(BridgedWorker { inner, bridge, tool_events, signals }))
    }
}

struct BridgedWorker {
    inner: Box<dyn Worker>,
    bridge: Bridge,
    tool_events: ToolEvents,
    signals: mpsc::Receiver<Signal>,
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
        self.inner.prompt(prompt)
    }

    fn steer(&mut self, text: &str) -> Result<(), Failure> {
        self.inner.steer(text)
    }

    async fn next(&mut self) -> Signal {
        let signal = tokio::select! {
            biased;
            Some(signal) = self.signals.recv() => signal,
            signal = self.inner.next() => signal,
        };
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

    fn cancel(&mut self) {
        self.bridge.end_turn();
        self.tool_events.deny_all();
        self.inner.cancel();
    }

    async fn close(self: Box<Self>, shutdown: Shutdown) -> String {
        self.bridge.end_turn();
        self.inner.close(shutdown).await
    }
}
