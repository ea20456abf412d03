use std::fs;

use drover_testkit::agent::{Controls, Profile, Step, script};
use drover_testkit::{Sshd, Watched, is_alive};
use procfs::process::{Process, all_processes};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{ODD, ODD_FOLDER, set};
use crate::gateway::holds;
use crate::rig::{Rig, failure, scripted_agent};

const SHELLS: [&str; 3] = ["dash", "bash --posix", "busybox sh"];
const OUTLASTING: &str = "whose link was lost is sure to have ended";

/// Its agent ignores the end of its input, so that only the far shell can end it.
fn stubborn() -> (Rig, Sshd) {
    far(Profile { outstays: true, ..Profile::default() })
}

fn far(profile: Profile) -> (Rig, Sshd) {
    let rig = Rig::with(profile);
    fs::create_dir(rig.path("far")).unwrap();
    let path = format!("{}:/usr/bin:/bin", rig.path("far/bin").display());
    let sshd = Sshd::start(&rig.path("far"), path.as_ref());
    set(&rig, json!({ "launcher": sshd.launcher() }));
    (rig, sshd)
}

/// Has the other machine's `/bin/sh` be this one.
fn use_shell(rig: &Rig, sshd: &Sshd, shell: &str) {
    let args = ["-F", &sshd.client_config(), Sshd::HOST, "exec", shell, "-s"];
    set(rig, json!({ "launcher": { "ssh": null, "command": "ssh", "args": args } }));
}

/// A turn that has left a daemon behind, and does not end.
fn at_work(rig: &Rig) -> Watched {
    let turn = rig.start(&[Step::Daemon, Step::say("working"), Step::Hang], &[]);
    turn.expect_out("working");
    assert_eq!(rig.journal.pids().into_iter().filter(|pid| is_alive(*pid)).count(), 2);
    turn
}

/// The `ssh` that Drover has started, below its supervisor.
fn client(drover: &Watched) -> Pid {
    let stats = || all_processes().unwrap().flatten().filter_map(|it| it.stat().ok());
    let parent = |pid| Process::new(pid).and_then(|it| it.stat()).map(|it| it.ppid).ok();
    let ssh = stats().find(|it| it.comm == "ssh" && parent(it.ppid) == Some(drover.pid()));
    Pid::from_raw(ssh.unwrap().pid).unwrap()
}

#[track_caller]
fn assert_interrupted(rig: &Rig, turn: Watched, words: &str) {
    turn.finish().exited(1).told(words).told("/continue");
    assert_eq!(rig.sessions()[0]["status"], "interrupted");
}

#[test]
#[ignore = "needs sshd; run cargo xtask ci"]
fn a_conversation_runs_over_there_and_leaves_nothing_running() {
    let (rig, sshd) = far(Profile { controls: Controls::ConfigOptions, ..Profile::default() });
    fs::create_dir_all(rig.path("repo/part")).unwrap();
    fs::create_dir_all(rig.path("far/piece")).unwrap();
    let here = |name| rig.path(name).display().to_string();
    let folders = json!({ here("repo"): "/absent", here("repo/part"): here("far/piece") });
    set(&rig, json!({ "launcher": { "folders": folders } }));

    let flags = ["--cwd", "part", "--permissions", "approve-all"];
    let report = rig.report(&flags);
    assert!(report["env"]["SSH_CONNECTION"].is_string(), "{report}");
    assert_eq!(report["cwd"], here("far/piece"));
    assert_eq!(rig.journal.params_of("session/new")[0]["cwd"], here("far/piece"));

    rig.say("quince", &flags).ok();
    let run = rig.run(&[Step::Daemon, Step::write("made"), Step::Recall], &flags).ok();
    assert!(run.stdout.contains("quince") && !run.stderr.contains(OUTLASTING), "{run:#?}");
    assert_eq!(rig.read("far/piece/made"), "new\n");
    holds(rig.say("/acp status", &flags).ok().stdout, &["Machine: far, through `ssh`"]);
    sshd.await_no_process();
}

