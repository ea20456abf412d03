use drover_testkit::Watched;
use drover_testkit::agent::{Controls, Profile, Step, script};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::rig::{Rig, failure};

fn at_terminal(rig: &Rig, steps: &[Step], flags: &[&str]) -> Watched {
    Watched::at_terminal(rig.turn(&script(steps), flags))
}

fn answer(terminal: &mut Watched, line: &str) {
    terminal.expect_err("Allow?");
    terminal.send(line);
}

fn denying() -> Rig {
    let rig = Rig::new();
    rig.configure(json!({ "acp": { "nonInteractivePermissions": "deny" } }));
    rig
}

fn offering(offers: &[&str]) -> Step {
    Step::Ask {
        call: json!({ "title": "Act" }),
        offers: offers.iter().map(ToString::to_string).collect(),
    }
}

fn command(line: &str) -> Step {
    Step::ask(json!({ "title": "Tidy up", "kind": "execute", "rawInput": { "command": line } }))
}

#[test]
fn a_terminal_shows_the_diff_and_nothing_is_written_before_a_yes() {
    let rig = Rig::with(Profile { controls: Controls::ConfigOptions, ..Profile::default() });
    let mut terminal = at_terminal(&rig, &[Step::write("a.txt")], &[]);
    for text in ["Write a.txt", "-old", "+new"] {
        terminal.expect_err(text);
    }
    answer(&mut terminal, "what?\n");
    assert!(!rig.path("repo/a.txt").exists());
    answer(&mut terminal, "Y\n");
    terminal.expect_out("<allow_once>");
    terminal.finish().ok();
    assert_eq!(rig.read("repo/a.txt"), "new\n");
    assert_eq!(
        rig.journal.answers(),
        [json!({ "outcome": { "outcome": "selected", "optionId": "1" } })]
    );
    let decision = rig.transcript().into_iter().find(|it| it["kind"] == "decision").unwrap();
    assert_eq!(
        (&decision["decision"], &decision["by"]["name"]),
        (&json!("allow-once"), &json!("the terminal"))
    );
}

#[test]
fn no_enter_and_the_end_of_input_all_deny() {
    let rig = Rig::new();
    for line in ["n\n", "\n", "\x04"] {
        let mut terminal = at_terminal(&rig, &[Step::write("a.txt")], &[]);
        answer(&mut terminal, line);
        terminal.expect_out("<reject_once>");
        terminal.finish().ok();
    }
}

#[test]
fn what_was_typed_before_the_question_does_not_answer_it() {
    let rig = Rig::new();
    let (gate, open) = rig.gate();
    let mut terminal = at_terminal(&rig, &[gate, Step::write("a.txt")], &[]);
    terminal.send("yes\n");
    terminal.expect_out("yes");
    open();
    answer(&mut terminal, "n\n");
    terminal.expect_out("<reject_once>");
    terminal.finish().ok();
}

#[test]
fn a_command_is_shown_whole_and_cannot_disguise_itself() {
    let rig = Rig::new();
    let mut terminal =
        at_terminal(&rig, &[command(&format!("rm -r x\r\x1b[Kls{}; last", "\n".repeat(99)))], &[]);
    terminal.expect_err("$ rm -r x\\r\\u{1b}[Kls");
    terminal.expect_err("; last");
    answer(&mut terminal, "n\n");
    terminal.finish().ok();
}

#[test]
fn always_covers_more_of_the_same_without_a_lasting_grant_to_the_agent() {
    let rig = Rig::new();
    let mut terminal =
        at_terminal(&rig, &[Step::write("a.txt"), Step::write("b.txt"), command("make")], &[]);
    answer(&mut terminal, "a\n");
    terminal.expect_err("$ make");
    answer(&mut terminal, "n\n");
    assert!(!terminal.finish().ok().stdout.contains("<allow_always>"));
    assert_eq!(rig.read("repo/b.txt"), "new\n");
}

#[test]
fn allowing_once_is_not_widened_when_only_a_lasting_grant_is_offered() {
    let rig = Rig::new();
    let mut terminal = at_terminal(&rig, &[offering(&["allow_always", "reject_once"])], &[]);
    answer(&mut terminal, "y\n");
    terminal.expect_out("<cancelled>");
    terminal.finish().ok().told("no way to allow this only once");
}

#[test]
fn a_denial_with_no_rejecting_option_is_answered_as_cancelled() {
    let steps = [offering(&["allow_once", "something_new", "allow_always"])];
    let run = Rig::new()
        .run(&steps, &["--permissions", "deny-all"])
        .ok()
        .told("permissionMode is deny-all");
    assert_eq!(run.stdout, "<cancelled>\n");
}

#[test]
fn with_nobody_to_ask_the_turn_fails_and_names_the_setting() {
    let rig = Rig::with(Profile { controls: Controls::Legacy, ..Profile::default() });
    let words = [
        "Permission prompt unavailable in non-interactive mode",
        "Write a.txt",
        "nonInteractivePermissions",
    ];
    assert_eq!(
        failure(rig.run(&[Step::write("a.txt")], &["--json"]), &words),
        "permission_unavailable"
    );
    assert!(!rig.path("repo/a.txt").exists());
}

