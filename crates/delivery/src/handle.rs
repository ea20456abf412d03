use std::sync::Arc;

use drover_config::{Config, StatePaths};
use drover_domain::chat::{
    Account, Address, Attempt, Button, Channel, ChannelError, Channels, Fault, Post, Trace,
};
use drover_domain::{Failure, FailureKind, MessageId, ThreadId};
use drover_hooks::Hooks;

use crate::budget::Budgets;
use crate::outbox::REPEAT_MARK;
use crate::{Document, Sendable, persist};

/// Less would leave a link no room for its label.
const MIN_TEXT_LIMIT: usize = 200;

/// An account's channel, with the limits that hold on it.
#[derive(Clone)]
pub struct ChannelHandle {
    pub channel: Arc<dyn Channel>,
    pub files: Sendable,
    pub(crate) hooks: Hooks,
    pub(crate) budgets: Arc<Budgets>,
    /// The config's, which may be above the platform's.
    pub(crate) text_limit: usize,
}

impl ChannelHandle {
    pub fn of(
        account: &Account,
        channels: &Channels,
        config: &Config,
        paths: &StatePaths,
        hooks: &Hooks,
    ) -> Result<Self, Failure> {
        let (channel, settings) =
            channels.get(account).zip(config.accounts.get(account)).ok_or_else(|| {
                FailureKind::Config.because(format!(
                    "{account} is not set up. Add or enable {} in the config.",
                    account.config_path()
                ))
            })?;
        let channel = channel.clone()?;
        let text_limit = settings
            .text_chunk_limit
            .map_or(usize::MAX, |limit| usize::from(limit).max(MIN_TEXT_LIMIT));
        Ok(Self {
            files: Sendable::new(
                config,
                paths,
                channel.traits().upload_limit.min(settings.media_limit()),
            ),
            hooks: hooks.clone(),
            budgets: Arc::default(),
            text_limit,
            channel,
        })
    }

    pub fn pieces(&self, document: &Document) -> Vec<Post> {
        self.pieces_leaving(document, REPEAT_MARK.len() + 1)
    }

    /// Each has `room` left for something to be added.
    pub fn pieces_leaving(&self, document: &Document, room: usize) -> Vec<Post> {
        let traits = self.channel.traits();
        document.pieces(&traits.dialect, self.text_limit.min(traits.text_limit - room))
    }

    /// With the buttons under the last, if they can be shown there.
    pub fn pieces_with(
        &self,
        at: &Address,
        document: &Document,
        buttons: Vec<Button>,
    ) -> Vec<Post> {
        let mut posts = self.pieces(document);
        if let Some(last) = posts.last_mut() {
            last.buttons = buttons;
            if !self.shows_buttons(at, last) {
                last.buttons.clear();
            }
        }
        posts
    }

    pub fn can_edit(&self) -> bool {
        self.channel.traits().edit_rate.is_some()
    }

    pub fn shows_buttons(&self, at: &Address, post: &Post) -> bool {
        (self.channel.traits().shows_buttons)(at, post)
    }

    /// Passes on the result of a call that has used some of the chat's rate.
    pub(crate) fn counted<T>(
        &self,
        at: &Address,
        result: Result<T, ChannelError>,
    ) -> Result<T, ChannelError> {
        if let Some(rate) = self.channel.traits().edit_rate {
            self.budgets.count(at, rate, result.as_ref().err());
        }
        result
    }

    /// Sends outside the outbox, with a few tries.
    pub async fn say(&self, to: &Address, post: &Post) -> Result<MessageId, ChannelError> {
        let attempt = Attempt::new();
        persist(|| async {
            let sent = self.counted(to, self.channel.send(to, post, &attempt).await);
            if sent.as_ref().is_err_and(|error| error.fault == Fault::Unknown)
                && let Ok(Trace::Arrived(id)) = self.channel.trace(to, Some(post), &attempt).await
            {
                return Ok(id);
            }
            sent
        })
        .await
    }

    /// Tried again only while it has certainly not happened.
    pub async fn open_thread(&self, at: &Address, title: &str) -> Result<ThreadId, ChannelError> {
        let settled = |error: ChannelError| {
            if error.fault == Fault::Unknown {
                Fault::Refused.because(error.message)
            } else {
                error
            }
        };
        persist(|| async { self.channel.open_thread(at, title).await.map_err(settled) }).await
    }
}
