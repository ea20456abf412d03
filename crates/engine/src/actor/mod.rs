//! One actor for each live session. It never awaits a turn, so its messages always get through.

mod idle;
mod queue;
mod sessions;

use drover_domain::{FailureKind, QueueMode, RunId, SessionKey, Signal, Status};
use parking_lot::Mutex;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use tokio::sync::{mpsc, oneshot};
use tokio::task::{JoinError, JoinHandle};
use tokio::time::Instant;

use self::idle::{IdleSpell, Retirement, Warm};
use self::queue::Queue;
pub use self::sessions::Sessions;
use crate::admission::admit_turn;
use crate::control::{self, Control};
use crate::hosts;
use crate::lifecycle::Lifecycle;
use crate::limits::Hold;
use crate::live_session::LockedSession;
use crate::locks::Role;
use crate::queued_run::{QueuedRun, Takeover};
use crate::request::{Cause, Selector, TurnRequest};
use crate::routing::Route;
use crate::run::Run;
use crate::runs::Runs;
use crate::services::Services;
use crate::turn::{Steering, Turn};

type Mailboxes = Arc<Mutex<HashMap<SessionKey, mpsc::UnboundedSender<Message>>>>;

pub enum Message {
    Run(Box<QueuedRun>),
    Control(Box<Control>),
    /// What an earlier gateway has left of the session: a turn, or with `None` only a host. It is the
    /// actor's first message.
    TakeOver(Option<Box<Takeover>>),
    /// New words for a run that may still wait. The sender is told whether it did.
    Edit(RunId, String, oneshot::Sender<bool>),
    /// A run was cancelled, or the engine has begun to stop.
    Recheck,
}

