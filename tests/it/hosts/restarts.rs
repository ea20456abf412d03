use std::fs;
use std::process::Command;

use drover_testkit::agent::{Profile, Step, script};
use drover_testkit::{Served, await_exit, is_alive};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{KEY, assert_unbroken, held_turn, rig};
use crate::gateway::holds;
use crate::rig::{DROVER, Rig};
use crate::worktrees::make_repository;

#[test]
fn a_turn_and_its_caller_go_on_through_sigkill_and_sigterm() {
    let rig = rig();
    let mut gateway = rig.serve();
    let (turn, open) = held_turn(&rig);
    for signal in [Signal::KILL, Signal::TERM, Signal::KILL] {
        gateway.end(signal);
        gateway = rig.serve();
    }
    open();
    assert_unbroken(&rig, turn);
    let said = |it: &Value| it["content"][0]["text"].as_str().unwrap().to_owned();
    assert_eq!(rig.transcript().iter().skip(1).map(said).collect::<String>(), "before after");
}

#[test]
fn every_event_comes_once_and_in_order_wherever_the_kills_fall() {
    let rig = rig();
    let mut gateway = rig.serve();
    let steps = [Step::Count(5000), Step::write("a"), Step::Count(5000), Step::write("b")];
    let turn = rig.start(&steps, &["--stream-json", "--wait-for-approval"]);
    let restart = |words, gateway: Served| {
        turn.expect_out(words);
        gateway.end(Signal::KILL);
        rig.serve()
    };
    for _ in ["a", "b"] {
        gateway = restart("\"text\"", gateway);
        gateway = restart("approval_requested", gateway);
        rig.drover(&["approvals", "allow", &rig.open_approval()]).ok();
        gateway = restart("approval_settled", gateway);
    }

    let events = turn.finish().ok().json_lines();
    let of_kind = |kind| events.iter().filter(move |it| it["type"] == kind);
    let text: String = of_kind("text").map(|it| it["text"].as_str().unwrap()).collect();
    let numbers: String = (0..5000).map(|it| it.to_string() + " ").collect();
    assert_eq!(text.replace('\n', ""), format!("{numbers}<allow_once>").repeat(2));
    assert_eq!(
        (of_kind("approval_requested").count(), of_kind("approval_settled").count()),
        (2, 2)
    );
    assert_eq!((rig.prompts().len(), rig.journal.answers().len()), (1, 2));
}

#[test]
fn a_stream_gets_the_end_of_a_reply_that_a_killed_gateway_had_stored_and_not_sent() {
    let rig = rig();
    let (gateway, (gate, open)) = (rig.serve(), rig.gate());
    let turn = rig.start(
        &[Step::say("before "), gate, Step::say("after")],
        &["--stream-json", "--run-id", "r"],
    );
    turn.expect_out("before");
    turn.signal(Signal::STOP);
    gateway.end(Signal::KILL);
    open();
    let gateway = rig.serve();
    assert_eq!(gateway.link().call("agent.wait", json!({ "runId": "r" }))["status"], "ok");
    gateway.end(Signal::KILL);
    let _gateway = rig.serve();
    turn.signal(Signal::CONT);
    let events = turn.finish().ok().json_lines();
    let texts =
        events.iter().filter(|it| it["type"] == "text").map(|it| it["text"].as_str().unwrap());
    assert_eq!(texts.collect::<String>(), "before after");
}

#[test]
fn a_turn_that_ends_with_no_gateway_is_delivered_and_can_be_undone() {
    let rig = rig();
    make_repository(&rig);
    rig.configure(json!({ "acp": { "cwd": rig.path("repo") } }));
    let (gateway, (gate, open)) = (rig.serve(), rig.gate());
    let mut link = gateway.link();
    let touch = Step::Shell("touch made".into());
    let steps = [Step::say("before "), gate, touch, Step::end("end_turn"), rig.tell_gate()];
    let run = link.chat(KEY, &script(&steps));
    link.await_text(&run, "before");
    gateway.end(Signal::KILL);
    open();
    rig.await_gate();

    let gateway = rig.serve();
    let mut link = gateway.link();
    assert_eq!(link.call("agent.wait", json!({ "runId": run }))["status"], "ok");
    holds(link.ask(KEY, "/acp undo"), &["1 file: made"]);
}

