use drover_testkit::chat::Place;
use drover_testkit::is_alive;
use drover_testkit::model::Move;
use serde_json::{Value, json};

use super::{DM, MEMBER, OWNER, chat, heard, installed, plugged, servers};
use crate::gateway::holds;
use crate::native::MAIN;

pub fn line<'a>(text: &'a str, name: &str) -> &'a str {
    text.lines()
        .find_map(|it| it.strip_prefix(name))
        .unwrap_or_else(|| panic!("no {name} in {text}"))
}

#[test]
fn a_chat_is_bound_tuned_steered_stopped_and_detached() {
    let bench = plugged();
    let chat = chat(&bench);
    let _gateway = bench.serve().connected();
    let ask = |text: &str, words: &str| chat.ask(OWNER, &DM, text, words).text;
    ask("/codex model gpt-5.4", "No Codex thread is bound");
    chat.ask(MEMBER, &Place::direct(MEMBER), "/codex threads", "/codex threads needs the owner");
    ask("/Codex bind —model gpt-5.5", "a new Codex thread (openai/gpt-5.5");
    ask("the word is quince", "echo: the word is quince");

    ask("/codex model gpt-5.4", "Model: openai/gpt-5.4");
    ask("/codex model lab/one", "runs on openclaw, not on codex");
    ask("/codex permissions yolo", "Permissions: approve-all");
    ask("/codex fast maybe", "Usage: /codex fast [on|off]");
    ask(&bench.model.script([Move::Recall]), "quince");
    assert_eq!(bench.model.last().body["model"], "gpt-5.4");
    ask("/codex model gpt-5.5", "Model: openai/gpt-5.5");
    for (state, tier) in [("on", json!("priority")), ("off", Value::Null)] {
        ask(&format!("/codex fast {state}"), &format!("Fast mode: {state}"));
        ask("again", "echo: again");
        assert_eq!(bench.model.last().body["service_tier"], tier);
    }

    let linger = || {
        let script = bench.model.script([Move::Linger("busy".into())]);
        chat.say(OWNER, &DM, &script);
        bench.model.await_hearing(&script);
    };
    linger();
    chat.say(OWNER, &DM, "/codex steer go left");
    bench.model.await_hearing("go left");
    chat.expect(&DM, "echo: go left");
    linger();
    ask("/codex stop", "Cancelled the turn");

    let status = ask("/codex status", "Thread: ");
    holds(&status, &["Agent: codex", "Fast mode: off", "Permissions: approve-all"]);
    let thread = line(&status, "Thread: ");
    ask("/codex detach", &format!("/codex resume {thread}"));
    assert!(!servers(&bench).into_iter().any(is_alive));
    ask("who is there", "echo: who is there");
    assert_eq!(bench.model.last().body["model"], "one");
    let sessions = bench.sessions();
    let key = sessions
        .iter()
        .filter_map(|it| it["key"].as_str())
        .find(|it| it.contains(":runtime:"))
        .unwrap();
    let answer = ask(&format!("/codex resume {thread}"), "), as ");
    let name = answer.split("), as ").nth(1).unwrap().split('.').next().unwrap();
    assert_eq!(bench.key_of(name), key);
}

#[test]
fn a_thread_that_no_session_has_is_listed_and_resumed_in_its_folder() {
    let bench = plugged();
    let folder = bench.write("other/file", "").parent().unwrap().display().to_string();
    let gateway = bench.serve();
    let mut link = gateway.link();
    holds(link.ask(MAIN, "/codex threads"), &["Codex has no thread"]);
    link.ask(MAIN, &format!("/codex bind --cwd {folder} --model gpt-5.4"));
    link.ask(MAIN, "the word is quince");
    link.ask(MAIN, "/acp close");

    let listed = link.ask(MAIN, "/codex threads");
    holds(&listed, &["the word is quince", &folder]);
    let thread = line(&listed, "- ");
    for (typed, words) in [
        ("", "id is missing"),
        ("nonsense", "There is no thread"),
        (&uuid::Uuid::nil().to_string(), "Codex has no thread"),
    ] {
        holds(link.rebuff(MAIN, &format!("/codex resume {typed}")), &[words]);
    }
    let start: String = thread.chars().take(13).collect();
    holds(
        link.ask(MAIN, &format!("/codex resume `{start}`")),
        &[thread, "openai/gpt-5.4", &folder],
    );
    holds(link.ask(MAIN, &bench.model.script([Move::Recall])), &["quince"]);
    link.ask(MAIN, "/new");
    link.ask(MAIN, "hi");
    assert!(!heard(&bench, "user").contains("quince"));
}

#[test]
fn the_owners_agent_binds_by_a_tool_and_is_told_when_to_use_acp() {
    let bench = plugged();
    let chat = chat(&bench);
    let _gateway = bench.serve().connected();
    let (bind, member) = (
        || bench.model.script([Move::call("codex", json!({ "action": "bind" }))]),
        Place::direct(MEMBER),
    );
    chat.ask(MEMBER, &member, &bind(), "There is no tool");
    chat.ask(OWNER, &DM, &bind(), "Bound this chat to a new Codex thread (openai/gpt-");
    holds(
        &bench.model.last().body["tools"],
        &["use the tool codex instead, unless the user asks for ACP", "use sessions_spawn only if"],
    );

    chat.ask(OWNER, &DM, "quince", "echo: quince");
    assert!(bench.model.last().uri.ends_with("/responses"));
    // The newest models reach tools only from scripts.
    chat.ask(OWNER, &DM, "/codex model gpt-5.5", "Model: ");
    let list = bench.model.script([Move::call("drover/codex", json!({ "action": "threads" }))]);
    chat.ask(OWNER, &DM, &list, "/codex resume");
    chat.ask(MEMBER, &member, "hi", "echo: hi");
    assert_eq!(bench.model.last().body["model"], "one");
}

#[test]
fn with_the_plugin_off_the_commands_say_so_and_nothing_is_started() {
    let bench = installed();
    assert!(!bench.tools().contains(&"codex".to_owned()));
    assert!(!bench.tell("/help", &[]).ok().stdout.contains("/codex"));
    bench
        .tell("/codex bind", &[])
        .exited(1)
        .told("set plugins.entries.codex.enabled to true")
        .told("/acp spawn codex");
    assert_eq!(bench.tell("/codexes", &[]).ok().stdout.trim(), "echo: /codexes");

    bench.drover(&["plugins", "enable", "@openclaw/codex"]).ok();
    holds(bench.tell("/help", &[]).ok().stdout, &["/codex help"]);
    bench
        .tell("/codex bnid", &[])
        .exited(1)
        .told("There is no such /codex command")
        .told("/codex detach");
    assert!(servers(&bench).is_empty());
}
