//! What a turn costs. The user's own price counts first, then the agent's report, and then the list price.

use drover_config::{Config, listed_price};
use drover_domain::{Cost, CountedCost, Session, Usage, Usd};

/// Estimates the tokens of a turn that has not reported them, from the sizes of its context. It errs
/// low, since it takes all growth for input and all else for cached.
#[derive(Default)]
pub struct Meter {
    context: Option<u64>,
    has_tool_ended: bool,
    pub tokens: Usage,
}

impl Meter {
    /// The model reads the whole context again after this.
    pub fn see_tool_end(&mut self) {
        self.has_tool_ended = true;
    }

    pub fn see_context(&mut self, used: u64) {
        let before = self.context.replace(used);
        let is_new_request = std::mem::take(&mut self.has_tool_ended) || before.is_none();
        let known = before.unwrap_or(used).min(used);
        let cache_read = if is_new_request { known } else { 0 };
        self.tokens += Usage { input: used - known, cache_read, ..Usage::default() };
    }
}

/// An agent reports what its whole conversation has cost, so a turn must know where that stood. It is
/// not known for one that began elsewhere, or that is taken up again.
pub fn begin(session: &mut Session) {
    let options = &mut session.options;
    if options.counted.as_ref().map(|it| &it.conversation) != session.native_id.as_ref() {
        let new = session.native_id.clone().filter(|_| !session.answered);
        options.cost = None;
        options.counted = new.map(|conversation| CountedCost {
            conversation,
            reported: Usd::ZERO,
            estimated: Usd::ZERO,
        });
    }
}

/// Returns the turn's cost, and notes in the session that it has been counted.
pub fn settle(
    config: &Config,
    session: &mut Session,
    tokens: Usage,
    is_cut_short: bool,
) -> Option<Usd> {
    let listed = listed_price(session).and_then(|it| it.of(tokens));
    let own = config.own_price(session).and_then(|it| it.of(tokens));
    // Some agents report no cost as a cost of nothing.
    let reported =
        session.options.cost.as_ref().and_then(Cost::in_usd).filter(|it| *it > Usd::ZERO);
    let counted = &mut session.options.counted;
    let Some(now) = reported.filter(|now| counted.as_ref().is_none_or(|it| it.reported != *now))
    else {
        if let Some(counted) = counted.as_mut().filter(|_| is_cut_short) {
            counted.estimated = counted.estimated + listed.unwrap_or_default();
        }
        return own.or(listed);
    };
    let by_agent = counted.as_ref().map(|before| {
        if now > before.reported {
            now.saturating_sub(before.reported + before.estimated)
        } else {
            // Its count has begun anew, or has gone back to an older one.
            listed.map_or(now, |it| it.min(now))
        }
    });
    let conversation = session.native_id.clone();
    *counted = conversation.map(|conversation| CountedCost {
        conversation,
        reported: now,
        estimated: Usd::ZERO,
    });
    own.or(by_agent).or(listed)
}
