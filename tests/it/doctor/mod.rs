//! `drover doctor`, `status` and `logs`. Where a fault comes with a command, the test runs that.

mod harnesses;
mod logs;
mod settings;
mod state;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use drover_testkit::Watched;
use drover_testkit::agent::Profile;
use serde_json::{Value, json};

use crate::rig::{DROVER, Rig};

/// A rig with nothing wrong in it.
fn healthy(profile: Profile) -> Rig {
    let rig = Rig::with(profile);
    rig.configure(json!({ "gateway": { "port": 0 } }));
    chmod(&rig, "home/.drover", 0o700);
    chmod(&rig, "home/.drover/drover.json5", 0o600);
    std::os::unix::fs::symlink(DROVER, rig.path("bin/drover")).unwrap();
    rig
}

fn chmod(rig: &Rig, path: &str, mode: u32) {
    fs::set_permissions(rig.path(path), fs::Permissions::from_mode(mode)).unwrap();
}

fn mode(rig: &Rig, path: &str) -> u32 {
    rig.path(path).metadata().unwrap().permissions().mode() & 0o777
}

/// With only the agents that the test has installed.
fn examine(rig: &Rig) -> Value {
    let run = rig.alone(&["doctor", "--json"]);
    let report = run.json();
    run.exited(i32::from(report["ok"] != true));
    report
}

fn faults(report: &Value) -> Vec<&Value> {
    let faults: Vec<_> =
        report["checks"].as_array().unwrap().iter().filter(|it| it["status"] != "ok").collect();
    assert!(faults.iter().all(|it| it["fix"].is_string()), "{report:#}");
    assert_eq!(report["ok"], faults.iter().all(|it| it["status"] == "warn"));
    faults
}

/// Returns the fix.
#[track_caller]
fn fault(report: &Value, id: &str, status: &str, words: &str) -> String {
    let fits = |it: &&Value| {
        it["id"] == id && it["status"] == status && it["message"].as_str().unwrap().contains(words)
    };
    let found = faults(report)
        .into_iter()
        .find(fits)
        .unwrap_or_else(|| panic!("no {id} {status} {words:?} in {report:#}"));
    found["fix"].as_str().unwrap().to_owned()
}

#[track_caller]
fn assert_well(rig: &Rig) {
    assert_eq!(faults(&examine(rig)), Vec::<&Value>::new());
}

#[track_caller]
fn obey(rig: &Rig, fix: &str) {
    let mut shell = rig.outside("sh");
    shell.args(["-c", fix]);
    let run = Watched::piped(shell).finish();
    assert_eq!(run.code, Some(0), "{fix}: {run:#?}");
}