#[test]
fn with_nobody_to_ask_deny_carries_on_and_names_the_setting() {
    let run = denying()
        .run(&[Step::write("a.txt"), Step::say(" on")], &[])
        .ok()
        .told("nonInteractivePermissions");
    assert_eq!(run.stdout, "<reject_once> on\n");
}

#[test]
fn an_agent_that_calls_a_denied_turn_cancelled_has_completed_it() {
    let run = denying().run(&[Step::write("a.txt"), Step::end("cancelled")], &["--json"]).ok();
    assert_eq!(run.json()["meta"]["stopReason"], "denied");
}

#[test]
fn each_profile_decides_as_it_says_and_the_flag_beats_the_harness_beats_the_default() {
    let rig = denying();
    let steps = [
        Step::ask(json!({ "kind": "read", "locations": [{ "path": "a.txt" }] })),
        Step::write("a.txt"),
    ];
    let outcome = |flags: &[&str]| rig.run(&steps, flags).ok().stdout.replace('\n', "");
    assert_eq!(outcome(&[]), "<allow_once><reject_once>");
    rig.configure(json!({ "acp": { "permissionMode": "deny-all" } }));
    assert_eq!(outcome(&[]), "<reject_once><reject_once>");
    rig.configure(
        json!({ "acp": { "agents": { "scripted": { "permissionMode": "approve-all" } } } }),
    );
    assert_eq!(outcome(&[]), "<allow_once><allow_once>");
    rig.run(&steps[..1], &["--permissions", "strict"]).ok().told("nobody can be asked");
    assert_eq!(outcome(&[]), "<allow_once><allow_once>", "the flag is for one run");
}

#[test]
fn only_a_read_that_stays_in_the_workspace_passes_by_itself() {
    let rig = denying();
    let (inside, outside) = (rig.write("repo/a.txt", ""), rig.write("secret", ""));
    std::os::unix::fs::symlink(&outside, rig.path("repo/link")).unwrap();
    let read = |path: &dyn AsRef<std::path::Path>, input: Value| json!({ "title": "Read", "kind": "read", "locations": [{ "path": path.as_ref() }], "rawInput": input });
    let cases = [
        (read(&inside, json!({ "file_path": "a.txt", "limit": 5 })), true),
        (
            json!({ "kind": "search", "rawInput": { "pattern": "fn main", "glob": "**/*.rs" } }),
            true,
        ),
        (read(&outside, json!({})), false),
        (read(&"link", json!({})), false),
        (read(&inside, json!({ "files": [{ "name": "../secret" }] })), false),
        (read(&inside, json!({ "uri": format!("file://{}", outside.display()) })), false),
        (read(&inside, json!({ "command": "cat a.txt" })), false),
        (json!({ "title": "Read a.txt", "kind": "read" }), false),
        (json!({ "title": "Read a.txt", "locations": [{ "path": inside }] }), false),
    ];
    let steps: Vec<_> = cases.iter().map(|(call, _)| Step::ask(call.clone())).collect();
    let run = rig.run(&steps, &[]).ok();
    let passed: Vec<_> = run.stdout.split_whitespace().map(|said| said == "<allow_once>").collect();
    assert_eq!(passed, cases.map(|(_, passes)| passes));
}

#[test]
fn an_open_request_is_cancelled_by_a_signal() {
    let rig = Rig::new();
    let terminal = at_terminal(&rig, &[Step::write("a.txt")], &[]);
    terminal.expect_err("Allow?");
    terminal.signal(Signal::INT);
    terminal.finish().exited(130);
    assert_eq!(rig.journal.answers(), [json!({ "outcome": { "outcome": "cancelled" } })]);
}

#[test]
fn an_open_request_is_cancelled_when_the_agent_withdraws_it_finishes_or_exits() {
    let exit = Step::Exit { code: 1, stderr: String::new() };
    for (last, code) in [(Step::Withdraw, 0), (Step::end("end_turn"), 0), (exit, 1)] {
        let rig = Rig::new();
        let (gate, open) = rig.gate();
        let terminal =
            at_terminal(&rig, &[Step::AskAndGoOn(json!({ "title": "Act" })), gate, last], &[]);
        terminal.expect_err("Allow?");
        open();
        terminal.finish().exited(code).told("(cancelled)");
        assert!(rig.transcript().iter().any(|it| it["by"]["kind"] == "cancellation"));
    }
}

#[test]
fn requests_that_are_open_together_are_asked_one_at_a_time() {
    let rig = Rig::new();
    let mut terminal = at_terminal(
        &rig,
        &[Step::AskAndGoOn(json!({ "title": "First" })), Step::write("b.txt")],
        &[],
    );
    terminal.expect_err("asks: First");
    answer(&mut terminal, "n\n");
    terminal.expect_err("asks: Write b.txt");
    answer(&mut terminal, "y\n");
    terminal.finish().ok();
    assert_eq!(rig.read("repo/b.txt"), "new\n");
}

