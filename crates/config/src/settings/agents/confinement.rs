//! What the config would have confined, and whether a harness can be.

use std::collections::BTreeSet;
use std::path::PathBuf;

use drover_domain::{
    AgentId, Backend, Failure, FailureKind, HarnessId, Network, PermissionProfile, SandboxPolicy,
    Session, SessionKey,
};

use wildmatch::WildMatch;

use crate::settings::{SandboxMode, SandboxedSessions};
use crate::{Config, SandboxScope, ToolProfile, Tools, WorkspaceAccess, near_miss};

const FLAG: &str = "--sandbox";
/// The tools of which a coding agent has its own, with their groups. It has any other tool only from us.
#[rustfmt::skip]
const AGENTS_TOOLS: [(&str, &str); 12] = [
    ("read", "group:fs"), ("write", "group:fs"), ("exec", "group:runtime"),
    ("edit", "group:fs"), ("apply_patch", "group:fs"), ("bash", "group:runtime"), ("shell", "group:runtime"),
    ("process", "group:runtime"), ("code_execution", "group:runtime"),
    ("web_search", "group:web"), ("web_fetch", "group:web"), ("web_fetch", "group:openclaw"),
];
/// With the first so many, an agent can do all that the others would let it.
const ESSENTIAL_TOOLS: usize = 3;

/// The sandbox of Drover's own tools in one session.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Confinement {
    pub scope: SandboxScope,
    pub access: WorkspaceAccess,
    /// The key that asks for it.
    pub setting: String,
}

impl Confinement {
    /// The nearest that Drover's own tools have to an agent's sandbox.
    pub fn like(policy: &SandboxPolicy) -> Self {
        let setting = policy.setting.clone();
        Self { scope: SandboxScope::default(), access: WorkspaceAccess::Write, setting }
    }
}

impl Config {
    /// The profile with which a session on this coding agent begins.
    pub fn permissions_on(&self, harness: &drover_domain::HarnessId) -> PermissionProfile {
        let own = self.acp.agents.get(harness).and_then(|it| it.permission_mode);
        own.unwrap_or(self.acp.permission_mode)
    }

    /// The profile of a turn that names none.
    pub fn permissions_of(&self, session: &Session) -> PermissionProfile {
        session.settings.permissions.unwrap_or(match session.backend {
            Backend::Acp => self.permissions_on(&session.harness),
            Backend::Model => self.acp.permission_mode,
        })
    }

    /// The sandbox that `acp.sandbox` or the session's own setting asks for.
    pub fn sandbox_of(&self, session: &Session) -> Option<SandboxPolicy> {
        let is_asked_for = session.settings.sandbox;
        match session.backend {
            Backend::Acp => self.acp_sandbox(&session.harness, is_asked_for),
            Backend::Model => is_asked_for.then(|| self.tool_sandbox()),
        }
    }

    /// The sandbox of a turn that runs under this profile.
    pub fn sandbox_under(
        &self,
        session: &Session,
        profile: PermissionProfile,
    ) -> Option<SandboxPolicy> {
        let required = self.sandbox_of(session);
        if profile != PermissionProfile::ApproveSandboxed {
            return required;
        }
        let setting = required.map_or_else(|| profile.to_string(), |it| it.setting);
        Some(match session.backend {
            Backend::Acp => self.agent_sandbox(&session.harness, setting, true),
            Backend::Model => SandboxPolicy { setting, ..self.tool_sandbox() },
        })
    }

    /// The sandbox of a project's scripts, which run what the agent has written. Only a session that
    /// may do anything has none.
    pub fn script_sandbox(
        &self,
        session: &Session,
        profile: PermissionProfile,
    ) -> Option<SandboxPolicy> {
        let is_sandboxed = profile == PermissionProfile::ApproveSandboxed;
        let confined = self.confinement(&session.key, &session.agent).map(|it| it.setting);
        let required = self.sandbox_of(session).map(|it| it.setting).or(confined);
        let asks_for_hosts =
            is_sandboxed || required.is_none() || session.backend == Backend::Model;
        let implied = (profile != PermissionProfile::ApproveAll)
            .then(|| PermissionProfile::ApproveSandboxed.to_string());
        Some(self.agent_sandbox(&session.harness, required.or(implied)?, asks_for_hosts))
    }

    fn agent_sandbox(&self, harness: &HarnessId, setting: String, asks: bool) -> SandboxPolicy {
        let usual = &self.acp.sandbox;
        self.acp.agents.get(harness).map_or(usual, |it| &it.sandbox).policy(usual, setting, asks)
    }

    /// What holds in the sandbox of Drover's own tools, whatever asks for that.
    pub fn tool_sandbox(&self) -> SandboxPolicy {
        let usual = &self.acp.sandbox;
        SandboxPolicy {
            writable: Vec::new(),
            network: Network::Only(Vec::new()),
            ..usual.policy(usual, FLAG.to_owned(), false)
        }
    }

    pub fn acp_sandbox(&self, harness: &HarnessId, is_asked_for: bool) -> Option<SandboxPolicy> {
        let own = self.acp.agents.get(harness).map(|it| &it.sandbox);
        let usual = &self.acp.sandbox;
        let setting = match (own.and_then(|it| it.mode), usual.mode) {
            (Some(SandboxMode::Workspace), _) => format!("acp.agents.{harness}.sandbox.mode"),
            (None, Some(SandboxMode::Workspace)) => "acp.sandbox.mode".to_owned(),
            _ => is_asked_for.then(|| FLAG.to_owned())?,
        };
        Some(self.agent_sandbox(harness, setting, false))
    }

