//! Which harness a turn runs on: an ACP agent, or the runtime of a provider's model.

use std::sync::Arc;

use drover_config::Agent;
use drover_domain::{
    AgentId, Backend, Failure, FailureKind, Harness, HarnessId, Notice, Parked, Session,
    SessionKey, SessionSettings, Wanted,
};

use crate::change::Change;
use crate::config_snapshot::ConfigSnapshot;
use crate::order::Order;
use crate::request::Arrival;
use crate::routing::Route;

pub struct Runtime {
    pub backend: Backend,
    pub id: HarnessId,
    pub harness: Arc<dyn Harness>,
    pub model: Option<Wanted>,
    pub fallbacks: Vec<String>,
}

pub struct Chooser<'a> {
    pub order: &'a Order,
    pub settings: &'a SessionSettings,
    pub continued: Option<&'a Session>,
    /// The model that a hook puts in the place of any other.
    pub imposed: Option<&'a str>,
}

/// What the session's next turn would run on, and if that takes a provider's model, on which.
pub fn next_for(order: &Order, session: Option<&Session>) -> (Backend, Option<String>) {
    let settings = session.map(|it| it.settings.clone()).unwrap_or_default();
    let chooser = Chooser { order, settings: &settings, continued: session, imposed: None };
    let backend = chooser.backend();
    let wanted = (backend == Backend::Model).then(|| chooser.wanted(&mut Vec::new())).flatten();
    (backend, wanted.map(|(model, _)| model.value))
}

impl ConfigSnapshot {
    /// The ACP harness that this agent's config names, else the one of its own name.
    pub fn harness_named_by(&self, agent: &AgentId) -> HarnessId {
        let named = self.config.agents.get(agent).and_then(Agent::harness).cloned();
        self.harnesses.canonical(&named.unwrap_or_else(|| agent.into()))
    }

    /// What a new main session of this agent would run on, and on which model if one is asked for.
    pub fn first_choice(
        self: &Arc<Self>,
        agent: &AgentId,
    ) -> Result<(Backend, HarnessId, Option<String>), Failure> {
        let route = Route { key: SessionKey::main(agent.clone()), agent: agent.clone() };
        let order = Order::without_message(route, Arc::clone(self));
        let settings = SessionSettings::default();
        let chooser =
            Chooser { order: &order, settings: &settings, continued: None, imposed: None };
        let Runtime { backend, id, model, .. } = chooser.choose(&mut Vec::new())?;
        Ok((backend, id, model.map(|it| it.value)))
    }
}

