use std::os::unix::fs::PermissionsExt;

use drover_testkit::Watched;
use drover_testkit::model::Move;
use serde_json::json;

use super::Bench;
use crate::gateway::holds;
use crate::rig::failure;

#[test]
fn calls_that_come_together_take_effect_in_their_order() {
    let bench = Bench::new();
    let patch = "*** Begin Patch\n*** Update File: src/a.txt\n*** Move to: b.txt\n@@\n one\n-2\n+two\n*** Add File: c.txt\n+new\n*** End Patch";
    let calls = [
        ("write", json!({ "path": "src/a.txt", "content": "1\n2\n" })),
        ("edit", json!({ "path": "src/a.txt", "edits": [{ "oldText": "1", "newText": "one" }] })),
        ("apply_patch", json!({ "input": patch })),
        ("read", json!({ "path": "b.txt", "offset": 2 })),
        ("ls", json!({})),
    ];
    let run = bench.play([Move::calls(calls)], &super::ALLOW).ok();
    assert!(run.stdout.ends_with("--\ntwo\n\n--\nb.txt\nc.txt\nsrc/\n"), "{}", run.stdout);
    assert_eq!([bench.read("repo/b.txt"), bench.read("repo/c.txt")], ["one\ntwo\n", "new\n"]);
}

#[test]
fn an_edit_keeps_a_files_mark_and_line_ends_and_one_that_does_not_fit_changes_nothing() {
    let bench = Bench::new();
    bench.write("repo/a", "\u{feff}one\r\ntwo\r\ntwo\r\n");
    let edit = |old: &str| {
        bench.result(
            "edit",
            json!({ "path": "a", "edits": [{ "oldText": old, "newText": "1\n2" }] }),
        )
    };
    holds(edit("two"), &["more than once"]);
    holds(edit("three"), &["does not hold"]);
    let half =
        "*** Begin Patch\n*** Add File: b\n+b\n*** Update File: a\n@@\n-four\n+4\n*** End Patch";
    holds(bench.result("apply_patch", json!({ "input": half })), &["Error"]);
    edit("one\ntwo");
    assert_eq!(
        (bench.read("repo/a").as_str(), bench.path("repo/b").exists()),
        ("\u{feff}1\r\n2\r\ntwo\r\n", false)
    );
    bench.write("repo/a", b"caf\xe9 two");
    holds(edit("two"), &["is not UTF-8"]);
}

#[test]
fn a_long_file_comes_in_bounded_pieces_that_join_to_the_whole() {
    let bench = Bench::new();
    let text = (0..9000).map(|number| format!("línea {number}\n")).collect::<Vec<_>>().concat();
    bench.write("repo/long", &text);
    let (mut whole, mut offset) = (String::new(), 1);
    loop {
        let piece = bench.result("read", json!({ "path": "long", "offset": offset }));
        assert!(piece.len() <= 32 << 10);
        let Some((piece, next)) = piece.split_once("[There is more; go on with offset=") else {
            break whole += &piece;
        };
        (whole, offset) = (whole + piece, next.trim_end_matches(']').parse().unwrap());
    }
    assert_eq!(whole + "\n", text);
    holds(bench.result("read", json!({ "path": "/dev/zero" })), &["no ordinary file"]);
}

#[test]
fn only_a_read_that_stays_in_the_workspace_needs_no_permission() {
    let bench = Bench::new();
    bench.write("repo/inside", "fine");
    std::os::unix::fs::symlink(
        bench.write("home/private", "a secret").parent().unwrap(),
        bench.path("repo/door"),
    )
    .unwrap();
    assert_eq!(
        bench.play([Move::call("read", json!({ "path": "inside" }))], &[]).ok().stdout,
        "fine\n"
    );
    let outside = [
        ("read", "../home/private"),
        ("read", "door/private"),
        ("read", "~/private"),
        ("ls", "door"),
        ("read", "missing/../door/private"),
    ];
    for (tool, path) in outside {
        let run = bench.play([Move::call(tool, json!({ "path": path }))], &[]);
        assert!(
            run.stderr.contains("Permission prompt unavailable") || run.stdout.starts_with("Error"),
            "{run:#?}"
        );
    }
    for (tool, arguments) in [
        ("write", json!({ "path": "new", "content": "" })),
        ("exec", json!({ "command": "touch new" })),
    ] {
        assert_eq!(
            failure(bench.play([Move::call(tool, arguments.clone())], &["--json"]), &[]),
            "permission_unavailable"
        );
        holds(
            bench.play([Move::call(tool, arguments)], &["--permissions", "deny-all"]).ok().stdout,
            &["Permission was denied"],
        );
    }
    bench.configure(json!({ "tools": { "fs": { "workspaceOnly": true } } }));
    holds(bench.result("read", json!({ "path": "door/private" })), &["outside the workspace"]);
    assert!(
        !bench.path("repo/new").exists()
            && !bench.model.last().body.to_string().contains("a secret")
    );
}

#[test]
fn a_file_that_changes_while_its_edit_waits_for_a_person_is_left_alone() {
    let bench = Bench::new();
    bench.write("repo/a", "old\n");
    let prompt =
        bench.model.script([Move::call("write", json!({ "path": "a", "content": "new\n" }))]);
    let mut run = Watched::at_terminal(bench.main_turn(&prompt, &[]));
    run.expect_err("+new");
    run.expect_err("Allow?");
    bench.write("repo/a", "the user's\n");
    run.send("y\n");
    run.expect_out("has changed since");
    run.finish().ok();
    assert_eq!(bench.read("repo/a"), "the user's\n");
}