#[test]
#[ignore = "needs sshd; run cargo xtask ci"]
fn odd_words_folders_and_long_lines_arrive_as_they_are_in_every_shell() {
    let (rig, sshd) = far(Profile::default());
    let (folder, text) = (rig.path(ODD_FOLDER), ODD.join("|"));
    fs::create_dir(&folder).unwrap();
    fs::create_dir(rig.path("far/my bin")).unwrap();
    std::os::unix::fs::symlink(scripted_agent(), rig.path("far/my bin/agent")).unwrap();
    set(&rig, json!({ "command": "'~/my bin/agent'", "args": ODD, "env": { "ODD": text } }));
    let (flags, long) = (["--cwd", folder.to_str().unwrap()], text.repeat(400));
    for shell in SHELLS {
        use_shell(&rig, &sshd, shell);
        let report = rig.report(&flags);
        assert_eq!(
            [&report["args"], &report["cwd"], &report["env"]["ODD"]],
            [&json!(ODD), &json!(folder), &json!(text)],
            "{shell}"
        );
        rig.say(&long, &flags).ok();
        assert!(rig.prompts().pop().unwrap() == long, "{shell} changed the prompt");
    }
    assert!(!folder.join("planted").exists());
}

#[test]
#[ignore = "needs sshd; run cargo xtask ci"]
fn a_secret_is_on_no_command_line_on_either_side() {
    let (rig, sshd) = far(Profile::default());
    // Its own, since the search takes in every process of this machine.
    let secret = format!("dummy-{}", uuid::Uuid::new_v4());
    set(&rig, json!({ "env": { "MY_KEY": "${MY_KEY}" } }));
    // What lives too briefly to be found is caught on its way in.
    for tool in ["env", "echo", "printf", "grep", "sleep", "uname", "sh"] {
        let record = format!(
            "#!/bin/sh\necho {tool} \"$@\" >>~/lines; PATH=/usr/bin:/bin exec {tool} \"$@\"\n"
        );
        rig.program(&format!("far/bin/{tool}"), &record);
    }
    let (gate, open) = rig.gate();
    let mut turn = rig.turn(&script(&[Step::Report, gate]), &[]);
    turn.env("MY_KEY", &secret);
    let turn = Watched::piped(turn);
    turn.expect_out(&secret);

    let lines = all_processes().unwrap().flatten().filter_map(|it| it.cmdline().ok());
    let lines = lines.map(|words| words.join(" ")).collect::<Vec<_>>().join("\n");
    assert!(lines.contains(&sshd.client_config()) && !lines.contains(&secret));
    open();
    turn.finish().ok();
    let lines = rig.read("far/lines");
    assert!(lines.contains("grep") && !lines.contains(&secret), "{lines}");
}

#[test]
#[ignore = "needs sshd; run cargo xtask ci"]
fn a_killed_link_leaves_no_process_in_any_shell_and_interrupts_the_turn() {
    for shell in SHELLS {
        let (rig, sshd) = stubborn();
        // So that silence cannot be what ends them.
        set(&rig, json!({ "launcher": { "silenceSeconds": 6000 } }));
        use_shell(&rig, &sshd, shell);
        let turn = at_work(&rig);
        kill_process(client(&turn), Signal::KILL).unwrap();
        assert_interrupted(&rig, turn, "was lost during this turn");
        sshd.await_no_process();

        let next = rig.start(&[Step::Recall], &[]);
        next.expect_err(OUTLASTING);
        next.signal(Signal::INT);
        next.finish().exited(130);
        assert_eq!(rig.prompts().len(), 1);
    }
}

#[test]
#[ignore = "needs sshd; run cargo xtask ci"]
fn a_silent_link_is_given_up_here_and_the_session_goes_on_once_the_agent_is_gone() {
    let (rig, sshd) = stubborn();
    rig.say("quince", &[]).ok();
    set(&rig, json!({ "launcher": { "silenceSeconds": 10 } }));
    let turn = at_work(&rig);
    let old = rig.journal.pids();
    kill_process(client(&turn), Signal::STOP).unwrap();
    assert_interrupted(&rig, turn, "The link to scripted on far fell silent");

    holds(rig.say("/continue", &[]).ok().stdout, &["echo: ", "working"]);
    assert!(!old.into_iter().any(is_alive));
    holds(rig.recall(&[]), &["quince"]);
    sshd.await_no_process();
}

