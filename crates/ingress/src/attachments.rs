//! The files of a message, fetched into a folder of that message's own.

use std::path::Path;

use drover_delivery::media::{MAX_FILES, safe_name, write};
use drover_delivery::{ChannelHandle, persist};
use drover_domain::Attachment;
use drover_domain::chat::{Message, RemoteFile};
use drover_domain::text::list;
use drover_engine::TurnRequest;

/// Adds the files to `request`. Returns a line for each that could not be.
pub async fn fetch(
    handle: &ChannelHandle,
    message: &Message,
    limit: u64,
    media: &Path,
    request: &mut TurnRequest,
) -> String {
    let folder = media.join(request.run_id.as_str());
    let mut names = Vec::new();
    let mut problems = Vec::new();
    for (index, file) in message.files.iter().enumerate() {
        let name = Some(safe_name(&file.name))
            .filter(|it| !names.contains(it))
            .unwrap_or_else(|| format!("{index}-{}", safe_name(&file.name)));
        let path = folder.join(&name);
        match if index < MAX_FILES {
            save(handle, file, limit, &path).await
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
    let text = &message.text;
    let problems = problems.join("\n");
    let text =
        if text.trim().is_empty() { format!("[Attached: {}]", list(names)) } else { text.clone() };
    request.message =
        if problems.is_empty() { text } else { format!("{text}\n\n[{problems}]") }.into();
    problems
}

async fn save(
    handle: &ChannelHandle,
    file: &RemoteFile,
    limit: u64,
    path: &Path,
) -> Result<(), String> {
    if file.bytes.is_some_and(|bytes| bytes > limit) {
        return Err(format!(
            "It is larger than {} MiB (mediaMaxMb). Put it in the workspace instead.",
            limit >> 20
        ));
    }
    write(
        path,
        persist(|| handle.channel.download(file, limit)).await.map_err(|error| error.message)?,
    )
    .await
}
