//! Usage limits as Claude and Codex report them. Two harnesses need to read each.

use jiff::civil::{DateTime, Time};
use jiff::{Timestamp, ZonedDateTime};
use serde_json::Value;

use crate::UsageWindow;

const CLAUDE_WINDOWS: [(&str, &str); 2] = [("five_hour", "5-hour"), ("seven_day", "weekly")];

/// When the limit of a `rate_limit_info` ends. `None` unless it is reached.
pub fn claude_reset_time(info: &Value) -> Option<Timestamp> {
    info.get("status").filter(|it| *it == "rejected")?;
    Timestamp::from_second(info.get("resetsAt")?.as_i64()?).ok()
}

/// The windows in a `rate_limit_info`. Those of one model are left out, as they hold no other back.
pub fn claude_windows(info: &Value) -> Vec<UsageWindow> {
    let window = |(key, name): (&str, &str)| {
        let nearest = Some(info).filter(|it| it.get("rateLimitType").is_some_and(|it| it == key));
        let own = info.get("unifiedWindows").and_then(|it| it.get(key)).or(nearest)?;
        let is_full = own.get("status").is_some_and(|it| it == "rejected");
        let share = if is_full { 1.0 } else { own.get("utilization")?.as_f64()? };
        window(name.to_owned(), share * 100.0, own.get("resetsAt")?)
    };
    CLAUDE_WINDOWS.into_iter().filter_map(window).collect()
}

/// The windows in the app-server's `rateLimits`.
pub fn codex_windows(limits: &Value) -> Vec<UsageWindow> {
    let window = |key: &str| {
        let own = limits.get(key)?;
        let name = match own.get("windowDurationMins").and_then(Value::as_u64) {
            Some(10_080) => "weekly".to_owned(),
            Some(minutes) => format!("{}-hour", minutes.div_ceil(60)),
            None => key.to_owned(),
        };
        window(name, own.get("usedPercent")?.as_f64()?, own.get("resetsAt")?)
    };
    ["primary", "secondary"].into_iter().filter_map(window).collect()
}

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "it is clamped")]
fn window(name: String, percent: f64, reset_second: &Value) -> Option<UsageWindow> {
    let resets_at = Timestamp::from_second(reset_second.as_i64()?).ok()?;
    Some(UsageWindow { name, used_percent: percent.clamp(0.0, 100.0).round() as u8, resets_at })
}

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
