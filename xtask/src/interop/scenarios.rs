//! They share one session, so each after the first also resumes it in a new process. After each,
//! no process may be left.

use std::fs;

use drover_testkit::chat::Platform;
use drover_testkit::model::{AFTER_TOOL, DRIP, Reply};
use drover_testkit::{Watched, await_exit};
use rustix::process::Signal;

use super::lab::Lab;
use super::{Scenario, chats, delegation, handover, hosts, sandbox, trust, turns};

/// The one scenario of `--quick`. It has a tool call, a permission request and a reply.
pub(super) const QUICK: &str = "a write allowed at a terminal";

pub(super) const SCENARIOS: [Scenario<Lab>; 35] = [
    Scenario { name: "a reply", run: reply },
    Scenario { name: "a write refused at a terminal", run: write_refused },
    Scenario { name: QUICK, run: write_allowed },
    Scenario { name: "a write with nobody to ask", run: write_unattended },
    Scenario { name: "a cancel in mid-stream", run: cancel },
    Scenario { name: "a resume with history and mode intact", run: resume },
    Scenario { name: "a model error", run: model_error },
    Scenario { name: "the doctor's probe, with a key and without", run: super::doctor::probe },
    Scenario { name: "the user's settings are untouched", run: settings_untouched },
    Scenario { name: "an unknown model", run: unknown_model },
    Scenario { name: "another model for one run", run: other_model },
    Scenario { name: "a command under deny-all, also while planning", run: command_denied },
    Scenario { name: "a command's output and exit code", run: command_fails },
    Scenario { name: "trust: a hostile folder runs nothing", run: trust::untrusted },
    Scenario {
        name: "trust: the same folder once it is trusted",
        run: trust::untrusted_then_trusted,
    },
    Scenario { name: "trust: a harmless folder loses nothing", run: trust::harmless },
    Scenario { name: "trust: the user's allow rules, under deny-all", run: trust::own_rules },
    Scenario { name: "turns: one mode, shown and applied", run: turns::one_mode },
    Scenario { name: "turns: the agent's own commands wait", run: turns::own_commands_wait },
    Scenario { name: "turns: each costs what it used, and no more", run: turns::equal_costs },
    Scenario { name: "SIGKILL while a command runs", run: killed },
    Scenario { name: "two turns through ssh", run: super::launchers::through_ssh },
    Scenario { name: "a session's life on the gateway", run: super::gateway::life },
    Scenario { name: "a move to another folder, and back", run: super::gateway::moves },
    Scenario { name: "hosts: an open approval across SIGKILL", run: hosts::through_sigkill },
    Scenario { name: "hosts: an open approval across an upgrade", run: hosts::through_an_upgrade },
    Scenario { name: "a chat's life on Telegram", run: |lab| chats::life(lab, Platform::Telegram) },
    Scenario { name: "a chat's life on Discord", run: |lab| chats::life(lab, Platform::Discord) },
    Scenario { name: "a chat's life on Slack", run: |lab| chats::life(lab, Platform::Slack) },
    Scenario { name: "as the child of our own runtime", run: delegation::as_a_child },
    Scenario { name: "as a child in a chat's thread", run: delegation::as_a_child_in_a_thread },
    Scenario {
        name: "through the bridge: a blocked call, and a spawn",
        run: delegation::through_the_bridge,
    },
    Scenario {
        name: "undo: an edit and a command, past talk",
        run: super::undo::edit_command_and_talk,
    },
    Scenario { name: "in the sandbox, with everything approved", run: sandbox::confined },
    Scenario { name: "a hand-over from the terminal, and back", run: handover::there_and_back },
];

pub fn say(text: &str) -> Reply {
    Reply::Say(text.to_owned())
}

fn reply(lab: &Lab) {
    assert_eq!(lab.run(say("Hello from the model."), &[]).ok().stdout, "Hello from the model.\n");
}

fn write_at_terminal(lab: &Lab, name: &str, answer: &str) -> (Option<String>, String) {
    let file = lab.scratch.repo().join(name);
    let mut terminal = Watched::at_terminal(lab.turn(lab.write_to(&file), &[]));
    terminal.expect_err("+hello");
    terminal.expect_err("Allow?");
    assert!(!file.exists(), "written before the answer");
    terminal.send(answer);
    let screen = terminal.finish().ok().stdout;
    (fs::read_to_string(file).ok(), screen)
}

fn write_refused(lab: &Lab) {
    assert_eq!(write_at_terminal(lab, "refused.txt", "n\n").0, None);
}