impl Chooser<'_> {
    pub fn choose(&self, notices: &mut Vec<Notice>) -> Result<Runtime, Failure> {
        match self.backend() {
            Backend::Acp => self.acp(notices),
            Backend::Model => self.model(notices),
        }
    }

    fn agent(&self) -> Option<&Agent> {
        self.order.snapshot.config.agents.get(&self.order.route.agent)
    }

    fn named_harness(&self) -> Option<HarnessId> {
        self.settings.harness.clone().or_else(|| self.configured_harness())
    }

    fn configured_harness(&self) -> Option<HarnessId> {
        let harnesses = &self.order.snapshot.harnesses;
        let namesake = || {
            Some(HarnessId::from(&self.order.route.agent))
                .filter(|harness| harnesses.knows(harness))
        };
        self.agent()
            .and_then(Agent::harness)
            .cloned()
            .or_else(namesake)
            .map(|id| harnesses.canonical(&id))
    }

    /// What the config names comes first, then what the session has run on so far.
    fn backend(&self) -> Backend {
        let snapshot = &self.order.snapshot;
        let route = &self.order.route;
        let by_key = ((route.key.is_subagent() || route.key.is_on_runtime())
            .then_some(Backend::Model))
        .or(route.key.is_spawned().then_some(Backend::Acp));
        let named =
            || self.agent().and_then(Agent::backend).or(self.named_harness().map(|_| Backend::Acp));
        if let Some(backend) = by_key.or_else(named).or(self.continued.map(|it| it.backend)) {
            return backend;
        }
        let is_known = |model: &str| snapshot.runtimes.knows(&route.agent, model);
        let wants_model = match self.agent().and_then(Agent::model) {
            Some(own) => is_known(own),
            None if snapshot.config.agents.model_of(&route.agent).is_some() => true,
            None if snapshot.config.acp.default_agent.is_some() => false,
            None => {
                self.chosen_model(Backend::Model).is_some_and(|it| is_known(&it.value))
                    || (snapshot.harnesses.first_usable().is_err()
                        && snapshot.runtimes.first_usable(&route.agent).is_some())
            }
        };
        if wants_model { Backend::Model } else { Backend::Acp }
    }

    /// For this run, else for this session.
    fn chosen_model(&self, backend: Backend) -> Option<Wanted> {
        if let Some(Change::Delegate(child)) = &self.order.change {
            return child.model.clone();
        }
        let for_run =
            self.order.request.model.as_ref().map(|model| Wanted::explicit(model, "--model"));
        let is_ours = |model: &&String| {
            matches!(self.order.change, Some(Change::Model(_)))
                || self.continued.is_none_or(|it| chosen_for(it, model) == backend)
        };
        for_run.or_else(|| {
            self.settings
                .model
                .as_ref()
                .filter(is_ours)
                .map(|model| Wanted::explicit(model, "the session's model"))
        })
    }

    fn earlier(&self, backend: Backend) -> Option<&Session> {
        self.continued.filter(|it| it.backend == backend)
    }

    /// The provider's model, and its fallbacks.
    fn wanted(&self, notices: &mut Vec<Notice>) -> Option<(Wanted, Vec<String>)> {
        let snapshot = &self.order.snapshot;
        let agent = &self.order.route.agent;
        let chosen = self
            .imposed
            .map(|model| Wanted::explicit(model, "a before_model_resolve hook"))
            .or_else(|| self.chosen_model(Backend::Model));
        let configured = snapshot.config.agents.model_of(agent).filter(|_| chosen.is_none());
        let agents = &snapshot.config.agents;
        // A subagent's model is a copy of one of these, and keeps what goes with it.
        let mut for_children = agents
            .subagents(agent, |it| it.model.as_ref())
            .into_iter()
            .chain(agents.model_of(agent).map(|(it, _)| it));
        let inherited = for_children.find(|it| {
            self.order.route.key.is_subagent()
                && it.primary() == chosen.as_ref().map(|it| it.value.as_str())
        });
        let fallbacks = configured
            .as_ref()
            .map(|(it, _)| *it)
            .or(inherited)
            .map(|it| it.fallbacks().to_vec())
            .unwrap_or_default();
        let earlier = self
            .earlier(Backend::Model)
            .and_then(|it| it.options.displaced_model.as_ref().or(it.model.as_ref()));
        let first_found = || {
            let model = snapshot.runtimes.first_usable(agent)?;
            notices.push(Notice::info(format!("The agent \"{agent}\" runs on {model}, the first one found; agents.defaults.model chooses another.")));
            Some(Wanted::preferred(model))
        };
        let model = chosen
            .or(configured.and_then(|(it, key)| Some(Wanted::explicit(it.primary()?, key))))
            .or(earlier.map(Wanted::preferred))
            .or_else(first_found);
        Some((model?, fallbacks))
    }

    fn model(&self, notices: &mut Vec<Notice>) -> Result<Runtime, Failure> {
        let snapshot = &self.order.snapshot;
        let agent = &self.order.route.agent;
        let (model, mut fallbacks) = self.wanted(notices).ok_or_else(|| {
            FailureKind::Config.because(format!("The agent \"{agent}\" has no model. Set agents.defaults.model to a provider/model, or set a key such as ANTHROPIC_API_KEY."))
        })?;
        let (id, harness) = snapshot.runtimes.for_model(agent, &model)?;
        fallbacks.retain(|name| {
            let wanted = Wanted::explicit(name, "a fallback");
            let Err(problem) = snapshot.runtimes.for_model(agent, &wanted) else { return true };
            notices.push(Notice::warning(format!("The fallback {name} is left out. {problem}")));
            false
        });
        Ok(Runtime { backend: Backend::Model, id, harness, model: Some(model), fallbacks })
    }

    fn acp(&self, notices: &mut Vec<Notice>) -> Result<Runtime, Failure> {
        let Order { snapshot, route, request, change, .. } = self.order;
        if change.is_none()
            && request.arrival != Arrival::Task
            && !snapshot.config.acp.dispatch.enabled
        {
            return Err(FailureKind::Policy.because(
                "ACP dispatch is disabled by policy (acp.dispatch.enabled=false). Set it to true.",
            ));
        }
        let id = self.acp_harness(notices)?;
        let harness = snapshot.harnesses.get(&id)?;
        snapshot.config.check_restrictions(&route.key, &route.agent, &id)?;
        let configured = || {
            // Its model is one of its own harness.
            let is_own = self.settings.harness.is_none()
                || self.settings.harness == self.configured_harness();
            let agent = self.agent().filter(|_| is_own)?;
            Some(Wanted::explicit(agent.model()?, agent.path.key("model").to_string()))
        };
        let displaced = || {
            let earlier = self.earlier(Backend::Acp).filter(|it| it.harness == id)?;
            earlier.options.displaced_model.as_ref().map(Wanted::preferred)
        };
        let model = self.chosen_model(Backend::Acp).or_else(configured).or_else(displaced);
        Ok(Runtime { backend: Backend::Acp, id, harness, model, fallbacks: Vec::new() })
    }

    fn acp_harness(&self, notices: &mut Vec<Notice>) -> Result<HarnessId, Failure> {
        let snapshot = &self.order.snapshot;
        let id = &self.order.route.agent;
        match (self.named_harness(), self.earlier(Backend::Acp)) {
            (Some(named), Some(session))
                if named != session.harness && self.settings.harness.is_none() =>
            {
                Err(FailureKind::SessionLoad.because(format!(
                    "This conversation is with {}, but the agent \"{id}\" now runs on {named}. \
                 Change the config back, or start afresh with /new (--new in a script).",
                    session.harness
                )))
            }
            (Some(named), _) => Ok(named),
            (None, Some(session)) => Ok(session.harness.clone()),
            (None, None) => {
                let (chosen, why) = match &snapshot.config.acp.default_agent {
                    Some(default) => {
                        (snapshot.harnesses.canonical(default), "as acp.defaultAgent says")
                    }
                    None => (
                        snapshot.harnesses.first_usable()?,
                        "the first one found; acp.defaultAgent chooses another",
                    ),
                };
                notices.push(Notice::info(format!("The agent \"{id}\" runs on {chosen}, {why}.")));
                Ok(chosen)
            }
        }
    }
}

