//! What the config's `bindings` say about a chat: which session is its own, and which entry fits it best.

use drover_config::{Binding, BindingKind, Config, DmScope, GroupScope, Match};
use drover_domain::chat::{Account, ChatKind, Conversation, Peer, Person, Traits};
use drover_domain::{AccountId, Failure, SessionKey, ThreadId};

/// How well a binding fits, the best first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Peer,
    ParentPeer,
    AnyPeer,
    GuildRoles,
    Guild,
    Team,
    Account,
    AnyAccount,
}

/// The key of the conversation's own session.
pub fn home_session(
    config: &Config,
    traits: &Traits,
    conversation: &Conversation,
    sender: &Person,
    is_owner: bool,
) -> Result<SessionKey, Failure> {
    // The main session holds what the owners have said, at the terminal and on the page too.
    let usual_scope = if is_owner { DmScope::Main } else { DmScope::PerChannelPeer };
    let route = best(config, BindingKind::Route, conversation, sender).map(|(_, binding)| binding);
    let scopes = route.map(|it| it.session).unwrap_or_default();
    let Account { channel, id: account } = &conversation.address.account;
    let session = &config.session;
    // A chat that has moved goes on with the session that it had.
    let chat = conversation.former.as_ref().unwrap_or(&conversation.address.chat);
    let mut name = match conversation.kind {
        ChatKind::Direct => session.direct_name(
            scopes.dm_scope.or(session.dm_scope).unwrap_or(usual_scope),
            channel.as_str(),
            account.as_str(),
            sender.id.as_str(),
        ),
        _ if scopes.group_scope.unwrap_or(session.group_scope) == GroupScope::Main => {
            "main".to_owned()
        }
        ChatKind::Group => format!("{channel}:group:{chat}"),
        ChatKind::Channel => format!("{channel}:channel:{chat}"),
    };
    if let Some(thread) = &conversation.address.thread {
        name = format!("{name}:{}:{thread}", traits.thread_word);
    }
    let agent = route.map_or_else(|| config.agents.default_id(), |it| it.agent_id.clone());
    Ok(SessionKey::new(agent, &name.to_lowercase())?)
}

/// Of those that fit equally, the first in the config.
pub fn best<'a>(
    config: &'a Config,
    kind: BindingKind,
    conversation: &Conversation,
    sender: &Person,
) -> Option<(Fit, &'a Binding)> {
    let of_kind = config.bindings.iter().filter(|binding| binding.kind == kind);
    of_kind
        .filter_map(|binding| Some((fit(&binding.covers, conversation, sender)?, binding)))
        .min_by_key(|(fit, _)| *fit)
}

fn fit(wanted: &Match, conversation: &Conversation, sender: &Person) -> Option<Fit> {
    let account = &conversation.address.account;
    let any_account = wanted.account_id.as_deref() == Some("*");
    let named = wanted.account_id.as_deref().map_or(Ok(AccountId::default()), str::parse);
    let in_space = [&wanted.guild_id, &wanted.team_id]
        .into_iter()
        .flatten()
        .all(|id| conversation.space.as_ref() == Some(&id.0));
    let has_role =
        wanted.roles.is_empty() || wanted.roles.iter().any(|role| sender.roles.contains(&role.0));
    if wanted.channel != account.channel
        || !(any_account || named.as_ref() == Ok(&account.id))
        || !in_space
        || !has_role
    {
        return None;
    }
    Some(match &wanted.peer {
        // People cannot be expected to know which rooms count as groups and which as channels.
        Some(peer)
            if peer.kind.is_some_and(|kind| {
                (kind == ChatKind::Direct) != (conversation.kind == ChatKind::Direct)
            }) =>
        {
            return None;
        }
        Some(peer) => peer_fit(Peer::read(&peer.id.0, &account.channel), conversation, sender)?,
        None if wanted.guild_id.is_some() && !wanted.roles.is_empty() => Fit::GuildRoles,
        None if wanted.guild_id.is_some() => Fit::Guild,
        None if wanted.team_id.is_some() => Fit::Team,
        None if any_account => Fit::AnyAccount,
        None => Fit::Account,
    })
}

fn peer_fit(peer: Peer<'_>, conversation: &Conversation, sender: &Person) -> Option<Fit> {
    let is_chat = conversation.chat_ids().any(|id| peer.is(id))
        || (conversation.kind == ChatKind::Direct && sender.ids().any(|id| peer.is(id)));
    match (peer.thread, conversation.address.thread.as_ref().map(ThreadId::as_str)) {
        _ if peer.id == "*" => Some(Fit::AnyPeer),
        // A forum's first topic is the chat itself.
        (Some(wanted), thread) => (is_chat && wanted == thread.unwrap_or("1")).then_some(Fit::Peer),
        (None, None) => is_chat.then_some(Fit::Peer),
        (None, Some(_)) if is_chat => Some(Fit::ParentPeer),
        // In a guild or a team a thread's id is enough. A topic's counts only within its chat.
        (None, Some(thread)) => {
            (conversation.space.is_some() && peer.is(thread)).then_some(Fit::Peer)
        }
    }
}
