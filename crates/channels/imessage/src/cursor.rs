//! How far we have read, in a form that shows when the database is no longer the same.

use drover_domain::chat::ChannelError;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::echo::Twins;
use crate::imsg::{Imsg, MAX_LISTED};
use crate::rows::Row;

/// How far the Mac's clock may be behind ours.
pub const CLOCK_SLACK: SignedDuration = SignedDuration::from_mins(5);
const AROUND: SignedDuration = SignedDuration::from_secs(1);

/// It is stored as JSON, so it may gain fields but never lose one.
#[derive(Debug, Serialize, Deserialize)]
pub struct Cursor {
    /// What was written up to then is history, whatever row it gets.
    floor: Timestamp,
    /// When the most recent of the rows read was written.
    newest: Timestamp,
    last: Option<LastRow>,
    pub twins: Twins,
}

/// The last row read, with what it takes to find it again.
#[derive(Debug, Serialize, Deserialize)]
struct LastRow {
    row: i64,
    guid: String,
    chat: i64,
    at: Timestamp,
}

impl Cursor {
    /// For an account's first connection: all that is there is history.
    pub async fn at_the_end(imsg: &mut Imsg) -> Result<Self, ChannelError> {
        let now = Timestamp::now();
        let latest = imsg.chats(1).await?.first().map(|chat| chat.last_message_at);
        let floor = latest.unwrap_or(Timestamp::MIN).clamp(now - CLOCK_SLACK, now);
        Ok(Self { floor, newest: floor, last: None, twins: Twins::default() })
    }

    pub fn is_history(&self, row: &Row) -> bool {
        row.created_at <= self.floor
    }

    pub fn pass(&mut self, row: &Row) {
        // A message that is scheduled bears a time to come.
        self.newest = self.newest.max(row.created_at.min(Timestamp::now()));
        if row.chat_id > 0 {
            let guid = row.guid.clone();
            let chat = row.chat_id;
            let at = row.created_at;
            self.last = Some(LastRow { row: row.id, guid, chat, at });
        }
    }

    /// The row after which reading goes on, in the database that this imsg has.
    pub async fn find(&mut self, imsg: &mut Imsg) -> Result<i64, ChannelError> {
        if let Some(LastRow { row, guid, chat, at }) = &self.last {
            let span = (at.checked_sub(AROUND).ok(), at.checked_add(AROUND).ok());
            let rows = imsg.history(*chat, span, MAX_LISTED).await?;
            if rows.iter().any(|it| it.id == *row && it.guid == *guid) {
                return Ok(*row);
            }
            tracing::info!("the Messages database has changed; reading on from {}", self.newest);
        }
        // Only times still mean something.
        self.floor = self.newest;
        self.last = None;
        // The end is taken first, so what arrives during the search lies after it.
        let mut after = match imsg.chats(1).await?.first() {
            Some(chat) => {
                imsg.history(chat.id, (None, None), 1).await?.first().map_or(0, |it| it.id)
            }
            None => 0,
        };
        let floor = self.floor;
        let chats = imsg.chats_until(|chat| chat.last_message_at <= floor).await?;
        for chat in chats.iter().filter(|chat| chat.last_message_at > floor) {
            let rows = imsg.history(chat.id, (Some(floor), None), MAX_LISTED).await?;
            let unread = rows.iter().filter(|row| !self.is_history(row));
            after = unread.fold(after, |after, row| after.min(row.id.saturating_sub(1)));
        }
        Ok(after.max(0))
    }
}
