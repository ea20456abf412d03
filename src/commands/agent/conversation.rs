//! One turn after another in one session: on the gateway while there is one, else in this process.

use drover_app::App;
use drover_config::Config;
use drover_domain::{Failure, FailureKind, Outcome, RunId, Sender, SessionKey, Status};
use drover_engine::{Engine, Submission};
use drover_gateway::Running;
use drover_protocol::{AgentParams, RunResult, Transport, stop_reason};

use super::family::Family;
use super::remote::{self, Remote};
use super::{Ending, Turn, View, report};
use crate::cli::Context;
use crate::output::{self, Format};
use crate::signals::Signals;
use crate::terminal::{Keyboard, Typeahead};

pub struct Conversation {
    turn: Turn,
    /// What each turn is sent with.
    params: AgentParams,
    key: Option<SessionKey>,
    is_local_only: bool,
    has_met_gateway: bool,
    /// It keeps the agent warm, and so holds the session.
    here: Option<(App, Family)>,
    pub typeahead: Typeahead,
}

impl Conversation {
    pub fn new(
        context: Context,
        params: AgentParams,
        is_local_only: bool,
    ) -> Result<Self, Failure> {
        let mut config = context.config.load();
        if let Ok(loaded) = &mut config
            && !is_local_only
        {
            loaded.config = context.with_token(std::mem::take(&mut loaded.config))?;
        }
        let turn = Turn {
            id: RunId::random(),
            params: AgentParams::default(),
            context,
            config,
            destination: None,
            signals: Signals::listen()?,
            view: View::new(Format::Text, None),
        };
        Ok(Self {
            turn,
            params,
            key: None,
            is_local_only,
            has_met_gateway: false,
            here: None,
            typeahead: Typeahead::new(),
        })
    }

    /// Known once something has been said.
    pub fn key(&self) -> Option<&SessionKey> {
        self.key.as_ref()
    }

    pub fn engine(&self) -> Option<&Engine> {
        self.here.as_ref().map(|(app, _)| &app.engine)
    }

    pub fn has_met_gateway(&self) -> bool {
        self.has_met_gateway
    }

    pub fn config(&self) -> Option<&Config> {
        self.turn.config.as_ref().ok().map(|loaded| &loaded.config)
    }

    pub fn context(&self) -> &Context {
        &self.turn.context
    }

    /// Runs and shows one turn, which a signal stops. Returns whether it completed.
    pub async fn say(&mut self, id: RunId, message: String) -> Result<bool, Failure> {
        let keyboard = Keyboard::find(false).map(|it| it.keeping(self.typeahead.clone()));
        let (turn, _typed) = (&mut self.turn, Typeahead::keep_through_interrupt());
        turn.params = AgentParams {
            message: Some(message),
            idempotency_key: Some(id.clone()),
            attended: keyboard.is_some().then_some(true),
            ..self.params.clone()
        };
        (turn.id, turn.signals, turn.view) =
            (id, Signals::listen()?, View::new(Format::Text, keyboard));
        let ending = Box::pin(self.run()).await;
        // What was typed during a turn that is stopped goes back to the prompt, unsent.
        if self.turn.signals.exit_status().is_some() {
            self.typeahead.collect();
        }
        let mut view = std::mem::replace(&mut self.turn.view, View::new(Format::Text, None));
        view.paragraph("");
        let ending = ending?;
        let Some(meta) = ending.result().map(|it| &it.meta) else { return Ok(false) };
        // The key of a harness follows from its folder, which `/acp cwd` may change.
        if let (None, Some(key)) = (&self.key, &meta.agent.session_key) {
            (self.params.session_key, self.key) = (Some(key.to_string()), Some(key.clone()));
        }
        // The session keeps these, and commands may change them from now on.
        if meta.agent.agent_harness_id.is_some()
            && ending.result().is_some_and(|it| it.problem().is_none())
        {
            (self.params.cwd, self.params.thinking) = (None, None);
        }
        if self.turn.signals.exit_status().is_some()
            && meta.stop_reason == stop_reason(&Status::Cancelled)
        {
            output::note("Stopped.");
            return Ok(false);
        }
        report::report(&ending, view, Format::Text)
    }

    async fn run(&mut self) -> Result<Ending, Failure> {
        let has_gateway = || Running::find(&self.turn.context.paths).is_some();
        if self.is_local_only || (self.here.is_some() && !has_gateway()) {
            return self.run_here().await;
        }
        self.close().await;
        let cause = match remote::run(&mut self.turn).await? {
            Remote::Ended(ending) => {
                self.has_met_gateway = true;
                return Ok(ending);
            }
            // Another session, as `drover agent` would take, is no way to go on with this one.
            Remote::Abandoned(gateway) => {
                return Box::pin(self.turn.take_back(gateway, false)).await;
            }
            Remote::NeverAccepted(_) if self.turn.signals.exit_status().is_some() => {
                return Err(
                    FailureKind::Interrupted.because("Stopped before a gateway took the turn.")
                );
            }
            Remote::NeverAccepted(cause) => cause,
        };
        let absent =
            || self.has_met_gateway.then(|| crate::endpoint::absent(&self.turn.context.paths));
        if let Some(cause) = cause.or_else(absent) {
            output::warn(&format!("{cause} Running the turn in this process, as --local does."));
        }
        let ending = self.run_here().await;
        // The gateway may be restarting, and will want the session back.
        if self.has_met_gateway {
            self.close().await;
        }
        ending
    }

    async fn run_here(&mut self) -> Result<Ending, Failure> {
        let turn = &mut self.turn;
        let (app, family) = if let Some(here) = &mut self.here {
            here
        } else {
            turn.config.iter().for_each(|it| crate::commands::config::warn(&it.warnings));
            let app = turn.boot().await?;
            let family = Family::of(&app.chat, turn.view.can_ask());
            self.here.insert((app, family))
        };
        let request = drover_gateway::turn_request(std::mem::take(&mut turn.params));
        let Submission::Accepted(run) = app.chat.receive(request, Sender::owner()).await? else {
            return Err(FailureKind::Internal.because("The run's id was taken. Send that again."));
        };
        let (first, later) = family.follow(run, &mut turn.view, &turn.signals).await?;
        let outcome = later.iter().fold(Outcome::clone(&first), |sum, next| sum.followed_by(next));
        let result = RunResult::new(&outcome, &[], Transport::Embedded);
        Ok(Ending::Embedded(Box::new(result), outcome.status.failure().cloned()))
    }

    /// Ends whatever runs in this process.
    pub async fn close(&mut self) {
        if let Some((app, _)) = self.here.take() {
            app.shutdown().await;
        }
    }
}
