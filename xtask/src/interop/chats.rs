//! One real agent's session in a chat, from the pairing to the close.

use std::fs;

use drover_testkit::chat::{FakeChat, Place, Platform};
use drover_testkit::model::{AFTER_TOOL, DRIP, Reply};
use drover_testkit::{Served, Watched, await_exit};

use serde_json::{Value, json};

use super::lab::Lab;
use super::scenarios::say;

pub const USER: u64 = 1;
pub const DM: Place = Place::direct(USER);

/// A gateway whose Telegram chat is the owner's, and goes to the lab's agent.
pub fn open(lab: &Lab, name: &str, tools: &Value) -> (FakeChat, Served) {
    let chat = FakeChat::start(Platform::Telegram);
    let mut telegram = chat.config();
    telegram["allowFrom"] = json!([USER]);
    let config = json!({
        "channels": { "telegram": telegram },
        "commands": { "ownerAllowFrom": [format!("telegram:{USER}")] },
        "acp": { "defaultAgent": lab.agent.id, "cwd": lab.scratch.repo() },
        "tools": tools,
    });
    lab.scratch.write(&format!("{name}/drover.json5"), &config.to_string());
    let (state, mut drover) = (lab.scratch.home().join(name), lab.drover(&[]));
    drover.env("DROVER_STATE_DIR", &state);
    (chat, Served::start(drover, &state).connected())
}

pub fn life(lab: &Lab, platform: Platform) {
    let (chat, cue) = (FakeChat::start(platform), |reply| lab.model.cue(reply));
    // A state folder of its own, since only the first to be paired becomes the owner.
    let state = lab.scratch.home().join(platform.name());
    lab.scratch.write(
        &format!("{}/drover.json5", platform.name()),
        &json!({ "channels": { platform.name(): chat.config() } }).to_string(),
    );
    let drover = |args: &[&str]| {
        let mut command = lab.drover(args);
        command.env("DROVER_STATE_DIR", &state);
        command
    };
    let serve = || Served::start(drover(&[]), &state).connected();

    let gateway = serve();
    let invitation = chat.ask(USER, &DM, "hello", "drover pairing approve").text;
    let command = invitation.lines().find(|line| line.starts_with("drover ")).unwrap();
    Watched::piped(drover(&command.split(' ').skip(1).collect::<Vec<_>>())).finish().ok();
    chat.command(
        USER,
        &DM,
        &format!("/acp spawn {} --bind here --cwd {}", lab.agent.id, lab.scratch.repo().display()),
    );
    chat.expect(&DM, "Bound this chat");
    chat.ask(USER, &DM, &cue(say("The word is quince.")), "The word is quince.");

    let file = lab.scratch.repo().join(format!("{}.txt", platform.name()));
    let card = chat.ask(USER, &DM, &cue(lab.write_to(&file)), "Permission needed");
    assert!(!file.exists(), "written before the answer");
    chat.press(USER, &card, "Allow once");
    chat.expect(&DM, AFTER_TOOL);
    assert_eq!(fs::read_to_string(file).unwrap(), "hello\n");

    chat.say(USER, &DM, &cue(Reply::Endless));
    chat.press(USER, &chat.expect_preview(&DM, DRIP.trim()), "Stop");
    chat.expect(&DM, "The turn was cancelled.");

    chat.say(USER, &DM, &cue(Reply::Endless));
    chat.expect_preview(&DM, DRIP.trim());
    gateway.cut_power();
    for process in Lab::processes() {
        await_exit(process.pid);
    }
    lab.model.recue(say("Carried on."));
    let _gateway = serve();
    chat.press(USER, &chat.expect(&DM, "Interrupted"), "Continue");
    chat.expect(&DM, "Carried on.");
    assert!(lab.model.last_request().contains("quince"), "the history did not outlast the restart");

    chat.ask(USER, &DM, "/acp close", "Closed ");
    assert_eq!(Lab::processes().len(), 1, "more than the gateway is left");
}
