//! One message that shows a running turn, edited in place and deleted before the answer comes.

mod board;

use std::time::Duration;

use drover_config::Stream;
use drover_domain::chat::{Action, Address, Button, ChatKind, Post};
use drover_domain::{RunId, Severity, TurnEvent};
use drover_store::OutgoingMessage;
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use self::board::Board;
use crate::placard::Shown;
use crate::{Courier, Line};

/// A turn that is over by then gets no preview.
const DELAY: Duration = Duration::from_millis(700);

/// Takes a turn's events, and never waits. Dropping it ends the preview.
pub struct Watch {
    courier: Courier,
    at: Address,
    board: watch::Sender<Board>,
    _running: tokio_util::sync::DropGuard,
}

impl Watch {
    pub fn see(&self, event: &TurnEvent) {
        let mut is_news = false;
        self.board.send_if_modified(|board| {
            is_news = board.see(event);
            is_news
        });
        if let (true, TurnEvent::Notice(notice)) = (is_news, event)
            && notice.severity == Severity::Warning
        {
            let (store, at, letter) =
                (self.courier.store.clone(), self.at.clone(), OutgoingMessage::plain(&notice.text));
            self.courier.spawn(async move { drop(store.post(at, letter, false).await) });
        }
    }
}

struct Preview {
    courier: Courier,
    line: Line,
    at: Address,
    run: RunId,
    board: watch::Receiver<Board>,
    ended: CancellationToken,
}

impl Courier {
    /// Tells a chat of a run that may be stuck, with a button that stops it, or else the `command`.
    pub fn offer_stop(&self, run: &RunId, at: &Address, text: &str, command: &str) {
        let buttons = vec![Button::new("Stop", &Action::Stop(run.clone()))];
        let post = Post { plain: text.to_owned(), buttons: buttons.clone(), ..Post::default() };
        let has_button = self.line(&at.account).is_ok_and(|line| line.shows_buttons(at, &post));
        let text = if has_button { post.plain } else { format!("{text} {command} does that.") };
        let (store, at, letter) = (
            self.store.clone(),
            at.clone(),
            OutgoingMessage { buttons, ..OutgoingMessage::plain(text) },
        );
        self.spawn(async move { drop(store.post(at, letter, false).await) });
    }

    /// Shows nothing until the turn has `started`. `None` if the account cannot be used.
    pub fn watch(
        &self,
        run: &RunId,
        (at, kind): (&Address, ChatKind),
        settings: Stream,
        started: impl Future<Output = ()> + Send + 'static,
    ) -> Option<Watch> {
        let line = self.line(&at.account).ok()?;
        // A preview would show what a hook may yet change or hold back.
        let is_live = settings.is_live() && !line.hooks.guard_sending();
        let pauses = line.channel.traits().edit_pauses.filter(|_| is_live);
        let pause =
            pauses.map(|(direct, other)| if kind == ChatKind::Direct { direct } else { other });
        let ((sender, board), ended) =
            (watch::channel(Board::new(settings)), CancellationToken::new());
        let watch = Watch {
            courier: self.clone(),
            at: at.clone(),
            board: sender,
            _running: ended.clone().drop_guard(),
        };
        let preview =
            Preview { courier: self.clone(), line, at: at.clone(), run: run.clone(), board, ended };
        self.spawn(async move {
            if preview.ended.run_until_cancelled(started).await.is_some() {
                let typing = preview.ended.run_until_cancelled(preview.keep_typing());
                tokio::join!(typing, async {
                    if let Some(pause) = pause {
                        preview.show(pause).await;
                    }
                });
            }
        });
        Some(watch)
    }
}

impl Preview {
    async fn keep_typing(&self) {
        while let Some(lasts) = self.line.channel.traits().typing_lasts {
            sleep(lasts.mul_f32(0.8)).await;
            let _ = self.line.channel.typing(&self.at, None).await;
        }
    }

    /// With this `pause` between edits.
    async fn show(&self, pause: Duration) {
        if self.ended.run_until_cancelled(sleep(DELAY)).await.is_none() {
            return;
        }
        let gone = CancellationToken::new();
        self.courier.previews.lock().insert(self.run.clone(), gone.clone());
        let mut board = self.board.clone();
        let first = self.post(&mut board);
        // Not cut short: only its answer says which message to delete.
        if let Ok(shown) = self.courier.show(&self.line, &self.at, &first, None).await {
            self.ended.run_until_cancelled(self.keep_current(&shown, pause, first, board)).await;
            self.ended.cancelled().await;
            shown.take_down(None).await;
        }
        self.courier.previews.lock().remove(&self.run);
        gone.cancel();
    }

    async fn keep_current(
        &self,
        shown: &Shown,
        pause: Duration,
        mut current: Post,
        mut board: watch::Receiver<Board>,
    ) {
        loop {
            sleep(pause).await;
            if board.changed().await.is_err() {
                return;
            }
            let post = self.post(&mut board);
            match if post == current { Ok(()) } else { shown.edit(&post).await } {
                Ok(()) => current = post,
                Err(error) => {
                    let Some(pause) = error.pause() else { return };
                    sleep(pause).await;
                    board.mark_changed();
                }
            }
        }
    }

    fn post(&self, board: &mut watch::Receiver<Board>) -> Post {
        let stop = Button::new("Stop", &Action::Stop(self.run.clone()));
        let document = board.borrow_and_update().document();
        Post {
            silent: true,
            ..self.line.pieces_with(&self.at, &document, vec![stop]).pop().unwrap_or_default()
        }
    }
}
