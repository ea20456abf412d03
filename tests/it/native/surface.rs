use drover_testkit::model::Move;
use serde_json::json;

use super::{Bench, hooks};
use crate::gateway::holds;

#[test]
fn search_hides_all_but_the_core_and_what_it_finds_can_be_called() {
    let bench = Bench::configured(json!({ "tools": { "toolSearch": "tools" } }));
    let core = [
        "read",
        "ls",
        "write",
        "edit",
        "apply_patch",
        "exec",
        "process",
        "ask_user",
        "sessions_yield",
    ];
    assert_eq!(bench.tools(), [&core[..], &["tool_search", "tool_describe", "tool_call"]].concat());
    holds(bench.result("tool_search", json!({ "query": "spawn a child" })), &["sessions_spawn"]);
    holds(bench.result("tool_describe", json!({ "id": "sessions_list" })), &["activeMinutes"]);
    holds(
        bench.result("tool_call", json!({ "id": "sessions_list", "args": {} })),
        &["agent:main:main"],
    );
    holds(
        bench.result("tool_call", json!({ "id": "tool_call", "args": {} })),
        &["no tool \"tool_call\""],
    );
    bench.configure(json!({ "tools": { "toolSearch": "directory" } }));
    bench.tools();
    holds(bench.model.last().texts("system").concat(), &["- sessions_list: List recent sessions"]);
    bench.configure(json!({ "tools": { "toolSearch": true } }));
    assert_eq!(bench.tools(), [&core[..], &["tool_search_code"]].concat());
    let script = "const found = JSON.stringify(await openclaw.tools.search('agents')); return found + await openclaw.tools.call('agents_list')";
    holds(
        bench.result("tool_search_code", json!({ "code": script })),
        &["agents_list", "requester"],
    );
}

#[test]
fn a_small_local_model_gets_few_tools_unless_search_is_turned_off() {
    let bench = Bench::configured(json!({ "agents": { "defaults": { "model": "lab/small" } } }));
    assert_eq!(
        bench.tools(),
        ["read", "ls", "write", "edit", "exec", "tool_search", "tool_describe", "tool_call"]
    );
    bench.configure(json!({ "tools": { "toolSearch": false } }));
    assert_eq!(bench.tools().len(), 16);
}

#[test]
fn calls_from_code_pass_the_lists_the_hooks_and_the_permission_profile() {
    let bench = Bench::configured(json!({ "tools": { "codeMode": true, "deny": ["ls"] } }));
    hooks(
        &bench,
        "guard",
        &[("before_tool_call", r#"if grep -q '"path":"blocked"'; then echo '{"block":true}'; fi"#)],
    );
    assert_eq!(bench.tools(), ["exec", "wait"]);
    let code = "for (const call of [() => tools.ls({}), ...['blocked', 'fine'].map(path => () => tools.write({ path, content: '' }))])
        console.log(await call().catch(error => error.message.slice(0, 17)))";
    let attempt =
        |flags| bench.play([Move::call("exec", json!({ "code": code }))], flags).ok().stdout;
    assert_eq!(
        attempt(&["--permissions", "deny-all"]),
        "There is no tool \nBlocked by the pl\nPermission was de\n"
    );
    assert!(!bench.path("repo/fine").exists());
    assert_eq!(attempt(&super::ALLOW), "There is no tool \nBlocked by the pl\nDone: fine.\n");
}
