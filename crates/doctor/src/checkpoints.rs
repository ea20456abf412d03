//! How much room the checkpoints take.

use drover_engine::ConfigSnapshot;

use crate::{Check, Status, shell};

pub async fn check(snapshot: &ConfigSnapshot) -> Check {
    let used = snapshot.workspaces.checkpoint_bytes().await.div_ceil(1 << 20);
    let limit = snapshot.config.checkpoints.max_bytes() >> 20;
    let message = format!("They take {used} MiB of the {limit} MiB in checkpoints.maxMegabytes.");
    if used <= limit {
        return Status::Ok.of("checkpoints", message);
    }
    let message = format!("{message} Past that, only the last turn can be undone.");
    Status::Warn
        .of("checkpoints", message)
        .fix(shell::set("checkpoints.maxMegabytes", &(2 * used).to_string()))
}
