//! Chat commands.

use drover_testkit::agent::{Controls, Profile, Step, script};
use drover_testkit::{GatewayClient, is_alive};
use rustix::process::Signal;
use serde_json::json;

use super::{KEY, guest, hold, holds, report, token};
use crate::rig::Rig;

const CHAT: &str = "agent:main:main";

fn rig() -> Rig {
    Rig::with(Profile { controls: Controls::ConfigOptions, can_steer: true, ..Profile::default() })
}

/// Returns the new session's key.
fn spawn(link: &mut GatewayClient, flags: &str) -> String {
    let reply = link.ask(CHAT, &format!("/acp spawn scripted {flags}"));
    reply.split(' ').find(|word| word.starts_with("agent:scripted:acp:")).expect(&reply).to_owned()
}

#[test]
fn a_bound_conversation_talks_to_its_session_until_that_is_closed() {
    let rig = rig();
    let gateway = rig.serve();
    let mut link = gateway.link();
    let key = spawn(&mut link, &format!("--bind here --cwd {}", rig.path("repo").display()));
    assert_eq!(link.ask(CHAT, "one"), "echo: one");
    holds(link.ask(CHAT, "/acp status"), &[&key, "State: idle"]);
    assert_eq!(report(&mut link, CHAT)["cwd"], json!(rig.path("repo")));
    gateway.end(Signal::TERM).ok();

    let gateway = rig.serve();
    let mut link = gateway.link();
    assert_eq!(link.ask(CHAT, &script(&[Step::Recall])), "one");
    assert_eq!(
        link.call("chat.history", json!({ "sessionKey": CHAT }))["messages"][0]["content"],
        "one"
    );
    holds(link.ask(CHAT, "/acp close"), &["Closed scripted in repo"]);
    assert!(!rig.journal.pids().into_iter().any(is_alive));
    gateway.end(Signal::TERM).ok();

    let gateway = rig.serve();
    let mut link = gateway.link();
    holds(link.ask(CHAT, "/unfocus"), &["not bound"]);
    holds(link.rebuff(&key, "hi"), &["Unable to resolve session target"]);
}

#[test]
fn a_command_never_reaches_the_agent_and_any_other_word_does() {
    let rig = rig();
    let gateway = rig.serve();
    let mut link = gateway.link();
    let prompts = ["/review this", "/acpx", "what is /acp?", "/statusline"];
    for prompt in prompts {
        assert_eq!(link.ask(KEY, prompt), format!("echo: {prompt}"));
    }
    for (command, words) in [
        ("/help", "/acp help"),
        ("/acp", "/acp steer"),
        ("/ACP Help", "/acp close"),
        ("/acp sessions", KEY),
        ("/acp status", "Agent's session id"),
        ("/acp doctor", "✓ scripted"),
        ("/acp install", "built into Drover"),
        ("/stop", "Nothing is running"),
        ("/queue", "steer, debounce 500 ms, cap 100, drop new"),
    ] {
        holds(link.ask(KEY, command), &[words]);
    }
    holds(link.rebuff(KEY, "/acp spwan"), &["no such /acp command"]);
    assert_eq!(rig.prompts(), prompts);
}

#[test]
fn commands_work_from_the_command_line_with_or_without_a_gateway() {
    let rig = rig();
    holds(rig.say("/acp model large", &[]).ok().stdout, &["Set model to large"]);
    let _gateway = rig.serve();
    assert_eq!(rig.report(&[])["model"], "large");
    rig.say("/acp model huge", &[]).exited(1).told("small, large");
    let spawned = rig.say("/acp spawn scripted --bind here", &["--run-id", "once"]).ok().stdout;
    assert_eq!(rig.say("/acp spawn scripted", &["--run-id", "once"]).ok().stdout, spawned);
    assert_eq!((&rig.report(&[])["model"], rig.sessions().len()), (&json!("small"), 2));
}

