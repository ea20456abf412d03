//! One connection of the library's client, from its start to its end. Its caller reconnects.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use async_trait::async_trait;
use drover_domain::chat::{ChannelError, Fault};
use drover_process::Lease;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use whatsapp_rust::anyhow::{self, Context};
use whatsapp_rust::prelude::{MessageInfo, wa};
use whatsapp_rust::types::events::{
    DecryptFailMode, Event, EventHandler, InboundMessage, UndecryptableMessage,
};
use whatsapp_rust::types::presence::ReceiptType;
use whatsapp_rust::wacore::store::DevicePropsOverride;
use whatsapp_rust::{CacheConfig, Client, InboundDurabilityHook, NodeFilter, TokioRuntime};

use super::disconnect::DisconnectCause;
use super::folder::Folder;
use super::network::Network;
use super::outgoing;

/// For the handshake and the backlog. The library itself gives the backlog a minute.
const READY_DEADLINE: Duration = Duration::from_secs(90);
const SAVE_INTERVAL: Duration = Duration::from_secs(30);
/// A phone that cannot decrypt a message asks for it again, which may be after days offline.
const SENT_KEPT: Duration = Duration::from_hours(7 * 24);
/// In the phone's list of linked devices.
const DEVICE_NAME: &str = "Drover";
const MAX_RECEIPTS: usize = 256;

/// Messages that WhatsApp will deliver again unless `stored` is answered.
pub struct Batch {
    pub messages: Vec<Arrival>,
    pub stored: oneshot::Sender<()>,
}

pub struct Arrival {
    /// `None` if this device will never be able to read it.
    pub content: Option<Arc<wa::Message>>,
    pub info: Arc<MessageInfo>,
}

/// What the library has told of a connection so far.
#[derive(Default)]
pub struct Progress {
    /// For a phone to scan.
    pub code: Option<String>,
    pub is_paired: bool,
    /// The backlog has been delivered.
    pub is_ready: bool,
    /// A new device has all that it needs from the phone.
    pub is_settled: bool,
    pub disconnect: Option<DisconnectCause>,
    /// The latest of our messages that have reached a phone.
    receipts: VecDeque<String>,
}

/// Closes in the background when it is dropped, and keeps the lock until then.
pub struct Connection {
    client: Arc<Client>,
    progress: watch::Receiver<Progress>,
    stop: CancellationToken,
    closed: CancellationToken,
}

impl Connection {
    /// With nowhere to put `batches`, it leaves all messages with WhatsApp.
    pub async fn open(
        folder: &Folder,
        network: &Network,
        lock: Arc<Lease>,
        batches: Option<mpsc::Sender<Batch>>,
    ) -> Result<Arc<Self>, ChannelError> {
        let (progress, watched) = watch::channel(Progress::default());
        let observer = Arc::new(Observer { progress, batches });
        let reporter = Arc::clone(&observer);
        let dialer = network
            .dialer(folder, move |error| reporter.end(DisconnectCause::Dropped(error.message)));
        let caches =
            CacheConfig { sent_message_ttl_secs: SENT_KEPT.as_secs(), ..CacheConfig::default() };
        let client = Client::builder()
            .with_cache_config(caches)
            .with_runtime(TokioRuntime)
            .with_persistence_manager(folder.open_keys().await?)
            .with_background_saver_interval(SAVE_INTERVAL)
            .with_transport_factory(dialer)
            .with_http_client(network.clone())
            .with_inbound_durability_hook_arc(observer.clone())
            .with_skip_history_sync(true)
            .build()
            .await
            .map_err(|error| Fault::PASSING.because(format!("WhatsApp cannot start: {error}.")))?
            .into_client();
        if client.pn().is_none() {
            client.set_device_props(DevicePropsOverride::new().with_os(DEVICE_NAME)).await;
        }
        client.enable_auto_reconnect.store(false, Ordering::Relaxed);
        let stop = CancellationToken::new();
        let closed = CancellationToken::new();
        let run = run(client.clone(), observer, stop.clone());
        let at_end = closed.clone().drop_guard();
        tokio::spawn(async move {
            run.await;
            drop((lock, at_end));
        });
        Ok(Arc::new(Self { client, progress: watched, stop, closed }))
    }

    pub fn client(&self) -> &Arc<Client> {
        &self.client
    }

    /// Waits for something that `find` finds, and fails if the connection has ended without it.
    pub async fn until<T>(
        &self,
        find: impl Fn(&Progress) -> Option<T>,
    ) -> Result<T, DisconnectCause> {
        let mut progress = self.progress.clone();
        let _ = progress.wait_for(|it| find(it).is_some() || it.disconnect.is_some()).await;
        let progress = progress.borrow();
        find(&progress).ok_or_else(|| {
            progress.disconnect.clone().unwrap_or(DisconnectCause::dropped("it was closed"))
        })
    }

    /// Waits until it can send, and all that was missed has been delivered.
    pub async fn ready(&self) -> Result<(), DisconnectCause> {
        let state = |it: &Progress| match it {
            Progress { disconnect: Some(_), .. } => None,
            // WhatsApp offers a code when the keys are not those of a linked device.
            Progress { code: Some(_), .. } => Some(Err(DisconnectCause::LoggedOut)),
            _ => it.is_ready.then_some(Ok(())),
        };
        let ready = timeout(READY_DEADLINE, self.until(state)).await;
        ready.map_err(|_| DisconnectCause::dropped("it did not get ready in time"))??
    }

