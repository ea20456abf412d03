//! Files. Each lies encrypted on a web server, and its message holds the path and the key.

use std::sync::Arc;

use drover_domain::chat::{ChannelError, Fault, Recording, RemoteFile, Upload};
use drover_web::root_cause;
use serde::{Deserialize, Serialize};
use whatsapp_rust::download::{
    DownloadParams, Downloadable, MediaDownloadError, MediaDownloader, MediaType,
};
use whatsapp_rust::media::{DocumentOptions, ImageOptions, document_message, image_message};
use whatsapp_rust::prelude::wa;
use whatsapp_rust::{Client, ErrorChainExt, TokioRuntime, UploadOptions};

use super::network::Network;

const MAX_PHOTO_BYTES: usize = 5 << 20;
/// What encryption adds to a file: up to a block of padding, and a checksum.
const OVERHEAD_BYTES: u64 = 16 + 10;

/// A [`RemoteFile::handle`], which is stored with its message.
#[derive(Serialize, Deserialize)]
struct Handle {
    kind: Kind,
    path: String,
    key: Vec<u8>,
    hash: Vec<u8>,
    encrypted_hash: Vec<u8>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Image,
    Video,
    Audio,
    Document,
}

/// A message has one at most.
pub fn file(content: &wa::Message) -> Option<RemoteFile> {
    let video = content.video_message.as_option().or(content.ptv_message.as_option());
    if let Some(it) = content.image_message.as_option() {
        remote(Kind::Image, it, "photo.jpg", it.mimetype.as_deref())
    } else if let Some(it) = video {
        remote(Kind::Video, it, "video.mp4", it.mimetype.as_deref())
    } else if let Some(it) = content.audio_message.as_option() {
        let voice =
            (it.ptt == Some(true)).then_some(Recording { seconds: it.seconds.map(Into::into) });
        let name = if voice.is_some() { "voice.ogg" } else { "audio" };
        Some(RemoteFile { voice, ..remote(Kind::Audio, it, name, it.mimetype.as_deref())? })
    } else {
        let it = content.document_message.as_option()?;
        let name = it.file_name.as_deref().unwrap_or("file");
        remote(Kind::Document, it, name, it.mimetype.as_deref())
    }
}

fn remote(
    kind: Kind,
    file: &dyn Downloadable,
    name: &str,
    media_type: Option<&str>,
) -> Option<RemoteFile> {
    let handle = Handle {
        kind,
        path: file.direct_path().unwrap_or_default().to_owned(),
        key: file.media_key().unwrap_or_default().to_vec(),
        hash: file.file_sha256().unwrap_or_default().to_vec(),
        encrypted_hash: file.file_enc_sha256().unwrap_or_default().to_vec(),
    };
    Some(RemoteFile {
        handle: serde_json::to_string(&handle).ok()?,
        name: name.to_owned(),
        media_type: media_type.map(str::to_owned),
        bytes: file.file_length(),
        voice: None,
    })
}

/// Needs no connection.
pub async fn download(
    network: &Network,
    file: &RemoteFile,
    limit: u64,
) -> Result<Vec<u8>, ChannelError> {
    let Handle { kind, path, key, hash, encrypted_hash } = serde_json::from_str(&file.handle)
        .map_err(|_| Fault::Refused.because("It came by another route. Send it again."))?;
    let kind = match kind {
        Kind::Image => MediaType::Image,
        Kind::Video => MediaType::Video,
        Kind::Audio => MediaType::Audio,
        Kind::Document => MediaType::Document,
    };
    // The length only sizes a buffer, and is the sender's word.
    let file = DownloadParams::encrypted(path, &key, &hash, &encrypted_hash, 0, kind);
    let network = Arc::new(network.limited_to(limit.saturating_add(OVERHEAD_BYTES)));
    let downloader = MediaDownloader::with_default_hosts(network, Arc::new(TokioRuntime));
    downloader.download(&file).await.map_err(|error| match &error {
        MediaDownloadError::ReferenceRejected(_) => {
            Fault::Refused.because("WhatsApp no longer has it. Send it again.")
        }
        _ => failure(&error, Fault::Refused),
    })
}

/// Returns the message that shows it.
pub async fn upload(client: &Client, file: &Upload) -> Result<wa::Message, ChannelError> {
    let media_type = mime_guess::from_path(&file.name).first_raw();
    let is_photo = matches!(media_type, Some("image/jpeg" | "image/png"))
        && file.bytes.len() <= MAX_PHOTO_BYTES;
    let kind = if is_photo { MediaType::Image } else { MediaType::Document };
    let uploaded = client.upload(file.bytes.clone(), kind, UploadOptions::new()).await;
    let uploaded = uploaded.map_err(|error| failure(&*error, Fault::PASSING).before_the_send())?;
    let caption = Some(file.caption.to_owned()).filter(|it| !it.is_empty());
    let mimetype = media_type.map(str::to_owned);
    let file_name = Some(file.name.clone());
    Ok(if is_photo {
        image_message(uploaded, ImageOptions { caption, mimetype, ..Default::default() })
    } else {
        let options = DocumentOptions { mimetype, file_name, caption, ..Default::default() };
        document_message(uploaded, options)
    })
}

/// Our own client's error if it is behind this one.
fn failure(error: &(dyn std::error::Error + 'static), otherwise: Fault) -> ChannelError {
    let ours = ErrorChainExt::sources(error).find_map(|it| it.downcast_ref::<ChannelError>());
    let fault = match error.http_status() {
        Some(429 | 500..) => Fault::PASSING,
        Some(_) => Fault::Refused,
        None => otherwise,
    };
    ours.cloned()
        .unwrap_or_else(|| fault.because(format!("The transfer failed: {}.", root_cause(error))))
}
