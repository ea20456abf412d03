//! Meeting a host that an earlier gateway has started.

use std::fs::File;
use std::io;
use std::net::TcpListener;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use drover_domain::{Failure, RunId, SignalSeq, Worker};
use jiff::Timestamp;
use tokio::io::{AsyncRead, AsyncWriteExt, Interest};
use tokio::net::UnixStream;
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;

use crate::folder::HostFolder;
use crate::server::cut_short;
use crate::wire::{Hello, Lines, Report, Request, Terms, VERSION, line};
use crate::worker::{HostLink, HostedWorker, Received};

/// Longer than a host takes to end its agent, during which it does not answer.
const GREETING_DEADLINE: Duration = Duration::from_secs(20);
const EXIT_POLL: Duration = Duration::from_millis(10);

pub struct Attached {
    pub worker: Box<dyn Worker>,
    pub terms: Terms,
    /// The session's lock. `None` if the host has ended, and the worker only tells what it left.
    pub lock: Option<File>,
    pub bridge_port: Option<TcpListener>,
    /// The turn that the agent is in, unless the signal that began it is still to come.
    pub running: Option<RunId>,
    /// When the agent's last turn ended, unless it is in one.
    pub idle_since: Option<Timestamp>,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("its host was killed, or the machine was restarted")]
    Gone(#[from] io::Error),
    #[error("its host did not answer")]
    Silent,
    #[error(
        "its host belongs to another release of Drover (version {0} of their protocol, and this is {VERSION})"
    )]
    OtherVersion(u32),
}

/// Takes over the host in `folder`, and has it go on after the signal `after`. `mark` is that of the
/// session's processes. If there is an error, the host and its agent have been ended.
pub async fn attach(
    folder: HostFolder,
    mark: &Path,
    after: SignalSeq,
    writers: &TaskTracker,
) -> Result<Attached, Failure> {
    let live = timeout(GREETING_DEADLINE, attach_live(&folder, mark, after, writers)).await;
    let attached = match live.unwrap_or(Err(Error::Silent)) {
        Err(Error::Gone(_)) => read_left(&folder, mark, after).await,
        attached => attached,
    };
    if attached.is_err() {
        folder.clear().await;
    }
    attached.map_err(|error| cut_short(&error.to_string()))
}

async fn attach_live(
    folder: &HostFolder,
    mark: &Path,
    after: SignalSeq,
    writers: &TaskTracker,
) -> Result<Attached, Error> {
    let (stream, mut descriptors) = connect(folder).await?;
    let mut link = HostLink::new(stream, writers);
    check_version(&mut link.lines).await?;
    link.send_line(line(&Request::Attach { after })?);
    let (hello, backlog) = read_greeting(&mut link.lines).await?;
    let lock = descriptors.next().map(File::from);
    let bridge_port = descriptors.next().map(TcpListener::from);
    Ok(Attached { lock, bridge_port, ..attached(Some(link), hello, backlog, folder, mark, after) })
}

async fn read_left(folder: &HostFolder, mark: &Path, after: SignalSeq) -> Result<Attached, Error> {
    let text = std::fs::read(folder.left())?;
    let mut lines = Lines::new(text.as_slice());
    check_version(&mut lines).await?;
    let (hello, backlog) = read_greeting(&mut lines).await?;
    Ok(attached(None, hello, backlog, folder, mark, after))
}

fn attached(
    link: Option<HostLink>,
    hello: Hello,
    mut backlog: Vec<Received>,
    folder: &HostFolder,
    mark: &Path,
    after: SignalSeq,
) -> Attached {
    backlog.retain(|it| it.seq > after);
    let terms = hello.terms.clone();
    let idle_since = hello.turns.last_ended_at.filter(|_| hello.turns.running.is_none());
    let running =
        hello.turns.running.clone().filter(|run| !backlog.iter().any(|it| it.begins(run)));
    let worker =
        HostedWorker::new(link, hello, folder.clone(), mark.to_owned()).after(after, backlog);
    Attached { worker: Box::new(worker), terms, lock: None, bridge_port: None, running, idle_since }
}

async fn connect(
    folder: &HostFolder,
) -> Result<(UnixStream, impl Iterator<Item = std::os::fd::OwnedFd> + use<>), Error> {
    let stream = match folder.connect() {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Err(Error::Silent),
        stream => UnixStream::from_std(stream?)?,
    };
    let receive = || drover_process::receive_any_descriptors(&stream);
    let descriptors = stream.async_io(Interest::READABLE, receive).await?;
    Ok((stream, descriptors.into_iter()))
}

async fn check_version(lines: &mut Lines<impl AsyncRead + Unpin>) -> Result<(), Error> {
    match lines.read().await?.0 {
        VERSION => Ok(()),
        other => Err(Error::OtherVersion(other)),
    }
}

/// The whole backlog is read at once, so that no old signal can pass for part of a new turn.
async fn read_greeting(
    lines: &mut Lines<impl AsyncRead + Unpin>,
) -> io::Result<(Hello, Vec<Received>)> {
    let (Report::Hello(hello), _) = lines.read().await? else {
        return Err(io::ErrorKind::InvalidData.into());
    };
    let mut backlog = Vec::new();
    for _ in 0..hello.backlog {
        if let (Report::Signal(seq, signal), bytes) = lines.read().await? {
            backlog.push(Received { seq, signal, bytes });
        }
    }
    Ok((*hello, backlog))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dismissal {
    IfIdle,
    EvenInTurn,
}

/// Has a host with no gateway end its agent, and leave its signals for [`attach`]. Returns whether
/// the host is gone.
pub async fn dismiss(folder: &HostFolder, dismissal: Dismissal) -> bool {
    let ask = async {
        let (mut stream, _) = connect(folder).await?;
        let even_in_turn = dismissal == Dismissal::EvenInTurn;
        stream.write_all(&line(&Request::Leave { even_in_turn })?).await?;
        let mut lines = Lines::new(stream);
        check_version(&mut lines).await?;
        if lines.read::<Report>().await.is_ok() {
            return Ok(false);
        }
        while folder.is_listening() {
            sleep(EXIT_POLL).await;
        }
        Ok(true)
    };
    match timeout(GREETING_DEADLINE, ask).await.unwrap_or(Err(Error::Silent)) {
        Ok(is_gone) => is_gone,
        Err(Error::Gone(_)) => true,
        Err(Error::Silent | Error::OtherVersion(_)) => {
            folder.clear().await;
            true
        }
    }
}

/// Dismisses every host that has no gateway, also in mid-turn.
pub async fn dismiss_all(hosts: &Path) {
    let mut dismissals = tokio::task::JoinSet::new();
    for key in HostFolder::sessions(hosts) {
        let folder = HostFolder::of(hosts, &key);
        dismissals.spawn(async move { dismiss(&folder, Dismissal::EvenInTurn).await });
    }
    dismissals.join_all().await;
}

/// The same in two processes only if they run the same file.
pub fn build() -> &'static str {
    static BUILD: LazyLock<String> = LazyLock::new(|| {
        let file = drover_process::Spawner::of_this_process().executable().metadata();
        format!("{:?}", file.map(|it| (it.len(), it.modified().ok())).ok())
    });
    &BUILD
}