fn write_allowed(lab: &Lab) {
    let (written, screen) = write_at_terminal(lab, "allowed.txt", "y\n");
    assert_eq!(written.as_deref(), Some("hello\n"));
    assert!(screen.contains(AFTER_TOOL), "{screen}");
}

fn write_unattended(lab: &Lab) {
    let file = lab.scratch.repo().join("unattended.txt");
    lab.run(lab.write_to(&file), &[]).exited(1).told("nonInteractivePermissions");
    assert!(!file.exists());
}

fn cancel(lab: &Lab) {
    let run = Watched::piped(lab.turn(Reply::Endless, &[]));
    run.expect_out(DRIP.trim());
    run.signal(Signal::INT);
    run.finish().exited(130).told("cancelled");
}

fn resume(lab: &Lab) {
    lab.run(say("The word to remember is marzipan."), &[]).ok();
    assert_eq!(lab.run(say("Noted."), &[]).ok().stdout, "Noted.\n", "history was replayed");
    assert!(lab.model.last_request().contains("marzipan"), "the history was lost");
    let sessions = Watched::piped(lab.drover(&["sessions", "--json"])).finish().ok().json();
    assert_eq!(
        (&sessions["count"], &sessions["sessions"][0]["mode"]),
        (&1.into(), &lab.agent.mode.into())
    );
    write_unattended(lab);
}

fn model_error(lab: &Lab) {
    let failed =
        lab.run(Reply::HttpError(400), &["--json"]).exited(1).told("the scripted model refuses");
    assert_eq!(failed.json()["ok"], false);
    reply(lab);
}

fn settings_untouched(lab: &Lab) {
    assert_eq!(
        fs::read_to_string(lab.scratch.home().join(lab.agent.settings.0)).unwrap(),
        lab.settings()
    );
}

fn unknown_model(lab: &Lab) {
    let refused = lab
        .run(say("Never said."), &["--model", "no-such-model"])
        .exited(1)
        .told("Cannot apply --model");
    refused.told(if lab.agent.other_model.is_some() {
        "offers: "
    } else {
        "did not advertise model support"
    });
}

fn other_model(lab: &Lab) {
    let Some((model, signs)) = lab.agent.other_model else { return unknown_model(lab) };
    lab.run(say("Switched."), &["--model", model]).ok();
    let request = lab.model.last_request();
    assert!(signs.iter().all(|sign| request.contains(sign)), "the request lacks {signs:?}");
    lab.run(say("And back."), &[]).ok();
    assert!(!lab.model.last_request().contains(signs[0]), "the override outlived its run");
}

fn command_denied(lab: &Lab) {
    let flags = ["--session-key", "denied", "--permissions", "deny-all"];
    let attempt = || {
        lab.run(lab.shell("touch touched"), &flags).ok();
        assert!(!lab.scratch.repo().join("touched").exists());
    };
    lab.run(say("Ready."), &flags).ok();
    attempt();
    if lab.agent.id == "claude" {
        let plan =
            ["agent", "--agent", "claude", "--session-key", "denied", "-m", "/acp set-mode plan"];
        Watched::piped(lab.drover(&plan)).finish().ok();
        attempt();
    }
}

fn command_fails(lab: &Lab) {
    let flags = ["--permissions", "approve-all", "--stream-json"];
    let lines = lab.run(lab.shell("sh -c 'echo $((6 * 7))nd; exit 3'"), &flags).ok().stdout;
    let mut events = lines.lines().map(|it| it.parse::<serde_json::Value>().unwrap());
    let call = events.rfind(|it| it["type"] == "tool").unwrap();
    assert!(call["output"].as_str().unwrap_or_default().contains("42nd"), "{call}");
    // Gemini tells only its model.
    assert_eq!(call["exitCode"].as_i64(), (lab.agent.id != "gemini").then_some(3), "{call}");
}

fn killed(lab: &Lab) {
    let fifo = lab.scratch.repo().join("started");
    rustix::fs::mkfifoat(rustix::fs::CWD, &fifo, 0o600.into()).unwrap();
    let started = Watched::piped({
        let mut cat = lab.scratch.command("cat");
        cat.arg(&fifo);
        cat
    });
    let command = lab.shell("echo running > started; tail -f /dev/null");
    let run = Watched::piped(lab.turn(command, &["--permissions", "approve-all"]));
    started.finish().ok();
    let tree = Lab::processes();
    run.signal(Signal::KILL);
    for process in tree {
        await_exit(process.pid);
    }
    lab.run(say("Still here."), &[]).ok().told("interrupted");
}
