use std::fs;
use std::path::PathBuf;

use drover_testkit::agent::{Profile, Step};
use rusqlite::Connection;
use rustix::process::Signal;
use serde_json::json;

use super::{assert_well, chmod, examine, fault, faults, healthy, mode, obey};
use crate::rig::Rig;

const DATABASE: &str = "home/.drover/drover.db";

fn backup(rig: &Rig) -> PathBuf {
    let folders: Vec<_> = rig.path("home/.drover/backups").read_dir().unwrap().collect();
    let [Ok(only)] = &folders[..] else { panic!("{folders:?}") };
    only.path()
}

#[test]
fn modes_are_mended_only_by_fix_and_its_backup_brings_them_back() {
    let rig = healthy(Profile::default());
    rig.say("hi", &[]).ok();
    assert_well(&rig);
    let (included, keys) =
        ("home/.drover/it's $(a).json5", "home/.drover/agents/main/auth-profiles.json");
    rig.write(included, "{}");
    rig.write(keys, r#"{ "profiles": {} }"#);
    rig.configure(json!({ "gateway": { "$include": "it's $(a).json5" } }));
    let loose = [("home/.drover", 0o755), (DATABASE, 0o644), (keys, 0o640), (included, 0o644)];
    for (path, mode) in loose {
        chmod(&rig, path, mode);
    }
    let report = examine(&rig);
    assert_eq!(fault(&report, "files", "fail", "drover.db has mode 0644"), "drover doctor --fix");
    fault(&report, "files", "fail", "auth-profiles.json has mode 0640");
    fault(&report, "files", "warn", "has mode 0755");
    assert!(loose.iter().all(|(path, was)| mode(&rig, path) == *was));

    let fixed = rig.alone(&["doctor", "--fix", "--json"]).ok().told("The backup is in").json();
    assert!(faults(&fixed).is_empty(), "{fixed:#}");
    assert_eq!(loose.map(|(path, _)| mode(&rig, path)), [0o700, 0o600, 0o600, 0o600]);
    rig.alone(&["doctor", "--fix"]).ok().told("nothing that --fix can mend");
    obey(&rig, &format!("sh '{}/modes.sh'", backup(&rig).display()));
    assert!(loose.iter().all(|(path, was)| mode(&rig, path) == *was));
}

#[test]
fn a_folder_that_is_meant_for_everyone_is_not_taken_from_them() {
    let rig = healthy(Profile::default());
    chmod(&rig, "home/.drover", 0o1777);
    let report = rig.alone(&["doctor", "--fix", "--json"]).exited(1).json();
    fault(&report, "files", "fail", "shared with other users");
    assert_eq!(mode(&rig, "home/.drover"), 0o777);
}

#[test]
fn without_a_backup_nothing_is_changed() {
    let rig = healthy(Profile::default());
    rig.write("home/.drover/backups", "in the way");
    chmod(&rig, "home/.drover", 0o755);
    rig.alone(&["doctor", "--fix"]).exited(1).told("Nothing was changed");
    assert_eq!(mode(&rig, "home/.drover"), 0o755);
}

#[test]
fn a_damaged_or_newer_database_is_reported_and_never_touched() {
    let spoil_a_page = |bytes: &mut Vec<u8>| bytes[2 * 4096..3 * 4096].fill(0xff);
    let spoil_all = |bytes: &mut Vec<u8>| bytes.fill(b'x');
    for spoil in [&spoil_a_page as &dyn Fn(&mut Vec<u8>), &spoil_all] {
        let rig = healthy(Profile::default());
        rig.say("hi", &[]).ok();
        let mut bytes = fs::read(rig.path(DATABASE)).unwrap();
        spoil(&mut bytes);
        rig.write(DATABASE, &bytes);
        let report = rig.alone(&["doctor", "--fix", "--json"]).exited(1).json();
        assert!(fs::read(rig.path(DATABASE)).unwrap() == bytes);
        obey(&rig, &fault(&report, "store", "fail", "is damaged"));
        assert_well(&rig);
        rig.say("hi", &[]).ok();
    }
    let rig = healthy(Profile::default());
    rig.say("hi", &[]).ok();
    Connection::open(rig.path(DATABASE)).unwrap().pragma_update(None, "user_version", 99).unwrap();
    fault(&examine(&rig), "store", "fail", "a newer Drover");
}

#[test]
fn what_a_crash_left_is_cleared_after_a_backup_and_a_live_turn_is_left_alone() {
    let rig = healthy(Profile::default());
    let turn = rig.start(&[Step::say("held "), Step::Hang], &[]);
    turn.expect_out("held");
    assert_well(&rig);
    turn.signal(Signal::KILL);
    turn.finish();
    rig.await_agents_end();
    let bind = "INSERT INTO bindings VALUES ('\"agent:main:main\"', 'agent:scripted:acp:gone', 'owner', 0)";
    Connection::open(rig.path(DATABASE)).unwrap().execute(bind, []).unwrap();

    let report = examine(&rig);
    fault(&report, "sessions", "warn", "unfinished turns (1)");
    fault(&report, "sessions", "warn", "bound to agent:scripted:acp:gone");
    let fixed = rig.alone(&["doctor", "--fix", "--json"]).ok().json();
    assert!(faults(&fixed).is_empty(), "{fixed:#}");
    assert_eq!(rig.sessions()[0]["status"], "interrupted");

    let copy = backup(&rig).join("drover.db");
    assert_eq!(mode(&rig, copy.to_str().unwrap()), 0o600);
    let count = "SELECT (SELECT count(*) FROM turns WHERE outcome IS NULL) + (SELECT count(*) FROM bindings)";
    assert_eq!(
        Connection::open(copy).unwrap().query_one(count, [], |row| row.get::<_, u32>(0)).unwrap(),
        2
    );
}

#[test]
fn a_session_that_lost_its_folder_or_its_harness_is_closed_by_the_command() {
    let rig = healthy(Profile::default());
    let config = rig.read("home/.drover/drover.json5");
    rig.cast("other", Profile::default());
    rig.say("hi", &["--agent", "other"]).ok();
    rig.write_config(config);
    let folder = rig.path("it's; gone");
    fs::create_dir(&folder).unwrap();
    rig.say("hi", &["--cwd", folder.to_str().unwrap()]).ok();
    fs::remove_dir(folder).unwrap();

    let report = examine(&rig);
    obey(&rig, &fault(&report, "sessions", "warn", "the harness other"));
    obey(&rig, &fault(&report, "sessions", "warn", "which is gone"));
    assert_well(&rig);
}

#[test]
fn state_of_a_runtime_that_is_off_is_found_and_its_model_is_dropped() {
    let (rig, model) = (healthy(Profile::default()), drover_testkit::model::StrictModel::start());
    crate::native::adopt(&rig, &model);
    let main = ["--agent", "main"];
    rig.say("hi", &main).ok();
    let pin = "UPDATE sessions SET harness = 'copilot', settings = json_set(settings, '$.model', 'github-copilot/gpt-5')";
    Connection::open(rig.path(DATABASE)).unwrap().execute(pin, []).unwrap();
    rig.configure(json!({
        "plugins": { "deny": ["copilot"] },
        "agents": { "defaults": { "models": { "github-copilot/gpt-5": { "agentRuntime": { "id": "copilot" } } } } },
    }));
    rig.say("hi", &main).exited(1).told("The Copilot runtime is off");

    let report = examine(&rig);
    assert_eq!(
        fault(&report, "sessions", "warn", "the runtime copilot: 1"),
        "drover config set plugins.deny '[]'"
    );
    obey(&rig, &fault(&report, "sessions", "warn", "github-copilot/gpt-5, which cannot run"));
    rig.say("hi", &main).ok();
    assert_well(&rig);
}
