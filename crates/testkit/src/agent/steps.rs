//! The scripted agent's side of a turn.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{self, Receiver};

use agent_client_protocol_schema::v1 as acp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Step;
use super::server::Agent;
use super::wire::{self, say};

struct ScriptedTurn<'a> {
    agent: &'a Agent,
    session: &'a str,
    ended: bool,
    calls: u32,
}

pub fn turn(agent: &Agent, session: &str, prompt: &str) {
    let steps =
        serde_json::from_str(prompt).ok().or_else(|| prepared(agent)).unwrap_or_else(|| {
            agent.state.lock().unwrap().saved.history.push(prompt.to_owned());
            vec![Step::Say(format!("echo: {prompt}"))]
        });
    // Like real agents, it keeps no conversation that was never prompted.
    if let Some(file) = agent.file_of(session) {
        crate::saved::save(&file, &json!(agent.state.lock().unwrap().saved));
    }
    let mut turn = ScriptedTurn { agent, session, ended: false, calls: 0 };
    for step in steps.into_iter().chain([Step::end("end_turn")]) {
        turn.take(step);
    }
}

/// Takes the steps in `next.json`, with which a test answers a prompt that it does not write itself.
fn prepared(agent: &Agent) -> Option<Vec<Step>> {
    let file = agent.profile.home.as_ref()?.join("next.json");
    let steps = serde_json::from_slice(&std::fs::read(&file).ok()?).unwrap();
    std::fs::remove_file(file).unwrap();
    Some(steps)
}

pub fn hang() -> ! {
    loop {
        std::thread::park();
    }
}

