//! `/approve` and `/deny`, for where a button will not do.

use std::sync::Arc;

use drover_domain::text::excerpt;
use drover_domain::{Approval, Choice, Decision, Extent, FailureKind, ToolKind, escape};
use drover_engine::NotOpen;

use super::Text;
use crate::context::Context;
use crate::requests::{chat_for, short_id};
use crate::table::Command;
use crate::words;

pub async fn decide(context: &Context, command: &Command, decision: Decision, text: &str) -> Text {
    let (id, choice) = read(decision, text)
        .map_err(|word| command.misused(&format!("Cannot read {:?}.", excerpt(word, 80))))?;
    let (id, decision) = (id.as_deref(), choice.decision);
    let mut open = Vec::new();
    for approval in context.engine().decisions().approvals.pending() {
        let is_meant = match id {
            Some(id) => approval.id.as_str().trim_start_matches("plugin:").starts_with(id),
            None => was_asked_here(context, &approval).await,
        };
        open.extend(is_meant.then_some(approval));
    }
    let refuse = |message: String| Err(FailureKind::Input.because(message));
    let approval = match &open[..] {
        [] => return refuse("No such request is waiting for an answer.".to_owned()),
        [only] if only.tool.kind == ToolKind::Trust && decision == Decision::AllowOnce => {
            return refuse(format!(
                "Trust lasts, so it takes /approve {} always.",
                short_id(&only.id)
            ));
        }
        [only] if !only.takes(&choice) => {
            return refuse("That request does not take this answer.".to_owned());
        }
        [only] => only,
        several => {
            let line = |it: &Arc<Approval>| {
                format!("\n{} {}", short_id(&it.id), escape::line(&excerpt(&it.description, 80)))
            };
            return refuse(format!(
                "Several requests are waiting. Add the id of one:{}",
                several.iter().map(line).collect::<String>()
            ));
        }
    };
    let verdict = choice.by(context.request.sender.label());
    match context.engine().decisions().approvals.settle(&approval.id, verdict) {
        Ok(()) if approval.tool.kind.precedes_turn() => Ok(format!(
            "{} {}.",
            approval.tool.title,
            if decision == Decision::Deny { "No" } else { "Yes" }
        )),
        Ok(()) => Ok(format!(
            "{}: {}",
            if decision == Decision::Deny { "Denied" } else { "Allowed" },
            excerpt(&approval.description, 200)
        )),
        Err(NotOpen::Closed) => {
            refuse("Drover is restarting. Send that again in a moment.".to_owned())
        }
        Err(_) => refuse("That request is already settled.".to_owned()),
    }
}

/// The start of an id, and the answer. The error is a word that has no place.
fn read(decision: Decision, mut text: &str) -> Result<(Option<String>, Choice), &str> {
    let (mut id, mut choice) = (None, Choice::from(decision));
    while let Some((typed, rest)) = words::first(text) {
        let word = typed.trim_end_matches('.').to_lowercase();
        let digits = word.trim_start_matches("plugin:");
        let is_id = id.is_none() && digits.len() >= 4;
        // A reason may begin with "dead" or "8080".
        let is_no_word = digits.chars().all(|it| it.is_ascii_hexdigit() || it == '-')
            && (digits.len() >= 8 || rest.is_empty());
        match word.as_str() {
            "deny" => choice = Decision::Deny.into(),
            _ if choice.decision == Decision::Deny && !(is_id && is_no_word) => {
                return Ok((id, Choice::denial(text)));
            }
            "always" | "allow-always" => choice = Decision::AllowAlways.into(),
            "project" => choice = Extent::Project.into(),
            "turn" => choice = Extent::Turn.into(),
            "once" | "allow-once" | "allow" => {}
            _ if is_id => id = Some(digits.to_owned()),
            _ => return Err(typed),
        }
        text = rest;
    }
    Ok((id, choice))
}

/// One that opened after the command was written is not one that its sender has seen.
async fn was_asked_here(context: &Context, approval: &Approval) -> bool {
    let Some(origin) = &context.origin else {
        return context.current().await.is_ok_and(|route| approval.session_key == Some(route.key));
    };
    let chat = chat_for(
        context.engine(),
        &approval.id,
        approval.run_id.as_ref(),
        approval.session_key.as_ref(),
    )
    .await;
    approval.created_at.as_millisecond() <= origin.received_at.as_millisecond()
        && chat.as_ref() == Some(&origin.conversation.address)
}
