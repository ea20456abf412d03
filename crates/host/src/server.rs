//! The host's loop: signals to the gateway, orders to the worker, and the wait for a gateway that has gone.

use std::fs::{self, File};
use std::io::{self, Write};
use std::time::Duration;

use drover_domain::{
    Failure, FailureKind, ProcessOwner, Shutdown, Signal, SignalSeq, TurnEvent, Worker,
};
use jiff::Timestamp;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, sleep_until, timeout};

use crate::backlog::Backlog;
use crate::connect::build;
use crate::folder::HostFolder;
use crate::listener::{Connection, Listener};
use crate::wire::{
    BEAT, Call, CallId, Facts, Hello, Order, Reply, Report, Request, Steering, Terms, Turns,
    VERSION, WINDOW_BYTES, line,
};

/// With no gateway, the agent is held back by its own pipe once it has said this much.
const MAX_BACKLOG_BYTES: usize = 16 << 20;
/// How often a host with no gateway looks at the time and at its folder.
const DETACHED_CHECK: Duration = Duration::from_secs(1);
/// After the start and after a turn, how long until the code that those have mapped is given back.
const UNMAP_AFTER_START: Duration = Duration::from_millis(50);
const UNMAP_AFTER_TURN: Duration = Duration::from_secs(10);
const FLUSH_DEADLINE: Duration = Duration::from_secs(10);

pub struct Host {
    /// `None` once the agent has been ended, while its last signals could not be written.
    worker: Option<Box<dyn Worker>>,
    terms: Terms,
    folder: HostFolder,
    listener: Listener,
    owner: ProcessOwner,
    detach_limit: Duration,
    link: Link,
    backlog: Backlog,
    facts: Facts,
    turns: Turns,
    /// Whether the worker has sent its last signal.
    is_gone: bool,
    ended_commands: Vec<String>,
    unmap_at: Option<Instant>,
}

enum Link {
    Attached(Connection),
    Detached { since: Instant },
}

/// Why the host ends.
enum Ending {
    Closed(Shutdown),
    /// Completes "The agent was ended, because ...".
    Left(String),
}

impl Host {
    pub fn new(
        worker: Box<dyn Worker>,
        terms: Terms,
        folder: HostFolder,
        listener: Listener,
        owner: ProcessOwner,
        detach_limit: Duration,
    ) -> Self {
        Self {
            facts: Facts::of(&*worker),
            worker: Some(worker),
            terms,
            folder,
            listener,
            owner,
            detach_limit,
            link: Link::Detached { since: Instant::now() },
            backlog: Backlog::default(),
            turns: Turns::default(),
            is_gone: false,
            ended_commands: Vec::new(),
            unmap_at: Some(Instant::now() + UNMAP_AFTER_START),
        }
    }

    pub async fn serve(mut self, gateway: Connection) -> io::Result<()> {
        let mut terminate = signal(SignalKind::terminate())?;
        self.attach(gateway, SignalSeq::default());
        loop {
            let ending = tokio::select! {
                ending = self.run() => ending?,
                _ = terminate.recv() => Ending::Left("its host was told to stop".to_owned()),
            };
            match ending {
                Ending::Closed(shutdown) => return self.close(shutdown).await,
                Ending::Left(why) => {
                    self.end_agent(&why).await?;
                    // On a full disk the signals stay here, for a gateway or for the next try.
                    if matches!(self.link, Link::Detached { .. }) && self.leave().is_ok() {
                        return Ok(());
                    }
                }
            }
        }
    }

    async fn run(&mut self) -> io::Result<Ending> {
        let [mut beats, mut checks] = [BEAT, DETACHED_CHECK].map(interval);
        for timer in [&mut beats, &mut checks] {
            timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
            timer.reset();
        }
        loop {
            let is_attached = matches!(self.link, Link::Attached(_));
            let room = if is_attached { WINDOW_BYTES } else { MAX_BACKLOG_BYTES };
            let may_pull = !self.is_gone && self.backlog.bytes() < room;
            let ending = tokio::select! {
                biased;
                order = self.link.next() => self.obey(order).await?,
                (newcomer, request) = self.listener.next() => self.admit(newcomer, &request).await,
                _ = checks.tick(), if !is_attached => self.check(),
                Some(signal) = async { Some(self.worker.as_mut()?.next().await) }, if may_pull => {
                    self.pass_on(signal)?;
                    None
                }
                () = sleep_until(self.unmap_at.unwrap_or_else(Instant::now)), if self.unmap_at.is_some() => {
                    self.unmap_at = None;
                    #[cfg(target_os = "linux")]
                    drover_process::unmap_clean_pages();
                    None
                }
                _ = beats.tick(), if is_attached && self.turns.running.is_some() => {
                    self.link.beat();
                    None
                }
            };
            if let Some(ending) = ending {
                return Ok(ending);
            }
        }
    }

