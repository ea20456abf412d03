//! What `--fix` does. Nothing is changed before its backup is on the disk.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use drover_config::{StatePaths, create_private};
use drover_domain::{Failure, FailureKind, SessionKey, SessionRow};
use drover_engine::Leftovers;
use drover_store::Store;

use crate::{Report, shell};

#[derive(Debug)]
pub enum Repair {
    Mode { path: PathBuf, from: u32, to: u32 },

    Leftovers,
    Unbind(SessionKey),
    ForgetModel { row: SessionRow, key: SessionKey, model: String },
}

pub struct Repaired {
    pub backup: PathBuf,
    /// Each repair in words, or why it failed.
    pub steps: Vec<Result<String, Failure>>,
}

impl Report {
    /// `None` if there is nothing that it can mend.
    pub async fn repair(&self, paths: &StatePaths) -> Result<Option<Repaired>, Failure> {
        let repairs: Vec<_> = self.checks.iter().filter_map(|it| it.repair.as_ref()).collect();
        if repairs.is_empty() {
            return Ok(None);
        }
        let backup =
            paths.backups().join(jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ").to_string());
        let unsaved = |cause: &dyn std::fmt::Display| {
            FailureKind::Storage.because(format!(
                "Nothing was changed, since no backup could be made in {}: {cause}. Check its permissions and the free disk space.",
                backup.display()
            ))
        };
        create_private(&backup)
            .and_then(|()| save_modes(&backup, &repairs))
            .map_err(|it| unsaved(&it))?;
        let mut store = None;
        if repairs.iter().any(|repair| !matches!(repair, Repair::Mode { .. })) {
            let opened = store.insert(Store::open(&paths.database())?);
            opened.copy_to(&backup.join("drover.db")).await.map_err(|it| unsaved(&it))?;
        }
        let mut steps = Vec::new();
        for repair in repairs {
            steps.push(repair.apply(paths, store.as_ref()).await);
        }
        Ok(Some(Repaired { backup, steps }))
    }
}

/// As the script that brings them back.
fn save_modes(backup: &Path, repairs: &[&Repair]) -> io::Result<()> {
    let undo = |repair: &&Repair| match repair {
        Repair::Mode { path, from, .. } => {
            Some(format!("chmod {from:04o} {}\n", shell::path(path)))
        }
        _ => None,
    };
    let script: String = repairs.iter().filter_map(undo).collect();
    if script.is_empty() {
        return Ok(());
    }
    let mut file =
        File::options().write(true).create_new(true).mode(0o600).open(backup.join("modes.sh"))?;
    file.write_all(script.as_bytes()).and_then(|()| file.sync_all())
}

impl Repair {
    async fn apply(&self, paths: &StatePaths, store: Option<&Store>) -> Result<String, Failure> {
        let store =
            || store.ok_or_else(|| FailureKind::Internal.because("The database is not open."));
        Ok(match self {
            Self::Mode { path, to, .. } => {
                fs::set_permissions(path, Permissions::from_mode(*to)).map_err(|error| {
                    FailureKind::Storage.because(format!(
                        "The mode of {} stays as it is: {error}. Have its owner run `chmod {to:04o} {}`.",
                        path.display(),
                        shell::path(path)
                    ))
                })?;
                format!("Set the mode of {} to {to:04o}.", path.display())
            }

            Self::Leftovers => {
                Leftovers::clear(store()?, paths).await?;
                "Marked the unfinished turns as interrupted, and freed the locks.".to_owned()
            }
            Self::Unbind(key) => {
                store()?.drop_dangling_bindings(key).await?;
                format!("Ended the bindings to {key}.")
            }
            Self::ForgetModel { row, key, model } => {
                let lost = model.clone();
                store()?
                    .edit_settings(*row, move |it| drop(it.model.take_if(|it| *it == lost)))
                    .await?;
                format!("Dropped the choice of {model} in {key}.")
            }
        })
    }
}
