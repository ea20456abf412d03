//! From a chat as people and models name one to its address.

use drover_config::CHANNELS;
use drover_domain::chat::{Account, Address, Channels, INTERNAL_CHANNEL, Peer, Undeliverable};
use drover_domain::text::{excerpt, list};
use drover_domain::{AccountId, ChannelId, Failure, FailureKind};

/// Names that stand for no outside channel.
const INTERNAL: [&str; 2] = ["last", INTERNAL_CHANNEL];

/// A chat as a caller names it. What is left out comes from the chat that was last used.
#[derive(Debug, Clone, Default)]
pub struct Destination {
    channel: Option<ChannelId>,
    is_internal: bool,
    pub account: Option<String>,
    pub target: Option<String>,
    pub thread: Option<String>,
}

impl Destination {
    /// Refuses a channel that does not exist.
    pub fn on(name: Option<&str>) -> Result<Self, Failure> {
        let name = name.map(|it| it.trim().to_lowercase()).filter(|it| !it.is_empty());
        match name.as_deref() {
            Some(name) if CHANNELS.contains(&name) => {
                Ok(Self { channel: name.parse().ok(), ..Self::default() })
            }
            Some(name) if !INTERNAL.contains(&name) => Err(FailureKind::Input.because(format!(
                "unknown channel: {}. Use one of {}.",
                excerpt(name, 80),
                list(CHANNELS)
            ))),
            name => Ok(Self { is_internal: name == Some(INTERNAL_CHANNEL), ..Self::default() }),
        }
    }

    pub fn resolve(
        &self,
        channels: &Channels,
        last: Option<Address>,
    ) -> Result<Address, Undeliverable> {
        let prefix =
            self.target.as_ref().and_then(|it| Self::on(Some(it.split_once(':')?.0)).ok()?.channel);
        let mut configured = channels.keys().map(|account| &account.channel);
        let only = configured.next().filter(|first| configured.all(|other| other == *first));
        let channel = self
            .channel
            .as_ref()
            .or(prefix.as_ref())
            .or(last.as_ref().map(|it| &it.account.channel))
            .or(only);
        let channel =
            channel.filter(|_| !self.is_internal).ok_or(Undeliverable::NoChannel)?.clone();
        let last = last.filter(|it| it.account.channel == channel);
        let id = match (&self.account, &last) {
            (Some(id), _) => id.parse().map_err(|_| Undeliverable::UnknownChannel)?,
            (None, Some(last)) => last.account.id.clone(),
            (None, None) => {
                let ids = channels.keys().filter(|it| it.channel == channel).map(|it| &it.id);
                ids.min_by_key(|id| **id != AccountId::default()).cloned().unwrap_or_default()
            }
        };
        let account = Account { channel, id };
        let Some(Ok(adapter)) = channels.get(&account) else {
            return Err(Undeliverable::UnknownChannel);
        };
        let Some(target) = &self.target else {
            return last.filter(|it| it.account == account).ok_or(Undeliverable::NoTarget);
        };
        let peer = Peer::read(target, &account.channel);
        let read_id = adapter.traits().read_id;
        let address = || {
            let prefix = if peer.is_person { Address::PERSON } else { "" };
            let chat = format!("{prefix}{}", read_id(peer.id)?).parse().ok()?;
            let thread = match self.thread.as_deref().or(peer.thread) {
                Some(thread) => Some(read_id(thread)?.parse().ok()?),
                None => None,
            };
            Some(account.at(chat, thread))
        };
        address().ok_or(Undeliverable::InvalidTarget)
    }
}
