//! When agents' processes stop, and that their sessions go on.

use drover_testkit::agent::{Step, script};
use drover_testkit::{await_exit, is_alive};
use rustix::process::Signal;
use serde_json::json;

use super::{KEY, hold, holds};
use crate::rig::Rig;

#[test]
fn an_idle_agent_is_stopped_and_the_next_message_resumes_it() {
    let rig = Rig::new();
    rig.configure(json!({ "acp": { "runtime": { "ttlMinutes": 0.001 } } }));
    let gateway = rig.serve();
    let mut link = gateway.link();
    link.ask(KEY, "one");
    await_exit(rig.journal.pids()[0]);
    assert_eq!(link.ask(KEY, &script(&[Step::Recall])), "one");
}

#[test]
fn at_the_cap_the_longest_idle_agent_yields() {
    let rig = Rig::new();
    rig.configure(json!({ "acp": { "maxConcurrentSessions": 2 } }));
    let gateway = rig.serve();
    let mut link = gateway.link();
    for name in ["a", "b", "a", "c"] {
        link.ask(&format!("agent:scripted:{name}"), name);
    }
    let alive: Vec<_> = rig.journal.pids().into_iter().map(is_alive).collect();
    assert_eq!(alive, [true, false, true]);
    assert_eq!(link.ask("agent:scripted:b", &script(&[Step::Recall])), "b");
}

#[test]
fn no_process_outlives_its_session_or_its_host() {
    let rig = Rig::new();
    let gateway = rig.serve();
    let mut link = gateway.link();
    for command in ["/acp close", "/new"] {
        link.ask(KEY, &script(&[Step::Daemon]));
        link.ask(KEY, command);
        assert!(!rig.journal.pids().into_iter().any(is_alive), "{command}");
    }
    link.ask(KEY, &script(&[Step::Daemon]));
    hold(&mut link, KEY, Step::Hang);
    gateway.cut_power();
    rig.await_agents_end();
}

#[test]
fn an_agent_with_a_command_running_is_not_idle_and_a_stop_names_that_command() {
    let rig = Rig::new();
    rig.configure(json!({ "acp": { "runtime": { "ttlMinutes": 0.001 } } }));
    let gateway = rig.serve();
    let mut link = gateway.link();
    link.ask(KEY, &script(&[Step::Daemon]));
    // This agent is younger, so the first one's time is up when it has gone.
    link.ask("agent:scripted:other", "hi");
    let [agent, daemon, other] = rig.journal.pids()[..] else { panic!() };
    await_exit(other);
    assert!(is_alive(agent) && is_alive(daemon));

    gateway.end(Signal::INT).ok();
    assert!(!is_alive(agent) && !is_alive(daemon));
    let shown = rig.drover(&["sessions", "show", KEY]).ok().stdout;
    holds(shown, &["because Drover was stopped", "`sleep 600`"]);
}

#[test]
fn the_machine_is_kept_awake_while_a_turn_runs() {
    let rig = Rig::new();
    let fifo = rig.fifo();
    let text = format!("#!/bin/sh\necho $$ \"$@\" >'{}'\nshift 3\nexec \"$@\"\n", fifo.display());
    rig.program("bin/systemd-inhibit", &text);
    let gateway = rig.serve();
    let mut link = gateway.link();
    hold(&mut link, KEY, Step::AwaitCancel);
    let started = std::fs::read_to_string(fifo).unwrap();
    holds(&started, &["--what=sleep:idle"]);
    let inhibitor = started.split(' ').next().unwrap().parse().unwrap();
    assert!(is_alive(inhibitor));
    link.ask(KEY, "/stop");
    await_exit(inhibitor);
}
