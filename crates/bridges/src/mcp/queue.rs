//! What has happened since the bridge started. It is in memory, and the oldest gives way.

use std::collections::VecDeque;

use drover_domain::{Failure, FailureKind, PersonId, RunId, SessionKey};
use drover_protocol::ChatRoute;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::watch;

const CAPACITY: usize = 1000;

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    /// Counts from 1.
    pub cursor: u64,
    session_key: Option<String>,
    #[serde(flatten)]
    pub what: EventKind,
}

#[derive(Clone, Serialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum EventKind {
    /// Only a message from a chat has the last three fields.
    Message {
        role: &'static str,
        text: String,
        message_id: Option<RunId>,
        sender_id: Option<PersonId>,
        conversation: Option<ChatRoute>,
    },
    PluginApprovalRequested {
        raw: Value,
    },
    PluginApprovalResolved {
        raw: Value,
    },
}

/// Tells a reader that events which it has not seen have given way.
#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct Gap {
    requested_after_cursor: u64,
    oldest_available_cursor: u64,
}

#[derive(Default)]
struct Log {
    events: VecDeque<Event>,
    /// Why nothing is being added.
    outage: Option<Failure>,
}

impl Log {
    fn newest(&self) -> u64 {
        self.events.back().map_or(0, |it| it.cursor)
    }

    fn after(&self, cursor: u64, key: Option<&str>) -> impl Iterator<Item = &Event> {
        let is_wanted =
            move |it: &&Event| key.is_none_or(|key| it.session_key.as_deref() == Some(key));
        self.events.iter().skip_while(move |it| it.cursor <= cursor).filter(is_wanted)
    }
}

#[derive(Clone, Default)]
pub struct Queue(watch::Sender<Log>);

impl Queue {
    pub fn push(&self, session_key: Option<&SessionKey>, what: EventKind) {
        let session_key = session_key.map(ToString::to_string);
        self.0.send_modify(|log| {
            log.events.push_back(Event { cursor: log.newest() + 1, session_key, what });
            log.events.drain(..log.events.len().saturating_sub(CAPACITY));
        });
    }

    pub fn set_outage(&self, outage: Option<Failure>) {
        self.0.send_modify(|log| log.outage = outage);
    }

    /// The events after `cursor`. Rather than say that there are none, this fails if the gateway is down.
    pub fn read(
        &self,
        cursor: u64,
        key: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Event>, Failure> {
        let log = self.0.borrow();
        let events: Vec<_> = log.after(cursor, key).take(limit).cloned().collect();
        log.outage.clone().filter(|_| events.is_empty()).map_or(Ok(events), Err)
    }

    pub fn gap(&self, cursor: u64) -> Result<Option<Gap>, Failure> {
        let log = self.0.borrow();
        if cursor > log.newest() {
            return Err(FailureKind::Input.because(format!(
                "There is no event {cursor} yet. Cursors begin anew with each run of this server; start again from 0."
            )));
        }
        let oldest = log.events.front().map(|it| it.cursor).filter(|oldest| *oldest > cursor + 1);
        Ok(oldest
            .map(|oldest| Gap { requested_after_cursor: cursor, oldest_available_cursor: oldest }))
    }

    pub async fn next(&self, cursor: u64, key: Option<&str>) -> Event {
        let mut changes = self.0.subscribe();
        loop {
            if let Some(event) = changes.borrow_and_update().after(cursor, key).next() {
                return event.clone();
            }
            // This cannot fail: we hold the sender.
            let _ = changes.changed().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_is_told_of_what_gave_way_and_of_nothing_else() {
        let queue = Queue::default();
        for _ in 0..CAPACITY + 2 {
            queue.push(None, EventKind::PluginApprovalResolved { raw: Value::Null });
        }
        assert_eq!(
            queue.gap(1),
            Ok(Some(Gap { requested_after_cursor: 1, oldest_available_cursor: 3 }))
        );
        assert_eq!(queue.gap(2), Ok(None));
        let events = queue.read(0, None, usize::MAX).unwrap();
        assert_eq!((events.len(), events[0].cursor), (CAPACITY, 3));
    }
}
