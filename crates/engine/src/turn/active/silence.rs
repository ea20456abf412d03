//! An agent that says nothing while it has no tool running and nobody is being asked.

use std::time::Duration;

use drover_domain::text::count;
use drover_domain::{Notice, Status};
use tokio::time::Instant;

use super::ActiveTurn;

impl ActiveTurn<'_> {
    /// Counts the silence from now on.
    pub(super) fn heard(&mut self) {
        let limit = Duration::from_mins(self.silence_minutes().into());
        self.silence_due = Instant::now().checked_add(limit).filter(|_| !limit.is_zero());
    }

    /// Each silence is reported once.
    pub(super) async fn silent(&mut self) {
        self.silence_due = None;
        let history = &self.dispatched.history;
        if history.recorder.has_open_tool()
            || !history.asked.is_empty()
            || !self.questions.is_empty()
        {
            return;
        }
        let minutes = count(self.silence_minutes() as usize, "minute");
        let silence = format!("The agent has been silent for {minutes}, with no tool running");
        if self.order.request.has_reader() {
            let text = format!("{silence}. It may be stuck; the turn goes on until you stop it.");
            self.notice(Notice { offers_stop: true, ..Notice::warning(text) }).await;
        } else {
            let message = format!(
                "{silence}, and nobody could be told, so the turn was ended. \
                 Allow more with agents.defaults.silenceMinutes; 0 is unlimited."
            );
            self.stop(Status::TimedOut { message });
        }
    }

    fn silence_minutes(&self) -> u32 {
        self.order.snapshot.config.agents.defaults.silence_minutes
    }
}
