//! Who may write where, and who is an owner. Only ids count, never names.

use drover_config::{AccountSettings, Config, DmPolicy, GroupPolicy, Id, Rules};
use drover_domain::chat::{Account, ChatKind, Conversation, Peer, Person};
use drover_store::Pairing;

use drover_domain::Sender;

/// The message for someone whose pairing has been approved.
pub const WELCOME: &str = "You are in. Send a message, or /help.";

/// The rules of one account.
pub struct AccessRules<'a> {
    config: &'a Config,
    account: &'a Account,
    settings: &'a AccountSettings,
    pairings: &'a [Pairing],
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Granted {
        needs_mention: bool,
    },
    MayPair,
    /// With the setting that would let them in.
    Denied(&'static str),
}

/// What the config says of one group: its entries, the most specific first.
#[derive(Default)]
struct Room<'a> {
    rules: Vec<Rules<'a>>,
    is_closed: bool,
    /// By its own id, or that of its guild, rather than by `*`.
    is_named: bool,
}

impl<'a> Room<'a> {
    /// Looks up one level. Returns the entries that apply: its own, then `*`.
    fn enter<T: 'a>(
        &mut self,
        mut entries: impl Iterator<Item = (&'a String, &'a T)> + Clone,
        names: impl Fn(&str) -> bool,
        rules: fn(&'a T) -> Rules<'a>,
    ) -> Vec<&'a T> {
        let own = entries.clone().find(|(key, _)| names(key));
        let found: Vec<_> = own
            .into_iter()
            .chain(entries.find(|(key, _)| *key == "*"))
            .map(|(_, entry)| entry)
            .collect();
        self.is_named |= own.is_some();
        self.is_closed |= found.first().is_some_and(|entry| rules(entry).is_closed);
        self.rules.splice(0..0, found.iter().map(|entry| rules(entry)));
        found
    }
}

/// Whether anyone on the account's platform is an owner.
pub fn has_owner(config: &Config, account: &Account, pairings: &[Pairing]) -> bool {
    AccessRules::of(config, account, pairings).is_some_and(|rules| rules.has_owner())
}

impl<'a> AccessRules<'a> {
    /// `None` for an account that the config no longer has.
    pub fn of(config: &'a Config, account: &'a Account, pairings: &'a [Pairing]) -> Option<Self> {
        Some(Self { config, account, settings: config.accounts.get(account)?, pairings })
    }

    pub fn access(&self, conversation: &Conversation, person: &Person) -> Access {
        if conversation.kind != ChatKind::Direct {
            return self.group_access(conversation, person);
        }
        let is_known = self.lists(self.settings.allow_from(), person)
            || self.paired().any(|it| it.address.account == *self.account && is_paired(it, person));
        match self.settings.dm_policy() {
            DmPolicy::Disabled => Access::Denied("dmPolicy"),
            _ if is_known => Access::Granted { needs_mention: false },
            DmPolicy::Pairing => Access::MayPair,
            DmPolicy::Allowlist | DmPolicy::Open => Access::Denied("allowFrom"),
        }
    }

    fn group_access(&self, conversation: &Conversation, person: &Person) -> Access {
        let settings = self.settings;
        let room = self.room(conversation);
        let policy = room.rules.iter().find_map(|it| it.policy).unwrap_or(settings.group_policy);
        if policy == GroupPolicy::Disabled || settings.group_policy == GroupPolicy::Disabled {
            return Access::Denied("groupPolicy");
        } else if room.is_closed {
            return Access::Denied("the list of groups");
        }
        let everywhere = settings.group_allow_from.as_deref().map(|users| (users, &[][..]));
        let is_in = match room.rules.iter().find_map(|it| it.members).or(everywhere) {
            Some((users, roles)) => {
                self.lists(users, person)
                    || roles.iter().any(|role| person.roles.contains(&role.0))
                    || self.lists_chat(users, conversation)
            }
            None if policy == GroupPolicy::Open => true,
            None if room.rules.is_empty() => return Access::Denied("the list of groups"),
            // Anyone can put a bot in a group of their own, so `*` vouches for nobody.
            None => {
                let vouches = room.is_named
                    && (conversation.space.is_some() || settings.allow_from().is_empty());
                vouches || self.is_owner(person) || self.lists(settings.allow_from(), person)
            }
        };
        let needs_mention = room
            .rules
            .iter()
            .find_map(|it| it.require_mention)
            .or(settings.require_mention)
            .unwrap_or(true);
        if is_in { Access::Granted { needs_mention } } else { Access::Denied("groupAllowFrom") }
    }

