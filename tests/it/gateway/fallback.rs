//! `drover agent` when the gateway is absent, cut off or stuck.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver};

use drover_testkit::agent::{Controls, Profile, Step, script};
use drover_testkit::{FalseClock, Served, TIMEOUT, Watched};
use rustix::process::Signal;
use serde_json::json;

use super::holds;
use crate::rig::{Rig, failure};

#[test]
fn without_a_gateway_the_turn_runs_here_and_warns_only_those_who_had_one() {
    let rig = Rig::new();
    let run = rig.say("hi", &["--json"]).ok();
    let meta = run.json()["meta"].take();
    assert_eq!(
        (&meta["transport"], &meta["fallbackFrom"]),
        (&json!("embedded"), &json!("gateway"))
    );
    assert_eq!((meta.get("fallbackReason"), &*run.stderr), (None, ""));
    rig.refusal(&["--no-fallback"], &["Gateway not reachable", "drover gateway"]);

    rig.serve().end(Signal::KILL);
    assert_eq!(rig.say("hi", &[]).ok().told("Gateway not reachable").stdout, "echo: hi\n");
}

/// Passes links on to the gateway, and hands over each so that the test can cut it.
fn relay(gateway: &Served) -> (String, Receiver<TcpStream>) {
    let (listener, (sender, links)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let (url, target) =
        (format!("ws://{}", listener.local_addr().unwrap()), gateway.address().to_owned());
    std::thread::spawn(move || {
        for near in listener.incoming().map(Result::unwrap) {
            let far = TcpStream::connect(&target).unwrap();
            for (from, to) in [(&near, &far), (&far, &near)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                std::thread::spawn(move || {
                    let _ = std::io::copy(&mut from, &mut to);
                    to.shutdown(Shutdown::Both)
                });
            }
            sender.send(near).unwrap();
        }
    });
    (url, links)
}

#[test]
fn a_dropped_link_is_taken_up_again_and_nothing_runs_twice() {
    let rig = Rig::new();
    let (gateway, (gate, open)) = (rig.serve(), rig.gate());
    let (url, links) = relay(&gateway);
    let mut command = rig.turn(&script(&[Step::say("before "), gate, Step::say("after")]), &[]);
    command.env("DROVER_GATEWAY_URL", url);
    let run = Watched::piped(command);
    run.expect_out("before");
    links.recv_timeout(TIMEOUT).unwrap().shutdown(Shutdown::Both).unwrap();
    open();
    assert_eq!((run.finish().ok().stdout, rig.prompts().len()), ("before after\n".into(), 1));
}

#[test]
fn a_request_that_was_open_when_the_link_dropped_can_still_be_answered() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let (url, links) = relay(&gateway);
    let mut command = rig.turn(&script(&[Step::write("note.txt")]), &[]);
    command.env("DROVER_GATEWAY_URL", url);
    let mut terminal = Watched::at_terminal(command);
    terminal.expect_err("Allow?");
    links.recv_timeout(TIMEOUT).unwrap().shutdown(Shutdown::Both).unwrap();
    links.recv_timeout(TIMEOUT).unwrap();
    terminal.send("y\n");
    holds(terminal.finish().ok().stdout, &["<allow_once>"]);
}

#[test]
fn a_request_whose_answers_were_all_lost_is_looked_up_in_the_store() {
    let rig = Rig::new();
    let (gateway, listener) = (rig.serve(), TcpListener::bind("127.0.0.1:0").unwrap());
    let mut command = rig.turn("hi", &["--no-fallback"]);
    command.env("DROVER_GATEWAY_URL", format!("ws://{}", listener.local_addr().unwrap()));
    let run = Watched::piped(command);
    lose_every_answer(listener, &gateway);
    assert_eq!((run.finish().ok().stdout, rig.prompts().len()), ("echo: hi\n".into(), 1));
}

/// Takes one link, passes on nothing about its run, and cuts it when that has ended.
fn lose_every_answer(listener: TcpListener, gateway: &Served) {
    let (mut near, _) = listener.accept().unwrap();
    drop(listener);
    let mut far = TcpStream::connect(gateway.address()).unwrap();
    let (mut from, mut to) = (near.try_clone().unwrap(), far.try_clone().unwrap());
    std::thread::spawn(move || std::io::copy(&mut from, &mut to));
    let (mut heard, mut buffer) = (String::new(), [0; 4096]);
    while !heard.contains("durationMs") {
        let count = far.read(&mut buffer).unwrap();
        assert!(count > 0, "{heard}");
        heard += &String::from_utf8_lossy(&buffer[..count]);
        if !heard.contains("\"runId\"") {
            near.write_all(&buffer[..count]).unwrap();
        }
    }
    near.shutdown(Shutdown::Both).unwrap();
}

/// How long after its timeout a command waits for a gateway that does not answer.
const SECONDS_TO_GIVE_UP: u64 = 16;

fn on_a_false_clock(rig: &Rig, steps: &[Step], timeout: u64) -> (Watched, FalseClock) {
    let clock = FalseClock::new(&rig.path("clock"));
    let mut turn = rig.turn(&script(steps), &["--timeout", &timeout.to_string(), "--stream-json"]);
    clock.give_timers_to(&mut turn);
    (Watched::piped(turn), clock)
}

