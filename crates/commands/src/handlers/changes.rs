//! The commands that show, take back and bring home what turns did to files.

use drover_delivery::media;
use drover_domain::text::excerpt;
use drover_domain::{AnswerBlock, CommandAnswer, Failure, FailureKind, StoredSession, fenced_diff};
use drover_engine::{Diff, Reach, Span};
use drover_store::OutgoingMessage;

use super::{Answer, Text};
use crate::context::Context;
use crate::table::Command;
use crate::words;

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
        return Ok(Diff::NONE.to_owned().into());
    };
    let Some(origin) = &context.origin else {
        diff.cut_to(MAX_ANSWER_BYTES);
        let patch = String::from_utf8_lossy(&diff.patch).into_owned();
        return Ok(AnswerBlock::Diff { summary: diff.summary(), patch }.into());
    };
    diff.cut_to(usize::try_from(origin.handle.files.max_bytes).unwrap_or(usize::MAX));
    let summary = diff.summary();
    let patch = diff.patch;
    let message = if patch.is_empty() {
        return Ok(summary.into());
    } else if patch.len() <= MAX_INLINE_BYTES {
        OutgoingMessage {
            is_markdown: true,
            ..OutgoingMessage::plain(fenced_diff(&String::from_utf8_lossy(&patch)))
        }
    } else {
        let name = media::safe_name(context.request.run_id.as_str());
        let folder = context.engine().snapshot().paths.media().join(format!("diff-{name}"));
        media::write(&folder.join(FILE_NAME), patch)
            .await
            .map_err(|it| FailureKind::Input.because(it))?;
        OutgoingMessage {
            files: vec![FILE_NAME.into()],
            folder: Some(folder),
            ..OutgoingMessage::default()
        }
    };
    context.engine().store().post(origin.conversation.address.clone(), message, false).await?;
    Ok(summary.into())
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
    let answer = CommandAnswer::from(format!("{undone}\n/acp redo{named} reverses this."));
    Ok(answer.with_action("Redo", format!("/acp redo {}", session.id)))
}

pub async fn redo(context: &Context, target: &str) -> Text {
    let session = idle_session(context, target).await?.session;
    Ok(context.engine().folders().redo(&session).await?.to_string())
}

pub async fn merge(context: &Context, target: &str) -> Text {
    let target = match words::phrase(target) {
        "" => context.current().await?.key.to_string(),
        named => named.to_owned(),
    };
    context.engine().folders().merge(&target).await
}

/// A closed one may be named, since its files outlast it.
async fn session(context: &Context, target: &str) -> Result<StoredSession, Failure> {
    if !target.is_empty() {
        return context.find(target).await;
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