#[test]
fn options_outlive_the_agents_process_until_they_are_reset() {
    let rig = rig();
    let (gateway, elsewhere) = (rig.serve(), rig.path("else where"));
    std::fs::create_dir(&elsewhere).unwrap();
    let mut link = gateway.link();
    let first = report(&mut link, KEY)["cwd"].take();
    link.ask(KEY, "/acp cwd ~");
    let cwd = format!("cwd \"{}\"", elsewhere.display());
    for option in [
        "model large",
        "set-mode plan",
        "set thinking high",
        "timeout 77",
        "permissions strict",
        &cwd,
    ] {
        holds(link.ask(KEY, &format!("/acp {option}")), &["Set "]);
    }
    holds(link.rebuff(KEY, "/acp set-mode turbo"), &["turbo", "plan"]);
    gateway.end(Signal::TERM).ok();

    let gateway = rig.serve();
    let mut link = gateway.link();
    let now = report(&mut link, KEY);
    assert_eq!(
        json!([now["model"], now["mode"], now["effort"], now["cwd"]]),
        json!(["large", "plan", "high", elsewhere])
    );
    holds(link.ask(KEY, "/acp status"), &["Timeout: 77 s", "Permissions: strict"]);
    link.ask(KEY, "/acp reset-options");
    let now = report(&mut link, KEY);
    assert_eq!(
        json!([now["model"], now["mode"], now["effort"], now["cwd"]]),
        json!(["small", "default", "medium", first])
    );
    holds(link.ask(KEY, "/acp status"), &["Timeout: none", "Permissions: approve-reads"]);
}

#[test]
fn options_are_reset_even_if_the_first_folder_is_gone() {
    let (rig, flags) = (rig(), ["--session-key", "moved"]);
    let first = rig.write("first/file", "").with_file_name("");
    rig.say("hi", &[&flags[..], &["--cwd", first.to_str().unwrap()]].concat()).ok();
    rig.say("/acp cwd ~", &flags).ok();
    std::fs::remove_dir_all(first).unwrap();
    holds(rig.say("/acp reset-options", &flags).ok().stdout, &["It stays in its folder"]);
    assert_eq!(rig.report(&flags)["cwd"], json!(rig.path("home")));
}

#[test]
fn focus_binds_a_session_again_for_its_owner_and_leads_out_of_no_sandbox() {
    let rig = rig();
    let gateway = rig.serve();
    let mut link = gateway.link();
    let key = spawn(&mut link, "--bind here --label login bug");
    link.ask(CHAT, "one");
    link.ask(CHAT, "/unfocus");
    holds(link.rebuff(CHAT, "/focus"), &["Usage: /focus <session>"]);
    holds(link.rebuff(CHAT, "/focus nobody"), &["Unable to resolve session target"]);
    holds(guest(&rig, &gateway).rebuff(CHAT, "/focus login bug"), &["needs the owner"]);
    holds(link.ask(CHAT, "/focus login bug"), &["“login bug”"]);
    holds(link.ask(CHAT, "/acp status"), &[&key]);
    assert_eq!(link.ask(CHAT, &script(&[Step::Recall])), "one");

    let mut deputy = GatewayClient::connect(&gateway.url, &token(&rig, "deputy", "admin"), &[]);
    holds(deputy.rebuff(CHAT, "/focus login bug"), &["Only owner can rebind this"]);
    rig.configure(json!({ "agents": { "defaults": { "sandbox": { "mode": "non-main" } } } }));
    rig.configure(json!({ "agents": { "entries": { "main": {}, "scripted": { "sandbox": { "mode": "off" } } } } }));
    holds(link.rebuff("agent:main:other", "/focus login bug"), &["is sandboxed, and"]);
}

