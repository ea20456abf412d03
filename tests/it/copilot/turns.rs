use drover_testkit::model::Move;
use drover_testkit::{Watched, await_exit, is_alive};
use rustix::process::Signal;
use serde_json::json;

use super::{KEY, bearer, bench, heard, provide, reload, set, starts};
use crate::gateway::holds;
use crate::native::{ALLOW, MAIN, hooks};

#[test]
fn a_turn_runs_in_the_cli_and_resumes_in_a_new_one_with_all_its_settings() {
    let bench = bench();
    bench.write("repo/AGENTS.md", "Mind the gap.");
    provide(&bench, json!({ "headers": { "X-Team": "blue" } }));
    let meta =
        bench.tell("the word is quince", &["--json"]).ok().json()["meta"]["agentMeta"].take();
    assert_eq!(
        [&meta["agentHarnessId"], &meta["provider"], &meta["model"], &meta["usage"]["output"]],
        [&json!("copilot"), &json!("lab"), &json!("one"), &json!(5)]
    );
    let first = bench.model.last();

    assert_eq!(bench.play([Move::say("Yes.")], &[]).ok().stdout, "Yes.\n");
    let second = bench.model.last();
    holds(heard(&bench), &["quince"]);
    holds(second.texts("system").concat(), &["You are Drover", "Mind the gap."]);
    assert_eq!(
        (bearer(&bench).as_str(), second.headers["x-team"].to_str().unwrap(), second.uri.as_str()),
        (KEY, "blue", "/v1/chat/completions")
    );
    assert_eq!(second.tool_names(), first.tool_names());

    let starts = starts(&bench);
    assert!(
        starts.len() == 2 && starts.iter().all(|(pid, how)| !is_alive(*pid) && !how.contains(KEY)),
        "{starts:?}"
    );
    holds(
        &starts[0].1,
        &[
            "--no-auto-update",
            &format!("COPILOT_HOME={} ", bench.path("home/.drover/agents/main/copilot").display()),
        ],
    );
    assert_eq!(
        bench
            .outside("grep")
            .args(["-rqF", KEY, "--exclude=drover.json5"])
            .arg(bench.path("home/.drover"))
            .status()
            .unwrap()
            .code(),
        Some(1)
    );
}

#[test]
fn a_fast_stream_loses_nothing_and_what_is_said_twice_stands_twice() {
    let bench = bench();
    let (gateway, chunks) =
        (bench.serve(), (0..20_000).map(|number| format!("{number},")).collect::<Vec<_>>());
    let mut link = gateway.link();
    assert_eq!(
        link.ask(MAIN, &bench.model.script([Move::Chunks(chunks.clone())])),
        chunks.concat()
    );
    let yes = bench.model.script([Move::say("Done."), Move::say("Done.")]);
    assert_eq!([link.ask(MAIN, &yes), link.ask(MAIN, &yes)], ["Done.", "Done."]);
    let transcript = json!(bench.transcript()).to_string();
    assert_eq!(["Done.", &yes].map(|it| transcript.matches(it).count()), [2, 2]);
}

#[test]
fn an_answer_that_is_tried_again_is_shown_once() {
    let run = bench().play([Move::BreakOff("Half".into()), Move::say("Half and half")], &[]).ok();
    assert_eq!(run.told("trying again").stdout, "Half and half\n");
}

#[test]
fn a_failed_message_does_not_stand_twice_and_a_fallback_costs_no_conversation() {
    let bench = bench();
    let gateway = bench.serve();
    let mut link = gateway.link();
    link.ask(MAIN, "quince");
    let flaky = bench.model.script([Move::refuse(400, "not now"), Move::say("Now.")]);
    holds(link.rebuff(MAIN, &flaky), &["lab/one failed", "not now"]);
    assert_eq!(link.ask(MAIN, &flaky), "Now.");
    assert_eq!(heard(&bench).matches(&flaky).count(), 1);

    reload(&gateway, || {
        bench.configure(
            json!({ "agents": { "defaults": { "model": { "fallbacks": ["lab/two"] } } } }),
        );
    });
    bench.play([Move::refuse(400, "not now")], &[]).ok().told("Falling back to lab/two");
    bench.tell("and now?", &[]).ok().told("changed back");
    holds(heard(&bench), &["quince"]);
}

#[test]
fn a_changed_key_header_model_or_endpoint_starts_a_new_session_and_says_so() {
    let bench = bench();
    let gateway = bench.serve();
    bench.tell("quince", &[]).ok();
    let other = json!({ "baseUrl": format!("{}/v2", bench.model.url()) });
    for change in [
        json!({ "apiKey": "rotated-key-0123456789" }),
        json!({ "headers": { "X-Team": "red" } }),
        other,
    ] {
        reload(&gateway, || provide(&bench, change));
        bench.tell("quince", &[]).ok().told("a new Copilot session begins");
        assert_eq!(
            (heard(&bench).matches("quince").count(), bearer(&bench).as_str()),
            (1, "rotated-key-0123456789")
        );
    }
    bench.tell("pear", &["--model", "lab/two"]).ok().told("a new Copilot session begins");
    assert_eq!((heard(&bench).contains("quince"), starts(&bench).len()), (false, 1));
}

#[test]
fn a_thinking_level_becomes_an_effort_which_does_not_stick() {
    let bench = bench();
    let _gateway = bench.serve();
    for (level, effort) in
        [("high", json!("high")), ("minimal", json!("low")), ("off", json!(null))]
    {
        bench.tell("hi", &["--thinking", level]).ok();
        assert_eq!(bench.model.last().body["reasoning_effort"], effort);
    }
}

