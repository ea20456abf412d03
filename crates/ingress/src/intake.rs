//! Screens what one connection delivers, and stores it. A stranger's text is never written down.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use drover_access::{Access, AccessRules};
use drover_commands::table::{self, Command};
use drover_delivery::{AccountStatus, ConnectionState};
use drover_domain::chat::{
    Account, ChannelError, ChatKind, Conversation, Downtime, Fault, Inbound, Inbox, MenuItem,
    Message, Peer, Press,
};
use drover_domain::text::excerpt;
use drover_domain::{Failure, FailureKind};
use drover_store::{OutgoingMessage, Reception};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Ingress;

/// Of one sender's messages that have no answer yet. Commands get twice that, so `/stop` still works.
const MAX_BACKLOG: u32 = 100;
const FLOOD_NOTICE_PAUSE: Duration = Duration::from_mins(1);
/// 32 of them, with none that is taken for another.
const CODE_LETTERS: &[u8] = b"ABCDEFGHJKLMNPQRSTUVWXYZ23456789";

pub struct AccountInbox<'a> {
    ingress: &'a Ingress,
    account: &'a Account,
    is_caught_up: AtomicBool,
    warning: Mutex<Option<String>>,
}

impl<'a> AccountInbox<'a> {
    pub fn new(ingress: &'a Ingress, account: &'a Account) -> Self {
        Self { ingress, account, is_caught_up: AtomicBool::new(false), warning: Mutex::default() }
    }

    async fn store(&self, events: Vec<Inbound>) -> Result<(), Failure> {
        self.ingress.dispatcher.refresh_config();
        let store = self.ingress.store();
        let snapshot = self.ingress.engine().snapshot();
        let pairings = self.ingress.store().pairings().await?;
        let Some(rules) = AccessRules::of(&snapshot.config, self.account, &pairings) else {
            return Err(FailureKind::Config.because("The account is no longer in the config."));
        };
        let mut messages = Vec::new();
        let mut backlogs = HashMap::new();
        let mut bookmark = None;
        for event in events {
            match event {
                Inbound::Ended(address) => store.forget_chat(address).await?,
                Inbound::Moved { from, to } => store.move_chat(from, to).await?,
                Inbound::Bookmark(latest) => bookmark = Some(latest),
                Inbound::Undelivered(receipt) => {
                    self.warn(format!("A message was not delivered. {}", receipt.cause));
                    store.bounce(receipt).await?;
                }
                Inbound::Message(mut message) => {
                    self.recall_first_id(&mut message).await?;
                    self.recall_former_id(&mut message.conversation).await?;
                    let mut reception = self.screen(&rules, &mut message);
                    if let Reception::Admit = reception {
                        // Catching up brings many that are known, and those are no flood.
                        let Some(stored) = store.backlog(&message).await? else { continue };
                        reception = self.bound(
                            &message,
                            stored,
                            backlogs.entry(message.sender.id.clone()).or_default(),
                        );
                    }
                    messages.push((*message, reception));
                }
            }
        }
        let heard = self.is_caught_up.load(Ordering::Relaxed).then(|| self.account.clone());
        let has_stop = messages.iter().any(|(message, _)| self.ingress.is_stop(message));
        store.receive(messages, heard).await?;
        self.ingress.arrivals.send_replace(());
        if has_stop {
            self.ingress.stops.send_replace(());
        }
        if let Some(bookmark) = bookmark {
            store.set_bookmark(self.account, bookmark).await?;
        }
        Ok(())
    }

    /// A person with two ids stays one sender, with one direct chat.
    async fn recall_first_id(&self, message: &mut Message) -> Result<(), Failure> {
        let chat = &mut message.conversation.address.chat;
        let is_theirs = message.sender.ids().any(|id| id == chat.as_str());
        message.sender =
            self.ingress.store().identify(self.account, message.sender.clone()).await?;
        if is_theirs && let Ok(first) = message.sender.id.as_str().parse() {
            *chat = first;
        }
        Ok(())
    }

    async fn recall_former_id(&self, conversation: &mut Conversation) -> Result<(), Failure> {
        if conversation.kind == ChatKind::Group {
            conversation.former = self.ingress.store().former_id(&conversation.address).await?;
        }
        Ok(())
    }

