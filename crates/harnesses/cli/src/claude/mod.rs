//! The Claude CLI over stdio. Its process lasts from turn to turn, until its `launch` would differ.
//!
//! A process is kept only after a turn that it has finished. Otherwise the next one goes back to the
//! end of the last such turn, and is retold the rest.

mod events;
mod launch;
mod running;
mod turn;

use async_trait::async_trait;
use drover_domain::{Failure, FailureKind, NativeSessionId, Shutdown, StopReason, TurnEvent};
use drover_models::Model;
use drover_runtime::{
    Attempt, AttemptError, ModelInput, RuntimeConversation, SIDE_QUESTION_PROMPT,
};

use self::events::{Event, ResultEvent};
pub use self::launch::{COMMAND, VARIABLES, check};
use self::launch::{LaunchSettings, Start};
use self::running::RunningCli;
use self::turn::{ClaudeTurn, Message};
use crate::stored::StoredCliState;
use crate::{CliBackend, NO_TOOLS, Site};

const BRIDGED: &str = "Your tools have the prefix mcp__drover__. They work in the workspace, whatever your own working directory is.";

/// A conversation on a Claude CLI.
pub struct ClaudeConversation {
    backend: CliBackend,
    site: Site,
    stored: StoredCliState,
    cli: Option<RunningCli>,
}

#[async_trait]
impl RuntimeConversation for ClaudeConversation {
    fn id(&self) -> &NativeSessionId {
        &self.stored.id
    }

    async fn take(&mut self, attempt: &mut Attempt<'_>) -> Result<StopReason, AttemptError> {
        self.stored.catch_up(attempt);
        let (system, message) = match attempt.compact_command() {
            Some(_) if self.stored.state.session.is_none() => {
                // The session now names this conversation, so the store must have it.
                self.stored.end().await;
                let text = "There is nothing to compact yet.".to_owned();
                attempt.tell(TurnEvent::Text { text }).await;
                return Ok(StopReason::Stop);
            }
            Some(focus) => (attempt.system_prompt(), Message::Compact(focus)),
            None => {
                let ModelInput { system, text, images } = attempt.model_input().await?;
                (system, Message::Say(self.stored.with_reminder(text), images))
            }
        };
        let result = match self.send(attempt, &system, &message).await {
            // A compaction may have taken the bookmark.
            Err(AttemptError::Failed(failure))
                if failure.kind == FailureKind::SessionLoad
                    && !attempt.has_output
                    && self.stored.state.bookmark.take().is_some() =>
            {
                self.send(attempt, &system, &message).await
            }
            result => result,
        };
        self.stored.end().await;
        result
    }

    async fn close(&mut self) {
        if let Some(mut cli) = self.cli.take() {
            cli.process.stop(Shutdown::Graceful).await;
        }
    }
}

impl ClaudeConversation {
    pub fn new(backend: CliBackend, site: Site, stored: StoredCliState) -> Self {
        Self { backend, site, stored, cli: None }
    }

    async fn send(
        &mut self,
        attempt: &mut Attempt<'_>,
        system: &str,
        message: &Message<'_>,
    ) -> Result<StopReason, AttemptError> {
        let choice = attempt.choice;
        let tools = attempt.turn_tools.schemas();
        let system = format!("{system}\n\n{}", if tools.is_empty() { NO_TOOLS } else { BRIDGED });
        let setup = LaunchSettings::new(
            &self.backend,
            &choice.model,
            choice.thinking.clone(),
            system,
            tools,
        )?;
        let mut cli = self.ready(setup).await?;
        let before = match message {
            Message::Say(..) => Some(self.stored.begin(attempt).await?),
            Message::Compact(_) => None,
        };
        let turn = ClaudeTurn::new(&self.backend, attempt, &mut self.stored, &mut cli);
        let (result, is_finished) = turn.run(message).await;
        if is_finished {
            self.cli = Some(cli);
        } else {
            cli.process.stop(Shutdown::Fast).await;
            if let (Err(AttemptError::Failed(_)), Some(before)) = (&result, before) {
                self.stored.failed(attempt, before);
            }
        }
        result
    }

    async fn ready(&mut self, setup: LaunchSettings) -> Result<RunningCli, Failure> {
        if let Some(warm) = self.cli.take_if(|it| it.setup == setup && it.catch_up()) {
            return Ok(warm);
        }
        self.close().await;
        let state = &self.stored.state;
        let new = NativeSessionId::random();
        let start = match &state.session {
            Some(id) => Start::Resume(id, state.bookmark.as_deref().filter(|_| state.has_stray)),
            None => Start::New(new.as_str()),
        };
        RunningCli::start(&self.backend, &self.site, setup, &start)
    }
}

pub async fn ask(
    backend: &CliBackend,
    site: &Site,
    model: &Model,
    prompt: &str,
) -> Result<String, Failure> {
    let setup = LaunchSettings::new(backend, model, None, SIDE_QUESTION_PROMPT.to_owned(), &[])?;
    let mut cli = RunningCli::start(backend, site, setup, &Start::Unrecorded)?;
    cli.say(prompt, &[]);
    let answer = tokio::time::timeout(model.silence(), async {
        let mut error = None;
        loop {
            match cli.next().await? {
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
    cli.process.stop(Shutdown::Fast).await;
    answer.map_err(|_| cli.process.silent(model.silence(), &model.provider))?
}

/// `error` is what kind the CLI has said that it is.
fn explain(backend: &CliBackend, model: &Model, end: &ResultEvent, error: Option<&str>) -> Failure {
    let words = backend.quote(&end.complaint());
    if ["No conversation found", "No message found"].iter().any(|it| words.starts_with(it)) {
        backend.lost_session()
    } else if matches!(error, Some("rate_limit" | "billing_error")) {
        Failure::usage_limit(
            format!("{} has reached a usage limit. It says: {words}.", model.name()),
            None,
        )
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
