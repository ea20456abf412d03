//! `/sessions` and `/rename`.

use drover_domain::text::excerpt;
use drover_domain::{CommandAnswer, FailureKind};
use drover_store::SessionQuery;

use super::{Answer, Text, reports};
use crate::context::Context;
use crate::sessions::{self, Listed};
use crate::table::Command;
use crate::words;

/// As many as fit a phone's screen, with their buttons.
const LISTED: u32 = 8;

pub async fn list(context: &Context, text: &str) -> Answer {
    if context.is_in_group() {
        return Err(FailureKind::Input
            .because("Others here could read that. Send /sessions in your direct chat."));
    }
    let store = context.engine().store();
    let mut found = Vec::new();
    let mut ending = "/focus <name> switches to one, and /sessions <words> searches all.";
    if text.is_empty() {
        for stored in store.sessions(SessionQuery { limit: LISTED, ..<_>::default() }).await?.0 {
            found.push(Listed::of(store, stored).await?);
        }
    } else {
        found = sessions::search(store, text, LISTED).await?;
        ending = "/focus <name> switches to an open one. The page shows a closed one.";
    }
    if found.is_empty() && text.is_empty() {
        return Ok("There is no session yet. Send a message, or choose a /project."
            .to_owned()
            .into());
    } else if found.is_empty() {
        return Ok(format!("No session has “{}”. Try fewer words.", excerpt(text, 80)).into());
    }
    let is_current =
        |it: &Listed| it.stored.current && it.stored.session.key == *context.current_key();
    let paragraph = |listed: &Listed| {
        let stored = &listed.stored;
        let state = if stored.current {
            reports::state(context.engine(), stored)
        } else {
            "closed".to_owned()
        };
        let mark = if is_current(listed) { " (this chat)" } else { "" };
        let quote = listed.quote.as_ref().map(|it| format!("\n“{it}”")).unwrap_or_default();
        format!("{}{mark}\n{}{quote}", listed.title, listed.facts(&state))
    };
    let paragraphs: Vec<_> = found.iter().map(paragraph).chain([ending.to_owned()]).collect();
    let others = found.iter().filter(|it| it.stored.current && !is_current(it));
    Ok(others.fold(CommandAnswer::from(paragraphs.join("\n\n")), |answer, it| {
        answer.with_action(&it.title, format!("/focus {}", it.stored.session.id))
    }))
}

pub async fn rename(context: &Context, command: &Command, text: &str) -> Text {
    if text.is_empty() {
        return Err(command.misused("The new name is missing."));
    }
    let stored = context.stored(&context.current().await?).await?.ok_or_else(|| {
        FailureKind::Input.because("There is no session to rename yet. Send a message first.")
    })?;
    let label = sessions::rename(context.engine().store(), &stored, words::phrase(text)).await?;
    Ok(format!("This session is now called “{label}”."))
}