    fn screen(&self, rules: &AccessRules<'_>, message: &mut Message) -> Reception {
        let access = rules.access(&message.conversation, &message.sender);
        let (chat, sender) = (&message.conversation.address.clone(), &message.sender.id.clone());
        match access {
        Access::Granted { needs_mention: false } => Reception::Admit,
        Access::Granted { needs_mention: true } => {
            let is_for_us = self.ingress.is_for_us(message);
            let may_belong = self.ingress.trails.lock().follow(message, is_for_us);
            // A thread may be bound by a command that is still waiting, so that is decided later.
            if is_for_us || may_belong || chat.thread.is_some() { Reception::Admit } else { Reception::Ignore }
        }
            Access::Denied(setting) => {
                if self.ingress.is_for_us(message) || message.conversation.kind == ChatKind::Direct {
                    let space = message.conversation.space.as_deref();
                    tracing::info!(%chat, %sender, space, "ignored a message; see {setting}");
                }
                Reception::Ignore
            }
            Access::MayPair => pairing_code().map_or(Reception::Ignore, |code| {
                let channel = &self.account.channel;
                let text = format!(
                    "This bot does not know you yet. Your {channel} user id is {sender}.\n\nPairing code: `{code}`\n\n\
                     Its owner can let you in within the hour with:\n```\ndrover pairing approve {channel} {code}\n```\n\
                     Then send your message again."
                );
                Reception::Pair(code, OutgoingMessage { is_markdown: true, ..OutgoingMessage::plain(text) })
            }),
        }
    }

    /// `in_batch` counts the sender's messages that are admitted and not yet stored.
    fn bound(&self, message: &Message, stored: u32, in_batch: &mut u32) -> Reception {
        if stored + *in_batch
            < MAX_BACKLOG * if self.ingress.command_in(message).is_some() { 2 } else { 1 }
        {
            *in_batch += 1;
            return Reception::Admit;
        }
        let mut warned = self.ingress.warned.lock();
        warned.retain(|_, when| when.elapsed() < FLOOD_NOTICE_PAUSE);
        let key = format!("{}:{}", self.account, message.sender.id);
        if warned.contains_key(&key) {
            return Reception::Ignore;
        }
        warned.insert(key, Instant::now());
        Reception::Refuse(OutgoingMessage::plain(format!(
            "Too many messages: {MAX_BACKLOG} are waiting for an answer, so further ones are dropped, from “{}” on. \
             Send them again later, or /stop.",
            excerpt(&message.text, 60)
        )))
    }
}

impl Ingress {
    /// With its arguments.
    pub(super) fn command_in<'m>(&self, message: &'m Message) -> Option<(Command, &'m str)> {
        table::parse_for(&self.engine().snapshot(), &message.text)
    }

    pub(super) fn is_for_us(&self, message: &Message) -> bool {
        message.mentions_us
            || self.command_in(message).is_some()
            || self.is_choice(&message.conversation.address, &message.text)
    }
}

fn pairing_code() -> Option<String> {
    let mut random = [0u8; 8];
    getrandom::fill(&mut random).ok()?;
    random
        .iter()
        .map(|byte| CODE_LETTERS.get(usize::from(byte % 32)).copied().map(char::from))
        .collect()
}

/// The platform keeps what we could not store, and delivers it on the next connection.
fn unstored(failure: impl Into<Failure>) -> ChannelError {
    Fault::PASSING.because(failure.into().message)
}

#[async_trait]
impl Inbox for AccountInbox<'_> {
    fn menu(&self) -> Vec<MenuItem> {
        table::menu(&self.ingress.engine().snapshot())
    }

    fn groups(&self) -> Vec<String> {
        let snapshot = self.ingress.engine().snapshot();
        let groups =
            snapshot.config.accounts.get(self.account).into_iter().flat_map(|it| it.groups.keys());
        groups
            .map(|key| Peer::read(key, &self.account.channel).id.to_owned())
            .filter(|it| it != "*")
            .collect()
    }

    async fn downtime(&self) -> Result<Option<Downtime>, ChannelError> {
        self.ingress.store().downtime(self.account).await.map_err(unstored)
    }

    async fn bookmark(&self) -> Result<Option<String>, ChannelError> {
        self.ingress.store().bookmark(self.account).await.map_err(unstored)
    }

    async fn caught_up(&self, name: &str) -> Result<(), ChannelError> {
        let account = self.account.clone();
        self.ingress.store().receive(Vec::new(), Some(account.clone())).await.map_err(unstored)?;
        self.is_caught_up.store(true, Ordering::Relaxed);
        let state = ConnectionState::Connected;
        let problem = self.warning.lock().clone();
        self.ingress.accounts().set(AccountStatus {
            account,
            state,
            name: Some(name.to_owned()),
            problem,
        });
        tracing::info!(account = %self.account, name, "channel connected");
        Ok(())
    }

    async fn accept(&self, events: Vec<Inbound>) -> Result<(), ChannelError> {
        if events.is_empty() { Ok(()) } else { self.store(events).await.map_err(unstored) }
    }

    async fn press(&self, mut press: Press) -> Option<String> {
        self.ingress.dispatcher.refresh_config();
        let answer = async {
            self.recall_former_id(&mut press.conversation).await?;
            self.ingress.press(&press).await
        };
        answer.await.err().map(|failure| failure.message)
    }

    fn warn(&self, text: String) {
        self.ingress.accounts().set_problem(self.account, text.clone());
        tracing::warn!(account = %self.account, "{text}");
        *self.warning.lock() = Some(text);
    }
}