#[test]
fn a_session_of_an_agent_that_forgets_is_called_oneshot() {
    let rig = rig();
    rig.configure(json!({ "agents": { "entries": { "scripted": { "runtime": { "acp": { "mode": "oneshot" } } } } } }));
    for (flags, mode) in [("", "oneshot"), ("--mode persistent", "persistent")] {
        let spawned = rig.say(&format!("/acp spawn scripted --label {mode} {flags}"), &[]).ok();
        holds(spawned.stdout, &[&format!("({mode}, ")]);
        let status = rig.say(&format!("/acp status {mode}"), &[]).ok();
        holds(status.stdout, &[&format!("Session mode: {mode}")]);
    }
}

#[test]
fn a_target_is_a_key_an_id_or_a_label_with_spaces() {
    let rig = rig();
    let gateway = rig.serve();
    let mut link = gateway.link();
    let (short, long) =
        (spawn(&mut link, "--label fix"), spawn(&mut link, "—label “fix the tests”"));
    let id = link.call("chat.history", json!({ "sessionKey": long }))["sessionId"].take();
    for target in [&*long, id.as_str().unwrap(), "fix the tests", "\"Fix the  Tests\""] {
        holds(link.ask(CHAT, &format!("/acp status {target}")), &[&long]);
    }
    assert_eq!(link.ask(CHAT, "/acp steer --session fix the tests now"), "echo: now");
    assert_eq!(link.ask(CHAT, "/acp steer --session fix the build"), "echo: the build");
    assert_eq!(link.ask(&short, &script(&[Step::Recall])), "the build");
    holds(link.rebuff(CHAT, "/acp spawn scripted --label FIX"), &["is taken by the session"]);
}

#[test]
fn steer_joins_the_turn_and_cancel_ends_it() {
    let rig = rig();
    let gateway = rig.serve();
    let mut link = gateway.link();
    let run = hold(&mut link, KEY, Step::AwaitSteering);
    holds(link.ask(KEY, "/acp steer go left"), &["Steered"]);
    holds(link.reply(&run), &["steered: go left"]);
    for command in ["/acp cancel", "/stop"] {
        let run = hold(&mut link, KEY, Step::AwaitCancel);
        holds(link.ask(KEY, "/status"), &["State: running"]);
        holds(link.ask(KEY, command), &["Cancelled the turn"]);
        assert_eq!(link.ending(&run)["state"], "aborted");
    }
    assert_eq!((rig.prompts().len(), rig.journal.pids().len()), (3, 1));
}

#[test]
fn steer_says_when_it_had_to_queue() {
    let rig = Rig::new();
    let (gateway, (gate, open)) = (rig.serve(), rig.gate());
    let mut link = gateway.link();
    hold(&mut link, KEY, gate);
    let answer = link.ask(KEY, "/acp steer go left");
    holds(&answer, &["queued"]);
    open();
    assert_eq!(
        link.reply(answer.rsplit(' ').next().unwrap().trim_end_matches('.')),
        "echo: go left"
    );
}

#[test]
fn new_ends_the_turn_and_forgets_the_conversation_but_keeps_the_binding() {
    let rig = rig();
    let gateway = rig.serve();
    let mut link = gateway.link();
    let key = spawn(&mut link, "--bind here");
    link.ask(CHAT, "old");
    let run = hold(&mut link, CHAT, Step::AwaitCancel);
    link.ask(CHAT, "/new");
    holds(link.ask(CHAT, "/acp status"), &[&key]);
    assert_eq!(link.ending(&run)["state"], "aborted");
    assert_eq!(link.ask(CHAT, &script(&[Step::Recall])), "");
    link.ask(CHAT, "older");
    assert_eq!(link.ask(CHAT, "/reset fresh"), "echo: fresh");
    holds(link.ask(CHAT, "/unfocus"), &["no longer bound"]);
    assert_eq!(link.ask(&key, &script(&[Step::Recall])), "fresh");
}

#[test]
fn a_oneshot_session_closes_after_its_turn() {
    let rig = rig();
    let gateway = rig.serve();
    let mut link = gateway.link();
    let key = spawn(&mut link, "--mode oneshot --bind here");
    assert_eq!(link.ask(CHAT, "hi"), "echo: hi");
    rig.await_agents_end();
    holds(link.rebuff(&key, "more"), &["Unable to resolve session target"]);
    holds(link.ask(CHAT, "/unfocus"), &["not bound"]);
}

