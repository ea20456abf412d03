use std::fs;
use std::os::unix::fs::PermissionsExt;

use drover_testkit::Watched;
use serde_json::json;

use crate::rig::Rig;

const FILE: &str = "home/.drover/drover.json5";

#[test]
fn an_edit_keeps_comments_references_and_layout() {
    let before = "// Mine.\n{\n  acp: {\n    defaultAgent: 'claude', // For now.\n    agents: { x: { command: 'x', env: { KEY: '${SECRET}' } } },\n    timeoutSeconds: 5,\n  },\n}\n";
    let after = before.replace("'claude'", "\"codex\"").replace("    timeoutSeconds: 5,\n", "");
    for save in [str::to_owned, |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
        let rig = Rig::bare();
        rig.write_config(save(before));
        for args in [
            &["config", "set", "acp.defaultAgent", "codex"][..],
            &["config", "unset", "acp.timeoutSeconds"],
        ] {
            let mut command = rig.command(args);
            command.env("SECRET", "hunter2");
            Watched::piped(command).finish().ok();
        }
        assert_eq!(rig.read(FILE), save(&after));
    }
}

#[test]
fn values_are_json5_or_else_text_and_a_new_file_is_private() {
    let rig = Rig::bare();
    for (key, typed) in [
        ("plugins.entries.acpx.enabled", "true"),
        ("acp.allowedAgents", "['a', 'b', 'c']"),
        ("acp.allowedAgents[1]", "x"),
        ("acp.allowedAgents.3", "y"),
        ("acp.agents.x.command", "say \"it\" \\ // now"),
        ("acp.agents.x.env.PORT", "8080"),
        ("acp.agents.x.env[\"A.B\"]", "${HOME}"),
        ("agents.list[0].id", "ops"),
    ] {
        rig.drover(&["config", "set", key, typed]).ok();
    }
    rig.drover(&["config", "unset", "acp.allowedAgents[0]"]).ok();
    let x =
        json!({ "command": "say \"it\" \\ // now", "env": { "PORT": "8080", "A.B": "${HOME}" } });
    let expected = json!({
        "plugins": { "entries": { "acpx": { "enabled": true } } },
        "acp": { "allowedAgents": ["x", "c", "y"], "agents": { "x": x } },
        "agents": { "list": [{ "id": "ops" }] },
    });
    assert_eq!(serde_json::from_str::<serde_json::Value>(&rig.read(FILE)).unwrap(), expected);
    assert_eq!(rig.config_file().metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_bad_value_or_a_misplaced_key_writes_nothing_and_gives_the_full_path() {
    let rig = Rig::bare();
    let text = "{ acp: { enabled: true }, agents: { list: [{ id: 'a' }] } }";
    rig.write_config(text);
    for (args, words) in [
        (&["set", "acp.permissionMode", "yolo"][..], "acp.permissionMode: unknown value"),
        (&["set", "acp", "{ agents: { x: { args: 1 } } }"], "acp.agents.x.args"),
        (&["set", "permissionMode", "strict"], "did you mean acp.permissionMode?"),
        (
            &["set", "plugins.entries.acpx.permissionMode", "strict"],
            "plugins.entries.acpx.permissionMode: no such key",
        ),
        (&["set", "zebra.stripes", "1"], "zebra: no such key"),
        (&["set", "acp.enabled.deeper", "1"], "acp.enabled.deeper"),
        (&["set", "agents.list[5].id", "b"], "agents.list[5].id"),
        (&["set", "acp.defaultAgent", "claude", "--strict-json"], "not valid JSON5"),
        (&["unset", "acp.defaultAgent"], "acp.defaultAgent is not set"),
        (&["unset", "agents.list[0].id"], "needs an `id`"),
    ] {
        rig.drover(&[&["config"], args].concat()).exited(1).told("Nothing was written").told(words);
        assert_eq!(rig.read(FILE), text);
    }
    rig.drover(&["config", "get", "acp.defaultAgent"]).exited(1).told("is not set");
}

#[test]
fn a_broken_config_can_be_repaired_one_key_at_a_time() {
    let rig = Rig::bare();
    rig.write_config("{ acp: { permissionMode: 'yolo', enabeld: true } }");
    rig.drover(&["config", "unset", "acp.enabeld"]).ok();
    rig.drover(&["config", "set", "acp.permissionMode", "strict"]).ok();
    rig.drover(&["config", "validate"]).ok();
}

#[test]
fn an_edit_goes_to_the_included_file_that_holds_the_key() {
    let rig = Rig::bare();
    let main = "{ acp: { $include: 'acp.json5' } }";
    rig.write_config(main);
    rig.write("home/.drover/acp.json5", "{\n  enabled: true, // Yes.\n}");
    rig.drover(&["config", "set", "acp.enabled", "false"]).ok();
    rig.drover(&["config", "set", "acp.defaultAgent", "demo"]).ok();
    assert_eq!(rig.read(FILE), main);
    assert_eq!(
        rig.read("home/.drover/acp.json5"),
        "{\n  enabled: false, // Yes.\n  \"defaultAgent\": \"demo\",\n}"
    );

    rig.write_config("{ acp: { $include: 'acp.json5', enabled: true } }");
    rig.drover(&["config", "unset", "acp.enabled"])
        .exited(1)
        .told("also set at")
        .told("acp.json5:2");
}

#[test]
fn a_linked_config_stays_a_link_and_keeps_its_mode() {
    let rig = Rig::bare();
    let target = rig.write("dotfiles/drover.json5", "{}");
    fs::set_permissions(&target, fs::Permissions::from_mode(0o640)).unwrap();
    fs::create_dir(rig.path("home/.drover")).unwrap();
    std::os::unix::fs::symlink(&target, rig.config_file()).unwrap();
    rig.drover(&["config", "set", "acp.enabled", "false"]).ok();
    assert!(rig.config_file().is_symlink() && rig.read("dotfiles/drover.json5").contains("false"));
    assert_eq!(target.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn edits_made_at_once_all_last() {
    let rig = Rig::bare();
    let set = |number| {
        Watched::piped(rig.command(&[
            "config",
            "set",
            &format!("acp.agents.a{number}.command"),
            "x",
        ]))
    };
    for run in (0..8).map(set).collect::<Vec<_>>() {
        run.finish().ok();
    }
    assert_eq!(
        rig.drover(&["config", "get", "acp.agents"]).ok().json().as_object().unwrap().len(),
        8
    );
}

#[test]
fn edits_reach_list_items_second_homes_and_text_that_looks_like_json() {
    let rig = Rig::bare();
    rig.write_config("{ acp: { allowedAgents: [\n  'a', // Mine.\n], cwd: '/a' }, plugins: { entries: { acpx: { config: { cwd: '/b' } } } } }");
    rig.drover(&["config", "set", "acp.allowedAgents[0]", "b"]).ok();
    assert!(rig.read(FILE).contains("\"b\", // Mine."), "{}", rig.read(FILE));
    rig.drover(&["config", "unset", "acp.cwd"]).ok();
    rig.drover(&["config", "get", "acp.cwd"]).exited(1);
    rig.drover(&["config", "set", "acp.agents.opencode.env.RULES", "{\"a\":1}"]).ok();
    assert_eq!(
        rig.drover(&["config", "get", "acp.agents.opencode.env.RULES"]).stdout,
        "{\"a\":1}\n"
    );
}
