//! Files that come with a client's message.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_delivery::media::{MAX_FILES, safe_name, write};
use drover_domain::Attachment;
use drover_protocol::{ErrorCode, ErrorShape, Upload};

use super::invalid;

/// They go where files from chats do, and are removed when those are.
pub async fn keep(media: &Path, uploads: Vec<Upload>) -> Result<Vec<Attachment>, ErrorShape> {
    if uploads.len() > MAX_FILES {
        return Err(invalid(format!("A message may have {MAX_FILES} files.")));
    }
    let mut kept = Vec::new();
    for Upload { file_name, mime_type, content, is_voice } in uploads {
        let name = safe_name(&file_name.unwrap_or_default());
        let bytes = BASE64_STANDARD
            .decode(content)
            .map_err(|_| invalid(format!("The content of {name} is not base64.")))?;
        let path = media.join(uuid::Uuid::new_v4().to_string()).join(&name);
        write(&path, bytes).await.map_err(|cause| {
            ErrorCode::Unavailable.because(format!("{name} was not taken. {cause}"))
        })?;
        kept.push(Attachment { path, media_type: mime_type, is_voice: is_voice == Some(true) });
    }
    Ok(kept)
}
