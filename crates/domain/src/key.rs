use std::fmt;
use std::path::Path;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::chat::Account;
use crate::text::excerpt;
use crate::{AgentId, SessionId};

const MAX_NAME_BYTES: usize = 512;
const TASK: &str = "worktree:";
const JOB: &str = "job:";
const SPAWNED: &str = "acp:";
const CONFIGURED: &str = "acp:binding:";
const SUBAGENT: &str = "subagent:";
const ON_RUNTIME: &str = "runtime:";
const BRIDGED: &str = "acp-bridge:";
const SENTINELS: [&str; 2] = ["global", "unknown"];

/// Where a conversation lives: `agent:<agent>:<name>`, or an unscoped `global` or `unknown`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct SessionKey {
    agent: Option<AgentId>,
    name: String,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum InvalidKey {
    #[error("Invalid session key {0:?}. Agent-prefixed keys use agent:<agent-id>:<session-key>.")]
    Malformed(String),
    #[error(
        "Invalid session key {0:?}. Use 1 to {MAX_NAME_BYTES} bytes and no control characters."
    )]
    BadName(String),
    #[error("Agent id \"{given}\" does not match session key agent \"{owner}\".")]
    AgentMismatch { given: AgentId, owner: AgentId },
}

impl SessionKey {
    pub fn new(agent: AgentId, name: &str) -> Result<Self, InvalidKey> {
        if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
            return Err(InvalidKey::BadName(excerpt(name, 80).into_owned()));
        }
        Ok(Self { agent: Some(agent), name: name.to_owned() })
    }

    pub fn main(agent: AgentId) -> Self {
        Self { agent: Some(agent), name: "main".to_owned() }
    }

    /// The key of a session that was asked for by an id alone.
    pub fn explicit(agent: AgentId, id: &SessionId) -> Result<Self, InvalidKey> {
        Self::new(agent, &format!("explicit:{id}"))
    }

    /// The session of `agent` in one directory. The name is for people, the hash for identity.
    pub fn for_directory(agent: AgentId, directory: &Path) -> Self {
        Self::in_folder(agent, "cwd", directory, directory.as_os_str().as_encoded_bytes())
    }

    /// The session that one chat has in a project.
    pub fn for_project(agent: AgentId, folder: &Path, chat: &crate::chat::Anchor) -> Self {
        let identity = serde_json::json!([folder.to_string_lossy(), chat]).to_string();
        Self::in_folder(agent, "project", folder, identity.as_bytes())
    }

    fn in_folder(agent: AgentId, kind: &str, directory: &Path, identity: &[u8]) -> Self {
        let label: String = (directory.file_name().unwrap_or_default().to_string_lossy().chars())
            .map(|c| if c.is_alphanumeric() { c.to_ascii_lowercase() } else { '-' })
            .take(32)
            .collect();
        let hash = Uuid::new_v5(&Uuid::NAMESPACE_URL, identity);
        Self {
            agent: Some(agent),
            name: format!("{kind}:{label}-{:012x}", hash.as_u64_pair().0 >> 16),
        }
    }

    /// Reads a key as a user gives it. A bare one goes to the `given` agent, else to `default`.
    pub fn resolve(
        text: &str,
        given: Option<&AgentId>,
        default: &AgentId,
    ) -> Result<Self, InvalidKey> {
        let text = text.trim();
        if strip_agent_prefix(text).is_none() {
            return match (given, text.parse()) {
                (None, Ok(sentinel)) => Ok(sentinel),
                _ => Self::new(given.unwrap_or(default).clone(), text),
            };
        }
        let key: Self = text.parse()?;
        match (given, &key.agent) {
            (Some(given), Some(owner)) if given != owner => {
                Err(InvalidKey::AgentMismatch { given: given.clone(), owner: owner.clone() })
            }
            _ => Ok(key),
        }
    }

    /// `None` for a sentinel, which belongs to the default agent.
    pub fn agent(&self) -> Option<&AgentId> {
        self.agent.as_ref()
    }

    /// The key of a session that a command starts.
    pub fn spawned(agent: AgentId) -> Self {
        Self { agent: Some(agent), name: format!("{SPAWNED}{}", Uuid::new_v4()) }
    }

    /// A `/task` that is carried out again after a crash finds its own session by this.
    pub fn for_task(agent: AgentId, run: &crate::RunId) -> Self {
        let id = Uuid::new_v5(&Uuid::NAMESPACE_URL, run.as_str().as_bytes());
        Self { agent: Some(agent), name: format!("{TASK}{id}") }
    }

    pub fn is_for_task(&self) -> bool {
        self.name.strip_prefix(TASK).is_some_and(|id| Uuid::try_parse(id).is_ok())
    }

    /// The session of a job's run.
    pub fn for_job(agent: AgentId, run: &crate::RunId) -> Self {
        let id = Uuid::new_v5(&Uuid::NAMESPACE_URL, run.as_str().as_bytes());
        Self { agent: Some(agent), name: format!("{JOB}{id}") }
    }

    pub fn is_for_job(&self) -> bool {
        self.name.strip_prefix(JOB).is_some_and(|id| Uuid::try_parse(id).is_ok())
    }

    /// The key of a session that the config binds. `identity` is all that makes it that session.
    pub fn configured(agent: AgentId, account: &Account, identity: &str) -> Self {
        let hash = Uuid::new_v5(&Uuid::NAMESPACE_URL, identity.as_bytes()).as_u64_pair().0;
        Self { agent: Some(agent), name: format!("{CONFIGURED}{account}:{hash:016x}") }
    }

    pub fn is_spawned(&self) -> bool {
        self.name.starts_with(SPAWNED)
    }

    pub fn is_configured(&self) -> bool {
        self.name.starts_with(CONFIGURED)
    }

    pub fn subagent(agent: AgentId) -> Self {
        Self { agent: Some(agent), name: format!("{SUBAGENT}{}", Uuid::new_v4()) }
    }

    pub fn is_subagent(&self) -> bool {
        self.name.starts_with(SUBAGENT)
    }

    /// The key of a session that a runtime's own command starts.
    pub fn on_runtime(agent: AgentId, runtime: &str) -> Self {
        Self { agent: Some(agent), name: format!("{ON_RUNTIME}{runtime}:{}", Uuid::new_v4()) }
    }

    pub fn is_on_runtime(&self) -> bool {
        let id = self.name.strip_prefix(ON_RUNTIME).and_then(|rest| rest.split_once(':'));
        id.is_some_and(|(_, id)| Uuid::try_parse(id).is_ok())
    }

    /// The name of a session that is started on the web page. A repeat of that start has the same.
    pub fn page_name(first_run: &crate::RunId) -> String {
        format!("web:{}", Uuid::new_v5(&Uuid::NAMESPACE_OID, first_run.as_str().as_bytes()))
    }

    pub fn is_from_page(&self) -> bool {
        self.name.strip_prefix("web:").is_some_and(|id| Uuid::try_parse(id).is_ok())
    }

    /// A new name for an editor's session. The gateway knows whose it is by default.
    pub fn bridged_name() -> String {
        format!("{BRIDGED}{}", Uuid::new_v4())
    }

    pub fn is_bridged(&self) -> bool {
        self.name.starts_with(BRIDGED)
    }

    /// Whether it is a chat's thread or topic.
    pub fn is_thread(&self) -> bool {
        self.name.rsplit(':').nth(1).is_some_and(|word| ["thread", "topic"].contains(&word))
    }

    pub fn is_main(&self) -> bool {
        self.name == "main"
    }

    /// A name for this key that is safe in any file system.
    pub fn digest(&self) -> String {
        Uuid::new_v5(&Uuid::NAMESPACE_URL, self.to_string().as_bytes()).simple().to_string()
    }
}

