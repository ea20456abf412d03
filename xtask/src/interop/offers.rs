//! What only some agents offer: questions and forks.

use drover_testkit::model::{AFTER_TOOL, Reply};
use serde_json::json;

use super::Scenario;
use super::chats::{self, DM, USER};
use super::lab::Lab;
use super::scenarios::say;

const FORK: Scenario<Lab> =
    Scenario { name: "a fork keeps the conversation, and goes its own way", run: fork };
const QUESTION: &str = "a question, answered from a chat";

pub fn of(agent: &str) -> Vec<Scenario<Lab>> {
    match agent {
        "claude" => {
            vec![FORK, Scenario { name: QUESTION, run: |lab| question(lab, "AskUserQuestion") }]
        }
        "qwen" => vec![Scenario { name: QUESTION, run: |lab| question(lab, "ask_user_question") }],
        "codex" | "opencode" => vec![FORK],
        _ => Vec::new(),
    }
}

fn question(lab: &Lab, tool: &str) {
    let (chat, _gateway) = chats::open(lab, "questions", &json!({}));
    let options = ["Red", "Green"].map(|it| json!({ "label": it, "description": "A colour" }));
    let asked = json!({ "question": "Which colour?", "header": "Colour", "multiSelect": false, "options": options });
    let ask = || {
        let call =
            Reply::Tool { name: tool.to_owned(), arguments: json!({ "questions": [asked] }) };
        chat.ask(USER, &DM, &lab.model.cue(call), "Your next message answers this")
    };
    let times = |word| lab.model.last_request().matches(word).count();
    chat.press(USER, &ask(), "Green");
    chat.expect(&DM, AFTER_TOOL);
    assert!(times("Green") > times("\"Red"), "{}", lab.model.last_request());
    ask();
    chat.ask(USER, &DM, "teal, please", AFTER_TOOL);
    assert!(times("teal, please") > 0, "{}", lab.model.last_request());
}

fn fork(lab: &Lab) {
    let (chat, _gateway) = chats::open(lab, "forks", &json!({}));
    let tell = |words| chat.ask(USER, &DM, &lab.model.cue(say(words)), words);
    tell("The word is quince.");
    chat.ask(USER, &DM, "/fork", "Forked");
    tell("The other word is medlar.");
    assert!(lab.model.last_request().contains("quince"), "the fork lost the conversation");
    chat.ask(USER, &DM, "/unfocus", "no longer bound");
    tell("Back again.");
    let request = lab.model.last_request();
    assert!(request.contains("quince") && !request.contains("medlar"), "{request}");
}
