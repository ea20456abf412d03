//! The Copilot SDK harness with the real CLI: its own tests, and each API shape against aimock.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::Result;

use super::platforms::Stage;
use super::{Scenario, providers};
use crate::tools;

pub struct Sdk {
    pub stage: Stage,
    pub cli: PathBuf,
}

macro_rules! scenarios {
    ($($api:literal at $path:literal,)* ; $($tests:literal,)*) => {[
        $(Scenario { name: concat!($api, ": a streamed turn with tools"), quick: true, run: |sdk| providers::turn(&sdk.stage, $api, $path, Some(&sdk.cli)) },)*
        $(Scenario { name: concat!("the tests of ", $tests), quick: true, run: |sdk| run_tests(sdk, $tests) },)*
    ]};
}

pub(super) const SCENARIOS: [Scenario<Sdk>; 9] = scenarios! {
    "openai-completions" at "/v1/chat/completions",
    "openai-responses" at "/v1/responses",
    "azure-openai-responses" at "/v1/responses",
    "anthropic-messages" at "/v1/messages",
    "ollama" at "/v1/chat/completions",
    ;
    "contract::copilot",
    "copilot::access",
    "copilot::tools",
    "copilot::turns",
};

/// Built as the README's command builds them, so that nothing is built twice.
fn tests() -> Command {
    let mut command = tools::cargo();
    command.args(["test", "--quiet", "--locked", "--workspace", "--test", "it"]);
    command
}

pub fn build_tests() -> Result<()> {
    tools::run(tests().arg("--no-run"))
}

/// Each of them gives the CLI an empty environment and a scratch home.
fn run_tests(sdk: &Sdk, module: &str) {
    let mut command = tests();
    command
        .args(["--offline", "--", "--test-threads", "2", module])
        .env("DROVER_TEST_COPILOT", &sdk.cli);
    let output = command.stderr(Stdio::inherit()).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && !report.contains("ok. 0 passed"), "{report}");
}
