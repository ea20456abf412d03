//! The direct chat in which an owner can be told something.

use drover_delivery::{AccountStatuses, ConnectionState};
use drover_domain::Sender;
use drover_domain::chat::{Account, Address, ChatKind, Conversation, Person};
use drover_engine::ConfigSnapshot;
use drover_store::Pairing;

use crate::rules::{Access, AccessRules};

pub struct OwnersChat {
    /// It may name the person, if the platform has another id for the chat.
    pub address: Address,
    pub person: Person,
    pub sender: Sender,
}

impl OwnersChat {
    /// On an account that is connected, if there is one.
    pub fn any(
        snapshot: &ConfigSnapshot,
        statuses: &AccountStatuses,
        pairings: &[Pairing],
    ) -> Option<Self> {
        let mut accounts: Vec<_> = snapshot.channels.keys().collect();
        accounts.sort_by_key(|it| statuses.state_of(it) != Some(ConnectionState::Connected));
        accounts.into_iter().find_map(|it| Self::on(it, snapshot, pairings))
    }

    pub fn on(account: &Account, snapshot: &ConfigSnapshot, pairings: &[Pairing]) -> Option<Self> {
        let rules = AccessRules::of(&snapshot.config, account, pairings)?;
        let read_id = snapshot.channels.get(account)?.as_ref().ok()?.traits().read_id;
        let person = |id: &str| Some(Person::new(id.parse().ok()?, ""));
        let paired = (pairings.iter())
            .filter(|it| it.code.is_none() && it.address.account == *account)
            .filter_map(|it| Some((it.address.clone(), person(it.sender.as_str())?)));
        let named = rules.named_owner_ids().filter_map(read_id).filter_map(|id| {
            Some((account.at(format!("{}{id}", Address::PERSON).parse().ok()?, None), person(&id)?))
        });
        // An owner who may write to this account is the likeliest to read it.
        let owners = paired.chain(named).filter(|(_, person)| rules.is_owner(person));
        let is_shut_out = |(chat, person): &(Address, Person)| {
            let chat = Conversation::new(chat.clone(), ChatKind::Direct);
            !matches!(rules.access(&chat, person), Access::Granted { .. })
        };
        let (address, person) = owners.min_by_key(is_shut_out)?;
        Some(Self { address, sender: rules.sender(&person), person })
    }
}
