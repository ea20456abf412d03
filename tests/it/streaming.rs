use std::io::Read;
use std::process::Stdio;

use drover_testkit::Watched;
use drover_testkit::agent::{Step, script};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::rig::Rig;

fn tool(fields: Value) -> Step {
    let mut update = fields;
    update["sessionUpdate"] =
        if update.get("title").is_some() { "tool_call" } else { "tool_call_update" }.into();
    update["toolCallId"] = "t".into();
    Step::Update(update)
}

fn busy_turn() -> Vec<Step> {
    vec![
        Step::Update(
            json!({ "sessionUpdate": "agent_thought_chunk", "content": { "type": "text", "text": "Hmm" } }),
        ),
        Step::Update(
            json!({ "sessionUpdate": "plan", "entries": [{ "content": "Test", "priority": "high", "status": "pending" }] }),
        ),
        Step::say("Before."),
        tool(
            json!({ "title": "Run tests", "kind": "execute", "rawInput": { "command": "make test" } }),
        ),
        tool(
            json!({ "status": "completed", "content": [{ "type": "content", "content": { "type": "text", "text": "ok" } }] }),
        ),
        Step::Update(json!({ "sessionUpdate": "usage_update", "used": 5, "size": 100 })),
        Step::say("After."),
        Step::End(
            json!({ "stopReason": "end_turn", "usage": { "inputTokens": 3, "outputTokens": 2, "totalTokens": 5 } }),
        ),
    ]
}

#[test]
fn piped_stdout_is_the_reply_alone_with_a_break_at_a_tool_call() {
    let run = Rig::new().run(&busy_turn(), &[]).ok();
    assert_eq!((&*run.stdout, &*run.stderr), ("Before.\n\nAfter.\n", ""));
}

#[test]
fn stream_json_has_one_typed_event_a_line_and_the_result_last() {
    let mut lines = Rig::new().run(&busy_turn(), &["--stream-json"]).ok().json_lines();
    let result = lines.pop().unwrap();
    let call = json!({
        "type": "tool", "id": "t", "title": "Run tests", "kind": "execute", "status": "pending",
        "command": "make test", "input": { "command": "make test" },
    });
    let mut finished = call.clone();
    (finished["status"], finished["output"]) = ("completed".into(), "ok".into());
    let expected = [
        json!({ "type": "thought", "text": "Hmm" }),
        json!({ "type": "plan", "steps": [{ "text": "Test", "status": "pending" }] }),
        json!({ "type": "text", "text": "Before." }),
        call,
        finished,
        json!({ "type": "usage", "used": 5, "size": 100 }),
        json!({ "type": "text", "text": "\n\nAfter." }),
    ];
    assert_eq!(lines, expected);
    assert_eq!(
        (&result["type"], &result["payloads"][0]["text"]),
        (&json!("result"), &json!("Before.\n\nAfter."))
    );
    assert_eq!(
        result["meta"]["agentMeta"]["usage"],
        json!({ "input": 3, "output": 2, "cacheRead": 0, "cacheWrite": 0, "total": 5 })
    );
}

#[test]
fn verbose_shows_progress_in_a_pipe_and_the_session_keeps_it() {
    let rig = Rig::new();
    for flags in [&["--verbose", "on"][..], &[]] {
        let run = rig.run(&busy_turn(), flags).ok();
        assert_eq!(
            (&*run.stdout, &*run.stderr),
            ("Before.\n\nAfter.\n", "Hmm\n[ ] Test\n… make test\n✓ make test\n")
        );
    }
    assert_eq!(rig.run(&busy_turn(), &["--verbose", "off"]).ok().stderr, "");
}

#[test]
fn a_terminal_shows_the_reply_as_it_comes_and_a_live_line_for_the_tool() {
    let rig = Rig::new();
    let (gate, open) = rig.gate();
    let steps = [
        Step::say("Before\x1b[2J"),
        tool(json!({ "title": "検索🦀".repeat(60) })),
        gate,
        Step::say("After"),
    ];
    let terminal = Watched::at_terminal(rig.turn(&script(&steps), &[]));
    terminal.expect_out("Before\\u{1b}[2J");
    terminal.expect_err("0:0");
    terminal.expect_err("検索🦀検索");
    terminal.expect_err("…");
    open();
    assert_eq!(terminal.finish().ok().stdout.matches("After").count(), 1);
}

#[test]
fn a_hundred_thousand_chunks_arrive_whole_and_cost_no_commit_each() {
    let rig = Rig::new();
    let expected =
        (0..100_000).map(|number| number.to_string()).collect::<Vec<_>>().join(" ") + " ";
    assert!(rig.run(&[Step::Count(100_000)], &[]).ok().stdout == format!("{expected}\n"));
    assert!(rig.transcript()[1]["content"][0]["text"] == expected);
    let database = rusqlite::Connection::open(rig.path("home/.drover/drover.db")).unwrap();
    let rows: u32 =
        database.query_row("SELECT count(*) FROM transcript", [], |row| row.get(0)).unwrap();
    assert!(rows < 100, "{rows} rows");
}

