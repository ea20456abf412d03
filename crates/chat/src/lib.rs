//! An inbound message's way: to the session that its conversation is bound to, as a command or a
//! prompt. No platform is known here by name.
//!
//! `table` lists the commands, `words` reads their arguments, and `commands` carries them out.

mod commands;
mod context;
mod table;
mod words;

use std::sync::Arc;

use drover_domain::Failure;
use drover_engine::{Engine, Run, Submission, TurnRequest};

use self::commands::Response;
use self::context::Context;

/// The channel of messages that come through the gateway or the command line.
pub const INTERNAL_CHANNEL: &str = "webchat";

#[derive(Debug, Clone)]
pub struct Sender {
    pub name: String,
    pub is_owner: bool,
}

impl Sender {
    pub const OWNER: &str = "owner";

    pub fn owner() -> Self {
        Self { name: Self::OWNER.to_owned(), is_owner: true }
    }
}

#[derive(Clone)]
pub struct Chat {
    engine: Engine,
    adopt: Arc<dyn Fn(Run) + Send + Sync>,
}

impl Chat {
    /// `adopt` gets each run that a command starts besides its own, and must follow it.
    pub fn new(engine: Engine, adopt: impl Fn(Run) + Send + Sync + 'static) -> Self {
        Self { engine, adopt: Arc::new(adopt) }
    }

    /// A command is a run like any other, so its id too is honoured only once.
    pub async fn receive(
        &self,
        request: TurnRequest,
        sender: Sender,
    ) -> Result<Submission, Failure> {
        if let Some(known) = self.engine.store().turn_state(&request.run_id).await? {
            return Ok(known.into());
        }
        let context = Context::of(self.clone(), request.clone(), sender).await?;
        let home = context.home.clone();
        match commands::respond(context).await {
            Ok(Response::Prompt(request, route)) => self.engine.submit(*request, route).await,
            Ok(Response::Answer(answer)) => self.engine.answer(request, home, answer).await,
            Err(failure) => self.engine.answer(request, home, async { Err(failure) }).await,
        }
    }
}
