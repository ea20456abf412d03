//! The file in which a gateway writes down a running turn, so that the next gateway can go on with it.
//!
//! A record is written before it has any effect. The file is not synced: it has to outlast only this
//! process, since no host outlasts the machine.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use drover_config::{StatePaths, create_private};
use drover_domain::{
    ApprovalId, EventSeq, GrantId, PermissionProfile, RunId, SignalSeq, Status, Ticket, TurnEvent,
    Verdict,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::request::Allowance;
use crate::stored_request::OpenApproval;

const MAX_BYTES: u64 = 1 << 30;

/// A later release may read these, so their JSON may gain fields but never lose one.
#[derive(Serialize, Deserialize)]
pub enum Record {
    Begun {
        at: Timestamp,
        /// The number before that of the log's first event.
        log_start: EventSeq,
        /// The row of the session that the turn has set aside.
        replaces: Option<i64>,
    },
    Event(TurnEvent),
    Joined {
        run: RunId,
        text: String,
        by: Option<String>,
    },
    Profile(PermissionProfile),
    Allowed(Allowance),
    Asked(Ticket, Box<OpenApproval>),
    Decided {
        ticket: Ticket,
        label: String,
        verdict: Verdict,
        /// The allowance that this has used up.
        used: Option<GrantId>,
    },
    /// The call has gone, and its request stays open.
    Outlasted(ApprovalId),
    /// The agent itself asks, and not a tool of ours.
    Questioned(Ticket, Box<drover_domain::Questions>),
    Replied(Ticket, drover_domain::Chosen),
    Stopping(Status),
    /// The gateway has left the turn to the next one.
    Left,
    Resumed,
    /// A new worker has taken the turn up.
    Restarted,
}

#[derive(Serialize, Deserialize)]
pub struct Line {
    /// The last signal that the turn had taken from its host.
    pub signal: SignalSeq,
    /// How much of its time limit it had used.
    pub spent: Duration,
    pub record: Record,
}

pub struct Journal {
    file: File,
    path: PathBuf,
    bytes: u64,
}

/// A run's id is its caller's choice, and so no safe name.
pub fn path_of(paths: &StatePaths, run: &RunId) -> PathBuf {
    paths.journals().join(format!("{:x}", Sha256::digest(run.as_str())))
}

impl Journal {
    pub fn create(path: PathBuf) -> io::Result<Self> {
        let create =
            || File::options().write(true).create(true).truncate(true).mode(0o600).open(&path);
        let file = create()
            .or_else(|_| create_private(path.parent().unwrap_or(&path)).and_then(|()| create()))?;
        Ok(Self { file, path, bytes: 0 })
    }

    /// Gives each line to `take`, and cuts off one that a crash has left half written.
    pub fn reopen(path: &Path, mut take: impl FnMut(Line)) -> io::Result<Self> {
        let file = File::options().read(true).append(true).open(path)?;
        let mut reader = BufReader::new(&file);
        let mut text = Vec::new();
        let mut bytes = 0;
        while reader.read_until(b'\n', &mut text)? > 0 && text.ends_with(b"\n") {
            take(serde_json::from_slice(&text)?);
            bytes += text.len() as u64;
            text.clear();
        }
        file.set_len(bytes)?;
        Ok(Self { file, path: path.to_owned(), bytes })
    }

    pub fn append(&mut self, line: &Line) -> io::Result<()> {
        let mut text = serde_json::to_vec(line)?;
        text.push(b'\n');
        self.bytes += text.len() as u64;
        if self.bytes > MAX_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.file.write_all(&text)
    }

    pub fn remove(self) {
        let _ = fs::remove_file(self.path);
    }
}