#[test]
#[ignore = "needs sshd; run cargo xtask ci"]
fn the_other_machine_ends_the_agent_while_this_one_sleeps() {
    let (rig, sshd) = stubborn();
    set(&rig, json!({ "launcher": { "silenceSeconds": 10 } }));
    let turn = at_work(&rig);
    turn.signal(Signal::STOP);
    sshd.await_no_process();
    turn.signal(Signal::CONT);
    assert_interrupted(&rig, turn, "during this turn");
}

#[test]
#[ignore = "needs sshd; run cargo xtask ci"]
fn a_quiet_turn_outlasts_the_limit_on_silence() {
    let (rig, _sshd) = far(Profile::default());
    set(&rig, json!({ "launcher": { "silenceSeconds": 10 } }));
    let run = rig.run(&[Step::AwaitCancel], &["--timeout", "14", "--json"]);
    assert_eq!(rig.sessions()[0]["status"], "timeout", "{run:#?}");
    assert!(rig.journal.methods().contains(&"session/cancel".to_owned()));
}

#[test]
#[ignore = "needs sshd; run cargo xtask ci"]
fn the_death_of_drover_leaves_no_process_over_there() {
    let (rig, sshd) = stubborn();
    set(&rig, json!({ "launcher": { "silenceSeconds": 6000 } }));
    at_work(&rig).signal(Signal::KILL);
    sshd.await_no_process();
}

#[test]
#[ignore = "needs sshd; run cargo xtask ci"]
fn an_agent_that_is_killed_over_there_is_continued_at_once() {
    let (rig, _sshd) = far(Profile::default());
    let turn = at_work(&rig);
    kill_process(Pid::from_raw(rig.journal.pids()[0]).unwrap(), Signal::KILL).unwrap();
    assert_interrupted(&rig, turn, "scripted was stopped on far");
    assert!(!rig.journal.pids().into_iter().any(is_alive));
    assert!(!rig.say("/continue", &[]).ok().stderr.contains(OUTLASTING));
}

#[test]
#[ignore = "needs sshd; run cargo xtask ci"]
fn an_unknown_host_key_is_refused_without_a_question() {
    let (rig, sshd) = far(Profile::default());
    sshd.become_a_stranger();
    let words = ["`ssh far` reached no machine", "Host key verification failed", "accept its key"];
    failure(rig.say("hi", &["--json"]), &words);
    holds(rig.drover(&["doctor"]).exited(1).stdout, &words);
}

#[test]
#[ignore = "needs sshd; run cargo xtask ci"]
fn the_doctor_and_a_handoff_reach_an_agent_that_only_the_other_machine_has() {
    let (rig, sshd) = far(Profile::default());
    rig.install("gemini");
    fs::create_dir_all(rig.path("far/bin")).unwrap();
    fs::rename(rig.path("bin/gemini"), rig.path("far/bin/agent")).unwrap();
    rig.program("far/bin/gemini", "#!/bin/sh\n[ $1 = --acp ] && exec agent\necho \"$PWD $*\"\n");
    let folder = rig.path("far/it's $here");
    fs::create_dir(&folder).unwrap();
    let mut launcher = sshd.launcher();
    launcher["folders"] = json!({ rig.path("repo").to_str().unwrap(): folder });
    rig.configure(json!({ "acp": { "agents": { "gemini": { "launcher": launcher } } } }));
    holds(rig.drover(&["doctor"]).stdout, &["✓ harnesses.gemini: `gemini` through `ssh far`"]);

    rig.say("hi", &["--agent", "gemini"]).ok();
    let id = rig.journal.params_of("session/prompt")[0]["sessionId"].clone();
    let answer = rig.say("/acp handoff", &["--agent", "gemini"]).ok().stdout;
    let mut shell = rig.outside("sh");
    shell.args(["-c", answer.lines().find(|it| it.starts_with("ssh -t ")).unwrap()]);
    assert_eq!(
        Watched::piped(shell).finish().ok().stdout,
        format!("{} --resume {}\n", folder.display(), id.as_str().unwrap())
    );
}
