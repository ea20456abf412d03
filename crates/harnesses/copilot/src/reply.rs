//! Turns the CLI's messages into the reply's text, each piece once.
//!
//! A message is known by its id, not by its words, which a model may well say twice. What the user says
//! is recorded when it is admitted, and never taken from the CLI.

use std::collections::{HashMap, VecDeque};

use crate::events::{Delta, Message};

const REMEMBERED_MESSAGES: usize = 1024;
/// Faster than any model, and far below the rate at which the CLI's own queue overflows.
const MAX_DELTAS_A_SECOND: usize = 500;
const BREAK: &str = "\n\n";

#[derive(Default)]
pub struct ReplyText {
    finished: VecDeque<String>,
    /// What has come of the messages that are not finished, by id.
    drafts: HashMap<String, Draft>,
    /// What has been shown of the answer under way, and how much of that its latest try has said.
    shown: String,
    matched: usize,
    needs_break: bool,
}

#[derive(Default)]
struct Draft {
    text: String,
    /// When its latest delta was made, and how many were in that second.
    latest: String,
    rate: usize,
    /// In a flood the CLI skips and reorders deltas, so the rest is taken from the whole message.
    is_flooded: bool,
}

impl Draft {
    /// Returns whether it can be trusted to come next.
    fn push(&mut self, text: &str, timestamp: String) -> bool {
        let is_same_second = timestamp.split('.').next() == self.latest.split('.').next();
        self.rate = if is_same_second { self.rate + 1 } else { 1 };
        self.is_flooded |= self.rate > MAX_DELTAS_A_SECOND || timestamp < self.latest;
        self.latest = timestamp;
        self.text.extend((!self.is_flooded).then_some(text));
        !self.is_flooded
    }
}

impl ReplyText {
    /// For a new turn, or after something else than text.
    pub fn begin_afresh(&mut self) {
        *self = Self { finished: std::mem::take(&mut self.finished), ..Self::default() };
    }

    /// The answer begins again. As far as it says the same, that is not shown again.
    pub fn rewind(&mut self) {
        self.drafts.clear();
        self.matched = 0;
    }

    pub fn delta(&mut self, Delta { message_id, text, timestamp }: Delta) -> Option<String> {
        if !self.drafts.contains_key(&message_id) {
            if self.finished.contains(&message_id) {
                return None;
            }
            self.needs_break |= self.drafts.values().any(|it| !it.text.is_empty());
        }
        let is_next = self.drafts.entry(message_id).or_default().push(&text, timestamp);
        is_next.then(|| self.show(&text))?
    }

    /// `None` for one that has come before. Otherwise, what its deltas have not brought.
    pub fn message(&mut self, Message { message_id, content }: &Message) -> Option<String> {
        if self.finished.contains(message_id) {
            return None;
        }
        if !message_id.is_empty() {
            self.finished.push_front(message_id.clone());
            self.finished.truncate(REMEMBERED_MESSAGES);
        }
        let draft = self.drafts.remove(message_id).unwrap_or_default();
        let rest = match content.strip_prefix(&draft.text) {
            Some(rest) => self.show(rest),
            None => draft.is_flooded.then(|| [BREAK, content].concat()),
        };
        if self.drafts.is_empty() {
            self.needs_break |= !self.shown.is_empty();
            self.shown = String::new();
            self.matched = 0;
        }
        Some(rest.unwrap_or_default())
    }

    fn show(&mut self, text: &str) -> Option<String> {
        let ahead = self.shown.get(self.matched..).unwrap_or_default();
        if ahead.starts_with(text) {
            self.matched += text.len();
            return None;
        }
        let new = text.strip_prefix(ahead);
        self.shown.truncate(self.matched);
        self.shown.push_str(text);
        self.matched = self.shown.len();
        let needs_break = std::mem::take(&mut self.needs_break) || new.is_none();
        Some([if needs_break { BREAK } else { "" }, new.unwrap_or(&self.shown)].concat())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `a+x` is a delta of the message `a`, made at `@time`, `a=x` the whole of it, and `<` a retry.
    fn reply(steps: &str) -> String {
        let mut reply_text = ReplyText::default();
        let step = |step: &str| match (step.split_once('+'), step.split_once('=')) {
            (Some((id, text)), _) => {
                let (text, time) = text.split_once('@').unwrap_or((text, "0"));
                reply_text.delta(Delta {
                    message_id: id.into(),
                    text: text.into(),
                    timestamp: time.into(),
                })
            }
            (_, Some((id, text))) => {
                reply_text.message(&Message { message_id: id.into(), content: text.into() })
            }
            _ => {
                reply_text.rewind();
                None
            }
        };
        steps.split(' ').filter_map(step).collect::<String>().replace(BREAK, "¶")
    }

    #[test]
    fn each_piece_is_shown_once() {
        for (steps, expected) in [
            ("a+ha a+ha a=haha", "haha"),
            ("a=whole", "whole"),
            ("a+wh a=whole", "whole"),
            ("a+yes a=yes a=yes a+yes", "yes"),
            ("a+yes a=yes b+yes b=yes c=yes", "yes¶yes¶yes"),
            ("a+one b+two a=one b=two", "one¶two"),
            ("a+日本 < b+日 b+本語 b=日本語", "日本語"),
            ("a+on a+e < b+o < c=once", "one¶once"),
            ("a+_x a=x", "_x"),
            ("a+1@1 a+2@2 a+1@1 a+4@4 a=1234", "1234"),
            ("a+1@1 a+3@3 a+2@2 a+4@4 a=1234", "13¶1234"),
            (
                &format!("{}a+z a={}yz", "a+x ".repeat(500), "x".repeat(500)),
                &format!("{}yz", "x".repeat(500)),
            ),
        ] {
            assert_eq!(reply(steps), expected, "{steps}");
        }
    }
}
