//! The gateway's side of a host: a [`Worker`] like any other.

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use drover_domain::{
    Chosen, Decision, Failure, FailureKind, Notice, PermissionProfile, Prompt, RunId, Shutdown,
    Signal, SignalSeq, Ticket, TurnContext, TurnEvent, TurnOptions, Worker, WorkerState,
};
use rustix::process::{Pid, WaitOptions};
use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::task::TaskTracker;

use crate::connect::build;
use crate::folder::HostFolder;
use crate::server::cut_short;
use crate::wire::{BEAT, Call, CallId, Hello, Lines, Order, Reply, Report, WINDOW_BYTES, line};

/// A host that is waited for and misses this many beats counts as hung.
const MISSED_BEATS: u32 = 6;
/// Longer than a host takes to end its agent, or to answer what needs no agent.
const REPLY_DEADLINE: Duration = Duration::from_secs(20);
const KILLED: &str = "its host was killed";
const HUNG: &str = "its host stopped answering";

/// A connection to a host. Dropping it ends the host, unless it was detached.
pub struct HostLink {
    pub lines: Lines<OwnedReadHalf>,
    /// `None` once the host is left to the next gateway.
    orders: Option<mpsc::UnboundedSender<Outgoing>>,
    /// When the next beat is overdue, and how many in a row have been.
    silence: (Instant, u32),
}

enum Outgoing {
    Line(Vec<u8>),
    /// The host was told to end, and nobody else waits for that.
    AwaitEnd,
}

/// A host that hangs must not keep this process from ending, so each step has a deadline.
async fn write_orders(mut writer: OwnedWriteHalf, mut unsent: mpsc::UnboundedReceiver<Outgoing>) {
    while let Some(outgoing) = unsent.recv().await {
        let step = match outgoing {
            Outgoing::Line(line) => timeout(BEAT * MISSED_BEATS, writer.write_all(&line)).await,
            Outgoing::AwaitEnd => timeout(REPLY_DEADLINE, read_to_end(writer.as_ref())).await,
        };
        if !matches!(step, Ok(Ok(()))) {
            return;
        }
    }
}

/// A host closes its socket only once its agent has ended.
async fn read_to_end(stream: &UnixStream) -> io::Result<()> {
    let mut unread = vec![0; 4096];
    while stream.async_io(Interest::READABLE, || Ok(rustix::io::read(stream, &mut unread)?)).await?
        > 0
    {}
    Ok(())
}

impl HostLink {
    /// Orders are written by a task in `writers`. It ends once they are all out, and the host has
    /// either ended or been detached.
    pub fn new(stream: UnixStream, writers: &TaskTracker) -> Self {
        let (reader, writer) = stream.into_split();
        let (orders, unsent) = mpsc::unbounded_channel();
        writers.spawn(write_orders(writer, unsent));
        Self {
            lines: Lines::new(reader),
            orders: Some(orders),
            silence: (Instant::now() + BEAT, 0),
        }
    }

    pub fn send_line(&self, line: Vec<u8>) {
        let _ = self.orders.as_ref().map(|orders| orders.send(Outgoing::Line(line)));
    }

    /// Cancel-safe, as is the next.
    async fn read(&mut self) -> io::Result<(Report, usize)> {
        let report = self.lines.read().await;
        self.expect_beats();
        report
    }

    /// Beats are counted rather than timed, so that a pause of this process is not taken for the host's.
    pub async fn read_in_time(&mut self) -> io::Result<(Report, usize)> {
        while let (due, missed @ ..=MISSED_BEATS) = self.silence {
            match timeout_at(due, self.read()).await {
                Ok(report) => return report,
                Err(_) => self.silence = (Instant::now() + BEAT, missed + 1),
            }
        }
        Err(io::ErrorKind::TimedOut.into())
    }

    fn expect_beats(&mut self) {
        self.silence = (Instant::now() + BEAT, 0);
    }
}

impl Drop for HostLink {
    fn drop(&mut self) {
        self.send_line(line(&Order::Close(Shutdown::Fast)).unwrap_or_default());
        let _ = self.orders.as_ref().map(|orders| orders.send(Outgoing::AwaitEnd));
    }
}

pub struct Received {
    pub seq: SignalSeq,
    pub signal: Signal,
    pub bytes: usize,
}

impl Received {
    pub fn begins(&self, run: &RunId) -> bool {
        matches!(&self.signal, Signal::Woke(own) if own == run)
    }

    fn ends_turn(&self) -> bool {
        matches!(self.signal, Signal::Ended(_) | Signal::Rested)
    }
}