#[test]
fn approve_all_leaves_the_agent_in_its_own_mode() {
    let rig = Rig::with(Profile { controls: Controls::ConfigOptions, ..Profile::default() });
    assert_eq!(rig.report(&[])["mode"], "default");
    assert_eq!(rig.report(&["--permissions", "approve-all"])["mode"], "auto");
    assert_eq!(rig.report(&[])["mode"], "default");
}

#[test]
fn no_prompt_is_sent_to_an_agent_that_could_not_be_made_to_ask() {
    let fails_at = Some(("session/set_mode".into(), json!({ "code": -32603, "message": "Stuck" })));
    let rig = Rig::with(Profile { controls: Controls::Legacy, fails_at, ..Profile::default() });
    rig.refusal(&[], &["Stuck", "askingMode"]);
    rig.configure(json!({ "acp": { "agents": { "scripted": { "askingMode": "careful" } } } }));
    rig.refusal(&[], &["auto, default, plan", "askingMode"]);
    assert!(rig.journal.params_of("session/prompt").is_empty());
}

#[test]
fn opencode_is_made_to_ask_by_a_variable() {
    let rig = Rig::bare();
    rig.cast("opencode", Profile::default());
    let rules = |profile| {
        let report = rig.report(&["--agent", "opencode", "--permissions", profile]);
        report["env"]["OPENCODE_PERMISSION"]
            .as_str()
            .map(|rules| serde_json::from_str::<Value>(rules).unwrap())
    };
    assert_eq!(rules("approve-all"), None);
    assert_eq!(
        rules("approve-reads"),
        Some(json!({ "edit": "ask", "bash": "ask", "webfetch": "ask" }))
    );
    assert_eq!(rules("strict").unwrap()["read"], "ask");
}

#[test]
fn a_question_hides_nothing_that_the_call_would_do() {
    let rig = Rig::new();
    rig.write("repo/kept.txt", "precious\n");
    let create = |path: &str, text: &str| json!({ "type": "diff", "path": path, "newText": text });
    let content = [create("kept.txt", &"line\n".repeat(100)), create("../outside.txt", "x")];
    let command =
        json!({ "kind": "execute", "rawInput": { "command": "make", "workdir": "/srv" } });
    let steps = [Step::ask(json!({ "kind": "edit", "content": content })), Step::ask(command)];
    let mut terminal = Watched::at_terminal(rig.turn(&script(&steps), &[]));
    for shown in
        [&["../outside.txt (outside the workspace)", "-precious"], &["$ make", "workdir: \"/srv\""]]
    {
        for text in shown.iter().chain(&["Allow?"]) {
            terminal.expect_err(text);
        }
        terminal.send("n\n");
    }
    terminal.finish().ok();
}

#[test]
fn an_alias_has_its_harnesss_profile_and_a_missing_asking_mode_is_told() {
    let rig = Rig::bare();
    for harness in ["droid", "claude"] {
        rig.cast(harness, Profile::default());
    }
    rig.configure(json!({ "acp": { "permissionMode": "approve-all", "agents": { "droid": { "permissionMode": "deny-all" } } } }));
    assert_eq!(
        rig.run(&[Step::write("a")], &["--agent", "factory-droid"]).ok().stdout,
        "<reject_once>\n"
    );

    rig.say("hi", &["--agent", "claude", "--permissions", "strict"]).ok().told("offers no modes");
    let meta = rig.journal.params_of("session/new").pop().unwrap()["_meta"].take();
    assert_eq!(meta["claudeCode"]["options"]["settings"]["useAutoModeDuringPlan"], false);
    rig.configure(json!({ "acp": { "agents": { "droid": { "askingMode": "review" } } } }));
    rig.refusal(&["--agent", "droid"], &["askingMode", "has no modes"]);
}

#[test]
fn a_background_job_asks_nobody_rather_than_freeze() {
    let rig = Rig::new();
    let turn = rig.turn(&script(&[Step::write("a.txt")]), &[]);
    let mut shell = rig.outside(&crate::rig::helper());
    shell
        .args(["own-terminal", "sh", "-mc", "\"$@\" & wait $!", "sh"])
        .arg(turn.get_program())
        .args(turn.get_args());
    Watched::at_terminal(shell).finish().exited(1).told("nonInteractivePermissions");
}

#[test]
fn an_edit_that_was_never_asked_for_is_pointed_out_with_the_agents_version() {
    let rig = Rig::new();
    let edit = Step::Update(
        json!({ "sessionUpdate": "tool_call", "toolCallId": "1", "title": "Edit", "kind": "edit", "status": "completed" }),
    );
    let is_told = |steps: &[Step], profile| {
        let run = rig.run(steps, &["--permissions", profile]).ok();
        run.stderr.contains("scripted 1.2.3 changed a file without asking")
    };
    for (profile, expected) in [("strict", true), ("deny-all", true), ("approve-all", false)] {
        assert_eq!(is_told(std::slice::from_ref(&edit), profile), expected, "{profile}");
    }
    assert!(!is_told(&[Step::write("note.txt"), edit], "deny-all"));
}
