//! Backends that the config defines, as shell scripts.

use drover_testkit::model::Move;
use drover_testkit::{Watched, is_alive};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{choose, last_heard, outage, set, starts};
use crate::gateway::holds;
use crate::native::{ALLOW, Bench, MODEL};

/// One whose agent `main` runs on `mine/big`. The script has the prompt in `$prompt`.
fn bench(script: &str, settings: Value) -> Bench {
    let bench = Bench::new();
    let (log, prompt) = (bench.path("starts"), bench.path("prompt"));
    let note =
        format!("echo \"$$ $*\" >> '{}'; prompt=$(tee '{}')", log.display(), prompt.display());
    bench.program("home/.drover/mine", &format!("#!/bin/sh\n{note}\n{script}\n"));
    set(&bench, "mine", json!({ "command": "./mine", "textOnly": true }));
    set(&bench, "mine", settings);
    choose(&bench, &["mine/big"]);
    bench
}

fn lines(bench: &Bench) -> Vec<String> {
    starts(bench).into_iter().map(|(_, line)| line).collect()
}

#[test]
fn one_without_sessions_gets_the_prompt_by_stdin_after_the_conversation_so_far() {
    let bench = bench(
        "echo Noted.",
        json!({ "args": ["ask"], "modelArg": "-m", "modelAliases": { "big": "b-1" } }),
    );
    let message = "quince $(touch pwned); --yes";
    let report = bench.tell(message, &["--json"]).ok().json();
    assert_eq!(report["payloads"][0]["text"], "Noted.");
    assert_eq!(report["meta"]["agentMeta"]["agentHarnessId"], "mine");
    assert_eq!(bench.read("prompt"), message);
    bench.tell("pear", &[]).ok();
    bench.tell("plum", &[]).ok();
    holds(
        bench.read("prompt"),
        &[&format!("User: {message}\n\nAgent: Noted.\n\nUser: pear"), "\n\nplum"],
    );
    assert_eq!(lines(&bench), ["ask -m b-1"; 3]);
    assert_eq!(bench.tell("/btw why?", &[]).ok().stdout, "Noted.\n");
    bench.tell("hi", &["--model", "mine/--yes"]).exited(1).told("is no model's id");
}

#[test]
fn one_that_names_its_session_is_resumed_and_its_loss_is_an_error() {
    let script = r#"case $prompt in lost) echo 'Session not found' >&2; exit 1;; esac
echo 'Loading...'; echo '{"result":"Noted.","session_id":"s-1","usage":{"input_tokens":7,"output_tokens":2}}'"#;
    let bench = bench(
        script,
        json!({ "output": "json", "args": ["new"], "resumeArgs": ["resume", "{sessionId}"] }),
    );
    let report = bench.tell("quince", &["--json"]).ok().json();
    assert_eq!(report["meta"]["agentMeta"]["usage"]["total"], 9);
    assert_eq!(bench.tell("pear", &[]).ok().stdout, "Noted.\n");
    assert_eq!(bench.read("prompt"), "pear");
    bench.tell("lost", &[]).exited(1).told("Start afresh with /new (--new");
    bench.tell("plum", &["--new"]).ok();
    assert_eq!(lines(&bench), ["new", "resume s-1", "resume s-1", "new"]);
}

#[test]
fn it_gets_the_system_prompt_in_a_file_and_only_the_variables_that_are_meant_for_it() {
    let settings = json!({ "systemPromptFileArg": "--system", "env": { "MINE": "yes" }, "clearEnv": ["HOME"] });
    let bench = bench(r#"cat "$2"; echo "[$MINE,$HOME,$OTHER_KEY] $PWD""#, settings);
    bench.write("repo/AGENTS.md", "Be terse.");
    let mut command = bench.main_turn("hi", &[]);
    command.env("OTHER_KEY", "not-for-it");
    holds(
        Watched::piped(command).finish().ok().stdout,
        &["Be terse.", "[yes,,]", "agents/main/cli/mine\n"],
    );
}

#[test]
fn it_stands_in_and_is_stood_in_for() {
    let script = r#"case $prompt in *fail) echo "Half"; echo "no $MINE_KEY" >&2; exit 3;; esac; echo Noted."#;
    let bench = bench(script, json!({ "env": { "MINE_KEY": "key-0123456789" } }));
    choose(&bench, &["mine/big", MODEL]);
    let run =
        bench.tell("fail", &[]).ok().told("(exit status: 3): no ").told("Falling back to lab/one");
    assert_eq!(
        (run.stdout.as_str(), run.stderr.contains("key-0123456789")),
        ("echo: fail\n", false)
    );

    choose(&bench, &[MODEL, "mine/big"]);
    assert_eq!(bench.play([outage(), Move::say("Never.")], &["--new"]).ok().stdout, "Noted.\n");
    bench.tell("pear", &[]).ok();
    holds(last_heard(&bench), &["Agent: Noted."]);
}

#[test]
fn one_that_may_have_tools_runs_only_where_anything_is_allowed_and_is_never_followed_by_another() {
    let bench = bench("echo once >> log; exit 1", json!({ "textOnly": false }));
    let advice = "set agents.defaults.cliBackends.mine.textOnly to true";
    bench.tell("hi", &[]).exited(1).told("the permission profile approve-reads").told(advice);
    bench.tell("/btw why?", &[]).exited(1).told(advice);
    for (tools, limit) in [
        (json!({ "deny": ["exec"] }), "tools.deny"),
        (json!({ "exec": { "ask": "always" } }), "tools.exec.ask"),
        (json!({ "byProvider": { "mine": { "deny": ["write"] } } }), "takes away write"),
    ] {
        bench.configure(json!({ "tools": tools }));
        bench.tell("hi", &ALLOW).exited(1).told(limit);
        bench.configure(json!({ "tools": 0 }));
        bench.configure(json!({ "tools": {} }));
    }
    assert_eq!(starts(&bench), []);

    choose(&bench, &["mine/big", MODEL]);
    bench.tell("hi", &ALLOW).exited(1).told("ended without an answer");
    assert_eq!((bench.read("repo/log").as_str(), bench.model.take().len()), ("once\n", 0));
}

#[test]
fn one_that_says_nothing_or_too_much_fails_and_one_that_hangs_is_ended() {
    let script = r#"case $prompt in *flood) exec cat /dev/zero;; *hang) echo > "$GATE"; exec sleep 600;; esac"#;
    let bench = bench(script, json!({ "args": [] }));
    set(&bench, "mine", json!({ "env": { "GATE": bench.fifo() } }));
    bench.tell("hi", &[]).exited(1).told("ended without an answer (exit status: 0)");
    bench.tell("flood", &[]).exited(1).told("wrote more than 32 MiB");
    let run = Watched::piped(bench.main_turn("hang", &[]));
    bench.read("gate");
    run.signal(Signal::INT);
    run.finish().exited(130);
    assert!(!starts(&bench).iter().any(|(pid, _)| is_alive(*pid)));
}
