//! A gateway whose wall clock jumps, by libfaketime. The platforms keep the right time.

use drover_testkit::agent::{Profile, Step};
use drover_testkit::chat::imessage::ITSELF;
use drover_testkit::chat::{Place, Platform, Trouble};
use drover_testkit::{FalseClock, Served};
use rustix::process::Signal;
use serde_json::json;

use super::{DM, GROUP, OWNER, Office, on_every_platform, on_full_platforms};

on_every_platform!(
    #[ignore = "needs libfaketime; run cargo xtask ci"]
    answers_come_once_whichever_way_the_clock_jumps,
);
on_full_platforms!(
    #[ignore = "needs libfaketime; run cargo xtask ci"]
    a_jump_forward_ends_no_binding_and_hides_nothing_that_is_missed,
);

impl Office {
    fn on_a_false_clock(platform: Platform) -> Self {
        let mut office = Self::closed(platform, Profile::default());
        office.start_on_a_false_clock("+0");
        office
    }

    fn start_on_a_false_clock(&mut self, offset: &str) {
        let mut drover = self.rig.command(&[]);
        self.clock().give_date_to(&mut drover);
        self.set_clock(offset);
        self.gateway = Some(Served::start(drover, &self.rig.path("home/.drover")).connected());
    }

    fn clock(&self) -> FalseClock {
        FalseClock::new(&self.rig.path("clock"))
    }

    /// In days from the right time, with a sign.
    fn set_clock(&self, days: &str) {
        self.clock().set(&format!("{days}d"));
        if let Some(gateway) = &self.gateway {
            let shown = gateway.link().call("health", json!({}))["ts"].as_i64().unwrap();
            let offset = shown - jiff::Timestamp::now().as_millisecond();
            assert_eq!((offset + 3_600_000).div_euclid(86_400_000), days.parse::<i64>().unwrap());
        }
    }
}

fn answers_come_once_whichever_way_the_clock_jumps(platform: Platform) {
    let office = Office::on_a_false_clock(platform);
    for days in ["+365", "-365", "+1", "+0"] {
        let text = format!("at {days}");
        office.chat.trouble(&text, Trouble::RateLimit, usize::from(platform != Platform::IMessage));
        office.chat.say(OWNER, &DM, &text);
        office.set_clock(days);
        office.chat.expect(&DM, &format!("echo: {text}"));
        office.ask(&GROUP, &format!("after {days}"), &format!("echo: after {days}"));
    }
    office.settle();
    assert_eq!((office.rig.prompts().len(), office.chat.visible(&GROUP).len()), (8, 4));
}

fn a_jump_forward_ends_no_binding_and_hides_nothing_that_is_missed(platform: Platform) {
    let mut office = Office::on_a_false_clock(platform);
    let thread = office.chat.thread(&GROUP);
    let key = office.spawn(&thread, "--thread here");
    office.set_clock("+365");
    assert_eq!(office.session(&thread), key);
    office.stop(Signal::KILL);
    office.chat.say(OWNER, &thread, "missed");
    office.start();
    office.chat.expect(&thread, "echo: missed");
}

#[test]
#[ignore = "needs libfaketime; run cargo xtask ci"]
fn our_own_imessage_is_known_as_ours_on_a_mac_with_another_time() {
    let (mut office, own) =
        (Office::closed(Platform::IMessage, Profile::default()), Place::direct(ITSELF));
    office
        .channel(json!({ "allowFrom": [Platform::IMessage.user_id(ITSELF), Platform::IMessage.user_id(OWNER)] }));
    office.start_on_a_false_clock("-1");
    for text in ["one", "two"] {
        office.chat.ask(ITSELF, &own, text, &format!("echo: {text}"));
    }
    office.settle();
    assert_eq!(office.rig.prompts(), ["one", "two"]);
}

#[test]
#[ignore = "needs libfaketime; run cargo xtask ci"]
fn after_a_jump_back_undo_and_retention_still_know_which_turn_is_the_newest() {
    let office = Office::on_a_false_clock(Platform::Telegram);
    assert!(office.rig.outside("git").args(["init", "--quiet"]).status().unwrap().success());
    for (days, file) in [("+0", "first"), ("+0", "second"), ("-1", "third"), ("-1", "fourth")] {
        office.set_clock(days);
        office.run(&DM, &[Step::Shell(format!("touch {file}")), Step::say(file)]);
        office.chat.expect(&DM, file);
    }
    office.ask(&DM, "/acp undo", "fourth");
    assert!(office.rig.path("repo/third").exists() && !office.rig.path("repo/fourth").exists());

    office.rig.configure(json!({ "session": { "retention": { "maxTurns": 3 } } }));
    office.rig.drover(&["sessions", "cleanup"]).ok();
    assert!(json!(office.rig.transcript()).to_string().contains("touch third"));
}
