use drover_domain::{PermissionProfile, QueueSettings, SessionSettings};

/// A lasting change to a session. Its folder and thinking level change through the request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Change {
    Spawn {
        label: Option<String>,
        by: String,
        oneshot: bool,
        forgetful: Option<bool>,
    },
    Model(String),
    Mode(String),
    /// One of the agent's other options, by its own id.
    Other(String, String),
    Thinking,
    Folder,
    Permissions(PermissionProfile),
    Timeout(u64),
    Queue(QueueSettings),
    ResetOptions,
}

impl Change {
    /// Whether only the agent can say that it is valid. Such a change waits for a running turn.
    pub(crate) fn needs_agent(&self) -> bool {
        !matches!(self, Self::Permissions(_) | Self::Timeout(_) | Self::Queue(_))
    }

    pub(crate) fn apply(&self, settings: &mut SessionSettings) {
        match self.clone() {
            Self::Spawn { label, by, oneshot, forgetful } => {
                settings.forgetful = forgetful;
                (settings.label, settings.spawned_by) = (label, Some(by));
                (settings.oneshot, settings.keeps_folder) = (oneshot, true);
            }
            Self::Model(model) => settings.model = Some(model),
            Self::Mode(mode) => settings.mode = Some(mode),
            Self::Other(id, value) => drop(settings.others.insert(id, value)),
            Self::Thinking => {}
            Self::Folder => settings.keeps_folder = true,
            Self::Permissions(profile) => settings.permissions = Some(profile),
            Self::Timeout(seconds) => settings.timeout_seconds = Some(seconds),
            Self::Queue(queue) => settings.queue = queue,
            Self::ResetOptions => {
                (settings.model, settings.mode) = (None, None);
                (settings.permissions, settings.timeout_seconds) = (None, None);
                settings.others.clear();
            }
        }
    }
}
