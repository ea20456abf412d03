//! A turn that the agent begins by itself, as when a command in the background has ended.
//!
//! ACP marks neither its start nor its end. So it begins with the first thing that the agent says or
//! does, and ends when the agent has been quiet for a while. An agent that marks both is believed.

use std::time::Duration;

use drover_domain::{Failure, RunId, Signal};
use jiff::Timestamp;
use tokio::time::Instant;

use super::{AcpState, OpenPrompt, Phase};
use crate::link::Connection;

const QUIET_AFTER_TEXT: Duration = Duration::from_secs(2);
/// The model is called again after a tool, and may think before it says anything.
const QUIET_AFTER_TOOL: Duration = Duration::from_secs(30);
/// For a tool that runs, or an announced turn, whose end may never be told.
const QUIET_AT_WORK: Duration = Duration::from_mins(30);

pub struct Background {
    /// Whether the agent has said that it is at work, and so will say when it is done.
    is_announced: bool,
    heard_at: Instant,
    has_ended_in_text: bool,
    /// The calls that earlier turns left open.
    inherited: Vec<String>,
    /// The end of the usage limit that has stopped it.
    limit: Option<Timestamp>,
}

impl AcpState {
    /// Notes that the agent says or does something. Between turns, that begins one.
    pub(super) fn stir(&mut self, is_text: bool) {
        if let Phase::Idle(tools) = &mut self.phase {
            let inherited = tools.open_ids().map(str::to_owned).collect();
            let background = Background {
                is_announced: false,
                heard_at: Instant::now(),
                has_ended_in_text: false,
                inherited,
                limit: None,
            };
            let turn = OpenPrompt {
                background: Some(background),
                ..OpenPrompt::new(None, std::mem::take(tools))
            };
            self.phase = Phase::Turn(Box::new(turn));
            self.push(Signal::Woke(RunId::random()));
        }
        if let Some(background) = self.background() {
            background.heard_at = Instant::now();
            background.has_ended_in_text = is_text;
        }
    }

    pub(super) fn announce_work(&mut self) {
        self.stir(false);
        if let Some(background) = self.background() {
            background.is_announced = true;
        }
    }

    /// When the agent's own turn counts as over, unless it does something more.
    pub fn rest_due(&self) -> Option<Instant> {
        let Phase::Turn(turn) = &self.phase else { return None };
        let background = turn.background.as_ref().filter(|_| self.requests.is_empty())?;
        let has_tool =
            turn.tools.open_ids().any(|id| !background.inherited.iter().any(|it| it == id));
        let quiet = if background.is_announced || has_tool {
            QUIET_AT_WORK
        } else if background.has_ended_in_text {
            QUIET_AFTER_TEXT
        } else {
            QUIET_AFTER_TOOL
        };
        Some(background.heard_at + quiet)
    }

    /// Ends the agent's own turn, if it is in one.
    pub fn rest(&mut self, connection: &Connection) {
        if let Phase::Turn(turn) = &mut self.phase
            && let Some(Background { limit, .. }) = turn.background
        {
            let has_edited_unasked = turn.edited_unasked;
            self.phase = Phase::Idle(std::mem::take(&mut turn.tools));
            self.requests.cancel_all(connection);
            if has_edited_unasked {
                self.report_unasked_edit();
            }
            if limit.is_some() {
                let failure = Failure::usage_limit("The agent has reached a usage limit.", limit);
                self.push(Signal::Limited(failure));
            }
            self.push_end(super::Item::Signal(Signal::Rested));
        }
    }

    /// Notes that the agent's own turn has met a usage limit. It has no prompt whose error could say so.
    pub(super) fn limit_background(&mut self, resets_at: Option<Timestamp>) {
        if let Some(background) = self.background() {
            background.limit = resets_at;
        }
    }

    fn background(&mut self) -> Option<&mut Background> {
        if let Phase::Turn(turn) = &mut self.phase { turn.background.as_mut() } else { None }
    }
}
