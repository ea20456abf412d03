//! What happens around a real agent's running turn: its own change of mode, and its own commands.

use std::fs;

use drover_testkit::GatewayClient;
use drover_testkit::model::{AFTER_TOOL, Reply};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::lab::Lab;
use super::scenarios::say;

const CHAT: &str = "agent:main:main";

fn spawn(lab: &Lab, link: &mut GatewayClient) {
    let repo = lab.scratch.repo();
    link.ask(CHAT, &format!("/acp spawn {} --bind here --cwd {}", lab.agent.id, repo.display()));
}

fn shown_mode(link: &mut GatewayClient) -> String {
    let status = link.ask(CHAT, "/acp status");
    status.lines().find_map(|it| it.strip_prefix("Mode: ")).unwrap().to_owned()
}

/// A mode that the user picks, a tool by which the model leaves it, and the mode that then holds.
fn switches(agent: &str) -> Vec<(&'static str, &'static str, Value, &'static str)> {
    match agent {
        "claude" => vec![
            ("acceptEdits", "EnterPlanMode", json!({}), "plan"),
            ("plan", "ExitPlanMode", json!({ "plan": "Write the file." }), "default"),
        ],
        "gemini" => vec![("autoEdit", "enter_plan_mode", json!({}), "plan")],
        "qwen" => vec![("plan", "exit_plan_mode", json!({ "plan": "Write the file." }), "default")],
        _ => Vec::new(),
    }
}

/// The other agents have no tool for that, so there it is only the user's choice that must hold.
pub fn one_mode(lab: &Lab) {
    let gateway = lab.scratch.serve(lab.drover(&[]));
    let mut link = gateway.reviewer();
    spawn(lab, &mut link);
    for (picked, name, arguments, holds) in switches(lab.agent.id) {
        link.ask(CHAT, &format!("/acp set-mode {picked}"));
        let run = link.chat(CHAT, &lab.model.cue(Reply::Tool { name: name.to_owned(), arguments }));
        allow_until_the_end(&mut link, &run);
        assert_eq!(shown_mode(&mut link), holds, "after {name}");
        link.ask(CHAT, &lab.model.cue(say("Next.")));
        assert_eq!(shown_mode(&mut link), holds, "in the turn after {name}");
    }
    link.ask(CHAT, &format!("/acp set-mode {}", lab.agent.other_mode));
    link.ask(CHAT, &lab.model.cue(say("Again.")));
    assert_eq!(shown_mode(&mut link), lab.agent.other_mode);
    link.ask(CHAT, "/acp close");
    gateway.end(Signal::TERM).ok();
}

fn allow_until_the_end(link: &mut GatewayClient, run: &str) {
    loop {
        let frame = link.read().unwrap();
        let payload = &frame["payload"];
        if frame["event"] == "plugin.approval.requested" {
            link.send(
                "plugin.approval.resolve",
                json!({ "id": payload["id"], "decision": "allow-once" }),
            );
        } else if frame["event"] == "chat" && payload["runId"] == run && payload["state"] != "delta"
        {
            return assert_eq!(payload["state"], "final", "{payload:#}");
        }
    }
}

pub fn own_commands_wait(lab: &Lab) {
    let gateway = lab.scratch.serve(lab.drover(&[]));
    let (mut link, gate) = (gateway.link(), lab.scratch.repo().join("gate"));
    spawn(lab, &mut link);
    link.ask(CHAT, "/acp permissions approve-all");
    rustix::fs::mkfifoat(rustix::fs::CWD, &gate, 0o600.into()).unwrap();
    let task = link.chat(CHAT, &lab.model.cue(lab.shell("cat gate")));
    // This returns once the agent's command runs, which then waits for the file to be closed.
    let held = fs::File::options().write(true).open(&gate).unwrap();
    fs::remove_file(&gate).unwrap();
    let commands = ["/cost", "/context"].map(|command| link.chat(CHAT, command));
    assert!(link.ask(CHAT, "/status").contains("running, 2 waiting"));
    drop(held);
    let reply = link.reply(&task);
    assert!(reply.ends_with(AFTER_TOOL), "{reply}");
    for run in commands {
        assert_ne!(link.ending(&run)["stopReason"], "steered");
    }
    link.ask(CHAT, "/acp close");
    gateway.end(Signal::TERM).ok();
}

/// Agents count over a whole conversation, and some begin anew when it is resumed. The scripted model
/// bills every request the same, so a turn that costs more than the last was counted twice.
pub fn equal_costs(lab: &Lab) {
    let [_, second, third] = [(); 3].map(|()| {
        let mut result =
            lab.run(say("Counted."), &["--json", "--session-key", "costs"]).ok().json();
        let meta = &mut result["meta"]["agentMeta"];
        (meta["usage"].take(), meta["costUsd"].take())
    });
    println!("{}: {} and {}", lab.agent.id, second.0, second.1);
    assert_eq!(second, third);
}
