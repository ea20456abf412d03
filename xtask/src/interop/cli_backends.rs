//! The real Claude CLI as a CLI backend.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use drover_testkit::Watched;
use drover_testkit::claude::Front;
use drover_testkit::model::{Move, StrictModel};
use serde_json::{Value, json};

use super::{Scenario, suite};
use crate::isolation::Scratch;
use crate::tools::{Built, Peers};

pub struct Backend {
    drover: PathBuf,
    cli: PathBuf,
    path: OsString,
}

impl Backend {
    pub fn new(peers: &Peers, built: Built) -> Result<Self> {
        Ok(Self { drover: built.drover, cli: peers.claude()?, path: peers.path() })
    }
}

macro_rules! scenarios {
    ($($own:expr,)* ; $($tests:literal,)*) => {[
        $($own,)*
        $(Scenario { name: concat!("the tests of ", $tests), run: |it| suite::run($tests, "DROVER_TEST_CLAUDE", &it.cli) },)*
    ]};
}

pub(super) const SCENARIOS: [Scenario<Backend>; 6] = scenarios! {
    Scenario { name: "answers as a fallback, and resumes", run: as_a_fallback },
    Scenario { name: "a bridged tool, refused and allowed", run: with_the_bridge },
    ;
    "contract::claude_cli",
    "cli_backends::bridge",
    "cli_backends::fallbacks",
    "cli_backends::turns",
};

struct Desk<'a> {
    backend: &'a Backend,
    scratch: Scratch,
    model: StrictModel,
    _front: Front,
}

impl<'a> Desk<'a> {
    fn new(backend: &'a Backend, choice: &Value, is_bridged: bool) -> Self {
        let scratch = Scratch::with_path(backend.path.clone()).unwrap();
        let model = StrictModel::start().with_unique_ids();
        let front = Front::of(model.url());
        let env = json!({ "ANTHROPIC_BASE_URL": front.url(), "ANTHROPIC_API_KEY": "dummy-key", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1" });
        let backends = json!({ "claude-cli": { "command": backend.cli, "env": env, "bundleMcp": is_bridged } });
        let config = json!({
            "models": { "providers": { "lab": { "baseUrl": model.url() } } },
            "agents": { "defaults": { "model": choice, "cliBackends": backends } },
        });
        scratch.write(".drover/drover.json5", &config.to_string());
        Self { backend, scratch, model, _front: front }
    }

    /// Returns the runtime that has answered, and its reply.
    #[track_caller]
    fn play(&self, moves: impl IntoIterator<Item = Move>, permissions: &str) -> [String; 2] {
        let mut command = self.scratch.command(&self.backend.drover);
        command.args(["agent", "--agent", "main", "--json", "--permissions", permissions, "-m"]);
        command.arg(self.model.script(moves));
        let report = Watched::piped(command).finish().ok().json();
        [&report["meta"]["agentMeta"]["agentHarnessId"], &report["payloads"][0]["text"]]
            .map(|it| it.as_str().unwrap().to_owned())
    }
}

fn as_a_fallback(backend: &Backend) {
    let choice = json!({ "primary": "lab/one", "fallbacks": ["claude-cli/claude-sonnet-5"] });
    let desk = Desk::new(backend, &choice, false);
    let play = |moves: Vec<Move>| desk.play(moves, "approve-all");
    let said = |role| desk.model.last().texts(role);
    assert_eq!(play(vec![Move::say("Quince.")]), ["openclaw", "Quince."]);

    assert_eq!(play(vec![Move::refuse(400, "down"), Move::say("Pear.")]), ["claude-cli", "Pear."]);
    assert!(said("user").concat().contains("Agent: Quince."), "it was not told of the first turn");
    assert_eq!(desk.model.last().tool_names(), [""; 0]);
    assert_eq!(play(vec![Move::refuse(400, "down"), Move::say("Plum.")]), ["claude-cli", "Plum."]);
    assert_eq!(said("assistant"), ["Pear."], "its session did not go on");

    assert_eq!(play(vec![Move::say("Fig.")]), ["openclaw", "Fig."]);
    assert!(
        said("user").concat().contains("Agent: Plum."),
        "it was not told of the fallback's turns"
    );
}

fn with_the_bridge(backend: &Backend) {
    let desk = Desk::new(backend, &json!("claude-cli/claude-sonnet-5"), true);
    let write = Move::call("mcp__drover__write", json!({ "path": "note.txt", "content": "hello" }));
    let file = desk.scratch.repo().join("note.txt");
    let [_, reply] = desk.play([write.clone()], "deny-all");
    assert!(reply.contains("Permission was denied") && !file.exists(), "{reply}");
    desk.play([write], "approve-all");
    assert_eq!(std::fs::read_to_string(file).unwrap(), "hello");
}