#[test]
fn compaction_is_the_clis_and_hooks_hear_of_everything() {
    let bench = bench();
    let events = ["llm_input", "llm_output", "agent_end", "before_compaction", "after_compaction"];
    let lines = events.map(|event| format!("cat > {event}"));
    let mut all: Vec<_> = events.into_iter().zip(lines.iter().map(String::as_str)).collect();
    all.push(("before_prompt_build", r#"echo '{"prependContext":"Be brief."}'"#));
    hooks(&bench, "ears", &all);
    assert_eq!(bench.tell("/compact", &[]).ok().stdout, "There is nothing to compact yet.\n");
    bench.play([Move::say("A long tale.")], &[]).ok();
    holds(heard(&bench), &["Be brief."]);
    holds(bench.tell("/compact keep the names", &[]).ok().stdout, &["Compacted the conversation"]);
    bench.tell("and?", &[]).ok();
    assert!(!bench.model.last().texts("assistant").concat().contains("A long tale."));
    for event in events {
        holds(bench.read(&format!("home/.drover/plugins/ears/{event}")), &[MAIN]);
    }
    assert_eq!(bench.path("repo").read_dir().unwrap().count(), 0);
}

#[test]
fn a_message_joins_the_turn_and_a_side_question_takes_no_session() {
    let bench = bench();
    let gateway = bench.serve();
    let mut link = gateway.link();
    for before in [Move::call("ls", json!({})), Move::say("First.")] {
        let script = bench.model.script([Move::Hold, before]);
        let run = link.chat(MAIN, &script);
        bench.model.await_hearing(&script);
        let steer = link.chat(MAIN, &bench.model.script([Move::say("Turned.")]));
        link.chat(MAIN, "/btw why");
        holds(&link.event("chat.side_result")["text"], &["side question"]);
        bench.model.release();
        assert!(link.reply(&run).ends_with("Turned."));
        link.ending(&steer);
        assert!(!heard(&bench).contains("side question"));
    }
}

#[test]
fn sessions_share_a_cli_which_stops_when_idle_and_comes_back() {
    let bench = bench();
    let gateway = bench.serve();
    let mut link = gateway.link();
    let held = link.chat("agent:main:other", &bench.model.script([Move::Linger("busy".into())]));
    link.await_text(&held, "busy");
    link.ask(MAIN, "quince");
    link.call("chat.abort", json!({ "sessionKey": "agent:main:other" }));
    assert_eq!((&link.ending(&held)["state"], starts(&bench).len()), (&json!("aborted"), 1));

    reload(&gateway, || set(&bench, json!({ "idleTimeoutSeconds": 1 })));
    link.ask(MAIN, "hi");
    for (pid, _) in starts(&bench) {
        await_exit(pid);
    }
    holds(link.ask(MAIN, &bench.model.script([Move::Recall])), &["quince"]);
}

#[test]
fn after_a_cli_is_killed_the_model_knows_what_it_had_begun() {
    let bench = bench();
    let _gateway = bench.serve();
    bench.tell("quince", &[]).ok();
    let moves = [
        Move::call("exec", json!({ "command": "echo once >> log" })),
        Move::Linger("so far".into()),
    ];
    let run = Watched::piped(bench.main_turn(&bench.model.script(moves), &ALLOW));
    run.expect_out("so far");
    rustix::process::kill_process(
        rustix::process::Pid::from_raw(starts(&bench)[0].0).unwrap(),
        Signal::KILL,
    )
    .unwrap();
    run.finish().exited(1).told("The Copilot CLI ended with signal: 9");

    bench.tell("go on", &ALLOW).ok();
    holds(
        heard(&bench),
        &["quince", "was cut off", "You called exec with {\"command\":\"echo once >> log\"}"],
    );
    bench.tell("more", &ALLOW).ok();
    assert_eq!(
        (heard(&bench).matches("was cut off").count(), bench.read("repo/log").as_str()),
        (1, "once\n")
    );
}

#[test]
fn a_session_that_the_cli_has_lost_is_an_error_and_the_other_runtime_keeps_its_own() {
    let bench = bench();
    bench.tell("quince", &[]).ok();
    provide(&bench, json!({ "agentRuntime": { "id": "openclaw" } }));
    bench.tell("pear", &[]).ok().told("now runs on openclaw");
    provide(&bench, json!({ "agentRuntime": { "id": "copilot" } }));
    holds(bench.play([Move::Recall], &[]).ok().stdout, &["quince"]);
    std::fs::remove_dir_all(bench.path("home/.drover/agents/main/copilot")).unwrap();
    bench.tell("hi", &[]).exited(1).told("start afresh with /new (--new");
    bench.tell("hi", &["--new"]).ok();
}

#[test]
fn a_transcript_that_cannot_be_written_costs_no_answer() {
    let bench = bench();
    bench.tell("hi", &[]).ok();
    let trigger = "CREATE TRIGGER full BEFORE INSERT ON transcript WHEN NEW.entry LIKE '%Precious%' BEGIN SELECT RAISE(ABORT, 'no room'); END";
    rusqlite::Connection::open(bench.path("home/.drover/drover.db"))
        .unwrap()
        .execute_batch(trigger)
        .unwrap();
    let gateway = bench.serve();
    assert_eq!(bench.play([Move::say("Precious.")], &[]).ok().stdout, "Precious.\n");
    gateway.process().expect_in_log("missing from its transcript");
}
