//! One actor for each live session. It never awaits a turn, so its mail always gets through.

mod queue;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use drover_domain::{FailureKind, QueueMode, SessionKey, Shutdown, Signal, Status};
use tokio::sync::mpsc;
use tokio::task::{JoinError, JoinHandle};
use tokio::time::Instant;

use self::queue::Queue;
pub use self::queue::QueuePolicy;

use crate::control::{self, Control};
use crate::engine::Shared;
use crate::live::Held;
use crate::pool::Idle;
use crate::run::{Queued, Receipt};
use crate::turn::{self, Steering};

/// Text between turns is gathered this long, so that it costs no commit for each chunk.
const ASIDE_DELAY: Duration = Duration::from_millis(250);

pub enum Mail {
    Turn(Box<Queued>),
    Control(Box<Control>),
    /// A run was cancelled, or the engine has begun to stop.
    Look,
}

/// Everything that can wake an actor.
enum Wake {
    Mail(Mail),
    TaskEnded(Result<Option<Held>, JoinError>),
    Overheard(Signal),
    AsideDue,
    QueueDue,
    /// The worker has idled too long, or its place is needed.
    Unwanted,
}

enum State {
    Cold,
    Warm(Warm),
    /// A task has the session: a turn, a control, or the worker's closing.
    Busy {
        task: JoinHandle<Option<Held>>,
        turn: Option<Running>,
    },
}

struct Warm {
    held: Held,
    idle: Idle,
    expires: Option<Instant>,
    aside_due: Option<Instant>,
}

struct Running {
    receipt: Arc<Receipt>,
    steering: mpsc::Sender<Queued>,
}

pub struct Actor {
    shared: Arc<Shared>,
    key: SessionKey,
    mailbox: mpsc::UnboundedReceiver<Mail>,
    /// These go before waiting turns.
    controls: VecDeque<Control>,
    queue: Queue,
    state: State,
}

impl Actor {
    /// The mailbox needs no bound of its own: the actor only ever waits for the store, and its
    /// queue refuses what is too much.
    pub fn spawn(shared: &Arc<Shared>, key: SessionKey) -> mpsc::UnboundedSender<Mail> {
        let (sender, mailbox) = mpsc::unbounded_channel();
        let (controls, queue) = (VecDeque::new(), Queue::new(Arc::clone(shared)));
        shared.work.spawn(
            Self { shared: Arc::clone(shared), key, mailbox, controls, queue, state: State::Cold }
                .run(),
        );
        sender
    }

    async fn run(mut self) {
        while let Some(wake) = self.wait().await {
            match wake {
                Wake::Mail(Mail::Turn(turn)) => self.take(*turn).await,
                Wake::Mail(Mail::Control(control)) => self.controls.push_back(*control),
                Wake::Mail(Mail::Look) | Wake::QueueDue => {}
                Wake::TaskEnded(result) => self.task_ended(result).await,
                Wake::Overheard(signal) => self.overhear(&signal),
                Wake::AsideDue => self.publish_aside().await,
                Wake::Unwanted => self.release(),
            }
            self.queue.sweep().await;
            self.advance().await;
            if matches!(self.state, State::Cold) && self.queue.is_empty() && self.retire() {
                return;
            }
        }
    }

    async fn wait(&mut self) -> Option<Wake> {
        let alarm = self.queue.alarm(!matches!(self.state, State::Busy { .. }));
        let own = async {
            match &mut self.state {
                State::Busy { task, .. } => Wake::TaskEnded(task.await),
                State::Warm(Warm { held, idle, expires, aside_due }) => tokio::select! {
                    biased;
                    () = idle.unwanted() => Wake::Unwanted,
                    () = until(*expires) => Wake::Unwanted,
                    () = until(*aside_due) => Wake::AsideDue,
                    signal = held.live.worker.next() => Wake::Overheard(signal),
                },
                State::Cold => std::future::pending().await,
            }
        };
        // Mail first: what a turn hands back as it ends must be in line before the next begins.
        tokio::select! {
            biased;
            mail = self.mailbox.recv() => mail.map(Wake::Mail),
            () = until(alarm) => Some(Wake::QueueDue),
            wake = own => Some(wake),
        }
    }

