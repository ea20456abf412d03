//! The gateway's side of all chats. No platform is known here by name.
//!
//! `connections` keeps each account connected. What arrives is screened and stored by `intake`, and
//! taken from the store by `messages`, one chat at a time, though `stops` go first. `pieces` joins what
//! was sent as one, and `prompt` fetches and transcribes what comes with it. `progress` shows running
//! turns. `cards` says in which chats a request is shown, and `approvals` and `questions` show it.
//! `presses` acts on the buttons, and `numbers` stands in for buttons where a chat has none. `menus`
//! keeps a chat's menu of commands current.

mod approvals;
mod cards;
mod connections;
mod intake;
mod menus;
mod messages;
mod numbers;
mod outages;
mod pieces;
mod presses;
mod progress;
mod prompt;
mod questions;
mod stops;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use drover_delivery::{AccountStatuses, OutboxSender, media, run_lanes};
use drover_domain::Failure;
use drover_engine::{Engine, RequestEvent, Run};
use drover_service::Dispatcher;
use drover_store::{EphemeralMessage, Store, Subject};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use self::cards::Request;
use self::numbers::Numbers;
use self::pieces::Trails;
use self::questions::Asking;

/// How long chats get, once the engine has stopped, to hear how their turns ended.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);
const CLEANUP_INTERVAL: Duration = Duration::from_hours(24);

/// More than the senders of one chat may have waiting.
const MAX_WAITING: u32 = 1000;

struct Ingress {
    dispatcher: Dispatcher,
    /// The tasks that keep the accounts connected.
    connections: TaskTracker,
    asking: Mutex<Vec<Asking>>,
    numbers: Mutex<Numbers>,
    trails: Mutex<Trails>,
    /// Changes when a message has been stored, in any chat.
    arrivals: watch::Sender<()>,
    /// Changes when a command that stops turns has been stored, in any chat.
    stops: watch::Sender<()>,
    /// When each flooding sender was last told so.
    warned: Mutex<HashMap<String, tokio::time::Instant>>,
}

/// The tasks that serve the chats.
pub struct Chats {
    ingress: Arc<Ingress>,
    sending: AbortOnDropHandle<()>,
    tasks: Vec<AbortOnDropHandle<()>>,
}

impl Chats {
    /// Begins to send the outbox, and to show runs and their requests in their chats.
    pub async fn open(dispatcher: Dispatcher) -> Result<Self, Failure> {
        let outbox = dispatcher.services().outbox.clone();
        outbox.load_ephemeral().await?;
        let mut numbers = Numbers::default();
        for EphemeralMessage { address, subject, .. } in outbox.left_on_show() {
            if let Some(Subject::Request { id, numbering: Some(numbering), .. }) = subject {
                numbers.restore(&address, &id, &numbering);
            }
        }
        // The rest of what the last gateway has begun to receive may be about to come.
        let (store, mut trails) = (dispatcher.engine().store(), Trails::default());
        for chat in store.waiting_chats().await? {
            for mut message in store
                .waiting_messages(&chat, MAX_WAITING)
                .await?
                .into_iter()
                .filter_map(|it| it.message)
            {
                trails.follow(&mut message, false);
            }
        }
        progress::follow(dispatcher.engine(), &outbox);
        let ingress = Arc::new(Ingress {
            dispatcher,
            connections: TaskTracker::new(),
            asking: Mutex::default(),
            numbers: numbers.into(),
            trails: trails.into(),
            arrivals: watch::Sender::default(),
            stops: watch::Sender::default(),
            warned: Mutex::default(),
        });
        let tasks = vec![
            spawn(Arc::clone(&ingress).show_requests()),
            spawn(menus::follow(ingress.engine(), &outbox)),
        ];
        Ok(Self { ingress, tasks, sending: spawn(async move { outbox.serve().await }) })
    }

    /// Connects the accounts, and begins to take their messages. Call it once the engine has `resumed`
    /// the runs of an earlier gateway.
    pub fn listen(&mut self, resumed: &[Arc<Run>]) {
        let decisions = self.ingress.engine().decisions();
        self.ingress.outbox().clear_ephemeral(|subject| match subject {
            Subject::Run(id) => resumed.iter().any(|run| run.id() == id),
            Subject::Request { id, .. } => {
                let is_known = decisions.knows(id);
                if !is_known {
                    self.ingress.numbers.lock().withdraw_everywhere(id);
                }
                is_known
            }
        });
        let ingress = Arc::clone(&self.ingress);
        self.tasks.push(spawn(async move {
            tokio::join!(ingress.keep_connections(), ingress.take_messages(), ingress.clean_up());
        }));
    }

    /// Sends what is still owed, for a short time. Call it once the engine has stopped.
    pub async fn close(self) {
        drop(self.tasks);
        // An aborted connection tells its platform when it is dropped, so the process must last until then.
        let connections = &self.ingress.connections;
        connections.close();
        let ended = async { tokio::join!(connections.wait(), self.ingress.outbox().settled()) };
        let _ = tokio::time::timeout(CLOSE_TIMEOUT, ended).await;
        drop(self.sending);
    }
}

fn spawn(work: impl Future<Output = ()> + Send + 'static) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(work))
}

impl Ingress {
    fn engine(&self) -> &Engine {
        self.dispatcher.engine()
    }

    fn store(&self) -> &Store {
        self.engine().store()
    }

    fn outbox(&self) -> &OutboxSender {
        &self.dispatcher.services().outbox
    }

    fn accounts(&self) -> &AccountStatuses {
        &self.dispatcher.services().accounts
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

    /// Shows each request that opens from this call on, whether or not the future has been polled.
    fn show_requests(self: Arc<Self>) -> impl Future<Output = ()> {
        let mut approvals = self.engine().decisions().approvals.events();
        let mut questions = self.engine().decisions().questions.events();
        async move {
            loop {
                tokio::select! {
                    event = approvals.recv() => if let Some(RequestEvent { request, answer: None, .. }) = event {
                        self.outbox().spawn(Arc::clone(&self).show_request(Request::Approval(request)));
                    },
                    event = questions.recv() => if let Some(RequestEvent { request, answer: None, .. }) = event {
                        self.outbox().spawn(Arc::clone(&self).show_request(Request::Questions(request)));
                    },
                }
            }
        }
    }

    async fn clean_up(&self) {
        loop {
            if let Err(error) = self.store().forget_old_messages().await {
                tracing::warn!(%error, "old messages were not cleared away");
            }
            let paths = self.engine().snapshot().paths.clone();
            for folder in [paths.media(), paths.agent_images()] {
                let _ = tokio::task::spawn_blocking(move || media::remove_old(&folder)).await;
            }
            tokio::time::sleep(CLEANUP_INTERVAL).await;
        }
    }
}
