use drover_testkit::agent::{Step, script};
use drover_testkit::chat::{Place, Platform};

use super::{DM, MEMBER, OWNER, Office, on_every_platform};
use crate::gateway::holds;
use crate::worktrees::{HeldGit, make_repository};

on_every_platform!(changes_are_counted_shown_and_undone);

fn changes_are_counted_shown_and_undone(platform: Platform) {
    let office = Office::open(platform);
    make_repository(&office.rig);
    office.run(&DM, &[Step::Shell("echo '``` <b>*x*</b>' >a".into()), Step::say("Done.")]);
    office.chat.expect(&DM, "Changed 1 file (+1 -1). See /diff, or /undo.");
    holds(office.ask(&DM, "/diff", "@@").text, &["-a\n", "<b>*x*</b>"]);

    office.run(&DM, &[Step::Shell("seq 1000 >long".into())]);
    office.chat.expect(&DM, "Changed 1 file (+1000 -0).");
    office.ask(&DM, "/acp diff", "long +1000 -0");
    let file =
        office.chat.wait("the diff", |world| world.messages.iter().find_map(|it| it.file.clone()));
    assert!(file.name == "changes.diff" && file.bytes.ends_with(b"+1000\n"));
    office.ask(&DM, "/acp undo", "1 file: long");
    assert!(!office.rig.path("repo/long").exists());
}

#[test]
fn a_turns_buttons_act_on_that_turn_alone() {
    let office = Office::open(Platform::Telegram);
    make_repository(&office.rig);
    let turn = |lines: &str| office.ask(&DM, &script(&[Step::Shell(lines.into())]), "Changed");
    let (first, second) = (turn("echo one >a; echo two >'b b'"), turn("echo three >c"));
    office.chat.press(OWNER, &first, "Diff");
    assert!(office.chat.expect(&DM, "+one").text.starts_with("a\n"));
    assert!(office.chat.expect(&DM, "+two").text.starts_with("b b\n"));
    office.chat.press(OWNER, &first, "Undo");
    office.chat.expect(&DM, "A later turn has changed files");
    office.chat.press(OWNER, &second, "Undo");
    let undone = office.chat.expect(&DM, "1 file: c");
    office.chat.press(OWNER, &second, "Undo");
    office.chat.expect(&DM, "already been undone");
    assert_eq!(
        (office.rig.read("repo/a"), office.rig.path("repo/c").exists()),
        ("one\n".into(), false)
    );
    office.chat.press(OWNER, &undone, "Redo");
    office.chat.expect(&DM, "1 file: c");
    assert!(office.rig.path("repo/c").exists());
}

#[test]
fn an_answer_from_another_session_names_it_and_what_it_offers_acts_on_it() {
    let office = Office::open(Platform::Telegram);
    make_repository(&office.rig);
    let (mut link, (gate, open)) = (office.gateway().link(), office.rig.gate());
    let other = office.rig.path("other");
    assert!(
        office
            .rig
            .outside("git")
            .args(["clone", "-q", "."])
            .arg(&other)
            .status()
            .unwrap()
            .success()
    );
    office.run(&DM, &[Step::say("First. "), gate, Step::Shell("echo 1 >first".into())]);
    link.event_where("chat", |it| it["deltaText"] == "First. ");
    office.spawn(&DM, &format!("--bind here --cwd {}", other.display()));
    office.run(&DM, &[Step::Shell("echo 2 >second".into()), Step::say("Second.")]);
    assert_eq!(office.chat.expect(&DM, "Second.").text, "Second.");
    office.chat.expect(&DM, "Changed 1 file");
    open();
    assert!(office.chat.expect(&DM, "First.").text.starts_with("From scripted ("));
    let offer = office.chat.expect(&DM, "Changed 1 file").text;
    let undone = office.ask(&DM, offer.split_once(", or ").unwrap().1, "1 file: first").text;
    assert!(!office.rig.path("repo/first").exists() && other.join("second").exists());
    let redo = undone.lines().last().unwrap().trim_end_matches(" reverses this.");
    office.ask(&DM, redo, "Redid the turn's changes to 1 file: first");
}

#[test]
fn an_undo_right_after_the_reply_waits_for_the_count() {
    let office = Office::open(Platform::Telegram);
    make_repository(&office.rig);
    let (gate, open) = office.rig.gate();
    office.run(
        &DM,
        &[Step::Shell("echo one >a".into()), office.rig.tell_gate(), gate, Step::say("Mended.")],
    );
    office.rig.await_gate();
    let held = HeldGit::new(&office.rig);
    open();
    office.chat.expect(&DM, "Mended.");
    office.chat.say(OWNER, &DM, "/undo");
    office.chat.ask(MEMBER, &Place::direct(MEMBER), "/acp help", "/acp spawn");
    drop(held);
    office.chat.expect(&DM, "1 file: a");
}

#[test]
fn the_reply_does_not_wait_for_the_count_and_a_button_rewinds() {
    let office = Office::open(Platform::Telegram);
    make_repository(&office.rig);
    office.ask(&DM, &script(&[Step::Shell("echo one >a".into())]), "Changed 1 file");
    let (gate, open) = office.rig.gate();
    office.run(
        &DM,
        &[Step::Shell("echo two >b".into()), office.rig.tell_gate(), gate, Step::say("Mended.")],
    );
    office.rig.await_gate();
    let held = HeldGit::new(&office.rig);
    open();
    office.chat.expect(&DM, "Mended.");
    drop(held);
    office.chat.expect(&DM, "Changed 1 file");

    let listed = office.ask(&DM, "/rewind", "Go back to before which turn?");
    office.chat.press(OWNER, &listed, &listed.buttons[1].0);
    let undone = office.chat.expect(&DM, "Undid 2 turns' changes to 2 files");
    office.chat.press(OWNER, &undone, "Redo");
    office.chat.expect(&DM, "Redid 2 turns'");
}
