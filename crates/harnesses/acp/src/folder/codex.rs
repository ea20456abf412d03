//! Codex's adapter marks the session's folder as trusted, whatever the user has said.

use std::io;

use drover_codex_home::Terms;
use drover_process::Environment;
use serde_json::json;

use super::{Adjustments, SettingsUse, Start, merge_into_variable};

#[expect(clippy::unnecessary_wraps, reason = "it has the shape of every agent's")]
pub(super) fn prepare(
    start: &Start<'_>,
    env: &mut Environment,
    adjustments: &mut Adjustments,
) -> io::Result<()> {
    let terms =
        Terms::new(&start.request.cwd, start.request.trust, start.allow_rules_count, &start.users);
    if terms.runs_hooks() {
        merge_into_variable(env, "CODEX_CONFIG", json!({ drover_codex_home::RUN_HOOKS: true }));
    }
    if start.settings_use != SettingsUse::Harmless && !terms.takes_settings() {
        // The adapter marks the path as it is spelt here, and Codex looks it up without the slash.
        let mut cwd = start.cwd.as_os_str().to_owned();
        cwd.push("/");
        adjustments.cwd = Some(cwd.into());
    }
    adjustments.notices.extend(terms.notice());
    Ok(())
}
