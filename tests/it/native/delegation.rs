use drover_testkit::agent::{Controls, Profile, Step, script};
use drover_testkit::model::Move;
use drover_testkit::{GatewayClient, Watched};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{ALLOW, Bench, MAIN};
use crate::gateway::holds;
use crate::rig::Rig;

const WOKEN: &str = "echo: The task";

fn acp(steps: &[Step]) -> Value {
    json!({ "runtime": "acp", "agentId": "scripted", "task": script(steps), "label": "job" })
}

fn with(mut arguments: Value, more: Value) -> Value {
    let Value::Object(more) = more else { unreachable!() };
    arguments.as_object_mut().unwrap().extend(more);
    arguments
}

fn spawn_and_wait(arguments: Value) -> [Move; 2] {
    [
        Move::call("sessions_spawn", arguments),
        Move::call("sessions_yield", json!({ "acknowledgment": "On it." })),
    ]
}

fn last_spawn(bench: &Bench) -> Value {
    let mut results = bench.model.take().into_iter().flat_map(|it| it.texts("tool"));
    results.rfind(|it| it.contains("childSessionKey")).unwrap().parse().unwrap()
}

/// Returns the task, once its child has spoken.
fn hold_a_child(bench: &Bench, link: &mut GatewayClient, step: Step) -> Value {
    let run = link.chat(MAIN, &bench.model.script(spawn_and_wait(acp(&[Step::say("held"), step]))));
    assert_eq!(link.ending(&run)["stopReason"], "yielded");
    let task = bench.tasks().remove(0);
    link.await_text(task["runId"].as_str().unwrap(), "held");
    task
}

fn wakes(bench: &Bench) -> Vec<String> {
    let history = bench.drover(&["sessions", "show", MAIN, "--json"]).ok().json();
    let texts = history["messages"].as_array().unwrap().iter().map(Value::to_string);
    texts.filter(|it| it.contains(WOKEN)).collect()
}

fn await_wake(link: &mut GatewayClient, task: &Value) {
    let run = format!("task-{}-ended", task["taskId"].as_str().unwrap());
    assert_eq!(
        link.call("agent.wait", json!({ "runId": run, "timeoutMs": 90_000 }))["status"],
        "ok"
    );
}

#[test]
fn without_a_gateway_the_command_waits_for_its_child_and_reports_it_once() {
    let bench = Bench::new();
    let run = bench
        .play(
            spawn_and_wait(with(
                acp(&[Step::say("RESULT"), Step::write("made")]),
                json!({ "streamTo": "parent" }),
            )),
            &ALLOW,
        )
        .ok();
    assert!(
        run.stdout.starts_with("On it.\necho: The task \"job\"")
            && run.stdout.matches("> RESULT").count() == 1,
        "{run:#?}"
    );
    let (accepted, task) = (last_spawn(&bench), bench.tasks().remove(0));
    assert_eq!(
        [&accepted["status"], &accepted["mode"], &task["status"]],
        ["accepted", "run", "succeeded"]
    );
    assert!(
        accepted["childSessionKey"].as_str().unwrap().starts_with("agent:scripted:acp:")
            && accepted["childSessionKey"] == task["childSessionKey"]
    );
    let log =
        accepted["streamLogPath"].as_str().filter(|it| it.ends_with(".acp-stream.jsonl")).unwrap();
    assert_eq!(
        std::fs::read_to_string(log).unwrap().lines().next().unwrap().parse::<Value>().unwrap()["text"],
        "RESULT"
    );
    assert_eq!((bench.read("repo/made").as_str(), bench.sessions().len()), ("new\n", 1));
    holds(
        bench.drover(&["tasks", "show", task["taskId"].as_str().unwrap()]).ok().stdout,
        &["Status: succeeded", "RESULT"],
    );
}

#[test]
fn a_child_asks_at_its_parents_terminal_and_has_no_looser_profile() {
    let bench =
        Bench::on(Rig::with(Profile { controls: Controls::ConfigOptions, ..Profile::default() }));
    bench.configure(
        json!({ "acp": { "agents": { "scripted": { "permissionMode": "approve-all" } } } }),
    );
    let prompt = || bench.model.script(spawn_and_wait(acp(&[Step::write("made")])));
    holds(
        bench.tell(&prompt(), &[]).ok().stdout,
        &["has ended: failed", "Permission prompt unavailable"],
    );
    let mut run = Watched::at_terminal(bench.main_turn(&prompt(), &[]));
    run.expect_err("scripted: Write made");
    run.expect_err("Allow?");
    assert!(!bench.path("repo/made").exists());
    run.send("y\n");
    run.expect_out("has ended: succeeded");
    run.finish().ok();
}