#[test]
fn restart_does_not_wait_for_a_turn_and_starts_the_new_program_whose_next_turn_gets_a_new_host() {
    let rig = rig();
    rig.configure(json!({ "gateway": { "drainSeconds": 3600 } }));
    let (program, new) = (rig.path("bin/drover"), rig.path("bin/new"));
    let copy = |to| assert!(Command::new("cp").arg(DROVER).arg(to).status().unwrap().success());
    copy(&program);
    let gateway = Served::start(rig.outside(program.to_str().unwrap()), &rig.path("home/.drover"));
    let (turn, open) = held_turn(&rig);
    let old_hosts = rig.hosts();
    copy(&new);
    fs::rename(&new, &program).unwrap();
    holds(rig.drover(&["gateway", "restart"]).ok().stdout, &["The gateway is running"]);
    assert_eq!(fs::read_link(format!("/proc/{}/exe", gateway.process().pid())).unwrap(), program);
    open();
    assert_unbroken(&rig, turn);

    rig.say("next", &[]).ok();
    assert_eq!(rig.recall(&[]), "next");
    assert_eq!((rig.hosts().len(), rig.journal.params_of("session/new").len()), (1, 1));
    assert!(!fs::exists(format!("/proc/{}", old_hosts[0])).unwrap(), "it was not reaped");
}

#[test]
fn an_agent_that_restarts_the_gateway_gets_its_answer() {
    let rig = rig();
    let _gateway = rig.serve();
    let restart = Step::SilentShell(format!("{DROVER} gateway restart >answer"));
    assert_unbroken(&rig, rig.start(&[Step::say("before "), restart, Step::say("after")], &[]));
    holds(rig.read("repo/answer"), &["The gateway is running"]);
}

#[test]
fn a_turn_behind_a_launcher_goes_on() {
    let rig = rig();
    rig.program("bin/launch", "#!/bin/sh\nexec \"$@\"\n");
    rig.configure(
        json!({ "acp": { "agents": { "scripted": { "launcher": { "command": "launch" } } } } }),
    );
    let gateway = rig.serve();
    let (turn, open) = held_turn(&rig);
    gateway.end(Signal::KILL);
    let _gateway = rig.serve();
    open();
    assert_unbroken(&rig, turn);
}

#[test]
#[ignore = "needs bubblewrap; run cargo xtask ci"]
fn a_turn_in_the_sandbox_goes_on_and_stays_confined() {
    let rig = Rig::bare();
    crate::sandbox::cast(&rig, "scripted");
    let gateway = rig.serve();
    let escape = format!("! touch {} && ! ls ~/.drover/hosts", rig.path("outside/x").display());
    rig.write("outside/there", "");
    let steps =
        [Step::write("made"), Step::Shell(escape), Step::Shell("test ! -e ~/.drover/hosts".into())];
    let turn = rig.start(&steps, &["--sandbox", "--wait-for-approval"]);
    turn.expect_err("Waiting for `drover approvals allow");
    gateway.end(Signal::KILL);
    let _gateway = rig.serve();
    rig.drover(&["approvals", "allow", &rig.open_approval()]).ok();
    assert_eq!(turn.finish().ok().stdout, "<allow_once>\n");
    assert!(rig.path("repo/made").exists() && !rig.path("outside/x").exists());
}