    fn room(&self, conversation: &Conversation) -> Room<'a> {
        let peer = |key: &str, id: &str| Peer::read(key, &self.account.channel).is(id);
        let is_chat = |key: &str| conversation.chat_ids().any(|id| peer(key, id));
        let is_thread = |key: &str| {
            conversation.address.thread.as_ref().is_some_and(|id| peer(key, id.as_str()))
        };
        let AccountSettings { groups, guilds, channels, .. } = self.settings;
        let mut room = Room::default();
        let mut outer = room.enter(groups.iter().chain(channels), is_chat, |it| it.rules());
        if let Some(space) = &conversation.space {
            outer.extend(room.enter(guilds.iter(), |key| peer(key, space), |it| it.rules()));
        }
        let Some(entry) = outer.first() else {
            return Room { is_closed: groups.len() + guilds.len() + channels.len() > 0, ..room };
        };
        let listed = room.enter(entry.channels.iter(), is_chat, |it| it.rules());
        let threads =
            entry.topics.iter().chain(entry.channels.iter().filter(|(key, _)| *key != "*"));
        let own = room.enter(threads, is_thread, |it| it.rules());
        room.is_closed |= !entry.channels.is_empty() && listed.is_empty() && own.is_empty();
        room
    }

    pub fn sender(&self, person: &Person) -> Sender {
        let may_command = self.config.commands.allow_from.as_ref().is_none_or(|lists| match lists
            .get(self.account.channel.as_str())
        {
            Some(list) => self.lists(list, person),
            None => lists.get("*").is_some_and(|list| self.lists_in(list, Scope::Shared, person)),
        });
        Sender {
            name: format!("{}:{}", self.account.channel, person.id),
            display_name: person.name.clone(),
            is_owner: self.is_owner(person),
            may_command,
        }
    }

    pub fn is_owner(&self, person: &Person) -> bool {
        self.named_owners().any(|entry| entry.names(person))
            || self.paired_owners().any(|it| is_paired(it, person))
    }

    /// The ids of the owners that the config names on this platform.
    pub fn named_owner_ids(&self) -> impl Iterator<Item = &'a str> {
        self.named_owners().map(|entry| entry.peer.id)
    }

    /// On this platform.
    pub fn has_owner(&self) -> bool {
        self.named_owners().next().is_some() || self.paired_owners().next().is_some()
    }

    fn named_owners(&self) -> impl Iterator<Item = Entry<'a>> {
        let entries = self.entries(&self.config.commands.owner_allow_from, Scope::Shared);
        entries.filter(|entry| entry.peer.id != "*")
    }

    fn paired_owners(&self) -> impl Iterator<Item = &Pairing> {
        self.paired().filter(|it| it.is_owner && it.address.account.channel == self.account.channel)
    }

    fn paired(&self) -> impl Iterator<Item = &Pairing> {
        self.pairings.iter().filter(|it| it.code.is_none())
    }

    fn lists(&self, list: &'a [Id], person: &Person) -> bool {
        self.lists_in(list, Scope::Channel, person)
    }

    /// An entry such as `chat_id:7` stands for all who are in that chat. A bare id is a person's.
    fn lists_chat(&self, list: &[Id], conversation: &Conversation) -> bool {
        let mut peers = list.iter().map(|entry| Peer::read(&entry.0, &self.account.channel));
        peers.any(|peer| peer.id.contains(':') && conversation.names.iter().any(|it| peer.is(it)))
    }

    fn lists_in(&self, list: &'a [Id], scope: Scope, person: &Person) -> bool {
        self.entries(list, scope).any(|entry| entry.peer.id == "*" || entry.names(person))
    }

    /// Those that a list has for this platform, with those of its access groups.
    fn entries(&self, list: &'a [Id], scope: Scope) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        let config = self.config;
        let channel = &self.account.channel;
        let entry = move |id: &'a Id, scope| Entry { peer: Peer::read(&id.0, channel), scope };
        let expanded = list.iter().flat_map(move |id| match id.0.strip_prefix("accessGroup:") {
            None => vec![entry(id, scope)],
            Some(name) => {
                let members = |(key, scope)| {
                    let members = config.access_groups.get(name)?.members.get(key)?;
                    Some(members.iter().map(move |id| entry(id, scope)))
                };
                let keys = [(channel.as_str(), Scope::Channel), ("*", Scope::Shared)];
                keys.into_iter().filter_map(members).flatten().collect()
            }
        });
        expanded.filter(|entry| !entry.peer.id.contains(':'))
    }
}

/// For which channels a list was written.
#[derive(Clone, Copy)]
enum Scope {
    Channel,
    Shared,
}

struct Entry<'a> {
    peer: Peer<'a>,
    scope: Scope,
}

impl Entry<'_> {
    fn names(&self, person: &Person) -> bool {
        person.ids().any(|id| match self.scope {
            Scope::Channel => self.peer.is(id),
            Scope::Shared => self.peer.is_across_channels(id),
        })
    }
}

fn is_paired(pairing: &Pairing, person: &Person) -> bool {
    person.ids().any(|id| id == pairing.sender.as_str())
}
