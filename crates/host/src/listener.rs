//! A host's end of its connections.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use serde::Serialize;
use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;

use crate::wire::{Lines, Order, Request, VERSION, line};

pub struct Listener {
    socket: UnixListener,
    /// The session's lock, and the port of its bridge if it has one. Each newcomer gets them.
    descriptors: Arc<[OwnedFd]>,
    /// Each greeting is a task, so that a silent newcomer holds nothing up.
    greetings: JoinSet<io::Result<(Connection, Request)>>,
}

impl Listener {
    pub fn new(
        socket: std::os::unix::net::UnixListener,
        descriptors: Vec<OwnedFd>,
    ) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        let socket = UnixListener::from_std(socket)?;
        Ok(Self { socket, descriptors: descriptors.into(), greetings: JoinSet::new() })
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> (Connection, Request) {
        loop {
            tokio::select! {
                accepted = self.socket.accept() => if let Ok((stream, _)) = accepted {
                    self.greetings.spawn(greet(stream, Arc::clone(&self.descriptors)));
                },
                Some(greeted) = self.greetings.join_next() => if let Ok(Ok(newcomer)) = greeted {
                    return newcomer;
                },
            }
        }
    }
}

async fn greet(
    mut stream: UnixStream,
    descriptors: Arc<[OwnedFd]>,
) -> io::Result<(Connection, Request)> {
    let lent: Vec<_> = descriptors.iter().map(AsFd::as_fd).collect();
    stream
        .async_io(Interest::WRITABLE, || drover_process::send_descriptors(&stream, &lent))
        .await?;
    stream.write_all(&line(&VERSION)?).await?;
    let mut connection = Connection::new(stream);
    let (request, _) = connection.lines.read().await?;
    Ok((connection, request))
}

/// Sending never waits, so a gateway that does not read cannot keep the host from its next one.
pub struct Connection {
    pub lines: Lines<OwnedReadHalf>,
    writer: OwnedWriteHalf,
    unsent: VecDeque<u8>,
}

impl Connection {
    pub fn new(stream: UnixStream) -> Self {
        let (reader, writer) = stream.into_split();
        Self { lines: Lines::new(reader), writer, unsent: VecDeque::new() }
    }

    pub fn send(&mut self, report: &impl Serialize) {
        self.send_line(&line(report).unwrap_or_default());
    }

    pub fn send_line(&mut self, line: &[u8]) {
        self.unsent.extend(line);
    }

    pub fn is_flushed(&self) -> bool {
        self.unsent.is_empty()
    }

    /// Writes what is unsent, while it waits for the next order. Cancel-safe.
    pub async fn next(&mut self) -> io::Result<Order> {
        loop {
            tokio::select! {
                biased;
                written = write_some(&mut self.writer, &mut self.unsent), if !self.unsent.is_empty() => {
                    // A gateway that has gone may still have left orders to read.
                    if written.is_err() {
                        self.unsent.clear();
                    }
                }
                order = self.lines.read() => return order.map(|(order, _)| order),
            }
        }
    }

    pub async fn flush(&mut self) {
        while !self.unsent.is_empty()
            && write_some(&mut self.writer, &mut self.unsent).await.is_ok()
        {}
    }
}

async fn write_some(writer: &mut OwnedWriteHalf, unsent: &mut VecDeque<u8>) -> io::Result<()> {
    let written = writer.write(unsent.as_slices().0).await?;
    unsent.drain(..written);
    if unsent.is_empty() {
        unsent.shrink_to(64 << 10);
    }
    Ok(())
}