    /// All that the sandbox of any harness would hide.
    pub fn hidden_paths(&self) -> impl Iterator<Item = PathBuf> {
        let usual = &self.acp.sandbox;
        let own = self.acp.agents.values().flat_map(|it| it.sandbox.hidden(usual));
        usual.hidden(usual).into_iter().chain(own).collect::<BTreeSet<_>>().into_iter()
    }

    /// Whether it is in a sandbox of either kind.
    pub fn is_sandboxed(&self, session: &Session) -> bool {
        self.sandbox_of(session).is_some()
            || self.confinement(&session.key, &session.agent).is_some()
    }

    /// The sandbox that `agents.*.sandbox` asks for.
    pub fn confinement(&self, key: &SessionKey, agent: &AgentId) -> Option<Confinement> {
        let agent = self.agents.get(agent);
        let usual = self.agents.defaults.sandbox;
        let own = agent.map(|it| it.sandbox).unwrap_or_default();
        let applies = match own.mode.or(usual.mode)? {
            SandboxedSessions::Off => false,
            SandboxedSessions::NonMain => !key.is_main(),
            SandboxedSessions::All => true,
        };
        let owner = agent
            .filter(|_| own.mode.is_some())
            .map_or("agents.defaults".to_owned(), |it| it.path.to_string());
        // An ACP session that someone spawns runs on the host, and is no session of the defaults'.
        (applies && (own.mode.is_some() || !is_asked_for(key))).then(|| Confinement {
            scope: own.scope.or(usual.scope).unwrap_or_default(),
            access: own.workspace_access.or(usual.workspace_access).unwrap_or_default(),
            setting: format!("{owner}.sandbox.mode"),
        })
    }

    /// The agent's own, if it has any, then those of all agents.
    pub fn tool_settings(&self, agent: &AgentId) -> impl Iterator<Item = &Tools> + Clone + use<'_> {
        self.agents.get(agent).map(|it| &it.tools).into_iter().chain([&self.tools])
    }

    /// The key that takes away from the agent what an ACP agent would have all the same.
    pub fn tool_restriction(&self, agent: &AgentId) -> Option<String> {
        self.own_tool_restriction(agent)
            .or_else(|| Some(format!("tools.{}", self.tools.restriction()?)))
    }

    fn own_tool_restriction(&self, agent: &AgentId) -> Option<String> {
        let agent = self.agents.get(agent)?;
        Some(format!("{}.tools.{}", agent.path, agent.tools.restriction()?))
    }

    /// Refuses an ACP session that the config would have confined.
    pub fn check_restrictions(
        &self,
        key: &SessionKey,
        agent: &AgentId,
        harness: &HarnessId,
    ) -> Result<(), Failure> {
        // A task on a coding agent is as a spawned session is, but one on a model keeps the defaults.
        let spawned = key.is_for_task().then(|| SessionKey::spawned(agent.clone()));
        let key = spawned.as_ref().unwrap_or(key);
        let policy = || {
            if is_asked_for(key) {
                self.own_tool_restriction(agent)
            } else {
                self.tool_restriction(agent)
            }
        };
        match self.confinement(key, agent).map(|it| it.setting).or_else(policy) {
            Some(setting) => Err(FailureKind::Policy.because(format!(
                "{setting} restricts the agent \"{agent}\", and Drover cannot hold an ACP agent to that, so {harness} was not started. \
                 Remove that setting, or give the agent a model instead; acp.sandbox and acp.permissionMode limit what an ACP agent may do."
            ))),
            None => Ok(()),
        }
    }
}

fn is_asked_for(key: &SessionKey) -> bool {
    key.is_spawned() && !key.is_configured()
}

/// Whether an entry of `allow` or `deny` covers this tool.
fn names(entry: &str, (name, group): &(&str, &str)) -> bool {
    let pattern = WildMatch::new_case_insensitive(entry.trim());
    pattern.matches(name) || pattern.matches(group)
}

impl Tools {
    /// A key here that limits files or commands.
    fn restriction(&self) -> Option<&'static str> {
        let allows = |tool: &(&str, &str)| {
            self.allow.iter().chain(&self.also_allow).any(|it| names(it, tool))
        };
        // A slip of the pen must not let an agent run that was meant to be held back.
        let takes_away = |entry: &String| {
            let known = AGENTS_TOOLS.iter().flat_map(|(name, group)| [*name, *group]);
            AGENTS_TOOLS.iter().any(|tool| names(entry, tool))
                || near_miss(entry.trim(), known).is_some()
        };
        [
            (
                "profile",
                matches!(self.profile, Some(ToolProfile::Minimal | ToolProfile::Messaging)),
            ),
            (
                "allow",
                !self.allow.is_empty() && !AGENTS_TOOLS.iter().take(ESSENTIAL_TOOLS).all(allows),
            ),
            ("deny", self.deny.iter().any(takes_away)),
            ("toolsBySender", self.tools_by_sender.is_some()),
            ("exec.security", self.exec.security.as_ref().is_some_and(|it| it != "full")),
            (
                "exec.host",
                self.exec.host.as_ref().is_some_and(|it| it != "auto" && it != "gateway"),
            ),
            ("fs.workspaceOnly", self.fs.workspace_only == Some(true)),
        ]
        .into_iter()
        .find_map(|(key, restricts)| restricts.then_some(key))
    }
}
