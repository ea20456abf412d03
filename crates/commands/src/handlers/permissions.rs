//! `/permissions`: the session's profile, and what people have allowed with "always".

use drover_domain::text::excerpt;
use drover_domain::{CommandAnswer, FailureKind};
use drover_store::StoredGrant;

use super::{Answer, options};
use crate::context::Context;
use crate::table::Command;
use crate::words;

const BUTTONS: usize = 10;

pub async fn permissions(context: &Context, command: &Command, text: &str) -> Answer {
    match words::first(text) {
        None => list(context).await,
        Some((word, which)) if word.eq_ignore_ascii_case("revoke") => {
            revoke(context, command, which).await
        }
        Some(_) => options::set(context, command, Some("permissions"), text).await.map(Into::into),
    }
}

async fn list(context: &Context) -> Answer {
    let Some(stored) = context.stored(&context.current().await?).await? else {
        return Ok("Nothing has run here yet, so nothing has been allowed.".to_owned().into());
    };
    let profile = context.engine().snapshot().config.permissions_of(&stored.session);
    let grants = context.engine().store().grants(&stored.session).await?;
    let line = |StoredGrant { number, is_for_project, words, by, .. }: &StoredGrant| {
        let extent = if *is_for_project { "project" } else { "session" };
        format!("\n{number}. {words}, in this {extent} (by {by})")
    };
    let allowed = match grants.iter().map(line).collect::<String>() {
        none if none.is_empty() => "Nothing else is always allowed.".to_owned(),
        lines => {
            format!("Always allowed:{lines}\n/permissions revoke <number or all> takes that back.")
        }
    };
    let answer = CommandAnswer::from(format!("Profile: {profile}\n{allowed}"));
    Ok(grants.iter().take(BUTTONS).fold(answer, |answer, it| {
        answer.with_action(
            format!("Revoke {}", it.words),
            format!("/permissions revoke {}", it.number),
        )
    }))
}

async fn revoke(context: &Context, command: &Command, which: &str) -> Answer {
    let store = context.engine().store();
    if which.eq_ignore_ascii_case("all") {
        if let Some(stored) = context.stored(&context.current().await?).await? {
            for grant in store.grants(&stored.session).await? {
                store.revoke_grant(grant.number).await?;
            }
        }
        return Ok("Nothing is always allowed here any more.".to_owned().into());
    }
    let unreadable = |_| command.misused(&format!("Cannot read {:?}.", excerpt(which, 80)));
    if !store.revoke_grant(which.trim_end_matches('.').parse().map_err(unreadable)?).await? {
        return Err(
            FailureKind::Input.because("That is not allowed any more. /permissions lists what is.")
        );
    }
    Ok("Revoked. The agent has to ask for that again.".to_owned().into())
}
