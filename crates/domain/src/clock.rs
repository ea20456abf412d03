//! The time by which things grow old.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use jiff::Timestamp;

static START: LazyLock<(Timestamp, Instant)> = LazyLock::new(|| (Timestamp::now(), Instant::now()));

/// Jumps of the wall clock are known as such from here on.
pub fn start() {
    LazyLock::force(&START);
}

/// The wall clock's time, less any jump forward. So a wrong clock deletes nothing early, and a
/// machine that slept deletes late.
pub fn steady_now() -> Timestamp {
    let (wall, since) = *START;
    Timestamp::now().min(wall.saturating_add(since.elapsed()).unwrap_or(Timestamp::MAX))
}

/// A moment as this machine's clock will show it, with the day unless that is today.
pub fn local_time(moment: Timestamp) -> String {
    let now = jiff::ZonedDateTime::now();
    let then = moment.to_zoned_datetime(now.time_zone().clone());
    then.strftime(if then.date() == now.date() { "%H:%M %Z" } else { "%a %-d %b %H:%M %Z" })
        .to_string()
}

/// The date in this machine's time zone.
pub fn today() -> jiff::civil::Date {
    jiff::ZonedDateTime::now().date()
}

/// A length of time as people write one, such as `90s`, `1h30m` or `2 weeks`. A day has 24 hours.
pub fn parse_duration(text: &str) -> Option<jiff::SignedDuration> {
    let span: jiff::Span = text.trim().parse().ok()?;
    span.to_duration(jiff::SpanRelativeTo::days_are_24_hours())
        .ok()
        .filter(jiff::SignedDuration::is_positive)
}

pub fn is_older(time: impl TryInto<Timestamp>, age: Duration) -> bool {
    let passed = time.try_into().ok().map(|time| steady_now().duration_since(time));
    passed.is_some_and(|passed| passed.is_positive() && passed.unsigned_abs() > age)
}

/// How long ago, in the one unit that matters.
pub fn age(moment: Timestamp) -> String {
    match Timestamp::now().duration_since(moment).as_mins() {
        ..1 => "just now".to_owned(),
        minutes @ ..60 => format!("{minutes} min ago"),
        minutes @ ..2880 => format!("{} h ago", minutes / 60),
        minutes => format!("{} days ago", minutes / 1440),
    }
}
