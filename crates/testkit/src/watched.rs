//! A program under test, in pipes or at a terminal, whose output can be waited for.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, PidfdFlags, Signal};
use rustix::pty::OpenptFlags;
use serde_json::Value;

/// How long anything may take before it counts as hung. It bounds a failure, and times nothing.
pub const TIMEOUT: Duration = Duration::from_secs(90);

#[derive(Default)]
struct Seen {
    bytes: Vec<u8>,
    /// Where the last expectation was met.
    cursor: usize,
    ended: bool,
}

#[derive(Clone, Default)]
struct Stream(Arc<(Mutex<Seen>, Condvar)>);

impl Stream {
    fn of(mut source: impl Read + Send + 'static) -> Self {
        let stream = Self::default();
        let shared = Arc::clone(&stream.0);
        std::thread::spawn(move || {
            let mut buffer = vec![0; 64 * 1024];
            loop {
                let count = source.read(&mut buffer).unwrap_or(0);
                let mut seen = shared.0.lock().unwrap();
                seen.bytes.extend_from_slice(&buffer[..count]);
                seen.ended = count == 0;
                shared.1.notify_all();
                if seen.ended {
                    break;
                }
            }
        });
        stream
    }

    /// Waits for `text` to appear after what was last waited for.
    fn await_text(&self, text: &str) -> bool {
        // Each look begins where the last one ended, or a long line would be read again for every chunk.
        let mut searched = 0;
        let mut find = |seen: &Seen| {
            let start = seen.cursor.max(searched);
            let found =
                seen.bytes[start..].windows(text.len()).position(|it| it == text.as_bytes());
            searched = found.map_or(seen.bytes.len().saturating_sub(text.len()), |at| start + at);
            found.map(|at| start + at)
        };
        let pending = |seen: &mut Seen| !seen.ended && find(seen).is_none();
        let (mut seen, _) =
            self.0.1.wait_timeout_while(self.0.0.lock().unwrap(), TIMEOUT, pending).unwrap();
        find(&seen).map(|at| seen.cursor = at + text.len()).is_some()
    }

    fn so_far(&self) -> String {
        String::from_utf8_lossy(&self.0.0.lock().unwrap().bytes).into_owned()
    }

    fn whole(&self) -> String {
        let waited =
            self.0.1.wait_timeout_while(self.0.0.lock().unwrap(), TIMEOUT, |seen| !seen.ended);
        let (seen, timeout) = waited.unwrap();
        assert!(!timeout.timed_out(), "something still holds the program's output open");
        String::from_utf8(seen.bytes.clone()).expect("output is UTF-8")
    }
}

pub struct Watched {
    child: Child,
    input: Option<File>,
    stdout: Stream,
    stderr: Stream,
}

impl Watched {
    pub fn piped(mut command: Command) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let input = child.stdin.take().map(|stdin| OwnedFd::from(stdin).into());
        let (stdout, stderr) =
            (Stream::of(child.stdout.take().unwrap()), Stream::of(child.stderr.take().unwrap()));
        Self { child, input, stdout, stderr }
    }

    /// Both outputs go to one screen, which either can be used to read.
    pub fn at_terminal(mut command: Command) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let ours = File::from(rustix::pty::openpt(flags).unwrap());
        rustix::pty::unlockpt(&ours).unwrap();
        let theirs = rustix::pty::ioctl_tiocgptpeer(&ours, flags).unwrap();
        let end = || theirs.try_clone().unwrap();
        let child = command.stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();
        let screen = Stream::of(ours.try_clone().unwrap());
        Self { child, input: Some(ours), stdout: screen.clone(), stderr: screen }
    }

    /// Waits for `text` on stdout. False means that the program ended without it.
    pub fn prints(&self, text: &str) -> bool {
        self.stdout.await_text(text)
    }

    #[track_caller]
    pub fn expect_out(&self, text: &str) {
        assert!(self.prints(text), "{text:?} never came on stdout\n{}", self.transcript());
    }

    #[track_caller]
    pub fn expect_err(&self, text: &str) {
        assert!(
            self.stderr.await_text(text),
            "{text:?} never came on stderr\n{}",
            self.transcript()
        );
    }

    /// Like [`expect_err`](Self::expect_err), for a line that may come before the last one waited for.
    #[track_caller]
    pub fn expect_in_log(&self, text: &str) {
        self.stderr.0.0.lock().unwrap().cursor = 0;
        self.expect_err(text);
    }

    /// The rest of the line on stdout, after what was last waited for.
    #[track_caller]
    pub fn next_line(&self) -> String {
        let seen = || self.stdout.0.0.lock().unwrap();
        let start = seen().cursor;
        self.expect_out("\n");
        let seen = seen();
        String::from_utf8_lossy(&seen.bytes[start..seen.cursor]).into_owned()
    }

    fn transcript(&self) -> String {
        format!("stdout: {}\nstderr: {}", self.stdout.so_far(), self.stderr.so_far())
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.input.as_mut().unwrap().write_all(bytes.as_ref()).unwrap();
    }

    pub fn pid(&self) -> i32 {
        Pid::from_child(&self.child).as_raw_pid()
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Closes the program's stdin and waits for its end.
    #[track_caller]
    pub fn finish(mut self) -> Finished {
        self.input = None;
        assert!(ends_within(self.pid(), TIMEOUT), "the program did not end\n{}", self.transcript());
        let code = self.child.wait().unwrap().code();
        Finished { code, stdout: self.stdout.whole(), stderr: self.stderr.whole() }
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[derive(Debug)]
pub struct Finished {
    /// `None` when a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn exited(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exited(0)
    }

    #[track_caller]
    pub fn told(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "stderr lacks {text:?}: {self:#?}");
        self
    }

    /// Stdout, which must be exactly one document.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }

    #[track_caller]
    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

fn ends_within(pid: i32, limit: Duration) -> bool {
    let Ok(pidfd) = rustix::process::pidfd_open(Pid::from_raw(pid).unwrap(), PidfdFlags::empty())
    else {
        return true;
    };
    let limit = limit.try_into().unwrap();
    rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&pidfd, PollFlags::IN)], Some(&limit)))
        .unwrap()
        > 0
}

pub fn is_alive(pid: i32) -> bool {
    !ends_within(pid, Duration::ZERO)
}

#[track_caller]
pub fn await_exit(pid: i32) {
    assert!(ends_within(pid, TIMEOUT), "process {pid} is still alive");
}
