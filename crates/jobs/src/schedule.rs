//! Reading a schedule as people write one, and finding its slots.

use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use croner::{Cron, JobType};
use drover_domain::clock::parse_duration;
use drover_domain::text::excerpt;
use drover_domain::{Failure, JobEdit, Schedule};
use jiff::civil::{DateTime, Time};
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp, ToSpan, ZonedDateTime};

use crate::refusal;

const SHORTEST_SECONDS: u32 = 60;
const MAX_EXPRESSION_BYTES: usize = 200;
const TOO_FAST: &str = "A job can run at most once a minute. Give a longer interval.";

/// A schedule that is ready to give its slots.
pub struct Slots<'a> {
    schedule: &'a Schedule,
    /// It names the minutes. A slot that the clocks skip would lose its second in there, and so come
    /// seconds before the next.
    cron: Option<Cron>,
    second: SignedDuration,
    pub zone: TimeZone,
}

impl<'a> Slots<'a> {
    /// It fails only for a cron schedule, whose zone the machine may have lost.
    pub fn of(schedule: &'a Schedule) -> Result<Self, Failure> {
        let Schedule::Cron { expr, tz } = schedule else {
            let (second, zone) = (SignedDuration::ZERO, TimeZone::system());
            return Ok(Self { schedule, cron: None, second, zone });
        };
        let whole = parse_cron(expr)?;
        let (second, cron) = match &expr.split_whitespace().collect::<Vec<_>>()[..] {
            [second, minutes @ ..] if minutes.len() == 5 => {
                (second.parse().unwrap_or(0), parse_cron(&minutes.join(" "))?)
            }
            _ => (0, whole),
        };
        let (second, zone) = (SignedDuration::from_secs(second), zone(tz.as_deref())?);
        Ok(Self { schedule, cron: Some(cron), second, zone })
    }

    /// The first slot that is later than `time`.
    pub fn after(&self, time: Timestamp) -> Option<Timestamp> {
        match *self.schedule {
            Schedule::At { at } => Some(at).filter(|at| *at > time),
            Schedule::Every { seconds, anchor } => {
                let (step, first) = (i64::from(seconds), anchor.as_second());
                let passed = (time.as_second() - first).checked_div_euclid(step)?;
                Timestamp::from_second(first + (passed + 1) * step).ok()
            }
            Schedule::Cron { .. } => {
                let start =
                    Timestamp::from_second(time.as_second() - self.second.as_secs()).ok()?;
                let minute = self.cron.as_ref()?.find_next_occurrence(&self.local(start), false);
                minute.ok()?.timestamp().checked_add(self.second).ok()
            }
        }
    }

    pub fn all_after(&self, time: Timestamp) -> impl Iterator<Item = Timestamp> {
        std::iter::successors(self.after(time), |slot| self.after(*slot))
    }

    /// The last slot up to `now`, given that `first` is one.
    pub fn latest(&self, first: Timestamp, now: Timestamp) -> Timestamp {
        // Looking back ever further keeps a year of missed minutes from being counted through.
        let lengths =
            std::iter::successors(Some(SignedDuration::from_mins(1)), |it| it.checked_mul(2));
        let starts = lengths.map_while(|it| now.checked_sub(it).ok().filter(|it| *it > first));
        let last_after = |start| self.all_after(start).take_while(|it| *it <= now).last();
        starts.chain([first]).find_map(last_after).unwrap_or(first)
    }

    pub fn local(&self, time: Timestamp) -> ZonedDateTime {
        time.to_zoned_datetime(self.zone.clone())
    }

    pub fn in_words(&self) -> String {
        match self.schedule {
            Schedule::At { at } => {
                format!("Once, on {}", crate::words::time(&self.local(*at)))
            }
            Schedule::Every { seconds, .. } => match seconds {
                days if days % 86_400 == 0 => format!("Every {}d", days / 86_400),
                _ => format!("Every {:#}", SignedDuration::from_secs((*seconds).into())),
            },
            Schedule::Cron { expr, tz } => {
                let words = parse_cron(expr).map(|it| it.describe()).unwrap_or_default();
                let zone = tz.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
                format!("{}{zone}", words.trim_end_matches('.'))
            }
        }
    }

    /// What the changes of the clocks in the coming year do to it.
    pub fn clock_changes(&self, now: Timestamp) -> Vec<String> {
        let Some(cron) =
            self.cron.as_ref().filter(|it| it.determine_job_type() == JobType::FixedTime)
        else {
            return Vec::new();
        };
        let end = now.saturating_add(SignedDuration::from_hours(366 * 24)).unwrap_or(now);
        let changes = self.zone.following(now).take_while(|it| it.timestamp() < end);
        let effect = |change: jiff::tz::TimeZoneTransition<'_>| {
            let moment = change.timestamp();
            let before =
                self.zone.to_offset(moment.checked_sub(1.second()).ok()?).to_datetime(moment);
            let after = change.offset().to_datetime(moment);
            let hit = cron.find_next_occurrence(&before.min(after), true).ok();
            let hit = hit.filter(|it| *it < before.max(after))?;
            let (day, time) = (hit.strftime("%-d %B"), hit.strftime("%H:%M"));
            Some(if before < after {
                format!(
                    "On {day} the clocks skip {time}, so that run is at {}.",
                    after.strftime("%H:%M")
                )
            } else {
                format!("On {day} the clocks show {time} twice, and it runs only the first time.")
            })
        };
        changes.filter_map(effect).collect()
    }
}

