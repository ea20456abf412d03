use std::io::Write;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;

use drover_testkit::agent::{Controls, Profile, Step, script};
use drover_testkit::{FalseClock, Served, Watched, await_exit, is_alive, kill_hosts, signal};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType, socket_with};
use rustix::process::{Pid, Resource, Rlimit, Signal, prlimit};
use serde_json::json;

use super::{KEY, assert_unbroken, held_turn, rig};
use crate::gateway::holds;
use crate::rig::Rig;

fn stubborn_turn(rig: &Rig) -> Watched {
    let turn = rig.start(&[Step::Daemon, Step::say("before"), Step::Hang], &[]);
    turn.expect_out("before");
    turn
}

/// The turn must have failed for this reason, with no process left and no second prompt.
#[track_caller]
fn assert_cut_short(rig: &Rig, turn: Watched, why: &str) {
    let run = turn.finish().exited(1).told(why).told("/continue");
    assert_eq!(run.stdout, "before\n");
    assert!(rig.hosts().is_empty() && !rig.journal.pids().into_iter().any(is_alive));
    assert_eq!(rig.prompts().len(), 1);
    assert_eq!(rig.say("next", &[]).ok().stdout, "echo: next\n");
}

fn host_folder(rig: &Rig) -> PathBuf {
    rig.path("home/.drover/hosts").read_dir().unwrap().next().unwrap().unwrap().path()
}

fn serve_on(rig: &Rig, clock: &FalseClock) -> Served {
    let mut drover = rig.command(&[]);
    clock.give_timers_to(&mut drover);
    Served::start(drover, &rig.path("home/.drover"))
}

#[test]
fn a_host_that_is_killed_or_told_to_stop_takes_its_agent_along() {
    for (how, why) in [(Signal::KILL, "its host was killed"), (Signal::TERM, "told to stop")] {
        let rig = rig();
        let _gateway = rig.serve();
        let turn = stubborn_turn(&rig);
        signal(rig.hosts()[0], how);
        assert_cut_short(&rig, turn, why);
    }
}

#[test]
#[ignore = "needs libfaketime; run cargo xtask ci"]
fn a_host_that_hangs_is_killed_in_a_turn_and_at_a_start() {
    for is_restarted in [false, true] {
        let rig = rig();
        let clock = FalseClock::new(&rig.path("clock"));
        let mut gateway = serve_on(&rig, &clock);
        let turn = stubborn_turn(&rig);
        let host = rig.hosts()[0];
        signal(host, Signal::STOP);
        if is_restarted {
            gateway.end(Signal::KILL);
            gateway = serve_on(&rig, &clock);
        }
        clock.hurry(gateway.process().pid(), 1000, || await_exit(host));
        let why = if is_restarted { "did not answer" } else { "stopped answering" };
        assert_cut_short(&rig, turn, why);
    }
}

#[test]
fn a_hung_host_whose_queue_of_connections_is_full_holds_nothing_up() {
    let rig = rig();
    let gateway = rig.serve();
    let turn = stubborn_turn(&rig);
    signal(rig.hosts()[0], Signal::STOP);
    gateway.end(Signal::KILL);
    let connect = |path| {
        let socket =
            socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::NONBLOCK, None)?;
        Ok(rustix::net::connect(socket, &SocketAddrUnix::new(path)?)?)
    };
    while drover_process::by_short_name(&host_folder(&rig).join("socket"), connect).is_ok() {}
    let _gateway = rig.serve();
    assert_cut_short(&rig, turn, "did not answer");
}

#[test]
fn a_turn_that_changed_its_mode_and_ended_with_no_gateway_has_ended_well() {
    let rig = Rig::with(Profile { controls: Controls::ConfigOptions, ..Profile::default() });
    rig.configure(json!({ "gateway": { "detachMinutes": 0 } }));
    let (gateway, (gate, open)) = (rig.serve(), rig.gate());
    let mut link = gateway.link();
    let rest = [Step::SwitchMode("plan".into()), Step::end("end_turn"), rig.tell_gate()];
    let run = link.chat(KEY, &script(&[&[Step::say("before"), gate], &rest[..]].concat()));
    link.await_text(&run, "before");
    let host = rig.hosts()[0];
    signal(gateway.process().pid(), Signal::STOP);
    open();
    rig.await_gate();
    gateway.end(Signal::KILL);
    await_exit(host);
    assert_eq!(rig.serve().link().call("agent.wait", json!({ "runId": run }))["status"], "ok");
}

#[test]
fn what_a_host_logs_is_in_the_gateways_log() {
    let rig = rig();
    let _gateway = rig.serve();
    let edit = json!({ "sessionUpdate": "tool_call", "toolCallId": "1", "title": "Edit", "kind": "edit", "status": "completed" });
    rig.run(&[Step::Update(edit)], &["--permissions", "strict"]).ok();
    holds(rig.drover(&["logs"]).ok().stdout, &["an agent changed a file without asking"]);
}

#[test]
fn a_host_of_another_version_is_ended() {
    let rig = rig();
    let gateway = rig.serve();
    let turn = stubborn_turn(&rig);
    gateway.end(Signal::KILL);
    let socket = host_folder(&rig).join("socket");
    std::fs::rename(&socket, rig.path("real")).unwrap();
    let other = UnixListener::bind(rig.path("other")).unwrap();
    std::fs::rename(rig.path("other"), &socket).unwrap();
    std::thread::spawn(move || {
        for mut stream in other.incoming().flatten() {
            let _ = drover_process::send_descriptors(&stream, &[]);
            let _ = stream.write_all(b"99\n");
        }
    });
    let _gateway = rig.serve();
    assert_cut_short(&rig, turn, "another release of Drover (version 99");
}