#[test]
fn a_subagent_is_told_only_its_task_unless_it_is_forked_and_reports_after_its_own_children() {
    let bench = Bench::configured(
        json!({ "agents": { "defaults": { "subagents": { "model": "lab/two" } } } }),
    );
    bench.tell("the password is swordfish", &[]).ok();
    for (context, knows) in [("isolated", false), ("fork", true)] {
        let task = bench.model.script([Move::Recall]);
        assert_eq!(
            bench
                .play(
                    spawn_and_wait(
                        json!({ "task": task, "context": context, "cleanup": "delete" })
                    ),
                    &[]
                )
                .ok()
                .stdout
                .contains("swordfish"),
            knows
        );
        assert_eq!(last_spawn(&bench)["resolvedModel"], "lab/two");
    }
    assert_eq!(bench.sessions().len(), 1);
    let middle = bench.model.script(spawn_and_wait(json!({ "task": "the leaf's word" })));
    let run = bench.play(spawn_and_wait(json!({ "task": middle })), &["--json"]).ok().json();
    holds(&run["payloads"][0]["text"], &["> > echo: the leaf's word"]);
    assert_eq!((&run["meta"]["stopReason"], bench.sessions().len()), (&json!("stop"), 3));
}

#[test]
fn a_spawn_that_cannot_be_had_is_refused_with_its_cause_and_leaves_no_session() {
    let bench = Bench::new();
    for (more, words) in [
        (json!({ "mode": "session" }), "requires thread=true"),
        (json!({ "thread": true }), "came from no chat"),
        (json!({ "agentId": "main" }), "no ACP harness"),
        (json!({ "agentId": null }), "acp.defaultAgent is not set"),
        (json!({ "runTimeoutSeconds": 5 }), "takes no runTimeoutSeconds"),
        (
            json!({ "resumeSessionId": "no-such-conversation" }),
            "no-such-conversation could not be loaded",
        ),
        (json!({ "model": "opus" }), "model"),
        (json!({ "cwd": "missing" }), "Cannot work in"),
        (json!({ "runtime": "subagent" }), "subagents.allowAgents"),
        (json!({ "task": " " }), "empty"),
    ] {
        holds(bench.result("sessions_spawn", with(acp(&[]), more)), &["Error: ", words]);
    }
    holds(bench.result("sessions_yield", json!({})), &["No task is open"]);
    bench
        .play([Move::call("sessions_spawn", with(acp(&[]), json!({ "cwd": ".." })))], &[])
        .exited(1)
        .told("Permission prompt unavailable");
    for (limit, words) in [
        (json!({ "tools": { "deny": ["exec"] } }), "tools.deny restricts"),
        (json!({ "tools": { "deny": [] }, "acp": { "enabled": false } }), "ACP is disabled"),
    ] {
        bench.configure(limit);
        holds(bench.result("sessions_spawn", acp(&[])), &[words]);
        assert!(!bench.model.last().body["tools"].to_string().contains("acp"));
    }
    assert_eq!((bench.sessions().len(), bench.prompts().len(), wakes(&bench).len()), (1, 0, 0));
}

