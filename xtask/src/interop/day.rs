//! A new user's first hour in a chat, on Claude and Codex, without a path or a key.

use std::cell::Cell;
use std::fs;
use std::path::Path;

use drover_testkit::chat::{FakeChat, Place, Platform, Said};
use drover_testkit::model::{AFTER_TOOL, Reply};
use drover_testkit::{Served, Watched};
use serde_json::json;

use super::AGENTS;
use super::agents::Agent;
use super::lab::Lab;
use super::scenarios::say;

const USER: u64 = 1;
const DM: Place = Place::direct(USER);

struct User<'a> {
    lab: &'a Lab,
    chat: FakeChat,
    messages: Cell<u32>,
    taps: Cell<u32>,
}

impl User<'_> {
    fn write(&self, text: &str, answer: &str) -> Said {
        self.messages.update(|it| it + 1);
        self.chat.ask(USER, &DM, text, answer)
    }

    /// Sends a message to which the model gives this reply.
    fn prompt(&self, reply: Reply, answer: &str) -> Said {
        self.write(&self.lab.model.cue(reply), answer)
    }

    fn tap(&self, message: &Said, button: &str, answer: &str) -> Said {
        self.taps.update(|it| it + 1);
        self.chat.press(USER, message, button);
        self.chat.expect(&DM, answer)
    }
}

pub fn first_hour(lab: &Lab) {
    let (home, codex) = (lab.scratch.home(), AGENTS.iter().find(|it| it.id == "codex").unwrap());
    let (state, chat) = (home.join("first-hour"), FakeChat::start(Platform::Telegram));
    let [shop, express] = ["shop", "express"].map(|name| repository(lab, name));
    lab.scratch.write(codex.settings.0, &codex.settings.1.replace("$URL", lab.model.url()));
    let drover = |args: &[&str]| {
        let mut drover = lab.drover(args);
        drover.env("DROVER_STATE_DIR", &state).current_dir(&shop);
        drover.envs(codex.env.iter().map(|(name, it)| (name, it.replace("$URL", lab.model.url()))));
        drover
    };
    let config = json!({ "channels": { "telegram": chat.config() } });
    lab.scratch.write("first-hour/drover.json5", &config.to_string());
    let (owner, hello) = (Platform::Telegram.user_id(USER), lab.model.cue(say("Hello.")));
    let flags = ["--channel", "telegram", "--owner", &owner, "--projects", "..", "-m", &hello];
    Watched::piped(drover(&[&["onboard", "--yes", "--agent", "claude"], &flags[..]].concat()))
        .finish()
        .ok();
    let _gateway = Served::start(drover(&[]), &state).connected();

    let user = User { lab, chat, messages: Cell::new(0), taps: Cell::new(0) };
    let projects = user.write("/start", "/help lists");
    user.tap(&projects, "shop", "Now in shop, with claude.");
    user.prompt(say("The cart is in cart.js."), "The cart is in");
    user.tap(&projects, "express", "Now in express");
    plan_and_fix(&user, &express);
    run_tests(&user, lab.agent);

    user.tap(&user.write("/agent", "Switch with"), "codex", "codex takes over");
    user.prompt(say("Codex has read along."), "Codex has read along.");
    assert!(lab.model.last_request().contains("you take over"));
    let cue = lab.model.cue(say(&format!("<proposed_plan>\n{}\n</proposed_plan>", steps())));
    let plan = user.write(&format!("/plan {cue}"), "The agent's plan");
    lab.model.recue(say("Carried out."));
    user.tap(&plan, "Go, ask for edits", "Carried out.");
    run_tests(&user, codex);
    user.tap(&projects, "shop", "goes on");
    user.prompt(say("Back at the cart."), "Back at the cart.");
    assert!(lab.model.last_request().contains("The cart is in cart.js."));

    let shown = user.chat.visible(&DM).join("\n---\n");

    println!("{} messages and {} taps", user.messages.get(), user.taps.get());
    assert!(!shown.contains(home.to_str().unwrap()) && !shown.contains("agent:main"), "{shown}");
}

fn plan_and_fix(user: &User<'_>, repository: &Path) {
    user.write(&format!("/plan {}", user.lab.model.cue(say("I am drafting."))), "I am drafting.");
    // Claude takes the plan from the file that it has told the model to write.
    let request = user.lab.model.last_request();
    let file =
        request.split([' ', '`']).find(|it| it.contains("/plans/") && it.contains(".md")).unwrap();
    let file = Path::new(file.split_inclusive(".md").next().unwrap());
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, steps()).unwrap();
    let plan = user.prompt(
        Reply::Tool { name: "ExitPlanMode".to_owned(), arguments: json!({}) },
        "40. Take step 40.",
    );
    user.tap(&plan, "Go, allow edits", AFTER_TOOL);

    let edit = |name| {
        user.prompt(user.lab.write_to(&repository.join(name)), AFTER_TOOL);
        user.chat.expect(&DM, "Changed 1 file")
    };
    let wrong = edit("wrong");
    user.tap(&wrong, "Diff", "+hello");
    user.chat.expect(&DM, "wrong +1 -0");
    user.tap(&wrong, "Undo", "1 file: wrong");
    edit("fix");
    assert!(repository.join("fix").exists() && !repository.join("wrong").exists());
}

fn steps() -> String {
    (1..=40).map(|it| format!("{it}. Take step {it}.")).collect::<Vec<_>>().join("\n")
}

/// The second run has other arguments, and needs no tap.
fn run_tests(user: &User<'_>, agent: &Agent) {
    let run = |command| {
        let (name, arguments) = (agent.shell)(command);
        Reply::Tool { name: name.to_owned(), arguments }
    };
    let card = user.prompt(run("./check one"), "“Always” covers ./check …");
    user.tap(&card, "Always this session", AFTER_TOOL);
    user.prompt(run("./check two --bail"), AFTER_TOOL);
    assert!(user.lab.model.last_request().contains("passed: two --bail"));
}

fn repository(lab: &Lab, name: &str) -> std::path::PathBuf {
    let folder = lab.scratch.home().join("code").join(name);
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("check"), "#!/bin/sh\ntest -f fix && echo \"passed: $*\"\n").unwrap();
    let mut shell = lab.program("sh");
    let lines = "chmod +x check; git init -q; git add -A; git -c user.name=a -c user.email=a@b commit -qm first";
    shell.args(["-ec", lines]).current_dir(&folder);
    Watched::piped(shell).finish().ok();
    folder
}
