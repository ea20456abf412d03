//! The commands that show and take back what turns did to files.

use drover_delivery::media;
use drover_domain::text::excerpt;
use drover_domain::{
    AnswerBlock, CommandAnswer, Failure, FailureKind, RunId, Session, StoredSession,
};
use drover_engine::{Diff, Span, Turns, UndoRequest};
use drover_store::{OutgoingMessage, TurnState};

use super::{Answer, Text};
use crate::context::Context;
use crate::sessions::{described, short_name};
use crate::table::Command;
use crate::{rewind, words};

/// For a terminal or the page, to which no file can be sent.
const MAX_ANSWER_BYTES: usize = 256 << 10;
const FILE_NAME: &str = "changes.diff";
/// As many as fit a phone's screen, with their buttons.
const LISTED_TURNS: usize = 8;

pub async fn diff(context: &Context, command: &Command, text: &str) -> Answer {
    let (session, span) = if let Some((session, run)) = named_turn(context, text).await? {
        (session, Span::Turn(run))
    } else {
        let (target, whole) = target_and_switch(command, text, "all")?;
        (session(context, target).await?, if whole { Span::Session } else { Span::LastTurn })
    };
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
    let (mut messages, is_whole) = super::patch::messages(&String::from_utf8_lossy(&patch));
    if !is_whole {
        let name = media::safe_name(context.request.run_id.as_str());
        let folder = context.engine().snapshot().paths.media().join(format!("diff-{name}"));
        media::write(&folder.join(FILE_NAME), patch)
            .await
            .map_err(|it| FailureKind::Input.because(it))?;
        let files = vec![FILE_NAME.into()];
        messages.push(OutgoingMessage {
            files,
            folder: Some(folder),
            ..OutgoingMessage::default()
        });
    }
    for message in messages {
        context.engine().store().post(origin.conversation.address.clone(), message, false).await?;
    }
    Ok(summary.into())
}

pub async fn undo(context: &Context, command: &Command, text: &str) -> Answer {
    if let Some((stored, run)) = named_turn(context, text).await? {
        return take_back(
            context,
            stored,
            &UndoRequest { turns: Turns::Only(run), ..<_>::default() },
        )
        .await;
    }
    let (target, request) = undo_arguments(command, text)?;
    take_back(context, session(context, target).await?, &request).await
}

pub async fn rewind(context: &Context, command: &Command, text: &str) -> Answer {
    let numbered = words::first(text).and_then(|(word, rest)| Some((rewind::number(word)?, rest)));
    let (turns, text) = numbered.map_or((None, text), |(turns, rest)| (Some(turns), rest));
    let (target, mut request) = undo_arguments(command, text)?;
    request.turns = turns.unwrap_or(request.turns);
    let stored = session(context, target).await?;
    if request.turns != Turns::Last {
        return take_back(context, stored, &request).await;
    }
    let turns = context.engine().folders().standing(&stored.session).await?;
    if turns.is_empty() {
        return Ok(rewind::NONE.to_owned().into());
    }
    let listed = || (1..).zip(turns.iter().take(LISTED_TURNS));
    let lines: Vec<_> = listed().map(|(number, turn)| rewind::line(number, turn)).collect();
    let text = format!(
        "Go back to before which turn? Send /rewind with its number, from 1 to {}.\n{}",
        turns.len(),
        lines.join("\n")
    );
    // A number may mean another turn by the time that its button is pressed.
    Ok(listed().fold(text.into(), |answer: CommandAnswer, (number, turn)| {
        let label = format!("{number}. {}", rewind::title(turn));
        answer.with_action(&label, format!("/rewind {} --to {}", stored.session.id, turn.run_id))
    }))
}

/// The session may stand before the flags, or after `--force`.
fn undo_arguments<'a>(command: &Command, text: &'a str) -> Result<(&'a str, UndoRequest), Failure> {
    let (mut target, mut rest) = words::until_flag(text);
    let mut request = UndoRequest::default();
    while let Some((name, after)) = words::flag(rest) {
        let unreadable = command.misused(&format!("Cannot read {}.", excerpt(rest, 80)));
        let value;
        (value, rest) = words::until_flag(after);
        match name.trim_end_matches('.').to_lowercase().as_str() {
            "force" if value.is_empty() || target.is_empty() => {
                request.is_forced = true;
                target = if value.is_empty() { target } else { value };
            }
            "file" if !value.is_empty() => request.file = Some(value.trim_matches('`').into()),
            "to" => request.turns = rewind::turns(value).map_err(|_| unreadable)?,
            _ => return Err(unreadable),
        }
    }
    Ok((target, request))
}

async fn take_back(context: &Context, stored: StoredSession, request: &UndoRequest) -> Answer {
    let session = idle(context, stored)?;
    let undone = Box::pin(context.engine().folders().undo(&session, request)).await?;
    let is_current = session.key == *context.current_key();
    let named = if is_current { String::new() } else { format!(" {}", short_name(&session)) };
    let answer = CommandAnswer::from(format!("{undone}\n/redo{named} reverses this."));
    Ok(answer.with_action("Redo", format!("/redo --turn {}", undone.run_id)))
}

pub async fn redo(context: &Context, target: &str) -> Text {
    let (stored, only) = match named_turn(context, target).await? {
        Some((stored, run)) => (stored, Some(run)),
        None => (session(context, target).await?, None),
    };
    Ok(context.engine().folders().redo(&idle(context, stored)?, only.as_ref()).await?.to_string())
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
        .ok_or_else(|| FailureKind::Input.because("No turn has run here yet."))
}

/// The turn in `--turn <run id>`, which a turn's own buttons send, and its session.
async fn named_turn(
    context: &Context,
    text: &str,
) -> Result<Option<(StoredSession, RunId)>, Failure> {
    let Some(("turn", run)) = words::flag(text) else { return Ok(None) };
    let gone = || FailureKind::Input.because("That turn is no longer stored.");
    let run = run.parse().map_err(|_| gone())?;
    let Some(TurnState::Finished(outcome)) = context.engine().store().turn_state(&run).await?
    else {
        return Err(gone());
    };
    Ok(Some((context.find(outcome.session_id.ok_or_else(gone)?.as_str()).await?, run)))
}

/// A turn that has been accepted counts too: it would be sent on top of what was undone.
fn idle(
    context: &Context,
    StoredSession { session, .. }: StoredSession,
) -> Result<Session, Failure> {
    if context.engine().runs_in(Some(&session.key)).is_empty() {
        return Ok(session);
    }
    let name = described(&session);
    Err(FailureKind::Busy
        .because(format!("A turn of {name} is running. Wait for it, or /stop it first.")))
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
