//! Moving a conversation between an agent's own program and Drover.

use std::path::{Path, PathBuf};

use drover_domain::text::excerpt;
use drover_domain::{
    AgentId, Backend, Failure, FailureKind, HarnessId, NativeSession, NativeSessionId, Session,
    escape,
};
use drover_engine::unresolved;

use super::Text;
use crate::context::Context;
use crate::sessions::{described, short_name};
use crate::table::{Command, needs_owner};
use crate::words;

pub const LISTED: usize = 15;
const MAX_TITLE_CHARS: usize = 80;
/// An id may be cut to this, since a whole one is hard to type on a phone.
pub const MIN_PREFIX_CHARS: usize = 6;
/// Gemini takes `latest` or a number for an id, and would mean another conversation by it tomorrow.
const MIN_UNLISTED_CHARS: usize = 8;

/// `/acp sessions --native`.
pub async fn list(context: &Context, command: &Command, text: &str) -> Text {
    let mut name = None;
    let mut folder = None;
    let mut rest = text;
    while let Some((flag, after)) = words::flag(rest) {
        let value;
        (value, rest) = words::until_flag(after);
        match flag.to_lowercase().as_str() {
            "native" => name = Some(value),
            "cwd" if !value.is_empty() => folder = Some(context.folder(value).await?),
            _ => return Err(command.misused(&format!("Cannot read --{}.", excerpt(flag, 40)))),
        }
    }
    let name = name.filter(|it| !it.is_empty());
    let name = name.ok_or_else(|| command.misused("Name a harness after --native."))?;
    if !context.request.sender.is_owner {
        return Err(needs_owner("/acp sessions --native", &context.request.sender));
    }
    let agent = name.parse::<AgentId>().map_err(|error| command.misused(&format!("{error}.")))?;
    let harness = context.engine().snapshot().harness_named_by(&agent);

    let mut lines = Vec::new();
    for found in conversations(context, &harness, folder.as_deref()).await? {
        if lines.len() < LISTED && holder(context, &harness, &found.id).await?.is_none() {
            lines.push(line(&found));
        }
    }
    if lines.is_empty() {
        let hint =
            if folder.is_some() { "" } else { " Some agents need --cwd <path> to find one." };
        return Ok(format!("{harness} lists no conversation that Drover does not have.{hint}"));
    }
    let cwd = if folder.is_some() { " --cwd <path>" } else { "" };
    Ok(format!("{}\nContinue one with /acp spawn {agent} --resume <id>{cwd}", lines.join("\n")))
}

pub fn line(NativeSession { id, cwd, title, updated_at }: &NativeSession) -> String {
    let title = title.as_deref().unwrap_or("Untitled").split_whitespace().collect::<Vec<_>>();
    let when = updated_at.map(|it| it.strftime(", %Y-%m-%d %H:%M UTC").to_string());
    let title = title.join(" ");
    let about = format!(
        "{} ({}{})",
        excerpt(&title, MAX_TITLE_CHARS),
        cwd.display(),
        when.unwrap_or_default()
    );
    format!("- {id}\n  {}", escape::line(&about))
}

/// The conversation that `--resume` means, and its folder: an agent finds it only from there.
pub async fn find(
    context: &Context,
    agent: &AgentId,
    typed: &str,
    folder: Option<PathBuf>,
) -> Result<(NativeSessionId, Option<PathBuf>), Failure> {
    let harness = context.engine().snapshot().harness_named_by(agent);
    let typed = typed.trim_matches(['`', '.']);
    let mut listed = match conversations(context, &harness, folder.as_deref()).await {
        Err(failure) if failure.kind == FailureKind::UnsupportedOption => Vec::new(),
        listed => listed?,
    };
    let is_whole =
        typed.len() < MIN_PREFIX_CHARS || listed.iter().any(|it| it.id.as_str() == typed);
    listed.retain(|it| {
        if is_whole { it.id.as_str() == typed } else { it.id.as_str().starts_with(typed) }
    });
    let (id, folder) = match listed.as_slice() {
        [] if typed.len() < MIN_UNLISTED_CHARS => {
            return Err(FailureKind::Input.because(format!(
                "{harness} lists no conversation {typed:?}. Give its whole id."
            )));
        }
        // It may be older than the list goes.
        [] => (
            typed.parse().map_err(|error| FailureKind::Input.because(format!("{error}.")))?,
            folder,
        ),
        [only] => (only.id.clone(), folder.or(Some(only.cwd.clone()))),
        _ => {
            return Err(FailureKind::Input.because(format!(
                "Several conversations begin with {typed}. Give more of the id."
            )));
        }
    };
    if let Some(session) = holder(context, &harness, &id).await? {
        return Err(FailureKind::Input.because(format!(
            "The session {} has that conversation already. Use it, or close it first.",
            short_name(&session)
        )));
    }
    Ok((id, folder))
}

async fn conversations(
    context: &Context,
    harness: &HarnessId,
    about: Option<&Path>,
) -> Result<Vec<NativeSession>, Failure> {
    let snapshot = context.engine().snapshot();
    let probe = snapshot.harnesses.probe(harness)?;
    let (cwd, lease) = drover_doctor::neutral_ground(&snapshot)?;
    probe.conversations(&cwd, about, lease.owner()).await
}

async fn holder(
    context: &Context,
    harness: &HarnessId,
    id: &NativeSessionId,
) -> Result<Option<Session>, Failure> {
    let found = context.engine().store().session_by_native_id(id).await?.map(|it| it.session);
    Ok(found.filter(|it| it.harness == *harness))
}

/// `/acp handoff`.
pub async fn hand_off(context: &Context, target: &str) -> Text {
    let engine = context.engine();
    let route = context.target(target).await?;
    let session =
        context.stored(&route).await?.ok_or_else(|| unresolved(&route.key.to_string()))?.session;
    let Session { key, harness, cwd, .. } = &session;
    if session.backend != Backend::Acp {
        return Err(FailureKind::Input.because(format!(
            "{key} runs inside Drover. Continue it with `drover chat --session-key {key}`."
        )));
    } else if !engine.runs_in(Some(key)).is_empty() {
        return Err(
            FailureKind::Busy.because("A turn is running. Wait for it, or send /stop first.")
        );
    }
    let id = session.native_id.as_ref().filter(|_| session.answered).ok_or_else(|| {
        FailureKind::Input.because(format!(
            "{harness} has not answered in this session yet, so there is nothing to hand over."
        ))
    })?;
    let snapshot = engine.snapshot();
    let command = snapshot.harnesses.probe(harness)?.resume_command(id, cwd);
    let way = match (command, snapshot.config.launcher_of(&session)) {
        (Some(command), _) => format!("To continue at the terminal:\n{command}"),
        (None, Some(launcher)) => format!(
            "{harness} runs through {launcher}, so resume it over there. The conversation is {id}, in {}.",
            launcher.remote_folder(cwd).display()
        ),
        (None, None) => format!(
            "Drover does not know the command that resumes {harness}. The conversation is {id}, in {}.",
            cwd.display()
        ),
    };
    engine.release(route).await?;
    let caution = if snapshot
        .config
        .sandbox_under(&session, snapshot.config.permissions_of(&session))
        .is_some()
    {
        " It has no sandbox there."
    } else {
        ""
    };
    Ok(format!(
        "Released {}. {way}\nQuit the agent there before you write here again, which takes the conversation back.{caution}",
        described(&session)
    ))
}
