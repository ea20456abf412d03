//! What becomes of a run that a gateway took and never finished.

use drover_domain::{
    Failure, FailureKind, Outcome, Session, SessionId, SessionKey, SessionOptions, SessionSettings,
    Status, StoredSession,
};
use drover_gateway::Running;
use drover_protocol::{AgentParams, Fallback, GatewayResult};
use drover_store::{Store, Withdrawal};

use super::socket::SilentGateway;
use super::{Client, Invocation, Purpose, RunReport, Transport};

impl Client {
    pub(super) async fn existing_store(&self) -> Result<Option<Store>, Failure> {
        let paths = &self.context.paths;
        if paths.database().exists() {
            drover_app::open_store(paths).await.map(Some)
        } else {
            Ok(None)
        }
    }

    /// An outcome that the gateway stored and did not get to send.
    pub(super) async fn recorded(
        &mut self,
        invocation: &mut Invocation,
        outcome: &Outcome,
    ) -> Result<RunReport, Failure> {
        let mut delivery = None;
        if invocation.destination.is_some() {
            delivery = self.embedded(invocation).await?.deliver_stored(invocation).await?;
        }
        invocation.view.warn_of_gap();
        Ok(invocation
            .received(GatewayResult::new(outcome, delivery), outcome.status.failure().cloned()))
    }

    /// Runs the message here, but only on proof that the gateway never sent it to an agent and never
    /// will. Silence is no proof: an agent goes on while its gateway is frozen.
    pub(super) async fn take_back(
        &mut self,
        invocation: &mut Invocation,
        gateway: SilentGateway,
    ) -> Result<RunReport, Failure> {
        let gave_up = format!("The gateway stopped answering during the run {}.", invocation.id);
        let refuse =
            |advice: &str| Err(FailureKind::Gateway.because(format!("{gave_up} {advice}")));
        let store = self.existing_store().await?;
        let mut withdrawal = None;
        if let Some(store) = &store {
            withdrawal = store.withdraw(&invocation.id).await?;
            // Nobody is left to follow the turn, so it must not go on without a gateway.
            if let Some(Withdrawal::Begun { key }) = &withdrawal
                && Running::find(&self.context.paths).is_none()
            {
                self.embedded(invocation).await?.engine().end_detached_in(key).await?;
                withdrawal = store.withdraw(&invocation.id).await?;
            }
        }
        let is_unsent = |it: &Outcome| it.status == Status::Cancelled && it.session_id.is_none();
        let key = match withdrawal {
            Some(Withdrawal::Done { key }) => key,
            Some(Withdrawal::Ended(outcome)) if gateway.was_aborted && is_unsent(&outcome) => {
                outcome.session_key
            }
            Some(Withdrawal::Ended(outcome))
                if !gateway.was_aborted || outcome.status != Status::Cancelled =>
            {
                return self.recorded(invocation, &outcome).await;
            }
            Some(Withdrawal::Ended(outcome)) => return refuse(&may_have_run(&outcome.session_key)),
            Some(Withdrawal::Begun { key }) => return refuse(&may_have_run(&key)),
            None => {
                return refuse(&format!(
                    "It may still run the message, so that was not run here. Once it answers, the same \
                 command with --run-id {} gives the result, and runs nothing twice.",
                    invocation.id
                ));
            }
        };
        // The rights of a subagent, and those that another config gives, cannot be had here.
        let can_match = gateway.shares_config && !key.is_subagent();
        // The run moves to a session of its own, which is no way to go on with a series of them.
        let may_run = self.transport == Transport::Either && self.purpose == Purpose::OneRun;
        let Some(store) =
            store.filter(|_| may_run && can_match && invocation.signals.exit_status().is_none())
        else {
            return refuse(
                "The message never reached the agent. See `drover gateway status`, then send it again.",
            );
        };
        let (id, key) = self.move_to_own_session(invocation, &store, &key).await?;
        invocation.view.paragraph("");
        invocation.view.warn(&format!(
        "{gave_up} The message never reached its agent, and now runs in this process, in the session {key}."
    ));
        self.run_embedded(invocation, Some(Fallback::after_timeout(id, key))).await
    }

    /// The gateway may still hold the original. The new session is a copy of it but for the
    /// conversation, so that every restriction carries over.
    async fn move_to_own_session(
        &self,
        invocation: &mut Invocation,
        store: &Store,
        original: &SessionKey,
    ) -> Result<(SessionId, SessionKey), Failure> {
        let mut params = std::mem::take(&mut invocation.params);
        let default = self.config.as_ref().map_err(Clone::clone)?.config.agents.default_id();
        let agent = original.agent().cloned().unwrap_or(default);
        let id = SessionId::for_fallback();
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
        invocation.id = (&id).into();
        invocation.params = AgentParams {
            idempotency_key: Some(invocation.id.clone()),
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
