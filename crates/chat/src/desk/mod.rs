//! The gateway's side of all chats.
//!
//! `links` keeps each account connected. What arrives is screened and stored by `intake`, and taken
//! from the store by `messages`, one chat at a time, though `stops` go first. `approvals` and
//! `questions` put what waits for a person into its chat, `presses` acts on the buttons, and
//! `numbers` stands in for those where there are none.

mod approvals;
mod attachments;
mod intake;
mod links;
mod messages;
mod numbers;
mod outages;
mod presses;
mod questions;
mod stops;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use drover_delivery::run_lanes;
use drover_domain::chat::Address;
use drover_domain::{ApprovalId, Failure, RunId, SessionKey};
use drover_engine::{Engine, Posting};
use drover_store::Store;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

pub use self::links::{LinkState, LinkStatus, Links};
use self::numbers::Numbers;
use self::questions::Asking;
use crate::Chat;

/// How long chats get, once the engine has stopped, to hear how their turns ended.
const FAREWELL: Duration = Duration::from_secs(3);
const HOUSEKEEPING: Duration = Duration::from_hours(24);

pub struct Desk {
    chat: Chat,
    /// Takes up any change to the config, so that no message is judged by an old one.
    refresh: Box<dyn Fn() + Send + Sync>,
    links: Links,
    asking: Mutex<Vec<Asking>>,
    numbers: Mutex<Numbers>,
    /// Changes when a command that stops turns has been stored, in any chat.
    stops: watch::Sender<()>,
    /// When each flooding sender was last told so.
    warned: Mutex<HashMap<String, tokio::time::Instant>>,
}

impl Desk {
    pub fn new(chat: Chat, refresh: impl Fn() + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self {
            links: Arc::clone(&chat.links),
            chat,
            refresh: Box::new(refresh),
            asking: Mutex::default(),
            numbers: Mutex::default(),
            stops: watch::Sender::default(),
            warned: Mutex::default(),
        })
    }

    /// Serves chats until the returned future is polled. That is for when the engine has stopped, and
    /// ends once the last words are out.
    pub async fn open(self: &Arc<Self>) -> Result<impl Future<Output = ()> + use<>, Failure> {
        let courier = self.chat.courier.clone();
        courier.clear_placards().await?;
        let (desk, outbox) = (Arc::clone(self), courier.clone());
        let outbox = AbortOnDropHandle::new(tokio::spawn(async move { outbox.serve().await }));
        let requests = self.post_requests();
        let inbox = AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::join!(
                desk.keep_links(),
                desk.take_messages(),
                desk.keep_house(),
                desk.engine().keep_retention(),
                requests
            )
        }));
        Ok(async move {
            drop(inbox);
            let _ = tokio::time::timeout(FAREWELL, courier.settled()).await;
            drop(outbox);
        })
    }

    pub fn links(&self) -> Vec<LinkStatus> {
        self.links.lock().values().cloned().collect()
    }

    fn engine(&self) -> &Engine {
        &self.chat.engine
    }

    fn store(&self) -> &Store {
        self.chat.engine.store()
    }

    async fn take_messages(self: &Arc<Self>) {
        // What arrives during a stop stays in the inbox, for the next gateway.
        let waiting = || async {
            if self.engine().is_draining() {
                Ok(Vec::new())
            } else {
                self.store().waiting_chats().await
            }
        };
        run_lanes(|| self.store().inbox_grows(), waiting, |chat| Arc::clone(self).drain(chat))
            .await;
    }

    /// It listens from this call on, whether or not the future has been polled.
    fn post_requests(self: &Arc<Self>) -> impl Future<Output = ()> + use<> {
        let (desk, decisions) = (Arc::clone(self), self.engine().decisions());
        let (mut approvals, mut questions) =
            (decisions.approvals.news(), decisions.questions.news());
        // A turn that was resumed at the start may have asked already.
        let earlier = decisions.approvals.pending();
        async move {
            let courier = &desk.chat.courier;
            for request in &earlier {
                courier.spawn(Arc::clone(&desk).ask_approval(Arc::clone(request)));
            }
            loop {
                tokio::select! {
                    news = approvals.recv() => if let Ok(Posting { id, request, answer: None }) = news && earlier.iter().all(|it| it.id != id) {
                        courier.spawn(Arc::clone(&desk).ask_approval(request));
                    },
                    news = questions.recv() => if let Ok(Posting { request, answer: None, .. }) = news {
                        courier.spawn(Arc::clone(&desk).ask_questions(request));
                    },
                }
            }
        }
    }

    async fn keep_house(&self) {
        loop {
            if let Err(error) = self.store().forget_old_messages().await {
                tracing::warn!(%error, "old messages were not cleared away");
            }
            let media = self.engine().setup().paths.media();
            let _ = tokio::task::spawn_blocking(move || crate::files::remove_old(&media)).await;
            tokio::time::sleep(HOUSEKEEPING).await;
        }
    }
}

/// The chat in which to ask: the one that the run came from, or for a request of no run, that of its
/// session.
pub async fn chat_for(
    engine: &Engine,
    run: Option<&RunId>,
    session: Option<&SessionKey>,
) -> Option<Address> {
    match run {
        Some(run) => audience_of(engine, run),
        None => engine.store().chat_of(session?).await.ok()?,
    }
}

/// The chat that waits for a run.
fn audience_of(engine: &Engine, run: &RunId) -> Option<Address> {
    Some(engine.request_of(run)?.audience()?.0.clone())
}

/// Enough of an id to type on a phone.
pub fn short_id(id: &ApprovalId) -> String {
    id.as_str().trim_start_matches("plugin:").chars().take(8).collect()
}
