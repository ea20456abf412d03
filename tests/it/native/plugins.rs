use drover_testkit::model::Move;
use serde_json::json;

use super::{Bench, MAIN, manifest};
use crate::gateway::holds;
use crate::rig::helper;

pub const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/plugins/guard");

fn moody(bench: &Bench, spare: u32) {
    let server = json!({ "command": helper(), "args": ["faulty-mcp", spare.to_string()], "timeoutSeconds": 2 });
    manifest(bench, "moody", &json!({ "mcpServers": { "main": server } }));
}

#[test]
#[ignore = "needs python3; run cargo xtask ci"]
fn the_example_is_installed_works_and_can_be_turned_off_under_a_running_gateway() {
    let bench = Bench::configured(json!({ "acp": { "permissionMode": "approve-all" } }));
    let gateway = bench.serve();
    let mut link = gateway.link();
    let calls =
        [("guard__patterns", json!({})), ("exec", json!({ "command": "echo git push --force" }))];
    let mut attempt = || link.ask(MAIN, &bench.model.script([Move::calls(calls.clone())]));
    let off = ["no tool \"guard__patterns\"", "git push --force\n[exit status: 0]"];
    holds(attempt(), &off);
    bench.drover(&["plugins", "install", EXAMPLE]).ok();
    bench.drover(&["plugins", "install", EXAMPLE]).exited(1).told("--force");
    bench.drover(&["plugins", "install", EXAMPLE, "--force", "--link"]).ok();
    holds(attempt(), &["git push .*(--force|-f\\b)\n--", "Blocked by the plugin guard"]);
    holds(
        bench.drover(&["plugins"]).ok().stdout,
        &["acpx     on     built in", "guard    on     MCP server guard, before_tool_call"],
    );
    bench.drover(&["plugins", "disable", "guard"]).ok();
    holds(attempt(), &off);
}

#[test]
fn openclaws_own_two_are_built_in_and_nothing_else_of_its_installs() {
    let bench = Bench::new();
    bench.program("bin/copilot", "#!/bin/sh\n");
    for package in ["@openclaw/acpx", "@openclaw/copilot@2026.9.6"] {
        holds(bench.drover(&["plugins", "install", package]).ok().stdout, &["is built in"]);
    }
    bench
        .drover(&["plugins", "install", "@openclaw/matrix"])
        .exited(1)
        .told("a folder with a drover.plugin.json");
    bench.drover(&["plugins", "enable", "nothing"]).exited(1).told("There is no plugin");
}

#[test]
fn a_slip_in_a_manifest_stops_everything_until_the_plugin_is_turned_off() {
    let bench = Bench::new();
    manifest(&bench, "typo", &json!({ "hooks": [{ "event": "before_tool", "command": "true" }] }));
    bench.tell("hi", &[]).exited(1).told("drover.plugin.json:1").told("before_tool_call");
    bench.drover(&["plugins", "disable", "typo"]).ok();
    bench.tell("hi", &[]).ok();
}

#[test]
fn a_server_that_crashes_or_hangs_costs_its_own_call_only_and_none_outlives_the_command() {
    let bench = Bench::new();
    moody(&bench, 0);
    manifest(
        &bench,
        "dud",
        &json!({ "mcpServers": { "main": { "command": "sh", "args": ["-c", "echo no such module >&2; exit 1"] } } }),
    );
    let calls = ["crash", "echo", "hang", "echo"].map(|name| format!("moody__{name}"));
    let run = bench
        .play(
            [Move::calls(calls.iter().map(|name| (name.as_str(), json!({ "text": "hi" }))))],
            &super::ALLOW,
        )
        .ok()
        .told("plugin dud")
        .told("no such module");
    let results: Vec<_> = run.stdout.trim_end().split("\n--\n").collect();
    holds(
        format!("{} {}", results[0], results[2]),
        &["ended before it answered", "no answer within 2 s"],
    );
    assert_eq!([results[1], results[3]], [r#"{"text":"hi"}"#; 2]);
    let pids = bench.read("home/.drover/plugins/moody/pids");
    assert_eq!(
        pids.lines().map(|pid| drover_testkit::is_alive(pid.parse().unwrap())).collect::<Vec<_>>(),
        [false; 3]
    );
    bench
        .play([Move::call("moody__echo", json!({}))], &[])
        .exited(1)
        .told("Permission prompt unavailable");
}

#[test]
fn a_large_catalogue_turns_search_on_and_a_schema_is_made_fit_for_the_model() {
    let bench = Bench::new();
    moody(&bench, 40);
    assert_eq!(bench.tools().len(), 12);
    let model = json!({ "id": "one", "compat": { "unsupportedToolSchemaKeywords": ["pattern"] } });
    bench.configure(json!({ "tools": { "toolSearch": false }, "models": { "providers": { "lab": { "models": [model] } } } }));
    assert_eq!((bench.tools().len(), bench.tools()[58].as_str()), (59, "moody__spare_39"));
    assert_eq!(
        bench.model.last().body["tools"][58]["function"]["parameters"],
        json!({ "type": "object", "properties": { "text": { "type": "string" } } })
    );
}