    async fn take(&mut self, mut turn: Queued) {
        let running = if let State::Busy { turn, .. } = &self.state { turn.as_ref() } else { None };

        match (turn.policy.map(|policy| policy.mode), running) {
            (Some(QueueMode::Steer), Some(running)) if turn.receipt.may_join(&running.receipt) => {
                match running.steering.try_send(turn) {
                    Ok(()) => return,
                    Err(refused) => turn = refused.into_inner(),
                }
            }
            (Some(QueueMode::Interrupt), running) => {
                running.inspect(|running| running.receipt.cancel.cancel());
                self.queue.cancel_chat();
            }
            _ => {}
        }
        let during_turn = running.is_some();
        self.queue.sweep().await;
        self.queue.push(turn, during_turn).await;
    }

    async fn task_ended(&mut self, result: Result<Option<Held>, JoinError>) {
        match (result, std::mem::replace(&mut self.state, State::Cold)) {
            (Ok(Some(held)), _) => {
                let ttl = self.shared.setup().config.acp.runtime.ttl();
                let expires = ttl.and_then(|ttl| Instant::now().checked_add(ttl));
                self.state = State::Warm(Warm {
                    held,
                    idle: self.shared.pool.idle(),
                    expires,
                    aside_due: None,
                });
            }
            (Err(panic), State::Busy { turn: Some(running), .. }) => {
                let failure = FailureKind::Internal
                    .because(format!("A bug in Drover ended the turn: {panic}"));
                running.receipt.end(&self.shared, Status::Failed(failure)).await;
            }
            _ => {}
        }
    }

    fn overhear(&mut self, signal: &Signal) {
        let State::Warm(Warm { held, aside_due, .. }) = &mut self.state else { return };
        if !held.live.overhear(signal) {
            self.release();
        } else if !held.live.aside.is_empty() {
            aside_due.get_or_insert_with(|| Instant::now() + ASIDE_DELAY);
        }
    }

    async fn publish_aside(&mut self) {
        if let State::Warm(Warm { held, aside_due, .. }) = &mut self.state {
            *aside_due = None;
            held.live.publish_aside(&self.shared).await;
        }
    }

    async fn advance(&mut self) {
        let shared = Arc::clone(&self.shared);
        if matches!(self.state, State::Busy { .. }) {
            // The task that has the session wakes us when it ends.
        } else if shared.draining.is_cancelled() {
            self.controls.clear();
            self.queue.forget();
            self.release();
        } else if let Some(control) = self.controls.pop_front() {
            let task = tokio::spawn(control::run(shared, control, self.resume()));
            self.state = State::Busy { task, turn: None };
        } else if let Some(next) = self.queue.pop().await {
            let (sender, steering) = Steering::new();
            let turn = Some(Running { receipt: Arc::clone(&next.receipt), steering: sender });
            let task = tokio::spawn(turn::run(shared, next, steering, self.resume()));
            self.state = State::Busy { task, turn };
        }
    }

    fn take_warm(&mut self) -> Option<Warm> {
        match std::mem::replace(&mut self.state, State::Cold) {
            State::Warm(warm) => Some(warm),
            _ => None,
        }
    }

    fn resume(&mut self) -> Option<Held> {
        let Warm { held, idle, .. } = self.take_warm()?;
        idle.resume();
        Some(held)
    }

    /// Ends the worker and gives up the session's lock.
    fn release(&mut self) {
        let Some(Warm { held: Held { live, lease }, idle, .. }) = self.take_warm() else { return };
        let shared = Arc::clone(&self.shared);
        let task = tokio::spawn(async move {
            live.close(&shared, Shutdown::Graceful).await;
            drop((lease, idle));
            None
        });
        self.state = State::Busy { task, turn: None };
    }

    /// Mail is sent under the registry's lock, so none can arrive between the look and the leaving.
    fn retire(&self) -> bool {
        let mut actors = self.shared.actors.lock();
        self.mailbox.is_empty() && actors.remove(&self.key).is_some()
    }
}

async fn until(moment: Option<Instant>) {
    match moment {
        Some(moment) => tokio::time::sleep_until(moment).await,
        None => std::future::pending().await,
    }
}