fn strip_agent_prefix(text: &str) -> Option<&str> {
    let (prefix, rest) = text.split_once(':')?;
    prefix.eq_ignore_ascii_case("agent").then_some(rest)
}

impl FromStr for SessionKey {
    type Err = InvalidKey;

    fn from_str(text: &str) -> Result<Self, InvalidKey> {
        if let Some(sentinel) = SENTINELS.iter().find(|name| name.eq_ignore_ascii_case(text)) {
            return Ok(Self { agent: None, name: (*sentinel).to_owned() });
        }
        let (agent, name) = strip_agent_prefix(text)
            .and_then(|rest| rest.split_once(':'))
            .filter(|(_, name)| !name.is_empty())
            .and_then(|(agent, name)| Some((agent.parse().ok()?, name)))
            .ok_or_else(|| InvalidKey::Malformed(excerpt(text, 80).into_owned()))?;
        Self::new(agent, name)
    }
}

impl TryFrom<String> for SessionKey {
    type Error = InvalidKey;

    fn try_from(text: String) -> Result<Self, InvalidKey> {
        text.parse()
    }
}

impl From<SessionKey> for String {
    fn from(key: SessionKey) -> Self {
        key.to_string()
    }
}

impl fmt::Display for SessionKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.agent {
            Some(agent) => write!(f, "agent:{agent}:{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(text: &str, agent: Option<&str>) -> Result<String, InvalidKey> {
        let agent = agent.map(|id| id.parse().unwrap());
        SessionKey::resolve(text, agent.as_ref(), &AgentId::main()).map(String::from)
    }

    #[test]
    fn keys_are_scoped_by_the_given_agent_then_the_default() {
        for (text, agent, expected) in [
            ("agent:ops:incident-42", None, "agent:ops:incident-42"),
            ("Agent:OPS:a:B", Some("ops"), "agent:ops:a:B"),
            ("incident-42", Some("ops"), "agent:ops:incident-42"),
            ("incident-42", None, "agent:main:incident-42"),
            ("global", None, "global"),
            ("unknown", None, "unknown"),
            ("global", Some("ops"), "agent:ops:global"),
        ] {
            assert_eq!(resolve(text, agent).unwrap(), expected);
        }
    }

    #[test]
    fn another_agents_key_is_refused() {
        assert_eq!(
            resolve("agent:ops:x", Some("main")).unwrap_err().to_string(),
            "Agent id \"main\" does not match session key agent \"ops\"."
        );
    }

    #[test]
    fn malformed_keys_are_refused() {
        for text in ["", " ", "agent:", "agent:ops", "agent:ops:", "agent::x", "a\nb"] {
            assert!(resolve(text, None).is_err(), "{text:?}");
        }
    }

    #[test]
    fn directories_of_one_name_get_their_own_keys() {
        let key = |path| SessionKey::for_directory(AgentId::main(), Path::new(path)).to_string();
        // Stored sessions are found by this key, so it may never change.
        assert_eq!(key("/a/My Repo"), "agent:main:cwd:my-repo-c92837277085");
        assert_ne!(key("/a/My Repo"), key("/b/My Repo"));
    }
}