pub struct HostedWorker {
    link: Result<HostLink, Loss>,
    /// Its facts and its turns are kept current.
    hello: Hello,
    folder: HostFolder,
    /// The mark of the agent's processes.
    mark: PathBuf,
    received: VecDeque<Received>,
    position: SignalSeq,
    /// The bytes of the signals that were returned since the last acknowledgement.
    unacknowledged: usize,
    /// The turn that the engine is following.
    turn: Option<RunId>,
    /// The run whose message waits to join that turn.
    steering: Option<RunId>,
    last_call: CallId,
}

enum Loss {
    /// The host has ended by itself, and its last signals are all here.
    Left,
    /// Completes "The agent was ended, because ...".
    Failed(&'static str),
}

impl HostedWorker {
    pub fn new(link: Option<HostLink>, hello: Hello, folder: HostFolder, mark: PathBuf) -> Self {
        Self {
            link: link.ok_or(Loss::Left),
            hello,
            folder,
            mark,
            received: VecDeque::new(),
            position: SignalSeq::default(),
            unacknowledged: 0,
            turn: None,
            steering: None,
            last_call: CallId::default(),
        }
    }

    /// Goes on from `position`, with the signals that the host has kept.
    pub fn after(self, position: SignalSeq, backlog: Vec<Received>) -> Self {
        Self { position, received: backlog.into(), ..self }
    }

    fn send(&self, order: &Order) -> Result<(), Failure> {
        let line = line(order).map_err(|error| {
            FailureKind::Input.because(format!("That cannot be passed to the agent: {error}."))
        })?;
        if let Ok(link) = &self.link {
            link.send_line(line);
        }
        Ok(())
    }

    /// For an order that has no text, and so can always be written.
    fn tell(&self, order: &Order) {
        let _ = self.send(order);
    }

    fn failure(&self) -> Failure {
        cut_short(if let Err(Loss::Failed(why)) = self.link { why } else { "Drover was stopped" })
    }

    /// Reads one report, and returns it unless it is one that this keeps. A host beats only while it
    /// `is_awaited`. Cancel-safe.
    async fn receive(&mut self, is_awaited: bool) -> Option<Report> {
        let link = self.link.as_mut().ok()?;
        let read = if is_awaited { link.read_in_time().await } else { link.read().await };
        let lose = |error: io::Error| {
            let is_hung = error.kind() == io::ErrorKind::TimedOut;
            self.link = Err(Loss::Failed(if is_hung { HUNG } else { KILLED }));
        };
        let (report, bytes) = read.map_err(lose).ok()?;
        match report {
            Report::Signal(seq, signal) => self.received.push_back(Received { seq, signal, bytes }),
            Report::Facts(facts) => self.hello.facts = *facts,
            Report::Steered(steering) => self.hello.turns.last_steering = Some(steering),
            other => return Some(other),
        }
        None
    }

    /// `None` if the host is lost.
    async fn call(&mut self, call: Call) -> Option<Reply> {
        self.last_call.0 += 1;
        self.send(&Order::Call(self.last_call, call)).ok()?;
        self.link.as_mut().ok()?.expect_beats();
        while self.link.is_ok() {
            if let Some(Report::Reply(id, reply)) = self.receive(true).await
                && id == self.last_call
            {
                return Some(reply);
            }
        }
        None
    }

    /// For a call that the host answers without its agent.
    async fn ask(&mut self, call: Call) -> Option<Reply> {
        let reply = timeout(REPLY_DEADLINE, self.call(call)).await;
        reply.inspect_err(|_| self.link = Err(Loss::Failed(HUNG))).ok()?
    }

    /// Whether the agent has taken the message that waits to join, once that is known.
    fn steered(&self) -> Option<bool> {
        let run = self.steering.as_ref()?;
        match self.hello.turns.last_steering.as_ref().filter(|it| it.run == *run) {
            Some(steering) => steering.is_taken,
            None => matches!(self.link, Err(Loss::Left)).then_some(false),
        }
    }

    fn take_received(&mut self) -> Option<Signal> {
        // The answer to a steering message goes before the turn's end.
        let is_held = self.steering.is_some() && self.link.is_ok();
        let next = self.received.pop_front_if(|it| !(is_held && it.ends_turn()))?;
        self.position = next.seq;
        self.unacknowledged += if next.ends_turn() { WINDOW_BYTES } else { next.bytes };
        // The agent's own turn may have ended just before a prompt came.
        let is_prompted = self.turn == self.hello.turns.last_prompted;
        if next.ends_turn() && !(is_prompted && next.signal == Signal::Rested) {
            self.turn = None;
        }
        Some(next.signal)
    }

