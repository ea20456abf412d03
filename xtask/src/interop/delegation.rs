//! A real agent as the child of our own runtime, and as a user of our tools.

use std::process::Command;

use drover_testkit::chat::{FakeChat, Place, Platform};
use drover_testkit::model::{Move, Reply, StrictModel};
use drover_testkit::{Served, Watched};
use serde_json::{Value, json};

use super::lab::Lab;
use super::scenarios::say;

const MARK: &str = "LIVE-ACP-SPAWN-OK";

/// A state folder of its own, since the other scenarios run with no config.
struct State<'a>(&'a Lab, &'static str);

impl<'a> State<'a> {
    fn new(lab: &'a Lab, name: &'static str, config: &Value) -> Self {
        lab.scratch.write(&format!("{name}/drover.json5"), &config.to_string());
        Self(lab, name)
    }

    fn drover(&self, args: &[&str]) -> Command {
        let mut command = self.0.drover(args);
        command.env("DROVER_STATE_DIR", self.0.scratch.home().join(self.1));
        command
    }

    #[track_caller]
    fn ask(&self, agent: &str, message: &str) -> String {
        Watched::piped(self.drover(&[
            "agent",
            "--agent",
            agent,
            "-m",
            message,
            "--permissions",
            "approve-all",
        ]))
        .finish()
        .ok()
        .stdout
    }

    #[track_caller]
    fn only_task(&self) -> Value {
        let mut listed = Watched::piped(self.drover(&["tasks", "--json"])).finish().ok().json();
        assert_eq!(
            [&listed["count"], &listed["tasks"][0]["status"], &listed["tasks"][0]["result"]],
            [&json!(1), &json!("succeeded"), &json!(MARK)]
        );
        listed["tasks"][0].take()
    }
}

fn parent_config(lab: &Lab, model: &StrictModel) -> Value {
    json!({
        "models": { "providers": { "lab": { "baseUrl": model.url() } } },
        "agents": { "defaults": { "model": "lab/parent", "workspace": lab.scratch.repo() } },
    })
}

fn order(lab: &Lab) -> Value {
    let task = format!("Reply with exactly {MARK}. {}", lab.model.cue(say(MARK)));
    json!({ "runtime": "acp", "agentId": lab.agent.id, "task": task, "label": "smoke" })
}

fn spawn_and_wait(model: &StrictModel, order: Value) -> String {
    model.script([Move::call("sessions_spawn", order), Move::call("sessions_yield", json!({}))])
}

pub fn as_a_child(lab: &Lab) {
    let (model, mut order) = (StrictModel::start(), order(lab));
    order["mode"] = "run".into();
    let state = State::new(lab, "parent", &parent_config(lab, &model));
    let reply = state.ask("main", &spawn_and_wait(&model, order));
    assert_eq!(reply.matches(MARK).count(), 1, "{reply}");
    let accepted: Value = model.last().texts("tool")[0].parse().unwrap();
    assert_eq!(
        [&accepted["status"], &accepted["childSessionKey"]],
        [&json!("accepted"), &state.only_task()["childSessionKey"]]
    );
    assert!(
        accepted["childSessionKey"]
            .as_str()
            .unwrap()
            .starts_with(&format!("agent:{}:acp:", lab.agent.id))
    );
}

pub fn as_a_child_in_a_thread(lab: &Lab) {
    let (model, chat, group) =
        (StrictModel::start(), FakeChat::start(Platform::Discord), Place::group(1));
    let (mut config, mut order, owner) =
        (parent_config(lab, &model), order(lab), [Platform::Discord.user_id(1)]);
    (config["channels"]["discord"], config["commands"]["ownerAllowFrom"], order["thread"]) =
        (chat.config(), json!(owner), json!(true));
    config["channels"]["discord"]["groupAllowFrom"] = json!(owner);
    let state = State::new(lab, "threaded", &config);
    let _gateway = Served::start(state.drover(&[]), &lab.scratch.home().join(state.1)).connected();
    chat.mention(1, &group, &spawn_and_wait(&model, order));
    let thread = chat.wait("a thread", |world| world.threads.first().cloned());
    chat.expect(&thread, MARK);
    chat.expect(&group, MARK);
    chat.ask(1, &thread, &lab.model.cue(say("Still here.")), "Still here.");
    assert!(
        lab.model.last_request().contains(MARK),
        "the thread's message went to another conversation"
    );
    assert_eq!(chat.visible(&group).concat().matches(MARK).count(), 1);
    state.only_task();
}

pub fn through_the_bridge(lab: &Lab) {
    let state = State::new(lab, "bridged", &json!({ "acp": { "openClawToolsMcpBridge": true } }));
    let line = r#"if grep -q '"toolName":"sessions_list"'; then echo '{"block":true,"blockReason":"walled off"}'; fi"#;
    let manifest = json!({ "hooks": [{ "event": "before_tool_call", "command": "sh", "args": ["-c", line] }] });
    lab.scratch.write("bridged/plugins/wall/drover.plugin.json", &manifest.to_string());
    // In their stock mode some have a model review each call.
    state.ask(lab.agent.id, &format!("/acp set-mode {}", lab.agent.mode));
    let call = |tool, arguments| {
        let (name, arguments) = (lab.agent.bridged)(tool, arguments);
        state.ask(lab.agent.id, &lab.model.cue(Reply::Tool { name, arguments }));
        lab.model.last_request()
    };
    let request = call("sessions_list", json!({}));
    assert!(request.contains("Blocked by the plugin wall: walled off"), "the model was not told");
    let request = call("sessions_spawn", order(lab));
    assert!(request.contains(&format!("> {MARK}")), "the parent was not woken");
    state.only_task();
}
