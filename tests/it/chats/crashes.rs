use drover_testkit::agent::Step;
use drover_testkit::chat::{Platform, Trouble};
use rustix::process::Signal;
use serde_json::json;

use super::{DM, GROUP, OWNER, Office, STRANGER, on_every_platform, on_full_platforms};
use crate::gateway::holds;

on_every_platform!(a_crash_during_a_send_loses_nothing_and_marks_any_repeat,);
on_full_platforms!(an_interrupted_turn_is_reported_and_goes_on_only_by_its_button,);

fn an_interrupted_turn_is_reported_and_goes_on_only_by_its_button(platform: Platform) {
    let mut office = Office::open(platform);

    office.run(&GROUP, &[Step::say("thinking"), Step::Hang]);
    let preview = office.chat.expect_preview(&GROUP, "thinking");
    office.chat.say(OWNER, &GROUP, "waiting");
    office.ask(&GROUP, "/status", "1 waiting");
    office.cut_power();
    office.start();

    let notice = office.chat.expect(&GROUP, "Interrupted");
    office.chat.expect(&GROUP, "echo: waiting");

    office.chat.wait("the old preview's end", |world| {
        world.messages[preview.serial].is_deleted.then_some(())
    });
    assert_eq!(office.rig.prompts().len(), 2);

    office.chat.press(STRANGER, &notice, "Continue");
    office.chat.expect_toast("not allowed");
    office.chat.press(OWNER, &notice, "Continue");
    holds(office.chat.expect(&GROUP, "cut short").text, &["thinking"]);
    office.chat.wait("the button's end", |world| {
        world.messages[notice.serial].buttons.is_empty().then_some(())
    });
    office.chat.press(OWNER, &notice, "Continue");
    office.chat.expect_toast("already been continued");
    assert_eq!(office.rig.prompts().len(), 3);
}

fn a_crash_during_a_send_loses_nothing_and_marks_any_repeat(platform: Platform) {
    let mut office = Office::open(platform);
    let db = rusqlite::Connection::open(office.rig.path("home/.drover/drover.db")).unwrap();
    for (place, is_long_ago) in [(DM, false), (GROUP, true)] {
        office.chat.trouble("in doubt", Trouble::ApplyThenHang, 1);
        office.ask(&place, "in doubt", "echo: in doubt");
        office.stop(Signal::KILL);
        if is_long_ago {
            // Discord has forgotten the nonce by now, so only its history can tell.
            db.execute("UPDATE outbox SET doubt = doubt - 600000", []).unwrap();
            office.chat.with(|world| {
                world
                    .messages
                    .iter_mut()
                    .filter(|_| platform == Platform::Discord)
                    .for_each(|it| it.tag = json!(null));
            });
        }
        office.start();
        office.ask(&place, "next", "echo: next");
        let mut seen = office.chat.visible(&place);
        let repeat = seen.iter().position(|it| it == "(possible repeat)\necho: in doubt");
        repeat.map(|at| seen.remove(at));
        assert_eq!(seen, ["echo: in doubt", "echo: next"]);
        // WhatsApp's status tells, unless the gateway that was killed had taken it.
        if platform != Platform::WhatsApp {
            assert_eq!(repeat.is_some(), platform == Platform::Telegram);
        }
    }
}

#[test]
fn a_stop_reports_the_turn_that_it_cut_off() {
    let mut office = Office::open(Platform::Telegram);
    office.rig.configure(json!({ "gateway": { "drainSeconds": 0 } }));
    office.run(&DM, &[Step::say("half done"), Step::AwaitCancel]);
    office.chat.expect_preview(&DM, "half done");
    office.stop(Signal::INT);
    let said = office.chat.visible(&DM);
    assert!(
        matches!(&said[..], [text, notice] if text == "half done" && notice.starts_with("Interrupted")),
        "{said:?}"
    );
}
