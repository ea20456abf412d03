//! How large a frame may be, and how a page of a list stays within that.

use std::io;

use serde::Serialize;

/// The largest frame that the gateway takes, which it announces as `maxPayload`.
pub const MAX_PAYLOAD_BYTES: usize = 25 << 20;
/// The JSON of one page's rows. The rest of the frame is left to the fields around them.
pub const MAX_PAGE_BYTES: usize = MAX_PAYLOAD_BYTES - (1 << 20);

/// The length of a value's JSON, found without building it.
pub fn json_bytes(value: &impl Serialize) -> usize {
    struct Counter(usize);
    impl io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut counter = Counter(0);
    // A value that cannot be written fails where it is sent.
    let _ = serde_json::to_writer(&mut counter, value);
    counter.0
}

/// Drops the rows that would take a page past [`MAX_PAGE_BYTES`], and returns whether there were
/// any. The first row always stays, so that a reader gets on.
pub fn fit_page(rows: &mut Vec<impl Serialize>) -> bool {
    let mut bytes = 0;
    let overflow = rows.iter().position(|row| {
        bytes += json_bytes(row) + 1;
        bytes > MAX_PAGE_BYTES
    });
    let end = overflow.map(|index| index.max(1)).filter(|end| *end < rows.len());
    end.inspect(|end| rows.truncate(*end)).is_some()
}