/// The backend that the session's own model was chosen for. The other would not know it.
fn chosen_for(session: &Session, model: &String) -> Backend {
    let mut left = session.options.parked.values().filter_map(|it| it.model.as_ref());
    left.find(|(_, name)| name == model).map_or(session.backend, |(backend, _)| *backend)
}

impl Runtime {
    /// Sets aside the session's conversation with any other runtime, and takes up the one with this.
    pub fn take_over(&self, session: &mut Session) -> Option<Notice> {
        if (session.backend, &session.harness) == (self.backend, &self.id) {
            return None;
        }
        let model = session.settings.model.clone().map(|name| (chosen_for(session, &name), name));
        let slot = |backend: Backend, id| format!("{}:{id}", backend.name());
        let options = &mut session.options;
        let own = options.parked.remove(&slot(self.backend, &self.id)).unwrap_or_default();
        let left =
            Parked { native_id: session.native_id.take(), answered: session.answered, model };
        options.parked.insert(slot(session.backend, &session.harness), left);
        let text = format!(
            "This session now runs on {}, which has not seen what was said to {}. That conversation is kept.",
            self.id, session.harness
        );
        options.last_mode = None;
        options.displaced_model = None;
        session.model = None;
        session.backend = self.backend;
        session.harness = self.id.clone();
        session.native_id = own.native_id;
        session.answered = own.answered;
        Some(Notice::warning(text))
    }
}
