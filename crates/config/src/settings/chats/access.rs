//! Who may write in a chat, and who may give commands there.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An id as people write it: in quotes or not.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(from = "WrittenId")]
pub struct Id(pub String);

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected an id: text in quotes, or a whole number")]
enum WrittenId {
    Text(String),
    Number(i64),
}

impl From<WrittenId> for Id {
    fn from(id: WrittenId) -> Self {
        Self(match id {
            WrittenId::Text(text) => text.trim().to_owned(),
            WrittenId::Number(number) => number.to_string(),
        })
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DmPolicy {
    /// A stranger gets a code, with which `drover pairing approve` lets them in.
    #[default]
    Pairing,
    /// Only people who are listed or were paired get in, and a stranger gets no answer.
    Allowlist,
    /// Anyone gets in. This needs `"*"` in `allowFrom`.
    Open,
    Disabled,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum GroupPolicy {
    /// Only the listed groups get in, or the people in `groupAllowFrom`.
    #[default]
    Allowlist,
    Open,
    Disabled,
}

pub type Rooms = IndexMap<String, Room>;

/// The settings of one group, server, channel or topic.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Room<Inner: Default = ()> {
    /// Set this to `false` to ignore every message here.
    enabled: Option<bool>,
    /// Another name for `enabled`.
    allow: Option<bool>,
    /// The `groupPolicy` that holds here, in place of the account's.
    group_policy: Option<GroupPolicy>,
    /// Whether a message here must mention the bot or reply to it. This comes before the account's
    /// `requireMention`.
    require_mention: Option<bool>,
    /// The user ids of the people who may write here.
    allow_from: Option<Vec<Id>>,
    /// Another name for `allowFrom`.
    users: Option<Vec<Id>>,
    /// The ids of the Discord roles whose members may write here.
    roles: Option<Vec<Id>>,
    /// Settings for a group's topics, by topic id. The id `*` stands for any topic.
    pub topics: Inner,
    /// Settings for a Discord server's channels, by channel id or `*`. Once any channel is listed,
    /// the others are closed.
    pub channels: Inner,
}

/// What one room's entry says about access.
#[derive(Debug, Clone, Copy)]
pub struct Rules<'a> {
    pub is_closed: bool,
    pub policy: Option<GroupPolicy>,
    pub require_mention: Option<bool>,
    /// Users, and roles. `None` if it lists neither.
    pub members: Option<(&'a [Id], &'a [Id])>,
}

impl<Inner: Default> Room<Inner> {
    pub fn rules(&self) -> Rules<'_> {
        let users = self.allow_from.as_deref().or(self.users.as_deref());
        let roles = self.roles.as_deref();
        Rules {
            is_closed: [self.enabled, self.allow].contains(&Some(false)),
            policy: self.group_policy,
            require_mention: self.require_mention,
            members: users
                .or(roles)
                .map(|_| (users.unwrap_or_default(), roles.unwrap_or_default())),
        }
    }
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Commands {
    /// The owners, each written as `<channel>:<user id>`. While the list is empty, the first person
    /// who is paired becomes an owner.
    pub owner_allow_from: Vec<Id>,
    /// The user ids of the people who may give commands, by channel or under `*` for every channel.
    /// Once this is set, nobody else may give any.
    pub allow_from: Option<IndexMap<String, Vec<Id>>>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct AccessGroup {
    /// OpenClaw's kind of group. Drover accepts this key and ignores it.
    #[serde(rename = "type")]
    kind: Option<String>,
    /// The members' user ids, by channel or under `*` for every channel.
    pub members: IndexMap<String, Vec<Id>>,
}
