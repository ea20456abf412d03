//! What a message holds besides its `text`: tables, files, and the cards that apps post.

use drover_domain::chat::{Quote, QuoteKind, Recording, RemoteFile};
use drover_web::Json;
use serde_json::Value;

use crate::mrkdwn;

/// What the sender has pasted or linked, and Slack keeps out of the text.
pub fn pasted(message: &Value) -> impl Iterator<Item = String> {
    let own = message.list("/attachments").iter().filter(|it| !it.has("/is_share"));
    let blocks = [message].into_iter().chain(own).flat_map(|it| it.list("/blocks"));
    let tables = blocks.filter(|it| it.text("/type") == "table").map(|table| {
        let row = |row: &Value| row.list("").iter().map(flat).collect::<Vec<_>>().join(" | ");
        table.list("/rows").iter().map(row).collect::<Vec<_>>().join("\n")
    });
    let elsewhere = message.list("/files").iter().filter(|it| it.has("/is_external"));
    tables.chain(
        elsewhere.map(|it| format!("[Link: {} {}]", it.text("/name"), it.text("/url_private"))),
    )
}

/// The words of a cell, or of a block.
fn flat(node: &Value) -> String {
    let own = ["/text", "/text/text", "/value", "/url"].into_iter().find_map(|it| node.parsed(it));
    let inner = node.list("/elements").iter().map(flat);
    let fields = node.list("/fields").iter().map(|it| format!("\n{}", flat(it)));
    own.into_iter().chain(inner).chain(fields).collect()
}

pub fn files(message: &Value) -> Vec<RemoteFile> {
    let file = |file: &Value| RemoteFile {
        // In a channel that is shared with another company, there is only the id.
        handle: address(file).unwrap_or_else(|| file.text("/id").to_owned()),
        name: file.text("/name").to_owned(),
        media_type: file.parsed("/mimetype"),
        bytes: file.parsed("/size"),
        voice: (file.text("/subtype") == "slack_audio")
            .then(|| Recording { seconds: file.parsed::<u64>("/duration_ms").map(|ms| ms / 1000) }),
    };
    message.list("/files").iter().filter(|it| !it.has("/is_external")).map(file).collect()
}

/// A PDF's `url_private` only redirects to a viewer.
pub fn address(file: &Value) -> Option<String> {
    file.parsed("/url_private_download").or_else(|| file.parsed("/url_private"))
}

/// An alert's words are often all in blocks or attachments.
pub fn quote(kind: QuoteKind, message: &Value) -> Option<Quote> {
    let mut lines = Vec::new();
    for part in [message].into_iter().chain(message.list("/attachments")) {
        let blocks = part.list("/blocks").iter();
        let blocks =
            blocks.filter(|it| ["header", "section", "context"].contains(&it.text("/type")));
        let own = ["/pretext", "/title", "/text"].map(|it| part.text(it).to_owned());
        for line in own.into_iter().chain(blocks.chain(part.list("/fields")).map(flat)) {
            let line = mrkdwn::as_typed(line.trim());
            lines.extend((!line.is_empty() && !lines.contains(&line)).then_some(line));
        }
    }
    lines.extend(pasted(message));
    Quote::new(kind, &lines.join("\n"), files(message))
}
