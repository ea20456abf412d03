//! Who else can read or change what Drover keeps.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use drover_config::{ConfigFile, StatePaths};
use drover_engine::ConfigSnapshot;

use crate::repair::Repair;
use crate::report::or_ok;
use crate::{Check, Status, shell};

const OTHERS: u32 = 0o077;
const OTHERS_ENTER: u32 = 0o011;
const ALL_WRITE: u32 = 0o002;
/// The mark of a folder that is meant for everyone, such as `/tmp`.
const STICKY: u32 = 0o1000;

pub fn check(
    paths: &StatePaths,
    file: &ConfigFile,
    snapshot: Option<&ConfigSnapshot>,
) -> Vec<Check> {
    let state = paths.state();
    let folder = match state.metadata() {
        Ok(folder) if folder.is_dir() && folder.mode() & STICKY == 0 => Some(folder),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => None,
        other => {
            let cause = other.map_or_else(
                |error| error.to_string(),
                |_| "it is a file, or shared with other users".to_owned(),
            );
            let message = format!("{} cannot be the state folder: {cause}.", state.display());
            return vec![Status::Fail.of("files", message).fix("export DROVER_STATE_DIR=<folder>")];
        }
    };
    let owner = folder.as_ref().map(MetadataExt::uid);
    let is_open = folder.is_some_and(|it| it.mode() & OTHERS_ENTER != 0);

    let token_files = snapshot.iter().flat_map(|it| it.config.accounts.values());
    let settings =
        file.files().into_iter().chain(token_files.filter_map(|it| it.token_file.clone()));
    let mut faults = Vec::new();
    let mut seen = Vec::new();
    for path in [state.to_owned()].into_iter().chain(settings) {
        if !seen.contains(&path) {
            faults.extend(look_at(&path, state, owner, false));
            seen.push(path);
        }
    }
    faults.extend(secrets(paths).iter().filter_map(|path| look_at(path, state, owner, is_open)));
    or_ok(faults, "files", format!("No other user can read what is kept in {}.", state.display()))
}

/// The files in the state folder that hold keys or conversations.
fn secrets(paths: &StatePaths) -> Vec<PathBuf> {
    let within = |folder: PathBuf| {
        let mut entries: Vec<_> =
            folder.read_dir().into_iter().flatten().flatten().map(|it| it.path()).collect();
        entries.sort();
        entries
    };
    let database = crate::store::files(paths);
    let tokens = ["token", "tokens.json"].map(|name| paths.gateway().join(name));
    let folders = [paths.locks(), paths.media(), paths.backups(), paths.logs()];
    let keys = within(paths.state().join("agents")).into_iter();
    (database.into_iter().chain(tokens).chain(folders).chain([paths.chat_history()]))
        .chain(keys.map(|agent| agent.join("auth-profiles.json")))
        .collect()
}

fn look_at(path: &Path, state: &Path, owner: Option<u32>, is_exposed: bool) -> Option<Check> {
    let found = path.metadata().ok().filter(|it| it.is_file() || it.is_dir())?;
    let mode = found.mode() & 0o7777;
    let name = path.display();
    let is_writable = mode & ALL_WRITE != 0;
    let private = mode & !OTHERS;
    if let Some(owner) = owner.filter(|owner| *owner != found.uid()) {
        // A config that lies elsewhere may well be an administrator's, and meant to be read by all.
        let (harm, command) = if path.starts_with(state) && !path.is_symlink() {
            ("belongs to another user than the state folder does", format!("chown {owner}"))
        } else {
            is_writable.then(|| ("can be changed by anyone", "chmod o-w".to_owned()))?
        };
        let fix = format!("sudo {command} {}", shell::path(path));
        return Some(Status::Fail.of("files", format!("{name} {harm}.")).fix(fix));
    }
    if mode & OTHERS == 0 {
        return None;
    }
    let harm = if is_writable { "lets anyone change it" } else { "does not keep other users out" };
    let message = format!("{name} has mode {mode:04o}, which {harm}; it should be {private:04o}.");
    let repair = Repair::Mode { path: path.to_owned(), from: mode, to: private };
    Some(Status::fail_if(is_writable || is_exposed).of("files", message).repair(repair))
}
