//! Numbers that stand for a request's buttons, in chats that cannot show those.
//!
//! A number is not used again in a chat while a reply to its last use may still come. So a late "1"
//! cannot allow what its sender has not seen.

use std::collections::HashMap;

use drover_domain::ApprovalId;
use drover_domain::chat::{Address, Button};
use drover_store::Numbering;
use jiff::Timestamp;

#[derive(Default)]
pub struct Numbers(HashMap<Address, Series>);

#[derive(Default)]
struct Series {
    last: usize,
    open: Vec<Offer>,
}

struct Offer {
    number: usize,
    request: ApprovalId,
    data: String,
    since: Timestamp,
}

impl Numbers {
    /// Returns the words that say which number is which.
    pub fn offer(
        &mut self,
        at: &Address,
        request: &ApprovalId,
        buttons: &[Button],
    ) -> (String, Numbering) {
        let first = self.0.get(at).map_or(0, |series| series.last) + 1;
        let data = buttons.iter().map(|it| it.data.clone()).collect();
        let numbering = Numbering { first, buttons: data, since: Timestamp::now() };
        self.restore(at, request, &numbering);
        let lines: Vec<_> = buttons
            .iter()
            .zip(first..)
            .map(|(button, number)| format!("{number}. {}", button.label))
            .collect();
        (format!("Reply with a number:\n{}", lines.join("\n")), numbering)
    }

    /// Has the numbers of a card that is on show count again.
    pub fn restore(
        &mut self,
        at: &Address,
        request: &ApprovalId,
        Numbering { first, buttons, since }: &Numbering,
    ) {
        let series = self.0.entry(at.clone()).or_default();
        for (data, number) in buttons.iter().zip(*first..) {
            series.last = series.last.max(number);
            series.open.push(Offer {
                number,
                request: request.clone(),
                data: data.clone(),
                since: *since,
            });
        }
    }

    pub fn withdraw(&mut self, at: &Address, request: &ApprovalId, was_answered: bool) {
        let Some(series) = self.0.get_mut(at) else { return };
        series.open.retain(|offer| offer.request != *request);
        if was_answered && series.open.is_empty() {
            self.0.remove(at);
        }
    }

    pub fn withdraw_everywhere(&mut self, request: &ApprovalId) {
        self.0
            .values_mut()
            .for_each(|series| series.open.retain(|offer| offer.request != *request));
    }

    /// The data of the button that a message stands for.
    pub fn read(&self, at: &Address, text: &str, written_at: Timestamp) -> Option<String> {
        let number: usize = text.trim().trim_end_matches(['.', ')']).parse().ok()?;
        let offer = self.0.get(at)?.open.iter().find(|offer| offer.number == number)?;
        (offer.since.as_millisecond() <= written_at.as_millisecond()).then(|| offer.data.clone())
    }
}
