//! Real agents whose turns outlive their gateway, or go on after they have ended.

use std::fs;

use drover_testkit::chat::{FakeChat, Place, Platform};
use drover_testkit::model::{AFTER_TOOL, Reply};
use drover_testkit::{Served, Watched};
use rustix::process::Signal;
use serde_json::json;

use super::lab::Lab;
use super::scenarios::say;
use crate::isolation::await_all;

const USER: u64 = 1;
const DM: Place = Place::direct(USER);

pub fn through_sigkill(lab: &Lab) {
    let serve = || lab.scratch.serve(lab.drover(&[]));
    approve_across(lab, "killed.txt", serve(), |gateway| {
        gateway.end(Signal::KILL);
        serve()
    });
}

pub fn through_an_upgrade(lab: &Lab) {
    let [program, new] = ["drover", "drover.new"].map(|it| lab.scratch.home().join(it));
    let built = lab.drover(&[]).get_program().to_owned();
    fs::copy(&built, &program).unwrap();
    approve_across(lab, "upgraded.txt", lab.scratch.serve(lab.program(&program)), |gateway| {
        fs::copy(&built, &new).unwrap();
        fs::rename(&new, &program).unwrap();
        Watched::piped(lab.drover(&["gateway", "restart"])).finish().ok();
        gateway
    });
}

/// The turn asks under the first gateway, and is answered under the one that `replace` gives.
fn approve_across(lab: &Lab, name: &str, gateway: Served, replace: impl FnOnce(Served) -> Served) {
    let file = lab.scratch.repo().join(name);
    let turn =
        Watched::piped(lab.turn(lab.write_to(&file), &["--wait-for-approval", "--stream-json"]));
    turn.expect_out("approval_requested");
    let run = |args: &[&str]| Watched::piped(lab.drover(args)).finish().ok();
    let (asked, hosts) = (run(&["approvals", "--json"]).json(), hosts(lab));
    let gateway = replace(gateway);
    assert_eq!((run(&["approvals", "--json"]).json(), self::hosts(lab)), (asked.clone(), hosts));
    assert!(!file.exists(), "written before the answer");

    run(&["approvals", "allow", asked[0]["id"].as_str().unwrap()]);
    let events = turn.finish().ok().json_lines();
    let of_kind = |kind| events.iter().filter(move |it| it["type"] == kind);
    let reply: String = of_kind("text").filter_map(|it| it["text"].as_str()).collect();
    assert_eq!((reply.matches(AFTER_TOOL).count(), of_kind("approval_requested").count()), (1, 1));
    assert_eq!(fs::read_to_string(file).unwrap(), "hello\n");
    gateway.end(Signal::INT).ok();
    await_all(Lab::processes());
}

fn hosts(lab: &Lab) -> Vec<i32> {
    drover_testkit::hosts_of(&lab.scratch.home().join(".drover"))
}

/// "Run the tests in the background, then fix them", from a chat.
pub fn background_work(lab: &Lab) {
    let (chat, state) =
        (FakeChat::start(Platform::Telegram), lab.scratch.home().join("background"));
    let (repo, user) = (lab.scratch.repo(), Platform::Telegram.user_id(USER));
    let mut config = json!({
        "channels": { "telegram": chat.config() },
        "commands": { "ownerAllowFrom": [format!("telegram:{user}")] },
        "acp": { "defaultAgent": lab.agent.id, "cwd": repo },
    });
    config["channels"]["telegram"]["allowFrom"] = json!([user]);
    lab.scratch.write("background/drover.json5", &config.to_string());
    let mut drover = lab.drover(&[]);
    drover.env("DROVER_STATE_DIR", &state);
    let _gateway = Served::start(drover, &state).connected();

    let gate = lab.scratch.home().join("tests-end");
    rustix::fs::mkfifoat(rustix::fs::CWD, &gate, 0o600.into()).unwrap();
    let command = format!("sh -c 'cat {}; echo 1 test failed; exit 1'", gate.display());
    let (name, mut arguments) = (lab.agent.shell)(&command);
    arguments["run_in_background"] = true.into();
    let tests = lab.model.cue(Reply::Tool { name: name.to_owned(), arguments });
    chat.press(USER, &chat.ask(USER, &DM, &tests, "Permission needed"), "Allow once");
    chat.expect(&DM, AFTER_TOOL);

    let file = repo.join("fixed.txt");
    lab.model.recue(lab.write_to(&file));
    fs::write(gate, "").unwrap();
    let card = chat.expect(&DM, "fixed.txt");
    assert!(!file.exists(), "written before the answer");
    lab.model.recue(say("The tests pass now."));
    chat.press(USER, &card, "Allow once");
    assert_eq!(chat.expect(&DM, "The tests pass now.").text, "The tests pass now.");
    chat.expect(&DM, "Changed 1 file");
    assert_eq!(fs::read_to_string(&file).unwrap(), "hello\n");
    chat.ask(USER, &DM, "/acp undo", "fixed.txt");
    assert!(!file.exists());
}
