//! `drover chat` at a real pseudo-terminal, which turns Ctrl-C into a signal as a user's does.

use std::os::unix::fs::PermissionsExt;

use drover_testkit::Watched;
use drover_testkit::agent::{Profile, Step, script};
use drover_testkit::model::Move;
use rustix::process::Signal;
use serde_json::json;

use crate::gateway::holds;
use crate::native::Bench;
use crate::rig::{DROVER, Rig, helper};

const KEY: &str = "agent:scripted:chat";
/// The editor sends this once the terminal is its own.
const EDITING: &str = "\x1b[?2004h";
const CTRL_C: &str = "\x03";
const CTRL_D: &str = "\x04";
const UP: &str = "\x1b[A";

struct Chat(Watched);

impl Chat {
    fn start(rig: &Rig, flags: &[&str]) -> Watched {
        let mut command = rig.outside(&helper());
        command.args(["own-terminal", DROVER, "chat"]).args(flags).env("TERM", "xterm");
        Watched::at_terminal(command)
    }

    fn open(rig: &Rig, flags: &[&str]) -> Self {
        let chat = Self(Self::start(rig, flags));
        chat.sees("Ctrl-C stops a turn");
        chat
    }

    /// Waits for the prompt.
    #[track_caller]
    fn press(&mut self, keys: &str) {
        self.sees(EDITING);
        self.0.send(keys);
    }

    /// Returns once the line has been taken, so that what is seen next is no echo of it.
    #[track_caller]
    fn enter(&mut self, line: &str) {
        self.press(&format!("{line}\r"));
        self.sees("\x1b[?2004l");
    }

    #[track_caller]
    fn sees(&self, text: &str) {
        self.0.expect_out(text);
    }

    #[track_caller]
    fn leave(mut self) -> String {
        self.press(CTRL_D);
        self.0.finish().ok().stdout
    }
}

fn converse(rig: &Rig) {
    let mut chat = Chat::open(rig, &["--session-key", KEY]);
    let (gate, open) = rig.gate();
    chat.enter(&script(&[Step::say("early "), gate, Step::say("late")]));
    chat.sees("early ");
    open();
    chat.sees("late");

    for (file, answer, said) in
        [("no.txt", "n\r", "<reject_once>"), ("yes.txt", "y\r", "<allow_once>")]
    {
        chat.enter(&script(&[Step::write(rig.path("repo").join(file).to_str().unwrap())]));
        chat.sees("+new");
        chat.sees("Allow? ");
        chat.0.send(answer);
        chat.sees(said);
    }
    assert!(rig.path("repo/yes.txt").exists() && !rig.path("repo/no.txt").exists());

    chat.enter(&script(&[Step::say("held "), Step::AwaitCancel]));
    chat.sees("held ");
    chat.0.send(CTRL_C);
    chat.sees("Stopped.");
    chat.enter(&script(&[Step::write(rig.path("repo/never.txt").to_str().unwrap())]));
    chat.sees("Allow? ");
    chat.0.send(CTRL_C);
    chat.sees("Stopped.");

    chat.press(&format!("half a thought{CTRL_C}"));
    chat.enter(&script(&[Step::Fail(json!({ "code": -32603, "message": "overloaded" }))]));
    chat.sees("error: scripted reported an error");
    chat.enter("/acp timeout 90");
    chat.enter("/acp status");
    chat.sees("Timeout: 90 s");
    chat.leave();
    assert_eq!((rig.prompts().len(), rig.journal.pids().len()), (6, 1));
    assert!(!rig.path("repo/never.txt").exists());
}

#[test]
fn a_conversation_without_a_gateway_keeps_one_agent_warm() {
    converse(&Rig::new());
}

#[test]
fn a_conversation_on_a_gateway_is_the_same() {
    let rig = Rig::new();
    let gateway = rig.serve();
    converse(&rig);
    assert_eq!(gateway.link().call("status", json!({}))["liveWorkers"], 1);
}

