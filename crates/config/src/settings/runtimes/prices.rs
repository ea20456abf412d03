//! What the tokens of a model cost.

use drover_domain::{Price, Session, Usd};

use crate::Config;

/// The makers' list prices of December 2026, in dollars for a million tokens: input, output, cache
/// read and cache write. A name with a slash is what a harness calls one of its models.
#[rustfmt::skip]
const LISTED: &[(&[&str], [f64; 4])] = &[
    (&["claude-fable-5"], [10.0, 50.0, 1.0, 12.5]),
    (&["claude-fable-5-1", "claude/fable"], [10.0, 50.0, 0.25, 12.5]),
    (&["claude-opus-4-5", "claude-opus-4-6", "claude-opus-4-7", "claude-opus-4-8", "claude-opus-5"], [5.0, 25.0, 0.5, 6.25]),
    (&["claude-opus-5-5", "claude/opus"], [4.0, 20.0, 0.2, 5.0]),
    (&["claude-sonnet-4-5", "claude-sonnet-4-6"], [3.0, 15.0, 0.3, 3.75]),
    (&["claude-sonnet-5"], [2.0, 10.0, 0.2, 2.5]),
    (&["claude-sonnet-5-5", "claude/sonnet", "claude/default"], [2.0, 10.0, 0.1, 2.5]),
    (&["gpt-6-astra"], [10.0, 50.0, 1.0, 12.5]),
    (&["gpt-6-sol"], [2.0, 10.0, 0.2, 2.5]),
    (&["gpt-6-luna"], [0.1, 0.5, 0.01, 0.125]),
    (&["gpt-5.6-sol"], [5.0, 30.0, 0.5, 6.25]),
    (&["gpt-5.6-terra"], [2.5, 15.0, 0.25, 3.125]),
    (&["gpt-5.6-luna"], [1.0, 6.0, 0.1, 1.25]),
    (&["gpt-5.5"], [5.0, 30.0, 0.5, 0.0]),
    (&["gpt-5.4"], [2.5, 15.0, 0.25, 0.0]),
    (&["gpt-5.4-mini"], [0.75, 4.5, 0.075, 0.0]),
    (&["gpt-5.4-nano"], [0.2, 1.25, 0.02, 0.0]),
];

impl Config {
    /// The price that the user has given for the session's model, or for its whole harness.
    pub fn own_price(&self, session: &Session) -> Option<Price> {
        let models = &self.models;
        let defined = || {
            let (provider, id) = session.model.as_ref()?.split_once('/')?;
            let model = models.providers.get(provider)?.models.iter().find(|it| it.id == id)?;
            // OpenClaw writes zeros for a price that it does not know.
            model.cost.filter(|it| *it != Price::default())
        };
        let named = |name: &str| {
            models.prices.iter().find(|(it, _)| it.eq_ignore_ascii_case(name)).map(|it| *it.1)
        };
        (names(session).iter().find_map(|it| named(it)))
            .or_else(defined)
            .or_else(|| named(session.harness.as_str()))
    }
}

pub fn listed_price(session: &Session) -> Option<Price> {
    let names = names(session);
    let is_meant = |listed: &&str| names.iter().any(|it| it == listed);
    let (_, dollars) = LISTED.iter().find(|(listed, _)| listed.iter().any(is_meant))?;
    let [input, output, cache_read, cache_write] =
        dollars.map(|it| Usd::try_from(it).unwrap_or_default());
    Some(Price { input, output, cache_read, cache_write })
}

/// The names that the session's model may go by, the most exact first. Agents add a provider before
/// it, and an effort, a size or a date after it.
fn names(session: &Session) -> Vec<String> {
    let Some(whole) = session.model.as_ref().map(|it| it.to_lowercase()) else { return Vec::new() };
    let plain = whole.split('[').next().unwrap_or_default();
    let is_date = |it: &str| it.len() == 8 && it.bytes().all(|it| it.is_ascii_digit());
    let plain = plain.rsplit_once('-').filter(|it| is_date(it.1)).map_or(plain, |it| it.0);
    let qualified = format!("{}/{plain}", session.harness);
    [&whole, &qualified, plain]
        .into_iter()
        .chain(plain.split('/').rev())
        .map(str::to_owned)
        .collect()
}
