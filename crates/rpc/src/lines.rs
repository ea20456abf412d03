use std::ops::Range;

use tokio::io::{AsyncRead, AsyncReadExt};

use crate::Error;

const READ_BYTES: usize = 64 * 1024;

/// Splits a stream into lines of bounded length, and lends them out without copying.
pub struct Lines<R> {
    reader: R,
    limit: usize,
    buffer: Vec<u8>,
    /// Where the next line begins.
    start: usize,
    /// No newline lies between `start` and here.
    searched: usize,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub fn new(reader: R, limit: usize) -> Self {
        Self { reader, limit, buffer: Vec::new(), start: 0, searched: 0 }
    }

    /// The place of the next line, if it has arrived whole. It holds until the next `fill`.
    pub fn take(&mut self) -> Option<Range<usize>> {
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
        if self.buffer.len() > self.limit {
            return Err(Error::LineTooLong);
        }
        if self.buffer.len() < READ_BYTES {
            self.buffer.shrink_to(2 * READ_BYTES);
        }
        self.buffer.reserve(READ_BYTES);
        match self.reader.read_buf(&mut self.buffer).await {
            Ok(1..) => Ok(()),
            _ if self.buffer.is_empty() => Err(Error::Closed),
            // The stream's last line may lack its newline.
            _ => {
                self.buffer.push(b'\n');
                Ok(())
            }
        }
    }
}
