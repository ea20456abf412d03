//! Permission requests and questions, answered by other clients.

use drover_testkit::agent::{Step, script};
use drover_testkit::{GatewayClient, Watched};
use serde_json::{Value, json};

use super::{KEY, guest, holds, token};
use crate::rig::Rig;

fn decide(request: &Value, decision: &str) -> Value {
    json!({ "id": request["id"], "decision": decision })
}

#[test]
fn the_first_answer_settles_a_request_and_is_recorded_with_its_author() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let mut reviewer =
        GatewayClient::connect(&gateway.url, &token(&rig, "lead", "approvals"), &["approvals"]);
    let (mut late, mut guest) = (gateway.reviewer(), guest(&rig, &gateway));
    let run = rig.start(&[Step::write("note.txt")], &[]);
    let request = reviewer.event("plugin.approval.requested");
    assert_eq!(request["request"]["title"], "Write note.txt");

    let allow = decide(&request, "allow-once");
    assert_eq!(guest.refusal("plugin.approval.resolve", allow.clone())["code"], "FORBIDDEN");
    assert_eq!(reviewer.call("plugin.approval.list", json!({})), json!([request]));
    assert_eq!(reviewer.call("plugin.approval.resolve", allow), json!({ "ok": true }));
    let second = late.refusal("plugin.approval.resolve", decide(&request, "deny"));
    assert_eq!(second["details"]["reason"], "APPROVAL_ALREADY_RESOLVED");
    holds(late.event("plugin.approval.resolved"), &["allow-once", "lead (test)"]);

    assert_eq!(
        (run.finish().ok().stdout, rig.read("repo/note.txt")),
        ("<allow_once>\n".into(), "new\n".into())
    );
    holds(json!(rig.transcript()), &["lead (test)"]);
    assert!(!guest.backlog.iter().any(|frame| frame["event"] == "plugin.approval.requested"));
}

#[test]
fn the_approvals_command_lists_allows_and_denies() {
    let rig = Rig::new();
    let _gateway = rig.serve();
    let watch = Watched::piped(rig.command(&["approvals", "watch"]));
    watch.expect_err("Waiting for requests");
    let run = rig.start(&[Step::write("one.txt"), Step::write("two.txt")], &[]);
    for (file, verb) in [("one.txt", "allow"), ("two.txt", "deny")] {
        watch.expect_out(file);
        let listed = rig.drover(&["approvals", "list"]).ok().stdout;
        holds(&listed, &[file]);
        rig.drover(&["approvals", verb, listed.get("plugin:".len()..15).unwrap()]).ok();
    }
    assert_eq!(run.finish().ok().stdout, "<allow_once>\n\n<reject_once>\n");
    assert_eq!(rig.drover(&["approvals", "list", "--json"]).ok().json(), json!([]));
    rig.drover(&["approvals", "allow", "nope"]).exited(1).told("drover approvals list");
}

#[test]
fn another_clients_answer_ends_the_question_at_the_terminal() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let mut reviewer = gateway.reviewer();
    let terminal = Watched::at_terminal(rig.turn(&script(&[Step::write("note.txt")]), &[]));
    terminal.expect_err("Allow?");
    let request = reviewer.event("plugin.approval.requested");
    reviewer.call("plugin.approval.resolve", decide(&request, "deny"));
    holds(terminal.finish().ok().stdout, &["owner (test)", "<reject_once>"]);
}

#[test]
fn allow_once_is_never_widened() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let mut reviewer = gateway.reviewer();
    let lasting =
        Step::Ask { call: json!({ "title": "Run" }), offers: vec!["allow_always".into()] };
    let run = reviewer.chat(KEY, &script(&[Step::write("a"), Step::write("a"), lasting]));
    for _ in 0..3 {
        let request = reviewer.event("plugin.approval.requested");
        reviewer.call("plugin.approval.resolve", decide(&request, "allow-once"));
    }
    assert_eq!(reviewer.reply(&run), "<allow_once>\n\n<allow_once>\n\n<cancelled>");
}

#[test]
fn a_request_is_settled_when_its_turn_is_stopped() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let mut reviewer = gateway.reviewer();
    for command in ["/stop", "/acp close"] {
        reviewer.chat(KEY, &script(&[Step::write("note.txt")]));
        let request = reviewer.event("plugin.approval.requested");
        reviewer.ask(KEY, command);
        let settled = reviewer.call("plugin.approval.waitDecision", json!({ "id": request["id"] }));
        assert_eq!(
            (&settled["decision"], &settled["terminalReason"]),
            (&Value::Null, &json!("run-aborted"))
        );
        reviewer.refusal("plugin.approval.resolve", decide(&request, "allow-once"));
    }
}

#[test]
fn a_clients_own_request_needs_a_reviewer_and_silence_denies_it() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let mut link = gateway.link();
    let mut params = json!({ "title": "Deploy", "description": "To staging", "twoPhase": true, "allowedDecisions": ["allow-once"] });
    let alone = link.call("plugin.approval.request", params.clone());
    assert_eq!((&alone["decision"], &alone["terminalReason"]), (&Value::Null, &json!("no-route")));

    let mut reviewer = gateway.reviewer();
    let id = link.send("plugin.approval.request", params.clone());
    let accepted = link.payload(&id);
    holds(
        reviewer.refusal("plugin.approval.resolve", decide(&accepted, "allow-always")),
        &["takes only"],
    );
    reviewer.call("plugin.approval.resolve", decide(&accepted, "allow-once"));
    assert_eq!(link.payload(&id)["decision"], "allow-once");

    (params["timeoutMs"], params["twoPhase"]) = (json!(1), json!(false));
    let ignored = link.call("plugin.approval.request", params.clone());
    assert_eq!(
        (&ignored["decision"], &ignored["terminalReason"]),
        (&Value::Null, &json!("timeout"))
    );
    params["title"] = "x".repeat(81).into();
    holds(link.refusal("plugin.approval.request", params), &["title", "80"]);
}

#[test]
fn a_question_is_answered_once_or_expires() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let (mut asker, mut other) = (gateway.link(), gateway.link());
    let mut params = json!({ "questions": [{ "questionId": "q", "header": "Pick", "question": "Which?", "options": [{ "label": "A" }] }] });
    let id = asker.call("question.request", params.clone())["id"].take();
    let row = other.event("question.requested");
    assert_eq!(other.call("question.list", json!({})), json!({ "questions": [row] }));

    let answer =
        |question: &str| json!({ "id": id, "answers": { "answers": { question: ["A"] } } });
    holds(other.refusal("question.resolve", answer("other")), &["Answer each"]);
    let resolved = other.call("question.resolve", answer("q"));
    assert_eq!(
        (&resolved["status"], &resolved["answers"]),
        (&json!("answered"), &answer("q")["answers"])
    );
    assert_eq!(asker.call("question.waitAnswer", json!({ "id": id })), resolved);
    holds(asker.refusal("question.resolve", answer("q")), &["already resolved"]);

    params["timeoutMs"] = json!(1);
    let id = asker.call("question.request", params)["id"].take();
    assert_eq!(asker.call("question.waitAnswer", json!({ "id": id }))["status"], "expired");
}
