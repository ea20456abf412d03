//! A message's files, each in the richest form that the model takes.

use std::fmt::Write;

use drover_domain::{Attachment, Image, Notice};
use drover_models::Model;

/// Returns the images, and what the user should know of those that the model will not see.
pub fn add(text: &mut String, files: &[Attachment], model: &Model) -> (Vec<Image>, Vec<Notice>) {
    let mut images = Vec::new();
    let mut notices = Vec::new();
    for file in files.iter().filter(|it| !it.is_voice) {
        let path = file.path.canonicalize().unwrap_or_else(|_| file.path.clone());
        let _ = write!(text, "\n\n[Attached: {}]", path.display());
        let problem = match drover_tools::image_at(&path) {
            Ok(Some(image)) if model.takes_images => {
                images.push(image);
                continue;
            }
            Ok(Some(_)) => format!("{} does not take images", model.name()),
            Ok(None) if file.is_foreign_image() => {
                "it takes only PNG, JPEG, GIF and WebP".to_owned()
            }
            Ok(None) => {
                let limit = Attachment::MAX_TEXT_BYTES.min(model.room() as u64 / 2);
                let content = path
                    .metadata()
                    .is_ok_and(|it| it.len() <= limit)
                    .then(|| std::fs::read_to_string(&path).ok());
                text.extend(content.flatten().map(|content| format!("\n{content}")));
                continue;
            }
            Err(error) => error.to_string(),
        };
        let name = path.file_name().unwrap_or_default().display();
        notices.push(Notice::warning(format!(
            "The model was only told where {name} is saved: {problem}."
        )));
    }
    (images, notices)
}
