//! What becomes of a run that a gateway took and never finished.

use drover_domain::{
    Failure, FailureKind, Outcome, Session, SessionId, SessionKey, SessionOptions, SessionSettings,
    Status, StoredSession,
};
use drover_protocol::{AgentParams, Fallback, GatewayResult};
use drover_store::{Store, Withdrawal};

use super::remote::Unanswering;
use super::{Ending, Turn};

impl Turn {
    pub(super) async fn existing_store(&self) -> Result<Option<Store>, Failure> {
        let paths = &self.context.paths;
        if paths.database().exists() {
            drover_app::open_store(paths).await.map(Some)
        } else {
            Ok(None)
        }
    }

    /// An outcome that the gateway stored and did not get to send.
    pub(super) async fn recorded(&mut self, outcome: &Outcome) -> Result<Ending, Failure> {
        let mut delivery = None;
        if self.destination.is_some() {
            let app = self.boot().await?;
            let aim =
                self.aim(&app.chat, &mut drover_gateway::turn_request(self.params.clone())).await?;
            delivery = self.deliver(&app.chat, aim).await;
            app.shutdown().await;
        }
        Ok(self.received(GatewayResult::new(outcome, delivery), outcome.status.failure().cloned()))
    }

    pub(super) fn received(&mut self, result: GatewayResult, failure: Option<Failure>) -> Ending {
        let mut texts = result.result.texts();
        self.view.complete(texts.next().unwrap_or_default());
        texts.for_each(move |text| self.view.paragraph(text));
        Ending::Gateway(Box::new(result), failure)
    }

    /// Runs the message here, but only on proof that the gateway never sent it to an agent and never
    /// will. Silence is no proof: an agent goes on while its gateway is frozen.
    pub(super) async fn take_back(
        &mut self,
        gateway: Unanswering,
        may_run: bool,
    ) -> Result<Ending, Failure> {
        let gave_up = format!("The gateway stopped answering during the run {}.", self.id);
        let refuse =
            |advice: &str| Err(FailureKind::Gateway.because(format!("{gave_up} {advice}")));
        let store = self.existing_store().await?;
        let withdrawal = match &store {
            Some(store) => store.withdraw(&self.id).await?,
            None => None,
        };
        let is_unsent = |it: &Outcome| it.status == Status::Cancelled && it.session_id.is_none();
        let key = match withdrawal {
            Some(Withdrawal::Done { key }) => key,
            Some(Withdrawal::Ended(outcome)) if gateway.was_aborted && is_unsent(&outcome) => {
                outcome.session_key
            }
            Some(Withdrawal::Ended(outcome))
                if !gateway.was_aborted || outcome.status != Status::Cancelled =>
            {
                return self.recorded(&outcome).await;
            }
            Some(Withdrawal::Ended(outcome)) => return refuse(&may_have_run(&outcome.session_key)),
            Some(Withdrawal::Begun { key }) => return refuse(&may_have_run(&key)),
            None => {
                return refuse(&format!(
                    "It may still run the message, so that was not run here. Once it answers, the same \
                 command with --run-id {} gives the result, and runs nothing twice.",
                    self.id
                ));
            }
        };
        // The rights of a subagent, and those that another config gives, cannot be had here.
        let can_match = gateway.shares_config && !key.is_subagent();
        let Some(store) =
            store.filter(|_| may_run && can_match && self.signals.exit_status().is_none())
        else {
            return refuse(
                "The message never reached the agent. See `drover gateway status`, then send it again.",
            );
        };
        let (id, key) = self.move_to_own_session(&store, &key).await?;
        self.view.paragraph("");
        self.view.warn(&format!(
        "{gave_up} The message never reached its agent, and now runs in this process, in the session {key}."
    ));
        self.run_here(Some(Fallback::after_timeout(id, key))).await
    }

    /// The gateway may still hold the original. The new session is a copy of it but for the
    /// conversation, so that every restriction carries over.
    async fn move_to_own_session(
        &mut self,
        store: &Store,
        original: &SessionKey,
    ) -> Result<(SessionId, SessionKey), Failure> {
        let mut params = std::mem::take(&mut self.params);
        let default = self.config.as_ref().map_err(Clone::clone)?.config.agents.default_id();
        let (agent, id) = (original.agent().cloned().unwrap_or(default), SessionId::for_fallback());
        let key = SessionKey::explicit(agent.clone(), &id)?;
        if let Some(StoredSession { session, .. }) = store.session(original).await? {
            let SessionOptions { thinking, last_mode, .. } = session.options;
            let copy = Session {
                key: key.clone(),
                id: id.clone(),
                native_id: None,
                answered: false,
                options: SessionOptions { thinking, last_mode, ..SessionOptions::default() },
                settings: SessionSettings { label: None, keeps_folder: true, ..session.settings },
                ..session
            };
            // A session that has a worktree is in it already, and `--cwd` may name where that came from.
            if params.fresh.is_none() && params.worktree.take().is_some() {
                params.cwd = None;
            }
            store.save_session(None, copy).await?;
        }
        self.id = (&id).into();
        self.params = AgentParams {
            idempotency_key: Some(self.id.clone()),
            agent_id: Some(agent),
            session_id: Some(id.clone()),
            session_key: None,
            to: None,
            ..params
        };
        Ok((id, key))
    }
}

fn may_have_run(key: &SessionKey) -> String {
    format!(
        "The agent had the message and may have changed files, so it was not run again. See \
         `drover gateway status` and `drover sessions show {key}`; /continue resumes a turn that was cut short."
    )
}
