use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use serde_json::json;

use super::{Cell, cast};

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn it_writes_only_where_it_may() {
    let cell = Cell::new(json!({ "writable": ["~/shared", "build"] }));
    cell.shell("mkdir ~/shared; echo mine >~/notes; ln -s ~ build");
    let private = cell.path("").with_extension("private");
    cell.holds(
        &[],
        "repo",
        &[
            "touch new ~/shared/new",
            "touch $TMPDIR/a /var/tmp/a $XDG_CACHE_HOME/a",
            "grep mine ~/notes",
            &format!("touch {}", private.display()),
        ],
        &[
            "touch ~/new",
            "touch build/other",
            "echo more >>~/notes",
            "ln ~/notes linked",
            "setsid -w sh -c 'touch ~/detached'",
        ],
    );
    assert!(cell.path("home/shared/new").exists() && !private.exists());
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn secrets_are_out_of_sight() {
    let cell = Cell::new(json!({}));
    cell.write("home/keys.json", r#"{ "key": "a secret" }"#);
    cell.configure(json!({ "secrets": { "providers": { "own": { "source": "file", "path": "~/keys.json" } } } }));
    cell.shell("mkdir ~/.ssh ~/.drover/gateway; for it in .ssh/id .netrc .drover/gateway/token; do echo a >~/$it; done");
    let secrets = [
        ".ssh/id",
        ".netrc",
        "keys.json",
        ".drover/gateway/token",
        ".drover/drover.json5",
        ".drover/drover.db",
    ];
    let reads = secrets.map(|it| format!("cat ~/{it} >/dev/null"));
    cell.holds(&[], "repo", &[], &reads.each_ref().map(String::as_str));

    cell.configure(json!({ "acp": { "agents": { "scripted": { "sandbox": { "hide": ["deep/.env", "missing"] } } } } }));
    cell.write("repo/deep/.env", "a");
    cell.holds(
        &[],
        "repo",
        &[],
        &[
            "cat ~/.netrc",
            "cat deep/.env",
            "mv deep moved && cat moved/.env",
            "cat ~/.drover/gateway/token",
        ],
    );
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn other_processes_and_their_sockets_are_out_of_reach() {
    let (cell, pid) = (Cell::new(json!({})), std::process::id());
    let name = cell.path("abstract").display().to_string();
    let _listeners = [
        UnixListener::bind(cell.path("home/agent.sock")).unwrap(),
        UnixListener::bind(cell.path("session.sock")).unwrap(),
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap(),
    ];
    let python = |code: &str| format!("python3 -c \"from socket import *; {code}\"");
    let connect = |path: &str| python(&format!("socket(AF_UNIX).connect('{path}')"));
    let own = python(
        "s = socket(AF_UNIX); s.bind('/tmp/own'); s.listen(); socket(AF_UNIX).connect('/tmp/own')",
    );
    let refused = [
        format!("kill -0 {pid}"),
        format!("cat /proc/{pid}/environ >/dev/null"),
        connect("$HOME/agent.sock"),
        connect("$HOME/../session.sock"),
        connect(&format!("\\0{name}")),
    ];
    // Before Linux 6.12, only a network of its own keeps an abstract socket away.
    if procfs::KernelVersion::current().unwrap() < procfs::KernelVersion::new(6, 12, 0) {
        cell.configure(json!({ "acp": { "sandbox": { "network": false } } }));
    }
    cell.holds(&[], "repo", &[&own], &refused.each_ref().map(String::as_str));
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn an_agent_keeps_its_conversations_and_cannot_change_its_settings() {
    let cell = Cell::new(json!({}));
    cast(&cell, "claude");
    cell.shell("mkdir -p ~/.claude/hooks ~/.claude/shell-snapshots; echo {} >~/.claude/settings.json; echo {} >~/.claude.json");
    cell.holds(
        &["--agent", "claude"],
        "repo",
        &["cd ~/.claude; mkdir commands shell-snapshots; touch projects/talk commands/new shell-snapshots/new"],
        &["echo >~/.claude/settings.json", "touch ~/.claude/hooks/new", "echo >~/.claude.json", "mkdir -p .claude && touch .claude/settings.json", "rm -rf .mcp.json && echo >.mcp.json"],
    );
    assert_eq!(
        cell.shell("cd ~/.claude; find projects commands shell-snapshots -type f || true"),
        "projects/talk\n"
    );
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn what_drover_itself_would_run_stays_read_only() {
    let cell = Cell::new(json!({}));
    cell.write("repo/guard/drover.plugin.json", "{}");
    cell.drover(&["plugins", "install", "--link", "guard"]).ok();
    cell.write("repo/tools/kept", "");
    let mut turn = cell.turn("hi", &["--sandbox"]);
    turn.env("PATH", format!("{}:/usr/bin:/bin", cell.path("repo/tools").display()));
    let lines =
        ["touch other", "touch tools/git", "touch guard/drover.plugin.json", "mv guard old"];
    assert_eq!(cell.successes(turn, "repo", &lines), ["touch other"]);
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn if_it_cannot_be_had_the_agent_does_not_start() {
    let cell = Cell::new(json!({ "mode": "workspace" }));
    let refuses = |flags: &[&str], why: &str| {
        assert_eq!(cell.refusal(flags, &["acp.sandbox.mode asks for a sandbox", why]), "policy");
        assert!(!cell.path("repo/results").exists());
    };
    cell.alone(&["agent", "--agent", "scripted", "-m", "hi"])
        .exited(1)
        .told("Install the package bubblewrap");
    refuses(&["--cwd", "~"], "holds your home folder");
    refuses(&["--cwd", "~/.drover"], "it is hidden there");
    refuses(&["--agent", "drover"], "works in a gateway");

    cell.configure(json!({ "acp": { "sandbox": { "writable": ["~/nowhere"] } } }));
    refuses(&[], "nowhere cannot be prepared");
    cell.shell("mkdir ~/nowhere");
    cell.configure(json!({ "gateway": { "auth": { "mode": "none" } } }));
    refuses(&["--local"], "gateway.auth.mode is none");
    cell.configure(json!({ "acp": { "sandbox": { "network": false } } }));
    cell.program(
        "bin/bwrap",
        "#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1\n",
    );
    refuses(&["--local"], "No permissions");

    cell.configure(json!({ "acp": { "sandbox": { "allowHosts": ["a.test, b.test"] } } }));
    assert_eq!(cell.refusal(&[], &["acp.sandbox.allowHosts", "such as example.com"]), "config");
}

#[test]
#[ignore = "needs bwrap; run cargo xtask ci"]
fn a_certificate_is_shown_in_a_hidden_folder_but_not_what_a_link_in_its_place_leads_to() {
    let cell = Cell::new(json!({}));
    cell.shell(
        "mkdir ~/.ssh; echo a >~/.ssh/id; echo a >~/.ssh/ca.pem; ln -s ~/.ssh/id planted.pem",
    );
    let mut turn = cell.turn("hi", &["--sandbox"]);
    turn.env("SSL_CERT_FILE", cell.path("home/.ssh/ca.pem"));
    turn.env("NODE_EXTRA_CA_CERTS", cell.path("repo/planted.pem"));
    let reads = ["cat ~/.ssh/ca.pem", "cat ~/.ssh/id", "cat planted.pem"];
    assert_eq!(cell.successes(turn, "repo", &reads), reads[..1]);
}