    pub async fn ended(&self) -> DisconnectCause {
        let Err(disconnect) = self.until(|_| None::<std::convert::Infallible>).await;
        disconnect
    }

    pub fn has_ended(&self) -> bool {
        self.progress.borrow().disconnect.is_some()
    }

    pub fn has_receipt(&self, id: &str) -> bool {
        self.progress.borrow().receipts.iter().any(|it| it == id)
    }

    /// Returns once the keys are saved.
    pub async fn close(&self) {
        self.stop.cancel();
        self.closed.cancelled().await;
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

async fn run(client: Arc<Client>, observer: Arc<Observer>, stop: CancellationToken) {
    let _subscription = client.subscribe_handler(observer.clone());
    let mut progress = observer.progress.subscribe();
    // The library has no event for this.
    let throttled = client.wait_for_node(NodeFilter::tag("stream:error").attr("code", "429"));
    let back_off = async {
        if throttled.await.is_ok() {
            observer.progress.send_modify(|it| it.disconnect = Some(DisconnectCause::Throttled));
        }
        std::future::pending::<()>().await;
    };
    let serve = async {
        client.run().await;
        // The library tells no cause for these.
        let was_ready = observer.progress.borrow().is_ready;
        observer.end(DisconnectCause::dropped(if was_ready {
            "the server ended it"
        } else {
            "the handshake failed, or the version of WhatsApp Web could not be read"
        }));
        std::future::pending::<()>().await;
    };
    let stay_unseen = async {
        drop(observer.progress.subscribe().wait_for(|it| it.is_settled).await);
        // The library has just said that we are online, which silences the phone's notifications.
        let _ = client.presence().set_unavailable().await;
        std::future::pending::<()>().await;
    };
    let close = async {
        drop(stop.run_until_cancelled(progress.wait_for(|it| it.disconnect.is_some())).await);
        observer.end(DisconnectCause::dropped("it was closed"));
        client.disconnect().await;
    };
    tokio::select! {
        biased;
        () = back_off => {}
        () = serve => {}
        () = stay_unseen => {}
        () = close => {}
    }
}

struct Observer {
    progress: watch::Sender<Progress>,
    batches: Option<mpsc::Sender<Batch>>,
}

impl Observer {
    /// The first cause is the true one.
    fn end(&self, disconnect: DisconnectCause) {
        self.progress.send_modify(|it| it.disconnect = it.disconnect.take().or(Some(disconnect)));
    }
}

async fn hand_over(batches: Option<mpsc::Sender<Batch>>, messages: Vec<Arrival>) -> Option<()> {
    let (stored, is_stored) = oneshot::channel();
    batches?.send(Batch { messages, stored }).await.ok()?;
    is_stored.await.ok()
}

/// The library keeps a decrypted copy, calls this, and acknowledges only after a success.
#[async_trait]
impl InboundDurabilityHook for Observer {
    async fn on_messages(&self, _: Arc<Client>, batch: &[InboundMessage]) -> anyhow::Result<()> {
        let arrival = |it: &InboundMessage| Arrival {
            content: Some(Arc::clone(&it.message)),
            info: Arc::clone(&it.info),
        };
        hand_over(self.batches.clone(), batch.iter().map(arrival).collect())
            .await
            .context("not stored")
    }
}

impl EventHandler for Observer {
    fn handle_event(&self, event: Arc<Event>) {
        let progress = &self.progress;
        match &*event {
            Event::PairingQrCode(it) => progress.send_modify(|p| p.code = Some(it.code.clone())),
            Event::PairSuccess(_) => progress.send_modify(|it| it.is_paired = true),
            Event::OfflineSyncCompleted(_) => progress.send_modify(|it| it.is_ready = true),
            Event::Connected(_) => progress.send_modify(|it| it.is_settled = true),
            Event::Receipt(receipt) if has_arrived(&receipt.r#type) => progress.send_modify(|it| {
                let ours = receipt.message_ids.iter().filter(|id| outgoing::is_ours(id));
                it.receipts.extend(ours.cloned());
                it.receipts.drain(..it.receipts.len().saturating_sub(MAX_RECEIPTS));
            }),
            Event::UndecryptableMessage(it) => {
                tracing::warn!(id = it.info.id, "a WhatsApp message could not be decrypted");
                if is_lost(it) {
                    let empty = Arrival { content: None, info: Arc::clone(&it.info) };
                    tokio::spawn(hand_over(self.batches.clone(), vec![empty]));
                }
            }
            other => {
                if let Some(disconnect) = DisconnectCause::of(other) {
                    self.end(disconnect);
                }
            }
        }
    }
}

/// The library asks again for all others, and to report one of those would make its copy a repeat.
fn is_lost(message: &UndecryptableMessage) -> bool {
    let is_own = !message.is_unavailable && message.info.source.is_self_fanout();
    message.decrypt_fail_mode == DecryptFailMode::Show
        && (is_own || message.unavailable_type.is_unrecoverable_fanout())
}

fn has_arrived(receipt: &ReceiptType) -> bool {
    use ReceiptType::{Delivered, Inactive, Played, Read};
    matches!(receipt, Delivered | Inactive | Read | Played)
}
