//! One session. A turn is a task, whose signals come through its [`ToolEvents`].

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use drover_domain::text::{excerpt, list};
use drover_domain::{
    Decision, Failure, FailureKind, HarnessId, History, NativeSessionId, Notice, Origin, Prompt,
    RunId, Shutdown, Signal, Ticket, TurnOptions, Wanted, Worker, WorkerSpec, WorkerState,
};
use drover_models::Models;
use drover_tools::{ToolEvents, Toolbox};
use futures_util::future::OptionFuture;
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::attempt::first_that_answers;
use crate::choice::ModelHarness;
use crate::conversations::WorkerConversations;
use crate::{Choice, ModelRuntimes, Runtime};

/// What a worker and its turn both have.
pub struct Shared {
    pub models: Arc<Models>,
    pub toolbox: Arc<Toolbox>,
    /// The session's, which a sandbox may hide from the tools.
    pub folder: PathBuf,
    pub history: Arc<dyn History>,
    /// The runtime of the model that was asked for.
    pub lead: Arc<dyn Runtime>,
    pub conversations: tokio::sync::Mutex<WorkerConversations>,
    /// A message that waits to join the turn.
    pub steering: Mutex<Option<String>>,
    pub steering_came: Notify,
    /// The one that was asked for, or the fallback that took its place.
    model: Mutex<Option<String>>,
    /// The runtime of that, unless it is the lead.
    stand_in: Mutex<Option<HarnessId>>,
}

impl Shared {
    pub fn turn_to(&self, Choice { model, runtime, .. }: &Choice) {
        *self.model.lock() = Some(model.name());
        *self.stand_in.lock() =
            runtime.id().parse().ok().filter(|_| runtime.id() != self.lead.id());
    }
}

pub struct ModelWorker {
    shared: Arc<Shared>,
    id: NativeSessionId,
    runtimes: ModelRuntimes,
    /// Why the lead could not start. That is an error unless another runtime can stand in.
    obstacle: Option<Failure>,
    /// The model, then its fallbacks.
    choices: Vec<Choice>,
    signals: mpsc::Receiver<Signal>,
    /// The turn's end, while the answer to a steering message goes before it.
    held_back: Option<Signal>,
    task: Option<AbortOnDropHandle<()>>,
    cancel: CancellationToken,
}

impl ModelWorker {
    pub async fn open(
        ModelHarness { all, runtime }: &ModelHarness,
        spec: WorkerSpec,
    ) -> Result<Self, Failure> {
        let ModelRuntimes { models, tool_context, .. } = all;
        let (tool_events, signals) = ToolEvents::new();
        let toolbox = Toolbox::open(tool_context, &spec, tool_events).await?;
        let (conversations, obstacle) = WorkerConversations::open(&**runtime, spec.clone()).await?;
        models.learn_keys(&spec.agent).await;
        if let Err(error) = models.publish(&spec.agent) {
            tracing::warn!(agent = %spec.agent, %error, "models.json was not written");
        }
        let id = conversations.id.clone();
        let shared = Shared {
            models: Arc::clone(models),
            toolbox,
            folder: spec.cwd,
            history: spec.history,
            lead: Arc::clone(runtime),
            conversations: conversations.into(),
            steering: Mutex::default(),
            steering_came: Notify::new(),
            model: Mutex::default(),
            stand_in: Mutex::default(),
        };
        Ok(Self {
            shared: Arc::new(shared),
            id,
            runtimes: all.clone(),
            obstacle,
            choices: Vec::new(),
            signals,
            held_back: None,
            task: None,
            cancel: CancellationToken::new(),
        })
    }

    fn choose(&self, model: &Wanted, thinking: Option<&Wanted>) -> Result<Choice, Failure> {
        let model = self.shared.models.resolve(&self.shared.toolbox.agent, model)?;
        let insists = thinking.is_some_and(|it| it.origin != Origin::Preference);
        let runtime = Arc::clone(self.runtimes.runtime_of(&model)?);
        Ok(Choice {
            thinking: model.thinking(thinking)?,
            model,
            runtime,
            insists,
            switches: Vec::new(),
        })
    }

