//! Numbers that stand for a request's buttons, in chats that cannot show those.
//!
//! A number is not used again in a chat while a reply to its last use may still come. So a late "1"
//! cannot allow what its sender has not seen.

use std::collections::HashMap;

use drover_domain::ApprovalId;
use drover_domain::chat::{Address, Button};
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
    pub fn offer(&mut self, at: &Address, request: &ApprovalId, buttons: &[Button]) -> String {
        let series = self.0.entry(at.clone()).or_default();
        let mut lines = Vec::new();
        for Button { label, data } in buttons {
            series.last += 1;
            lines.push(format!("{}. {label}", series.last));
            series.open.push(Offer {
                number: series.last,
                request: request.clone(),
                data: data.clone(),
                since: Timestamp::now(),
            });
        }
        format!("Reply with a number:\n{}", lines.join("\n"))
    }

    pub fn withdraw(&mut self, at: &Address, request: &ApprovalId, was_answered: bool) {
        let Some(series) = self.0.get_mut(at) else { return };
        series.open.retain(|offer| offer.request != *request);
        if was_answered && series.open.is_empty() {
            self.0.remove(at);
        }
    }

    /// The data of the button that a message stands for.
    pub fn read(&self, at: &Address, text: &str, written_at: Timestamp) -> Option<String> {
        let number: usize = text.trim().trim_end_matches(['.', ')']).parse().ok()?;
        let offer = self.0.get(at)?.open.iter().find(|offer| offer.number == number)?;
        (offer.since.as_millisecond() <= written_at.as_millisecond()).then(|| offer.data.clone())
    }
}
