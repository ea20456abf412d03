//! Files of ours that an agent is told to read. The user's own settings are never written.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use drover_config::create_private;
use uuid::Uuid;

use super::{Adjustments, Start};

/// Named for its files, so that sessions share one only if they need the same.
pub fn folder_with(
    start: &Start<'_>,
    adjustments: &mut Adjustments,
    files: &[(&str, String)],
) -> io::Result<PathBuf> {
    let folder = start.own.join("start").join(digest(&format!("{files:?}")));
    create_private(&folder)?;
    for (name, text) in files {
        if !std::fs::read_to_string(folder.join(name)).is_ok_and(|it| it == *text) {
            replace(&folder, name, text)?;
        }
    }
    let folder = folder.canonicalize()?;
    adjustments.shown.push(folder.clone());
    Ok(folder)
}

/// Several sessions may do this at once, so it is atomic.
pub fn replace(folder: &Path, name: &str, text: &str) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(text.as_bytes())?;
    Ok(draft.persist(folder.join(name)).map(drop)?)
}

pub fn digest(text: &str) -> String {
    Uuid::new_v5(&Uuid::NAMESPACE_OID, text.as_bytes()).simple().to_string()
}
