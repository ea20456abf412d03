//! Where a session is to be bound: `--bind`, `--thread` and `/focus`.

use drover_config::Config;
use drover_delivery::check_thread_spawns;
use drover_domain::chat::{Account, Address, Anchor, ChatKind};
use drover_domain::{Failure, FailureKind, Sender, SessionKey, StoredSession};
use drover_engine::Route;
use drover_store::Binding;

use super::Text;

use crate::context::Context;
use crate::origin::ChatOrigin;
use crate::table::Command;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Thread {
    Auto,
    Here,
    Off,
}

#[derive(Clone, Copy)]
pub enum Placement<'a> {
    Nowhere,
    Here,
    NewThread(&'a ChatOrigin),
}

pub async fn focus(context: &Context, command: &Command, target: &str) -> Text {
    if target.is_empty() {
        return Err(command.misused("Name a session; /sessions lists them."));
    }
    let route = context.target(target).await?;
    check_confinement(context, context.stored(&route).await?.as_ref())?;
    Placement::choose(context, Some(true), None)?.bind(context, &route.key, "").await?;
    Ok(format!("Bound this chat to {}.", context.describe(&route.key).await))
}

/// A sandboxed chat may be bound only to a session that is sandboxed too.
pub fn check_confinement(context: &Context, stored: Option<&StoredSession>) -> Result<(), Failure> {
    check_confinement_of(&context.engine().snapshot().config, &context.home, stored)
}

/// `home` is the chat's own session.
pub fn check_confinement_of(
    config: &Config,
    home: &Route,
    stored: Option<&StoredSession>,
) -> Result<(), Failure> {
    if config.confinement(&home.key, &home.agent).is_some()
        && !stored.is_some_and(|it| config.is_sandboxed(&it.session))
    {
        return Err(FailureKind::Policy.because(
            "This chat is sandboxed, and that session is not. Choose a session that is.",
        ));
    }
    Ok(())
}

impl<'a> Placement<'a> {
    /// With neither flag it is `--thread auto` in a thread or in a group that has threads, and
    /// unbound elsewhere.
    pub fn choose(
        context: &'a Context,
        bind: Option<bool>,
        thread: Option<Thread>,
    ) -> Result<Self, Failure> {
        let placement = match (bind, thread) {
            (Some(true), _) => Self::in_conversation(context)?,
            (_, Some(thread @ (Thread::Auto | Thread::Here))) => Self::in_thread(context, thread)?,
            (None, None)
                if context.origin.as_ref().is_some_and(
                    |ChatOrigin { conversation, .. }| {
                        conversation.kind != ChatKind::Direct
                            || conversation.address.thread.is_some()
                    },
                ) =>
            {
                Self::in_thread(context, Thread::Auto).unwrap_or(Self::Nowhere)
            }
            _ => Self::Nowhere,
        };
        if let (Self::Here, Some(binding)) = (placement, context.own_binding()) {
            check_rebinding(binding, &context.request.sender)?;
        }
        Ok(placement)
    }

    fn in_conversation(context: &Context) -> Result<Self, Failure> {
        let channel = context.channel();
        if context.request.selector.id.is_some() || context.home.key.is_spawned() {
            return Err(FailureKind::Input.because(format!(
                "--bind here requires running /acp spawn inside an active {channel} conversation, \
                 and a spawned session or a session id is none. Name one by its key, or leave out \
                 --bind."
            )));
        }
        if let Some(origin) = &context.origin {
            check_binding(
                &context.engine().snapshot().config,
                &origin.conversation.address.account,
            )?;
        }
        Ok(Self::Here)
    }

    fn in_thread(context: &'a Context, wanted: Thread) -> Result<Self, Failure> {
        let channel = context.channel();
        let origin = context.origin.as_ref();
        let refuse = |message: String| Err(FailureKind::Input.because(message));
        let settings = origin
            .map(|it| {
                context.engine().snapshot().config.thread_bindings(&it.conversation.address.account)
            })
            .unwrap_or_default();
        check_thread_spawns(&settings, channel)?;
        match origin {
            Some(origin) if origin.conversation.address.thread.is_some() => Ok(Self::Here),
            _ if wanted == Thread::Here => refuse(format!(
                "--thread here requires running /acp spawn inside an active {channel} thread. Use --bind here."
            )),
            Some(origin) if origin.conversation.has_threads => Ok(Self::NewThread(origin)),
            _ => refuse(format!(
                "Thread bindings are unavailable for {channel}. This chat has no threads: use --bind here or --thread off."
            )),
        }
    }

    /// Returns what the user should know about where the session is.
    pub async fn bind(
        self,
        context: &Context,
        session: &SessionKey,
        title: &str,
    ) -> Result<String, Failure> {
        let store = context.engine().store();
        let owner = &context.request.sender.name;
        match self {
            Self::Nowhere if !context.shows_keys() => {
                Ok("It is unbound: /sessions switches to it, and /acp steer --session sends to it."
                    .to_owned())
            }
            Self::Nowhere => {
                Ok("It is unbound: send to its key, or use /acp steer --session.".to_owned())
            }
            Self::Here => {
                store.bind(context.anchor(), session, owner).await?;
                Ok("Bound this chat to it.".to_owned())
            }
            Self::NewThread(ChatOrigin { conversation, handle, .. }) => {
                context
                    .services
                    .outbox
                    .bind_new_thread(&conversation.address, title, session, owner)
                    .await?;
                Ok(format!(
                    "Bound the new {} “{title}” to it.",
                    handle.channel.traits().thread_word
                ))
            }
        }
    }
}

pub fn check_binding(config: &Config, account: &Account) -> Result<(), Failure> {
    if config.thread_bindings(account).enabled == Some(false) {
        return Err(FailureKind::Policy.because(format!(
            "Conversation bindings are unavailable for {}. Set threadBindings.enabled to true, or use bindings in the config.",
            account.channel
        )));
    }
    Ok(())
}

pub fn check_rebinding(
    Binding { anchor, owner, .. }: &Binding,
    sender: &Sender,
) -> Result<(), Failure> {
    if *owner == sender.name {
        return Ok(());
    }
    let is_thread = matches!(anchor, Anchor::Chat(Address { thread: Some(_), .. }));
    let what = if is_thread { "thread" } else { "conversation" };
    Err(FailureKind::Forbidden
        .because(format!("Only {owner} can rebind this {what}. Use another one, or ask them.")))
}
