//! `drover agent` when the gateway is absent, cut off or stuck.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver};

use drover_testkit::agent::{Step, script};
use drover_testkit::{PATIENCE, Served, Watched};
use rustix::process::Signal;
use serde_json::{Value, json};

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
    links.recv_timeout(PATIENCE).unwrap().shutdown(Shutdown::Both).unwrap();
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
    links.recv_timeout(PATIENCE).unwrap().shutdown(Shutdown::Both).unwrap();
    links.recv_timeout(PATIENCE).unwrap();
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
    assert_eq!((run.finish().ok().stdout, rig.prompts().len()), ("echo: hi\n".into(), 1));
}

/// Freezes the gateway once the agent has taken `steps`.
fn stuck(rig: &Rig, gateway: &Served, steps: &[Step], then: impl FnOnce()) -> Watched {
    let run = rig.start(steps, &["--timeout", "3", "--stream-json"]);
    run.expect_out("held");
    gateway.process().signal(Signal::STOP);
    then();
    run
}

#[test]
fn a_gateway_that_stops_answering_is_left_for_a_session_of_its_own() {
    let rig = Rig::new();
    let (gateway, (gate, _)) = (rig.serve(), rig.gate());
    // The second run finds a plain file, and does not wait.
    let unblock = || drop(std::fs::rename(rig.write("plain", ""), rig.path("gate")));
    let run = stuck(&rig, &gateway, &[Step::say("held"), gate], unblock).finish().ok();
    gateway.process().signal(Signal::CONT);
    let meta = run.json_lines().pop().unwrap()["meta"].take();
    assert_eq!(
        (&meta["transport"], &meta["fallbackReason"]),
        (&json!("embedded"), &json!("gateway_timeout"))
    );
    holds(&meta["fallbackSessionKey"], &["agent:scripted:explicit:gateway-fallback-"]);
    let folders: Value = rig.sessions().iter().map(|it| it["cwd"].clone()).collect();
    assert_eq!(folders, json!([rig.path("repo"), rig.path("repo")]));
}

#[test]
fn a_run_that_used_a_tool_is_never_run_again() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let tool = json!({ "sessionUpdate": "tool_call", "toolCallId": "t", "title": "Edit" });
    let steps = [Step::Update(tool), Step::say("held"), Step::AwaitCancel];
    let mut run = stuck(&rig, &gateway, &steps, || {}).finish();
    gateway.process().signal(Signal::CONT);
    run.stdout = run.stdout.lines().last().unwrap().to_owned();
    failure(run, &["had used a tool", "/continue"]);
    assert_eq!(rig.prompts().len(), 1);
}
