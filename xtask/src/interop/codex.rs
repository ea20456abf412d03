//! The native Codex runtime with the real app-server: its own tests, on their scripted model.

use std::path::PathBuf;

use super::{Scenario, suite};

macro_rules! scenarios {
    ($($name:literal: $tests:literal,)*) => {[
        $(Scenario { name: $name, run: |program| suite::run($tests, "DROVER_TEST_CODEX", program) },)*
    ]};
}

pub(super) const SCENARIOS: [Scenario<PathBuf>; 12] = scenarios! {
    "an answer, and a resume in a new process": "codex::turns::it_answers_and_resumes",
    "a bridged tool": "codex::tools::a_bridged_tool",
    "a command approved from a chat": "codex::approvals::a_command_is_approved",
    "a native tool blocked by a hook": "codex::relay::a_native_tool_is_blocked",
    "the contract": "contract::codex",
    "a folder's trust, and allow rules": "folder_settings::codex_runtime",
    "the tests of codex::approvals": "codex::approvals",
    "the tests of codex::commands": "codex::commands",
    "the tests of codex::relay": "codex::relay",
    "the tests of codex::setup": "codex::setup",
    "the tests of codex::tools": "codex::tools",
    "the tests of codex::turns": "codex::turns",
};
