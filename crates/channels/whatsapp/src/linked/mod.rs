//! WhatsApp as a device that is linked to an ordinary account, through `whatsapp-rust`.
//!
//! WhatsApp allows a login one connection, so whoever connects holds a lock. A gateway keeps it
//! while it listens, and then sends for all. With no gateway, a command pays a visit: it connects,
//! sends, acknowledges no message and leaves.

mod connection;
mod content;
mod disconnect;
mod folder;
mod incoming;
mod login;
mod media;
mod network;
mod outgoing;

use std::convert::Infallible;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use drover_domain::chat::{
    Account, Address, Attempt, Channel, ChannelError, Device, Fault, Inbox, Post, RemoteFile,
    Trace, Traits, Upload,
};
use drover_domain::{Failure, MessageId};
use drover_web::Credentials;
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};
use whatsapp_rust::prelude::{MessageBuilderExt, wa};

use self::connection::{Batch, Connection};
use self::disconnect::DisconnectCause;
use self::folder::{Folder, Login, POLL};
use self::incoming::Reader;
use self::network::Network;
use crate::LinkedSettings;

static TRAITS: Traits = Traits {
    dialect: crate::markup::DIALECT,
    text_limit: 4000,
    upload_limit: 50 << 20,
    download_limit: None,
    edit_rate: None,
    shows_buttons: |_, _| false,
    typing_lasts: Some(Duration::from_secs(10)),
    thread_word: "thread",
    threads_inherit: false,
    read_id: crate::ids::read,
};

/// How long a visit outlasts its last send, so that the parts of an answer share a connection.
const LINGER: Duration = Duration::from_secs(1);
/// How long a send waits for a listener that is still connecting.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a listener waits for the lock before it says why it is not connected.
const LOCK_TIMEOUT: Duration = Duration::from_mins(2);

pub struct Linked {
    account: Account,
    folder: Folder,
    network: Network,
    reads_own_chat: bool,
    listener: watch::Sender<Listener>,
    /// The login with which this process last tried to listen.
    tried: Mutex<Option<Login>>,
    visit: tokio::sync::Mutex<Weak<Connection>>,
}

#[derive(Clone)]
enum Listener {
    Absent,
    Starting,
    Up(Weak<Connection>),
    Down(ChannelError),
}

impl Linked {
    pub fn new(settings: LinkedSettings) -> Result<Self, Failure> {
        let LinkedSettings { account, api_root, proxy, folder, reads_own_chat } = settings;
        let credentials =
            Credentials { account, token: String::new(), app_token: None, api_root, proxy };
        Ok(Self {
            folder: Folder::new(folder),
            network: Network::new(&credentials)?,
            account: credentials.account,
            reads_own_chat,
            listener: watch::Sender::new(Listener::Absent),
            tried: Mutex::default(),
            visit: tokio::sync::Mutex::default(),
        })
    }

    fn explain(&self, disconnect: &DisconnectCause) -> ChannelError {
        disconnect.explain(&self.account)
    }

    fn login(&self) -> Result<Login, ChannelError> {
        self.folder.login()?.ok_or_else(|| self.explain(&DisconnectCause::NotLinked))
    }

    fn has_new_login(&self) -> bool {
        self.folder.login().is_ok_and(|login| login != *self.tried.lock())
    }

    async fn receive(&self, inbox: &dyn Inbox) -> Result<Infallible, ChannelError> {
        let lock = timeout(LOCK_TIMEOUT, self.folder.lock_in_turn()).await;
        let login = self.login();
        *self.tried.lock() = login.clone().ok();
        let lock = lock.map_err(|_| self.explain(&DisconnectCause::InUse))??;
        let number = login?.number;
        let (batches, arrivals) = mpsc::channel(1);
        let connection = Connection::open(&self.folder, &self.network, lock, Some(batches)).await?;
        self.listener.send_replace(Listener::Up(Arc::downgrade(&connection)));
        let Err(error) = self.relay(&connection, arrivals, inbox, &number).await;
        connection.close().await;
        Err(error)
    }

