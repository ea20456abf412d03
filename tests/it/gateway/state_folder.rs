//! Files of the state folder that are removed or replaced while they are in use.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use drover_testkit::agent::Step;
use drover_testkit::{GatewayClient, Served, TIMEOUT, http_get};
use rustix::process::Resource;
use serde_json::json;

use super::{KEY, hold, holds};
use crate::rig::Rig;
use crate::starved;

const DATABASE: [&str; 3] = ["drover.db", "drover.db-wal", "drover.db-shm"];

fn state(rig: &Rig, name: &str) -> PathBuf {
    rig.path("home/.drover").join(name)
}

/// In one step, so that nothing is made again halfway.
fn remove(rig: &Rig, name: &str) {
    let bin = tempfile::tempdir_in(rig.path("")).unwrap();
    fs::rename(state(rig, name), bin.path().join("it")).unwrap();
}

/// The messages of the turns that ended well.
fn stored(database: &Path) -> Vec<String> {
    let db = rusqlite::Connection::open(database).unwrap();
    let verdict: String = db.query_one("PRAGMA integrity_check", [], |row| row.get(0)).unwrap();
    assert_eq!(verdict, "ok");
    let sql = "SELECT message FROM turns WHERE outcome LIKE '%completed%' ORDER BY serial";
    let mut query = db.prepare(sql).unwrap();
    query.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

fn readiness(gateway: &Served) -> (u16, String) {
    http_get(gateway.address(), "/readyz").unwrap()
}

/// For what happens in a process that logs nothing.
fn await_lock(path: &Path) {
    let deadline = Instant::now() + TIMEOUT;
    while File::open(path).map_or(true, |file| file.try_lock_shared().is_ok()) {
        assert!(Instant::now() < deadline, "{} is not locked", path.display());
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn a_database_is_written_back_whichever_of_its_files_is_removed() {
    for removed in [&DATABASE[..1], &DATABASE[1..2], &DATABASE[2..], &DATABASE[1..], &DATABASE] {
        let rig = Rig::new();
        let gateway = rig.serve();
        let mut link = gateway.link();
        link.ask(KEY, "before");
        for name in removed {
            drop(fs::remove_file(state(&rig, name)));
        }
        assert_eq!(link.ask(KEY, "after"), "echo: after");
        assert_eq!(readiness(&gateway).0, 200);
        assert!(DATABASE.iter().all(|name| state(&rig, name).exists()), "{removed:?}");
        gateway.cut_power();
        rig.await_agents_end();
        assert_eq!(stored(&state(&rig, DATABASE[0])), ["before", "after"], "{removed:?}");
    }
}

#[test]
fn a_command_right_after_the_removal_sees_what_the_gateway_has() {
    for name in DATABASE {
        let rig = Rig::new();
        let gateway = rig.serve();
        gateway.link().ask(KEY, "before");
        remove(&rig, name);
        rig.say("local", &["--local"]).ok();
        gateway.link().ask(KEY, "after");
        drop(gateway);
        assert_eq!(stored(&state(&rig, DATABASE[0])), ["before", "local", "after"], "{name}");
    }
}

#[test]
fn the_whole_folder_is_made_again_and_commands_find_the_gateway() {
    let rig = Rig::new();
    let gateway = rig.serve();
    rig.say("before", &["--no-fallback"]).ok();
    remove(&rig, "");
    gateway.process().expect_in_log("written back");
    assert_eq!(readiness(&gateway).0, 200);
    assert_eq!(rig.say("after", &["--no-fallback"]).ok().stdout, "echo: after\n");
    holds(rig.drover(&["gateway", "--port", "0"]).exited(1).stderr, &["already running"]);
    holds(rig.read("home/.drover/logs/gateway.log"), &["written back"]);
    drop(gateway);
    assert_eq!(stored(&state(&rig, DATABASE[0])), ["before", "after"]);
}

#[test]
fn a_replaced_database_is_left_alone_and_the_gateway_starts_over_on_it() {
    let other = Rig::new();
    other.say("theirs", &[]).ok();
    for is_copied_in_place in [false, true] {
        let rig = Rig::new();
        let gateway = rig.serve();
        let (mut link, database) = (gateway.link(), state(&rig, DATABASE[0]));
        link.ask(KEY, "ours");
        rig.configure(json!({ "gateway": { "drainSeconds": 0 } }));
        hold(&mut link, "agent:scripted:held", Step::AwaitCancel);
        let target = if is_copied_in_place { database.clone() } else { rig.path("draft.db") };
        fs::copy(state(&other, DATABASE[0]), &target).unwrap();
        fs::rename(target, &database).unwrap();

        gateway.process().expect_err("was replaced");
        gateway.process().expect_err("gateway ready");
        rig.say("next", &["--no-fallback", "--new"]).ok();
        drop(gateway);
        assert_eq!(stored(&database), ["theirs", "next"]);
        let saved = state(&rig, "backups").read_dir().into_iter().flatten();
        let saved: Vec<_> = saved.flat_map(|it| stored(&it.unwrap().path())).collect();
        assert_eq!(saved, Vec::from_iter((!is_copied_in_place).then_some("ours")));
    }
}

#[test]
fn a_local_turn_outlasts_the_removal_of_the_folder_and_keeps_its_locks() {
    let rig = Rig::new();
    let (gate, open) = rig.gate();
    let run = rig.start(&[Step::say("begun"), gate], &["--local"]);
    run.expect_out("begun");
    let locks = state(&rig, "locks").read_dir().unwrap().map(|it| it.unwrap().path());
    let is_lasting = |it: &PathBuf| {
        ["/session-", "/owner-"].iter().any(|name| it.to_string_lossy().contains(name))
    };
    let locks: Vec<_> = locks.filter(is_lasting).collect();
    remove(&rig, "");
    assert_eq!(locks.len(), 2);
    for lock in &locks {
        await_lock(lock);
    }
    open();
    run.finish().ok();
    assert_eq!(stored(&state(&rig, DATABASE[0])).len(), 1);
}

#[test]
fn a_local_turn_whose_database_is_replaced_fails_and_writes_nothing_to_the_new_one() {
    let (rig, other) = (Rig::new(), Rig::new());
    other.say("theirs", &[]).ok();
    let (gate, open) = rig.gate();
    let run = rig.start(&[Step::say("begun"), gate], &["--local"]);
    run.expect_out("begun");
    let theirs = fs::read(state(&other, DATABASE[0])).unwrap();
    fs::rename(rig.write("draft.db", &theirs), state(&rig, DATABASE[0])).unwrap();
    open();
    run.finish().exited(1).told("was replaced").told("backups/replaced-");
    assert!(fs::read(state(&rig, DATABASE[0])).unwrap() == theirs);
    assert_eq!(stored(&state(&rig, DATABASE[0])), ["theirs"]);
}

#[test]
fn a_session_stays_the_gateways_when_the_locks_are_removed() {
    let rig = Rig::new();
    let gateway = rig.serve();
    rig.say("warm", &["--no-fallback"]).ok();
    remove(&rig, "locks");
    (0..2).for_each(|_| gateway.process().expect_err("made again"));
    rig.say("local", &["--local"]).exited(1).told("The gateway holds the session");
    assert_eq!(gateway.link().ask(KEY, "new"), "echo: new");
}

#[test]
fn a_gateway_whose_lock_another_has_taken_stops_and_leaves_that_lock() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let theirs = File::create(rig.path("lock")).unwrap();
    theirs.lock().unwrap();
    fs::rename(rig.path("lock"), state(&rig, "gateway/lock")).unwrap();
    gateway.finish().exited(1).told("another gateway");
    assert!(state(&rig, "gateway/lock").exists());
}

#[test]
fn a_log_that_is_moved_is_begun_again() {
    let rig = Rig::new();
    let gateway = rig.serve();
    gateway.link().ask(KEY, "hi");
    fs::rename(state(&rig, "logs/gateway.log"), rig.path("rotated.log")).unwrap();
    drop(gateway);
    holds(rig.read("home/.drover/logs/gateway.log"), &["gateway stopped"]);
}

#[test]
fn it_is_not_ready_while_it_cannot_store_or_let_anyone_in() {
    let rig = Rig::new();
    let gateway = starved::serve(&rig);
    let mut link = gateway.link();
    let failing = |part| (503, json!({ "ready": false, "failing": [part] }).to_string());
    let lift = starved::limit(&gateway, Resource::Fsize, 0);
    let mut refuse = |run: &str| link.refusal("agent", super::turn(run, KEY, "hi")).to_string();
    holds(refuse("full"), &["free disk space"]);
    assert_eq!(readiness(&gateway), failing("database"));
    for name in DATABASE {
        remove(&rig, name);
    }
    holds(refuse("gone"), &["free disk space"]);
    assert_eq!(readiness(&gateway), failing("database"));
    lift();
    assert_eq!(readiness(&gateway).0, 200);

    rig.write("home/.drover/gateway/tokens.json", "{");
    assert_eq!(readiness(&gateway), failing("tokens"));
    remove(&rig, "gateway/tokens.json");
    assert_eq!(
        GatewayClient::connect(&gateway.url, &gateway.token, &[]).ask(KEY, "hi"),
        "echo: hi"
    );
}