    fn check(&self) -> Option<Ending> {
        let Link::Detached { since } = self.link else { return None };
        let minutes = self.detach_limit.as_secs() / 60;
        if !self.folder.socket().exists() {
            Some(Ending::Closed(Shutdown::Fast))
        } else if self.is_gone || since.elapsed() >= self.detach_limit {
            Some(Ending::Left(format!("no gateway ran for {minutes} min (gateway.detachMinutes)")))
        } else {
            None
        }
    }

    async fn admit(&mut self, mut newcomer: Connection, request: &Request) -> Option<Ending> {
        match *request {
            Request::Attach { after } => self.attach(newcomer, after),
            Request::Leave { even_in_turn } => {
                let is_wanted = self.turns.running.is_some() && !even_in_turn;
                if is_wanted || matches!(self.link, Link::Attached(_)) {
                    newcomer.send(&Report::Staying);
                    newcomer.flush().await;
                } else {
                    return Some(Ending::Left("Drover was stopped".to_owned()));
                }
            }
        }
        None
    }

    fn attach(&mut self, mut gateway: Connection, after: SignalSeq) {
        self.backlog.acknowledge(after);
        gateway.send(&self.hello());
        self.backlog.lines().for_each(|line| gateway.send_line(line));
        self.link = Link::Attached(gateway);
    }

    fn hello(&self) -> Report {
        Report::Hello(Box::new(Hello {
            terms: self.terms.clone(),
            facts: self.facts.clone(),
            turns: self.turns.clone(),
            build: build().to_owned(),
            pid: rustix::process::getpid().as_raw_pid(),
            parent_pid: rustix::process::getppid().map(rustix::process::Pid::as_raw_pid),
            ended_commands: self.ended_commands.clone(),
            backlog: self.backlog.lines().len(),
        }))
    }

    async fn obey(&mut self, mut order: io::Result<Order>) -> io::Result<Option<Ending>> {
        loop {
            match (order, self.worker.as_mut()) {
                (Err(_), _) => self.link = Link::Detached { since: Instant::now() },
                (Ok(Order::Close(shutdown)), _) => return Ok(Some(Ending::Closed(shutdown))),
                (Ok(Order::Acknowledge(seq)), _) => self.backlog.acknowledge(seq),
                (Ok(Order::Call(id, call)), _) => {
                    if let Some(next) = self.call(id, call).await {
                        order = Ok(next);
                        continue;
                    }
                }
                (Ok(Order::Steer { turn, run, text }), worker) => {
                    let worker = worker.filter(|_| self.turns.running == Some(turn));
                    let is_sent = worker.is_some_and(|it| it.steer(&run, &text).is_ok());
                    self.turns.last_steering = Some(Steering { run, is_taken: None });
                    if !is_sent {
                        self.pass_on(Signal::Steered(false))?;
                    }
                }
                (Ok(_), None) => {}
                (Ok(Order::Prompt(prompt)), Some(worker)) => {
                    self.turns.running = Some(prompt.turn.run_id.clone());
                    self.turns.last_prompted = Some(prompt.turn.run_id.clone());
                    if let Err(failure) = worker.prompt(&prompt) {
                        self.pass_on(Signal::Gone(failure))?;
                    }
                }
                (Ok(Order::Answer(ticket, decision)), Some(worker)) => {
                    worker.answer(ticket, decision);
                }
                (Ok(Order::Reply(ticket, chosen)), Some(worker)) => worker.reply(ticket, &chosen),
                (Ok(Order::Cancel), Some(worker)) => worker.cancel(),
            }
            return Ok(None);
        }
    }

    /// A gateway sends nothing while it waits for a reply. So a further order means that it has given
    /// the call up, and that order is returned.
    async fn call(&mut self, id: CallId, call: Call) -> Option<Order> {
        let worker = self.worker.as_mut().filter(|_| !self.is_gone);
        let mut reply = Box::pin(async {
            match (call, worker) {
                (Call::Configure(options), Some(worker)) => {
                    Reply::Configured(worker.configure(&options).await)
                }
                (Call::IsStale, Some(worker)) => Reply::Stale(worker.is_stale().await),
                (Call::RunningCommands, Some(worker)) => {
                    Reply::Commands(worker.running_commands().await)
                }
                (Call::RunningCommands, None) => Reply::Commands(self.ended_commands.clone()),
                (_, None) => Reply::Stale(true),
            }
        });
        let answer = loop {
            tokio::select! {
                biased;
                answer = &mut reply => break answer,
                Ok(order) = self.link.next() => return Some(order),
                () = sleep(BEAT) => self.link.beat(),
            }
        };
        drop(reply);
        self.tell_facts();
        self.link.send(&Report::Reply(id, answer));
        None
    }

