//! Tells devices of each open request and each unread turn, unless their person is looking at it.
//!
//! Both are stored, and so is what each device has been told. What is owed is the difference, so a crash or
//! an outage loses nothing. A repeat does no harm, since it takes the place of the first.

mod content;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use drover_access::OwnersChat;
use drover_delivery::{backoff, with_jitter};
use drover_domain::{ApprovalId, DeviceName, Failure};
use drover_engine::NotOpen;
use drover_push::{Identity, Message, SendError, Subscription};
use drover_store::{NotificationSubject, OutgoingMessage, Subscriber};
use futures_util::future::join_all;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use self::content::{Content, Notification};
use crate::state::State;

/// For what gives no sign: attention that has lapsed, and turns that another process has run.
const CHECK: Duration = Duration::from_secs(10);
/// Push services want an address for the sender, and a gateway that is only local has none.
const NO_CONTACT: &str = "mailto:drover@example.com";

#[derive(Default)]
pub struct Notifier {
    changed: Notify,
    subscribed: Notify,
}

impl Notifier {
    pub fn wake(&self) {
        self.changed.notify_one();
    }

    pub fn subscribed(&self) {
        self.subscribed.notify_one();
    }
}

/// A device whose push service has failed.
#[derive(Clone, Copy)]
struct Setback {
    failures: u32,
    retry_at: Instant,
}

pub async fn keep(state: Arc<State>) {
    let mut run_ends = state.engine.run_ends();
    let (mut setbacks, mut identity) = (HashMap::new(), None);
    loop {
        let sent = send_all(&state, &mut setbacks, &mut identity).await;
        let has_subscribers = sent.unwrap_or_else(|failure| {
            tracing::warn!("notifications are held up: {failure}");
            true
        });
        let retries = setbacks.values().map(|it| it.retry_at).filter(|it| *it > Instant::now());
        let next = retries.fold(Instant::now() + CHECK, Instant::min);
        tokio::select! {
            () = state.notifier.subscribed.notified() => {}
            () = state.notifier.changed.notified(), if has_subscribers => {}
            Ok(()) = run_ends.changed(), if has_subscribers => {}
            () = sleep_until(next), if has_subscribers => {}
        }
    }
}

/// Returns whether any device takes notifications.
async fn send_all(
    state: &State,
    setbacks: &mut HashMap<DeviceName, Setback>,
    identity: &mut Option<Identity>,
) -> Result<bool, Failure> {
    let mut subscribers = state.engine.store().subscribers().await?;
    setbacks.retain(|device, _| subscribers.iter().any(|it| it.device == *device));
    if subscribers.is_empty() {
        return Ok(false);
    }
    subscribers
        .retain(|it| setbacks.get(&it.device).is_none_or(|it| it.retry_at <= Instant::now()));
    // The one in use remembers its signatures, so it is replaced only with its key.
    let stored = state.tokens.push_identity()?;
    identity.take_if(|it| it.public_key() != stored.public_key());
    let (identity, current) =
        (&*identity.get_or_insert(stored), content::current(&state.engine).await?);
    let sends = subscribers.iter().map(|it| send_owed(state, identity, it, &current));
    for (Subscriber { device, .. }, result) in subscribers.iter().zip(join_all(sends).await) {
        let earlier = setbacks.remove(device);
        match result? {
            Some(SendError::Passing { cause, retry_after }) => {
                tracing::warn!(%device, cause, "a notification will be tried again");
                let failures = earlier.map_or(1, |it| it.failures + 1);
                let retry_at = Instant::now() + with_jitter(backoff(failures, retry_after));
                setbacks.insert(device.clone(), Setback { failures, retry_at });
            }
            Some(ended) => {
                tell_of_end(state, device).await?;
                state.engine.store().set_subscription(device, None).await?;
                tracing::warn!(%device, "no more notifications are sent, as {ended}");
            }
            None => {}
        }
    }
    Ok(true)
}

/// The owner would otherwise wait for news that cannot come. A device that is logged out is missed by nobody.
async fn tell_of_end(state: &State, device: &DeviceName) -> Result<(), Failure> {
    let (store, accounts) = (state.engine.store(), &state.dispatcher.services().accounts);
    if state.with_keyring(|keyring| keyring.of_device(device).is_some())
        && let Some(chat) =
            OwnersChat::any(&state.engine.snapshot(), accounts, &store.pairings().await?)
    {
        let text = format!(
            "The device {device} gets no more notifications, as its browser's subscription has ended. \
             Open Drover's page on it to renew that."
        );
        store.post(chat.address, OutgoingMessage::plain(&text), false).await?;
    }
    Ok(())
}

/// Returns the error at which it has stopped, if any.
async fn send_owed(
    state: &State,
    identity: &Identity,
    subscriber: &Subscriber,
    current: &[Notification],
) -> Result<Option<SendError>, Failure> {
    let Subscriber { device, subscription, since, told } = subscriber;
    let store = state.engine.store();
    let subscription = serde_json::from_str::<Subscription>(subscription).ok();
    let (grant, are_keys_readable) =
        state.with_keyring(|keyring| (keyring.of_device(device).cloned(), !keyring.is_empty()));
    let Some((grant, subscription)) = grant.zip(subscription) else {
        return Ok(are_keys_readable.then(|| SendError::Ended("it is logged out".to_owned())));
    };
    let mut owed = Vec::new();
    for subject in told.iter().filter(|it| current.iter().all(|own| own.subject != **it)) {
        if let NotificationSubject::Request(id) = subject
            && is_over(state, id).await?
        {
            owed.push((subject, Content::cleared(id)));
        }
    }
    for Notification { subject, scope, ended_at, content } in current {
        let is_seen = content.session_key.as_ref().is_some_and(|key| {
            state.clients.any_listener(|it| it.grant.has_token_of(&grant) && it.is_looking_at(key))
        });
        let is_news = !told.contains(subject) && ended_at.is_none_or(|it| it >= *since);
        if is_news && !is_seen && grant.allows(*scope) {
            owed.push((subject, content.clone()));
        }
    }
    let contact = state.reach.proxied_origins().pop().unwrap_or_else(|| NO_CONTACT.to_owned());
    for (subject, content) in owed {
        let json = serde_json::to_vec(&content).unwrap_or_default();
        let message = Message { content: &json, is_urgent: !content.is_cleared };
        match drover_push::send(identity, &contact, &subscription, &message).await {
            Ok(()) => {}
            Err(SendError::Refused(cause)) => {
                tracing::warn!(%device, cause, "a notification was refused");
            }
            Err(error) => return Ok(Some(error)),
        }
        if content.is_cleared {
            store.forget_notified(device, subject).await?;
        } else {
            store.mark_notified(device, subject, content::horizon()).await?;
        }
    }
    Ok(None)
}

/// After a restart, a request is stored for a moment before it is open again.
async fn is_over(state: &State, id: &ApprovalId) -> Result<bool, Failure> {
    let decisions = state.engine.decisions();
    Ok(match [decisions.approvals.request(id).err(), decisions.questions.request(id).err()] {
        [Some(NotOpen::Settled), _] | [_, Some(NotOpen::Settled)] => true,
        [Some(NotOpen::Unknown), Some(NotOpen::Unknown)] => {
            !state.engine.store().has_request(id).await?
        }
        _ => false,
    })
}
