use std::ops::Range;

use tokio::io::{AsyncRead, AsyncReadExt};

use crate::Error;

const READ_BYTES: usize = 64 * 1024;

const LENGTH_HEADER: &str = "Content-Length:";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    Lines,
    /// A `Content-Length` header, an empty line, and that many bytes.
    Headers,
}

impl Framing {
    pub(crate) fn wrap(self, mut message: Vec<u8>) -> Vec<u8> {
        match self {
            Self::Lines => message.push(b'\n'),
            Self::Headers => drop(
                message
                    .splice(..0, format!("{LENGTH_HEADER} {}\r\n\r\n", message.len()).into_bytes()),
            ),
        }
        message
    }
}

/// Splits a stream into messages of bounded length, and lends them out without copying.
pub struct Frames<R> {
    reader: R,
    pub framing: Framing,
    /// The length that the headers so far have given.
    announced: Option<usize>,
    /// The same, once they have ended.
    awaited: Option<usize>,
    limit: usize,
    buffer: Vec<u8>,
    /// Where the next line begins.
    start: usize,
    /// No newline lies between `start` and here.
    searched: usize,
}

impl<R: AsyncRead + Unpin> Frames<R> {
    pub fn new(reader: R, framing: Framing, limit: usize) -> Self {
        Self {
            reader,
            framing,
            announced: None,
            awaited: None,
            limit,
            buffer: Vec::new(),
            start: 0,
            searched: 0,
        }
    }

    /// The place of the next message, if it has arrived whole. It holds until the next `fill`.
    pub fn take(&mut self) -> Option<Range<usize>> {
        if self.framing == Framing::Lines {
            return self.take_line();
        }
        while self.awaited.is_none() {
            let line = self.take_line()?;
            let header = str::from_utf8(self.get(line)).map_or("?", str::trim);
            if header.is_empty() {
                self.awaited = self.announced.take();
            } else if let Some(length) = header.strip_prefix(LENGTH_HEADER) {
                self.announced = length.trim().parse().ok();
            }
        }
        let end = self.start.checked_add(self.awaited?).filter(|end| *end <= self.buffer.len())?;
        self.searched = end;
        self.awaited = None;
        Some(std::mem::replace(&mut self.start, end)..end)
    }

    fn take_line(&mut self) -> Option<Range<usize>> {
        let Some(offset) = memchr::memchr(b'\n', self.buffer.get(self.searched..)?) else {
            self.searched = self.buffer.len();
            return None;
        };
        let line = self.start..self.searched + offset;
        self.start = line.end + 1;
        self.searched = self.start;
        Some(line)
    }

    pub fn get(&self, line: Range<usize>) -> &[u8] {
        self.buffer.get(line).unwrap_or_default()
    }

    /// Reads more; call it when `take` has nothing. Cancel-safe.
    pub async fn fill(&mut self) -> Result<(), Error> {
        self.buffer.drain(..self.start);
        self.searched -= self.start;
        self.start = 0;
        if self.buffer.len().max(self.awaited.unwrap_or_default()) > self.limit {
            return Err(Error::LineTooLong);
        }
        if self.buffer.len() < READ_BYTES {
            self.buffer.shrink_to(2 * READ_BYTES);
        }
        self.buffer.reserve(READ_BYTES);
        match self.reader.read_buf(&mut self.buffer).await {
            Ok(1..) => Ok(()),
            _ if self.buffer.is_empty() || self.framing == Framing::Headers => Err(Error::Closed),
            // The stream's last line may lack its newline.
            _ => {
                self.buffer.push(b'\n');
                Ok(())
            }
        }
    }
}
