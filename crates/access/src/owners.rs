//! The direct chat in which an owner can be told something.

use std::time::Duration;

use drover_delivery::{AccountStatuses, ConnectionState};
use drover_domain::chat::{Account, Address, Asker, ChatKind, Conversation, Person, ReplyTo};
use drover_domain::{Failure, Sender};
use drover_engine::{ConfigSnapshot, Engine};
use drover_store::Pairing;

use crate::rules::{Access, AccessRules};

const LOOKUP_DEADLINE: Duration = Duration::from_secs(10);

pub struct OwnersChat {
    /// It may name the person, if the platform has another id for the chat.
    pub address: Address,
    pub person: Person,
    pub sender: Sender,
}

impl OwnersChat {
    /// For a run that nobody has sent from a chat. A reply to its messages finds it only if they were
    /// sent to the chat's own id, so the platform is asked for that.
    pub async fn for_replies(
        engine: &Engine,
        statuses: &AccountStatuses,
    ) -> Result<Option<ReplyTo>, Failure> {
        let (snapshot, pairings) = (engine.snapshot(), engine.store().pairings().await?);
        let Some(Self { mut address, person, .. }) = Self::any(&snapshot, statuses, &pairings)
        else {
            return Ok(None);
        };
        if let (Some(id), Some(Ok(channel))) =
            (address.person(), snapshot.channels.get(&address.account))
            && let Ok(Ok(chat)) =
                tokio::time::timeout(LOOKUP_DEADLINE, channel.direct_chat(id)).await
        {
            address.chat = chat;
        }
        let asker = Asker { id: person.id, kind: ChatKind::Direct, has_owner: true };
        Ok(Some(ReplyTo { address, asker: Some(asker) }))
    }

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