    fn pass_on(&mut self, signal: Signal) -> io::Result<()> {
        match &signal {
            // Text comes in floods, and changes no fact.
            Signal::Event(TurnEvent::Text { .. } | TurnEvent::Thought { .. }) => {}
            Signal::Steered(is_taken) => {
                if let Some(steering) = &mut self.turns.last_steering {
                    steering.is_taken = Some(*is_taken);
                    self.link.send(&Report::Steered(steering.clone()));
                }
                return Ok(());
            }
            Signal::Woke(run) => drop(self.turns.running.get_or_insert_with(|| run.clone())),
            // A prompt may have come after the agent's own turn had ended.
            Signal::Rested if self.turns.running == self.turns.last_prompted => {}
            Signal::Ended(_) | Signal::Rested | Signal::Gone(_) => {
                self.is_gone |= matches!(signal, Signal::Gone(_));
                if self.turns.running.take().is_some() {
                    self.turns.last_ended_at = Some(Timestamp::now());
                    self.unmap_at.get_or_insert(Instant::now() + UNMAP_AFTER_TURN);
                }
                self.tell_facts();
            }
            _ => self.tell_facts(),
        }
        let line = self.backlog.push(signal)?;
        if let Link::Attached(gateway) = &mut self.link {
            gateway.send_line(line);
        }
        Ok(())
    }

    fn tell_facts(&mut self) {
        if let Some(facts) = self.worker.as_deref().map(Facts::of).filter(|it| *it != self.facts) {
            self.link.send(&Report::Facts(Box::new(facts.clone())));
            self.facts = facts;
        }
    }

    async fn close(mut self, shutdown: Shutdown) -> io::Result<()> {
        let parting = match self.worker.take() {
            Some(worker) => worker.close(shutdown).await,
            None => String::new(),
        };
        // The folder goes first, since the session's next host may start as soon as the gateway has heard.
        self.folder.remove();
        if let Link::Attached(mut gateway) = self.link {
            gateway.send(&Report::Closed(parting));
            timeout(FLUSH_DEADLINE, gateway.flush()).await?;
        }
        Ok(())
    }

    async fn end_agent(&mut self, why: &str) -> io::Result<()> {
        let Some(mut worker) = self.worker.take() else { return Ok(()) };
        self.ended_commands = worker.running_commands().await;
        let is_in_turn = self.turns.running.is_some();
        let text = worker.close(if is_in_turn { Shutdown::Fast } else { Shutdown::Graceful }).await;
        if self.is_gone {
            return Ok(());
        }
        if is_in_turn && !text.is_empty() {
            self.pass_on(Signal::Event(TurnEvent::Text { text }))?;
        }
        self.pass_on(Signal::Gone(cut_short(why)))
    }

    /// Writes what a gateway would have been told, and frees the session.
    fn leave(&self) -> io::Result<()> {
        // The last signal only says that the agent has ended.
        if self.backlog.lines().len() <= 1
            && self.turns.last_ended_at.is_none()
            && self.ended_commands.is_empty()
        {
            self.folder.remove();
        } else {
            let draft = self.folder.left().with_extension("new");
            let mut file = File::create(&draft)?;
            file.write_all(&[line(&VERSION)?, line(&self.hello())?].concat())?;
            self.backlog.lines().try_for_each(|line| file.write_all(line))?;
            file.sync_all()?;
            fs::rename(draft, self.folder.left())?;
        }
        // A lock's file that stays would pass for a crash.
        let _ = fs::remove_file(&self.owner.mark);
        Ok(())
    }
}

/// `why` completes "because ...".
pub fn cut_short(why: &str) -> Failure {
    FailureKind::Interrupted.because(format!(
        "The agent was ended, because {why}. This turn may have changed files. It was not run again. \
         Send /continue to resume it."
    ))
}

impl Link {
    /// Cancel-safe.
    async fn next(&mut self) -> io::Result<Order> {
        match self {
            Self::Attached(gateway) => gateway.next().await,
            Self::Detached { .. } => std::future::pending().await,
        }
    }

    fn send(&mut self, report: &Report) {
        if let Self::Attached(gateway) = self {
            gateway.send(report);
        }
    }

    fn beat(&mut self) {
        if matches!(self, Self::Attached(gateway) if gateway.is_flushed()) {
            self.send(&Report::Beat);
        }
    }
}