    /// A gateway that has started over in place is the parent of its earlier hosts, and no longer knows it.
    fn reap(&self) {
        let is_forgotten_child =
            self.hello.parent_pid == Some(rustix::process::getpid().as_raw_pid());
        if let Some(pid) = Pid::from_raw(self.hello.pid).filter(|_| is_forgotten_child) {
            tokio::task::spawn_blocking(move || {
                rustix::process::waitpid(Some(pid), WaitOptions::empty())
            });
        }
    }
}

#[async_trait]
impl Worker for HostedWorker {
    fn state(&self) -> WorkerState {
        self.hello.facts.state.clone()
    }

    fn asks_enough_for(&self, profile: PermissionProfile) -> bool {
        self.hello.facts.asks_enough_for.contains(&profile)
    }

    async fn configure(&mut self, options: &TurnOptions) -> Result<Vec<Notice>, Failure> {
        match self.call(Call::Configure(Box::new(options.clone()))).await {
            Some(Reply::Configured(result)) => result,
            // Its turn is only being retold, and the next one gets another worker.
            None if matches!(self.link, Err(Loss::Left)) => Ok(Vec::new()),
            _ => Err(FailureKind::AgentExited
                .because("The agent ended before it had its options. Try again.")),
        }
    }

    /// A prompt that the host has had from an earlier gateway is not sent again.
    fn prompt(&mut self, prompt: &Prompt) -> Result<(), Failure> {
        self.follow(&prompt.turn);
        if self.hello.turns.last_prompted == self.turn {
            return Ok(());
        }
        self.hello.turns.last_prompted.clone_from(&self.turn);
        self.send(&Order::Prompt(Box::new(prompt.clone())))
    }

    fn follow(&mut self, turn: &TurnContext) {
        self.turn = Some(turn.run_id.clone());
        self.link.iter_mut().for_each(HostLink::expect_beats);
    }

    /// Nor is a message that the host has had.
    fn steer(&mut self, run: &RunId, text: &str) -> Result<(), Failure> {
        let turn = self.turn.clone().ok_or_else(|| self.failure())?;
        if self.hello.turns.last_steering.as_ref().is_none_or(|it| it.run != *run) {
            self.send(&Order::Steer { turn, run: run.clone(), text: text.to_owned() })?;
        }
        self.steering = Some(run.clone());
        Ok(())
    }

    async fn next(&mut self) -> Signal {
        if self.unacknowledged >= WINDOW_BYTES / 4 {
            self.unacknowledged = 0;
            self.tell(&Order::Acknowledge(self.position));
        }
        loop {
            if let Some(is_taken) = self.steered() {
                self.steering = None;
                return Signal::Steered(is_taken);
            } else if let Some(signal) = self.take_received() {
                return signal;
            } else if self.link.is_err() {
                return Signal::Gone(self.failure());
            }
            self.receive(self.turn.is_some()).await;
        }
    }

    fn answer(&mut self, ticket: Ticket, decision: Decision) {
        self.tell(&Order::Answer(ticket, decision));
    }

    fn reply(&mut self, ticket: Ticket, chosen: &Chosen) {
        self.tell(&Order::Reply(ticket, chosen.clone()));
    }

    fn cancel(&mut self) {
        self.tell(&Order::Cancel);
    }

    /// A host of another build has finished its turn by now, and retires.
    async fn is_stale(&mut self) -> bool {
        self.hello.build != build()
            || !matches!(self.ask(Call::IsStale).await, Some(Reply::Stale(false)))
    }

    async fn running_commands(&mut self) -> Vec<String> {
        if let Some(Reply::Commands(commands)) = self.ask(Call::RunningCommands).await {
            commands
        } else {
            self.hello.ended_commands.clone()
        }
    }

    fn position(&self) -> Option<SignalSeq> {
        Some(self.position)
    }

    fn detach(mut self: Box<Self>) {
        if let Ok(link) = &mut self.link {
            link.orders = None;
        }
    }

    async fn close(mut self: Box<Self>, shutdown: Shutdown) -> String {
        self.tell(&Order::Close(shutdown));
        let closed = async {
            while self.link.is_ok() {
                if let Some(Report::Closed(parting)) = self.receive(false).await {
                    return Some(parting);
                }
            }
            None
        };
        let parting = timeout(REPLY_DEADLINE, closed).await.ok().flatten();
        if matches!(self.link, Err(Loss::Left)) {
            self.folder.remove();
        } else if parting.is_none() {
            self.folder.clear().await;
            drover_process::outlast_marked(&self.mark).await;
        }
        self.reap();
        let unread = self.received.into_iter().filter_map(|it| match it.signal {
            Signal::Event(TurnEvent::Text { text }) => Some(text),
            _ => None,
        });
        unread.chain(parting).collect()
    }
}
