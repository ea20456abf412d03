//! An inbound message's way: to the session that its conversation is bound to, as a command or a
//! prompt. No platform is known here by name.
//!
//! The `desk` takes messages from chat platforms, once `access` has let them in, and `routing`
//! says whose they are. `table` lists the commands, `words` reads their arguments, and `commands`
//! carries them out.

mod access;
mod commands;
mod context;
mod desk;
mod destination;
mod examination;
pub mod files;
mod progress;
mod recipient;
mod routing;
mod table;
mod threads;
pub mod words;

use std::sync::Arc;

use drover_delivery::{Courier, Line};
use drover_domain::{Failure, Sender};
use drover_engine::{Engine, Route, Run, Submission, TurnRequest};
use drover_hooks::Hook;
use parking_lot::RwLock;
use serde_json::json;

pub use self::access::has_owner;
use self::commands::Response;
pub use self::commands::{BindOrder, Binder};
use self::context::{Context, Visit};
pub use self::desk::{Desk, LinkState, LinkStatus};
pub use self::destination::Destination;
pub use self::table::{commands, menu, side_question};
pub use self::threads::check_thread_spawns;

/// The channel of messages that come through the gateway or the command line.
pub const INTERNAL_CHANNEL: &str = "webchat";

/// For someone whose pairing has been approved.
pub const WELCOME: &str = "You are in. Send a message, or /help.";

/// The first to take a message answers it in the agent's place.
const CLAIMS: [Hook; 4] =
    [Hook::InboundClaim, Hook::BeforeDispatch, Hook::ReplyDispatch, Hook::BeforeAgentReply];

type Adopter = Box<dyn Fn(Run) + Send + Sync>;

#[derive(Clone)]
pub struct Chat {
    engine: Engine,
    courier: Courier,
    adopt: Arc<RwLock<Adopter>>,
    /// Empty unless a [`Desk`] serves the channels.
    links: desk::Links,
}

impl Chat {
    pub fn new(engine: Engine) -> Self {
        let setups = engine.setups();
        let courier =
            Courier::new(engine.store().clone(), engine.setup().paths.locks(), move |account| {
                let setup = setups.borrow();
                Line::of(account, &setup.channels, &setup.config, &setup.paths, &setup.hooks)
            });
        Self {
            engine,
            courier,
            adopt: Arc::new(RwLock::new(Box::new(drop))),
            links: Arc::default(),
        }
    }

    /// `adopt` gets each run that no caller of [`receive`](Self::receive) does, and must follow it.
    pub fn adopt_with(&self, adopt: impl Fn(Run) + Send + Sync + 'static) {
        *self.adopt.write() = Box::new(adopt);
    }

    /// Sees to the tasks until the engine stops.
    pub fn keep_tasks(&self) {
        let this = self.clone();
        self.engine.keep_tasks(move |run| this.follow(run));
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    pub fn courier(&self) -> &Courier {
        &self.courier
    }

    /// A command is a run like any other, so its id too is honoured only once.
    pub async fn receive(
        &self,
        mut request: TurnRequest,
        sender: Sender,
    ) -> Result<Submission, Failure> {
        self.keep_guest_apart(&mut request.selector).await?;
        Box::pin(self.take(TurnRequest { sender, ..request }, None)).await
    }

    async fn take(
        &self,
        request: TurnRequest,
        visit: Option<Visit>,
    ) -> Result<Submission, Failure> {
        if let Some(known) = self.engine.store().turn_state(&request.run_id).await? {
            return Ok(known.into());
        }
        let context = Context::of(self.clone(), request.clone(), visit).await?;
        let home = context.home.clone();
        match commands::respond(context).await {
            Ok(Response::Prompt(prompt, route)) => match self.claim(&prompt, &route).await {
                Some(reply) => self.engine.answer(request, home, async { Ok(reply) }).await,
                None => self.engine.submit(*prompt, route).await,
            },
            Ok(Response::Answer(answer)) => self.engine.answer(request, home, answer).await,
            Err(failure) => self.engine.answer(request, home, async { Err(failure) }).await,
        }
    }

    async fn claim(&self, request: &TurnRequest, route: &Route) -> Option<String> {
        let event = || {
            drover_hooks::event(
                &route.agent,
                &route.key,
                Some(&request.context()),
                json!({ "content": request.message }),
            )
        };
        let hooks = &self.engine.setup().hooks;
        hooks.observe(Hook::MessageReceived, event);
        hooks.claim(&CLAIMS, event).await
    }

    /// Has a run followed, and its progress shown to those who wait for it.
    pub fn follow(&self, mut run: Run) {
        progress::show(self, &mut run);
        (self.adopt.read())(run);
    }
}
