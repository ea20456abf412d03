//! One actor for each live session. It never awaits a turn, so its messages always get through.

mod queue;
mod sessions;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use drover_domain::{FailureKind, QueueMode, SessionKey, Shutdown, Signal, Status};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::task::{JoinError, JoinHandle};
use tokio::time::Instant;

use self::queue::Queue;
pub use self::sessions::Sessions;
use crate::control::{self, Control};
use crate::lifecycle::Lifecycle;
use crate::live_session::LockedSession;
use crate::pool::Idle;
use crate::queued_run::QueuedRun;
use crate::run::Run;
use crate::runs::Runs;
use crate::services::Services;
use crate::turn::{Steering, Turn};

/// Text between turns is gathered this long, so that it costs no commit for each chunk.
const IDLE_OUTPUT_DELAY: Duration = Duration::from_millis(250);

type Mailboxes = Arc<Mutex<HashMap<SessionKey, mpsc::UnboundedSender<Message>>>>;

pub enum Message {
    Run(Box<QueuedRun>),
    Control(Box<Control>),
    /// A run was cancelled, or the engine has begun to stop.
    Recheck,
}

/// Everything that can wake an actor.
enum Wake {
    Message(Message),
    TaskEnded(Result<Option<LockedSession>, JoinError>),
    Signal(Signal),
    OutputDue,
    QueueDue,
    /// The worker has idled too long, or its place is needed.
    Unwanted,
}

enum State {
    Cold,
    Warm(Warm),
    /// A task has the session: a turn, a control, or the worker's closing.
    Busy {
        task: JoinHandle<Option<LockedSession>>,
        turn: Option<Running>,
    },
}

struct Warm {
    locked: LockedSession,
    idle: Idle,
    expires: Option<Instant>,
    output_due: Option<Instant>,
}

struct Running {
    run: Arc<Run>,
    steering: mpsc::Sender<QueuedRun>,
    /// The messages that could not join the turn after all.
    refused: mpsc::UnboundedReceiver<QueuedRun>,
}

struct Actor {
    services: Arc<Services>,
    lifecycle: Lifecycle,
    runs: Arc<Runs>,
    mailboxes: Mailboxes,
    key: SessionKey,
    mailbox: mpsc::UnboundedReceiver<Message>,
    /// These go before waiting turns.
    controls: VecDeque<Control>,
    queue: Queue,
    state: State,
}

impl Actor {
    /// The mailbox needs no bound of its own: the actor only ever waits for the store, and its
    /// queue refuses what is too much.
    fn spawn(
        services: &Arc<Services>,
        lifecycle: &Lifecycle,
        runs: &Arc<Runs>,
        mailboxes: &Mailboxes,
        key: SessionKey,
    ) -> mpsc::UnboundedSender<Message> {
        let (sender, mailbox) = mpsc::unbounded_channel();
        let actor = Self {
            services: Arc::clone(services),
            lifecycle: lifecycle.clone(),
            runs: Arc::clone(runs),
            mailboxes: Arc::clone(mailboxes),
            key,
            mailbox,
            controls: VecDeque::new(),
            queue: Queue::new(services.store.clone(), Arc::clone(runs)),
            state: State::Cold,
        };
        lifecycle.work.spawn(actor.run());
        sender
    }