#[test]
fn controls_need_the_owner_and_others_see_only_their_own_sessions() {
    let rig = rig();
    let gateway = rig.serve();
    let (mut owner, mut guest) = (gateway.link(), guest(&rig, &gateway));
    let key = spawn(&mut owner, "--bind here");
    for control in [
        "spawn scripted",
        "cancel",
        "steer x",
        "close",
        "status",
        "set-mode auto",
        "set a b",
        "cwd /",
        "permissions approve-all",
        "timeout 1",
        "model large",
        "reset-options",
    ] {
        holds(guest.rebuff(CHAT, &format!("/acp {control}")), &["needs the owner"]);
    }
    guest.ask(KEY, "hi");
    for open in ["sessions", "doctor", "install", "help"] {
        assert!(!guest.ask(KEY, &format!("/acp {open}")).contains(&key));
    }
    holds(owner.ask(KEY, "/acp sessions"), &[&key, KEY]);
    let mut deputy = GatewayClient::connect(&gateway.url, &token(&rig, "deputy", "admin"), &[]);
    holds(deputy.rebuff(CHAT, "/acp spawn scripted --bind here"), &["Only owner can rebind this"]);
}

#[test]
fn a_refused_spawn_names_its_cause_and_leaves_no_session() {
    let rig = rig();
    let gateway = rig.serve();
    let (mut link, config) = (gateway.link(), rig.read("home/.drover/drover.json5"));
    let mut refused = |settings, arguments: &str, words: &str| {
        rig.write_config(&config);
        rig.configure(settings);
        holds(link.rebuff(CHAT, &format!("/acp spawn {arguments}")), &[words]);
    };
    for (arguments, words) in [
        ("", "acp.defaultAgent"),
        ("nobody", "Unknown agent id"),
        ("scripted --mode forever", "Usage: /acp spawn"),
        ("scripted --cwd /no/such/folder", "Cannot work in /no/such/folder"),
        ("scripted --bind here --thread auto", "either --bind or --thread"),
        ("scripted --thread here", "--thread here requires running /acp spawn inside an active"),
        ("scripted --thread auto", "Thread bindings are unavailable for webchat"),
        ("kiro", "Harness command not found"),
    ] {
        refused(json!({}), arguments, words);
    }
    for (settings, words) in [
        (json!({ "acp": { "enabled": false } }), "ACP is disabled by policy (acp.enabled=false)"),
        (
            json!({ "acp": { "allowedAgents": ["claude"] } }),
            "ACP agent \"scripted\" is not allowed by policy",
        ),
        (json!({ "plugins": { "deny": ["acpx"] } }), "ACP runtime backend is not configured"),
        (
            json!({ "agents": { "defaults": { "sandbox": { "mode": "all" } } } }),
            "Sandboxed sessions cannot spawn ACP sessions",
        ),
    ] {
        refused(settings, "scripted", words);
    }
    assert_eq!(rig.sessions().len(), 0);
}

#[test]
fn a_binding_to_a_missing_session_is_named_and_can_be_ended() {
    let rig = rig();
    let gateway = rig.serve();
    let mut link = gateway.link();
    let path = link.call("sessions.list", json!({}))["path"].take();
    let database = rusqlite::Connection::open(path.as_str().unwrap()).unwrap();
    for command in ["/new", "/unfocus", "/acp close"] {
        let stale =
            "INSERT INTO bindings VALUES (json_quote(?1), 'agent:scripted:acp:gone', 'owner', 0)";
        database.execute(stale, [CHAT]).unwrap();
        holds(link.rebuff(CHAT, "hi"), &["Missing ACP metadata for bound session"]);
        holds(link.ask(CHAT, command), &["no longer bound"]);
    }
}
