//! `github-copilot/*` in the built-in runtime.

use drover_testkit::Watched;
use drover_testkit::model::Move;
use serde_json::json;

use super::access::VARIABLES;
use super::{bearer, bench, starts, subscribed, tell_with};
use crate::gateway::holds;
use crate::native::Bench;

fn with_github(bench: Bench) -> Bench {
    bench.configure(json!({ "models": { "providers": { "github-copilot": { "apiRoot": bench.model.url() } } } }));
    bench
}

#[test]
fn without_the_opt_in_a_subscriptions_models_run_in_the_built_in_runtime() {
    let bench = with_github(bench());
    let script = bench.model.script([Move::call("ls", json!({})), Move::say("Empty.")]);
    let result =
        tell_with(&bench, &VARIABLES[2..], &script, &["--model", "github-copilot/auto", "--json"])
            .ok()
            .json();
    assert_eq!(
        [&result["payloads"][0]["text"], &result["meta"]["agentMeta"]["agentHarnessId"]],
        ["Empty.", "openclaw"]
    );
    assert_eq!(bearer(&bench), "gho_copilot");
    let calls: Vec<_> = bench
        .model
        .take()
        .iter()
        .map(|it| format!("{} {} {:?}", it.uri, it.body["model"], it.headers["x-initiator"]))
        .collect();
    assert_eq!(
        calls,
        [r#"/chat/completions "plain" "user""#, r#"/chat/completions "plain" "agent""#]
    );
    assert_eq!(
        bench.model.asides().iter().map(|it| &it.uri).collect::<Vec<_>>(),
        ["/copilot_internal/user", "/models"]
    );

    tell_with(&bench, &VARIABLES, "hi", &["--model", "github-copilot/sonnet"]).ok();
    assert_eq!(
        (bench.model.last().uri.as_str(), bearer(&bench).as_str()),
        ("/v1/messages", "gho_drover")
    );
    tell_with(&bench, &VARIABLES, "hi", &["--model", "github-copilot/absent"])
        .exited(1)
        .told("It has: auto, deep, plain, sonnet");
    tell_with(&bench, &[("GH_TOKEN", "gho_revoked")], "hi", &["--model", "github-copilot/auto"])
        .exited(1)
        .told("rejected the token in the variable GH_TOKEN");
    assert_eq!(starts(&bench).len(), 0);
}

#[test]
fn it_lists_the_models_and_answers_a_side_question_with_no_cli() {
    let bench = with_github(subscribed());
    let mut list = bench.command(&["models", "list", "--provider", "github-copilot"]);
    list.envs(VARIABLES);
    holds(
        Watched::piped(list).finish().ok().stdout,
        &["github-copilot/deep", "100000", "off, low, high"],
    );
    holds(tell_with(&bench, &VARIABLES, "/btw why", &[]).ok().stdout, &["why"]);
    bench.tell("/btw why", &[]).exited(1).told("needs a token");
    assert_eq!(starts(&bench).len(), 0);
}
