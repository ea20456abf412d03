use std::collections::BTreeMap;
use std::path::PathBuf;

use drover_domain::{
    HarnessId, NativeSessionId, PermissionProfile, QueueSettings, RunId, SessionKey,
    SessionSettings, Wanted,
};

/// A lasting change to a session. Its folder, thinking level and verbosity change through the request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Change {
    Spawn {
        label: Option<String>,
        by: String,
        oneshot: bool,
        forgetful: Option<bool>,
        /// A conversation that the harness has already.
        resume: Option<NativeSessionId>,
    },
    /// As `Spawn`, with these settings, on a copy of another session's conversation.
    Fork(Box<SessionSettings>, NativeSessionId),
    /// As `Spawn`, by another session's agent.
    Delegate(Box<Child>),
    /// As `Spawn`, for a task in a worktree or a job's run. Its agent starts only with its first turn.
    Task {
        by: String,
        label: Option<String>,
        /// Its worktree is named after this.
        title: String,
        permissions: PermissionProfile,
    },
    /// As `Spawn`, by a runtime's own command, on a model of that runtime's.
    OnRuntime {
        by: String,
        model: String,
        permissions: Option<PermissionProfile>,
        resume: Option<NativeSessionId>,
    },
    Agent(Box<Handover>),
    /// `None` is the usual one.
    Model(Option<String>),
    Mode(String),

    /// One of the agent's other options, by its own id.
    Other(String, String),
    Thinking,
    Verbose,
    /// With the one that it leaves.
    Folder(Option<PathBuf>),
    Permissions(PermissionProfile),
    Timeout(u64),
    Queue(QueueSettings),
    ResetOptions,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Child {
    pub parent: SessionKey,
    pub label: Option<String>,
    pub model: Option<Wanted>,
    /// Applied where the agent offers it.
    pub thinking: Option<String>,
    pub permissions: PermissionProfile,
    pub timeout_seconds: Option<u64>,
    pub sandbox: bool,
    /// A conversation that the harness has already.
    pub resume: Option<NativeSessionId>,
}

/// A change to another coding agent, with what becomes of the session's options of the same names.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Handover {
    pub harness: HarnessId,
    pub heard: BTreeMap<String, RunId>,
    pub text: Option<String>,
    /// What the session must keep, since the new agent's config is looser.
    pub permissions: Option<PermissionProfile>,
    pub sandbox: bool,
}

impl Change {
    pub(crate) fn creates(&self) -> bool {
        matches!(
            self,
            Self::Spawn { .. }
                | Self::Fork(..)
                | Self::Task { .. }
                | Self::Delegate(_)
                | Self::OnRuntime { .. }
        )
    }

    /// Whether only the agent can say that it is valid. Such a change waits for a running turn.
    pub(crate) fn needs_agent(&self) -> bool {
        !matches!(self, Self::Permissions(_) | Self::Timeout(_) | Self::Queue(_))
    }

    pub(crate) fn apply(&self, settings: &mut SessionSettings) {
        match self.clone() {
            Self::Spawn { label, by, oneshot, forgetful, .. } => {
                settings.forgetful = forgetful;
                settings.label = label;
                settings.spawned_by = Some(by);
                settings.oneshot = oneshot;
                settings.keeps_folder = true;
            }
            Self::Fork(own, _) => *settings = *own,
            Self::Task { by, label, permissions, .. } => {
                settings.label = label;
                settings.spawned_by = Some(by);
                settings.permissions = Some(permissions);
                settings.forgetful = Some(false);
                settings.keeps_folder = true;
            }
            Self::Delegate(child) => {
                let Child { parent, label, model, permissions, timeout_seconds, sandbox, .. } =
                    *child;
                settings.sandbox = sandbox;
                settings.spawned_by = Some(parent.to_string());
                settings.label = label;
                settings.model = model.map(|it| it.value);
                settings.permissions = Some(permissions);
                settings.timeout_seconds = timeout_seconds;
                settings.forgetful = Some(false);
                settings.keeps_folder = true;
            }
            Self::OnRuntime { by, model, permissions, .. } => {
                settings.spawned_by = Some(by);
                settings.model = Some(model);
                settings.permissions = permissions;
                settings.forgetful = Some(false);
                settings.keeps_folder = true;
            }
            Self::Agent(handover) => {
                settings.harness = Some(handover.harness);
                settings.permissions = handover.permissions.or(settings.permissions);
                settings.sandbox |= handover.sandbox;
                settings.model = None;
                settings.mode = None;
                settings.others.clear();
            }
            Self::Model(model) => settings.model = model,
            Self::Mode(mode) => settings.mode = Some(mode),

            Self::Other(id, value) => drop(settings.others.insert(id, value)),
            Self::Thinking | Self::Verbose => {}
            Self::Folder(left) => {
                settings.keeps_folder = true;
                settings.first_folder = settings.first_folder.take().or(left);
            }
            Self::Permissions(profile) => settings.permissions = Some(profile),
            Self::Timeout(seconds) => settings.timeout_seconds = Some(seconds),
            Self::Queue(queue) => settings.queue = queue,
            Self::ResetOptions => {
                settings.model = None;
                settings.mode = None;
                settings.permissions = None;
                settings.timeout_seconds = None;
                settings.first_folder = None;
                settings.keeps_folder = settings.spawned_by.is_some();
                settings.others.clear();
            }
        }
    }
}
