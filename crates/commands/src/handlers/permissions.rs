//! `/permissions`: the session's profile, and what people have allowed with "always".

use std::path::{Path, PathBuf};

use drover_config::{expand_home, follow_links};
use drover_domain::text::excerpt;
use drover_domain::{CommandAnswer, Failure, FailureKind, Opening, escape};
use drover_store::StoredGrant;

use super::{Answer, options, task};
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
        Some((word, what)) if word.eq_ignore_ascii_case("allow") => {
            allow(context, command, what).await
        }
        Some(_) => options::set(context, command, Some("permissions"), text).await.map(Into::into),
    }
}

async fn list(context: &Context) -> Answer {
    let Some(stored) = context.stored(&context.current().await?).await? else {
        return Ok("Nothing has run here yet, so nothing has been allowed.".to_owned().into());
    };
    let profile = context.engine().snapshot().config.permissions_of(&stored.session);
    let grants = context.engine().folders().grants(&stored.session).await?;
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

/// Lets the sandboxes of the session's project reach a host, or write a path.
async fn allow(context: &Context, command: &Command, what: &str) -> Answer {
    let what = words::phrase(what);
    let here = context.stored_current().await?.map(|it| it.session);
    let folder = task::folder(context, None, here.as_ref()).await?.or(here.map(|it| it.cwd));
    let folder = folder
        .ok_or_else(|| FailureKind::Input.because("Choose the /project to allow that in first."))?;
    let opening = if what.starts_with(['/', '~']) {
        Opening::Path(writable(context, &expand_home(Path::new(what)))?)
    } else {
        let unreadable = |_| {
            command.misused("Name a host such as example.com, or a path that begins with / or ~.")
        };
        Opening::Host(what.trim_end_matches('.').parse().map_err(unreadable)?)
    };
    context.engine().folders().open(&folder, &opening, context.request.sender.label()).await?;
    let project = context.engine().folders().trust_scope(&folder);
    let project =
        escape::line(&project.file_name().unwrap_or_default().to_string_lossy()).into_owned();
    Ok(format!("In {project}, the sandbox now allows {opening}. Tell the agent to try again.")
        .into())
}

/// Makes the folder if nothing is there. A path that would undo the sandbox is refused.
fn writable(context: &Context, path: &Path) -> Result<PathBuf, Failure> {
    let snapshot = context.engine().snapshot();
    let name = escape::line(&excerpt(&path.to_string_lossy(), 200)).into_owned();
    let unusable = |error| {
        FailureKind::Input
            .because(format!("{name} cannot be made: {error}. Make it yourself first."))
    };
    let real = follow_links(path).map_err(unusable)?;
    let guarded = [expand_home(Path::new("~")), snapshot.paths.state().to_owned()]
        .map(|it| it.canonicalize().unwrap_or(it));
    let [_, state] = &guarded;
    if real.starts_with(state)
        || guarded.iter().chain(&snapshot.config.trusted).any(|it| it.starts_with(&real))
    {
        return Err(FailureKind::Input.because(format!(
            "{name} was not allowed, because it holds your home folder or Drover's own files. Name a narrower path."
        )));
    }
    let made = if real.exists() { Ok(()) } else { std::fs::create_dir_all(&real) };
    made.and_then(|()| real.canonicalize()).map_err(unusable)
}

async fn revoke(context: &Context, command: &Command, which: &str) -> Answer {
    let store = context.engine().store();
    if which.eq_ignore_ascii_case("all") {
        if let Some(stored) = context.stored(&context.current().await?).await? {
            for grant in context.engine().folders().grants(&stored.session).await? {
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
