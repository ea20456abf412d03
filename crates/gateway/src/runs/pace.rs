//! Joins the pieces of a fast reply for those who watch it. A browser that gets thousands of frames in a
//! second has no time left to draw.

use std::time::Duration;

use drover_domain::TurnEvent;
use drover_engine::LogPosition;
use tokio::time::Instant;

const INTERVAL: Duration = Duration::from_millis(20);

pub struct Pace {
    /// With the position after it.
    held: Option<(TurnEvent, LogPosition)>,
    free_at: Instant,
}

impl Pace {
    pub fn new() -> Self {
        Self { held: None, free_at: Instant::now() }
    }

    /// When [`release`](Self::release) is to be called.
    pub fn due(&self) -> Option<Instant> {
        self.held.as_ref().map(|_| self.free_at)
    }

    /// Passes the event to `send`, now or later. Their order is kept.
    pub fn take(
        &mut self,
        event: &TurnEvent,
        position: LogPosition,
        send: impl Fn(&TurnEvent, LogPosition),
    ) {
        use TurnEvent::{Text, Thought};
        if let (Some((Text { text }, end)), Text { text: more })
        | (Some((Thought { text }, end)), Thought { text: more }) = (&mut self.held, event)
        {
            text.push_str(more);
            *end = position;
        } else {
            self.release(&send);
            if !matches!(event, Text { .. } | Thought { .. }) {
                return send(event, position);
            }
            self.held = Some((event.clone(), position));
        }
        if self.free_at <= Instant::now() {
            self.release(send);
        }
    }

    pub fn release(&mut self, send: impl Fn(&TurnEvent, LogPosition)) {
        if let Some((event, position)) = self.held.take() {
            self.free_at = Instant::now() + INTERVAL;
            send(&event, position);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_first_piece_goes_at_once_and_later_ones_are_joined_in_order() {
        let (mut pace, shown) = (Pace::new(), std::cell::RefCell::new(Vec::new()));
        let send = |event: &TurnEvent, _| shown.borrow_mut().push(event.clone());
        let text = |text: &str| TurnEvent::Text { text: text.to_owned() };
        let plan = TurnEvent::Plan { steps: Vec::new() };
        for event in [text("a"), text("b"), text("c"), plan.clone(), text("d")] {
            pace.take(&event, LogPosition::default(), send);
        }
        assert_eq!(*shown.borrow(), [text("a"), text("bc"), plan]);
        assert_eq!(pace.due(), Some(Instant::now() + INTERVAL));
    }
}
