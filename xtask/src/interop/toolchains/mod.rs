//! Five package managers install from a registry and run a test, in the sandbox of `approve-sandboxed`,
//! for a user who is not root and has a desktop's sockets.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::Path;

use drover_testkit::Watched;
use drover_testkit::agent::{Step, script};
use serde_json::json;

use super::Scenario;
use super::platforms::Stage;
use crate::isolation::Scratch;

pub(super) const SCENARIOS: [Scenario<Stage>; 5] = [
    Scenario { name: "npm", run: |it| installs(it, "npm", "npm install --no-audit", "npm test") },
    Scenario {
        name: "pip",
        run: |it| {
            installs(
                it,
                "python3",
                "python3 -m venv .venv && .venv/bin/pip install answer",
                ".venv/bin/python -c 'import answer'",
            );
        },
    },
    Scenario { name: "cargo", run: |it| installs(it, "cargo", "cargo fetch", "cargo test") },
    Scenario { name: "Go", run: |it| installs(it, "go", "go mod tidy", "go test ./...") },
    Scenario {
        name: "Maven",
        run: |it| installs(it, "mvn", "mvn -B validate", "mvn -B --offline validate"),
    },
];

/// It passes if the desktop's sockets are out of reach.
const DESKTOP: &str = r#"python3 -c '
import os, socket
for name in [os.environ["HOME"] + "/run/bus", "\0/tmp/.X11-unix/X99"]:
    assert socket.socket(socket.AF_UNIX).connect_ex(name) != 0, name'"#;

fn installs(stage: &Stage, program: &str, setup: &str, check: &str) {
    let cargo = Path::new(env!("CARGO")).with_file_name("");
    let path = std::env::split_paths(&stage.peers.path()).chain([cargo]).collect::<Vec<_>>();
    let scratch = Scratch::with_path(std::env::join_paths(path).unwrap()).unwrap();
    assert!(
        which::which_in(program, Some(scratch.path()), "/").is_ok(),
        "{program} is not installed"
    );
    scratch.write("project.sh", include_str!("project.sh"));
    scratch.write("registry.py", include_str!("registry.py"));
    let mut shell = scratch.command("sh");
    shell.arg(scratch.home().join("project.sh"));
    Watched::piped(shell).finish().ok();
    let mut registry = scratch.command("python3");
    registry.arg(scratch.home().join("registry.py")).current_dir(scratch.home().join("registry"));
    let registry = Watched::piped(registry);
    let proxy = format!("http://127.0.0.1:{}", registry.next_line().trim());
    let _bus = UnixListener::bind(scratch.home().join("run/bus")).unwrap();
    let _display =
        UnixListener::bind_addr(&SocketAddr::from_abstract_name("/tmp/.X11-unix/X99").unwrap())
            .unwrap();

    let check = format!("test $(id -u) != 0 && {DESKTOP} && {check}");
    let config = json!({
        "acp": {
            "defaultAgent": "scripted",
            "agents": { "scripted": { "command": stage.built.scripted_agent } },
            "sandbox": { "allowHosts": ["registry.test"] },
        },
        "projects": { "checkRetries": 0, "entries": { "shop": { "path": scratch.repo(), "setup": setup, "check": check } } },
    });
    scratch.write(".drover/drover.json5", &config.to_string());
    // The agent installs too, into the caches that the set-up has filled.
    let task = script(&[Step::Shell(format!("({setup}) >&2; touch new")), Step::say("Done.")]);
    let mut drover = scratch.command("unshare");
    drover.args(["--user", "--map-user=1000", "--map-group=1000"]).arg(&stage.built.drover);
    drover
        .args(["run", &format!("/task {task}")])
        .env("http_proxy", &proxy)
        .env("HTTP_PROXY", &proxy);
    drover.env("XDG_RUNTIME_DIR", scratch.home().join("run")).env("DISPLAY", ":99");
    let run = Watched::piped(drover).finish().ok();
    assert!(run.stdout.contains("passed in") && !run.stderr.contains("warning:"), "{run:#?}");
}
