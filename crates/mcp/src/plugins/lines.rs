//! Prunes each line of a stream before rmcp, which has no limit on values, parses it.

use std::io;

use drover_domain::json;
use futures_util::stream;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio_util::io::StreamReader;

use super::MAX_MESSAGE_BYTES;

/// A line that is too long passes as it is, for rmcp to refuse.
pub fn pruned(input: impl AsyncRead + Send + Unpin + 'static) -> impl AsyncRead + Send + Unpin {
    let next = |(mut input, is_within_a_line): (BufReader<_>, bool)| async move {
        let mut line = Vec::new();
        (&mut input).take(MAX_MESSAGE_BYTES as u64 + 1).read_until(b'\n', &mut line).await?;
        let is_whole = line.len() <= MAX_MESSAGE_BYTES;
        let goes_on = !line.ends_with(b"\n");
        if is_whole && !is_within_a_line && json::has_too_many_values(&line) {
            let text = String::from_utf8_lossy(&line);
            line = format!("{}\n", json::prune(text.trim_end())).into_bytes();
        }
        io::Result::Ok((!line.is_empty()).then(|| (io::Cursor::new(line), (input, goes_on))))
    };
    StreamReader::new(Box::pin(stream::try_unfold((BufReader::new(input), false), next)))
}