#[test]
fn the_bridge_of_our_tools_is_at_the_same_address_afterwards() {
    let rig = Rig::with(Profile { http_mcp: true, ..Profile::default() });
    rig.configure(json!({ "acp": { "openClawToolsMcpBridge": true } }));
    let gateway = rig.serve();
    let (turn, open) = held_turn(&rig);
    gateway.end(Signal::KILL);
    let _gateway = rig.serve();
    let server = &rig.journal.params_of("session/new")[0]["mcpServers"][0];
    let status = crate::native::bridge::call(server, "session_status", &json!({}));
    assert!(status.contains("running") && !status.contains("No turn"), "{status}");
    open();
    assert_eq!(turn.finish().ok().stdout, "before \n\nafter\n");
}

#[test]
fn an_idle_agent_stays_warm_through_a_crash() {
    let rig = rig();
    let gateway = rig.serve();
    rig.say("one", &[]).ok();
    gateway.end(Signal::KILL);
    let _gateway = rig.serve();
    assert_eq!((rig.recall(&[]), rig.journal.pids().len()), ("one".to_owned(), 1));
}

#[test]
fn stop_and_ctrl_c_end_everything_and_leave_no_file_behind() {
    let stops: [fn(&Rig, Served); 3] = [
        |_, gateway| drop(gateway.end(Signal::INT).ok()),
        |rig, gateway| {
            holds(rig.drover(&["gateway", "stop"]).ok().stdout, &["The gateway is stopped."]);
            gateway.finish().ok();
        },
        |rig, gateway| {
            gateway.end(Signal::KILL);
            holds(rig.drover(&["gateway", "stop"]).ok().stdout, &["One turn had gone on"]);
        },
    ];
    for stop in stops {
        let rig = rig();
        let gateway = rig.serve();
        let turn = rig.start(&[Step::Daemon, Step::say("before"), Step::AwaitCancel], &[]);
        turn.expect_out("before");
        stop(&rig, gateway);
        assert!(!rig.journal.pids().into_iter().any(is_alive));
        rig.hosts().into_iter().for_each(await_exit);
        turn.finish().exited(1).told("/continue");
        for folder in ["hosts", "journals", "locks"] {
            let left: Vec<_> = rig.path("home/.drover").join(folder).read_dir().unwrap().collect();
            assert!(left.is_empty(), "{left:?}");
        }
    }
}

#[test]
fn an_agent_that_is_still_starting_has_ended_when_its_gateway_has() {
    for signal in [Signal::INT, Signal::TERM] {
        let rig = rig();
        let hangs_at = Some("session/new".into());
        rig.cast("scripted", Profile { hangs_at, outstays: true, ..Profile::default() });
        let gateway = rig.serve();
        let _turn = rig.start(&[Step::say("never")], &[]);
        rig.journal.await_call("session/new");
        let [host] = rig.hosts()[..] else { panic!("{:?}", rig.hosts()) };
        // A host that is slow to take the order must still be waited for.
        drover_testkit::signal(host, Signal::STOP);
        gateway.process().signal(signal);
        gateway.process().expect_in_log("gateway stopped");

        drover_testkit::signal(host, Signal::CONT);
        gateway.finish().ok();
        assert!(!rig.journal.pids().into_iter().any(is_alive));
        await_exit(host);
    }
}

#[test]
fn a_local_turn_has_no_host_and_never_runs_beside_a_detached_one() {
    let rig = rig();
    let (turn, open) = held_turn(&rig);
    assert!(rig.hosts().is_empty());
    open();
    assert_unbroken(&rig, turn);

    let gateway = rig.serve();
    fs::remove_file(rig.path("gate")).unwrap();
    let (turn, open) = held_turn(&rig);
    gateway.end(Signal::KILL);
    assert_eq!(rig.refusal(&["--local"], &["still at work", "`drover gateway stop`"]), "busy");
    let gateway = rig.serve();
    open();
    assert_eq!(turn.finish().ok().stdout, "before after\n");

    gateway.end(Signal::KILL);
    assert_eq!(rig.say("local", &["--local"]).ok().stdout, "echo: local\n");
    rig.hosts().into_iter().for_each(await_exit);
}
