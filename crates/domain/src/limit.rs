//! Usage limits as Codex reports them, which two harnesses need to read.

use jiff::civil::{DateTime, Time};
use jiff::{Timestamp, ZonedDateTime};

/// Whether this `codexErrorInfo` says that the account's allowance is used up.
pub fn is_codex_limit(info: &str) -> bool {
    info == "usageLimitExceeded" || info.ends_with("SpendLimitExceeded")
}

/// The time at the end of Codex's own error. It is local, and has a date unless it is today.
pub fn codex_reset_time(message: &str) -> Option<Timestamp> {
    reset_time(message, &ZonedDateTime::now())
}

fn reset_time(message: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let time = message.rsplit_once("again at ")?.1.trim().trim_end_matches('.');
    let plain =
        ["st,", "nd,", "rd,", "th,"].iter().fold(time.to_owned(), |time, it| time.replace(it, ","));
    let today = || Time::strptime("%I:%M %p", time).map(|it| now.date().to_datetime(it));
    let minute = DateTime::strptime("%b %d, %Y %I:%M %p", plain).or_else(|_| today()).ok()?;
    // The seconds are cut off, so only the next minute is sure to be late enough.
    let start = minute.to_zoned_datetime(now.time_zone().clone()).ok()?.timestamp();
    start.checked_add(jiff::SignedDuration::from_mins(1)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_is_read_in_the_local_zone_with_or_without_a_date() {
        let now = "2026-12-30T10:00+01:00[+01:00]".parse().unwrap();
        let read = |words| reset_time(words, &now).map(|it| it.to_string());
        assert_eq!(
            read("You’ve hit your usage limit. Try again at 12:39 PM.").unwrap(),
            "2026-12-30T11:40:00Z"
        );
        assert_eq!(
            read("Upgrade, or try again at Jan 1st, 2027 6:13 PM.").unwrap(),
            "2027-01-01T17:14:00Z"
        );
        assert_eq!(read("Quota exceeded. Check your plan and billing details."), None);
    }
}
