//! A year of the real timetable and store on a paused clock, held to slots that are worked out here.

use std::collections::{BTreeSet, HashMap};
use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, Ordering};
use std::task::Poll;
use std::time::Duration;

use drover_domain::{Job, JobRun, JobRunState, JobSource, RunId};
use drover_jobs::Timetable;
use drover_store::{JobRunQuery, Store};
use jiff::civil::{Time, date, time};
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp, ToSpan};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

/// The last moves its clocks by half an hour, and in the other half of the year.
const ZONES: [&str; 3] = ["Europe/Berlin", "America/New_York", "Australia/Lord_Howe"];
/// Each with its time of day and its last weekday. Between them they meet every skipped and repeated hour.
const EXPRESSIONS: [(&str, Time, i8); 3] = [
    ("15 2 * * *", time(2, 15, 0, 0), 7),
    ("45 1 * * *", time(1, 45, 0, 0), 7),
    ("0 7 * * 1-5", time(7, 0, 0, 0), 5),
];
const INTERVAL: i64 = 19 * 3600;
const START: Timestamp = Timestamp::constant(1_798_761_600, 0);
const HOUR: u64 = 3600;

fn job(name: &str, schedule: &Value, slots: &BTreeSet<Timestamp>) -> Job {
    let spec = json!({
        "name": name, "message": "work", "agent": "main", "workplace": "folder", "needsSandbox": false,
        "recipient": "owner", "sender": {},
    });
    serde_json::from_value(json!({
        "id": name, "spec": spec, "schedule": schedule, "state": "enabled", "failures": 0, "isKept": false,
        "dueAt": slots.iter().find(|it| **it > START), "plannedAt": START, "createdAt": START,
    }))
    .unwrap()
}

/// A skipped time is due as the clocks jump, and a repeated one the first time.
fn slots_in(zone: &str, at: Time, last_weekday: i8) -> BTreeSet<Timestamp> {
    let zone = TimeZone::get(zone).unwrap();
    let days = date(2026, 12, 1).series(1.day()).take(450);
    let slot = |civil| match zone.to_ambiguous_timestamp(civil).offset() {
        AmbiguousOffset::Gap { after, .. } => {
            zone.following(after.to_timestamp(civil).unwrap()).next().unwrap().timestamp()
        }
        _ => zone.to_ambiguous_timestamp(civil).earlier().unwrap(),
    };
    days.filter(|it| it.weekday().to_monday_one_offset() <= last_weekday)
        .map(|it| slot(it.to_datetime(at)))
        .collect()
}

fn jobs() -> Vec<(Job, BTreeSet<Timestamp>)> {
    let mut all = Vec::new();
    for zone in ZONES {
        for (expr, at, last_weekday) in EXPRESSIONS {
            let slots = slots_in(zone, at, last_weekday);
            all.push((
                job(
                    &format!("j{}", all.len()),
                    &json!({ "kind": "cron", "expr": expr, "tz": zone }),
                    &slots,
                ),
                slots,
            ));
        }
    }
    let slots = (-50..600).map(|it| START + SignedDuration::from_secs(it * INTERVAL)).collect();
    all.push((
        job("interval", &json!({ "kind": "every", "seconds": INTERVAL, "anchor": START }), &slots),
        slots,
    ));
    let once = BTreeSet::from([START + SignedDuration::from_hours(4000)]);
    all.push((job("once", &json!({ "kind": "at", "at": once.first() }), &once), once));
    all
}

/// What stands in for the runner. Some of its runs last for longer than a day.
async fn serve(
    timetable: Timetable<impl Fn() -> Timestamp + Sync>,
    ends: &Mutex<HashMap<RunId, Instant>>,
    seed: u64,
) {
    let (store, mut random) = (&timetable.store, fastrand::Rng::with_seed(seed));
    loop {
        timetable.advance().await.unwrap();
        let open = store.open_job_runs().await.unwrap();
        let names: BTreeSet<_> = open.iter().map(|it| &it.0.name).collect();
        assert_eq!(names.len(), open.len(), "runs overlap: {open:#?}");
        for (run, _) in open {
            let length = Duration::from_secs(if random.u8(..40) == 0 { 30 * HOUR } else { 0 });
            let end =
                *ends.lock().unwrap().entry(run.run_id.clone()).or_insert(Instant::now() + length);
            if end <= Instant::now() {
                let ended = run.ended(JobRunState::Ok, "", (timetable.now)());
                store.end_job_run(ended, |_, _| true).await.unwrap();
            }
        }
        timetable.wait().await.unwrap();
    }
}

