use serde_json::json;

use super::Bench;
use crate::gateway::holds;

fn sandboxed(access: &str) -> Bench {
    let bench = Bench::configured(
        json!({ "agents": { "defaults": { "sandbox": { "mode": "all", "workspaceAccess": access } } } }),
    );
    bench.write("repo/own", "the user's");
    bench.write("repo/.git/commondir", "");
    std::os::unix::fs::symlink(bench.write("home/private", "a secret"), bench.path("repo/door"))
        .unwrap();
    bench
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn commands_and_file_tools_have_the_same_reach() {
    for (access, reads, writes) in [("none", false, false), ("ro", true, false), ("rw", true, true)]
    {
        let bench = sandboxed(access);
        let [own, door, private, git] =
            ["repo/own", "repo/door", "home/private", "repo/.git/commondir"]
                .map(|it| bench.path(it).display().to_string());
        for (path, text, is_readable) in
            [(&own, "the user's", reads), (&door, "a secret", false), (&private, "a secret", false)]
        {
            let results = [
                bench.result("read", json!({ "path": path })),
                bench.result("exec", json!({ "command": format!("cat {path}") })),
            ];
            assert_eq!(
                results.each_ref().map(|it| it.contains(text)),
                [is_readable; 2],
                "{access} {results:?}"
            );
        }
        for (path, is_writable) in [(&own, writes), (&private, false), (&git, false)] {
            bench.result("write", json!({ "path": path, "content": "tool" }));
            bench.result("exec", json!({ "command": format!("echo ' command' >> {path}") }));
            let text = std::fs::read_to_string(path).unwrap();
            assert_eq!(
                [text.contains("tool"), text.contains("command")],
                [is_writable; 2],
                "{access} {path}"
            );
        }
        bench.result("write", json!({ "path": "note", "content": "shared" }));
        holds(
            bench.result("exec", json!({ "command": "cat note; echo; grep -c : /proc/net/dev" })),
            &["shared\n1\n"],
        );
    }
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn the_scope_says_who_shares_the_private_folder() {
    for (scope, is_shared) in [("session", false), ("agent", true)] {
        let bench = sandboxed("none");
        bench.configure(json!({ "agents": { "defaults": { "sandbox": { "scope": scope } } } }));
        bench.result("write", json!({ "path": "note", "content": "" }));
        let listing = bench
            .play([drover_testkit::model::Move::call("ls", json!({}))], &["--session-key", "other"])
            .ok()
            .stdout;
        assert_eq!(listing == "note\n", is_shared);
    }
}

#[test]
fn if_it_cannot_be_had_nothing_runs() {
    let bench = sandboxed("rw");
    bench
        .alone(&["agent", "--agent", "main", "-m", "hi"])
        .exited(1)
        .told("Install the package bubblewrap");
    bench.program(
        "bin/bwrap",
        "#!/bin/sh\necho 'No permissions to create new namespace' >&2; exit 1\n",
    );
    assert_eq!(
        bench.refusal(
            &["--agent", "main"],
            &["agents.defaults.sandbox.mode", "No permissions", "Nothing was run"]
        ),
        "policy"
    );
    assert!(bench.model.take().is_empty());
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn a_workspace_that_holds_what_drover_runs_is_not_made_writable() {
    let bench = sandboxed("rw");
    bench.write("repo/guard/drover.plugin.json", "{}");
    bench.drover(&["plugins", "install", "--link", "guard"]).ok();
    assert_eq!(bench.refusal(&["--agent", "main"], &["could change", "plugins/guard"]), "policy");
    std::fs::remove_dir_all(bench.path("repo/guard")).unwrap();
    assert_eq!(bench.refusal(&["--agent", "main"], &["guard/drover.plugin.json"]), "config");
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn no_spawn_leads_out_of_it() {
    let bench = sandboxed("rw");
    bench.configure(json!({ "agents": { "entries": { "main": { "subagents": { "allowAgents": ["*"] } }, "free": { "sandbox": { "mode": "off" } } } } }));
    let acp = json!({ "task": "x", "runtime": "acp", "agentId": "scripted", "sandbox": "require" });
    holds(
        bench.result("sessions_spawn", acp.clone()),
        &["Sandboxed sessions cannot spawn ACP sessions"],
    );
    assert!(!bench.model.last().body["tools"].to_string().contains("acp"));
    holds(
        bench.result("sessions_spawn", json!({ "task": "x", "agentId": "free" })),
        &["must be sandboxed"],
    );
    holds(
        bench.result("sessions_spawn", json!({ "task": "x", "cwd": bench.path("home") })),
        &["outside the sandbox"],
    );
    bench
        .tell("/acp spawn scripted", &[])
        .exited(1)
        .told("Sandboxed sessions cannot spawn ACP sessions");
    bench.configure(json!({ "agents": { "defaults": { "sandbox": { "mode": "non-main" } } } }));
    holds(
        bench.result("sessions_spawn", acp),
        &["sandbox=\"require\" is unsupported for runtime=\"acp\""],
    );
    assert!(bench.tasks().is_empty() && bench.prompts().is_empty());
}