#[test]
fn with_no_gateway_a_host_ends_its_agent_in_time_and_what_it_had_is_delivered() {
    for is_disk_full in [false, true] {
        let rig = rig();
        rig.configure(json!({ "gateway": { "detachMinutes": 0 } }));
        let (gateway, (gate, open)) = (crate::starved::serve(&rig), rig.gate());
        let mut link = gateway.link();
        let steps = [Step::say("before "), gate, Step::say("after"), rig.tell_gate(), Step::Hang];
        let run = link.chat(KEY, &script(&steps));
        link.await_text(&run, "before");
        let host = rig.hosts()[0];
        if is_disk_full {
            let none = Rlimit { current: Some(0), maximum: Some(0) };
            prlimit(Pid::from_raw(host), Resource::Fsize, none).unwrap();
        }
        signal(gateway.process().pid(), Signal::STOP);
        open();
        rig.await_gate();
        gateway.end(Signal::KILL);
        rig.await_agents_end();
        if !is_disk_full {
            await_exit(host);
        }

        let gateway = rig.serve();
        let ended = gateway.link().call("agent.wait", json!({ "runId": run }));
        holds(&ended, &["interrupted", "no gateway ran for", "gateway.detachMinutes"]);
        holds(json!(rig.transcript()), &["before after"]);
        await_exit(host);
    }
}

#[test]
fn of_two_gateways_that_start_at_once_one_goes_on_with_the_turn() {
    let rig = rig();
    let gateway = rig.serve();
    let (turn, open) = held_turn(&rig);
    gateway.end(Signal::KILL);
    let both = [(); 2].map(|()| Watched::piped(rig.command(&["gateway"])));
    open();
    assert_unbroken(&rig, turn);
    let winner = rig.drover(&["gateway", "status", "--json"]).ok().json()["pid"].take();
    let [first, second] = both;
    let (winner, loser) = if winner == first.pid() { (first, second) } else { (second, first) };
    loser.finish().exited(1).told("already");
    winner.signal(Signal::INT);
    winner.finish().ok();
}

#[test]
fn a_restore_ends_the_hosts_and_sends_no_prompt_again() {
    let rig = rig();
    let gateway = rig.serve();
    let mut link = gateway.link();
    let run = link.chat(KEY, &script(&[Step::Daemon, Step::say("before"), Step::Hang]));
    link.await_text(&run, "before");
    let backup = rig.drover(&["backup", "--output", "."]).ok().stdout;
    gateway.end(Signal::KILL);
    rig.drover(&["restore", backup.trim_end()]).ok();
    assert!(!rig.journal.pids().into_iter().any(is_alive));

    let gateway = rig.serve();
    holds(gateway.link().call("agent.wait", json!({ "runId": run })), &["restored from a backup"]);
    assert_eq!(rig.prompts().len(), 1);
}

#[test]
fn a_host_whose_state_folder_is_removed_ends() {
    let rig = rig();
    let gateway = rig.serve();
    let _turn = stubborn_turn(&rig);
    let host = rig.hosts()[0];
    gateway.end(Signal::KILL);
    std::fs::remove_dir_all(rig.path("home/.drover")).unwrap();
    await_exit(host);
    rig.await_agents_end();
}

#[test]
fn a_damaged_journal_interrupts_its_turn_and_leaves_no_agent() {
    let rig = rig();
    let gateway = rig.serve();
    let turn = stubborn_turn(&rig);
    gateway.end(Signal::KILL);
    let journal = rig.path("home/.drover/journals").read_dir().unwrap().next().unwrap().unwrap();
    std::fs::write(journal.path(), "{\n").unwrap();
    let _gateway = rig.serve();
    turn.finish().exited(1).told("/continue");
    rig.await_agents_end();
    assert_eq!(rig.prompts().len(), 1);
}

#[test]
fn a_request_whose_agent_is_gone_resumes_the_session_and_allows_only_what_was_shown() {
    let rig = rig();
    rig.configure(json!({ "acp": { "cwd": rig.path("repo") } }));
    let gateway = rig.serve();
    let (mut link, mut reviewer) = (gateway.link(), gateway.reviewer());
    link.chat(KEY, &script(&[Step::write("shown")]));
    let id = reviewer.event("plugin.approval.requested")["id"].take();
    gateway.end(Signal::KILL);
    kill_hosts(&rig.path("home/.drover"));
    let gateway = rig.serve();
    assert_eq!(rig.open_approval(), id);

    let mut reviewer = gateway.reviewer();
    rig.write(
        "agent/next.json",
        script(&[Step::write("shown"), Step::write("shown"), Step::write("other")]),
    );
    rig.drover(&["approvals", "allow", id.as_str().unwrap()]).ok();
    for file in ["shown", "other"] {
        let asked = reviewer.event_where("plugin.approval.requested", |it| it["id"] != id);
        holds(&asked, &[file]);
        assert!(rig.path("repo/shown").exists());
        rig.drover(&["approvals", "deny", asked["id"].as_str().unwrap()]).ok();
    }
    let ending = reviewer.event_where("chat", |it| it["state"] == "final");
    holds(ending, &["<allow_once>", "<reject_once>"]);
    holds(&rig.prompts()[1], &["has now allowed it", "Change shown"]);
}
