//! One conversation. It has no process; a turn is a task, whose signals come through the outlet.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use drover_domain::text::excerpt;
use drover_domain::{
    Decision, Failure, FailureKind, NativeSessionId, Notice, Pace, Prompt, Signal, Ticket,
    TurnOptions, Wanted, Worker, WorkerSpec, WorkerState,
};
use drover_models::{Model, Models};
use drover_tools::{Outlet, Toolbox};
use futures_util::future::OptionFuture;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::memory::Memory;
use crate::{Native, turn};

/// What a worker and its turn both have.
pub struct Shared {
    pub models: Arc<Models>,
    pub toolbox: Arc<Toolbox>,
    /// The session's, which a sandbox may hide from the tools.
    pub folder: PathBuf,
    pub memory: tokio::sync::Mutex<Memory>,
    /// A message that waits to join the turn.
    pub steering: Mutex<Option<String>>,
    /// The one that was asked for, or the fallback that took its place.
    pub model: Mutex<Option<String>>,
}

#[derive(Clone)]
pub struct Choice {
    pub model: Model,
    pub thinking: Option<String>,
}

pub struct NativeWorker {
    shared: Arc<Shared>,
    id: NativeSessionId,
    /// The model, then its fallbacks.
    choices: Vec<Choice>,
    signals: mpsc::Receiver<Signal>,
    /// The turn's end, while the answer to a steering message goes before it.
    held_back: Option<Signal>,
    task: Option<AbortOnDropHandle<()>>,
    cancel: CancellationToken,
}

impl NativeWorker {
    pub async fn open(
        Native { models, workshop }: Native,
        spec: WorkerSpec,
    ) -> Result<Self, Failure> {
        let (outlet, signals) = Outlet::new();
        let (toolbox, memory) =
            (Toolbox::open(&workshop, &spec, outlet).await?, Memory::open(&spec).await?);
        models.learn_keys(&spec.agent).await;
        if let Err(error) = models.publish(&spec.agent) {
            tracing::warn!(agent = %spec.agent, %error, "models.json was not written");
        }
        let id = memory.id().clone();
        let shared = Shared {
            models,
            toolbox,
            folder: spec.cwd,
            memory: memory.into(),
            steering: Mutex::default(),
            model: Mutex::default(),
        };
        Ok(Self {
            shared: Arc::new(shared),
            id,
            choices: Vec::new(),
            signals,
            held_back: None,
            task: None,
            cancel: CancellationToken::new(),
        })
    }

    fn choose(&self, model: &Wanted, thinking: Option<&Wanted>) -> Result<Choice, Failure> {
        let model = self.shared.models.resolve(&self.shared.toolbox.agent, model)?;
        Ok(Choice { thinking: model.thinking(thinking)?, model })
    }

    async fn receive(&mut self) -> Signal {
        loop {
            tokio::select! {
                biased;
                Some(signal) = self.signals.recv() => return signal,
                Some(ended) = OptionFuture::from(self.task.as_mut()) => {
                    self.task = None;
                    if let Err(panic) = ended {
                        return Signal::Gone(FailureKind::Internal.because(format!("A bug in Drover ended the turn: {panic}")));
                    }
                }
            }
        }
    }
}

#[async_trait]
impl Worker for NativeWorker {
    fn state(&self) -> WorkerState {
        WorkerState {
            native_id: self.id.clone(),
            model: self.shared.model.lock().clone(),
            mode: None,
            can_steer: true,
        }
    }

    async fn configure(&mut self, options: &TurnOptions) -> Result<Vec<Notice>, Failure> {
        let refuse = |message: String| FailureKind::UnsupportedOption.because(message);
        if let Some(name) = options
            .mode
            .as_ref()
            .map(|_| "mode")
            .or(options.others.first().map(|(name, _)| name.as_str()))
        {
            return Err(refuse(format!(
                "The built-in runtime has no option {:?}. It has model and thinking; /acp reset-options drops the rest.",
                excerpt(name, 80)
            )));
        }
        let wanted = options
            .model
            .as_ref()
            .ok_or_else(|| refuse("No model is chosen. Set agents.defaults.model.".to_owned()))?;
        let first = self.choose(wanted, options.thinking.as_ref())?;
        if options.fallbacks.is_empty() {
            self.shared.models.keys_for(&self.shared.toolbox.agent, &first.model)?;
        }
        *self.shared.model.lock() = Some(first.model.name());
        self.choices = vec![first];
        let thinking = options.thinking.as_ref().map(|it| Wanted::preferred(&it.value));
        for name in &options.fallbacks {
            self.choices.push(self.choose(&Wanted::preferred(name), thinking.as_ref())?);
        }
        Ok(Vec::new())
    }

    fn prompt(&mut self, prompt: &Prompt) -> Result<(), Failure> {
        self.cancel = CancellationToken::new();
        let turn = turn::run(
            Arc::clone(&self.shared),
            prompt.clone(),
            self.choices.clone(),
            self.cancel.clone(),
        );
        self.task = Some(AbortOnDropHandle::new(tokio::spawn(turn)));
        Ok(())
    }

    fn steer(&mut self, text: &str) -> Result<(), Failure> {
        *self.shared.steering.lock() = Some(text.to_owned());
        Ok(())
    }

    async fn next(&mut self) -> Signal {
        let signal = match self.held_back.take() {
            Some(signal) => signal,
            None => self.receive().await,
        };
        if matches!(signal, Signal::Ended(_)) && self.shared.steering.lock().take().is_some() {
            self.held_back = Some(signal);
            return Signal::Steered(false);
        }
        signal
    }

    fn answer(&mut self, ticket: Ticket, decision: Decision) {
        self.shared.toolbox.outlet.answer(ticket, decision);
    }

    fn cancel(&mut self) {
        self.cancel.cancel();
        self.shared.toolbox.outlet.deny_all();
    }

    async fn close(mut self: Box<Self>, _: Pace) -> String {
        self.cancel();
        self.signals.close();
        OptionFuture::from(self.task.take()).await;
        self.shared.toolbox.close().await;
        String::new()
    }
}
