//! Reading the database from the cursor on.
//!
//! A subscription stays with the file that it began on, and says nothing when that is replaced or its
//! link dies. So after a silence it is ended, and a new imsg finds the cursor again.

use std::convert::Infallible;

use drover_config::Service;
use drover_domain::chat::{ChannelError, Fault, Inbound, Inbox, Message};
use drover_domain::clock::steady_now;
use jiff::SignedDuration;
use tokio::time::timeout;

use crate::IMessage;
use crate::cursor::Cursor;
use crate::echo::Note;
use crate::imsg::{Imsg, WatchEvent};
use crate::rows::Row;

/// Older messages start nothing. The inbox knows a repeat for twice as long.
pub const MAX_AGE: SignedDuration = SignedDuration::from_hours(7 * 24);

struct Watch<'a> {
    channel: &'a IMessage,
    inbox: &'a dyn Inbox,
    cursor: Cursor,
    is_announced: bool,
}

pub async fn run(channel: &IMessage, inbox: &dyn Inbox) -> Result<Infallible, ChannelError> {
    let mut imsg = Imsg::start(&channel.mac)?;
    let stored = inbox.bookmark().await?.and_then(|it| serde_json::from_str(&it).ok());
    let cursor = match stored {
        Some(cursor) => cursor,
        None => Cursor::at_the_end(&mut imsg).await?,
    };
    let mut watch = Watch { channel, inbox, cursor, is_announced: false };
    // At once, or a crash would make history of what is written from now on.
    watch.hand_over(Vec::new()).await?;
    loop {
        watch.follow(imsg).await?;
        imsg = Imsg::start(&channel.mac)?;
    }
}

impl Watch<'_> {
    /// Returns when the subscription should be made anew.
    async fn follow(&mut self, mut imsg: Imsg) -> Result<(), ChannelError> {
        let after = self.cursor.find(&mut imsg).await?;
        let after = self.catch_up(&mut imsg, after).await?;
        let mut news = imsg.subscribe(after).await?;
        let mut has_read = false;
        if !std::mem::replace(&mut self.is_announced, true) {
            self.inbox.caught_up(&self.channel.mac.name()).await?;
        }
        loop {
            let mut rows = Vec::new();
            let mut end = None;
            for item in news {
                match item {
                    WatchEvent::Row(row) => rows.push(*row),
                    other => end = Some(other),
                }
            }
            if !rows.is_empty() {
                has_read = true;
                self.hand_over(rows).await?;
            }
            match end {
                None => {}
                Some(WatchEvent::Failure(cause)) => {
                    return Err(Fault::PASSING.because(format!("imsg's watch failed: {cause}")));
                }
                Some(_) if has_read => return Ok(()),
                Some(_) => return Err(Fault::PASSING.because("imsg's watch overflowed at once.")),
            }
            match timeout(self.channel.mac.settings.silence, imsg.news()).await {
                Ok(more) => news = more?,
                Err(_) => return Ok(()),
            }
        }
    }

    /// A subscription reads a backlog too, but slowly. Returns the row at which it should begin.
    async fn catch_up(&mut self, imsg: &mut Imsg, mut after: i64) -> Result<i64, ChannelError> {
        while let Some(page) = imsg.rows_after(after).await? {
            if page.has_more && page.next_rowid > after {
                after = page.next_rowid;
                self.hand_over(page.messages).await?;
                continue;
            }
            // The latest may not be in their chats yet, and a subscription waits for that.
            let rows: Vec<_> = page.messages.into_iter().take_while(|it| it.chat_id > 0).collect();
            if let Some(last) = rows.last() {
                after = last.id;
                self.hand_over(rows).await?;
            }
            break;
        }
        Ok(after)
    }

    async fn hand_over(&mut self, rows: Vec<Row>) -> Result<(), ChannelError> {
        let mut notes = self.channel.pending_sends.notes().map_err(|error| {
            Fault::PASSING.because(format!("The notes of our own sends cannot be read: {error}."))
        })?;
        let mut events = Vec::new();
        let mut used = Vec::new();
        for row in rows {
            self.cursor.pass(&row);
            if !row.says_something() || self.cursor.is_history(&row) {
                continue;
            }
            let note = Note::take(&mut notes, &row);
            if self.cursor.twins.admit(&row, note.is_some()) {
                events.extend(self.message(&row).await?.map(|it| Inbound::Message(Box::new(it))));
            }
            used.extend(note);
        }
        events.extend(serde_json::to_string(&self.cursor).ok().map(Inbound::Bookmark));
        self.inbox.accept(events).await?;
        used.into_iter().for_each(Note::discard);
        Ok(())
    }

    async fn message(&self, row: &Row) -> Result<Option<Message>, ChannelError> {
        let settings = &self.channel.mac.settings;
        if row.created_at < steady_now() - MAX_AGE {
            self.inbox.warn("Messages that are more than 7 days old were skipped.".to_owned());
            return Ok(None);
        }
        let service = match row.service() {
            Some(service) => Some(service.to_owned()),
            None => self.channel.status_of(&row.guid).await?.service,
        };
        let is_sms =
            service.is_some_and(|it| ["sms", "rcs"].iter().any(|sms| it.eq_ignore_ascii_case(sms)));
        if is_sms && settings.service == Service::IMessage {
            let setting = settings.key("service");
            tracing::info!("ignored an SMS, whose sender can be forged; see {setting}");
            return Ok(None);
        }
        Ok(row.message(settings, is_sms))
    }
}
