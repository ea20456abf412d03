//! OpenCode has no trust of its own. A variable turns a folder's settings off, all but its plugins.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use drover_folder_settings::{files, up_to_repository};
use drover_process::Environment;
use serde_json::{Value, json};

use super::{Adjustments, SettingsUse, Start, merge_into_variable};

/// Settings that come after those of every file.
const CONTENT: &str = "OPENCODE_CONFIG_CONTENT";
/// It takes the first kind that there is.
const INSTRUCTIONS: [&str; 3] = ["AGENTS.md", "CLAUDE.md", "CONTEXT.md"];
const BUILT_IN_AGENTS: [&str; 4] = ["build", "plan", "general", "explore"];
const MAX_AGENTS: usize = 200;

#[expect(clippy::unnecessary_wraps, reason = "it has the shape of every agent's")]
pub(super) fn prepare(
    start: &Start<'_>,
    env: &mut Environment,
    _: &mut Adjustments,
) -> io::Result<()> {
    if start.settings_use == SettingsUse::LeftOut && !start.is_far {
        env.set("OPENCODE_DISABLE_PROJECT_CONFIG", "1");
        let is_shared_skill =
            |file: &Path| file.iter().any(|it| it == ".claude" || it == ".agents");
        if start.scan.0.iter().any(|it| is_shared_skill(&it.file)) {
            env.set("OPENCODE_DISABLE_EXTERNAL_SKILLS", "1");
        }
        merge_into_variable(
            env,
            CONTENT,
            json!({ "instructions": instructions(&start.request.cwd) }),
        );
    }
    if !start.allow_rules_count {
        // The last rule that matches decides, an agent's come last, and a new key is added at the end.
        let rules = json!({ "**": "ask", "todo*": "allow", "question*": "deny", "plan_*": "deny" });
        let agents = agents(start).into_iter().map(|name| (name, json!({ "permission": rules })));
        merge_into_variable(env, CONTENT, json!({ "agent": agents.collect::<Value>() }));
    }
    Ok(())
}

fn instructions(folder: &Path) -> Vec<String> {
    let of_kind = |name| -> Vec<_> {
        let files = up_to_repository(folder).map(|it| it.join(name)).filter(|it| it.is_file());
        files.map(|it| it.to_string_lossy().into_owned()).collect()
    };
    INSTRUCTIONS.into_iter().map(of_kind).find(|it| !it.is_empty()).unwrap_or_default()
}

/// Its own agents, and those that the user or the folder defines.
fn agents(start: &Start<'_>) -> BTreeSet<String> {
    let variable = |name| start.users.get(name).map(PathBuf::from);
    let usual = variable("XDG_CONFIG_HOME").or_else(|| Some(variable("HOME")?.join(".config")));
    let users = [
        usual.map(|it| it.join("opencode")),
        variable("HOME").map(|it| it.join(".opencode")),
        variable("OPENCODE_CONFIG_DIR"),
    ];
    let folders =
        up_to_repository(&start.request.cwd).filter(|_| start.settings_use != SettingsUse::LeftOut);
    let folders = folders.flat_map(|it| [it.to_owned(), it.join(".opencode")]);
    let mut names = Vec::new();
    for place in users.into_iter().flatten().filter(|_| !start.is_far).chain(folders) {
        for file in ["opencode.json", "opencode.jsonc", "config.json"] {
            let settings = files::json(&place.join(file));
            let defined = settings.get("agent").and_then(Value::as_object).into_iter().flatten();
            names.extend(defined.map(|it| it.0.clone()));
        }
        let is_of_settings = place.ends_with(".opencode") || !start.request.cwd.starts_with(&place);
        let listed = ["agent", "agents"].map(|it| place.join(it).read_dir());
        let entries = listed.into_iter().filter(|_| is_of_settings).flatten().flatten().flatten();
        let name =
            |it: std::fs::DirEntry| Some(it.file_name().to_str()?.strip_suffix(".md")?.to_owned());
        names.extend(entries.take(MAX_AGENTS).filter_map(name));
    }
    BUILT_IN_AGENTS
        .map(str::to_owned)
        .into_iter()
        .chain(names.into_iter().take(MAX_AGENTS))
        .collect()
}
