use std::sync::Arc;

use drover_commands::{ChatOrigin, CommandServices, Context, Response, respond};
use drover_domain::{AgentId, AnswerBlock, Failure, Sender};
use drover_engine::{Engine, Route, Submission, TurnRequest};
use drover_hooks::Hook;
use drover_process::Helpers;
use drover_speech::Transcriber;
use parking_lot::Mutex;
use serde_json::json;

use crate::reload::Reloader;

/// The first of these hooks to take a message answers it in the agent's place.
const CLAIMS: [Hook; 4] =
    [Hook::InboundClaim, Hook::BeforeDispatch, Hook::ReplyDispatch, Hook::BeforeAgentReply];

#[derive(Clone)]
pub struct Dispatcher {
    services: CommandServices,
    helpers: Helpers,
    /// `None` in a process that keeps the config that it started with.
    reloader: Option<Arc<Mutex<Reloader>>>,
}

impl Dispatcher {
    pub fn new(services: CommandServices, helpers: Helpers, reloader: Option<Reloader>) -> Self {
        Self { services, helpers, reloader: reloader.map(|it| Arc::new(Mutex::new(it))) }
    }

    pub fn services(&self) -> &CommandServices {
        &self.services
    }

    pub fn engine(&self) -> &Engine {
        &self.services.engine
    }

    /// The error says how to set one up.
    pub fn transcriber(&self, agent: &AgentId) -> Result<Transcriber, Failure> {
        let snapshot = self.engine().snapshot();
        Transcriber::new(&snapshot.config, &snapshot.paths, &self.helpers, agent)
    }

    /// Takes up any change to the config. Call it before judging a message, so that an old config
    /// judges none.
    pub fn refresh_config(&self) {
        if let Some(mut reloader) = self.reloader.as_deref().map(Mutex::lock)
            && let Some(snapshot) = reloader.changed()
        {
            self.engine().reconfigure(snapshot);
        }
    }

    /// Takes a message from a client or the command line.
    pub async fn receive(
        &self,
        mut request: TurnRequest,
        sender: Sender,
    ) -> Result<Submission, Failure> {
        self.keep_guest_apart(&mut request.selector).await?;
        Box::pin(self.dispatch(TurnRequest { sender, ..request }, None)).await
    }

    /// Takes a message from a chat. Its sender has passed the account's access rules.
    pub async fn receive_from_chat(
        &self,
        request: TurnRequest,
        origin: ChatOrigin,
    ) -> Result<Submission, Failure> {
        Box::pin(self.dispatch(request, Some(origin))).await
    }

    /// A command is a run like any other, so its id too is honoured only once.
    async fn dispatch(
        &self,
        request: TurnRequest,
        origin: Option<ChatOrigin>,
    ) -> Result<Submission, Failure> {
        let engine = self.engine();
        if let Some(known) = engine.store().turn_state(&request.run_id).await? {
            return Ok(known.into());
        }
        let context = Context::of(self.services.clone(), request.clone(), origin).await?;
        let home = context.home.clone();
        match respond(context).await {
            Response::Answer(answer) => engine.answer(request, home, answer).await,
            Response::Prompt(prompt, route) => match self.claim(&prompt, &route).await {
                Some(text) => {
                    let answer = async { Ok(AnswerBlock::Markdown { text }.into()) };
                    engine.answer(request, home, answer).await
                }
                None => engine.submit(*prompt, route).await,
            },
        }
    }

    /// The reply of a plugin that takes the prompt for itself.
    async fn claim(&self, request: &TurnRequest, route: &Route) -> Option<String> {
        if request.cause.is_some() {
            return None;
        }
        let event = || {
            let content = json!({ "content": request.message });
            drover_hooks::event(&route.agent, &route.key, Some(&request.context()), content)
        };
        let hooks = &self.engine().snapshot().hooks;
        hooks.observe(Hook::MessageReceived, event);
        hooks.claim(&CLAIMS, event).await
    }
}
