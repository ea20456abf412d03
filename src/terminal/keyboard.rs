use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, PoisonError};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::termios::{
    LocalModes, OptionalActions, QueueSelector, SpecialCodeIndex, Termios, tcflush, tcgetattr,
    tcgetpgrp, tcsetattr,
};

/// The most that a terminal holds of one line.
const LINE_BYTES: usize = 4096;

/// Lines typed at the terminal. It reads only while a line is awaited, and so leaves all other input
/// to the shell or the line editor.
pub struct Keyboard {
    terminal: File,
    /// The start of a line, which Ctrl-D sends ahead.
    typed: Vec<u8>,
    has_ended: bool,
    typeahead: Option<Typeahead>,
}

/// What a person typed during a turn, and must get back if it is not sent after that turn.
#[derive(Clone)]
pub struct Typeahead(Arc<Mutex<Vec<u8>>>);

/// Ctrl-C leaves what has been typed in the terminal, for as long as this exists.
pub struct NoFlush(Termios);

impl Typeahead {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    pub fn keep_through_interrupt() -> Option<NoFlush> {
        let usual = tcgetattr(io::stdin()).ok()?;
        let mut mode = usual.clone();
        mode.local_modes.insert(LocalModes::NOFLSH);
        tcsetattr(io::stdin(), OptionalActions::Now, &mode).ok().map(|()| NoFlush(usual))
    }

    /// Takes all that waits in the terminal, an unfinished line included.
    pub fn collect(&self) {
        let stdin = io::stdin();
        let mut buffer = [0; LINE_BYTES];
        let Ok(usual) = tcgetattr(&stdin) else { return };
        let mut mode = usual.clone();
        mode.local_modes.remove(LocalModes::ICANON);
        mode.special_codes[SpecialCodeIndex::VMIN] = 0;
        mode.special_codes[SpecialCodeIndex::VTIME] = 0;
        if tcsetattr(&stdin, OptionalActions::Now, &mode).is_ok() {
            let count = rustix::io::read(&stdin, &mut buffer).unwrap_or(0);
            self.0
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .extend(buffer.into_iter().take(count));
            let _ = tcsetattr(&stdin, OptionalActions::Now, &usual);
        }
    }

    pub fn add_line(&self, line: &str) {
        let mut bytes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        bytes.extend(line.bytes().chain([b'\n']));
    }

    pub fn take(&self) -> String {
        let bytes = std::mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner));
        String::from_utf8_lossy(&bytes)
            .replace(|c: char| c.is_control() && c != '\n', "")
            .trim()
            .to_owned()
    }
}

impl Drop for NoFlush {
    fn drop(&mut self) {
        let _ = tcsetattr(io::stdin(), OptionalActions::Now, &self.0);
    }
}

impl Keyboard {
    /// `None` unless a person can both see a question and answer it.
    pub fn find(stdin_is_the_message: bool) -> Option<Self> {
        let terminal = match (io::stderr().is_terminal(), io::stdin().is_terminal()) {
            (true, true) => File::from(io::stdin().as_fd().try_clone_to_owned().ok()?),
            (true, false) if stdin_is_the_message => File::open("/dev/tty").ok()?,
            _ => return None,
        };
        // A background job that touches its terminal is stopped, timeout and all.
        let in_background =
            tcgetpgrp(&terminal).is_ok_and(|group| group != rustix::process::getpgrp());
        (!in_background).then(|| Self {
            terminal,
            typed: Vec::new(),
            has_ended: false,
            typeahead: None,
        })
    }

    pub fn keeping(self, typeahead: Typeahead) -> Self {
        Self { typeahead: Some(typeahead), ..self }
    }

    /// What was typed before a question was shown is no answer to it.
    pub fn set_typeahead_aside(&mut self) {
        self.typeahead.iter().for_each(Typeahead::collect);
        let _ = tcflush(&self.terminal, QueueSelector::IFlush);
        self.typed.clear();
    }

    /// Takes input again after Ctrl-D.
    pub fn read_on(&mut self) {
        self.has_ended = false;
    }

    /// `None` once the input has ended. Cancel-safe.
    pub async fn line(&mut self) -> Option<String> {
        while !self.has_ended {
            self.has_ended = !self.read().await.is_ok_and(|count| count > 0);
            if let Some(line) = self.typed.strip_suffix(b"\n") {
                let line = String::from_utf8_lossy(line).trim_end_matches('\r').to_owned();
                self.typed.clear();
                return Some(line);
            }
        }
        None
    }

    /// The terminal is shared with the shell, so it must stay blocking. Another thread only waits for
    /// it, until it has a whole line or this future is dropped.
    async fn read(&mut self) -> io::Result<usize> {
        let terminal = self.terminal.try_clone()?;
        let (dropped, _kept) = io::pipe()?;
        let wait = move || {
            let mut either = [terminal.as_fd(), dropped.as_fd()]
                .map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN));
            rustix::io::retry_on_intr(|| poll(&mut either, None))
        };
        tokio::task::spawn_blocking(wait).await??;
        let mut buffer = vec![0; LINE_BYTES];
        let count = self.terminal.read(&mut buffer)?;
        self.typed.extend(buffer.into_iter().take(count));
        Ok(count)
    }
}
