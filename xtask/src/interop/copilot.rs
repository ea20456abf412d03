//! The Copilot SDK harness with the real CLI: its own tests, and each API shape against aimock.

use std::path::PathBuf;

use super::platforms::Stage;
use super::{Scenario, providers, suite};

pub struct Sdk {
    pub stage: Stage,
    pub cli: PathBuf,
}

macro_rules! scenarios {
    ($($api:literal at $path:literal,)* ; $($tests:literal,)*) => {[
        $(Scenario { name: concat!($api, ": a streamed turn with tools"), run: |sdk| providers::turn(&sdk.stage, $api, $path, Some(&sdk.cli)) },)*
        $(Scenario { name: concat!("the tests of ", $tests), run: |sdk| suite::run($tests, "DROVER_TEST_COPILOT", &sdk.cli) },)*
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
