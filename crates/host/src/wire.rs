//! What a gateway and a host say to each other: one JSON value on each line.
//!
//! A host can be older than its gateway. So these types, and the domain's types in them, may gain
//! fields that have a default, and signals with the orders that answer only those. Any other change
//! needs a new [`VERSION`].

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use drover_domain::{
    AgentId, Chosen, Decision, Failure, HarnessId, McpEndpoint, NativeSessionId, Notice,
    PermissionProfile, Prompt, RunId, SandboxPolicy, SessionId, SessionKey, Shutdown, Signal,
    SignalSeq, Ticket, Trust, TurnOptions, Worker, WorkerSpec, WorkerState,
};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};

/// The first line that a host sends on a connection, and that of the file which it leaves.
pub const VERSION: u32 = 1;
/// A host sends nothing further while this much is unacknowledged.
pub const WINDOW_BYTES: usize = 256 << 10;
/// How often a host that a gateway waits for shows that it is alive.
pub const BEAT: Duration = Duration::from_secs(10);

/// What a worker was opened with.
#[derive(Clone, Serialize, Deserialize)]
pub struct Terms {
    pub harness: HarnessId,
    pub agent: AgentId,
    pub key: SessionKey,
    pub session: SessionId,
    pub cwd: PathBuf,
    pub resume: Option<NativeSessionId>,
    pub permissions: PermissionProfile,
    pub trust: Trust,
    pub sandbox: Option<SandboxPolicy>,
    pub bridges: Vec<McpEndpoint>,
    pub variables: drover_domain::CallerVariables,
}

impl Terms {
    pub fn new(harness: HarnessId, spec: &WorkerSpec) -> Self {
        let WorkerSpec {
            agent,
            key,
            session,
            cwd,
            resume,
            permissions,
            trust,
            sandbox,
            bridges,
            variables,
            ..
        } = spec.clone();
        Self {
            harness,
            agent,
            key,
            session,
            cwd,
            resume,
            permissions,
            trust,
            sandbox,
            bridges,
            variables,
        }
    }
}

/// The first line on a connection to a host's socket.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Takes the place of any earlier gateway. The signals up to `after` are acknowledged.
    Attach { after: SignalSeq },
    /// Has a host with no gateway end its agent, and leave its signals on the disk.
    Leave { even_in_turn: bool },
}

#[derive(Serialize, Deserialize)]
pub enum Order {
    Call(CallId, Call),
    Prompt(Box<Prompt>),
    /// The message of `run`, for the turn `turn` and no later one.
    Steer {
        turn: RunId,
        run: RunId,
        text: String,
    },
    Answer(Ticket, Decision),
    Reply(Ticket, Chosen),
    Cancel,
    Acknowledge(SignalSeq),
    Close(Shutdown),
}

/// Tells a call's reply from that of an earlier call which was given up.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallId(pub u64);

#[derive(Serialize, Deserialize)]
pub enum Call {
    Configure(Box<TurnOptions>),
    IsStale,
    RunningCommands,
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Configured(Result<Vec<Notice>, Failure>),
    Stale(bool),
    Commands(Vec<String>),
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    /// While the worker opens.
    Progress(Notice),
    NotOpened(Failure),
    Hello(Box<Hello>),
    /// The answer to a [`Request::Leave`] that is not granted.
    Staying,
    Signal(SignalSeq, Signal),
    Facts(Box<Facts>),
    Steered(Steering),
    Reply(CallId, Reply),
    Beat,
    /// With the text that the agent still said.
    Closed(String),
}

/// How a host stands when a gateway meets it.
#[derive(Serialize, Deserialize)]
pub struct Hello {
    pub terms: Terms,
    pub facts: Facts,
    pub turns: Turns,
    /// Tells the host's program from another release or build.
    pub build: String,
    pub pid: i32,
    pub parent_pid: Option<i32>,
    /// What the agent had running in the background when the host ended it.
    pub ended_commands: Vec<String>,
    /// How many kept signals follow.
    pub backlog: usize,
}

/// What a gateway needs in order to send nothing twice.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Turns {
    pub running: Option<RunId>,
    pub last_prompted: Option<RunId>,
    pub last_steering: Option<Steering>,
    pub last_ended_at: Option<Timestamp>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Steering {
    pub run: RunId,
    /// `None` until the agent has said.
    pub is_taken: Option<bool>,
}

/// All that can be asked of a worker without waiting.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Facts {
    pub state: WorkerState,
    pub asks_enough_for: Vec<PermissionProfile>,
}

impl Facts {
    pub fn of(worker: &dyn Worker) -> Self {
        let profiles = PermissionProfile::ALL.into_iter().filter(|it| worker.asks_enough_for(*it));
        Self { state: worker.state(), asks_enough_for: profiles.collect() }
    }
}

pub fn line(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    Ok(line)
}

pub struct Lines<R> {
    reader: BufReader<R>,
    partial: Vec<u8>,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub fn new(reader: R) -> Self {
        Self { reader: BufReader::new(reader), partial: Vec::new() }
    }

    /// The next value, and the length of its line. Cancel-safe.
    pub async fn read<T: DeserializeOwned>(&mut self) -> io::Result<(T, usize)> {
        self.reader.read_until(b'\n', &mut self.partial).await?;
        let line = std::mem::take(&mut self.partial);
        if !line.ends_with(b"\n") {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok((serde_json::from_slice(&line)?, line.len()))
    }
}
