use std::fs;

use drover_testkit::agent::{Profile, Step};
use drover_testkit::chat::{FakeChat, Place, Platform};
use drover_testkit::{Watched, await_exit};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{ODD_FOLDER, set};
use crate::gateway::holds;
use crate::rig::{Rig, failure};

/// One whose launcher is this script.
fn launched_by(script: &str) -> Rig {
    let rig = Rig::new();
    rig.program("bin/launch", &format!("#!/bin/sh\n{script}\n"));
    set(&rig, json!({ "launcher": { "command": "launch" } }));
    rig
}

fn direct() -> Rig {
    launched_by(r#"exec "$@""#)
}

/// Its machine comes once `gate` is written to.
fn queued() -> Rig {
    let rig = launched_by(r#"echo $$ >"$HOME/pid"; cat "$HOME/../gate"; exec "$@""#);
    rig.fifo();
    rig
}

fn this_machine() -> String {
    fs::read_to_string("/proc/sys/kernel/hostname").unwrap().trim().to_owned()
}

#[test]
fn a_template_is_filled_word_by_word_and_given_a_shell_to_run() {
    let rig = launched_by(r#"printf '%s\0' "$@" >"$HOME/words"; echo Welcome; exec /bin/sh"#);
    let command = "launch 'two words' -v {cwd}:/work";
    set(&rig, json!({ "launcher": { "command": command, "args": ["$HOME *", "{name}"] } }));
    let folder = rig.path(ODD_FOLDER);
    fs::create_dir(&folder).unwrap();
    let name = || {
        assert_eq!(rig.report(&["--cwd", folder.to_str().unwrap()])["cwd"], json!(folder));
        let words = rig.read("home/words");
        let mut words: Vec<_> = words.split_terminator('\0').collect();
        let name = words.remove(4).to_owned();
        let mount = format!("{}:/work", folder.display());
        assert_eq!(words, ["two words", "-v", &mount, "$HOME *", "/bin/sh"]);
        name
    };
    let (first, second) = (name(), name());
    assert!(first.starts_with("drover-") && first != second, "{first} {second}");
}

#[test]
fn the_launcher_and_the_agent_each_get_their_own_variables() {
    let rig = launched_by(r#"env >"$HOME/seen"; exec env -i PATH="$PATH" "$@""#);
    rig.install("claude-agent-acp");
    let launcher = json!({ "command": "launch", "env": { "QUEUE": "short" } });
    let claude = json!({ "launcher": launcher, "env": { "MINE": "yes" } });
    rig.configure(json!({ "acp": { "agents": { "claude": claude } } }));
    let mut turn = rig.turn(r#"["Report"]"#, &["--agent", "claude"]);
    turn.env("CLAUDE_CONFIG_DIR", rig.path("home")).envs(
        ["ANTHROPIC_API_KEY", "KUBECONFIG", "TELEGRAM_BOT_TOKEN"].map(|name| (name, "dummy")),
    );
    let of_agent = Watched::piped(turn).finish().ok().json()["env"].clone();
    let of_launcher = rig.read("home/seen");
    for (name, expected) in [
        ("ANTHROPIC_API_KEY", (false, true)),
        ("MINE", (false, true)),
        ("KUBECONFIG", (true, false)),
        ("QUEUE", (true, false)),
        ("CLAUDE_CONFIG_DIR", (false, false)),
        ("TELEGRAM_BOT_TOKEN", (false, false)),
    ] {
        let found = (of_launcher.contains(&format!("{name}=")), of_agent[name].is_string());
        assert_eq!(found, expected, "{name}");
    }
}

#[test]
fn the_wait_for_a_machine_is_told() {
    let rig = queued();
    let turn = rig.start(&[Step::say("here")], &[]);
    turn.expect_err("Waiting for a machine for scripted, through `launch`.");
    assert_eq!(rig.journal.pids(), [0; 0]);
    fs::write(rig.path("gate"), "").unwrap();
    let run = turn.finish().ok().told(&format!("scripted runs on {}.", this_machine()));
    assert_eq!(run.stdout, "here\n");
}

#[test]
fn a_wait_that_is_stopped_ends_the_launcher() {
    let rig = launched_by(
        r#"echo $$ >"$HOME/pid"; read -r greeting; echo >"$HOME/../gate"; exec sleep 600"#,
    );
    let gate = rig.fifo();
    let turn = rig.start(&[Step::say("never")], &[]);
    fs::read(gate).unwrap();
    turn.signal(Signal::INT);
    turn.finish().exited(130);
    await_exit(rig.read("home/pid").trim().parse().unwrap());
    assert_eq!(rig.prompts(), [""; 0]);
}

#[test]
fn a_chat_spawns_at_once_and_sees_its_first_message_wait() {
    const DM: Place = Place::direct(1);
    let (rig, chat) = (queued(), FakeChat::start(Platform::Telegram));
    let owner = chat.platform.user_id(1);
    rig.configure(json!({ "channels": { "telegram": chat.config() } }));
    rig.configure(json!({
        "channels": { "telegram": { "dmPolicy": "allowlist", "allowFrom": [owner] } },
        "commands": { "ownerAllowFrom": [format!("telegram:{owner}")] },
        "acp": { "defaultAgent": "scripted", "cwd": rig.path("repo") },
    }));
    let _gateway = rig.serve().connected();
    chat.ask(1, &DM, "/acp spawn scripted --bind here", "through `launch` with its first message.");
    chat.ask(1, &DM, "/acp status", "Machine: none yet; it starts through `launch`");
    assert!(!rig.path("home/pid").exists());

    chat.say(1, &DM, "hello");
    chat.expect_preview(&DM, "Waiting for a machine");
    fs::write(rig.path("gate"), "").unwrap();
    chat.expect(&DM, "echo: hello");
    chat.ask(1, &DM, "/acp status", &format!("Machine: {}, through `launch`", this_machine()));
}

#[test]
fn a_sandbox_is_refused_wherever_it_is_asked_for() {
    let rig = launched_by(r#"touch "$HOME/launched"; exec "$@""#);
    let words = "asks for a sandbox, and scripted runs through `launch`";
    rig.refusal(&["--sandbox"], &["--sandbox asks", words, "Nothing was run."]);
    rig.say("/acp spawn scripted --sandbox", &[]).exited(1).told(words);

    rig.configure(json!({ "acp": { "sandbox": { "mode": "workspace" } } }));
    rig.refusal(&[], &["acp.sandbox.mode asks", words]);
    for command in ["/acp spawn scripted", "/acp sessions --native scripted"] {
        rig.say(command, &[]).exited(1).told(words);
    }
    holds(rig.drover(&["doctor"]).exited(1).stdout, &[words]);
    assert!(!rig.path("home/launched").exists());

    set(&rig, json!({ "sandbox": { "mode": "off" } }));
    assert_eq!(rig.say("hi", &[]).ok().stdout, "echo: hi\n");
}

#[test]
fn a_launcher_that_is_written_wrongly_runs_nothing_here() {
    let either = "give either `ssh`, with a host, or `command`";
    for (launcher, words) in [
        (json!({}), either),
        (json!({ "host": "build" }), either),
        (json!({ "ssh": "build", "command": "srun" }), either),
        (json!("ssh build"), "expected an object with `ssh` or `command`"),
        (json!(["srun"]), "is a list; expected an object"),
        (json!({ "ssh": "-oProxyCommand=true" }), "`ssh` takes one host"),
        (json!({ "ssh": "build -p 22" }), "put options in `args`"),
        (json!({ "command": " " }), "`command` is empty"),
        (json!({ "command": "srun 'open" }), "close the quote"),
        (json!({ "command": "env", "folders": { "/src": "~/src" } }), "takes absolute paths"),
        (json!({ "command": "env", "silenceSeconds": 1 }), "at least 5"),
        (json!({ "command": "env", "env": { "A=B": "" } }), "is not a variable's name"),
        (json!({ "command": "env", "folder": {} }), "launcher.folders?"),
    ] {
        let rig = Rig::new();
        set(&rig, json!({ "launcher": launcher }));
        let run = rig.say("hi", &[]).told("acp.agents.scripted.launcher").told(words);
        assert!(run.code != Some(0) && rig.journal.pids().is_empty(), "{run:#?}");
    }
}

#[test]
fn a_start_that_fails_names_the_cause_and_the_setting() {
    let launcher = |settings: Value| json!({ "launcher": settings });
    let by = |script: &str| launcher(json!({ "command": "sh -c", "args": [script] }));
    let leaky = json!({
        "command": "sh -c 'echo no queue for $QUEUE_TOKEN >&2; exit 7'",
        "env": { "QUEUE_TOKEN": "dummy-token" },
    });
    for (settings, words) in [
        (launcher(json!({ "command": "absent" })), &["needs `absent`", "scripted.launcher"][..]),
        (launcher(leaky), &["exit status: 7", "no queue for ${QUEUE_TOKEN}"]),
        (by("exec $0 </dev/null"), &["reached no machine", "with stdin passed on"]),
        (by("exec $0 2>&1"), &["mixes stderr into stdout"]),
        (by("PATH=/absent exec $0"), &["has no `grep`"]),
        (json!({ "command": "absent" }), &["needs `absent` on", "scripted.command"]),
        (json!({ "env": { "A-B": "" } }), &["a variable named \"A-B\""]),
        (json!({ "args": ["a\0b"] }), &["holds a NUL"]),
        (launcher(json!({ "folders": { "/": "/absent" } })), &["in /absent/", "launcher.folders"]),
    ] {
        let rig = direct();
        set(&rig, settings);
        rig.refusal(&[], words);
    }
}

#[test]
fn an_agent_that_exits_by_itself_has_failed_and_is_started_again_at_once() {
    let rig = direct();
    let exit = Step::Exit { code: 3, stderr: "out of luck".to_owned() };
    let words = format!("exited on {} during the turn (exit status: 3)", this_machine());
    let run = rig.run(&[exit], &["--json"]);
    assert!(!run.stderr.contains("drover-"), "{run:#?}");
    failure(run, &[&words, "out of luck"]);
    assert!(!rig.say("again", &[]).ok().stderr.contains("sure to have ended"));
}

#[test]
fn what_exists_only_here_is_not_offered() {
    let rig = direct();
    rig.cast("scripted", Profile { http_mcp: true, ..Profile::default() });
    let servers = json!({ "own": { "command": "cat" } });
    rig.configure(json!({ "acp": { "openClawToolsMcpBridge": true, "mcpServers": servers } }));
    let _gateway = rig.serve();
    rig.say("hi", &[]).ok().told("so it gets none of Drover's tools");
    assert_eq!(
        rig.journal.params_of("session/new")[0]["mcpServers"],
        json!([{ "name": "own", "command": "cat", "args": [], "env": [] }])
    );
}

#[test]
fn the_doctor_runs_no_template_and_a_handoff_makes_up_no_command() {
    let rig = launched_by(r#"touch "$HOME/launched"; exec "$@""#);
    holds(rig.drover(&["doctor"]).stdout, &["harnesses.scripted: It was not started"]);
    assert!(!rig.path("home/launched").exists());

    rig.install("gemini");
    let folders = json!({ rig.path("repo").to_str().unwrap(): rig.path("agent") });
    let gemini = json!({ "launcher": { "command": "launch", "folders": folders } });
    rig.configure(json!({ "acp": { "agents": { "gemini": gemini } } }));
    rig.say("hi", &["--agent", "gemini"]).ok();
    let answer = rig.say("/acp handoff", &["--agent", "gemini"]).ok().stdout;
    assert!(!answer.contains("--resume"), "{answer}");
    holds(
        answer,
        &["gemini runs through `launch`", &format!("in {}.", rig.path("agent").display())],
    );
}
