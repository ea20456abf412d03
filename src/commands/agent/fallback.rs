//! What becomes of a run that a gateway took and never finished.

use drover_domain::{Failure, FailureKind, Outcome, SessionId, SessionKey};
use drover_engine::Route;
use drover_protocol::{AgentParams, Fallback, GatewayResult};
use drover_store::{Store, Withdrawal};

use super::{Ending, Turn};

impl Turn {
    pub(super) async fn existing_store(&self) -> Result<Option<Store>, Failure> {
        let places = &self.context.places;
        if places.database().exists() {
            drover_app::open_store(places).await.map(Some)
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

    /// Makes sure that the run cannot start later, then runs the message here if that is safe.
    pub(super) async fn take_back(
        &mut self,
        used_tool: bool,
        may_run: bool,
    ) -> Result<Ending, Failure> {
        let store = self.existing_store().await?;
        let withdrawal = match &store {
            Some(store) => store.withdraw(&self.id).await?,
            None => None,
        };
        let (used_tool, route) = match withdrawal {
            Some(Withdrawal::TooLate(outcome)) => return self.recorded(&outcome).await,
            Some(Withdrawal::Done { key, agent, used_tools }) => {
                (used_tool || used_tools, Some(Route { key, agent }))
            }
            None => (used_tool, None),
        };
        let gave_up = format!("The gateway stopped answering during the run {}.", self.id);
        let refuse =
            |advice: &str| Err(FailureKind::Gateway.because(format!("{gave_up} {advice}")));
        if used_tool {
            return refuse(
                "The agent had used a tool, so the message was not run again. Check the workspace \
                 and the gateway, then send /continue.",
            );
        } else if !may_run || self.signals.exit_status().is_some() {
            return refuse(
                "It may not have heard that the run is aborted; see `drover gateway status`.",
            );
        }
        let (id, key) = self.move_to_own_session(store.as_ref(), route).await?;
        self.view.paragraph("");
        self.view
            .warn(&format!("{gave_up} Running the message in this process, in the session {key}."));
        self.run_here(Some(Fallback::after_timeout(id, key))).await
    }

    /// The gateway may still hold the original. The new session keeps its folder and its limits.
    async fn move_to_own_session(
        &mut self,
        store: Option<&Store>,
        route: Option<Route>,
    ) -> Result<(SessionId, SessionKey), Failure> {
        let mut params = std::mem::take(&mut self.params);
        let default = self.config.as_ref().map_err(Clone::clone)?.config.agents.default_id();
        let named = params.session_key.as_ref().and_then(|key| key.parse::<SessionKey>().ok());
        let agent =
            (route.as_ref().map(|it| &it.agent).or(named.as_ref().and_then(SessionKey::agent)))
                .or(params.agent_id.as_ref())
                .map_or(default, Clone::clone);
        if let (Some(store), Some(route)) = (store, route)
            && let Some(original) = store.session(&route.key).await?.map(|stored| stored.session)
        {
            params.cwd.get_or_insert(original.cwd);
            params.permissions = params.permissions.or(original.settings.permissions);
            params.model = params.model.or(original.settings.model);
        }
        let id = SessionId::for_fallback();
        let key = SessionKey::explicit(agent.clone(), &id)?;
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
