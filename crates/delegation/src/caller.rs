//! On whose behalf a session tool runs, and which sessions that person may see.

use std::sync::{Arc, Weak};

use drover_config::{Config, Visibility};
use drover_delivery::OutboxSender;
use drover_domain::text::excerpt;
use drover_domain::{AgentId, Backend, Failure, FailureKind, Session, SessionKey, StoredSession};
use drover_engine::{ConfigSnapshot, Engine, TurnRequest, find_session};
use drover_store::Store;
use drover_tools::{Group, Plan, PolicyScope, Tool, ToolError, TurnTools};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::delegator::Delegator;

/// More than any limit on depth that makes sense.
const MAX_ANCESTORS: usize = 100;

/// Makes tools that call the engine. The engine owns its tools, so their way back to it is weak.
#[derive(Clone)]
pub struct ToolMaker(pub Weak<Delegator>);

impl ToolMaker {
    pub fn tool<P, F>(
        &self,
        name: &str,
        description: &str,
        group: Group,
        plan: fn(P, ToolCaller) -> F,
    ) -> Tool
    where
        P: DeserializeOwned + JsonSchema + Send + 'static,
        F: Future<Output = Result<Plan, ToolError>> + Send + 'static,
    {
        let maker = self.clone();
        Tool::new(name, description, group, move |params, turn_tools: Arc<TurnTools>| {
            let caller = maker.caller(turn_tools);
            async move { plan(params, caller?).await }
        })
    }

    pub fn caller(&self, turn_tools: Arc<TurnTools>) -> Result<ToolCaller, ToolError> {
        let caller = self.0.upgrade().and_then(|delegator| {
            let request = delegator.engine().run(&turn_tools.turn.run_id)?.request().clone();
            Some(ToolCaller { delegator, turn_tools, request })
        });
        caller.ok_or_else(|| "The turn has ended.".into())
    }

    /// `None` where there is no engine, as for the doctor.
    pub fn snapshot(&self) -> Option<Arc<ConfigSnapshot>> {
        Some(self.0.upgrade()?.engine().snapshot())
    }
}

/// The turn that a tool call belongs to.
#[derive(Clone)]
pub struct ToolCaller {
    pub delegator: Arc<Delegator>,
    pub turn_tools: Arc<TurnTools>,
    pub request: TurnRequest,
}

impl ToolCaller {
    pub fn engine(&self) -> &Engine {
        self.delegator.engine()
    }

    pub fn outbox(&self) -> &OutboxSender {
        self.delegator.outbox()
    }

    pub fn store(&self) -> &Store {
        self.engine().store()
    }

    pub fn config(&self) -> &Config {
        self.turn_tools.toolbox.config()
    }

    pub fn key(&self) -> &SessionKey {
        &self.turn_tools.toolbox.key
    }

    pub fn agent(&self) -> &AgentId {
        &self.turn_tools.toolbox.agent
    }

    pub async fn session(&self) -> Result<StoredSession, Failure> {
        find_session(self.store(), &self.key().to_string()).await
    }

    /// The session that spawned it, the one that spawned that, and so on.
    pub async fn ancestors(&self, session: &Session) -> Result<Vec<SessionKey>, Failure> {
        let mut found = Vec::new();
        let mut next = parent_of(session);
        while let Some(key) = next.filter(|_| found.len() < MAX_ANCESTORS) {
            next = self.store().session(&key).await?.and_then(|it| parent_of(&it.session));
            found.push(key);
        }
        Ok(found)
    }

    pub async fn can_see(&self, session: &Session) -> Result<bool, Failure> {
        let mut layers = self.config().tool_settings(self.agent());
        let configured =
            layers.clone().find_map(|it| it.sessions.visibility).unwrap_or(Visibility::All);
        let is_sandboxed = self.turn_tools.toolbox.workspace.is_sandboxed();
        let is_confined = is_sandboxed || !self.request.sender.is_owner;
        let visibility = if is_confined { configured.min(Visibility::Tree) } else { configured };
        let lists_both = |allow: &[String]| {
            allow.is_empty()
                || [self.agent(), &session.agent].iter().all(|agent| lists(allow, agent))
        };
        Ok(match visibility {
            _ if session.key == *self.key() => true,
            // It may have spawned that one before it had a sandbox.
            _ if is_sandboxed && !self.config().is_sandboxed(session) => false,
            Visibility::Own => false,
            Visibility::Agent | Visibility::All if session.agent == *self.agent() => true,
            Visibility::All
                if layers.all(|it| {
                    it.agent_to_agent.enabled != Some(false) && lists_both(&it.agent_to_agent.allow)
                }) =>
            {
                true
            }
            _ => self.ancestors(session).await?.contains(self.key()),
        })
    }

    /// A tool that this turn is denied, and could use through that session.
    pub fn gain_in(&self, other: &Session) -> Option<&'static str> {
        let policy_scope = PolicyScope {
            agent: &other.agent,
            key: &other.key,
            model: other.model.as_deref(),
            is_sandboxed: self.config().is_sandboxed(other),
        };
        self.turn_tools.toolbox.gain_in(
            self.turn_tools.model.as_ref(),
            Some(policy_scope).filter(|_| other.backend == Backend::Model),
        )
    }

    /// By its key, id or label. One that is hidden looks the same as one that is not there.
    pub async fn find(&self, name: &str) -> Result<StoredSession, Failure> {
        let name = if name.trim() == "main" {
            SessionKey::main(self.agent().clone()).to_string()
        } else {
            name.to_owned()
        };
        match find_session(self.store(), &name).await {
            Ok(found) if self.can_see(&found.session).await? => Ok(found),
            Err(failure) if failure.kind != FailureKind::Input => Err(failure),
            _ => Err(FailureKind::Input.because(format!(
                "There is no open session {:?} that this one may see (tools.sessions.visibility). sessions_list shows those that there are.",
                excerpt(&name, 200)
            ))),
        }
    }
}

pub fn parent_of(session: &Session) -> Option<SessionKey> {
    session.settings.spawned_by.as_ref()?.parse().ok()
}

pub fn lists(names: &[String], agent: &AgentId) -> bool {
    names.iter().any(|name| name == "*" || name.eq_ignore_ascii_case(agent.as_str()))
}
