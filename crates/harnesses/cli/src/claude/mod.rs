//! The Claude CLI over stdio. Its process lasts from turn to turn, until its `launch` would differ.
//!
//! A process is kept only after a turn that it has finished. Otherwise the next one goes back to the
//! end of the last such turn, and is retold the rest.

mod events;
mod launch;
mod live;
mod turn;

use async_trait::async_trait;
use drover_domain::{Failure, FailureKind, NativeSessionId, Shutdown, StopReason, TurnEvent};
use drover_models::Model;
use drover_runtime::{ASIDE, Attempt, Brief, Conversation, Cut};

use self::events::{Ending, Event};
pub use self::launch::{COMMAND, VARIABLES, check};
use self::launch::{Setup, Start};
use self::live::Live;
use self::turn::{Message, Turn};
use crate::ledger::Ledger;
use crate::{CliBackend, NO_TOOLS, Site};

const BRIDGED: &str = "Your tools have the prefix mcp__drover__. They work in the workspace, whatever your own working directory is.";

pub struct Session {
    backend: CliBackend,
    site: Site,
    ledger: Ledger,
    live: Option<Live>,
}

#[async_trait]
impl Conversation for Session {
    fn id(&self) -> &NativeSessionId {
        &self.ledger.id
    }

    async fn take(&mut self, attempt: &mut Attempt<'_>) -> Result<StopReason, Cut> {
        self.ledger.catch_up(attempt);
        let (system, message) = match attempt.compact_command() {
            Some(_) if self.ledger.state.session.is_none() => {
                // The session now names this conversation, so the store must have it.
                self.ledger.end().await;
                let text = "There is nothing to compact yet.".to_owned();
                attempt.tell(TurnEvent::Text { text }).await;
                return Ok(StopReason::Stop);
            }
            Some(focus) => (attempt.system_prompt(), Message::Compact(focus)),
            None => {
                let Brief { system, text, images } = attempt.brief().await?;
                (system, Message::Say(self.ledger.with_reminder(text), images))
            }
        };
        let result = match self.send(attempt, &system, &message).await {
            // A compaction may have taken the bookmark.
            Err(Cut::Failed(failure))
                if failure.kind == FailureKind::SessionLoad
                    && !attempt.has_output
                    && self.ledger.state.bookmark.take().is_some() =>
            {
                self.send(attempt, &system, &message).await
            }
            result => result,
        };
        self.ledger.end().await;
        result
    }

    async fn close(&mut self) {
        if let Some(mut live) = self.live.take() {
            live.process.stop(Shutdown::Graceful).await;
        }
    }
}

impl Session {
    pub fn new(backend: CliBackend, site: Site, ledger: Ledger) -> Self {
        Self { backend, site, ledger, live: None }
    }

    async fn send(
        &mut self,
        attempt: &mut Attempt<'_>,
        system: &str,
        message: &Message<'_>,
    ) -> Result<StopReason, Cut> {
        let (choice, tools) = (attempt.choice, attempt.kit.schemas());
        let system = format!("{system}\n\n{}", if tools.is_empty() { NO_TOOLS } else { BRIDGED });
        let setup =
            Setup::new(&self.backend, &choice.model, choice.thinking.clone(), system, tools)?;
        let mut live = self.ready(setup).await?;
        let before = match message {
            Message::Say(..) => Some(self.ledger.begin(attempt).await?),
            Message::Compact(_) => None,
        };
        let turn = Turn::new(&self.backend, attempt, &mut self.ledger, &mut live);
        let (result, is_finished) = turn.run(message).await;
        if is_finished {
            self.live = Some(live);
        } else {
            live.process.stop(Shutdown::Fast).await;
            if let (Err(Cut::Failed(_)), Some(before)) = (&result, before) {
                self.ledger.failed(attempt, before);
            }
        }
        result
    }

    async fn ready(&mut self, setup: Setup) -> Result<Live, Failure> {
        if let Some(warm) = self.live.take_if(|it| it.setup == setup && it.catch_up()) {
            return Ok(warm);
        }
        self.close().await;
        let (state, new) = (&self.ledger.state, NativeSessionId::random());
        let start = match &state.session {
            Some(id) => Start::Resume(id, state.bookmark.as_deref().filter(|_| state.has_stray)),
            None => Start::New(new.as_str()),
        };
        Live::start(&self.backend, &self.site, setup, &start).await
    }
}

pub async fn ask(
    backend: &CliBackend,
    site: &Site,
    model: &Model,
    prompt: &str,
) -> Result<String, Failure> {
    let setup = Setup::new(backend, model, None, ASIDE.to_owned(), &[])?;
    let mut live = Live::start(backend, site, setup, &Start::Unrecorded).await?;
    live.say(prompt, &[]);
    let answer = tokio::time::timeout(model.silence(), async {
        let mut error = None;
        loop {
            match live.next().await? {
                Event::Assistant(said) => error = said.error,
                Event::Result(end) if end.is_error => {
                    return Err(explain(backend, model, &end, error.as_deref()));
                }
                Event::Result(end) => return Ok(end.result.unwrap_or_default()),
                _ => {}
            }
        }
    });
    let answer = answer.await;
    live.process.stop(Shutdown::Fast).await;
    answer.map_err(|_| live.process.silent(model.silence(), &model.provider))?
}

/// `error` is what kind the CLI has said that it is.
fn explain(backend: &CliBackend, model: &Model, end: &Ending, error: Option<&str>) -> Failure {
    let words = backend.quote(&end.complaint());
    if ["No conversation found", "No message found"].iter().any(|it| words.starts_with(it)) {
        backend.lost_session()
    } else if error == Some("authentication_failed") {
        FailureKind::Auth.because(format!(
            "{} is not logged in ({words}). Run `claude auth login`, or put ANTHROPIC_API_KEY in {}.",
            backend.id,
            backend.key("env")
        ))
    } else {
        FailureKind::Agent.because(format!("{} failed: {words}.", model.name()))
    }
}
