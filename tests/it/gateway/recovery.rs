//! After a crash of the whole machine. For one of the gateway alone, see `hosts`.

use std::collections::BTreeSet;
use std::fs::File;

use drover_testkit::agent::{Profile, Step, script};
use drover_testkit::{GatewayClient, Served};
use rustix::process::Signal;
use serde_json::json;

use super::{KEY, hold, holds, turn};
use crate::rig::Rig;

#[test]
fn a_sent_prompt_is_interrupted_and_runs_again_only_on_continue() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let mut link = gateway.link();
    link.ask(KEY, "earlier");
    holds(link.rebuff(KEY, "/continue"), &["no interrupted turn"]);
    let run = hold(&mut link, KEY, Step::Hang);
    gateway.cut_power();

    let gateway = rig.serve();
    let mut link = gateway.link();
    let waited = link.call("agent.wait", json!({ "runId": run }));
    assert_eq!(
        (&waited["status"], &waited["stopReason"]),
        (&json!("error"), &json!("interrupted"))
    );
    holds(link.ask(KEY, "/status"), &["interrupted", "/continue"]);
    assert_eq!(rig.prompts().len(), 2);
    holds(link.ask(KEY, "/continue"), &["cut short", "Hang"]);
    assert!(link.ask(KEY, &script(&[Step::Recall])).starts_with("earlier|"));
}

#[test]
fn prompts_that_waited_run_in_order_and_leave_the_interrupted_one_to_continue() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let mut link = gateway.link();
    hold(&mut link, KEY, Step::Hang);
    link.call("agent", turn("first", KEY, "a"));
    let last = link.chat(KEY, "b");
    gateway.cut_power();

    let gateway = rig.serve();
    assert_eq!(gateway.link().call("agent.wait", json!({ "runId": last }))["status"], "ok");
    assert_eq!(rig.prompts()[1..], ["a", "b"]);
    holds(gateway.link().ask(KEY, "/continue"), &["cut short", "Hang"]);
    holds(gateway.link().rebuff(KEY, "/continue"), &["no interrupted turn"]);
}

#[test]
fn a_prompt_that_waited_runs_although_another_process_is_looking_at_the_locks() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let mut link = gateway.link();
    hold(&mut link, KEY, Step::Hang);
    let waiting = link.chat(KEY, "next");
    gateway.cut_power();
    let mut locks = rig.path("home/.drover/locks").read_dir().unwrap().map(Result::unwrap);
    let owner = locks.find(|it| it.file_name().to_string_lossy().starts_with("owner-")).unwrap();
    let onlooker = File::open(owner.path()).unwrap();
    onlooker.lock_shared().unwrap();

    let gateway = rig.serve();
    assert_eq!(gateway.link().call("agent.wait", json!({ "runId": waiting }))["status"], "ok");
    assert_eq!(rig.prompts()[1..], ["next"]);
}

/// `DROVER_KILL_SEEDS` sets how many rounds there are.
#[test]
fn sigkill_at_any_point_leaves_each_accepted_run_one_outcome_and_one_prompt_at_most() {
    let (completed, interrupted) = crash_often(Served::cut_power);
    assert!(completed > 0 && interrupted > 0, "the kills missed the turns");
}

#[test]
fn sigkill_of_the_gateway_alone_interrupts_no_run() {
    let (completed, interrupted) = crash_often(|gateway| drop(gateway.end(Signal::KILL)));
    assert!(completed > 0 && interrupted == 0, "{interrupted} runs were interrupted");
}

fn crash_often(crash: fn(Served)) -> (usize, usize) {
    let seeds = std::env::var("DROVER_KILL_SEEDS").map_or(12, |it| it.parse().unwrap());
    let (mut completed, mut interrupted) = (0, 0);
    for seed in 0..seeds {
        let (ok, cut) = crash_twice(&mut fastrand::Rng::with_seed(seed), crash);
        (completed, interrupted) = (completed + ok, interrupted + cut);
    }
    println!("{seeds} seeds: {completed} runs completed, {interrupted} were interrupted");
    (completed, interrupted)
}

/// Returns how many of the accepted runs completed, and how many were interrupted.
fn crash_twice(rng: &mut fastrand::Rng, crash: fn(Served)) -> (usize, usize) {
    let rig = Rig::with(Profile { can_steer: rng.bool(), ..Profile::default() });
    rig.configure(json!({ "messages": { "queue": { "debounceMs": 0 } } }));
    let mut accepted = BTreeSet::new();
    for life in 0..2 {
        let gateway = rig.serve();
        let mut link = gateway.link();
        for n in 0..8 {
            submit(&mut link, rng, &format!("<run-{life}-{n}>"));
        }
        let mut frames: Vec<_> = (0..rng.usize(1..40)).map(|_| link.read().unwrap()).collect();
        crash(gateway);
        link.closed();
        frames.append(&mut link.backlog);
        let answers = frames.iter().filter(|frame| frame["type"] == "res" && frame["ok"] == true);
        accepted.extend(answers.map(|it| it["payload"]["runId"].as_str().unwrap().to_owned()));
    }

    let gateway = rig.serve();
    let (mut link, mut counts) = (gateway.link(), (0, 0));
    for run in &accepted {
        let outcome = link.call("agent.wait", json!({ "runId": run, "timeoutMs": 60_000 }));
        let id = link.send("agent", turn(run, KEY, "sent again"));
        assert_eq!(
            link.response(&id)["payload"]["result"]["meta"]["stopReason"],
            outcome["stopReason"]
        );
        let sent =
            [rig.journal.params_of("session/prompt"), rig.journal.params_of("_session/steering")];
        let [prompts, offers] =
            sent.map(|all| json!(all).to_string().matches(&format!("<{run}>")).count());
        assert!(prompts <= 1 && offers <= 1, "{run} ran twice");
        match outcome["stopReason"].as_str() {
            Some("interrupted") => counts.1 += 1,
            Some("steered") if (prompts, offers) == (0, 1) => counts.0 += 1,
            Some("stop") if prompts == 1 => counts.0 += 1,
            // The run that it went into has the outcome, and may be an interrupted one.
            Some("merged") => {}
            _ => panic!("{outcome:#} after {prompts} prompts"),
        }
    }
    assert!(!rig.prompts().contains(&"sent again".to_owned()));
    counts
}

fn submit(link: &mut GatewayClient, rng: &mut fastrand::Rng, message: &str) {
    let key = format!("agent:scripted:{}", rng.u8(..3));
    let mut params = turn(message.trim_matches(['<', '>']), &key, message);
    match rng.choice([None, None, Some("followup"), Some("collect"), Some("steer")]).unwrap() {
        Some(mode) => {
            params["queueMode"] = json!(mode);
            link.send("chat.send", params)
        }
        None => link.send("agent", params),
    };
}