    async fn relay(
        &self,
        connection: &Connection,
        mut arrivals: mpsc::Receiver<Batch>,
        inbox: &dyn Inbox,
        number: &str,
    ) -> Result<Infallible, ChannelError> {
        let reader = Reader::new(&self.account, connection.client(), self.reads_own_chat);
        let ready = connection.ready();
        let mut ready = pin!(ready);
        let mut checks = interval(POLL);
        let mut is_caught_up = false;
        checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                Some(Batch { messages, stored }) = arrivals.recv() => {
                    inbox.accept(reader.read(&messages).await).await?;
                    let _ = stored.send(());
                }
                ready = &mut ready, if !is_caught_up => {
                    ready.map_err(|disconnect| self.explain(&disconnect))?;
                    is_caught_up = true;
                    inbox.caught_up(number).await?;
                }
                disconnect = connection.ended() => return Err(self.explain(&disconnect)),
                _ = checks.tick() => if self.folder.is_wanted() {
                    return Err(self.explain(&DisconnectCause::InUse));
                },
            }
        }
    }

    /// The listener's if this process has one, and otherwise that of a visit.
    async fn connection(&self) -> Result<Held, ChannelError> {
        let mut listener = self.listener.subscribe();
        let started = listener.wait_for(|it| !matches!(it, Listener::Starting));
        drop(timeout(CONNECT_TIMEOUT, started).await);
        let listener = listener.borrow().clone();
        let connection = match listener {
            Listener::Starting => return Err(self.explain(&DisconnectCause::InUse)),
            Listener::Down(_) if self.has_new_login() => {
                return Err(self.explain(&DisconnectCause::InUse));
            }
            Listener::Down(error) => return Err(error),
            Listener::Up(theirs) if let Some(theirs) = theirs.upgrade() => theirs,
            Listener::Up(_) | Listener::Absent => self.visit().await?,
        };
        connection.ready().await.map_err(|disconnect| self.explain(&disconnect))?;
        Ok(Held(connection))
    }

    async fn visit(&self) -> Result<Arc<Connection>, ChannelError> {
        let mut visit = self.visit.lock().await;
        if let Some(connection) = visit.upgrade() {
            if !connection.has_ended() {
                return Ok(connection);
            }
            connection.close().await;
        }
        let lock = self.folder.try_lock()?.ok_or_else(|| self.explain(&DisconnectCause::InUse))?;
        self.login()?;
        let connection = Connection::open(&self.folder, &self.network, lock, None).await?;
        *visit = Arc::downgrade(&connection);
        Ok(connection)
    }
}

/// A connection that stays open for a moment after its use.
struct Held(Arc<Connection>);

impl Drop for Held {
    fn drop(&mut self) {
        let connection = Arc::clone(&self.0);
        tokio::spawn(async move {
            sleep(LINGER).await;
            drop(connection);
        });
    }
}

#[async_trait]
impl Channel for Linked {
    fn traits(&self) -> &'static Traits {
        &TRAITS
    }

    fn device(&self) -> Option<&dyn Device> {
        Some(self)
    }

    /// Only a connection could tell whether the login still holds, and that would disturb a listener.
    async fn identify(&self) -> Result<String, ChannelError> {
        Ok(self.login()?.number)
    }

    async fn listen(&self, inbox: &dyn Inbox) -> Result<Infallible, ChannelError> {
        self.listener.send_replace(Listener::Starting);
        let Err(error) = self.receive(inbox).await;
        self.listener.send_replace(Listener::Down(error.clone()));
        Err(error)
    }

    async fn send(
        &self,
        to: &Address,
        post: &Post,
        attempt: &Attempt,
    ) -> Result<MessageId, ChannelError> {
        let to = outgoing::recipient(to)?;
        let held = self.connection().await?;
        outgoing::send(&held.0, to, wa::Message::text(&post.markup), attempt).await
    }

    async fn upload(
        &self,
        to: &Address,
        file: &Upload,
        attempt: &Attempt,
    ) -> Result<(), ChannelError> {
        let to = outgoing::recipient(to)?;
        let held = self.connection().await?;
        let message = media::upload(held.0.client(), file).await?;
        outgoing::send(&held.0, to, message, attempt).await.map(drop)
    }

    /// A repeat has the same id, for which phones are said to drop it. Nobody promises that, so
    /// without a receipt it is marked all the same.
    async fn trace(
        &self,
        _: &Address,
        _: Option<&Post>,
        attempt: &Attempt,
    ) -> Result<Trace, ChannelError> {
        let id = outgoing::id_for(attempt);
        let has_arrived = self.connection().await?.0.has_receipt(&id);
        Ok(id.parse().ok().filter(|_| has_arrived).map_or(Trace::Unknowable, Trace::Arrived))
    }

    async fn typing(&self, at: &Address, _: Option<&MessageId>) -> Result<(), ChannelError> {
        let at = outgoing::recipient(at)?;
        let held = self.connection().await?;
        let shown = held.0.client().chatstate().send_composing(&at).await;
        shown.map_err(|error| Fault::PASSING.because(error.to_string()))
    }

    async fn download(&self, file: &RemoteFile, limit: u64) -> Result<Vec<u8>, ChannelError> {
        media::download(&self.network, file, limit).await
    }
}
