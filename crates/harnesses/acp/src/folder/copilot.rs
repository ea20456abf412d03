//! Copilot takes trust and lasting approvals only from its home. To change either it gets another,
//! made of links to the user's.

use std::ffi::OsStr;
use std::io;
use std::os::unix::fs::symlink;
use std::path::Path;

use drover_config::create_private;
use drover_folder_settings::{agents, files, repository};
use drover_process::Environment;
use serde_json::{Value, json};

use super::{Adjustments, SettingsUse, Start, merge, own_files};

const STATE: &str = "config.json";
const SETTINGS: &str = "settings.json";
const APPROVALS: &str = "permissions-config.json";
const TRUSTED: [&str; 2] = ["trustedFolders", "trusted_folders"];
const ALLOWED_URLS: [&str; 2] = ["allowedUrls", "allowed_urls"];
/// These belong to whichever file is beside them.
const COMPANIONS: [&str; 3] = [".lock", "-wal", "-shm"];

pub(super) fn prepare(
    start: &Start<'_>,
    env: &mut Environment,
    _: &mut Adjustments,
) -> io::Result<()> {
    let Some(users) = agents::COPILOT.home(&start.users).filter(|_| !start.is_far) else {
        return Ok(());
    };
    let folder = &*start.request.cwd;
    let [mut state, mut settings] = [STATE, SETTINGS].map(|it| files::json(&users.join(it)));
    let allows_urls = |it: &Value| ALLOWED_URLS.iter().any(|key| it.get(key).is_some());
    let has_rules = users.join(APPROVALS).exists() || allows_urls(&state) || allows_urls(&settings);
    let drops_rules = !start.allow_rules_count && has_rules;
    let is_trusted = start.settings_use == SettingsUse::Trusted;
    let changes_trust =
        !start.scan.is_empty() && is_trusted != agents::COPILOT.trusts(folder, &start.users);
    if !drops_rules && !changes_trust {
        return Ok(());
    }

    let top = repository(folder).unwrap_or(folder).to_string_lossy();
    let trusted = changes_trust.then(|| Vec::from_iter(is_trusted.then_some(top)));
    let name = own_files::digest(&format!("{:?}", (&users, &trusted, drops_rules)));
    let home = start.own.join("copilot-homes").join(name);
    create_private(&home)?;
    create_private(&users.join("session-state"))?;
    let mut copies = Vec::new();
    if let Some(trusted) = trusted {
        if let Some(table) = state.as_object_mut() {
            table.retain(|key, _| !TRUSTED.contains(&key.as_str()));
        }
        merge(&mut state, json!({ "trustedFolders": trusted }));
    }
    if drops_rules {
        for table in [&mut state, &mut settings].into_iter().filter_map(Value::as_object_mut) {
            table.retain(|key, _| !ALLOWED_URLS.contains(&key.as_str()));
        }
        copies.extend([(SETTINGS, settings), (APPROVALS, Value::Null)]);
    }
    copies.push((STATE, state));
    for (name, content) in &copies {
        let text = if content.is_null() { "{}".to_owned() } else { content.to_string() };
        own_files::replace(&home, name, &text)?;
    }
    for name in users.read_dir()?.flatten().map(|it| it.file_name()) {
        let is_companion = COMPANIONS.iter().any(|it| name.to_string_lossy().ends_with(it));
        if !is_companion && !copies.iter().any(|it| name == it.0) {
            link(&home, &name, &users.join(&name))?;
        }
    }
    env.set("COPILOT_HOME", home);
    Ok(())
}

/// A folder that Copilot made here before the user had one stays.
fn link(home: &Path, name: &OsStr, target: &Path) -> io::Result<()> {
    let link = home.join(name);
    if link.read_link().is_ok_and(|it| it == target)
        || link.symlink_metadata().is_ok_and(|it| it.is_dir())
    {
        return Ok(());
    }
    let draft = tempfile::Builder::new().make_in(home, |draft| symlink(target, draft))?;
    Ok(draft.persist(link)?)
}
