use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::excerpt;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{value:?} is not a valid {what}: use {rule}")]
pub struct InvalidId {
    what: &'static str,
    value: String,
    rule: &'static str,
}

struct Syntax {
    rule: &'static str,
    normalize: fn(&str) -> Option<String>,
}

/// Names become folder names and parts of session keys. Case is ignored.
const NAME: Syntax = Syntax {
    rule: "up to 64 letters, digits, `-` or `_`, starting with a letter or digit",
    normalize: |text| {
        let valid = text.len() <= 64
            && text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
        valid.then(|| text.to_ascii_lowercase())
    },
};

const TOKEN: Syntax = Syntax {
    rule: "1 to 256 bytes of text without control characters",
    normalize: |text| {
        let valid = !text.is_empty() && text.len() <= 256 && !text.contains(char::is_control);
        valid.then(|| text.to_owned())
    },
};

macro_rules! id {
    ($(#[$doc:meta])* $name:ident, $what:literal, $syntax:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = InvalidId;

            fn from_str(text: &str) -> Result<Self, InvalidId> {
                ($syntax.normalize)(text.trim()).map(Self).ok_or_else(|| InvalidId {
                    what: $what,
                    value: excerpt(text, 80).into_owned(),
                    rule: $syntax.rule,
                })
            }
        }

        impl TryFrom<String> for $name {
            type Error = InvalidId;

            fn try_from(text: String) -> Result<Self, InvalidId> {
                text.parse()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

id!(
    /// Who owns a session: a configured agent, or a harness used as one.
    AgentId, "agent id", NAME
);
id!(
    /// What runs a turn.
    HarnessId, "harness id", NAME
);
id!(
    /// One conversation. Starting afresh keeps the session key and changes this.
    SessionId, "session id", TOKEN
);
id!(
    /// The id under which a harness itself keeps a conversation.
    NativeSessionId, "session id", TOKEN
);
id!(
    /// One turn, and its idempotency key.
    RunId, "run id", TOKEN
);
id!(
    /// One request that waits for a person.
    ApprovalId, "approval id", TOKEN
);

id!(
    /// Work that one session has handed to another.
    TaskId, "task id", NAME
);

id!(
    /// A job with a schedule. Unlike its name, this never changes.
    JobId, "job id", NAME
);

impl JobId {
    pub fn random() -> Self {
        Self(TaskId::random().0)
    }

    /// Being always the same, the run of a slot can be admitted only once.
    pub fn run_at(&self, slot: jiff::Timestamp) -> RunId {
        RunId::derived_from(&format!("job:{self}:{}", slot.as_millisecond()))
    }
}

impl TaskId {
    /// Short enough to type on a phone.
    pub fn random() -> Self {
        Self(format!("{:012x}", uuid::Uuid::new_v4().as_u64_pair().0 >> 16))
    }

    /// The run that tells its parent. Being always the same, it can be admitted only once.
    pub fn wake_run(&self) -> RunId {
        RunId(format!("task-{self}-ended"))
    }
}

id!(
    /// Who holds a token of the gateway.
    TokenName, "token name", NAME
);

id!(
    /// A browser that is logged in to the gateway.
    DeviceName, "device name", NAME
);

id!(
    /// A chat platform.
    ChannelId, "channel", NAME
);
id!(
    /// One of the bots that the config has on a platform.
    AccountId, "account id", NAME
);
id!(
    /// A platform's id for a direct chat, a group or a room.
    ChatId, "chat id", TOKEN
);
id!(
    /// A platform's id for a thread or topic.
    ThreadId, "thread id", TOKEN
);
id!(
    /// A platform's id for a message.
    MessageId, "message id", TOKEN
);
id!(
    /// A platform's id for a user. Unlike a name, it cannot be taken by someone else.
    PersonId, "user id", TOKEN
);

impl Default for AccountId {
    fn default() -> Self {
        Self("default".to_owned())
    }
}

impl AgentId {
    /// The agent that exists without any config.
    pub fn main() -> Self {
        Self("main".to_owned())
    }
}

impl From<&AgentId> for HarnessId {
    fn from(agent: &AgentId) -> Self {
        Self(agent.0.clone())
    }
}

impl From<&SessionId> for RunId {
    fn from(session: &SessionId) -> Self {
        Self(session.0.clone())
    }
}

impl SessionId {
    /// How much of a random id is enough to name its session in a command.
    pub const SHORT_CHARS: usize = 8;

    /// Its start, if it is a random one.
    pub fn short(&self) -> Option<&str> {
        uuid::Uuid::try_parse(&self.0).ok().and(self.0.get(..Self::SHORT_CHARS))
    }
    /// For a run that takes the place of one which a gateway never finished.
    pub fn for_fallback() -> Self {
        Self(format!("gateway-fallback-{}", uuid::Uuid::new_v4()))
    }

    pub fn random() -> Self {
        Self(uuid::Uuid::new_v4().to_string())
    }
}

impl NativeSessionId {
    pub fn random() -> Self {
        Self(uuid::Uuid::new_v4().to_string())
    }
}

impl RunId {
    /// The same for the same `origin`, so that what is delivered twice runs once.
    pub fn derived_from(origin: &str) -> Self {
        Self(uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_URL, origin.as_bytes()).to_string())
    }

    pub fn random() -> Self {
        Self(uuid::Uuid::new_v4().to_string())
    }
}

impl ApprovalId {
    /// The same for the same `origin`, so that a request which is made again is still one.
    pub fn derived_from(origin: &str) -> Self {
        Self(format!("plugin:{}", RunId::derived_from(origin)))
    }

    pub fn random_for_question() -> Self {
        Self(uuid::Uuid::new_v4().to_string())
    }

    pub fn random() -> Self {
        Self(format!("plugin:{}", uuid::Uuid::new_v4()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_ignore_case_and_surrounding_space() {
        assert_eq!(" Ops-2 ".parse::<AgentId>().unwrap().as_str(), "ops-2");
    }

    #[test]
    fn a_name_cannot_leave_its_folder_or_split_a_key() {
        for text in ["", "..", "a/b", "a:b", "-x", "é", &"a".repeat(65)] {
            assert!(text.parse::<AgentId>().is_err(), "{text:?}");
        }
    }

    #[test]
    fn tokens_keep_their_case_and_refuse_control_characters() {
        assert_eq!("Run 1".parse::<RunId>().unwrap().as_str(), "Run 1");
        assert!("a\nb".parse::<RunId>().is_err());
    }
}