#[test]
#[ignore = "needs bwrap and libfaketime; run cargo xtask ci"]
fn a_message_that_a_frozen_gateway_never_sent_runs_in_a_session_with_the_same_restrictions() {
    // It keeps no journal, which would hold the pids of another namespace.
    let (rig, profile) =
        (Rig::new(), json!(Profile { controls: Controls::ConfigOptions, ..Profile::default() }));
    rig.configure(json!({ "acp": { "agents": { "scripted": { "env": { Profile::VARIABLE: profile.to_string() } } } } }));
    rig.say("/acp set-mode plan", &[]).ok();
    rig.say("/acp permissions strict", &[]).ok();
    // A run that holds the session keeps the gateway from sending the message.
    let holder = rig.start(&[Step::say("held"), Step::AwaitCancel], &["--local", "--sandbox"]);
    holder.expect_out("held");
    let gateway = rig.serve();
    let outside = rig.path("home/outside");
    let steps = [Step::Shell(format!("touch {} || true", outside.display())), Step::Report];
    let (run, clock) = on_a_false_clock(&rig, &steps, 20);
    run.expect_out("busy with another run");
    freeze(&rig, &gateway);
    let run = clock.hurry(run.pid(), 20 + SECONDS_TO_GIVE_UP, || run.finish().ok());
    gateway.process().signal(Signal::CONT);
    holder.signal(Signal::INT);
    holder.finish();

    let meta = run.json_lines().pop().unwrap()["meta"].take();
    assert_eq!(
        (&meta["transport"], &meta["fallbackReason"]),
        (&json!("embedded"), &json!("gateway_timeout"))
    );
    holds(&meta["fallbackSessionKey"], &["agent:scripted:explicit:gateway-fallback-"]);
    holds(meta["finalAssistantVisibleText"].as_str().unwrap(), &[r#""mode":"plan""#]);
    let status = format!("/acp status {}", meta["fallbackSessionKey"].as_str().unwrap());
    let folder = format!("Folder: {}\n", rig.path("repo").display());
    holds(rig.say(&status, &[]).ok().stdout, &["Sandbox: on", "Permissions: strict", &folder]);
    assert!(!outside.exists());
}

#[test]
#[ignore = "needs libfaketime; run cargo xtask ci"]
fn a_message_that_a_frozen_gateways_agent_has_is_never_run_again() {
    let rig = Rig::new();
    let (gateway, (gate, open)) = (rig.serve(), rig.gate());
    let steps = [Step::say("held"), gate, Step::Shell("echo once >>log".into())];
    let (run, clock) = on_a_false_clock(&rig, &steps, 20);
    run.expect_out("held");
    freeze(&rig, &gateway);
    open();
    // A second run would find a plain file, and not wait.
    std::fs::rename(rig.write("plain", ""), rig.path("gate")).unwrap();
    let mut run = clock.hurry(run.pid(), 20 + SECONDS_TO_GIVE_UP, || run.finish());
    gateway.process().signal(Signal::CONT);
    run.stdout = run.stdout.lines().last().unwrap().to_owned();
    failure(run, &["was not run again", "/continue"]);
    assert_eq!((rig.read("repo/log"), rig.prompts().len()), ("once\n".into(), 1));
}

#[test]
fn a_request_that_another_machines_gateway_may_have_read_does_not_run_here() {
    let (theirs, rig) = (Rig::new(), Rig::new());
    let (gateway, listener) = (theirs.serve(), TcpListener::bind("127.0.0.1:0").unwrap());
    let mut command = rig.turn("hi", &["--json"]);
    command.env("DROVER_GATEWAY_URL", format!("ws://{}", listener.local_addr().unwrap()));
    command.env("DROVER_GATEWAY_TOKEN", &gateway.token);
    let run = Watched::piped(command);
    lose_every_answer(listener, &gateway);
    failure(run.finish(), &["It may still run", "--run-id"]);
    assert_eq!((theirs.prompts().len(), rig.prompts().len()), (1, 0));
}

#[test]
fn the_json_has_payloads_and_meta_at_the_top_with_or_without_a_gateway() {
    let rig = Rig::new();
    let local = rig.say("hi", &["--json"]).ok().json();
    let _gateway = rig.serve();
    let remote = rig.say("hi", &["--json"]).ok().json();
    assert_eq!(remote["payloads"], local["payloads"]);
    let failed =
        rig.run(&[Step::Fail(json!({ "code": 1, "message": "no" }))], &["--json"]).exited(1).json();
    for document in [remote, failed] {
        assert_eq!(document["meta"]["transport"], "gateway");
        assert_eq!(
            (&document["payloads"], &document["meta"]),
            (&document["result"]["payloads"], &document["result"]["meta"])
        );
    }
}

/// Stops the gateway between two commits, since one that stops in a commit locks everyone else out.
fn freeze(rig: &Rig, gateway: &Served) {
    let database = rig.database();
    database.execute_batch("BEGIN IMMEDIATE").unwrap();
    gateway.process().signal(Signal::STOP);
    let pid = rustix::process::Pid::from_raw(gateway.process().pid());
    rustix::process::waitpid(pid, rustix::process::WaitOptions::UNTRACED).unwrap();
}
