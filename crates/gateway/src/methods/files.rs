//! `sessions.image` and `sessions.diff`: the files of a session's workspace.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_delivery::Sendable;
use drover_domain::Attachment;
use drover_engine::{Diff, Span, unresolved};
use drover_protocol::{
    LineCount, SessionsDiffParams, SessionsDiffResponse, SessionsImageParams,
    SessionsImageResponse, WorkspaceDiff,
};

use super::sessions::{behind, key_of};
use super::{Call, Handled, Reply, invalid};

const MAX_PATCH_BYTES: usize = 512 << 10;

/// Gives an image that a reply names, under the same rule as for a file that is sent to a chat.
pub async fn image(call: Call, params: SessionsImageParams) -> Handled<SessionsImageResponse> {
    let SessionsImageParams { session_key, path } = params;
    let session = behind(&call.state, &key_of(&call.state, &session_key, None)?).await?;
    let kind = match path.extension().map(|it| it.to_string_lossy().to_lowercase()).as_deref() {
        Some("jpg" | "jpeg") => "jpeg".to_owned(),
        Some(kind @ ("png" | "gif" | "webp")) => kind.to_owned(),
        _ => return Err(invalid("it is no PNG, JPEG, GIF or WebP image")),
    };
    let folder = session.map(|it| it.session.cwd);
    let snapshot = call.state.engine.snapshot();
    let mut bytes = Vec::new();
    Sendable::new(&snapshot.config, &snapshot.paths, Attachment::MAX_IMAGE_BYTES)
        .open(folder.as_deref(), &path)
        .and_then(|mut file| file.read_to_end(&mut bytes))
        .map_err(|error| invalid(error.to_string()))?;
    Ok(Reply::Now(SessionsImageResponse {
        mime_type: format!("image/{kind}"),
        content: BASE64_STANDARD.encode(bytes),
    }))
}

pub async fn diff(call: Call, params: SessionsDiffParams) -> Handled<SessionsDiffResponse> {
    let SessionsDiffParams { session_key, run_id } = params;
    let session = behind(&call.state, &key_of(&call.state, &session_key, None)?).await?;
    let session = session.ok_or_else(|| unresolved(&session_key))?;
    Ok(Reply::spawned(async move {
        let span = run_id.map_or(Span::Session, Span::Turn);
        let diff = call.state.engine.folders().diff(&session, span).await?;
        Ok(SessionsDiffResponse { diff: diff.map(workspace_diff) })
    }))
}

fn workspace_diff(mut diff: Diff) -> WorkspaceDiff {
    diff.cut_to(MAX_PATCH_BYTES);
    let patch = String::from_utf8_lossy(&diff.patch).into_owned();
    let files = diff.files.into_iter().map(|file| LineCount {
        path: file.path,
        insertions: file.insertions,
        deletions: file.deletions,
    });
    WorkspaceDiff {
        changes: diff.total,
        files: files.collect(),
        unrecorded: diff.unrecorded,
        early: diff.early,
        doubtful: diff.doubtful,
        file_patches: crate::patch::parse(&patch),
        patch,
        is_cut: diff.is_cut,
    }
}
