//! `/login`: an owner logs a coding agent in by a link, from wherever they are.

use std::time::Duration;

use drover_domain::{Backend, Failure, FailureKind, HarnessId, LinkLogin, Note, RunId};
use drover_engine::Role;
use drover_store::OutgoingMessage;

use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::Text;
use crate::context::Context;
use crate::logins::CodeEntry;
use crate::table::Command;

/// No link is good for longer.
const LOGIN_DEADLINE: Duration = Duration::from_mins(15);
const CODE_DEADLINE: Duration = Duration::from_secs(30);
const MAX_CODE_BYTES: usize = 1024;

pub async fn login(context: &Context, command: &Command, text: &str) -> Text {
    let refuse = |text: &str| Err(FailureKind::Input.because(text));
    if context.is_in_group() {
        return refuse(
            "Others here could use the link. Send /login in your direct chat, or on the page.",
        );
    } else if context.engine().owner().role != Role::Gateway {
        return refuse(
            "A login by link needs a gateway. At the terminal, `drover doctor` shows each agent's own command.",
        );
    }
    match text.split_whitespace().collect::<Vec<_>>()[..] {
        [] => begin(context, own_harness(context, command).await?).await,
        [name] => begin(context, harness(context, command, name)?).await,
        [name, code] if code.len() <= MAX_CODE_BYTES => {
            enter(context, &harness(context, command, name)?, code).await
        }
        _ => Err(command.misused("That is more than an agent's name and a code.")),
    }
}

fn harness(context: &Context, command: &Command, name: &str) -> Result<HarnessId, Failure> {
    let id = name.parse().map_err(|_| command.misused("The agent's name comes first."))?;
    Ok(context.engine().snapshot().harnesses.canonical(&id))
}

async fn own_harness(context: &Context, command: &Command) -> Result<HarnessId, Failure> {
    let route = context.current().await?;
    let (backend, harness) = match context.stored(&route).await? {
        Some(stored) => (stored.session.backend, stored.session.harness),
        None => context
            .engine()
            .snapshot()
            .first_choice(&route.agent)
            .map(|(backend, id, _)| (backend, id))?,
    };
    (backend == Backend::Acp)
        .then_some(harness)
        .ok_or_else(|| command.misused("This session runs on no coding agent, so name one."))
}

async fn begin(context: &Context, harness: HarnessId) -> Text {
    let engine = context.engine().clone();
    let snapshot = engine.snapshot();
    let codes = context.services.logins.begin(&harness);
    let (cwd, lease) = drover_doctor::neutral_ground(&snapshot)?;
    let (probe, owner) = (snapshot.harnesses.probe(&harness)?, lease.owner());
    let begun = engine.spawn(async move { probe.begin_login(&cwd, owner).await }).await;
    let stopping =
        || FailureKind::Interrupted.because("Drover is stopping. Send /login again later.");
    let login = begun.ok().flatten().ok_or_else(stopping)??;
    let next = if login.takes_code() {
        format!("That page gives you a code. Send it here as /login {harness} <code>")
    } else {
        "Drover will say here when that is done.".to_owned()
    };
    let text = format!("{}\n\n{next}", login.instructions());
    let chat = context.origin.as_ref().map(|it| it.conversation.address.clone());
    let key = context.current_key().clone();
    context.engine().spawn(async move {
        let _lease = lease;
        let late = || {
            Some(format!("The login of {harness} has expired. /login {harness} begins another."))
        };
        let Some(text) = timeout(LOGIN_DEADLINE, follow(login, &harness, codes))
            .await
            .unwrap_or_else(|_| late())
        else {
            return;
        };
        let _ = engine
            .store()
            .record_note(&key, &RunId::random(), Note::Notice { text: text.clone() })
            .await;
        if let Some(chat) = chat {
            let _ = engine.store().post(chat, OutgoingMessage::plain(text), false).await;
        }
    });
    Ok(text)
}

/// Returns how the login ended, unless a command has been told that, or another login has begun.
async fn follow(
    mut login: Box<dyn LinkLogin>,
    harness: &HarnessId,
    mut codes: mpsc::Receiver<CodeEntry>,
) -> Option<String> {
    let mut asker: Option<oneshot::Sender<Text>> = None;
    loop {
        tokio::select! {
            entry = codes.recv() => {
                let (code, answer) = entry?;
                login.enter(&code).await;
                asker = Some(answer);
            }
            ended = login.ended() => {
                let text = ended.map(|()| format!("{harness} is logged in. Send your message again, or /continue."));
                let untold = if let Some(asker) = asker { asker.send(text).err()? } else { text };
                return Some(untold.unwrap_or_else(|failure| failure.message));
            }
        }
    }
}

async fn enter(context: &Context, harness: &HarnessId, code: &str) -> Text {
    let none = || {
        FailureKind::Input.because(format!(
            "No login of {harness} waits for a code. /login {harness} begins one."
        ))
    };
    let (answer, result) = oneshot::channel();
    if !context.services.logins.enter(harness, (code.to_owned(), answer)) {
        return Err(none());
    }
    match timeout(CODE_DEADLINE, result).await {
        Ok(text) => text.map_err(|_| none())?,
        Err(_) => Err(FailureKind::Input.because(format!(
            "{harness} has not taken that code. Copy the whole of it, and send it again."
        ))),
    }
}
