//! The commands that show, take back and bring home what turns did to files.

use drover_domain::text::excerpt;
use drover_domain::{Failure, FailureKind, StoredSession};
use drover_engine::{Diff, Reach, Span, find_session};
use drover_store::OutgoingMessage;

use super::Answer;
use crate::context::Context;
use crate::table::Command;
use crate::{files, words};

/// It fits one message on every platform.
const MAX_INLINE_BYTES: usize = 1800;
/// For a terminal or the page, to which no file can be sent.
const MAX_ANSWER_BYTES: usize = 256 << 10;
const FILE_NAME: &str = "changes.diff";

pub async fn diff(context: &Context, command: &Command, text: &str) -> Answer {
    let (target, whole) = target_and_switch(command, text, "all")?;
    let span = if whole { Span::Session } else { Span::LastTurn };
    let session = session(context, target).await?;
    let Some(mut diff) = context.engine().folders().diff(&session, span).await? else {
        return Ok(Diff::NONE.to_owned());
    };
    let Some(visit) = &context.visit else {
        diff.cut_to(MAX_ANSWER_BYTES);
        return Ok(fenced(&format!(
            "{}\n\n{}",
            diff.summary(),
            String::from_utf8_lossy(&diff.patch)
        )));
    };
    diff.cut_to(usize::try_from(visit.line.files.max_bytes).unwrap_or(usize::MAX));
    let (summary, patch) = (diff.summary(), diff.patch);
    let letter = if patch.is_empty() {
        return Ok(summary);
    } else if patch.len() <= MAX_INLINE_BYTES {
        OutgoingMessage {
            is_markdown: true,
            ..OutgoingMessage::plain(fenced(&String::from_utf8_lossy(&patch)))
        }
    } else {
        let name = files::safe_name(context.request.run_id.as_str());
        let folder = context.engine().setup().paths.media().join(format!("diff-{name}"));
        files::write(&folder.join(FILE_NAME), patch)
            .await
            .map_err(|it| FailureKind::Input.because(it))?;
        OutgoingMessage {
            files: vec![FILE_NAME.into()],
            folder: Some(folder),
            ..OutgoingMessage::default()
        }
    };
    context.engine().store().post(visit.conversation.address.clone(), letter, false).await?;
    Ok(summary)
}

pub async fn undo(context: &Context, command: &Command, text: &str) -> Answer {
    let (target, is_forced) = target_and_switch(command, text, "force")?;
    let reach = if is_forced { Reach::Forced } else { Reach::Certain };
    let session = idle_session(context, target).await?.session;
    let undone = context.engine().folders().undo(&session, reach).await?;
    let named = if target.is_empty() {
        String::new()
    } else {
        format!(" {}", target.trim_end_matches(['.', ',']))
    };
    Ok(format!("{undone}\n/acp redo{named} reverses this."))
}

pub async fn redo(context: &Context, target: &str) -> Answer {
    let session = idle_session(context, target).await?.session;
    Ok(context.engine().folders().redo(&session).await?.to_string())
}

pub async fn merge(context: &Context, target: &str) -> Answer {
    let target = match words::phrase(target) {
        "" => context.current().await?.key.to_string(),
        named => named.to_owned(),
    };
    context.engine().folders().merge(&target).await
}

/// A closed one may be named, since its files outlast it.
async fn session(context: &Context, target: &str) -> Result<StoredSession, Failure> {
    if !target.is_empty() {
        return find_session(context.engine().store(), words::phrase(target)).await;
    }
    let route = context.current().await?;
    context
        .stored(&route)
        .await?
        .ok_or_else(|| FailureKind::Input.because(format!("No turn has run in {} yet.", route.key)))
}

/// A turn that has been accepted counts too: it would be sent on top of what was undone.
async fn idle_session(context: &Context, target: &str) -> Result<StoredSession, Failure> {
    let stored = session(context, target).await?;
    let key = &stored.session.key;
    if context.engine().runs_in(Some(key)).is_empty() {
        return Ok(stored);
    }
    Err(FailureKind::Busy
        .because(format!("A turn of {key} is running. Wait for it, or /stop it first.")))
}

/// The switch may stand before the target or after it.
pub(super) fn target_and_switch<'a>(
    command: &Command,
    text: &'a str,
    switch: &str,
) -> Result<(&'a str, bool), Failure> {
    let (before, rest) = words::until_flag(text);
    match words::flag(rest) {
        None => Ok((before, false)),
        Some((name, after))
            if name.trim_end_matches('.').eq_ignore_ascii_case(switch)
                && (before.is_empty() || after.is_empty()) =>
        {
            Ok((if before.is_empty() { after } else { before }, true))
        }
        Some(_) => Err(command.misused(&format!("Cannot read {}.", excerpt(rest, 80)))),
    }
}

/// With a fence that nothing in the text can close.
fn fenced(text: &str) -> String {
    let longest = text.split(|it| it != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}diff\n{}\n{fence}", text.trim_end_matches('\n'))
}
