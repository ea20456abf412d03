use std::os::unix::fs::PermissionsExt;

use drover_testkit::linked::{ACCOUNT, number};
use rustix::process::Signal;
use serde_json::json;

use super::{FOLDER, OWNER, Office, fails};
use crate::gateway::holds;

const FIX: &str = "`drover channels login whatsapp`";

impl Office {
    #[track_caller]
    fn stops_with(&self, words: &str) {
        self.logs(&format!("channel stopped: {words}"));
        let status = self.status();
        assert_eq!(status["state"], "stopped");
        holds(status["lastError"].as_str().unwrap(), &[words, FIX]);
    }

    #[track_caller]
    fn comes_back(&self, text: &str) {
        self.logs("channel connected");
        self.service.ask(OWNER, text, &format!("echo: {text}"));
    }
}

#[test]
fn a_running_gateway_follows_each_login_and_logout() {
    let mut office = Office::unlinked();
    office.gateway = Some(office.rig.serve());
    office.gateway.as_ref().unwrap().process().expect_in_log("No WhatsApp account is linked");
    assert_eq!(office.service.with(|world| world.connections), 0);

    holds(office.rig.drover(&["doctor"]).stdout, &["No WhatsApp account is linked"]);

    office.log_in(&["--channel", "whatsapp", "--account", "default"]);
    office.comes_back("first");
    assert_eq!(office.status()["name"], number(ACCOUNT));
    let mode = |name: &str| {
        office.rig.path(FOLDER).join(name).metadata().unwrap().permissions().mode() & 0o777
    };
    assert_eq!(["", "keys.db", "keys.db-wal", "number"].map(mode), [0o700, 0o600, 0o600, 0o600]);

    office.service.with(drover_testkit::linked::World::remove_device);
    office.stops_with("WhatsApp has logged this device out");
    fails(office.send(&number(OWNER), "lost"), &["logged this device out"]);
    office.log_in(&[]);
    office.comes_back("second");

    assert_eq!(office.rig.drover(&["channels", "logout", "whatsapp"]).ok().stdout, "Logged out.\n");
    assert!(!office.service.with(|world| world.is_linked()));
    office.stops_with("No WhatsApp account is linked");
    assert!(!office.rig.path(FOLDER).join("keys.db").exists());
    let again = office.rig.drover(&["channels", "logout", "--json"]).ok().json();
    assert_eq!(again["result"], "wasNotLinked");
}

#[test]
fn a_replacement_or_a_ban_stops_the_channel_and_keeps_the_login() {
    let mut office = Office::open();
    office.service.with(drover_testkit::linked::World::replace_link);
    office.stops_with("Another program has connected");
    let login = office.rig.drover(&["channels", "login", "--json"]).ok().json();
    assert_eq!(login["name"], number(ACCOUNT));
    office.comes_back("kept");

    office.service.with(|world| {
        world.refusal = vec![("reason", "402"), ("code", "101"), ("expire", "7000")];
        world.drop_link();
    });
    office.stops_with("WhatsApp has banned this account for 2 h");
    office.stop(Signal::TERM);
    for (reason, words) in [("403", "locked or banned"), ("405", "Update Drover"), ("409", "(409)")]
    {
        office.service.with(|world| world.refusal = vec![("reason", reason)]);
        fails(office.rig.drover(&["channels", "login"]), &[words]);
    }
    office.service.with(|world| world.refusal.clear());
    office.start();
    office.service.ask(OWNER, "forgiven", "echo: forgiven");
}

#[test]
fn a_login_that_cannot_work_says_why() {
    let office = Office::linked();
    office.service.with(|world| world.is_down = true);
    fails(office.rig.drover(&["channels", "login"]), &["503"]);
    fails(office.rig.drover(&["channels", "login", "--account", "work"]), &["accounts.work"]);
    fails(office.rig.drover(&["channels", "login", "telegram"]), &["Only whatsapp"]);
    holds(office.rig.drover(&["channels", "logout"]).ok().stdout, &["Linked devices"]);

    office.channel(&json!({ "accounts": { "home": {}, "work": {} } }));
    holds(office.rig.drover(&["channels", "login"]).exited(2).stderr, &["home", "work"]);
    let to = ["message", "send", "--account", "work", "--to", "+15555550121", "-m", "hi"];
    fails(office.rig.drover(&to), &["login whatsapp --account work"]);
}

#[test]
fn a_rate_limit_is_named_and_waited_out() {
    let office = Office::open();
    let before = office.service.with(|world| {
        world.throttle();
        world.connections
    });
    office.logs("doing too much");
    holds(office.status(), &["doing too much"]);
    assert_eq!(office.service.with(|world| world.connections), before);
}
