//! The native Codex runtime with the real app-server: its own tests, on their scripted model.

use std::path::PathBuf;

use super::{Scenario, suite};

macro_rules! scenarios {
    ($($quick:literal $name:literal: $tests:literal,)*) => {[
        $(Scenario { name: $name, quick: $quick, run: |program| suite::run($tests, "DROVER_TEST_CODEX", program) },)*
    ]};
}

pub(super) const SCENARIOS: [Scenario<PathBuf>; 12] = scenarios! {
    true "an answer, and a resume in a new process": "codex::turns::it_answers_and_resumes",
    true "a bridged tool": "codex::tools::a_bridged_tool",
    true "a command approved from a chat": "codex::approvals::a_command_is_approved",
    true "a native tool blocked by a hook": "codex::relay::a_native_tool_is_blocked",
    true "the contract": "contract::codex",
    false "a folder's trust, and allow rules": "folder_settings::codex_runtime",
    false "the tests of codex::approvals": "codex::approvals",
    false "the tests of codex::commands": "codex::commands",
    false "the tests of codex::relay": "codex::relay",
    false "the tests of codex::setup": "codex::setup",
    false "the tests of codex::tools": "codex::tools",
    false "the tests of codex::turns": "codex::turns",
};
