use std::io::Write;

use drover_testkit::Watched;
use drover_testkit::agent::Profile;
use serde_json::json;

use super::{healthy, mode};
use crate::gateway::holds;

const LOG: &str = "home/.drover/logs/gateway.log";
const MAX_BYTES: u64 = 4 << 20;

#[test]
fn status_works_with_a_gateway_without_one_and_with_a_broken_config() {
    let rig = healthy(Profile::default());
    holds(rig.drover(&["status"]).ok().stdout, &["`drover gateway` starts one", "Sessions  0"]);
    assert!(!rig.path("home/.drover/drover.db").exists());
    let gateway = rig.serve();
    rig.say("hi", &["--session-key", "one"]).ok();
    holds(
        rig.drover(&["status"]).ok().stdout,
        &[&format!("running at {}", gateway.url), "workers 1", "agent:scripted:one  scripted  ok"],
    );
    rig.drover(&["status", "--token", "wrong"]).exited(1).told("token mismatch");
    drop(gateway);

    rig.write_config("{");
    let status = rig.drover(&["status", "--json"]).ok().json();
    let facts =
        [&status["gateway"]["reachable"], &status["config"]["valid"], &status["sessions"]["count"]];
    assert_eq!(json!(facts), json!([false, false, 1]));
}

#[test]
fn the_log_is_private_holds_no_message_and_says_why_a_gateway_did_not_start() {
    let rig = healthy(Profile::default());
    rig.drover(&["logs"]).ok().told("no log yet");
    let gateway = rig.serve();
    rig.say("a private word", &[]).ok();
    let token = gateway.token.clone();
    drop(gateway);
    rig.write_config("{");
    let refused = rig.drover(&["gateway", "--port", "0"]).exited(1);
    assert_eq!(refused.stderr.matches("The config is not valid").count(), 1);

    let text = rig.drover(&["logs"]).ok().stdout;
    holds(&text, &["INFO  gateway ready url=", "run ended", "ERROR The config is not valid"]);
    assert!(!text.contains("private word") && !text.contains(&token));
    assert!(!text.contains("closed a connection"), "a client that only leaves is no news: {text}");
    assert_eq!(mode(&rig, LOG), 0o600);
    let last = rig.drover(&["logs", "--json", "-n", "1"]).ok().json();
    assert_eq!(last["level"], "ERROR");
}

#[test]
fn the_log_is_bounded_and_followed_across_its_files_with_no_gap_or_double() {
    let rig = healthy(Profile::default());
    let follower = Watched::piped(rig.command(&["logs", "--follow"]));
    follower.expect_err("no log yet");
    drop(rig.serve());
    follower.expect_out("gateway stopped");

    // Room for the next gateway's first line, and not for all of them.
    let mut file = std::fs::File::options().append(true).open(rig.path(LOG)).unwrap();
    let filler = usize::try_from(MAX_BYTES - 250 - file.metadata().unwrap().len()).unwrap();
    writeln!(file, "{}", "x".repeat(filler)).unwrap();
    drop(rig.serve());
    follower.expect_out("gateway stopped");
    follower.signal(rustix::process::Signal::TERM);
    let printed = follower.finish().stdout;
    assert_eq!(printed.matches("gateway ready").count(), 2);
    assert!(printed == rig.drover(&["logs"]).ok().stdout);
    let size = |path: &str| rig.path(path).metadata().unwrap().len();
    assert!(size(LOG) < 2000 && size(&format!("{LOG}.1")) <= MAX_BYTES);
}

#[test]
fn following_ends_when_its_reader_has_left() {
    let rig = healthy(Profile::default());
    rig.write(LOG, "not JSON \u{e9}\n");
    super::obey(&rig, "test \"$(drover logs --follow | head -n 1)\" = 'not JSON \u{e9}'");
}
