//! One message that shows a running turn, edited in place and deleted before the answer comes.

mod content;

use std::time::Duration;

use drover_config::Stream;
use drover_domain::chat::{Action, Address, Button, ChatKind, Post};
use drover_domain::{RunId, Severity, TurnEvent};
use drover_store::{OutgoingMessage, Subject};
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use self::content::PreviewContent;
use crate::budget::Budget;
use crate::ephemeral::Shown;
use crate::{ChannelHandle, OutboxSender};

/// How soon a preview in which nothing happens shows that more time has passed.
const CLOCK_TICK: Duration = Duration::from_secs(10);
/// A turn that is over by then gets no preview.
const DELAY: Duration = Duration::from_millis(700);

/// Takes a turn's events, and never waits. Dropping it ends the preview.
pub struct Preview {
    outbox: OutboxSender,
    at: Address,
    content: watch::Sender<PreviewContent>,
    /// Cancelled if the turn is left to the next gateway.
    is_left: CancellationToken,
    _running: tokio_util::sync::DropGuard,
}

impl Preview {
    /// Takes an event that an earlier gateway has seen, and has passed on if it was a warning.
    pub fn recall(&self, event: &TurnEvent) {
        self.content.send_if_modified(|content| content.see(event));
    }

    /// Keeps the message on show, for the next gateway.
    pub fn leave(self) {
        self.is_left.cancel();
    }
    pub fn see(&self, event: &TurnEvent) {
        let mut is_news = false;
        self.content.send_if_modified(|content| {
            is_news = content.see(event);
            is_news
        });
        if let (true, TurnEvent::Notice(notice)) = (is_news, event)
            && notice.severity == Severity::Warning
        {
            let store = self.outbox.store.clone();
            let at = self.at.clone();
            let message = OutgoingMessage::plain(&notice.text);
            self.outbox.spawn(async move { drop(store.post(at, message, false).await) });
        }
    }
}

struct PreviewMessage {
    outbox: OutboxSender,
    handle: ChannelHandle,
    at: Address,
    run: RunId,
    content: watch::Receiver<PreviewContent>,
    ended: CancellationToken,
    is_left: CancellationToken,
}

impl OutboxSender {
    /// Tells a chat of a run that may be stuck, with a button that stops it, or else the `command`.
    pub fn offer_stop(&self, run: &RunId, at: &Address, text: &str, command: &str) {
        let buttons = vec![Button::new("Stop", &Action::Stop(run.clone()))];
        let post = Post { plain: text.to_owned(), buttons: buttons.clone(), ..Post::default() };
        let has_button =
            self.handle(&at.account).is_ok_and(|handle| handle.shows_buttons(at, &post));
        let text = if has_button { post.plain } else { format!("{text} {command} does that.") };
        let store = self.store.clone();
        let at = at.clone();
        let message = OutgoingMessage { buttons, ..OutgoingMessage::plain(text) };
        self.spawn(async move { drop(store.post(at, message, false).await) });
    }

    /// Shows nothing until the turn has `started`. `None` if the account cannot be used.
    pub fn preview(
        &self,
        run: &RunId,
        (at, kind): (&Address, ChatKind),
        settings: Stream,
        started: impl Future<Output = ()> + Send + 'static,
    ) -> Option<Preview> {
        let handle = self.handle(&at.account).ok()?;
        // A preview would show what a hook may yet change or hold back.
        let is_live = settings.is_live() && !handle.hooks.guard_sending();
        let rate = handle.channel.traits().edit_rate.filter(|_| is_live);
        let (sender, content) = watch::channel(PreviewContent::new(settings, kind));
        let ended = CancellationToken::new();
        let is_left = CancellationToken::new();
        let inherited = self.claim(at, |it| *it == Subject::Run(run.clone()));
        let watch = Preview {
            is_left: is_left.clone(),
            outbox: self.clone(),
            at: at.clone(),
            content: sender,
            _running: ended.clone().drop_guard(),
        };
        let preview = PreviewMessage {
            outbox: self.clone(),
            handle,
            at: at.clone(),
            run: run.clone(),
            content,
            ended,
            is_left,
        };
        self.spawn(async move {
            if inherited.is_some() || preview.ended.run_until_cancelled(started).await.is_some() {
                let typing = preview.ended.run_until_cancelled(preview.keep_typing());
                tokio::join!(typing, async {
                    match (rate, inherited) {
                        (Some(rate), inherited) => {
                            let budget = preview.handle.budgets.of(&preview.at, kind, rate);
                            preview.show(&budget, inherited).await;
                        }
                        (None, Some(shown)) => shown.take_down(None).await,
                        (None, None) => {}
                    }
                });
            }
        });
        Some(watch)
    }
}

impl PreviewMessage {
    async fn keep_typing(&self) {
        while let Some(lasts) = self.handle.channel.traits().typing_lasts {
            sleep(lasts.mul_f32(0.8)).await;
            let _ = self.handle.channel.typing(&self.at, None).await;
        }
    }

    /// An earlier gateway may have left a message to go on with.
    async fn show(&self, budget: &Budget, inherited: Option<Shown>) {
        if inherited.is_none() && self.ended.run_until_cancelled(sleep(DELAY)).await.is_none() {
            return;
        }
        let gone = CancellationToken::new();
        self.outbox.previews.lock().insert(self.run.clone(), gone.clone());
        let mut content = self.content.clone();
        let (shown, first) = if let Some(shown) = inherited {
            content.mark_changed();
            (Ok(shown), Post::default())
        } else {
            let first = self.post(&mut content);
            // Not cut short: only its answer says which message to delete.
            (
                self.outbox
                    .show(&self.handle, &self.at, &first, Subject::Run(self.run.clone()), None)
                    .await,
                first,
            )
        };
        if let Ok(shown) = shown {
            self.ended.run_until_cancelled(self.keep_current(&shown, budget, first, content)).await;
            self.ended.cancelled().await;
            if !self.is_left.is_cancelled() {
                shown.take_down(None).await;
            }
        }
        self.outbox.previews.lock().remove(&self.run);
        gone.cancel();
    }

    async fn keep_current(
        &self,
        shown: &Shown,
        budget: &Budget,
        mut current: Post,
        mut content: watch::Receiver<PreviewContent>,
    ) {
        loop {
            if tokio::time::timeout(CLOCK_TICK, content.changed()).await.is_ok_and(|it| it.is_err())
            {
                return;
            }
            budget.take_turn().await;
            let post = self.post(&mut content);
            match if post == current { Ok(()) } else { shown.edit(&post).await } {
                Ok(()) => current = post,
                Err(error) => {
                    if error.pause().is_none() {
                        return;
                    }
                    budget.heed(&error);
                    content.mark_changed();
                }
            }
        }
    }

    fn post(&self, content: &mut watch::Receiver<PreviewContent>) -> Post {
        let stop = Button::new("Stop", &Action::Stop(self.run.clone()));
        let document = content.borrow_and_update().document();
        Post {
            silent: true,
            ..self.handle.pieces_with(&self.at, &document, vec![stop]).pop().unwrap_or_default()
        }
    }
}
