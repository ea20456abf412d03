//! How large a frame may be, and how a page of a list stays within that.

use drover_domain::json;
use serde::Serialize;

/// The largest frame that the gateway takes, which it announces as `maxPayload`.
pub const MAX_PAYLOAD_BYTES: usize = 25 << 20;
/// The JSON of one page's rows. The rest of the frame is left to the fields around them.
pub const MAX_PAGE_BYTES: usize = MAX_PAYLOAD_BYTES - (1 << 20);

/// Drops the rows that would take a page past [`MAX_PAGE_BYTES`], and returns whether there were
/// any. The first row always stays, so that a reader gets on.
pub fn fit_page(rows: &mut Vec<impl Serialize>) -> bool {
    let mut bytes = 0;
    let overflow = rows.iter().position(|row| {
        bytes += json::size(row) + 1;
        bytes > MAX_PAGE_BYTES
    });
    let end = overflow.map(|index| index.max(1)).filter(|end| *end < rows.len());
    end.inspect(|end| rows.truncate(*end)).is_some()
}