#[test]
fn each_layer_of_the_config_only_takes_tools_away() {
    let bench = Bench::configured(
        json!({ "tools": { "profile": "coding", "deny": ["group:runtime", "write", "sessions_*"] } }),
    );
    assert_eq!(
        bench.tools(),
        ["read", "ls", "edit", "ask_user", "session_status", "agents_list", "cron"]
    );
    holds(bench.result("exec", json!({ "command": "touch new" })), &["no tool \"exec\""]);
    bench.configure(json!({ "agents": { "entries": { "main": { "tools": { "allow": ["exec", "READ", "ls"], "byProvider": { "lab": { "deny": ["ls"] } } } } } } }));
    assert_eq!(bench.tools(), ["read"]);
}

#[test]
fn what_a_model_was_shown_in_place_of_a_files_bytes_is_not_written_back() {
    let key = "sk-dummy-0123456789";
    let bench = Bench::configured(
        json!({ "models": { "providers": { "lab": { "apiKey": key }, "ollama": { "apiKey": "ollama" } } } }),
    );
    for (bytes, shown, refusal) in [
        (format!("ollama {key}").into_bytes(), "ollama [secret]", "stands for a key"),
        (b"caf\xe9".to_vec(), "caf\u{fffd}", "not UTF-8"),
    ] {
        let file = bench.write("repo/a", &bytes);
        assert!(bench.result("read", json!({ "path": "a" })).ends_with(shown));
        holds(
            bench.result("write", json!({ "path": "a", "content": format!("{shown}\nmore") })),
            &[refusal],
        );
        assert_eq!(std::fs::read(file).unwrap(), bytes);
    }
    bench.write("repo/a", format!("{}{key}", "word ".repeat(6511)));
    assert!(!bench.result("read", json!({ "path": "a" })).contains("sk-dummy"));
    bench.write("repo/a", "\u{feff}one\r\n");
    bench.result("write", json!({ "path": "a", "content": "one\ntwo\n" }));
    assert_eq!(bench.read("repo/a"), "\u{feff}one\r\ntwo\r\n");
}

#[test]
fn a_change_respects_links_and_modes_and_tells_nothing_of_a_file_that_may_not_be_read() {
    let bench = Bench::new();
    let patch = |body: &str| {
        bench.result(
            "apply_patch",
            json!({ "input": format!("*** Begin Patch\n{body}\n*** End Patch") }),
        )
    };
    std::os::unix::fs::symlink(bench.program("repo/script", "old\n"), bench.path("repo/link"))
        .unwrap();
    holds(patch("*** Delete File: link"), &["is a link"]);
    patch("*** Update File: script\n*** Move to: moved\n@@\n-old\n+new");
    assert_eq!(bench.path("repo/moved").metadata().unwrap().permissions().mode() & 0o777, 0o755);
    std::fs::set_permissions(bench.path("repo/moved"), std::fs::Permissions::from_mode(0o444))
        .unwrap();
    holds(bench.result("write", json!({ "path": "moved", "content": "" })), &["is read-only"]);

    bench.configure(json!({ "acp": { "nonInteractivePermissions": "deny" } }));
    let private = bench.write("home/private", "pin=12 pin=12");
    let calls = [
        ("edit", json!({ "path": private, "edits": [{ "oldText": "pin=", "newText": "" }] })),
        ("write", json!({ "path": private, "content": "" })),
    ];
    let events = bench.play([Move::calls(calls)], &["--stream-json"]).ok().stdout;
    assert!(
        events.contains("Permission was denied")
            && !events.contains("more than once")
            && !events.contains("pin=12"),
        "{events}"
    );
}

#[test]
fn a_slip_in_a_limit_is_named_and_an_allowed_edit_allows_no_patch() {
    let bench = Bench::configured(
        json!({ "tools": { "allow": ["edit"], "deny": ["group:shell", "apply-patch", "browser", "group:web"] } }),
    );
    let warnings = bench
        .tell("hi", &[])
        .ok()
        .told("one of the groups automation, fs")
        .told("did you mean apply_patch?")
        .stderr;
    assert_eq!((warnings.lines().count(), bench.tools()), (2, vec!["edit".to_owned()]));
    bench.configure(json!({ "tools": { "exec": { "ask": "Always" } } }));
    bench.tell("hi", &[]).exited(1).told("tools.exec.ask");
}

#[test]
fn a_checkpoint_waits_for_the_first_tool_that_may_write_and_still_undoes_it() {
    let bench = Bench::new();
    crate::worktrees::make_repository(&bench);
    assert_eq!(bench.result("read", json!({ "path": "a" })).trim_end(), "a");
    assert!(!bench.path("home/.drover/checkpoints").exists());
    bench.result("write", json!({ "path": "a", "content": "new" }));
    bench.drover(&["sessions", "undo", "agent:main:main"]).ok();
    assert_eq!(bench.read("repo/a"), "a\n");
    bench.result("read", json!({ "path": "a" }));
    holds(bench.model.last().texts("user").concat(), &["has undone"]);
}
