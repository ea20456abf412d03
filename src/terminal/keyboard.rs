use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal};
use std::os::fd::AsFd;
use std::sync::Arc;

use rustix::termios::{QueueSelector, tcflush, tcgetpgrp};
use tokio::sync::mpsc;

/// Lines typed at the terminal.
pub struct Keyboard {
    terminal: Arc<File>,
    /// Reading begins with the first question, so a run that asks nothing takes no input.
    lines: Option<mpsc::Receiver<String>>,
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
        (!in_background).then(|| Self { terminal: Arc::new(terminal), lines: None })
    }

    /// What was typed before a question was shown is no answer to it.
    pub fn forget_typeahead(&mut self) {
        let _ = tcflush(&*self.terminal, QueueSelector::IFlush);
        while self.lines.as_mut().is_some_and(|lines| lines.try_recv().is_ok()) {}
    }

    /// `None` once the input has ended. Cancel-safe.
    pub async fn line(&mut self) -> Option<String> {
        let lines = self.lines.get_or_insert_with(|| {
            let (sender, lines) = mpsc::channel(1);
            let terminal = BufReader::new(Arc::clone(&self.terminal));
            // A line that finds no room was not waited for, and is dropped like other typeahead.
            std::thread::spawn(move || {
                terminal.lines().map_while(Result::ok).for_each(|line| drop(sender.try_send(line)));
            });
            lines
        });
        lines.recv().await
    }
}