impl ScriptedTurn<'_> {
    fn take(&mut self, step: Step) {
        let (agent, session) = (self.agent, self.session);
        let state = || agent.state.lock().unwrap();
        match step {
            Step::Say(text) => say(session, &text),
            Step::Count(chunks) => {
                (0..chunks).for_each(|number| say(session, &format!("{number} ")));
            }
            Step::Large(bytes) => say(session, &"x".repeat(bytes)),
            Step::ReadFiles => {
                let read = |file| std::fs::read_to_string(file).unwrap_or_else(|it| it.to_string());
                say(session, &state().files.iter().map(read).collect::<Vec<_>>().join("|"));
            }
            Step::Update(update) => wire::update(session, update),
            Step::Raw(line) => wire::write_line(line),
            Step::EndlessLine => {
                let piece = vec![b'x'; 1 << 20];
                while std::io::stdout().write_all(&piece).is_ok() {}
            }
            Step::Call(method, params) => {
                let forms = &agent.journal.params_of("initialize")[0]["clientCapabilities"]["elicitation"]
                    ["form"];
                if method == "elicitation/create" && !forms.is_object() {
                    agent.violation("forms were not advertised");
                }
                say(session, &self.request(&method, &params).recv().unwrap()["result"].to_string());
            }
            Step::Request(method) => {
                let answer = self.request(&method, &json!({})).recv().unwrap();
                say(session, &answer["error"]["code"].to_string());
            }
            Step::Ask { call, offers } => self.ask(call, &offers),
            Step::AskAndGoOn(call) => {
                drop(self.request_permission(call, &["allow_once".into(), "reject_once".into()]));
            }
            Step::Withdraw => {
                wire::send(
                    json!({ "method": "$/cancel_request", "params": { "requestId": state().requests - 1 } }),
                );
            }
            Step::StaleResult => {
                wire::send(
                    json!({ "id": state().prompts[0], "result": { "stopReason": "refusal" } }),
                );
            }
            Step::Daemon => {
                let daemon = "trap '' TERM HUP; echo $$; exec sleep 600 >/dev/null";
                // The outer shell ends at once, which makes the daemon an orphan.
                let started = Command::new("sh")
                    .args(["-c", r#""$0" new-session sh -c "$1" &"#])
                    .arg(std::env::current_exe().unwrap().with_file_name("helper"))
                    .arg(daemon)
                    .stderr(Stdio::null())
                    .output();
                agent
                    .journal
                    .note("pid", &serde_json::from_slice(&started.unwrap().stdout).unwrap());
            }
            Step::Shell(lines) => self.shell_call(&lines),
            Step::SilentShell(lines) => self.shell(&lines, |_| {}),
            Step::Recall => say(session, &state().saved.history.join("|")),
            Step::Report => {
                let (state, env) = (state(), std::env::vars().collect::<BTreeMap<_, _>>());
                let report = json!({
                    "model": state.saved.model, "effort": state.effort, "mode": state.mode, "env": env,
                    "cwd": std::env::current_dir().unwrap(), "args": std::env::args().skip(1).collect::<Vec<_>>(),
                });
                say(session, &report.to_string());
            }
            Step::SwitchMode(mode) => {
                wire::update(
                    session,
                    json!({ "sessionUpdate": "current_mode_update", "currentModeId": mode }),
                );
                state().mode = mode;
            }
            Step::Await(fifo) => drop(std::fs::read(fifo).unwrap()),
            Step::AwaitCancel => {
                drop(agent.told.wait_while(state(), |state| !state.cancelled).unwrap());
                self.take(Step::end("cancelled"));
            }
            Step::AwaitSteering => {
                let mut state =
                    agent.told.wait_while(state(), |it| it.steering.is_empty()).unwrap();
                say(session, &format!("steered: {}", state.steering.remove(0)));
            }
            Step::Hang => hang(),
            Step::End(result) => self.end("result", &result),
            Step::Fail(error) => self.end("error", &error),
            Step::Exit { code, stderr } => {
                eprintln!("{stderr}");
                std::process::exit(code);
            }
        }
    }

    fn shell_call(&mut self, lines: &str) {
        static COMMANDS: AtomicU32 = AtomicU32::new(0);
        let id = format!("shell-{}", COMMANDS.fetch_add(1, Ordering::Relaxed));
        let call = json!({
            "sessionUpdate": "tool_call", "toolCallId": id, "title": "Shell", "kind": "execute",
            "status": "in_progress", "rawInput": { "command": lines },
        });
        wire::update(self.session, call);
        let session = self.session;
        self.shell(lines, |has_succeeded| {
            let status = if has_succeeded { "completed" } else { "failed" };
            wire::update(
                session,
                json!({ "sessionUpdate": "tool_call_update", "toolCallId": id, "status": status }),
            );
        });
    }

    fn shell(&mut self, lines: &str, report: impl FnOnce(bool)) {
        let output = Command::new("sh").args(["-ec", lines]).output().unwrap();
        report(output.status.success());
        if !output.status.success() {
            let message = format!("{}: {}", output.status, String::from_utf8_lossy(&output.stderr));
            self.end("error", &json!({ "code": -32603, "message": message }));
        }
    }

    fn end(&mut self, field: &str, value: &Value) {
        if !std::mem::replace(&mut self.ended, true) {
            let mut state = self.agent.state.lock().unwrap();
            state.busy = false;
            wire::send(json!({ "id": state.prompts.last(), field: value }));
        }
    }

    fn request(&self, method: &str, params: &Value) -> Receiver<Value> {
        let (sender, answer) = mpsc::channel();
        let mut state = self.agent.state.lock().unwrap();
        let id = state.requests;
        state.requests += 1;
        state.awaited.insert(id, sender);
        wire::send(json!({ "id": id, "method": method, "params": params }));
        answer
    }

    /// Option ids are positions, so that a client cannot get by with sending a kind.
    fn request_permission(&mut self, mut call: Value, offers: &[String]) -> Receiver<Value> {
        self.calls += 1;
        call["toolCallId"] = format!("call-{}", self.calls).into();
        let option = |(id, kind): (usize, _)| json!({ "optionId": id.to_string(), "name": kind, "kind": kind });
        let options: Value = offers.iter().enumerate().map(option).collect();
        let params = json!({ "sessionId": self.session, "toolCall": call, "options": options });
        self.request("session/request_permission", &params)
    }

    fn ask(&mut self, call: Value, offers: &[String]) {
        let diffs = call["content"].as_array().cloned().unwrap_or_default();
        let kind = if self.agent.state.lock().unwrap().mode == "auto" {
            "allow_unasked".to_owned()
        } else {
            let answer = self.request_permission(call, offers).recv().unwrap();
            let chosen = match acp::RequestPermissionResponse::deserialize(&answer["result"])
                .map(|it| it.outcome)
            {
                Ok(acp::RequestPermissionOutcome::Cancelled) => Some("cancelled".to_owned()),
                Ok(acp::RequestPermissionOutcome::Selected(selected)) => {
                    selected.option_id.0.parse().ok().and_then(|id: usize| offers.get(id).cloned())
                }
                _ => None,
            };
            chosen.unwrap_or_else(|| {
                self.agent.violation(&format!("no offered outcome: {answer}")).to_string()
            })
        };
        let allowed = kind.starts_with("allow");
        for diff in diffs.iter().filter(|_| allowed) {
            std::fs::write(diff["path"].as_str().unwrap(), diff["newText"].as_str().unwrap())
                .unwrap();
        }
        let (id, status) =
            (format!("call-{}", self.calls), if allowed { "completed" } else { "failed" });
        wire::update(
            self.session,
            json!({ "sessionUpdate": "tool_call_update", "toolCallId": id, "status": status }),
        );
        say(self.session, &format!("<{kind}>"));
        if self.agent.state.lock().unwrap().cancelled {
            self.take(Step::end("cancelled"));
        }
    }
}