#[test]
fn lines_are_edited_pasted_completed_and_remembered() {
    let rig = Rig::new();
    let mut chat = Chat::open(&rig, &["--agent", "scripted", "-m", "first"]);
    chat.enter("本語x\x7f\x01日");
    chat.enter("   ");
    chat.enter("\x1b[200~one\rtwo\x1b[201~");
    chat.enter("/stat\t");
    chat.sees("State: idle");
    // Typed faster than the agent answers.
    chat.press("ahead\r secret\r /EXIT \r");
    chat.0.expect_out("/EXIT");
    chat.0.finish().ok();
    assert_eq!(rig.prompts(), ["first", "日本語", "one\ntwo", "ahead", " secret"]);

    let mut chat = Chat::open(&rig, &["--agent", "scripted"]);
    chat.enter(UP);
    holds(chat.leave(), &["Session: first (", "Project: repo", "| > ahead"]);
    assert_eq!(rig.prompts().last().unwrap(), "ahead");
    let history = rig.path("home/.drover/chat-history");
    assert_eq!(history.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let mut chat = Chat::open(&rig, &["--agent", "scripted", "--new"]);
    chat.enter(&script(&[Step::Recall]));
    assert!(!chat.leave().contains("ahead"));
}

#[test]
fn a_question_is_answered_in_line() {
    let bench = Bench::new();
    let mut chat = Chat::open(&bench, &[]);
    let options = json!([{ "label": "Red" }, { "label": "Blue" }]);
    let questions = json!({ "questions": [{ "question": "Which colour?", "options": options }] });
    chat.enter(&bench.model.script([Move::call("ask_user", questions), Move::say("noted")]));
    chat.sees("Your answer: ");
    chat.0.send("2\r");
    chat.sees("noted");
    chat.leave();
    holds(json!(bench.transcript().iter().find(|it| it["role"] == "toolResult")), &["Blue"]);
}

#[test]
fn it_shows_what_others_get_and_follows_the_gateway_as_it_goes_and_comes() {
    let rig = Rig::new();
    let mut chat = Chat::open(&rig, &["--session-key", KEY]);
    chat.enter("one");
    chat.sees(EDITING);

    let gateway = rig.serve();
    chat.0.send("two\r");
    chat.sees(EDITING);
    let mut link = gateway.link();
    link.ask("agent:scripted:other", &script(&[Step::say("not ours")]));
    link.ask(KEY, &script(&[Step::say("from \x1b[2Jafar")]));
    chat.sees("(meanwhile) from \\u{1b}[2Jafar");

    drop(gateway);
    chat.0.send("three\r");
    chat.sees("Running the turn in this process");
    chat.sees(EDITING);
    let gateway = rig.serve();
    assert_eq!(gateway.link().ask(KEY, &script(&[Step::Recall])), "one|two|three");
    chat.0.send(CTRL_D);
    assert!(!chat.0.finish().ok().stdout.contains("not ours"));
}

#[test]
fn sigterm_ends_it_at_the_prompt_or_in_a_turn_and_gives_the_terminal_back() {
    let rig = Rig::new();
    let mut chat = Chat::open(&rig, &["--agent", "scripted"]);
    chat.enter(&script(&[Step::say("held "), Step::AwaitCancel]));
    chat.sees("held ");
    chat.0.signal(Signal::TERM);
    chat.sees("Stopped.");
    chat.0.finish().exited(143);

    let mut shell = rig.outside("sh");
    let line =
        format!("sh -c 'echo $$; exec {DROVER} chat --agent scripted'; echo status $?; stty -a");
    shell.args(["-c", &line]).env("TERM", "xterm");
    let screen = Watched::at_terminal(shell);
    let pid = rustix::process::Pid::from_raw(screen.next_line().trim().parse().unwrap()).unwrap();
    screen.expect_out(EDITING);
    rustix::process::kill_process(pid, Signal::TERM).unwrap();
    holds(screen.finish().ok().stdout, &["status 143", " icanon ", " echo "]);
}

#[test]
fn bad_input_is_refused_before_the_first_prompt() {
    let rig = Rig::new();
    rig.drover(&["tui"]).exited(2).told("needs a terminal");
    Chat::start(&rig, &["--agent", "nobody"]).finish().exited(1).told("Unknown agent id");
    Chat::start(&rig, &["--cwd", "nowhere"]).finish().exited(1).told("nowhere is not a folder");
    let gateway = rig.serve();
    let mut command = rig.command(&["chat"]);
    command.env("DROVER_GATEWAY_TOKEN", "wrong");
    Watched::at_terminal(command).finish().exited(1).told("token mismatch");
    drop(gateway);
    rig.write_config("{");
    Chat::start(&rig, &[]).finish().exited(1).told("The config is not valid");
}

#[test]
fn what_was_typed_during_a_stopped_turn_is_back_at_the_prompt_and_unsent() {
    let rig = Rig::new();
    let mut chat = Chat::open(&rig, &["--session-key", KEY]);
    chat.enter(&script(&[Step::say("held"), Step::AwaitCancel]));
    chat.sees("held");
    chat.0.send("and add tests\r");
    chat.sees("and add tests");
    chat.0.send(CTRL_C);
    chat.sees("Stopped.");
    chat.enter(" too");
    chat.sees("echo: and add tests too");
    chat.leave();
}

#[test]
fn in_a_repository_it_works_there_renders_markdown_and_completes_files_and_the_agents_commands() {
    for has_gateway in [false, true] {
        let rig = Rig::new();
        let _gateway = has_gateway.then(|| rig.serve());
        rig.write("code/shop/.git/keep", "");
        rig.write("code/shop/src/cart.rs", "");
        let mut command = rig.outside(&helper());
        command.args(["own-terminal", DROVER, "chat"]).env("TERM", "xterm");
        command.current_dir(rig.path("code/shop"));
        let mut chat = Chat(Watched::at_terminal(command));
        chat.sees(&format!("Folder: {}", rig.path("code/shop").display()));
        let listed = json!([{ "name": "zigzag", "description": "" }]);
        let commands =
            json!({ "sessionUpdate": "available_commands_update", "availableCommands": listed });
        chat.enter(&script(&[Step::Update(commands), Step::say("so **bo"), Step::say("ld**")]));
        chat.sees("\x1b[1mbold\x1b[22m");
        chat.enter("/zig\t @s\tc\t");
        chat.leave();
        assert_eq!(rig.prompts().last().unwrap(), "/zigzag @src/cart.rs");
        assert_eq!(rig.sessions()[0]["cwd"], json!(rig.path("code/shop")));
    }
}

#[test]
fn a_line_typed_during_a_turn_joins_it_and_a_command_waits_for_its_end() {
    for has_gateway in [false, true] {
        let rig = Rig::with(Profile { can_steer: true, ..Profile::default() });
        let _gateway = has_gateway.then(|| rig.serve());
        let mut chat = Chat::open(&rig, &["--session-key", KEY, "--permissions", "deny-all"]);
        chat.enter(&script(&[Step::say("held "), Step::AwaitSteering]));
        chat.sees("held ");
        chat.0.send("use yarn\r/status\r");
        chat.sees("steered: use yarn");
        chat.sees("State: idle");
        assert!(!chat.leave().contains("no reply"));
        assert_eq!(rig.prompts().len(), 1);
    }
}

#[test]
fn a_tasks_check_is_shown_once_and_what_others_get_there_is_shown_too() {
    let rig = Rig::new();
    crate::worktrees::make_repository(&rig);
    rig.program("bin/bwrap", "#!/bin/sh\nexit 1\n");
    let gateway = rig.serve();
    let mut chat = Chat::open(&rig, &["--session-key", KEY]);
    chat.enter(&format!("/task {}", script(&[Step::Shell("echo one >new".to_owned())])));
    chat.sees("Your messages go to this task");
    chat.enter(&script(&[Step::Shell("echo two >>new".to_owned())]));
    chat.sees("Nothing has checked that");
    chat.sees(EDITING);
    let sessions = rig.drover(&["sessions", "--json"]).ok().json();
    let mut keys =
        sessions["sessions"].as_array().unwrap().iter().map(|it| it["key"].as_str().unwrap());
    let task = keys.find(|it| *it != KEY).unwrap();
    gateway.link().ask(task, &script(&[Step::say("from afar")]));
    chat.sees("(meanwhile) from afar");
    gateway.link().ask(KEY, &script(&[Step::say("from home")]));
    chat.sees("(meanwhile) from home");
    chat.0.send(CTRL_D);
    assert_eq!(chat.0.finish().ok().stdout.matches("(meanwhile)").count(), 2);
}

#[test]
fn after_a_task_the_messages_go_to_its_worktree_until_it_is_merged() {
    let rig = Rig::new();
    crate::worktrees::make_repository(&rig);
    rig.program("bin/bwrap", "#!/bin/sh\nexit 1\n");
    let edit = |line: &str| script(&[Step::Shell(line.to_owned()), Step::say("edited")]);
    let mut chat = Chat::open(&rig, &["--agent", "scripted"]);
    chat.enter(&format!("/task {}", edit("echo one >new")));
    chat.sees("Your messages go to this task");
    chat.enter(&edit("echo two >>new"));
    chat.sees("edited");
    assert!(!rig.path("repo/new").exists());
    chat.enter("/merge");
    chat.sees("this chat's own session again");
    chat.enter(&edit("echo three >>new"));
    chat.sees("edited");
    chat.leave();
    assert_eq!(rig.read("repo/new"), "one\ntwo\nthree\n");
}