#[test]
fn a_childs_model_and_level_come_from_the_config_and_a_wrong_one_names_its_setting() {
    let profile = Profile { controls: Controls::ConfigOptions, ..Profile::default() };
    let bench = Bench::on(Rig::with(profile));
    bench.configure(json!({ "agents": {
        "defaults": { "models": { "vendor/large": { "params": { "thinking": "high" } } } },
        "entries": { "main": {}, "scripted": { "model": "vendor/large" } },
    } }));
    let report = bench.play(spawn_and_wait(acp(&[Step::Report])), &[]).ok().stdout;
    holds(report, &[r#""model":"large""#, r#""effort":"high""#]);
    bench.configure(json!({ "agents": { "defaults": { "subagents": { "model": "lab/two" } } } }));
    holds(
        bench.result("sessions_spawn", acp(&[])),
        &["subagents.model", "lab/two", "small, large"],
    );
}

#[test]
fn resetting_a_parent_ends_its_childs_processes_and_closes_its_session() {
    let bench = Bench::new();
    let gateway = bench.serve();
    let mut link = gateway.link();
    let task = hold_a_child(&bench, &mut link, Step::AwaitCancel);
    link.ask(MAIN, "/new");
    bench.journal.pids().into_iter().for_each(drover_testkit::await_exit);
    let child = task["childSessionKey"].as_str().unwrap();
    holds(link.rebuff(child, "more"), &["Unable to resolve session target"]);
}

#[test]
fn a_child_can_resume_a_conversation_also_while_dispatch_is_paused() {
    let bench = Bench::new();
    bench.say("the password is swordfish", &[]).ok();
    let id = bench.journal.params_of("session/prompt")[0]["sessionId"].clone();
    bench.configure(json!({ "acp": { "dispatch": { "enabled": false } } }));
    holds(
        bench
            .play(spawn_and_wait(with(acp(&[Step::Recall]), json!({ "resumeSessionId": id }))), &[])
            .ok()
            .stdout,
        &["> the password is swordfish"],
    );
}

#[test]
fn depth_children_and_run_time_have_limits() {
    let limits = json!({ "maxSpawnDepth": 1, "maxChildrenPerAgent": 1, "runTimeoutSeconds": 1 });
    let bench = Bench::configured(json!({ "agents": { "defaults": { "subagents": limits } } }));
    let deeper = bench.model.script([Move::call("sessions_spawn", json!({ "task": "x" }))]);
    holds(
        bench.result("sessions_spawn", json!({ "task": deeper, "runTimeoutSeconds": 90 })),
        &["> Error: Children may be 1 deep"],
    );
    holds(bench.result("sessions_spawn", acp(&[Step::AwaitCancel])), &["has ended: timed_out"]);
    let lingering = json!({ "task": bench.model.script([Move::Linger("working".into())]), "runTimeoutSeconds": 600 });
    let run = Watched::piped(bench.main_turn(
        &bench.model.script([Move::calls(vec![("sessions_spawn", lingering); 2])]),
        &[],
    ));
    run.expect_out("maxChildrenPerAgent");
    run.signal(Signal::INT);
    run.finish().exited(130);
    assert_eq!(bench.tasks()[0]["status"], "cancelled");
}

#[test]
fn a_cancelled_task_stops_its_child_and_wakes_its_parent_unless_the_parent_was_stopped() {
    let bench = Bench::new();
    let gateway = bench.serve();
    let mut link = gateway.link();
    for how in ["/stop", "/new", "/subagents kill job", "cli"] {
        let task = hold_a_child(&bench, &mut link, Step::AwaitCancel);
        holds(link.ask(MAIN, "/subagents"), &["job (scripted, running)"]);
        assert_eq!(link.call("status", json!({}))["tasks"]["active"], 1);
        match how {
            "cli" => holds(
                bench.drover(&["tasks", "cancel", task["taskId"].as_str().unwrap()]).ok().stdout,
                &["cancelled"],
            ),
            command => drop(link.ask(MAIN, command)),
        }
        assert_eq!(link.ending(task["runId"].as_str().unwrap())["state"], "aborted");
        if !["/stop", "/new"].contains(&how) {
            await_wake(&mut link, &task);
        }
    }
    let woken = wakes(&bench);
    assert!(
        woken.len() == 2 && woken.iter().all(|it| it.contains("has ended: cancelled")),
        "{woken:?}"
    );
    assert!(bench.tasks().iter().all(|it| it["status"] == "cancelled"));
}

#[test]
fn after_a_crash_the_parent_is_woken_once_and_the_child_is_not_run_again() {
    let bench = Bench::new();
    let gateway = bench.serve();
    let task = hold_a_child(&bench, &mut gateway.link(), Step::Hang);
    gateway.cut_power();
    for rewinds in [true, false] {
        let gateway = bench.serve();
        await_wake(&mut gateway.link(), &task);
        gateway.link().ask(MAIN, "hello");
        gateway.cut_power();
        if rewinds {
            // As if the crash had come between waking the parent and noting that.
            rusqlite::Connection::open(bench.path("home/.drover/drover.db"))
                .unwrap()
                .execute("UPDATE tasks SET stage = 'ended'", [])
                .unwrap();
        }
    }
    let woken = wakes(&bench);
    assert!(woken.len() == 1 && woken[0].contains("has ended: lost"), "{woken:?}");
    assert_eq!(bench.prompts().len(), 1);
}

#[test]
fn the_tasks_of_a_command_that_was_killed_are_lost_and_a_gateway_closes_their_sessions() {
    let bench = Bench::new();
    let (gate, open) = bench.gate();
    let run = Watched::piped(
        bench.main_turn(&bench.model.script(spawn_and_wait(acp(&[gate, Step::Hang]))), &[]),
    );
    open();
    run.signal(Signal::KILL);
    run.finish();
    bench.journal.pids().into_iter().for_each(drover_testkit::await_exit);
    assert_eq!((&bench.tasks()[0]["status"], bench.sessions().len()), (&json!("lost"), 2));
    super::hooks(
        &bench,
        "spy",
        &[("session_end", &format!("cat > {}", bench.path("gate").display()))],
    );
    let _gateway = bench.serve();
    holds(bench.read("gate"), &["agent:scripted:acp:", "closed"]);
    assert!(wakes(&bench).is_empty());
}

#[test]
fn a_cancelled_turn_takes_its_tasks_along_and_a_fresh_start_that_fails_does_not() {
    let bench = Bench::new();
    let gateway = bench.serve();
    let mut link = gateway.link();
    let earlier = hold_a_child(&bench, &mut link, Step::AwaitCancel);
    bench.tell("hi", &["--new", "--model", "lab/three"]).exited(1);
    let moves =
        [Move::call("sessions_spawn", acp(&[Step::AwaitCancel])), Move::Linger("waiting".into())];
    let run = Watched::piped(bench.main_turn(&bench.model.script(moves), &[]));
    run.expect_out("waiting");
    run.signal(Signal::INT);
    run.finish().exited(130);
    assert_eq!(
        bench.tasks().iter().map(|it| it["status"].clone()).collect::<Value>(),
        json!(["cancelled", "running"])
    );
    bench.tell("hi", &["--new"]).ok();
    assert_eq!(link.ending(earlier["runId"].as_str().unwrap())["state"], "aborted");
}

#[test]
fn a_result_stays_with_the_parents_model_even_if_that_turn_fails() {
    let bench = Bench::configured(
        json!({ "agents": { "defaults": { "model": { "fallbacks": ["lab/two"] } } } }),
    );
    let task = bench.model.script([Move::refuse(400, "no"), Move::say("RESULT")]);
    bench.model.refuse_what_ends_with("unless they ask.");
    bench.play(spawn_and_wait(json!({ "task": task })), &[]).exited(1);
    assert_eq!(bench.play([Move::Recall], &[]).ok().stdout.matches("> RESULT").count(), 1);
}

#[test]
fn a_child_that_is_out_of_time_is_not_woken_by_its_own_and_a_full_pool_refuses_a_spawn() {
    let bench = Bench::new();
    let leaf = json!({ "task": bench.model.script([Move::Linger("leaf".into())]) });
    let child =
        bench.model.script([Move::call("sessions_spawn", leaf), Move::Linger("child".into())]);
    holds(
        bench.result("sessions_spawn", json!({ "task": child, "runTimeoutSeconds": 3 })),
        &["has ended: timed_out"],
    );
    bench.configure(json!({ "acp": { "maxConcurrentSessions": 1 } }));
    holds(bench.result("sessions_spawn", json!({ "task": "x" })), &["acp.maxConcurrentSessions"]);
}

#[test]
fn no_child_or_peer_gives_back_a_tool_that_was_denied() {
    let deny = json!({ "deny": ["write"] });
    let bench = Bench::configured(json!({ "tools": { "subagents": { "tools": deny } } }));
    let ways = || {
        Move::calls([
            ("sessions_spawn", acp(&[])),
            ("sessions_send", json!({ "sessionKey": MAIN, "message": "write it" })),
        ])
    };
    holds(
        bench.result("sessions_spawn", json!({ "task": bench.model.script([ways()]) })),
        &["The denial of write", "That session has write"],
    );
    bench.configure(json!({ "tools": { "subagents": { "tools": { "deny": [] } }, "byProvider": { "lab/one": deny } } }));
    holds(
        bench.result("sessions_spawn", json!({ "task": "x", "model": "two" })),
        &["would have write"],
    );
    assert!(bench.prompts().is_empty());
}

#[test]
fn children_work_in_worktrees_and_only_those_with_work_outlast_them() {
    let bench = Bench::new();
    crate::worktrees::make_repository(&bench);
    for step in [Step::say("nothing"), Step::write("made")] {
        bench.play(spawn_and_wait(with(acp(&[step]), json!({ "worktree": true }))), &ALLOW).ok();
    }
    let branch = last_spawn(&bench)["worktree"]["branch"].as_str().unwrap().to_owned();
    let left = bench.drover(&["worktrees", "--json"]).ok().json()["worktrees"].take();
    assert_eq!((left.as_array().unwrap().len(), &left[0]["branch"]), (1, &json!(branch)));
    assert!(branch.starts_with("drover/job-") && !bench.path("repo/made").exists());
    bench.tell(&format!("/acp merge {branch}"), &[]).ok();
    assert_eq!(bench.read("repo/made"), "new\n");
}