    async fn run(mut self) {
        while let Some(wake) = self.wait().await {
            match wake {
                Wake::Message(Message::Run(turn)) => self.take(*turn).await,
                Wake::Message(Message::Control(control)) => self.controls.push_back(*control),
                Wake::Message(Message::Recheck) | Wake::QueueDue => {}
                Wake::TaskEnded(result) => self.task_ended(result).await,
                Wake::Signal(signal) => self.take_idle_signal(&signal),
                Wake::OutputDue => self.publish_idle_output().await,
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
                State::Busy { task, turn } => tokio::select! {
                    biased;
                    Some(run) = async { turn.as_mut()?.refused.recv().await } => {
                        Wake::Message(Message::Run(Box::new(run)))
                    }
                    result = task => Wake::TaskEnded(result),
                },
                State::Warm(Warm { locked, idle, expires, output_due }) => tokio::select! {
                    biased;
                    () = idle.unwanted() => Wake::Unwanted,
                    () = until(*expires) => Wake::Unwanted,
                    () = until(*output_due) => Wake::OutputDue,
                    signal = locked.live.worker.next() => Wake::Signal(signal),
                },
                State::Cold => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            message = self.mailbox.recv() => message.map(Wake::Message),
            () = until(alarm) => Some(Wake::QueueDue),
            wake = own => Some(wake),
        }
    }

    async fn take(&mut self, mut turn: QueuedRun) {
        let running = if let State::Busy { turn, .. } = &self.state { turn.as_ref() } else { None };

        match (turn.policy.map(|policy| policy.mode), running) {
            (Some(QueueMode::Steer), Some(running)) if turn.run.may_join(&running.run) => {
                match running.steering.try_send(turn) {
                    Ok(()) => return,
                    Err(refused) => turn = refused.into_inner(),
                }
            }
            (Some(QueueMode::Interrupt), running) => {
                running.inspect(|running| running.run.cancel.cancel());
                self.queue.cancel_chat();
            }
            _ => {}
        }
        let during_turn = running.is_some();
        self.queue.sweep().await;
        self.queue.push(turn, during_turn).await;
    }

    async fn task_ended(&mut self, result: Result<Option<LockedSession>, JoinError>) {
        let State::Busy { turn, .. } = std::mem::replace(&mut self.state, State::Cold) else {
            return;
        };
        match (result, &turn) {
            (Ok(Some(locked)), _) => {
                let ttl = self.services.snapshot().config.acp.runtime.ttl();
                let expires = ttl.and_then(|ttl| Instant::now().checked_add(ttl));
                let idle = self.services.pool.idle();
                self.state = State::Warm(Warm { locked, idle, expires, output_due: None });
            }
            (Err(panic), Some(running)) => {
                let failure = FailureKind::Internal
                    .because(format!("A bug in Drover ended the turn: {panic}"));
                self.runs.end(&running.run, Status::Failed(failure)).await;
            }
            _ => {}
        }
        // The turn may have handed a message back just as its end was seen.
        if let Some(Running { mut refused, .. }) = turn {
            while let Ok(run) = refused.try_recv() {
                self.queue.push(run, true).await;
            }
        }
    }

    fn take_idle_signal(&mut self, signal: &Signal) {
        let State::Warm(Warm { locked, output_due, .. }) = &mut self.state else { return };
        if !locked.live.take_idle_signal(signal) {
            self.release();
        } else if !locked.live.idle_output.is_empty() {
            output_due.get_or_insert_with(|| Instant::now() + IDLE_OUTPUT_DELAY);
        }
    }

    async fn publish_idle_output(&mut self) {
        if let State::Warm(Warm { locked, output_due, .. }) = &mut self.state {
            *output_due = None;
            locked.live.publish_idle_output(&self.services).await;
        }
    }

    async fn advance(&mut self) {
        let services = Arc::clone(&self.services);
        let lifecycle = self.lifecycle.clone();
        if matches!(self.state, State::Busy { .. }) {
            // The task that has the session wakes us when it ends.
        } else if lifecycle.draining.is_cancelled() {
            self.controls.clear();
            self.queue.forget();
            self.release();
        } else if let Some(control) = self.controls.pop_front() {
            let task = tokio::spawn(control::run(services, lifecycle, control, self.resume()));
            self.state = State::Busy { task, turn: None };
        } else if let Some(next) = self.queue.pop().await {
            let (refuse, refused) = mpsc::unbounded_channel();
            let (sender, steering) =
                Steering::new(services.store.clone(), Arc::clone(&self.runs), refuse);
            let running = Running { run: Arc::clone(&next.run), steering: sender, refused };
            let turn = Turn::new(services, lifecycle, Arc::clone(&self.runs), next);
            let task = tokio::spawn(turn.take(steering, self.resume()));
            self.state = State::Busy { task, turn: Some(running) };
        }
    }

    fn take_warm(&mut self) -> Option<Warm> {
        match std::mem::replace(&mut self.state, State::Cold) {
            State::Warm(warm) => Some(warm),
            _ => None,
        }
    }

    fn resume(&mut self) -> Option<LockedSession> {
        let Warm { locked, idle, .. } = self.take_warm()?;
        idle.resume();
        Some(locked)
    }

    /// Ends the worker and gives up the session's lock.
    fn release(&mut self) {
        let Some(Warm { locked: LockedSession { live, lease }, idle, .. }) = self.take_warm()
        else {
            return;
        };
        let services = Arc::clone(&self.services);
        let task = tokio::spawn(async move {
            live.close(&services, Shutdown::Graceful).await;
            drop((lease, idle));
            None
        });
        self.state = State::Busy { task, turn: None };
    }

    /// Messages are sent under the lock of the mailboxes, so none can arrive while the actor leaves.
    fn retire(&self) -> bool {
        let mut mailboxes = self.mailboxes.lock();
        self.mailbox.is_empty() && mailboxes.remove(&self.key).is_some()
    }
}

async fn until(moment: Option<Instant>) {
    match moment {
        Some(moment) => tokio::time::sleep_until(moment).await,
        None => std::future::pending().await,
    }
}
