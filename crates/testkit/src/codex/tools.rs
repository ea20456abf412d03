//! Its own tools, and the client's.

use std::path::Path;
use std::process::Stdio;
use std::sync::Mutex;

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};

use super::turn::CodexTurn;
use super::{Antic, ask, hooks, text};

/// They outlast an interrupt.
static COMMANDS: Mutex<Vec<Pid>> = Mutex::new(Vec::new());

pub fn end_commands() {
    for group in COMMANDS.lock().unwrap().drain(..) {
        let _ = kill_process_group(group, Signal::KILL);
    }
}

impl CodexTurn {
    fn has_shell(&self) -> bool {
        self.thread.setup["config"]["features.shell_tool"] != false
    }

    pub fn own_tools(&self) -> Vec<Value> {
        Vec::from_iter(
            self.has_shell().then(|| json!({ "type": "function", "name": "exec_command" })),
        )
    }

    /// What the model is told of it.
    pub async fn call(&self, call: &Value) -> Value {
        let (name, id) = (text(&call["name"]), &call["call_id"]);
        let arguments: Value = text(&call["arguments"]).parse().unwrap();
        let mut input = match call["namespace"].as_str() {
            None if name == "exec_command" && self.has_shell() => {
                json!({ "tool_name": "Bash", "tool_input": { "command": arguments["cmd"] } })
            }
            space => {
                json!({ "tool_name": format!("{}{name}", space.unwrap_or_default()), "tool_input": arguments })
            }
        };
        input["tool_use_id"] = id.clone();
        if let Some(why) = hooks::run(self, "PreToolUse", input.clone()).await {
            return format!("Command blocked by PreToolUse hook: {why}.").into();
        }
        let output = match (call["namespace"].as_str(), name) {
            (Some(space), _) => self.dynamic(id, space, name, &arguments).await,
            (_, "exec_command") if self.has_shell() => self.exec(id, &arguments).await.into(),
            (_, "request_permissions") => {
                let params = json!({ "itemId": id, "reason": arguments["reason"], "permissions": arguments["permissions"] });
                ask("item/permissions/requestApproval", self.scoped(params))
                    .await
                    .to_string()
                    .into()
            }
            (_, "request_user_input") => {
                let params = json!({ "itemId": id, "questions": arguments["questions"] });
                ask("item/tool/requestUserInput", self.scoped(params)).await.to_string().into()
            }
            _ => self.antic(name).into(),
        };
        input["tool_response"] = output.clone();
        hooks::run(self, "PostToolUse", input).await;
        output
    }

    fn antic(&self, name: &str) -> String {
        match name {
            Antic::CRASH => {
                eprintln!("thread 'main' panicked");
                std::process::exit(101);
            }
            Antic::FREEZE => loop {
                std::thread::park();
            },
            Antic::GARBLE => self.tell("item/agentMessage/delta", json!({})),
            Antic::LOSE_HOOK => {
                hooks::tell(self, "PreToolUse", "failed", "No such file or directory");
            }
            _ => {}
        }
        format!("unsupported call: {name}")
    }

    async fn dynamic(&self, id: &Value, space: &str, name: &str, arguments: &Value) -> Value {
        let has_it = |it: &Value| {
            it["name"] == space
                && it["tools"].as_array().unwrap().iter().any(|it| it["name"] == name)
        };
        if !self.thread.record().dynamic_tools.iter().any(has_it) {
            return format!("unsupported call: {space}{name}").into();
        }
        let params =
            json!({ "callId": id, "namespace": space, "tool": name, "arguments": arguments });
        let answer = ask("item/tool/call", self.scoped(params)).await;
        let part = |it: &Value| match text(&it["type"]) {
            "inputText" => json!({ "type": "input_text", "text": text(&it["text"]) }),
            "inputImage" => json!({ "type": "input_image", "image_url": text(&it["imageUrl"]) }),
            other => panic!("a result of the type {other}"),
        };
        self.tell("item/completed", json!({ "item": { "type": "dynamicToolCall", "id": id } }));
        match answer["contentItems"].as_array().filter(|_| answer["success"].is_boolean()) {
            Some(parts) => parts.iter().map(part).collect(),
            None => "dynamic tool request failed".into(),
        }
    }

    async fn is_approved(&self, kind: &str, params: Value) -> bool {
        if self.thread.setup["approvalPolicy"] == "never" {
            return false;
        }
        match text(
            &ask(&format!("item/{kind}/requestApproval"), self.scoped(params)).await["decision"],
        ) {
            "accept" => true,
            "decline" => false,
            other => panic!("the decision {other}"),
        }
    }

    /// A here-document for `apply_patch` is a change of files, of which it knows the adding of one.
    async fn exec(&self, id: &Value, arguments: &Value) -> String {
        let (line, setup) = (text(&arguments["cmd"]), &self.thread.setup);
        if self.params["environments"] == json!([]) {
            return "No usable execution environment is available.".to_owned();
        }
        let (cwd, always_asks) =
            (Path::new(text(&setup["cwd"])), setup["approvalPolicy"] == "untrusted");
        let tell = |method, item: &Value| self.tell(method, json!({ "item": item }));
        let mut item;
        let output = if let Some((_, rest)) = line.split_once("*** Add File: ") {
            let path = cwd.join(rest.lines().next().unwrap());
            let new: String =
                rest.split_inclusive('\n').filter_map(|it| it.strip_prefix('+')).collect();
            item = json!({ "type": "fileChange", "id": id, "changes": [{ "path": path, "kind": { "type": "add" }, "diff": new }] });
            tell("item/started", &item);
            let is_free = !always_asks && self.params["sandboxPolicy"]["type"] != "readOnly";
            (is_free || self.is_approved("fileChange", json!({ "itemId": id })).await).then(|| {
                std::fs::write(path, new).unwrap();
                "Success.".to_owned()
            })
        } else {
            let command = format!("/bin/bash -lc '{}'", line.replace('\'', r"'\''"));
            item = json!({ "type": "commandExecution", "id": id, "command": command });
            tell("item/started", &item);
            let is_free = !always_asks && arguments["sandbox_permissions"] != "require_escalated"
                || super::folder::is_allowed_by_rule(setup, line);
            let request = json!({ "itemId": id, "kind": "command", "command": command, "cwd": cwd, "reason": arguments["justification"] });
            if is_free || self.is_approved("commandExecution", request).await {
                Some(run(line, cwd).await)
            } else {
                None
            }
        };
        item["status"] = if output.is_some() { "completed" } else { "declined" }.into();
        item["aggregatedOutput"] = json!(output);
        tell("item/completed", &item);
        output.unwrap_or("rejected by user".to_owned())
    }
}

async fn run(line: &str, cwd: &Path) -> String {
    let mut command = tokio::process::Command::new("/bin/sh");
    command.args(["-c", line]).current_dir(cwd).process_group(0);
    let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
    COMMANDS.lock().unwrap().push(Pid::from_raw(child.id().unwrap().cast_signed()).unwrap());
    let output = child.wait_with_output().await.unwrap();
    COMMANDS.lock().unwrap().pop();
    format!("Output:\n{}", String::from_utf8_lossy(&output.stdout))
}
