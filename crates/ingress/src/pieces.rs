//! One thought is one turn. Clients send an album, a long paste, or a forward with its comment as
//! several messages, which are joined here. Only a message that looks like a piece waits for more.

use std::collections::HashMap;
use std::time::Duration;

use drover_domain::chat::{Address, Message};
use drover_domain::{Failure, PersonId};
use drover_store::Waiting;
use jiff::{SignedDuration, Timestamp};
use tokio::time::{Instant, timeout_at};

use super::{Ingress, MAX_WAITING};

/// How long the next piece is waited for.
const HOLD: Duration = Duration::from_millis(1500);
/// Between two pieces by the platform's clock, which may count whole seconds.
const MAX_GAP: SignedDuration = SignedDuration::from_secs(3);
/// A piece that comes too late to be joined is still meant for us.
const MENTION_LIFE: Duration = Duration::from_secs(10);

/// Each sender's last message in a group, if that was a piece or was meant for us.
#[derive(Default)]
pub struct Trails(HashMap<(Address, PersonId), Trail>);

struct Trail {
    seen: Instant,
    dated: Option<Timestamp>,
    is_piece: bool,
    is_for_us: bool,
}

impl Trails {
    /// Carries a mention over to the message. Returns whether it may belong with another, and so must
    /// be kept until it is known whether any of them has a mention.
    pub fn follow(&mut self, message: &mut Message, is_for_us: bool) -> bool {
        if message.edits.is_some() {
            return false;
        }
        self.0.retain(|_, trail| trail.seen.elapsed() < MENTION_LIFE);
        let key = (message.conversation.address.clone(), message.sender.id.clone());
        let is_piece = message.is_piece();
        let last = self.0.remove(&key).filter(|last| {
            let gap = message.dated.zip(last.dated).map(|(now, then)| now.duration_since(then));
            let gap = gap.map_or(last.seen.elapsed(), SignedDuration::unsigned_abs);
            if is_piece {
                gap < MENTION_LIFE
            } else {
                last.is_piece && gap <= MAX_GAP.unsigned_abs()
            }
        });
        message.mentions_us |= last.as_ref().is_some_and(|it| it.is_for_us);
        let is_for_us = is_for_us || message.mentions_us;
        if is_piece || is_for_us {
            self.0.insert(
                key,
                Trail { seen: Instant::now(), dated: message.dated, is_piece, is_for_us },
            );
        }
        is_piece || last.is_some()
    }
}

/// The oldest message of a chat, with as much of the rest as has come.
struct Gathered {
    message: Message,
    others: Vec<drover_domain::RunId>,
    is_whole: bool,
}

impl Ingress {
    /// The chat's oldest message, once its pieces have been joined and its edits made.
    pub(super) async fn next_whole(&self, chat: &Address) -> Result<Option<Waiting>, Failure> {
        let mut arrivals = self.arrivals.subscribe();
        let mut hold: Option<(usize, Instant)> = None;
        loop {
            let waiting = self.store().waiting_messages(chat, MAX_WAITING).await?;
            let Some(first) = waiting.first().cloned() else { return Ok(None) };
            let Some(Gathered { message, others, is_whole }) = self.gather(waiting) else {
                return Ok(Some(first));
            };
            let known = hold.filter(|(count, _)| *count == others.len());
            let (_, until) = *hold.insert(known.unwrap_or((others.len(), Instant::now() + HOLD)));
            if !is_whole && timeout_at(until, arrivals.changed()).await.is_ok() {
                continue;
            }
            if !others.is_empty() {
                self.store().join(message.clone(), others).await?;
            }
            return Ok(Some(Waiting { message: Some(message), ..first }));
        }
    }

    /// `None` if the first is damaged.
    fn gather(&self, waiting: Vec<Waiting>) -> Option<Gathered> {
        let sender = waiting.first()?.message.as_ref()?.sender.id.clone();
        let theirs = waiting.into_iter().filter_map(|it| {
            let message = it.message.filter(|it| it.sender.id == sender)?;
            Some((message.dated.unwrap_or(it.received_at), message))
        });
        let theirs: Vec<_> = theirs.collect();
        let mut others = Vec::new();
        let mut edited = |mut message: Message| {
            let edits =
                theirs.iter().filter(|(_, it)| it.edits.as_ref() == Some(&message.identity));
            for (_, edit) in edits.filter(|(_, it)| self.command_in(it).is_none()) {
                message.text.clone_from(&edit.text);
                message.mentions_us |= edit.mentions_us;
                others.push(edit.run_id());
            }
            message
        };

        let (mut time, first) = theirs.first()?.clone();
        let mut message = edited(first);
        let mut is_open = message.is_piece();
        let takes_more = message.edits.is_none()
            && message.pressed.is_none()
            && self.command_in(&message).is_none_or(|(command, rest)| command.takes_message(rest));
        let mut joined = Vec::new();
        for (next_time, next) in
            theirs.iter().skip(1).filter(|(_, it)| takes_more && it.edits.is_none())
        {
            let belongs = (is_open || next.is_piece())
                && next_time.duration_since(time) <= MAX_GAP
                && next.pressed.is_none()
                && self.command_in(next).is_none();
            if !belongs {
                is_open = false;
                break;
            }
            (time, is_open) = (*next_time, next.is_piece());
            joined.push(next.run_id());
            message.join(edited(next.clone()));
        }
        others.extend(joined);
        Some(Gathered { message, others, is_whole: !(is_open && takes_more) })
    }
}
