//! Agents on other machines: each real one through `ssh`, and the scripted one on a real Slurm.

use std::fs;

use drover_testkit::agent::{Profile, Step, script};
use drover_testkit::chat::{FakeChat, Place, Platform};
use drover_testkit::model::Reply;
use drover_testkit::{Sshd, Watched};
use serde_json::json;

use super::Scenario;
use super::lab::Lab;
use super::platforms::Stage;
use super::scenarios::say;
use super::slurm::Cluster;
use crate::isolation::{Scratch, await_all, descendants};

/// The template that the docs give.
const SRUN: &str = "srun --quiet --ntasks=1 --job-name=drover";
const USERS: [u64; 3] = [1, 2, 3];

pub(super) const SCENARIOS: [Scenario<Stage>; 1] =
    [Scenario { name: "a node dies, and Continue resumes on the other", run: lost_node }];

pub fn through_ssh(lab: &Lab) {
    let (id, state) = (lab.agent.id, lab.scratch.home().join("launching"));
    let sshd = Sshd::start(&lab.scratch.home(), lab.scratch.path());
    // The two that are no part of a login. The rest has to travel by itself.
    let own = ["SCRIPTED_KEY", "npm_config_offline"];
    let env = lab.agent.env.iter().filter(|(name, _)| own.contains(name));
    let env: serde_json::Map<_, _> =
        env.map(|(name, value)| ((*name).into(), json!(value))).collect();
    let agents = json!({ id: { "launcher": sshd.launcher(), "env": env } });
    let config = json!({ "acp": { "permissionMode": "approve-all", "agents": agents } });
    lab.scratch.write("launching/drover.json5", &config.to_string());
    let run = |reply: Reply| {
        let mut turn = lab.turn(reply, &[]);
        turn.env("DROVER_STATE_DIR", &state).env("PATH", "/usr/bin:/bin");
        let run = Watched::piped(turn).finish().ok();
        sshd.await_no_process();
        run
    };

    assert_eq!(run(say("Remember the quince.")).stdout, "Remember the quince.\n");
    let file = lab.scratch.repo().join("far.txt");
    run(lab.write_to(&file));
    assert!(lab.model.last_request().contains("the quince."), "the conversation was not kept");
    assert_eq!(fs::read_to_string(file).unwrap(), "hello\n");
    await_all(Lab::processes());
}

fn lost_node(stage: &Stage) {
    let (scratch, chat) =
        (Scratch::new(&stage.peers).unwrap(), FakeChat::start(Platform::Telegram));
    let mut cluster = Cluster::start(&scratch);
    configure(stage, &scratch, &chat);
    let mut drover = scratch.command(&stage.built.drover);
    drover.env("SLURM_CONF", cluster.config());
    let gateway = scratch.serve(drover).connected();
    let ask = |user, text: &str, words: &str| chat.ask(user, &Place::direct(user), text, words);
    let node_of = |user| {
        let status = ask(user, "/acp status", "Machine: ").text;
        let line = status.lines().find_map(|it| it.strip_prefix("Machine: ")).unwrap();
        line.strip_suffix(", through `srun`").unwrap().to_owned()
    };
    let [unlucky, other, late] = USERS;
    for user in USERS {
        ask(user, "/acp spawn scripted --bind here", "Spawned ACP session");
    }
    ask(unlucky, "quince", "echo: quince");
    ask(other, "medlar", "echo: medlar");
    let (doomed, survivor) = (node_of(unlucky), node_of(other));
    assert_ne!(doomed, survivor);

    let (dm, working) = (Place::direct(late), descendants(gateway.process().pid()));
    chat.say(late, &dm, "sloe");
    chat.expect(&dm, "still waiting for a machine");
    assert_eq!(cluster.pending_jobs(), 1);
    let mut waiting = descendants(gateway.process().pid());
    waiting.retain(|it| working.iter().all(|other| other.pid != it.pid));
    chat.press(late, &chat.expect_preview(&dm, "Waiting for a machine"), "Stop");
    await_all(waiting);
    assert_eq!(cluster.pending_jobs(), 0, "a stopped turn left its job in the queue");

    let dm = Place::direct(unlucky);
    chat.say(unlucky, &dm, &script(&[Step::say("halfway"), Step::Hang]));
    chat.expect_preview(&dm, "halfway");
    cluster.kill(&doomed);
    let notice = chat.expect(&dm, "Interrupted");
    assert!(notice.text.contains(&format!("scripted on {doomed}")), "{}", notice.text);
    chat.press(unlucky, &notice, "Continue");
    chat.expect_preview(&dm, "Waiting for a machine");
    ask(other, "unharmed", "echo: unharmed");
    ask(other, "/acp close", "Closed ");
    chat.expect(&dm, "echo: ");
    assert_eq!(node_of(unlucky), survivor);
    ask(unlucky, &script(&[Step::Recall]), "quince|");

    let all = Lab::processes();
    drop((gateway, cluster));
    await_all(all);
}

fn configure(stage: &Stage, scratch: &Scratch, chat: &FakeChat) {
    let people = USERS.map(|user| chat.platform.user_id(user));
    let mut telegram = chat.config();
    (telegram["dmPolicy"], telegram["allowFrom"]) = (json!("allowlist"), json!(people));
    let profile = Profile { home: Some(scratch.home()), ..Profile::default() };
    let scripted = json!({
        "command": stage.built.scripted_agent,
        "env": { Profile::VARIABLE: json!(profile).to_string() },
        "launcher": { "command": SRUN, "silenceSeconds": 10 },
    });
    let config = json!({
        "acp": { "defaultAgent": "scripted", "cwd": scratch.repo(), "agents": { "scripted": scripted } },
        "channels": { "telegram": telegram },
        "commands": { "ownerAllowFrom": people.map(|it| format!("telegram:{it}")) },
    });
    scratch.write(".drover/drover.json5", &config.to_string());
}
