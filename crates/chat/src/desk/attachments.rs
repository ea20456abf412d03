//! The files of a message, fetched into a folder of that message's own.

use std::io::Write;
use std::path::Path;
use std::time::SystemTime;

use drover_config::create_private;
use drover_delivery::{Line, persist};
use drover_domain::Attachment;
use drover_domain::chat::{Message, RemoteFile};
use drover_domain::text::list;
use drover_engine::TurnRequest;
use drover_store::MEMORY;

const MAX_FILES: usize = 10;
const MAX_NAME_CHARS: usize = 60;

/// Adds the files to `request`. Returns a line for each that could not be.
pub async fn fetch(
    line: &Line,
    message: &Message,
    limit: u64,
    media: &Path,
    request: &mut TurnRequest,
) -> String {
    let (folder, mut names, mut problems) =
        (media.join(request.run_id.as_str()), Vec::new(), Vec::new());
    for (index, file) in message.files.iter().enumerate() {
        let name = Some(safe_name(&file.name))
            .filter(|it| !names.contains(it))
            .unwrap_or_else(|| format!("{index}-{}", safe_name(&file.name)));
        let path = folder.join(&name);
        match if index < MAX_FILES {
            save(line, file, limit, &path).await
        } else {
            Err(format!("A message may have {MAX_FILES} files."))
        } {
            Ok(()) => {
                request.attachments.push(Attachment { path, media_type: file.media_type.clone() });
            }
            Err(cause) => problems.push(format!("{name} was not passed on. {cause}")),
        }
        names.push(name);
    }
    let (text, problems) = (&message.text, problems.join("\n"));
    let text =
        if text.trim().is_empty() { format!("[Attached: {}]", list(names)) } else { text.clone() };
    request.message =
        if problems.is_empty() { text } else { format!("{text}\n\n[{problems}]") }.into();
    problems
}

async fn save(line: &Line, file: &RemoteFile, limit: u64, path: &Path) -> Result<(), String> {
    if file.bytes.is_some_and(|bytes| bytes > limit) {
        return Err(format!(
            "It is larger than {} MiB (mediaMaxMb). Put it in the working folder instead.",
            limit >> 20
        ));
    }
    let (bytes, path) = (
        persist(|| line.channel.download(file, limit)).await.map_err(|error| error.message)?,
        path.to_owned(),
    );
    let written = tokio::task::spawn_blocking(move || {
        create_private(path.parent().unwrap_or(&path))?;
        let mut file = std::fs::File::create(&path)?;
        file.write_all(&bytes).and_then(|()| file.sync_all())
    });
    written
        .await
        .unwrap_or_else(|panic| Err(panic.into()))
        .map_err(|error| format!("It could not be saved: {error}."))
}

/// The end of the name, which has its extension, with nothing that a path or a shell would read.
fn safe_name(name: &str) -> String {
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
    let is_old = |time: SystemTime| time.elapsed().is_ok_and(|age| age > MEMORY.unsigned_abs());
    for entry in media.read_dir().into_iter().flatten().flatten() {
        if entry.metadata().and_then(|it| it.modified()).is_ok_and(is_old) {
            let _ = std::fs::remove_dir_all(entry.path());
        }
    }
}
