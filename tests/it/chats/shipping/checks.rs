use drover_testkit::chat::Platform;
use rustix::process::Signal;
use serde_json::json;

use super::{Shop, labels};

#[test]
fn a_failed_check_goes_back_to_the_agent_until_it_passes() {
    let shop = Shop::open();
    let fix = r#"echo '[{"Shell":"rm broken"}]' >"$HOME/../agent/next.json""#;
    let failed = shop
        .task(&format!("echo mended >a; echo 'total is 3, not 4' >broken; {fix}"), "exit status 3");
    assert!(
        failed.text.contains("total is 3, not 4") && failed.text.contains("try 1 of 2"),
        "{}",
        failed.text
    );
    assert_eq!(labels(&shop.expect("passed in")), ["Diff", "Ship", "Undo"]);
    assert!(shop.last_prompt().contains("total is 3, not 4"));
}

#[test]
fn a_check_that_goes_on_failing_stops_and_waits_for_a_person() {
    let shop = Shop::closed(Platform::Telegram);
    // The files differ each time, so only the limit ends this.
    shop.scripts(json!({ "check": "echo again >>a; ! test -e broken" }));
    let shop = shop.started();
    shop.task("touch broken", "try 1 of 2");
    shop.expect("try 2 of 2");
    let last = shop.expect("sends that to the agent");
    assert_eq!((labels(&last), shop.rig.prompts().len()), (vec!["Diff", "Fix", "Ship", "Undo"], 3));

    shop.plan("rm broken");
    shop.tap(&last, "Fix", "passed in");
}

#[test]
fn a_turn_that_only_talks_is_not_checked() {
    let shop = Shop::open();
    shop.task("echo mended >a", "passed in");
    shop.send("why?", "echo: why?");
    shop.settle();
    assert_eq!(shop.times_said(&super::DM, "passed in"), 1);
}

#[test]
fn a_check_that_hangs_or_floods_is_stopped() {
    let shop = Shop::closed(Platform::Telegram);
    shop.rig.configure(json!({ "projects": { "checkRetries": 0 } }));
    shop.scripts(json!({ "check": "yes 'a long line of output that says nothing'" }));
    let shop = shop.started();
    assert!(shop.task("echo mended >a", "had printed 256 MiB").text.len() < 2000);

    shop.rig.configure(json!({ "projects": { "timeoutSeconds": 1 } }));
    shop.scripts(json!({ "check": "echo $$ >pid; exec sleep 600" }));
    shop.send("/check", "was stopped after 1 s, the limit of projects.timeoutSeconds");
    let pid = std::fs::read_to_string(shop.worktree().join("pid")).unwrap();
    assert!(!drover_testkit::is_alive(pid.trim().parse().unwrap()));
}

#[test]
fn a_check_is_stopped_by_stop_and_runs_again_after_a_crash() {
    let mut shop = Shop::closed(Platform::Telegram);
    let gate = shop.rig.fifo();
    shop.scripts(json!({ "check": format!("cat {}", gate.display()) }));
    shop.office.start();
    let begun = || std::fs::File::options().write(true).open(&gate).unwrap();
    shop.task("echo mended >a", "The cart adds up now.");
    let held = begun();
    shop.send("/stop", "cancelled");
    drop(held);

    shop.chat.say(super::OWNER, &super::DM, "/check");
    let held = begun();
    shop.scripts(json!({ "check": "true" }));
    shop.office.stop(Signal::KILL);
    drop(held);
    shop.office.start();
    shop.expect("`true` passed in");
    assert_eq!(shop.rig.prompts().len(), 1);
}

#[test]
fn a_script_gets_the_result_of_the_check_with_or_without_a_gateway() {
    let mut shop = Shop::closed(Platform::Telegram);
    for _ in ["in this process", "on a gateway"] {
        shop.plan("echo mended >a");
        let run = shop.rig.drover(&["run", "/task fix the cart"]).ok();
        assert!(
            run.stdout.contains("The cart adds up now.") && run.stdout.contains("passed in"),
            "{run:#?}"
        );

        shop.plan("echo 'it is wrong' >broken");
        let run = shop.rig.drover(&["run", "--json", "/task break the cart"]).exited(1);
        assert_eq!(run.json()["error"]["code"], "check", "{run:#?}");
        assert!(run.stdout.contains("it is wrong"));
        if shop.gateway.is_none() {
            shop.office.start();
        }
    }
}

#[test]
fn the_repositorys_scripts_count_only_when_trusted_and_as_committed() {
    let shop = Shop::closed(Platform::Telegram);
    shop.scripts(json!({ "check": null }));
    shop.rig
        .write("repo/.drover.json5", "\u{feff}// Ours\r\n{ check: 'echo committed; false', }\r\n");
    shop.rig.configure(json!({ "projects": { "checkRetries": 0 } }));
    shop.shell("git add -A; git commit -qm scripts");
    let shop = shop.started();
    shop.task("echo \"{ check: 'true' }\" >.drover.json5", "Changed 1 file");
    assert!(shop.chat.visible(&super::DM).concat().contains("because the folder is not trusted"));

    shop.send("/acp trust", "trusted");
    shop.send("/check", "`echo committed; false` failed");
    shop.send("/scripts check test “a” = ‘a’", "is now: test \"a\" = 'a'");
    shop.send("/check", "passed in");
}