/// The schedule that `edit` names, or makes of the `current` one. `None` if it says nothing of that.
pub fn read(
    edit: &JobEdit,
    current: Option<&Schedule>,
    now: Timestamp,
) -> Result<Option<Schedule>, Failure> {
    let tz = edit.tz.as_deref().map(str::trim);
    let (old_expr, old_tz) = match current {
        Some(Schedule::Cron { expr, tz }) => (Some(expr), tz.as_deref()),
        _ => (None, None),
    };
    let schedule = match (&edit.at, &edit.every, &edit.cron, tz) {
        (None, None, None, None) => return Ok(None),
        (Some(at), None, None, _) => Schedule::At { at: parse_time(at, &zone(tz)?, now)? },
        (None, Some(every), None, None) => every_from(every, now)?,
        (None, Some(_), None, Some(_)) => {
            return Err(refusal(
                "An interval has no time zone. Leave that out, or give a cron expression.",
            ));
        }
        (None, None, expr, _) if let Some(expr) = expr.as_ref().or(old_expr) => {
            let tz = zone(tz.or(old_tz))?.iana_name().map(str::to_owned);
            Schedule::Cron { expr: expr.split_whitespace().collect::<Vec<_>>().join(" "), tz }
        }
        _ => return Err(refusal(ONE_KIND)),
    };
    check(&schedule, now).map(|()| Some(schedule))
}

pub const ONE_KIND: &str =
    "A job needs exactly one of --at <time>, --every <interval> and --cron <expression>.";

/// Refuses one that is too fast, or has no slot to come.
pub fn check(schedule: &Schedule, now: Timestamp) -> Result<(), Failure> {
    let slots = Slots::of(schedule)?;
    match schedule {
        Schedule::Every { seconds, .. } if *seconds < SHORTEST_SECONDS => Err(refusal(TOO_FAST)),
        _ if slots.after(now).is_some() => Ok(()),
        Schedule::At { at } => Err(refusal(format!(
            "{} is in the past. Give a later time with --at, or a delay such as 20m.",
            crate::words::time(&slots.local(*at))
        ))),
        _ => {
            Err(refusal("That schedule names no day that will come. Check its day and its month."))
        }
    }
}

fn every_from(text: &str, now: Timestamp) -> Result<Schedule, Failure> {
    let seconds =
        parse_duration(text).and_then(|it| u32::try_from(it.as_secs()).ok()).ok_or_else(|| {
            refusal(format!(
                "“{}” is no interval. Write one like 30m, 2h, 1d or 1w.",
                excerpt(text, 40)
            ))
        })?;
    Ok(Schedule::Every { seconds, anchor: Timestamp::from_second(now.as_second()).unwrap_or(now) })
}

fn parse_cron(expr: &str) -> Result<Cron, Failure> {
    let unreadable = |why: &str| {
        refusal(format!(
            "“{}” is no cron expression: {why}. It has a minute, an hour, a day, a month and a weekday, as in \
             \"0 7 * * 1-5\".",
            excerpt(expr, 60)
        ))
    };
    let fields: Vec<_> = expr.split_whitespace().collect();
    if expr.len() > MAX_EXPRESSION_BYTES || !expr.is_ascii() {
        return Err(unreadable("it is too long, or has other signs than ASCII"));
    } else if matches!(fields[..], [second, _, _, _, _, _] if second.parse::<u8>().is_err()) {
        return Err(refusal(format!("{TOO_FAST} Of six fields, the first is the second.")));
    }
    let parser = CronParser::builder().seconds(Seconds::Optional).year(Year::Disallowed);
    // As in Vixie cron, `0 2,14 * * *` then neither loses a run to a change of the clocks nor gains one.
    let parser = parser.fixed_time_rule(FixedTimeRule::NoWildcard).sloppy_ranges(true).build();
    parser.parse(expr).map_err(|it| unreadable(it.to_string().trim_end_matches('.')))
}

fn zone(name: Option<&str>) -> Result<TimeZone, Failure> {
    let Some(name) = name else { return Ok(TimeZone::system()) };
    TimeZone::get(name).map_err(|_| {
        refusal(format!(
            "This machine knows no time zone “{}”. Write one like Europe/Berlin; they come with the package tzdata.",
            excerpt(name, 60)
        ))
    })
}

/// A time of day alone is the next one to come.
fn parse_time(text: &str, zone: &TimeZone, now: Timestamp) -> Result<Timestamp, Failure> {
    let (text, here) = (text.trim(), now.to_zoned_datetime(zone.clone()).datetime());
    let next_at = |time: Time| {
        let today = here.date().to_datetime(time);
        if today > here { Some(today) } else { today.tomorrow().ok() }
    };
    let civil =
        || text.parse::<DateTime>().ok().or_else(|| next_at(Time::strptime("%H:%M", text).ok()?));
    let delayed = || now.checked_add(parse_duration(text)?).ok();
    let unreadable = || {
        let example = here.strftime("%Y-%m-%dT07:00");
        refusal(format!(
            "“{}” is no time. Write one like {example} or 07:00, or a delay like 20m.",
            excerpt(text, 40)
        ))
    };
    if let Ok(exact) = text.parse() {
        return Ok(exact);
    }
    let Some(civil) = civil() else { return delayed().ok_or_else(unreadable) };
    let shown = civil.strftime("%Y-%m-%dT%H:%M");
    match zone.to_ambiguous_timestamp(civil).offset() {
        AmbiguousOffset::Unambiguous { offset } => {
            offset.to_timestamp(civil).map_err(|_| unreadable())
        }
        AmbiguousOffset::Gap { .. } => Err(refusal(format!(
            "The clocks skip {shown} in that zone. Give an earlier or a later time."
        ))),
        AmbiguousOffset::Fold { before, after } => Err(refusal(format!(
            "The clocks show that time twice. Write {shown}{before} for the first, or {shown}{after} for the second."
        ))),
    }
}
