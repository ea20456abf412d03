//! An image in an agent's reply becomes a file, which the reply names as it would any other.

use std::path::PathBuf;

use agent_client_protocol_schema::v1 as acp;
use base64::prelude::{BASE64_STANDARD, Engine};
use drover_config::{StatePaths, create_private};
use drover_domain::{Attachment, SessionId};
use uuid::Uuid;

pub struct Folder(PathBuf);

impl Folder {
    pub fn of(paths: &StatePaths, session: &SessionId) -> Self {
        Self(paths.agent_images().join(session.as_str()))
    }

    /// Returns the line that sends it. `None` for any other block, or if it cannot be saved.
    pub fn keep(&self, block: &acp::ContentBlock) -> Option<String> {
        let acp::ContentBlock::Image(image) = block else { return None };
        let kind = Attachment::IMAGE_TYPES.into_iter().find(|it| *it == image.mime_type)?;
        let bytes = BASE64_STANDARD.decode(&image.data).ok()?;
        // Whoever sends it must know its name, which cannot be guessed.
        let path =
            self.0.join(format!("{}.{}", Uuid::new_v4().simple(), kind.strip_prefix("image/")?));
        create_private(&self.0).and_then(|()| std::fs::write(&path, bytes)).ok()?;
        Some(format!("\nMEDIA:{}\n", path.display()))
    }
}
