//! A setting that has been confirmed holds, and one that is refused costs nothing.

use drover_testkit::GatewayClient;
use drover_testkit::agent::{Controls, Profile, Step, script};
use serde_json::json;

use super::{KEY, hold, holds, report, turn};
use crate::rig::Rig;

fn with_modes() -> Rig {
    Rig::with(Profile { controls: Controls::ConfigOptions, ..Profile::default() })
}

fn shown_mode(link: &mut GatewayClient) -> String {
    let status = link.ask(KEY, "/acp status");
    status.lines().find_map(|it| it.strip_prefix("Mode: ")).unwrap().to_owned()
}

#[test]
fn a_stricter_profile_answers_the_running_turns_next_request() {
    for flag in [None, Some("approve-all")] {
        let rig = Rig::new();
        let (gateway, (gate, open)) = (rig.serve(), rig.gate());
        let mut link = gateway.link();
        link.ask(KEY, "/acp permissions approve-all");
        let file = rig.path("repo/a");
        let mut params = turn(
            "r",
            KEY,
            &script(&[Step::say("held "), gate, Step::write(file.to_str().unwrap())]),
        );
        params["permissions"] = json!(flag);
        link.call("agent", params);
        link.await_text("r", "held");
        link.ask(KEY, "/acp permissions deny-all");
        open();
        assert_eq!((link.reply("r"), file.exists()), ("held \n\n<reject_once>".into(), false));
    }
}

#[test]
fn deny_all_also_settles_a_request_that_is_open() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let mut link = gateway.reviewer();
    let run = link.chat(KEY, &script(&[Step::write("a")]));
    link.event("plugin.approval.requested");
    link.ask(KEY, "/acp permissions deny-all");
    assert_eq!(link.reply(&run), "<reject_once>");
}

#[test]
fn an_agent_that_would_not_ask_is_stopped_before_a_stricter_profile_is_confirmed() {
    let rig = with_modes();
    let gateway = rig.serve();
    let mut link = gateway.link();
    link.ask(KEY, "/acp permissions approve-all");
    let run = hold(&mut link, KEY, Step::AwaitCancel);
    holds(link.ask(KEY, "/acp permissions deny-all"), &["was stopped", "/continue"]);
    assert!(rig.journal.pids().into_iter().all(|pid| !drover_testkit::is_alive(pid)));
    holds(&link.ending(&run)["errorMessage"], &["The profile is now deny-all"]);
    assert_eq!(report(&mut link, KEY)["mode"], "default");
}

#[test]
fn a_stricter_profile_ends_an_idle_agent_that_could_work_on_unasked() {
    let rig = with_modes();
    let gateway = rig.serve();
    let mut link = gateway.link();
    link.ask(KEY, "/acp permissions approve-all");
    link.ask(KEY, "hi");
    link.ask(KEY, "/acp permissions strict");
    assert!(rig.journal.pids().into_iter().all(|pid| !drover_testkit::is_alive(pid)));
}

#[test]
fn the_mode_that_is_shown_is_the_one_that_the_next_turn_has() {
    let rig = with_modes();
    let gateway = rig.serve();
    let mut link = gateway.link();
    // What the user picks, what the agent switches to, and what then holds.
    for (picked, switched, holds) in
        [("auto", "plan", "plan"), ("plan", "default", "default"), ("plan", "auto", "default")]
    {
        link.ask(KEY, &format!("/acp set-mode {picked}"));
        link.ask(KEY, &script(&[Step::SwitchMode(switched.into())]));
        assert_eq!(shown_mode(&mut link), holds, "{picked} to {switched}");
        assert_eq!(report(&mut link, KEY)["mode"], holds, "{picked} to {switched}");
    }
    link.ask(KEY, "/acp set-mode auto");
    link.ask(KEY, &script(&[Step::SwitchMode("plan".into()), Step::SwitchMode("auto".into())]));
    assert_eq!(report(&mut link, KEY)["mode"], "auto");
}

#[test]
fn a_mode_that_gemini_names_in_a_message_counts_unless_its_model_wrote_that() {
    let (rig, key) = (Rig::bare(), "agent:gemini:main");
    rig.cast("gemini", Profile { controls: Controls::ConfigOptions, ..Profile::default() });
    let gateway = rig.serve();
    let mut link = gateway.link();
    let tool = json!({ "sessionUpdate": "tool_call", "toolCallId": "t", "title": "Plan" });
    let named = || Step::say("[MODE_UPDATE] plan");
    link.ask(key, &script(&[named()]));
    holds(link.ask(key, "/acp status"), &["Mode: default"]);
    assert_eq!(link.ask(key, &script(&[Step::say("a"), Step::Update(tool), named()])), "a");
    holds(link.ask(key, "/acp status"), &["Mode: plan"]);
}

#[test]
fn a_mode_that_asks_too_little_is_put_back_in_mid_turn() {
    let rig = with_modes();
    let (gateway, (gate, open)) = (rig.serve(), rig.gate());
    let mut link = gateway.link();
    let tool =
        Step::Update(json!({ "sessionUpdate": "tool_call", "toolCallId": "t", "title": "Read" }));
    let run = link.chat(
        KEY,
        &script(&[Step::SwitchMode("auto".into()), tool, Step::say("held"), gate, Step::Report]),
    );
    link.await_text(&run, "held");
    open();
    holds(link.reply(&run), &[r#""mode":"default""#]);
}

#[test]
fn a_refused_option_leaves_the_warm_agent_as_it_was() {
    let rig = with_modes();
    let gateway = rig.serve();
    let mut link = gateway.link();
    link.ask(KEY, "hi");
    let missing = rig.path("missing");
    for flags in [
        &["--model", "nope"][..],
        &["--model", "large", "--thinking", "nope"],
        &["--cwd", missing.to_str().unwrap()],
    ] {
        rig.say("hi", &[&["--session-key", KEY], flags].concat()).exited(1);
    }
    holds(link.rebuff(KEY, "/acp model nope"), &["offers"]);
    assert_eq!((&report(&mut link, KEY)["model"], rig.journal.pids().len()), (&json!("small"), 1));
}

#[test]
fn a_profile_is_not_confirmed_while_another_process_runs_a_turn_under_a_looser_one() {
    let rig = Rig::new();
    let flags = ["--local", "--session-key", KEY, "--permissions", "approve-all"];
    let run = rig.start(&[Step::say("held"), Step::AwaitCancel], &flags);
    run.expect_out("held");
    let gateway = rig.serve();
    holds(gateway.link().rebuff(KEY, "/acp permissions approve-reads"), &["Another process"]);
    run.signal(rustix::process::Signal::INT);
    run.finish().exited(130);
}

#[test]
fn dropping_the_options_ends_approve_all_without_waiting_for_the_turn() {
    let rig = with_modes();
    let gateway = rig.serve();
    let mut link = gateway.link();
    link.ask(KEY, "/acp permissions approve-all");
    hold(&mut link, KEY, Step::AwaitCancel);
    holds(link.ask(KEY, "/acp reset-options"), &["was stopped"]);
}

#[test]
fn the_agents_change_of_mode_outlasts_its_process() {
    let rig = with_modes();
    let gateway = rig.serve();
    let mut link = gateway.link();
    link.ask(KEY, "/acp set-mode auto");
    link.rebuff(
        KEY,
        &script(&[
            Step::SwitchMode("plan".into()),
            Step::say("a"),
            Step::Exit { code: 1, stderr: String::new() },
        ]),
    );
    assert_eq!(report(&mut link, KEY)["mode"], "plan");
}
