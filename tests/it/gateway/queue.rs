//! Messages that arrive during a turn.

use drover_testkit::agent::{Profile, Step, script};
use serde_json::{Value, json};

use super::{KEY, hold, holds, turn};
use crate::rig::Rig;

/// Sends `a`, `b` and `c` during a turn. Returns their last events, and the prompts that followed.
fn three_during_a_turn(settings: &str) -> ([Value; 3], Vec<String>) {
    let rig = Rig::new();
    let (gateway, (gate, open)) = (rig.serve(), rig.gate());
    let mut link = gateway.link();
    link.ask(KEY, &format!("/queue debounce:0 {settings}"));
    hold(&mut link, KEY, gate);
    let runs = ["a", "b", "c"].map(|message| link.chat(KEY, message));
    // It is answered once the three have their places.
    link.ask(KEY, "/status");
    open();
    (runs.map(|run| link.ending(&run)), rig.prompts().split_off(1))
}

#[test]
fn followup_and_an_agent_that_cannot_be_steered_give_each_message_a_turn_in_order() {
    for mode in ["followup", "steer"] {
        assert_eq!(three_during_a_turn(mode).1, ["a", "b", "c"], "{mode}");
    }
}

#[test]
fn collect_gives_them_one_turn() {
    let (endings, prompts) = three_during_a_turn("collect");
    assert!(matches!(&prompts[..], [only] if only.ends_with("a\n\nb\n\nc")), "{prompts:?}");
    assert_eq!(endings.map(|mut it| it["stopReason"].take()), ["merged", "merged", "stop"]);
}

#[test]
fn past_the_cap_a_message_gives_way_and_its_sender_is_told() {
    let (endings, prompts) = three_during_a_turn("followup cap:2 drop:new");
    assert_eq!(prompts, ["a", "b"]);
    holds(&endings[2]["errorMessage"], &["not taken"]);

    let (endings, prompts) = three_during_a_turn("followup cap:2 drop:old");
    assert_eq!(prompts, ["b", "c"]);
    holds(&endings[0]["errorMessage"], &["gave way"]);

    let (endings, prompts) = three_during_a_turn("followup cap:1 drop:summarize");
    assert_eq!(endings.map(|mut it| it["stopReason"].take()), ["merged", "merged", "stop"]);
    assert!(matches!(&prompts[..], [only] if only.ends_with("- a\n- b\n\nc")), "{prompts:?}");
}

#[test]
fn steer_is_the_default_and_joins_the_running_turn() {
    let rig = Rig::with(Profile { can_steer: true, ..Profile::default() });
    let gateway = rig.serve();
    let mut link = gateway.link();
    let running = hold(&mut link, KEY, Step::AwaitSteering);
    let joined = link.chat(KEY, "go left");
    assert_eq!(link.ending(&joined)["stopReason"], "steered");
    holds(link.reply(&running), &["steered: go left"]);
    assert_eq!(rig.prompts().len(), 1);
    assert!(rig.transcript().iter().any(|it| it["role"] == "user" && it["content"] == "go left"));
}

#[test]
fn interrupt_stops_the_turn_and_runs_the_newest() {
    let rig = Rig::new();
    let queue = json!({ "mode": "followup", "byChannel": { "webchat": "interrupt" } });
    rig.configure(json!({ "messages": { "queue": queue } }));
    let gateway = rig.serve();
    let mut link = gateway.link();
    let running = hold(&mut link, KEY, Step::AwaitCancel);
    assert_eq!(link.ask(KEY, "newer"), "echo: newer");
    assert_eq!(link.ending(&running)["state"], "aborted");
    holds(link.ask(KEY, "/queue collect"), &["collect"]);
    holds(link.ask(KEY, "/queue reset"), &["interrupt"]);
}

#[test]
fn only_a_chat_message_during_a_turn_is_debounced() {
    let rig = Rig::new();
    // Longer than any test waits.
    rig.configure(
        json!({ "messages": { "queue": { "mode": "collect", "debounceMs": 3_600_000 } } }),
    );
    let (gateway, (gate, open)) = (rig.serve(), rig.gate());
    let mut link = gateway.link();
    assert_eq!(link.ask(KEY, "idle"), "echo: idle");
    hold(&mut link, KEY, gate);
    for call in ["a", "b"] {
        link.call("agent", turn(call, KEY, call));
    }
    link.chat(KEY, "debounced");
    open();
    assert_eq!([link.reply("a"), link.reply("b")], ["echo: a", "echo: b"]);
    holds(link.ask(KEY, "/stop"), &["Cancelled the turn"]);
    assert_eq!(rig.prompts().len(), 4);
}

#[test]
fn background_work_cannot_take_every_worker() {
    let rig = Rig::new();
    rig.configure(json!({ "acp": { "maxConcurrentSessions": 2 } }));
    let gateway = rig.serve();
    let mut link = gateway.link();
    for job in ["a", "b", "c"] {
        let steps = script(&[Step::say("held"), Step::AwaitCancel]);
        let mut params = turn(job, &format!("agent:scripted:{job}"), &steps);
        params["lane"] = json!("cron");
        link.call("agent", params);
    }
    link.event_where("chat", |it| it["deltaText"] == "held");
    assert_eq!((link.ask(KEY, "hi"), rig.prompts().len()), ("echo: hi".into(), 2));
}

#[test]
fn one_slow_turn_does_not_delay_fifty_other_sessions() {
    let rig = Rig::new();
    let (gateway, (gate, open)) = (rig.serve(), rig.gate());
    let mut link = gateway.link();
    let slow = hold(&mut link, KEY, gate);
    let runs: Vec<_> =
        (0..50).map(|n| link.chat(&format!("agent:scripted:{n}"), &n.to_string())).collect();
    for (n, run) in runs.iter().enumerate() {
        assert_eq!(link.reply(run), format!("echo: {n}"));
    }
    open();
    link.reply(&slow);
}

#[test]
fn an_agents_own_command_is_only_ever_a_prompt_of_its_own() {
    for mode in ["steer", "collect", "followup cap:2 drop:summarize"] {
        let rig = Rig::with(Profile { can_steer: true, ..Profile::default() });
        let (gateway, (gate, open)) = (rig.serve(), rig.gate());
        let mut link = gateway.link();
        link.ask(KEY, &format!("/queue debounce:0 {mode}"));
        hold(&mut link, KEY, gate);
        let runs = ["/first", "/cost", "//btw x"].map(|message| link.chat(KEY, message));
        link.ask(KEY, "/status");
        open();
        assert_eq!([link.reply(&runs[1]), link.reply(&runs[2])], ["echo: /cost", "echo: /btw x"]);
        assert_eq!(rig.journal.params_of("_session/steering"), Vec::<Value>::new());
    }
}

#[test]
fn past_the_hard_limit_the_newest_is_refused_and_no_other_is_touched() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let mut link = gateway.link();
    link.ask(KEY, "/queue followup");
    hold(&mut link, KEY, Step::AwaitCancel);
    let messages: Vec<_> = (0..100).map(|number| format!("message {number}")).collect();
    let runs: Vec<_> = messages.iter().map(|message| link.chat(KEY, message)).collect();
    holds(link.rebuff(KEY, "one too many"), &["not taken"]);

    let stopped = link.call("chat.abort", json!({ "sessionKey": KEY }));
    let returned: Value = runs
        .iter()
        .zip(&messages)
        .map(|(run, text)| json!({ "runId": run, "text": text }))
        .collect();
    assert_eq!(
        (&stopped["returned"], &link.ending(&runs[0])["returned"]),
        (&returned, &json!(true))
    );
}
