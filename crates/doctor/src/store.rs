use std::path::PathBuf;

use drover_config::StatePaths;
use drover_domain::text::excerpt;
use drover_store::{Error, Inspection, Store};

use crate::{Check, Status, shell};

/// The database and its side files.
pub fn files(paths: &StatePaths) -> [PathBuf; 3] {
    ["db", "db-wal", "db-shm"].map(|extension| paths.database().with_extension(extension))
}

/// Also returns the store, if its content can be looked at.
pub async fn check(paths: &StatePaths) -> (Check, Option<Store>) {
    let path = paths.database();
    let name = path.display();
    let ok = |message: String| Status::Ok.of("store", message);
    if !path.exists() {
        return (ok("There is no database yet.".to_owned()), None);
    }
    let check = match Store::inspect(&path).await {
        Ok(Inspection::Sound(store)) => {
            return (ok(format!("{name} passes SQLite's integrity check.")), Some(store));
        }
        Ok(Inspection::Older) => ok(format!("{name} is sound, and is upgraded at its next use.")),
        // No repair: to begin anew gives up every conversation, which is for the user to decide.
        Ok(Inspection::Damaged(fault)) => {
            let message = format!(
                "{name} is damaged: {}\nStop Drover. Then restore a copy, or move it aside to begin with no sessions.",
                excerpt(fault.trim(), 300)
            );
            let database = shell::path(&path);
            let state = shell::path(paths.state());
            let fix = format!("mv {database}* \"$(mktemp -d -p {state} damaged.XXXX)\"");
            Status::Fail.of("store", message).fix(fix)
        }
        Err(error @ Error::Newer { .. }) => {
            Status::Fail.of("store", error.to_string()).fix("export DROVER_STATE_DIR=<folder>")
        }
        Err(error) => {
            let fix = format!("chmod u+rwX {} {}*", shell::path(paths.state()), shell::path(&path));
            Status::Fail.of("store", error.to_string()).fix(fix)
        }
    };
    (check, None)
}