/// Everything that can wake an actor.
enum Wake {
    Message(Message),
    TaskEnded(Result<Option<LockedSession>, JoinError>),
    Signal(Signal),
    QueueDue,
    Retire(Retirement),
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
    spell: IdleSpell,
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
            spell: IdleSpell::new(),
        };
        lifecycle.work.spawn(actor.run());
        sender
    }

    async fn run(mut self) {
        while let Some(wake) = self.wait().await {
            match wake {
                Wake::Message(Message::Run(turn)) => Box::pin(self.take(*turn)).await,
                Wake::Message(Message::Control(control)) => self.controls.push_back(*control),
                Wake::Message(Message::TakeOver(takeover)) => self.take_over(takeover),
                Wake::Message(Message::Edit(run, words, done)) => {
                    let _ = done.send(self.queue.edit(&run, words).await);
                }
                Wake::Message(Message::Recheck) | Wake::QueueDue => {}
                Wake::TaskEnded(result) => Box::pin(self.task_ended(result)).await,
                Wake::Signal(signal) => {
                    if let State::Warm(warm) = &mut self.state
                        && !warm.take_signal(&signal)
                    {
                        self.retire_worker(Retirement::Gone);
                    }
                }
                Wake::Retire(why) => self.retire_worker(why),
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
                State::Warm(Warm { locked, idle, expires, .. }) => tokio::select! {
                    biased;
                    () = idle.unwanted() => Wake::Retire(Retirement::Displaced),
                    () = until(*expires) => Wake::Retire(Retirement::Expired),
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
            (Ok(Some(locked)), _) => self.state = State::Warm(Warm::new(locked, &self.services)),
            (Err(panic), Some(running)) => {
                let failure = FailureKind::Internal
                    .because(format!("A bug in Drover ended the turn: {panic}"));
                self.runs.end(&running.run, Status::Failed(failure)).await;
            }
            _ => {}
        }
        // The turn may have handed a message back just as its end was seen.
        if let Some(Running { mut refused, run, .. }) = turn {
            while let Ok(run) = refused.try_recv() {
                self.queue.push(run, true).await;
            }
            self.spell = IdleSpell::new();
            if let Some(hold) = run
                .outcome()
                .as_deref()
                .and_then(Hold::after)
                .filter(|_| self.services.owner.role == Role::Gateway)
            {
                self.queue.hold(hold);
            }
        }
    }

    async fn advance(&mut self) {
        let has_work = !self.controls.is_empty()
            || !self.queue.is_empty()
            || self.lifecycle.draining.is_cancelled();
        if let State::Warm(warm) = &mut self.state
            && has_work
            && !warm.catch_up()
        {
            self.retire_worker(Retirement::Gone);
        }
        if matches!(self.state, State::Busy { .. }) {
            // The task that has the session wakes us when it ends.
        } else if self.lifecycle.draining.is_cancelled() {
            self.controls.clear();
            self.queue.forget();
            self.retire_worker(Retirement::Shutdown);
        } else if let State::Warm(warm) = &mut self.state
            && let Some(run) = warm.woken.take()
        {
            Box::pin(self.begin_background(run)).await;
        } else if let Some(control) = self.controls.pop_front() {
            let running = control::run(
                Arc::clone(&self.services),
                self.lifecycle.clone(),
                control,
                self.resume(),
            );
            self.state = State::Busy { task: tokio::spawn(running), turn: None };
        } else if let Some(next) = self.queue.pop().await {
            let locked = self.resume();
            self.begin_turn(next, |turn, steering| turn.take(steering, locked));
        }
    }

    fn begin_turn<F>(&mut self, queued: QueuedRun, take: impl FnOnce(Turn, Steering) -> F)
    where
        F: Future<Output = Option<LockedSession>> + Send + 'static,
    {
        let (refuse, refused) = mpsc::unbounded_channel();
        let (sender, steering) =
            Steering::new(self.services.store.clone(), Arc::clone(&self.runs), refuse);
        let running = Running { run: Arc::clone(&queued.run), steering: sender, refused };
        let turn = Turn::new(
            Arc::clone(&self.services),
            self.lifecycle.clone(),
            Arc::clone(&self.runs),
            queued,
        );
        self.state = State::Busy { task: tokio::spawn(take(turn, steering)), turn: Some(running) };
    }

    async fn begin_background(&mut self, id: RunId) {
        let State::Warm(Warm { locked: LockedSession { live, .. }, .. }) = &self.state else {
            return;
        };
        let unknown = TurnRequest::new(Selector::default(), "");
        let request = live.last_request.as_ref().unwrap_or(&unknown).continuation(
            id,
            &self.key,
            String::new(),
            Cause::Background,
        );
        let route = Route { key: self.key.clone(), agent: live.agent.clone() };
        match admit_turn(&self.services, request, route).await {
            Ok(Ok(queued)) => {
                self.runs.list(&queued.run);
                // Without a gateway, nobody would read its log. Its end is told as idle output.
                if self.services.owner.role == Role::Gateway {
                    self.runs.publish(&queued.run);
                }
                let locked = self.resume();
                self.begin_turn(queued, |turn, steering| turn.take(steering, locked));
            }
            // An earlier gateway has seen this turn to its end.
            Ok(Err(_)) => self.wake_self(),
            Err(failure) => {
                tracing::error!(session = %self.key, "an agent's own turn cannot be stored, so it is ended: {failure}");
                self.retire_worker(Retirement::Gone);
            }
        }
    }

    fn wake_self(&self) {
        let _ = self.mailboxes.lock().get(&self.key).map(|own| own.send(Message::Recheck));
    }

    fn take_over(&mut self, takeover: Option<Box<Takeover>>) {
        if let Some(takeover) = takeover {
            let Takeover { queued, history, session, offered } = *takeover;
            return self.begin_turn(queued, |turn, steering| {
                Box::pin(turn.take_over(steering, history, session, offered))
            });
        }
        let (services, lifecycle, key) =
            (Arc::clone(&self.services), self.lifecycle.clone(), self.key.clone());
        let task =
            tokio::spawn(async move { hosts::rejoin_idle(&services, &lifecycle, &key).await });
        self.state = State::Busy { task, turn: None };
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

    fn retire_worker(&mut self, why: Retirement) {
        let Some(warm) = self.take_warm() else { return };
        let (services, lifecycle) = (Arc::clone(&self.services), self.lifecycle.clone());
        let spares_work = self.spell.spares_work(why);
        let task =
            tokio::spawn(async move { warm.retire(&services, &lifecycle, why, spares_work).await });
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
