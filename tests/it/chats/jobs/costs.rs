use drover_testkit::agent::Step;
use drover_testkit::chat::Platform;
use serde_json::{Value, json};

use super::{Shop, costing, using};
use crate::chats::DM;
use crate::chats::shipping::labels;
use crate::gateway::holds;
use crate::rig::Rig;

fn cost_of(rig: &Rig, steps: &[Step], flags: &[&str]) -> Value {
    rig.run(steps, &[&["--json"], flags].concat()).ok().json()["meta"]["agentMeta"]["costUsd"]
        .take()
}

fn usage(rig: &Rig, flags: &[&str]) -> Value {
    rig.drover(&[&["usage", "--json"], flags].concat()).ok().json()
}

#[test]
fn a_turn_costs_what_the_agents_total_has_grown_by() {
    let rig = Rig::new();
    let costs =
        [0.25, 0.75, 0.125].map(|total| cost_of(&rig, &[costing(total), Step::say("hi")], &[]));
    assert_eq!(json!(costs), json!([0.25, 0.5, 0.125]), "the last total has begun anew");
    assert_eq!(cost_of(&rig, &[costing(2.0)], &["--new"]), 2.0);
    assert_eq!(usage(&rig, &[])["total"]["costUsd"], 2.875);
}

#[test]
fn a_cost_that_nobody_knows_is_unknown_and_not_nothing() {
    let rig = Rig::new();
    assert_eq!(cost_of(&rig, &[costing(0.0), using(1000, 500)], &[]), Value::Null);
    let text = rig.drover(&["usage"]).ok().stdout;
    holds(&text, &["1.5k    unknown", "unknown for 1 of 1 turns", "models.prices"]);
    cost_of(&rig, &[costing(1.0)], &[]);
    holds(&rig.drover(&["usage"]).ok().stdout, &["$1.00 + unknown"]);
}

#[test]
fn the_users_own_price_counts_before_the_agents_report() {
    let rig = Rig::new();
    let turn = [using(1_000_000, 100_000)];
    assert_eq!(cost_of(&rig, &turn, &[]), Value::Null);
    rig.configure(json!({ "models": { "prices": { "scripted": { "input": 1, "output": 20 } } } }));
    assert_eq!(cost_of(&rig, &[costing(9.0), using(1_000_000, 100_000)], &[]), 3.0);
    rig.configure(json!({ "models": { "prices": { "scripted": { "input": -1 } } } }));
    holds(
        &rig.drover(&["usage"]).exited(1).stderr,
        &["models.prices.scripted.input", "amount of dollars"],
    );
}

#[test]
fn a_list_price_is_found_whatever_an_agent_adds_to_the_models_name() {
    let names = [
        "gpt-5.4",
        "gpt-5.4[high]",
        "openai/GPT-5.4",
        "claude-sonnet-4-5-20250929",
        "gpt-5.4-mini",
        "gpt-5.4-turbo",
    ];
    let costs = names.map(|name| {
        let options = json!([{ "value": name, "name": name }]);
        let model = json!({ "id": "model", "name": "Model", "category": "model", "type": "select", "currentValue": name, "options": options });
        let rig = Rig::with(drover_testkit::agent::Profile { options: vec![model], ..<_>::default() });
        cost_of(&rig, &[using(1_000_000, 0)], &[])
    });
    assert_eq!(json!(costs), json!([2.5, 2.5, 2.5, 3.0, 0.75, null]));
}

#[test]
fn absurd_counts_break_no_turn() {
    let rig = Rig::new();
    rig.configure(json!({ "models": { "prices": { "scripted": { "input": 1e9 } } } }));
    for _ in 0..2 {
        rig.run(&[costing(1e300), Step::say("fine"), using(u64::MAX / 4, 1)], &[]).ok();
    }
    assert_eq!(usage(&rig, &[])["total"]["turns"], 2);
}

#[test]
fn sums_are_by_day_project_agent_and_job_and_outlast_their_turns() {
    let shop = Shop::closed(Platform::Telegram).started();
    shop.add_job("nightly", &[costing(2.0), using(10, 5)], &["--worktree"]);
    shop.cron(&["run", "nightly", "--wait"]).ok();
    shop.run(&DM, &[costing(0.5), Step::say("paid"), using(1, 1)]);
    shop.expect("paid");
    shop.rig.configure(json!({ "session": { "retention": { "maxTurns": 1 } } }));
    shop.rig.drover(&["sessions", "cleanup"]).ok();
    let rows = |by| {
        let rows = usage(&shop.rig, &["--by", by, "--since", "2 weeks"])["rows"].take();
        json!(
            rows.as_array()
                .unwrap()
                .iter()
                .map(|it| json!([it["name"], it["costUsd"], it["tokens"]["total"]]))
                .collect::<Vec<_>>()
        )
    };
    assert_eq!(rows("job"), json!([["nightly", 2.0, 15], ["", 0.5, 2]]));
    assert_eq!(rows("project"), json!([[shop.rig.path("repo"), 2.5, 17]]));
    assert_eq!(rows("agent"), json!([["scripted", 2.5, 17]]));
    assert_eq!(shop.runs()[0]["costUsd"], 2.0);

    let answer = shop.send("/spend", "Total: $2.50 · 2 turns · 17 tokens");
    assert_eq!(labels(&answer), ["By project", "By agent", "By job"]);
    shop.tap(&answer, "By job", "nightly: $2.00 · 1 turn");
    shop.send("/spend by Agent since 30d.", "scripted: $2.50");
    shop.send("/spend soon", "is no day that has begun");
    holds(&shop.rig.drover(&["usage", "--since", "2999-01-01"]).exited(2).stderr, &["such as 30d"]);
}

#[test]
fn the_turns_of_the_first_release_count_with_their_tokens() {
    let rig = Rig::new();
    rig.run(&[using(30, 12)], &[]).ok();
    rig.say("/status", &[]).ok();
    rig.downgrade_to_format_6();
    let total = usage(&rig, &[])["total"].take();
    assert_eq!(
        json!([total["turns"], total["unpricedTurns"], total["tokens"]["total"]]),
        json!([1, 1, 42])
    );
}
