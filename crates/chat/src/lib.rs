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
mod routing;
mod table;
mod words;

use std::sync::Arc;

use drover_delivery::{Courier, Line};
use drover_domain::Failure;
use drover_engine::{Engine, Run, Submission, TurnRequest};

use self::commands::Response;
use self::context::{Context, Visit};
pub use self::desk::{Desk, LinkState, LinkStatus};

/// The channel of messages that come through the gateway or the command line.
pub const INTERNAL_CHANNEL: &str = "webchat";

#[derive(Debug, Clone)]
pub struct Sender {
    /// A token's name, or `<channel>:<user id>`.
    pub name: String,
    pub is_owner: bool,
    pub may_command: bool,
}

impl Sender {
    pub const OWNER: &str = "owner";

    pub fn owner() -> Self {
        Self { name: Self::OWNER.to_owned(), is_owner: true, may_command: true }
    }
}

#[derive(Clone)]
pub struct Chat {
    engine: Engine,
    courier: Courier,
    adopt: Arc<dyn Fn(Run) + Send + Sync>,
}

impl Chat {
    /// `adopt` gets each run that no caller of [`receive`](Self::receive) does, and must follow it.
    pub fn new(engine: Engine, adopt: impl Fn(Run) + Send + Sync + 'static) -> Self {
        let setups = engine.setups();
        let courier =
            Courier::new(engine.store().clone(), engine.setup().places.locks(), move |account| {
                let setup = setups.borrow();
                Line::of(account, &setup.channels, &setup.config)
            });
        Self { engine, courier, adopt: Arc::new(adopt) }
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
        request: TurnRequest,
        sender: Sender,
    ) -> Result<Submission, Failure> {
        self.take(request, sender, None).await
    }

    async fn take(
        &self,
        request: TurnRequest,
        sender: Sender,
        visit: Option<Visit>,
    ) -> Result<Submission, Failure> {
        if let Some(known) = self.engine.store().turn_state(&request.run_id).await? {
            return Ok(known.into());
        }
        let context = Context::of(self.clone(), request.clone(), sender, visit).await?;
        let home = context.home.clone();
        match commands::respond(context).await {
            Ok(Response::Prompt(request, route)) => self.engine.submit(*request, route).await,
            Ok(Response::Answer(answer)) => self.engine.answer(request, home, answer).await,
            Err(failure) => self.engine.answer(request, home, async { Err(failure) }).await,
        }
    }

    /// Has a run followed, and shown in the chat that it came from.
    pub fn follow(&self, mut run: Run) {
        let stream = || self.engine.setup().config.acp.stream.clone();
        let watch = run.origin().and_then(|(at, asker)| {
            self.courier.watch(run.id(), (at, asker.kind), stream(), run.started())
        });
        if let Some(watch) = watch {
            run.observe(move |event| watch.see(event));
        }
        (self.adopt)(run);
    }
}
