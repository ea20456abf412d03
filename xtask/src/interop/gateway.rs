//! One real agent's session on a gateway, from its spawn to its close.

use std::fs;

use drover_testkit::model::{DRIP, Reply};
use drover_testkit::{GatewayClient, Watched};
use rustix::process::Signal;

use super::lab::Lab;
use super::scenarios::say;

const CHAT: &str = "agent:main:main";

pub fn life(lab: &Lab) {
    let (agent, cue) = (lab.agent, |reply| lab.model.cue(reply));
    let gateway = lab.scratch.serve(lab.drover(&[]));
    let mut link = gateway.link();
    let repo = lab.scratch.repo();
    link.ask(CHAT, &format!("/acp spawn {} --bind here --cwd {}", agent.id, repo.display()));
    assert_eq!(link.ask(CHAT, &cue(say("The word is quince."))), "The word is quince.");
    match agent.other_model {
        Some((model, _)) => drop(link.ask(CHAT, &format!("/acp model {model}"))),
        None => assert!(link.rebuff(CHAT, "/acp model other").contains("did not advertise")),
    }
    steer_during_an_approval(lab, &mut link, gateway.reviewer());

    let endless = link.chat(CHAT, &cue(Reply::Endless));
    link.await_text(&endless, DRIP.trim());
    link.ask(CHAT, "/acp cancel");
    assert_eq!(link.ending(&endless)["state"], "aborted");
    link.ask(CHAT, &format!("/acp set-mode {}", agent.other_mode));
    gateway.end(Signal::TERM).ok();
    Lab::assert_no_process_is_left();

    let gateway = lab.scratch.serve(lab.drover(&[]));
    let mut link = gateway.link();
    assert_eq!(link.ask(CHAT, &cue(say("Back again."))), "Back again.");
    let (request, status) = (lab.model.last_request(), link.ask(CHAT, "/acp status"));
    for sign in agent.other_model.iter().flat_map(|(_, signs)| *signs).chain(&["quince"]) {
        assert!(request.contains(sign), "{sign} did not outlast the restart");
    }
    assert!(status.contains(&format!("Mode: {}\n", agent.other_mode)), "{status}");
    link.ask(CHAT, "/acp close");
    assert_eq!(Lab::processes().len(), 1, "more than the gateway is left");
}

pub fn moves(lab: &Lab) {
    let gateway = lab.scratch.serve(lab.drover(&[]));
    let mut link = gateway.link();
    let (repo, other) = (lab.scratch.repo(), lab.scratch.home().join("other-folder"));
    fs::create_dir_all(&other).unwrap();
    link.ask(CHAT, &format!("/acp spawn {} --bind here --cwd {}", lab.agent.id, repo.display()));
    link.ask(CHAT, &lab.model.cue(say("The word is medlar.")));
    link.ask(CHAT, "/acp permissions approve-all");
    let moved = link.ask(CHAT, &format!("/acp cwd {}", other.display()));
    link.ask(CHAT, &lab.model.cue(lab.shell("touch moved.txt")));
    assert!(other.join("moved.txt").exists() && !repo.join("moved.txt").exists());
    assert_eq!(lab.model.last_request().contains("medlar"), !moved.contains("a new one begins"));

    link.ask(CHAT, "/acp reset-options");
    link.ask(CHAT, "/acp permissions approve-all");
    link.ask(CHAT, &lab.model.cue(lab.shell("touch back.txt")));
    fs::remove_file(repo.join("back.txt")).unwrap();
    assert!(lab.model.last_request().contains("medlar"), "the first conversation is lost");
    link.ask(CHAT, "/acp close");
    gateway.end(Signal::TERM).ok();
}

fn steer_during_an_approval(lab: &Lab, link: &mut GatewayClient, mut reviewer: GatewayClient) {
    let file = lab.scratch.repo().join("approved.txt");
    let writing = link.chat(CHAT, &lab.model.cue(lab.write_to(&file)));
    let request = reviewer.event("plugin.approval.requested");
    let steer = link.chat(CHAT, &format!("/acp steer {}", lab.model.cue(say("New course."))));
    let answer = link.reply(&steer);
    assert!(!file.exists(), "written before the answer");
    Watched::piped(lab.drover(&["approvals", "allow", request["id"].as_str().unwrap()]))
        .finish()
        .ok();
    let reply = link.reply(&writing);
    assert_eq!(fs::read_to_string(file).unwrap(), "hello\n");
    assert_eq!(answer.starts_with("Steered"), lab.agent.can_steer, "{answer}");
    match answer.split_once("queued as run ") {
        Some((_, run)) => assert_eq!(link.reply(run.trim_end_matches('.')), "New course."),
        None => assert!(reply.ends_with("New course."), "{reply}"),
    }
}
