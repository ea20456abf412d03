use drover_testkit::agent::Step;
use drover_testkit::chat::{Platform, Trouble};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Shop, costing, failing};
use crate::chats::DM;
use crate::chats::shipping::labels;
use crate::gateway::holds;
use crate::rig::Rig;

/// Each check as its status and its message.
fn examine(rig: &Rig, code: i32) -> Value {
    let report = rig.drover(&["doctor", "--leaving", "--json"]).exited(code).json();
    let entry = |it: &Value| {
        (
            it["id"].as_str().unwrap().to_owned(),
            json!([&it["status"], &it["message"]].map(|it| it.as_str().unwrap()).join(": ")),
        )
    };
    Value::Object(report["checks"].as_array().unwrap().iter().map(entry).collect())
}

#[test]
fn it_names_each_thing_that_would_stop_the_night() {
    let shop = Shop::telegram();
    shop.add_job("fine", &[], &["--permissions", "approve-all", "--ship"]);
    let checks = examine(&shop.rig, 0);
    shop.expect("This is a test.");
    for (id, words) in [
        ("jobs", "ok: 1 job can run"),
        ("notice", "ok: "),
        ("harnesses.scripted", "ok: "),
        ("service", "warn: "),
    ] {
        holds(&checks[id], &[words]);
    }

    let folder = shop.rig.write("gone/file", "").parent().unwrap().to_owned();
    shop.add_job("lost", &[], &["--project", folder.to_str().unwrap()]);
    shop.add_job("asks", &[], &[]);
    std::fs::remove_dir_all(folder).unwrap();
    shop.forge.with(|it| it.is_token_expired = true);
    shop.rig.configure(json!({ "budgets": { "dailyUsd": 0 } }));
    shop.chat.trouble("This is a test", Trouble::Refuse, 9);
    let checks = examine(&shop.rig, 1);
    for (id, words) in [
        ("jobs.fine", "token"),
        ("jobs.lost", "There is no folder"),
        ("jobs.asks", "There is no sandbox"),
        ("notice", "has not reached the owner"),
    ] {
        holds(&checks[id], &["fail: ", words]);
    }
    holds(&checks["budget"], &["warn: ", "work waits"]);
    shop.send("/cron leaving", "Something would stop the work.");
}

#[test]
fn with_no_gateway_no_owner_and_no_login_it_fails() {
    let rig = Rig::with(drover_testkit::agent::Profile {
        login: Some("none".to_owned()),
        ..<_>::default()
    });
    let flags = ["--agent", "scripted", "--permissions", "approve-all", "-m", "hi"];
    rig.drover(&[&["cron", "add", "--name", "n", "--every", "1d"], &flags[..]].concat()).ok();
    let checks = examine(&rig, 1);
    for (id, words) in [
        ("gateway", "No gateway is running"),
        ("notice", "would wait unseen"),
        ("harnesses.scripted", "log"),
    ] {
        holds(&checks[id], &["fail: ", words]);
    }
}

#[test]
fn the_digest_comes_once_with_what_ran_waits_and_cost() {
    let mut shop = Shop::closed(Platform::Telegram).started();
    shop.send("/cron digest", "No job has run");
    shop.add_job("good", &[costing(1.25), Step::say("all swept")], &[]);
    shop.add_job("bad", &[failing()], &[]);
    shop.add_job("asks", &[Step::write("a")], &["--permissions", "strict"]);
    shop.cron(&["run", "good", "--wait"]).ok();
    shop.cron(&["run", "bad", "--wait"]).exited(1);
    shop.cron(&["run", "asks"]).ok();
    shop.expect("Permission needed");
    shop.rig.configure(json!({ "cron": { "digest": "00:00" } }));
    shop.office.stop(Signal::KILL);
    shop.office.start();
    let digest = shop.expect("3 runs (1 ok, 1 failed, 1 running) for at least $1.25.");
    holds(
        &digest.text,
        &["✗ bad", "the model is down", "✓ good", "all swept", "Waits for you: Write a"],
    );
    assert_eq!(labels(&digest), ["Run bad again", "Diff of good", "Costs"]);
    shop.office.stop(Signal::KILL);
    shop.office.start();
    shop.tap(&digest, "Costs", "good: $1.25");
    assert_eq!(shop.times_said(&DM, "3 runs ("), 1);
    shop.rig.configure(json!({ "cron": { "digest": "7 o'clock" } }));
    holds(&shop.rig.drover(&["config", "validate"]).exited(1).stderr, &["cron.digest", "07:30"]);
}
