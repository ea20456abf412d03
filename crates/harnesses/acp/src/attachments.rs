//! A message's files, each in the richest form that the agent takes.

use agent_client_protocol_schema::v1 as acp;
use base64::prelude::{BASE64_STANDARD, Engine};
use drover_domain::{Attachment, Notice};

#[derive(Clone, Copy)]
pub struct AcceptedContent {
    pub images: bool,
    pub text_files: bool,
    pub audio: bool,
}

/// A voice note's words are in the message, so an agent that cannot hear it gets nothing.
pub fn voice(file: &Attachment, accepted: AcceptedContent) -> Option<acp::ContentBlock> {
    let fits = file.path.metadata().is_ok_and(|it| it.len() <= Attachment::MAX_IMAGE_BYTES);
    let kind = file.media_type.as_deref().filter(|_| accepted.audio && fits)?.split(';').next()?;
    let data = BASE64_STANDARD.encode(std::fs::read(&file.path).ok()?);
    Some(acp::ContentBlock::Audio(acp::AudioContent::new(data, kind)))
}

/// Also returns what the user should know, if the agent will not see an image, or runs at a `place`
/// from which it may not reach the file.
pub fn block(
    file: &Attachment,
    accepted: AcceptedContent,
    place: Option<&str>,
) -> (acp::ContentBlock, Option<Notice>) {
    let name = file.path.file_name().unwrap_or_default().to_string_lossy();
    let uri = url::Url::from_file_path(&file.path).map(String::from).unwrap_or_default();
    let read = |limit| {
        file.path
            .metadata()
            .ok()
            .filter(|it| it.len() <= limit)
            .and_then(|_| std::fs::read(&file.path).ok())
    };
    let kind = file.media_type.as_deref().unwrap_or_default();
    let mut notice = None;
    if Attachment::IMAGE_TYPES.contains(&kind) {
        // Providers count it as base64.
        if let Some(bytes) =
            accepted.images.then(|| read(Attachment::MAX_IMAGE_BYTES / 4 * 3)).flatten()
        {
            return (
                acp::ContentBlock::Image(acp::ImageContent::new(
                    BASE64_STANDARD.encode(bytes),
                    kind,
                )),
                None,
            );
        }
        let why = if accepted.images {
            "cannot take an image of that size"
        } else {
            "does not take images"
        };
        notice = Some(Notice::warning(format!(
            "This agent {why}, so it was only told where {name} is saved."
        )));
    } else if file.is_foreign_image() {
        notice = Some(Notice::warning(format!(
            "Agents take only PNG, JPEG, GIF and WebP images, so this one was only told where {name} is saved."
        )));
    } else if let Some(text) = accepted
        .text_files
        .then(|| String::from_utf8(read(Attachment::MAX_TEXT_BYTES)?).ok())
        .flatten()
    {
        let contents = acp::TextResourceContents::new(text, uri).mime_type(file.media_type.clone());
        let resource = acp::EmbeddedResourceResource::TextResourceContents(contents);
        return (acp::ContentBlock::Resource(acp::EmbeddedResource::new(resource)), None);
    }
    let out_of_reach = place.map(|place| {
        Notice::warning(format!(
            "This agent cannot take {name} in a message, so it was only told where that is saved. \
             It runs on {place}, and can read the file only if that machine shares {}.",
            file.path.display()
        ))
    });
    (
        acp::ContentBlock::ResourceLink(
            acp::ResourceLink::new(name, uri).mime_type(file.media_type.clone()),
        ),
        out_of_reach.or(notice),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_is_measured_as_base64() {
        let saved = tempfile::NamedTempFile::new().unwrap();
        let file = Attachment {
            path: saved.path().into(),
            media_type: Some("image/png".into()),
            is_voice: false,
        };
        for (bytes, fits) in [(3_932_160, true), (3_932_161, false)] {
            saved.as_file().set_len(bytes).unwrap();
            let (block, notice) = block(
                &file,
                AcceptedContent { images: true, text_files: true, audio: false },
                None,
            );
            assert_eq!(
                (matches!(block, acp::ContentBlock::Image(_)), notice.is_none()),
                (fits, fits)
            );
        }
    }
}
