//! The session of a `--to` that names a guest.

use drover_config::DmScope;
use drover_domain::Failure;
use drover_domain::chat::{ChatKind, Conversation, Peer, Person};
use drover_engine::Selector;

use crate::dispatcher::Dispatcher;
use drover_access::{Access, AccessRules};

impl Dispatcher {
    /// Gives the selector the key of that person's own session, if they may write directly and are no
    /// owner. A turn for them would otherwise run in the owners' session, and could tell them of it.
    pub(crate) async fn keep_guest_apart(&self, selector: &mut Selector) -> Result<(), Failure> {
        let snapshot = self.engine().snapshot();
        let is_open = selector.key.is_none()
            && selector.id.is_none()
            && snapshot.config.session.dm_scope.is_none();
        let Some(to) = selector.to.as_ref().filter(|_| is_open) else { return Ok(()) };
        let pairings = self.engine().store().pairings().await?;
        selector.key = snapshot.channels.iter().find_map(|(account, channel)| {
            let id =
                (channel.as_ref().ok()?.traits().read_id)(Peer::read(to, &account.channel).id)?;
            let person = Person::new(id.parse().ok()?, "");
            let rules = AccessRules::of(&snapshot.config, account, &pairings)?;
            let chat = Conversation::new(account.at(id.parse().ok()?, None), ChatKind::Direct);
            let is_guest = matches!(rules.access(&chat, &person), Access::Granted { .. })
                && !rules.is_owner(&person);
            let channel = account.channel.as_str();
            let account = account.id.as_str();
            is_guest.then(|| {
                snapshot.config.session.direct_name(DmScope::PerChannelPeer, channel, account, &id)
            })
        });
        Ok(())
    }
}
