use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_domain::{Attachment, Image, PermissionProfile, ToolCall, ToolKind};
use schemars::JsonSchema;
use serde::Deserialize;

use super::folder::Folder;
use crate::{Output, Plan, ToolError, TurnTools, Workspace};

const USUAL_ENTRIES: usize = 500;
/// Room for the word on how to go on.
const FOOTER_BYTES: usize = 200;

#[derive(Deserialize, JsonSchema)]
pub struct ReadParams {
    path: String,
    /// First line, from 1
    offset: Option<usize>,
    /// Number of lines
    limit: Option<usize>,
    /// Byte position to go on from
    cursor: Option<u64>,
    /// A missing file is no error
    #[serde(default)]
    optional: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct ListParams {
    path: Option<String>,
    limit: Option<usize>,
    /// Name to go on after
    after: Option<String>,
}

pub async fn read(params: ReadParams, turn_tools: Arc<TurnTools>) -> Result<Plan, ToolError> {
    let path = turn_tools.toolbox.workspace.readable(&params.path)?;
    let room = turn_tools.output_limit - FOOTER_BYTES;
    Ok(looking(&turn_tools, "Read", &path.clone(), move || {
        match image_at(&path)
            .transpose()
            .map_or_else(|| lines(&path, &params, room).map(Output::from), |it| it.map(shown))
        {
            Err(error) if params.optional && error.kind() == io::ErrorKind::NotFound => {
                Ok("There is no such file.".to_owned().into())
            }
            result => result,
        }
    }))
}

pub async fn list(params: ListParams, turn_tools: Arc<TurnTools>) -> Result<Plan, ToolError> {
    let path = turn_tools.toolbox.workspace.readable(params.path.as_deref().unwrap_or("."))?;
    Ok(looking(&turn_tools, "List", &path.clone(), move || {
        let folder = Folder::open(&path)?;
        let limit = params.limit.unwrap_or(USUAL_ENTRIES).max(1);
        let mut names = folder.names()?;
        names.retain(|it| Some(it) > params.after.as_ref());
        names.sort_unstable();
        let more = names
            .get(limit - 1)
            .filter(|_| names.len() > limit)
            .map(|last| format!("[{} more; go on with after={last:?}]", names.len() - limit));
        names.truncate(limit);
        names.extend(more);
        Ok(if names.is_empty() { "(empty)".to_owned() } else { names.join("\n") }.into())
    }))
}

fn looking(
    turn_tools: &TurnTools,
    verb: &str,
    path: &Path,
    look: impl FnOnce() -> io::Result<Output> + Send + 'static,
) -> Plan {
    let workspace = &turn_tools.toolbox.workspace;
    let name = turn_tools.toolbox.workspace.name_of(path);
    // As a mere read, one of Drover's own files would pass for a part of the workspace.
    let kind = if path.starts_with(workspace.root()) && !workspace.holds(path) {
        ToolKind::Other
    } else {
        ToolKind::Read
    };
    let call = ToolCall {
        title: format!("{verb} {name}"),
        kind,
        paths: vec![path.display().to_string()],
        ..ToolCall::default()
    };
    let run = async move {
        tokio::task::spawn_blocking(look)
            .await
            .unwrap_or_else(|error| Err(error.into()))
            .map_err(|error| format!("{name}: {error}.").into())
    };
    // All that a sandbox can read is meant for it.
    Plan::new(call, run).asking(
        !workspace.is_sandboxed()
            || turn_tools.toolbox.permissions > PermissionProfile::ApproveReads,
    )
}

/// `None` if it is no image. The path must be resolved.
pub fn image_at(path: &Path) -> io::Result<Option<Image>> {
    let mut file = Workspace::open(path)?;
    let mut bytes = Vec::new();
    file.by_ref().take(12).read_to_end(&mut bytes)?;
    let kind = match bytes.as_slice() {
        [0x89, b'P', b'N', b'G', ..] => "png",
        [0xff, 0xd8, 0xff, ..] => "jpeg",
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => "gif",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P'] => "webp",
        _ => return Ok(None),
    };
    file.take(Attachment::MAX_IMAGE_BYTES).read_to_end(&mut bytes)?;
    // Providers count its size as base64.
    let base64 = BASE64_STANDARD.encode(bytes);
    if base64.len() as u64 > Attachment::MAX_IMAGE_BYTES {
        return Err(io::Error::other("the image is too large for a model; scale it down first"));
    }
    Ok(Some(Image { media_type: format!("image/{kind}"), base64: base64.into() }))
}

fn shown(image: Image) -> Output {
    Output {
        text: format!("It is an {}, which follows.", image.media_type),
        images: vec![image],
        is_error: false,
    }
}

fn lines(path: &Path, params: &ReadParams, room: usize) -> io::Result<String> {
    let mut file = BufReader::new(Workspace::open(path)?);
    let first = params.offset.filter(|_| params.cursor.is_none()).unwrap_or(1).max(1);
    file.seek(SeekFrom::Start(params.cursor.unwrap_or(0)))?;
    for line in 1..first {
        if file.skip_until(b'\n')? == 0 {
            return Err(io::Error::other(format!("it has only {} lines", line - 1)));
        }
    }
    let start = file.stream_position()?;
    let mut bytes = Vec::new();
    file.take(room as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.contains(&0) {
        return Err(io::Error::other("it is binary, or UTF-16 text; use a command such as iconv"));
    }
    let mut whole = bytes.split_inclusive(|byte| *byte == b'\n').scan(0, |end, line| {
        *end += line.len();
        Some(*end).filter(|end| *end <= room)
    });
    let ends: Vec<_> = whole.by_ref().take(params.limit.unwrap_or(usize::MAX).max(1)).collect();
    let starts_a_character = |at: &usize| bytes.get(*at).is_none_or(|byte| byte & 0xc0 != 0x80);
    // A key that was cut in two would no longer be known for one.
    let follows_a_word =
        |at: &usize| bytes.get(at - 1).is_some_and(|byte| b" \t\"',;".contains(byte));
    let within_a_line = || {
        let places = || (1..=room).rev();
        places().take(room / 2).find(follows_a_word).or_else(|| places().find(starts_a_character))
    };
    let end = ends.last().copied().or_else(within_a_line).unwrap_or_default().min(bytes.len());
    let text = match String::from_utf8_lossy(bytes.get(..end).unwrap_or_default()) {
        Cow::Owned(text) => {
            format!("[This is not UTF-8, so some characters show as \u{fffd}.]\n{text}").into()
        }
        text @ Cow::Borrowed(_) => text,
    };
    Ok(match (end < bytes.len(), ends.len()) {
        (false, _) if text.is_empty() => "(empty)".to_owned(),
        (false, _) => text.into_owned(),
        (true, count) if count > 0 && params.cursor.is_none() => {
            format!("{text}[There is more; go on with offset={}]", first + count)
        }
        (true, _) => format!("{text}\n[There is more; go on with cursor={}]", start + end as u64),
    })
}
