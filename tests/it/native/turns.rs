use drover_testkit::Watched;
use drover_testkit::model::Move;
use rustix::process::Signal;
use serde_json::json;

use super::{ALLOW, Bench, MAIN};
use crate::gateway::holds;
use crate::rig::failure;

#[test]
fn a_first_hi_is_small_and_every_later_request_begins_with_the_one_before() {
    let bench = Bench::new();
    let meta = &bench.tell("hi", &["--json"]).ok().json()["meta"]["agentMeta"];
    assert_eq!(
        [&meta["provider"], &meta["model"], &meta["agentHarnessId"]],
        ["lab", "one", "openclaw"]
    );
    assert_eq!(meta["usage"]["output"], 5);
    bench.result("ls", json!({}));
    let heard = bench.model.take();
    assert!(heard[0].bytes < 10_000, "{} bytes", heard[0].bytes);
    assert_eq!(heard.len(), 3);
    for [earlier, later] in heard.array_windows() {
        assert_eq!(earlier.body["tools"], later.body["tools"]);
        assert!(
            later.body["messages"]
                .as_array()
                .unwrap()
                .starts_with(earlier.body["messages"].as_array().unwrap())
        );
    }
}

#[test]
fn the_workspace_instructions_are_read_as_people_save_them_or_the_cause_is_named() {
    let bench = Bench::new();
    let system = || bench.model.last().texts("system").concat();
    for text in ["Use tabs.\nAlways.", "\u{feff}Use tabs.\r\nAlways.\r\n"] {
        bench.write("repo/AGENTS.md", text);
        bench.tell("hi", &[]).ok();
        assert!(system().ends_with("# AGENTS.md\nUse tabs.\nAlways."), "{}", system());
    }
    for (bytes, cause) in
        [(b"\xff\xfeU\0s\0e\0".to_vec(), "not UTF-8"), (vec![b'x'; 70_000], "larger than 64 KiB")]
    {
        bench.write("repo/AGENTS.md", bytes);
        bench.tell("hi", &[]).ok().told(cause);
    }
    std::fs::remove_file(bench.path("repo/AGENTS.md")).unwrap();
    std::os::unix::fs::symlink(bench.write("private", "a secret"), bench.path("repo/AGENTS.md"))
        .unwrap();
    bench.tell("hi", &[]).ok().told("leads out of the workspace");
    assert!(!system().contains("a secret"));
}

#[test]
fn bad_calls_go_back_to_the_model_as_errors() {
    let bench = Bench::new();
    let calls = [
        ("read", "{\"path\": "),
        ("teleport", "{}"),
        ("read", "{\"path\": 7}"),
        ("read", "{}"),
        ("ls", ""),
    ];
    let run = bench
        .play(
            [Move::Calls(calls.map(|(name, arguments)| (name.into(), arguments.into())).into())],
            &[],
        )
        .ok();
    let results: Vec<_> = run.stdout.split("\n--\n").collect();
    for (result, words) in results.iter().zip([
        "no valid JSON",
        "no tool \"teleport\"",
        "path: invalid type",
        "missing field `path`",
        "(empty)",
    ]) {
        holds(result, &[words]);
    }
    assert_eq!(results.len(), 5);
}

#[test]
fn a_stream_that_breaks_off_is_a_failed_turn_and_is_not_tried_again() {
    let bench = Bench::configured(
        json!({ "agents": { "defaults": { "model": { "primary": "lab/one", "fallbacks": ["lab/two"] } } } }),
    );
    assert_eq!(
        failure(
            bench.play([Move::BreakOff("The answer is".into())], &["--json"]),
            &["lab/one broke off"]
        ),
        "agent"
    );
    assert_eq!(bench.model.take().len(), 1);
    bench.tell("go on", &[]).ok();
    assert_eq!(
        bench.model.last().texts("assistant"),
        ["The answer is\n[This answer was cut short.]"]
    );
}

#[test]
fn a_message_that_got_no_answer_does_not_stay_in_the_history() {
    let bench = Bench::new();
    for _ in 0..2 {
        bench.play([Move::refuse(400, "no")], &[]).exited(1);
        bench.tell("hello", &[]).ok();
    }
    assert_eq!(bench.model.last().texts("user"), ["hello", "hello"]);
}

