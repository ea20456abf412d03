use std::io::Write;

use drover_testkit::agent::{Profile, Step, script};
use drover_testkit::http_post;
use serde_json::{Value, json};

use super::hooks;
use super::plugins::EXAMPLE;
use crate::gateway::holds;
use crate::rig::Rig;

const KEY: &str = "agent:scripted:one";

fn bridged() -> Rig {
    let rig = Rig::with(Profile { http_mcp: true, ..Profile::default() });
    rig.configure(
        json!({ "acp": { "pluginToolsMcpBridge": true, "openClawToolsMcpBridge": true }}),
    );
    rig
}

/// As the agent of the session that was opened with these `servers` would.
fn request(server: &Value, authorization: &Value, method: &str, params: &Value) -> (u16, String) {
    let headers = format!(
        "Authorization: {}\r\nAccept: application/json, text/event-stream",
        authorization.as_str().unwrap()
    );
    http_post(
        server["url"].as_str().unwrap(),
        &headers,
        &json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }),
    )
    .unwrap()
}

pub fn call(server: &Value, name: &str, arguments: &Value) -> String {
    request(
        server,
        &server["headers"][0]["value"],
        "tools/call",
        &json!({ "name": name, "arguments": arguments }),
    )
    .1
}

fn servers(rig: &Rig, session: usize) -> [Value; 2] {
    serde_json::from_value(rig.journal.params_of("session/new")[session]["mcpServers"].clone())
        .unwrap()
}

#[test]
fn a_question_outlasts_its_call_and_its_answer_resumes_the_session() {
    let rig = bridged();
    let gateway = rig.serve();
    let (mut link, (gate, open)) = (gateway.link(), rig.gate());
    let run = link.chat(KEY, &script(&[Step::say("held"), gate]));
    link.await_text(&run, "held");
    let questions = json!({ "questions": [{ "question": "Which one?" }] });
    let id = std::thread::scope(|scope| {
        for server in servers(&rig, 0) {
            let questions = &questions;
            scope.spawn(move || call(&server, "ask_user", questions));
        }
        let id = link.event("question.requested")["id"].take();
        open();
        id
    });
    link.reply(&run);
    link.call(
        "question.resolve",
        json!({ "id": id, "answers": { "answers": { "q1": ["Left"] } } }),
    );
    holds(link.event_where("chat", |it| it["state"] == "final"), &["Which one?", "Answer: Left"]);
}

#[test]
fn it_is_off_unless_asked_for_and_an_agent_that_cannot_use_it_still_runs() {
    let rig = Rig::new();
    rig.say("hi", &[]).ok();
    rig.configure(json!({ "acp": { "openClawToolsMcpBridge": true } }));
    rig.say("hi", &["--new"]).ok().told("gets none of Drover's tools");
    assert!(rig.journal.params_of("session/new").iter().all(|it| it["mcpServers"] == json!([])));
}

#[test]
#[ignore = "needs python3; run cargo xtask ci"]
fn a_call_needs_the_sessions_secret_and_a_running_turn_and_passes_the_hooks() {
    let rig = bridged();
    rig.configure(json!({ "plugins": { "load": { "paths": [EXAMPLE] } } }));
    hooks(
        &rig,
        "wall",
        &[(
            "before_tool_call",
            r#"if grep -q '"toolName":"sessions_list"'; then echo '{"block":true,"blockReason":"private"}'; fi"#,
        )],
    );
    let gateway = rig.serve();
    let mut link = gateway.link();
    let run = link.chat(KEY, &script(&[Step::say("held"), Step::AwaitCancel]));
    link.await_text(&run, "held");
    link.ask("agent:scripted:two", "hi");
    let ([plugins, tools], [_, idle]) = (servers(&rig, 0), servers(&rig, 1));
    assert_eq!([&plugins["name"], &tools["name"]], ["openclaw-plugin-tools", "openclaw-tools"]);
    let (_, listed) = request(&tools, &tools["headers"][0]["value"], "tools/list", &json!({}));
    assert!(
        listed.contains("sessions_spawn")
            && !listed.contains("\"exec\"")
            && !listed.contains("guard__"),
        "{listed}"
    );
    for secret in [&idle["headers"][0]["value"], &json!("")] {
        assert_eq!(request(&tools, secret, "tools/list", &json!({})).0, 401);
    }
    holds(call(&plugins, "guard__patterns", &json!({})), &["git push"]);
    holds(call(&tools, "session_status", &json!({})), &[KEY]);
    holds(
        call(&tools, "sessions_list", &json!({})),
        &["Blocked by the plugin wall: private", "\"isError\":true"],
    );
    holds(call(&tools, "exec", &json!({ "command": "true" })), &["no such tool"]);
    holds(call(&idle, "session_status", &json!({})), &["No turn is running"]);
    link.ask(KEY, "/stop");
}

#[test]
fn one_coding_agent_delegates_to_another_and_is_woken_in_plain_words() {
    let rig = bridged();
    let (gateway, (gate, open)) = (rig.serve(), rig.gate());
    let mut link = gateway.link();
    let run = link.chat(KEY, &script(&[Step::say("held"), gate]));
    link.await_text(&run, "held");
    let [_, tools] = servers(&rig, 0);
    holds(
        call(
            &tools,
            "sessions_spawn",
            &json!({ "runtime": "acp", "agentId": "scripted", "task": "count the files" }),
        ),
        &["accepted"],
    );
    holds(call(&tools, "sessions_yield", &json!({})), &["yielded"]);
    let task = link.event_where("task", |it| it["task"]["status"] == "succeeded");
    open();
    assert_eq!(link.ending(&run)["stopReason"], "yielded");
    let woken = link.reply(&format!("task-{}-ended", task["task"]["taskId"].as_str().unwrap()));
    assert!(
        woken.starts_with("echo: The task \"count the files\"")
            && woken.contains("> echo: count the files")
            && !woken.contains("<<"),
        "{woken}"
    );
}

#[test]
fn a_call_that_its_agent_has_given_up_is_asked_about_until_the_turn_is_stopped() {
    let rig = bridged();
    hooks(&rig, "ask", &[("before_tool_call", r#"echo '{"requireApproval":{"title":"Sure?"}}'"#)]);
    let gateway = rig.serve();
    let mut link = gateway.reviewer();
    let run = link.chat(KEY, &script(&[Step::say("held"), Step::AwaitCancel]));
    link.await_text(&run, "held");
    let [_, tools] = servers(&rig, 0);
    let (address, path) =
        tools["url"].as_str().unwrap().trim_start_matches("http://").split_once('/').unwrap();
    let body =
        r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"session_status"}}"#;
    let head = format!(
        "Host: {address}\r\nAuthorization: {}\r\nAccept: application/json, text/event-stream\r\n\
         Content-Type: application/json\r\nContent-Length: {}",
        tools["headers"][0]["value"].as_str().unwrap(),
        body.len()
    );
    let mut stream = std::net::TcpStream::connect(address).unwrap();
    write!(stream, "POST /{path} HTTP/1.1\r\n{head}\r\n\r\n{body}").unwrap();
    let asked = link.event("plugin.approval.requested");
    drop(stream);
    assert_eq!(rig.open_approval(), asked["id"]);
    link.ask(KEY, "/stop");
    assert_eq!(link.event("plugin.approval.resolved")["id"], asked["id"]);
}
