//! A linked gateway, killed again and again amid traffic that is encrypted for real.

use drover_testkit::linked::{Chat, Letter, Trouble, World};
use fastrand::Rng;
use rustix::process::Signal;
use serde_json::json;

use super::{DM, MEMBER, OWNER, Office};

/// Then the state is checked, and the next round links afresh.
const KILLS_IN_A_ROUND: u64 = 20;
const SENDERS: [(u64, Chat); 4] =
    [(OWNER, DM), (MEMBER, Chat::Direct(MEMBER)), (OWNER, Chat::Group), (MEMBER, Chat::Group)];

// `cargo xtask faults` runs the long form, by `DROVER_KILLS`.
#[test]
fn sigkill_amid_traffic_loses_no_message_and_repeats_none_unmarked() {
    let kills = std::env::var("DROVER_KILLS").map_or(10, |it| it.parse().unwrap());
    let (mut answered, mut repeats, mut unacknowledged, mut retries) = (0, 0, 0, 0);
    for first in (0..kills).step_by(KILLS_IN_A_ROUND.try_into().unwrap()) {
        let mut office = Office::linked();
        office.channel(&json!({ "requireMention": false }));
        office.rig.configure(json!({ "messages": { "queue": { "cap": 100 } } }));
        office.service.with(|world| world.expects_retries = true);
        office.start();
        let (seeds, mut marks) = (first..kills.min(first + KILLS_IN_A_ROUND), Vec::new());
        for seed in seeds.clone() {
            marks.extend(crash(&mut office, seed));
            unacknowledged += office.service.with(|world| world.unacknowledged());
            office.start();
        }
        repeats += check(&office, &marks);
        answered += marks.len();
        retries += office.service.with(|world| world.retries.len());
        println!(
            "after {} kills: {answered} answered, {unacknowledged} sent again, {repeats} marked repeats, {retries} retries",
            seeds.end
        );
    }
    assert!(unacknowledged > 0, "the kills missed");
}

/// Returns the text of each message that it has written.
fn crash(office: &mut Office, seed: u64) -> Vec<String> {
    let mut rng = Rng::with_seed(seed);
    let marks: Vec<_> = (0..8).map(|number| format!("m{seed}x{number}x")).collect();
    if rng.u8(..4) == 0 {
        let trouble = Trouble::LoseAnswer { with_receipt: rng.bool() };
        office.service.with(|world| world.troubles.push_back(trouble));
    }
    for mark in &marks {
        let (from, chat) = rng.choice(SENDERS).unwrap();
        office.service.write(Letter::new(from, chat, mark));
    }
    // The kill follows the so-manieth receipt, or the so-manieth answer.
    let (follows_receipt, count) = (rng.bool(), rng.usize(..marks.len()));
    office.service.wait("traffic", |world| {
        let answered = marks.iter().filter(|it| !answers(world, it).is_empty()).count();
        let acknowledged = marks.len().saturating_sub(world.unacknowledged());
        (count <= if follows_receipt { acknowledged } else { answered }).then_some(())
    });
    office.gateway.take().unwrap().end(Signal::KILL);
    office.service.wait("the end of the link", |world| (!world.is_connected()).then_some(()));
    marks
}

/// Returns how many answers were repeated with a mark.
fn check(office: &Office, marks: &[String]) -> usize {
    for (from, chat) in SENDERS {
        office.service.write(Letter::new(from, chat, &format!("end{from}")));
        office.service.expect(chat, &format!("echo: end{from}"));
    }
    office.service.wait("the receipts", |world| (world.unacknowledged() == 0).then_some(()));
    // One that had to be encrypted again comes late.
    let has_all = |world: &mut World| marks.iter().all(|it| !answers(world, it).is_empty());
    office.service.wait("every answer", |world| has_all(world).then_some(()));
    let prompts = office.rig.prompts();
    let repeats = marks.iter().map(|mark| {
        let said = office.service.with(|world| answers(world, mark));
        let unmarked = said.iter().filter(|it| !it.starts_with("(possible repeat)")).count();
        let prompted = prompts.iter().filter(|it| it.contains(mark)).count();
        assert!(
            unmarked <= 1 && prompted == 1,
            "{mark} was prompted {prompted} times, and got {said:?}"
        );
        said.len() - unmarked
    });
    repeats.sum()
}

fn answers(world: &World, mark: &str) -> Vec<String> {
    let answer = format!("echo: {mark}");
    world.received.iter().map(|it| it.text.clone()).filter(|it| it.contains(&answer)).collect()
}
