//! One run after another in one session.

use drover_domain::{Failure, RunId, SessionKey, Status};
use drover_protocol::{AgentParams, stop_reason};

use crate::client::{Client, Invocation};
use crate::commands::agent::report;
use crate::output::{self, Format};
use crate::signals::Signals;
use crate::terminal::{Keyboard, Typeahead, View};

pub struct TerminalSession {
    pub client: Client,
    pub typeahead: Typeahead,
    /// What each message is sent with.
    params: AgentParams,
    key: Option<SessionKey>,
}

impl TerminalSession {
    pub fn new(client: Client, params: AgentParams) -> Self {
        Self { client, typeahead: Typeahead::new(), params, key: None }
    }

    /// The key is known once something has been sent.
    pub fn key(&self) -> Option<&SessionKey> {
        self.key.as_ref()
    }

    /// Runs and shows one message, which a signal stops. Returns whether it completed.
    pub async fn send(&mut self, id: RunId, message: String) -> Result<bool, Failure> {
        let keyboard = Keyboard::find(false).map(|it| it.keeping(self.typeahead.clone()));
        let _typed = Typeahead::keep_through_interrupt();
        let params = AgentParams {
            message: Some(message),
            idempotency_key: Some(id.clone()),
            attended: keyboard.is_some().then_some(true),
            ..self.params.clone()
        };
        let mut invocation =
            Invocation::new(id, params, Signals::listen()?, View::new(Format::Text, keyboard))?;
        let run = Box::pin(self.client.run(&mut invocation)).await;
        let was_stopped = invocation.signals.exit_status().is_some();
        // What was typed during a turn that is stopped goes back to the prompt, unsent.
        if was_stopped {
            self.typeahead.collect();
        }
        invocation.view.paragraph("");
        let run = run?;
        let Some(result) = run.result() else { return Ok(false) };
        // The key of a harness follows from its folder, which `/acp cwd` may change.
        if let (None, Some(key)) = (&self.key, &result.meta.agent.session_key) {
            self.params.session_key = Some(key.to_string());
            self.key = Some(key.clone());
        }
        // The session keeps its folder and thinking level, and commands may change them from now on.
        if result.meta.agent.agent_harness_id.is_some() && result.problem().is_none() {
            self.params.cwd = None;
            self.params.thinking = None;
        }
        if was_stopped && result.meta.stop_reason == stop_reason(&Status::Cancelled) {
            output::note("Stopped.");
            return Ok(false);
        }
        let reasons = std::mem::take(&mut invocation.view.reasons);
        let has_completed = report(&run, invocation.view, Format::Text)?;
        if reasons.is_empty() || was_stopped {
            return Ok(has_completed);
        }
        Box::pin(self.send(RunId::random(), reasons.join("\n"))).await
    }
}