#[test]
fn a_stop_or_a_crash_in_a_command_ends_it_and_leaves_a_history_that_says_so() {
    for (signal, words) in [
        (Signal::INT, "may have had some of its effect"),
        (Signal::KILL, "check before you repeat it"),
    ] {
        let bench = Bench::new();
        let fifo = bench.fifo();
        let calls = [
            (
                "exec",
                json!({ "command": format!("echo once >> log; echo $$ > {}; exec sleep 600", fifo.display()) }),
            ),
            ("write", json!({ "path": "late", "content": "" })),
        ];
        let run =
            Watched::piped(bench.main_turn(&bench.model.script([Move::calls(calls)]), &ALLOW));
        let pid = bench.read("gate").trim().parse().unwrap();
        run.signal(signal);
        run.finish();
        drover_testkit::await_exit(pid);
        assert_eq!(bench.tell("and now?", &[]).ok().stdout, "echo: and now?\n");
        holds(&bench.model.last().texts("tool")[0], &[words]);
        assert_eq!(
            (bench.read("repo/log").as_str(), bench.path("repo/late").exists()),
            ("once\n", false)
        );
    }
}

#[test]
fn a_message_in_mid_turn_joins_it_between_two_calls() {
    let bench = Bench::new();
    let gateway = bench.serve();
    let (mut link, prompt) =
        (gateway.link(), bench.model.script([Move::Hold, Move::call("ls", json!({}))]));
    let run = link.chat(MAIN, &prompt);
    bench.model.await_hearing(&prompt);
    let steer = link.chat(MAIN, "use tabs");
    // A command is answered only after the message before it has reached the session.
    link.ask(MAIN, "/status");
    bench.model.release();
    assert_eq!(link.ending(&steer)["stopReason"], "steered");
    assert_eq!(link.reply(&run), "echo: use tabs");
}

#[test]
fn a_model_that_goes_round_in_circles_is_told_so_and_then_stopped() {
    let bench = Bench::new();
    let moves = || vec![Move::call("ls", json!({})); 30];
    bench.play(moves(), &[]).exited(1).told("kept making the same tool call");
    let results = bench.model.last().texts("tool");
    assert_eq!(results.iter().filter(|it| *it == "(empty)").count(), 5);
    bench.configure(json!({ "tools": { "loopDetection": { "enabled": false } } }));
    assert_eq!(bench.play(moves(), &[]).ok().stdout, "(empty)\n");
}

#[test]
fn a_full_context_is_compacted_and_the_transcript_stays_whole() {
    let bench = Bench::configured(json!({ "agents": { "defaults": { "model": "lab/small" } } }));
    let long = |number| format!("message {number} {}", "word ".repeat(600));
    let notices: String = (0..8).map(|number| bench.tell(&long(number), &[]).ok().stderr).collect();
    holds(notices, &["The context was full. Compacted the conversation"]);
    assert!(bench.model.take().iter().all(|it| it.bytes / 4 < 8000));
    holds(bench.play([Move::Recall], &[]).ok().stdout, &["A summary.", "message 7"]);
    let (notices, said): (Vec<_>, Vec<_>) =
        bench.transcript().into_iter().partition(|it| it["kind"] == "notice");
    assert_eq!((said.len(), notices.len()), (18, 2));
    holds(&notices[0], &["The context was full"]);
}

#[test]
fn a_refusal_for_length_compacts_and_tries_once_more() {
    let bench = Bench::new();
    let too_long = || Move::refuse(400, "This model's maximum context length is 8192 tokens");
    bench.play([too_long()], &[]).exited(1).told("Send /compact or /new");
    bench.tell("first", &[]).ok();
    holds(bench.play([too_long(), Move::Recall], &[]).ok().stdout, &["A summary.|cue-1"]);
}

#[test]
fn a_session_can_change_runtimes_and_each_keeps_its_conversation() {
    let bench = Bench::new();
    let switch = |runtime| {
        bench.configure(json!({ "agents": { "entries": { "main": { "runtime": runtime } } } }));
    };
    bench.tell("/model lab/two", &[]).ok();
    bench.tell("to the model", &[]).ok();
    switch(json!({ "type": "acp", "acp": { "agent": "scripted" } }));
    let run = bench.tell("to the agent", &["--json"]).ok().told("now runs on scripted");
    assert_eq!(run.json()["meta"]["agentMeta"]["agentHarnessId"], "scripted");
    switch(json!({ "type": "embedded" }));
    assert_eq!(bench.play([Move::Recall], &[]).ok().stdout, "to the model|cue-0-end\n");
    assert_eq!(bench.model.last().body["model"], "two");
    switch(json!({ "type": "acp" }));
    assert_eq!(bench.recall(&["--agent", "main"]), "to the agent");
}

#[test]
fn the_model_entry_chooses_the_runtime_before_the_provider_does() {
    let bench = Bench::configured(
        json!({ "models": { "providers": { "lab": { "agentRuntime": { "id": "elsewhere" } } } } }),
    );
    assert_eq!(
        bench.refusal(&["--agent", "main"], &["agentRuntime.id is \"elsewhere\" for lab/one"]),
        "config"
    );
    bench.configure(json!({ "agents": { "defaults": { "models": { "lab/one": { "agentRuntime": { "id": "openclaw" } } } } } }));
    bench.tell("hi", &[]).ok();
}
