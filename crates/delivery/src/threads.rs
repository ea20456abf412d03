//! A new thread for a spawned session, whether a command or an agent asks for it.

use drover_config::ThreadBindings;
use drover_domain::chat::{Address, Anchor};
use drover_domain::{Failure, FailureKind, SessionKey};
use drover_store::OutgoingMessage;

use crate::OutboxSender;

pub fn check_thread_spawns(settings: &ThreadBindings, channel: &str) -> Result<(), Failure> {
    let message = if settings.enabled == Some(false) {
        format!(
            "Thread bindings are unavailable for {channel}. Set threadBindings.enabled to true."
        )
    } else if settings.spawn_sessions == Some(false) {
        format!(
            "Thread-bound spawns are disabled for {channel}. Set channels.{channel}.threadBindings.spawnSessions to true, or use --bind here."
        )
    } else {
        return Ok(());
    };
    Err(FailureKind::Input.because(message))
}

impl OutboxSender {
    /// Opens a thread in the chat `at`, and binds it to the session for `owner`.
    pub async fn bind_new_thread(
        &self,
        at: &Address,
        title: &str,
        session: &SessionKey,
        owner: &str,
    ) -> Result<Address, Failure> {
        let store = &self.store;
        let handle = self.handle(&at.account)?;
        let word = handle.channel.traits().thread_word;
        let thread = handle.open_thread(at, title).await.map_err(|error| {
            let channel = &at.account.channel;
            FailureKind::Input.because(format!(
                "Thread bindings are unavailable for {channel}. No {word} could be opened, so no \
                 session was kept. {error} Fix that, or spawn without a {word}."
            ))
        })?;
        let address = Address { thread: Some(thread), ..at.clone() };
        store.bind(Anchor::Chat(address.clone()), session, owner).await?;
        if let Some(person) = owner.strip_prefix(&format!("{}:", at.account.channel))
            && let Err(error) = handle.channel.add_to_thread(&address, person).await
        {
            tracing::warn!(%address, %error, "a new thread will not notify the one who asked for it");
        }
        store
            .post(
                address.clone(),
                OutgoingMessage::plain(format!("Messages in this {word} go to “{title}”.")),
                false,
            )
            .await?;
        Ok(address)
    }
}