    /// Those that are on. One that is off may be left over from another runtime.
    fn switches(&self, options: &TurnOptions) -> Result<Vec<&'static str>, String> {
        let own = self.shared.lead.switches();
        let mut on = Vec::new();
        let unknown = |name: &str| {
            format!(
                "This runtime has no option {:?}. It has {} and thinking; /acp reset-options drops the rest.",
                excerpt(name, 80),
                list(own.iter().chain(&["model"]))
            )
        };
        if options.mode.is_some() {
            return Err(unknown("mode"));
        }
        for (name, value) in &options.others {
            let is_known = self.runtimes.all().any(|it| it.switches().contains(&name.as_str()));
            match (own.iter().find(|it| *it == name), value.to_lowercase().as_str()) {
                (Some(switch), "on") => on.push(*switch),
                (_, "off") if is_known => {}
                (Some(_), _) => return Err(format!("The option {name} is on or off.")),
                (None, _) => return Err(unknown(name)),
            }
        }
        Ok(on)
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
impl Worker for ModelWorker {
    fn state(&self) -> WorkerState {
        WorkerState {
            native_id: self.id.clone(),
            model: self.shared.model.lock().clone(),
            stand_in: self.shared.stand_in.lock().clone(),
            mode: None,
            models: self.shared.models.names(&self.shared.toolbox.agent),
            modes: Vec::new(),
            can_steer: true,
            machine: None,
            commands: Vec::new(),
            title: None,
            cost: None,
            tool_use: if self.choices.iter().all(|it| it.runtime.reports_tools()) {
                drover_domain::ToolUse::Reported
            } else {
                drover_domain::ToolUse::Unreported
            },
        }
    }

    fn has_only_our_tools(&self) -> bool {
        self.choices.iter().all(|it| it.runtime.has_only_our_tools())
    }

    async fn configure(&mut self, options: &TurnOptions) -> Result<Vec<Notice>, Failure> {
        let refuse = |message: String| FailureKind::UnsupportedOption.because(message);
        let switches = self.switches(options).map_err(refuse)?;
        let wanted = options
            .model
            .as_ref()
            .ok_or_else(|| refuse("No model is chosen. Set agents.defaults.model.".to_owned()))?;
        let first = Choice { switches, ..self.choose(wanted, options.thinking.as_ref())? };
        let asked = options.thinking.as_ref().filter(|it| it.origin != Origin::Preference);
        let lowest = first
            .thinking
            .as_ref()
            .filter(|level| asked.is_some_and(|it| !it.value.eq_ignore_ascii_case(level)));
        let notice = lowest.map(|level| {
            Notice::warning(format!(
                "{} cannot turn thinking off, so it thinks at its lowest level, {level}.",
                first.model.name()
            ))
        });
        self.shared.turn_to(&first);
        self.choices = vec![first];
        let thinking = options.thinking.as_ref().map(|it| Wanted::preferred(&it.value));
        for name in &options.fallbacks {
            self.choices.push(self.choose(&Wanted::preferred(name), thinking.as_ref())?);
        }
        let is_alone = self.choices.iter().all(|it| it.runtime.id() == self.shared.lead.id());
        if let Some(obstacle) = self.obstacle.take().filter(|_| is_alone) {
            return Err(obstacle);
        } else if let [only] = &self.choices[..] {
            self.shared.models.keys_for(&self.shared.toolbox.agent, &only.model)?;
        }
        Ok(Vec::from_iter(notice))
    }

    fn prompt(&mut self, prompt: &Prompt) -> Result<(), Failure> {
        self.cancel = CancellationToken::new();
        let shared = Arc::clone(&self.shared);
        let prompt = prompt.clone();
        let choices = self.choices.clone();
        let cancel = self.cancel.clone();
        let turn = async move {
            let end = first_that_answers(&shared, &prompt, &choices, &cancel).await;
            shared.toolbox.tool_events.signal(Signal::Ended(end)).await;
        };
        self.task = Some(AbortOnDropHandle::new(tokio::spawn(turn)));
        Ok(())
    }

    fn steer(&mut self, _: &RunId, text: &str) -> Result<(), Failure> {
        *self.shared.steering.lock() = Some(text.to_owned());
        self.shared.steering_came.notify_one();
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
        self.shared.toolbox.tool_events.answer(ticket, decision);
    }

    fn cancel(&mut self) {
        self.cancel.cancel();
        self.shared.toolbox.tool_events.deny_all();
    }

    async fn close(mut self: Box<Self>, _: Shutdown) -> String {
        self.cancel();
        self.signals.close();
        OptionFuture::from(self.task.take()).await;
        self.shared.toolbox.close().await;
        self.shared.conversations.lock().await.close().await;
        String::new()
    }
}
