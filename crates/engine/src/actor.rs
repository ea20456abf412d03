//! One actor for each live session. It never awaits a turn, so its mail always gets through.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use drover_domain::{FailureKind, Pace, RunId, SessionKey, Signal, Status};
use tokio::sync::mpsc;
use tokio::task::{JoinError, JoinHandle};
use tokio::time::{Instant, sleep_until};

use crate::engine::Shared;
use crate::live::Held;
use crate::run::{Queued, Receipt};
use crate::turn;

const MAX_QUEUED: usize = 100;
/// Text between turns is gathered this long, so that it costs no commit for each chunk.
const ASIDE_DELAY: Duration = Duration::from_millis(250);

pub enum Mail {
    Turn(Box<Queued>),
    Cancel(RunId),
    /// Cancel everything and end the worker.
    Stop,
}

/// Everything that can wake an actor.
enum Wake {
    Mail(Mail),
    TaskEnded(Result<Option<Held>, JoinError>),
    Overheard(Signal),
    AsideDue,
}

enum State {
    Cold,
    Warm {
        held: Held,
        aside_due: Option<Instant>,
    },
    /// A task has the session: a turn, or with no receipt, the worker's closing.
    Busy {
        task: JoinHandle<Option<Held>>,
        receipt: Option<Arc<Receipt>>,
    },
}

pub struct Actor {
    shared: Arc<Shared>,
    key: SessionKey,
    mailbox: mpsc::UnboundedReceiver<Mail>,
    queue: VecDeque<Queued>,
    state: State,
    stopping: bool,
}

impl Actor {
    /// The mailbox needs no bound of its own: the actor only ever waits for the store, and refuses
    /// turns past [`MAX_QUEUED`].
    pub fn spawn(shared: &Arc<Shared>, key: SessionKey) -> mpsc::UnboundedSender<Mail> {
        let (sender, mailbox) = mpsc::unbounded_channel();
        let queue = VecDeque::new();
        let actor = Self {
            shared: Arc::clone(shared),
            key,
            mailbox,
            queue,
            state: State::Cold,
            stopping: false,
        };
        shared.tasks.spawn(actor.run());
        sender
    }

    async fn run(mut self) {
        while let Some(wake) = self.wait().await {
            match wake {
                Wake::Mail(mail) => self.read(mail).await,
                Wake::TaskEnded(result) => self.task_ended(result).await,
                Wake::Overheard(signal) => self.overhear(&signal),
                Wake::AsideDue => self.publish_aside().await,
            }
            self.advance();
            if matches!(self.state, State::Cold) && self.retire() {
                return;
            }
        }
    }

    async fn wait(&mut self) -> Option<Wake> {
        let own = async {
            match &mut self.state {
                State::Busy { task, .. } => Wake::TaskEnded(task.await),
                State::Warm { held: Held { live, .. }, aside_due } => tokio::select! {
                    biased;
                    () = sleep_until(aside_due.unwrap_or_else(Instant::now)), if aside_due.is_some() => Wake::AsideDue,
                    signal = live.worker.next() => Wake::Overheard(signal),
                },
                State::Cold => std::future::pending().await,
            }
        };
        tokio::select! {
            mail = self.mailbox.recv() => mail.map(Wake::Mail),
            wake = own => Some(wake),
        }
    }

    async fn read(&mut self, mail: Mail) {
        match mail {
            Mail::Turn(turn) if self.stopping => self.refuse(*turn, Status::Cancelled).await,
            Mail::Turn(turn) if self.queue.len() >= MAX_QUEUED => {
                let message =
                    format!("{MAX_QUEUED} messages already wait for this session. Send it later.");
                self.refuse(*turn, Status::Failed(FailureKind::Busy.because(message))).await;
            }
            Mail::Turn(turn) => self.queue.push_back(*turn),
            Mail::Cancel(run) => self.cancel(|receipt| receipt.run_id == run).await,
            Mail::Stop => {
                self.stopping = true;
                self.cancel(|_| true).await;
            }
        }
    }

    async fn cancel(&mut self, wanted: impl Fn(&Receipt) -> bool) {
        if let State::Busy { receipt: Some(receipt), .. } = &self.state
            && wanted(receipt)
        {
            receipt.cancel.cancel();
        }
        let (cancelled, kept) = self.queue.drain(..).partition(|turn| wanted(&turn.job.receipt));
        self.queue = kept;
        for turn in cancelled {
            self.refuse(turn, Status::Cancelled).await;
        }
    }

    fn refuse(&self, turn: Queued, status: Status) -> impl Future<Output = ()> + use<'_> {
        let (store, receipt) = (&self.shared.store, turn.job.receipt);
        async move { receipt.conclude(store, receipt.bare_outcome(status), None).await }
    }

    async fn task_ended(&mut self, result: Result<Option<Held>, JoinError>) {
        match (result, std::mem::replace(&mut self.state, State::Cold)) {
            (Ok(Some(held)), _) => self.state = State::Warm { held, aside_due: None },
            (Err(panic), State::Busy { receipt: Some(receipt), .. }) => {
                let failure = FailureKind::Internal
                    .because(format!("A bug in Drover ended the turn: {panic}"));
                receipt
                    .conclude(
                        &self.shared.store,
                        receipt.bare_outcome(Status::Failed(failure)),
                        None,
                    )
                    .await;
            }
            _ => {}
        }
    }

    fn overhear(&mut self, signal: &Signal) {
        let State::Warm { held: Held { live, .. }, aside_due } = &mut self.state else {
            return;
        };
        if !live.overhear(signal) {
            self.release();
        } else if !live.aside.is_empty() {
            aside_due.get_or_insert_with(|| Instant::now() + ASIDE_DELAY);
        }
    }

    async fn publish_aside(&mut self) {
        if let State::Warm { held: Held { live, .. }, aside_due } = &mut self.state {
            *aside_due = None;
            live.publish_aside(&self.shared).await;
        }
    }

    fn advance(&mut self) {
        if matches!(self.state, State::Busy { .. }) {
            return;
        }
        if let Some(next) = self.queue.pop_front() {
            let receipt = Some(Arc::clone(&next.job.receipt));
            let task = tokio::spawn(turn::run(Arc::clone(&self.shared), next, self.take_held()));
            self.state = State::Busy { task, receipt };
        } else if self.stopping {
            self.release();
        }
    }

    fn take_held(&mut self) -> Option<Held> {
        match std::mem::replace(&mut self.state, State::Cold) {
            State::Warm { held, .. } => Some(held),
            _ => None,
        }
    }

    /// Ends the worker and gives up the session's lock.
    fn release(&mut self) {
        let Some(Held { live, lease }) = self.take_held() else { return };
        let shared = Arc::clone(&self.shared);
        let task = tokio::spawn(async move {
            live.close(&shared, Pace::Patient).await;
            drop(lease);
            None
        });
        self.state = State::Busy { task, receipt: None };
    }

    /// Mail is sent under the registry's lock, so none can arrive between the look and the leaving.
    fn retire(&self) -> bool {
        let mut actors = self.shared.actors.lock();
        self.mailbox.is_empty() && actors.remove(&self.key).is_some()
    }
}
