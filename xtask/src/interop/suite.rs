//! Tests of `tests/it`, with a real program in the place of its stand-in.

use std::path::Path;
use std::process::Stdio;

use crate::{ci, tools};

/// Each of them gives the program an empty environment and a scratch home.
pub fn run(filter: &str, variable: &str, program: &Path) {
    let mut command = tools::cargo();
    command.args(ci::TEST).args(["--quiet", "--offline", "--test", "it", "--"]);
    command.args(["--include-ignored", "--test-threads", "2", filter]).env(variable, program);
    let output = command.stderr(Stdio::inherit()).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && !report.contains("ok. 0 passed"), "{report}");
}