/// Drops `work` at one of its waits, which may be in the middle of a commit.
async fn killed_after(mut polls: u32, work: impl Future<Output = ()>) {
    let mut work = std::pin::pin!(work);
    std::future::poll_fn(|context| {
        polls = polls.saturating_sub(1);
        if polls == 0 { Poll::Ready(()) } else { work.as_mut().poll(context) }
    })
    .await;
}

#[tokio::test(start_paused = true)]
#[ignore = "needs tzdata; run cargo xtask ci"]
async fn each_slot_of_a_year_fires_once_or_has_its_reason_on_record() {
    let folder = tempfile::tempdir_in("/dev/shm").unwrap();
    let open = || Store::open(&folder.path().join("drover.db")).unwrap();
    let (jobs, began, error) = (jobs(), Instant::now(), AtomicI64::new(0));
    for (job, _) in &jobs {
        assert!(open().add_job(job.clone()).await.unwrap());
    }
    let now = || START + began.elapsed() + SignedDuration::from_secs(error.load(Ordering::Relaxed));
    let (mut random, ends) = (fastrand::Rng::with_seed(22), Mutex::default());
    let (mut kills, mut jumps) = (0, 0);
    while began.elapsed() < Duration::from_hours(365 * 24) {
        let gateway = serve(Timetable { store: open(), now }, &ends, random.u64(..));
        let (pause, wrong) = (
            random.u64(..48 * HOUR),
            [0, 0, 2, -2, 3600, -3600, 260_000, -260_000][random.usize(..8)],
        );
        let jump = async {
            sleep(Duration::from_secs(pause)).await;
            jumps += usize::from(error.swap(wrong, Ordering::Relaxed) != wrong);
            std::future::pending::<()>().await;
        };
        let polls = if random.bool() { random.u32(1..12) } else { random.u32(1..8000) };
        tokio::select! {
            () = killed_after(polls, gateway) => kills += 1,
            () = jump => {}
        }
        sleep(Duration::from_secs(if random.u8(..10) == 0 { random.u64(..100 * HOUR) } else { 1 }))
            .await;
    }
    error.store(0, Ordering::Relaxed);
    let end = now();
    timeout(Duration::from_secs(HOUR), serve(Timetable { store: open(), now }, &ends, 0))
        .await
        .unwrap_err();

    let mut counts = HashMap::new();
    for (job, slots) in jobs {
        let query = JobRunQuery {
            source: Some(JobSource::Job(job.id.clone())),
            since: None,
            limit: u32::MAX,
        };
        let records = open().job_runs(query).await.unwrap();
        let (missed, own): (Vec<_>, Vec<_>) =
            records.iter().partition(|it| it.state == JobRunState::Missed);
        let fired: BTreeSet<_> = own.iter().map(|it| it.slot).collect();
        assert_eq!(fired.len(), own.len(), "a slot of {:?} has two records", job.schedule);
        assert!(
            fired.is_subset(&slots),
            "{:?} has run at {:?}",
            job.schedule,
            fired.difference(&slots)
        );
        let covers = |it: &&JobRun, slot| it.slot <= slot && slot < it.missed_until.unwrap();
        for slot in slots.into_iter().filter(|it| START < *it && *it <= end) {
            assert!(
                fired.contains(&slot) || missed.iter().any(|it| covers(it, slot)),
                "{:?} has lost {slot}",
                job.schedule
            );
        }
        for record in &records {
            *counts.entry(record.state.name()).or_insert(0) += 1;
        }
    }
    println!("{kills} kills, {jumps} jumps, {counts:?}");
    assert!(
        kills > 100
            && jumps > 30
            && counts["ok"] > 2000
            && counts["skipped"] > 20
            && counts["missed"] > 20
    );
}
