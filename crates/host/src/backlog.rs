//! The signals that no gateway has acknowledged.

use std::collections::VecDeque;
use std::io;

use drover_domain::{Signal, SignalSeq};

use crate::wire::{Report, line};

#[derive(Default)]
pub struct Backlog {
    lines: VecDeque<(SignalSeq, Vec<u8>)>,
    bytes: usize,
    last: SignalSeq,
}

impl Backlog {
    /// Gives the signal its number, and returns its line.
    pub fn push(&mut self, signal: Signal) -> io::Result<&[u8]> {
        self.last.0 += 1;
        let line = line(&Report::Signal(self.last, signal))?;
        self.bytes += line.len();
        Ok(&self.lines.push_back_mut((self.last, line)).1)
    }

    pub fn acknowledge(&mut self, seq: SignalSeq) {
        while let Some((_, line)) = self.lines.pop_front_if(|(own, _)| *own <= seq) {
            self.bytes -= line.len();
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn lines(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.lines.iter().map(|(_, line)| line.as_slice())
    }
}
