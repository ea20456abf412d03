//! Reading a transcript page by page.

mod message;

use drover_domain::{
    AgentId, PageQuery, PageStart, Position, SessionId, SessionKey, TranscriptPage,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::message::*;
use crate::{ErrorCode, ErrorShape, MAX_PAGE_BYTES, SessionInfo};

const DEFAULT_LIMIT: u32 = 200;
const CURSOR_PREFIX: &str = "before:";
/// Escaping JSON once more at most doubles it, so a slice of this size fits a page.
const SLICE_BYTES: usize = MAX_PAGE_BYTES / 2;

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ChatHistoryParams {
    #[serde(alias = "key")]
    pub session_key: String,
    pub agent_id: Option<AgentId>,
    /// 200 unless given, and at most 1000. A page of large messages holds fewer.
    pub limit: Option<u32>,
    /// How many of the newest messages to pass over.
    pub offset: Option<u64>,
    /// An earlier page's `nextCursor`. Unlike an offset, it holds while messages are added.
    pub cursor: Option<String>,
    /// Leaves out the messages before this `position`, for a client that has them already.
    pub from: Option<Position>,
    /// Cuts each message's text to this many characters.
    pub max_chars: Option<usize>,
    /// If no session has the key now, reads the last that had it.
    pub include_closed: Option<bool>,
    /// Reads this session, which may have been closed or replaced.
    pub session_id: Option<SessionId>,
}

impl ChatHistoryParams {
    pub const MAX_LIMIT: u32 = 1000;

    /// Asks for the newest messages of a session.
    pub fn newest(key: &SessionKey, limit: u32) -> Self {
        Self { session_key: key.to_string(), limit: Some(limit), ..Self::default() }
    }

    /// What to read from the store for this page.
    pub fn query(&self) -> Result<PageQuery, ErrorShape> {
        let invalid = |message: String| ErrorCode::InvalidRequest.because(message);
        let limit = self.limit.unwrap_or(DEFAULT_LIMIT);
        if !(1..=Self::MAX_LIMIT).contains(&limit) {
            return Err(invalid(format!("limit must be from 1 to {}", Self::MAX_LIMIT)));
        }
        let start = match &self.cursor {
            None => PageStart::Newest { skipped: self.offset.unwrap_or(0) },
            Some(cursor) => {
                let position = cursor.strip_prefix(CURSOR_PREFIX).and_then(|it| it.parse().ok());
                let unknown = "cursor is not one of this gateway's. Begin again without one.";
                PageStart::Before(Position(position.ok_or_else(|| invalid(unknown.into()))?))
            }
        };
        // A reply that is longer than this will be cut, by `maxChars` or to fit the page.
        let shown = self.max_chars.unwrap_or(usize::MAX).saturating_mul(char::MAX.len_utf8());
        Ok(PageQuery {
            start,
            from: self.from.unwrap_or(Position::START),
            limit,
            max_bytes: MAX_PAGE_BYTES,
            reply_bytes: shown.min(MAX_PAGE_BYTES),
        })
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChatHistoryResponse {
    pub session_key: SessionKey,
    /// Null if there is no such session yet.
    pub session_id: Option<SessionId>,
    /// The oldest first.
    pub messages: Vec<HistoryMessage>,
    /// Whether there are earlier messages, other than those before `from`.
    pub has_more: bool,
    /// The `cursor` for the page before this one.
    pub next_cursor: Option<String>,
    /// The `offset` for the page before this one, unless this one was asked for by a cursor.
    pub next_offset: Option<u64>,
    pub total_messages: u64,
    pub session_info: Option<SessionInfo>,
}

impl ChatHistoryResponse {
    /// Makes the answer from the `page` that was read for [`ChatHistoryParams::query`]. It keeps the
    /// newest messages that fit a frame, and truncates one that would not fit even alone.
    pub fn new(
        params: &ChatHistoryParams,
        session_key: SessionKey,
        session_info: Option<SessionInfo>,
        page: TranscriptPage,
    ) -> Self {
        let mut room = MAX_PAGE_BYTES.saturating_sub(drover_domain::json::size(&session_info));
        let mut has_more = page.has_more;
        let mut messages = Vec::new();
        for mut message in page.messages.into_iter().rev().map(HistoryMessage::from) {
            if let Some(max) = params.max_chars {
                message.shorten(max);
            }
            let mut bytes = drover_domain::json::size(&message) + 1;
            if bytes > room && !messages.is_empty() {
                has_more = true;
                break;
            } else if bytes > room {
                message.truncate();
                bytes = drover_domain::json::size(&message) + 1;
            }
            room = room.saturating_sub(bytes);
            messages.push(message);
        }
        messages.reverse();
        let oldest = messages.first().filter(|_| has_more);
        let by_offset = has_more && params.cursor.is_none();
        Self {
            session_key,
            session_id: session_info.as_ref().map(|it| it.session_id.clone()),
            has_more,
            next_cursor: oldest.map(|it| format!("{CURSOR_PREFIX}{}", it.position.0)),
            next_offset: by_offset.then(|| params.offset.unwrap_or(0) + messages.len() as u64),
            messages,
            total_messages: page.total,
            session_info,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ChatMessageParams {
    pub session_key: String,
    pub agent_id: Option<AgentId>,
    /// The message's `position` in `chat.history`.
    pub position: Position,
    /// An earlier answer's `nextOffset`.
    pub offset: Option<usize>,
}

/// One slice of a message that is too large for `chat.history`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChatMessageResponse {
    /// Joined in order, the slices are the JSON of the whole message.
    pub json: String,
    /// The `offset` of the next slice, if there is one.
    pub next_offset: Option<usize>,
}

impl ChatMessageResponse {
    /// `None` if no slice of the message begins at `offset`.
    pub fn new(message: &HistoryMessage, offset: usize) -> Option<Self> {
        let whole = serde_json::to_string(message).ok()?;
        let end = whole.floor_char_boundary(offset.saturating_add(SLICE_BYTES));
        let json = whole.get(offset..end)?.to_owned();
        Some(Self { json, next_offset: (end < whole.len()).then_some(end) })
    }
}
