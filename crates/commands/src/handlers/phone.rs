//! `/phone`: a session goes on in an owner's direct chat.

use drover_access::OwnersChat;
use drover_domain::chat::{Anchor, ChatKind, Conversation};
use drover_domain::text::excerpt;
use drover_domain::{Failure, FailureKind, StoredSession};
use drover_engine::Route;
use drover_store::OutgoingMessage;

use super::Text;
use super::placement::{check_binding, check_confinement_of};
use crate::context::Context;
use crate::routing::home_session;
use crate::sessions::{Listed, project_of};

const QUOTED_CHARS: usize = 1500;

pub async fn move_to_chat(context: &Context, target: &str) -> Text {
    let refuse = |message: &str| FailureKind::Input.because(message);
    if context.origin.is_some() {
        return Err(refuse("This is a chat already. /sessions brings a session here."));
    }
    let (engine, services) = (context.engine(), &context.services);
    let (snapshot, store) = (engine.snapshot(), engine.store());
    let route = context.target(target).await?;
    let stored = context.stored(&route).await?;
    let stored = stored.ok_or_else(|| refuse("There is no conversation to move yet."))?;
    let chat = OwnersChat::any(&snapshot, &services.accounts, &store.pairings().await?);
    let OwnersChat { mut address, person, sender } = chat
        .ok_or_else(|| refuse("No chat with an owner is set up. `drover onboard` connects one."))?;
    if services.accounts.all().is_empty() {
        return Err(refuse(
            "Only a gateway takes a chat's messages. Start `drover gateway`, and send this again.",
        ));
    }
    check_binding(&snapshot.config, &address.account)?;
    let channel = &services.outbox.handle(&address.account)?.channel;
    if let Some(id) = address.person() {
        let chat = channel.direct_chat(id).await;
        address = address.account.at(chat.map_err(|it| refuse(&it.message))?, None);
    }
    let conversation = Conversation::new(address.clone(), ChatKind::Direct);
    let home = home_session(&snapshot.config, channel.traits(), &conversation, &person, true)?;
    let agent = home.agent().cloned().unwrap_or_else(|| snapshot.config.agents.default_id());
    check_confinement_of(&snapshot.config, &Route { key: home, agent }, Some(&stored))?;

    let greeting = OutgoingMessage::plain(greeting(context, stored).await?);
    store.bind(Anchor::Chat(address.clone()), &route.key, &sender.name).await?;
    store.post(address.clone(), greeting, false).await?;
    let running = if engine.has_turn(&route.key) {
        " The turn that is running still answers where it began."
    } else {
        ""
    };
    Ok(format!("This session now goes on in your {} chat.{running}", address.account.channel))
}

/// What the chat needs in order to know where the conversation stands.
async fn greeting(context: &Context, stored: StoredSession) -> Result<String, Failure> {
    let store = context.engine().store();
    let reply = store.last_turn(stored.row).await?.map(|it| it.outcome.reply);
    let quote = reply
        .filter(|it| !it.trim().is_empty())
        .map(|it| format!("\n\nIts last reply:\n{}", excerpt(it.trim(), QUOTED_CHARS)));
    let Listed { stored: StoredSession { session, .. }, title, .. } =
        Listed::of(store, stored).await?;
    Ok(format!(
        "“{title}” goes on here, with {} in {}.{}",
        session.harness,
        project_of(&session),
        quote.unwrap_or_default()
    ))
}
