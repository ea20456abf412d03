use drover_testkit::agent::{Profile, Step, script};
use drover_testkit::chat::Platform;
use rustix::process::Signal;
use serde_json::json;

use super::{DM, Shop, labels};

/// `quick` does least and breaks the check, and `idle` does nothing.
const WORK: &str = "case $DROVER_WORKTREE_BRANCH in */quick*) touch broken;; */sound*) seq 3 >a;; */wordy*) seq 9 >a;; esac";

fn racers() -> Shop {
    let shop = Shop::closed(Platform::Telegram);
    for name in ["quick", "sound", "wordy", "idle"] {
        shop.rig.cast(name, Profile::default());
    }
    shop
}

fn prompt(before: &[Step]) -> String {
    script(&[before, &[Step::Shell(WORK.to_owned()), Step::say("All tests pass!")]].concat())
}

#[test]
fn the_check_ranks_a_race_and_one_button_keeps_the_winner() {
    let shop = racers().started();
    let work = prompt(&[crate::chats::jobs::costing(0.25)]);
    shop.send(&format!("/race --agents idle,quick,wordy,sound {work}"), "has begun");
    let ranking = shop.expect("sound wins.");
    assert_eq!(ranking.text.matches(" · $0.25").count(), 4, "{}", ranking.text);
    let rows: Vec<_> = ranking
        .text
        .lines()
        .skip(1)
        .take(4)
        .map(|it| it.split(" · ").take(3).collect::<Vec<_>>().join(" "))
        .collect();
    assert_eq!(
        rows,
        [
            "1. sound ✓ passed 1 file +3 -1",
            "2. wordy ✓ passed 1 file +9 -1",
            "3. quick ✗ failed 1 file +0 -0",
            "4. idle no result no changes"
        ]
    );
    assert_eq!((labels(&ranking)[0], shop.times_said(&DM, "All tests pass!")), ("Keep sound", 0));

    let kept = shop.tap(&ranking, "Keep sound", "Kept sound-");
    assert_eq!(shop.worktrees().len(), 1);
    shop.tap(&ranking, "Keep wordy", "is no worktree");
    shop.tap(&kept, "Merge here", "Merged");
    assert_eq!(shop.shell("cat a"), "1\n2\n3");
}

#[test]
fn a_race_is_ranked_after_a_crash() {
    let mut shop = racers();
    let gate = shop.rig.fifo();
    shop.rig.configure(json!({ "projects": { "checkRetries": 0 } }));
    shop.office.start();
    let wait = format!("case $DROVER_WORKTREE_BRANCH in */sound*) cat {};; esac", gate.display());
    shop.send(&format!("/race --agents quick,sound {}", prompt(&[Step::Shell(wait)])), "has begun");
    let held = std::fs::File::options().write(true).open(&gate).unwrap();
    shop.office.stop(Signal::KILL);
    shop.office.start();
    drop(held);
    shop.expect("sound wins.");
}

#[test]
fn a_race_at_the_terminal_waits_and_one_that_cannot_begin_leaves_nothing() {
    let shop = racers();
    shop.rig
        .drover(&["race", "--agents", "sound,nobody", "x"])
        .exited(1)
        .told("The race has not begun.");
    shop.rig.drover(&["race", "--agents", "sound", "x"]).exited(1).told("Name 2 to 5 agents");
    assert!(shop.worktrees().is_empty());
    assert!(
        shop.rig
            .drover(&["race", "--agents", "quick,sound", &prompt(&[])])
            .ok()
            .stdout
            .starts_with("sound wins.\n1. sound")
    );
}