#[test]
fn replayed_history_is_not_shown() {
    let rig = Rig::new();
    rig.say("first", &[]).ok();
    let run = rig.say("second", &["--verbose", "on"]).ok();
    assert_eq!((&*run.stdout, &*run.stderr), ("echo: second\n", ""));
}

#[test]
fn text_just_after_the_result_is_delivered_and_not_as_the_next_answer() {
    let rig = Rig::new();
    // Both in one write, since the agent would exit at the end of its input.
    let late = |rig: &Rig| {
        let session = &rig.sessions()[0]["harnessSessionId"];
        let update = json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": "P.S." } });
        let result = json!({ "jsonrpc": "2.0", "id": 3, "result": { "stopReason": "end_turn" } });
        let chunk = json!({ "jsonrpc": "2.0", "method": "session/update", "params": { "sessionId": session, "update": update } });
        [Step::say("Answer."), Step::Raw(format!("{result}\n{chunk}")), Step::Hang]
    };
    rig.say("first", &[]).ok();
    assert_eq!(rig.run(&late(&rig), &[]).ok().stdout, "Answer.\nP.S.\n");
    let payloads = rig.run(&late(&rig), &["--json"]).ok().json()["payloads"].take();
    assert_eq!(
        payloads,
        json!([{ "text": "Answer.", "mediaUrl": null }, { "text": "P.S.", "mediaUrl": null }])
    );
    assert_eq!(rig.transcript().last().unwrap()["content"][0]["text"], "P.S.");
    assert_eq!(rig.say("next", &[]).ok().stdout, "echo: next\n");
}

#[test]
fn a_programs_chatter_stays_out_of_the_reply() {
    let rig = Rig::bare();
    rig.cast("copilot", drover_testkit::agent::Profile::default());
    let steps = [
        tool(json!({ "title": "Create" })),
        Step::say("Info: a.txt"),
        tool(json!({ "status": "completed" })),
        Step::say("Info: it works"),
    ];
    assert_eq!(rig.run(&steps, &["--agent", "copilot"]).ok().stdout, "Info: it works\n");
}

#[test]
fn a_stalled_reader_holds_up_no_signal_and_loses_none_of_the_reply() {
    let rig = Rig::new();
    let mut command =
        rig.turn(&script(&[Step::Large(1 << 20), Step::Count(20_000), Step::Hang]), &[]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let (mut stdout, mut shown) = (child.stdout.take().unwrap(), vec![0; 1]);
    stdout.read_exact(&mut shown).unwrap();
    rustix::process::kill_process(rustix::process::Pid::from_child(&child), Signal::TERM).unwrap();
    rig.await_agents_end();

    stdout.read_to_end(&mut shown).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(143));
    let recorded = rig.transcript()[1]["content"][0]["text"].take();
    assert!(String::from_utf8(shown).unwrap().trim_end_matches('\n') == recorded);
}

#[test]
fn a_reader_that_leaves_does_not_stop_the_turn() {
    let rig = Rig::new();
    let mut child =
        rig.turn(&script(&[Step::Count(50_000)]), &[]).stdout(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    assert!(child.wait().unwrap().success());
    assert_eq!(rig.sessions()[0]["status"], "ok");
}

#[test]
fn a_stdout_that_cannot_be_written_is_a_failure() {
    let rig = Rig::new();
    let output =
        rig.turn("hi", &[]).stdout(std::fs::File::create("/dev/full").unwrap()).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8(output.stderr).unwrap().contains("Could not write to stdout"));
}

#[test]
fn two_messages_are_two_paragraphs() {
    let say = |id: &str, text: &str| {
        let content = json!({ "type": "text", "text": text });
        Step::Update(
            json!({ "sessionUpdate": "agent_message_chunk", "messageId": id, "content": content }),
        )
    };
    let call = tool(json!({ "title": "Look", "status": "completed" }));
    let steps = [
        say("0", ""),
        say("1", "a"),
        say("1", "b"),
        say("2", "c"),
        call,
        say("3", "d"),
        say("4", ""),
    ];
    assert_eq!(Rig::new().run(&steps, &[]).ok().stdout, "ab\n\nc\n\nd\n");
}

#[test]
fn geminis_tokens_are_counted_like_the_others() {
    let rig = Rig::bare();
    rig.cast("gemini", drover_testkit::agent::Profile::default());
    let usage = json!({ "inputTokens": 100, "cachedReadTokens": 70, "outputTokens": 2, "thoughtTokens": 8, "totalTokens": 102 });
    let end = Step::End(json!({ "stopReason": "end_turn", "usage": usage }));
    let report = rig.run(&[Step::say("Yes."), end], &["--agent", "gemini", "--json"]).ok().json();
    let counted = &report["meta"]["agentMeta"]["usage"];
    assert_eq!(["input", "cacheRead", "output", "total"].map(|it| &counted[it]), [30, 70, 10, 110]);
}
