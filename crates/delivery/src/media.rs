//! The state folder's `media`: files that came with messages, or that wait to be sent.

use drover_domain::clock;
use std::io::Write;
use std::path::Path;
use std::time::SystemTime;

use drover_config::create_private;
use drover_store::INBOX_RETENTION;

pub const MAX_FILES: usize = 10;
const MAX_NAME_CHARS: usize = 60;

/// The error is a sentence.
pub async fn write(path: &Path, bytes: impl AsRef<[u8]> + Send + 'static) -> Result<(), String> {
    let path = path.to_owned();
    let written = tokio::task::spawn_blocking(move || {
        create_private(path.parent().unwrap_or(&path))?;
        let mut file = std::fs::File::create(&path)?;
        file.write_all(bytes.as_ref()).and_then(|()| file.sync_all())
    });
    written
        .await
        .unwrap_or_else(|panic| Err(panic.into()))
        .map_err(|error| format!("It could not be saved: {error}."))
}

/// The end of the name, which has its extension, with nothing that a path or a shell would read.
pub fn safe_name(name: &str) -> String {
    let plain: Vec<_> = name
        .chars()
        .map(|c| if c.is_alphanumeric() || c == '.' || c == '-' { c } else { '_' })
        .collect();
    let end: String = plain.iter().skip(plain.len().saturating_sub(MAX_NAME_CHARS)).collect();
    Some(end.trim_start_matches(['.', '-']))
        .filter(|it| !it.is_empty())
        .unwrap_or("file")
        .to_owned()
}

pub fn remove_old(media: &Path) {
    let is_old = |time: SystemTime| clock::is_older(time, INBOX_RETENTION.unsigned_abs());
    for entry in media.read_dir().into_iter().flatten().flatten() {
        if entry.metadata().and_then(|it| it.modified()).is_ok_and(is_old) {
            let _ = std::fs::remove_dir_all(entry.path());
        }
    }
}
