//! Messages that are only true while this process lives. Each is on record while it is on show, so
//! that the next process can take it down.

use drover_domain::Failure;
use drover_domain::chat::{Address, Button, ChannelError, Fault, Post};
use drover_store::{EphemeralMessage, OutgoingMessage};

use crate::{ChannelHandle, Document, OutboxSender, persist};

const FOOTER_ROOM: usize = 300;

pub struct Shown {
    outbox: OutboxSender,
    handle: ChannelHandle,
    message: EphemeralMessage,
}

/// A request with buttons.
pub struct Card {
    shown: Shown,
    /// The last message of the request, without what says how to answer.
    body: Post,
}

impl OutboxSender {
    /// `how` says how to answer, for as long as that can be done, and is told whether the buttons
    /// are shown. `None` if the request could not be.
    pub async fn ask(
        &self,
        at: &Address,
        request: &Document,
        mut how: impl FnMut(bool) -> String,
        buttons: Vec<Button>,
    ) -> Option<Card> {
        let handle = self.handle(&at.account).ok()?;
        let mut posts = handle.pieces_leaving(request, FOOTER_ROOM);
        let body = posts.pop().unwrap_or_default();
        let mut last = Post { buttons, ..with_footer(&handle, &body, &how(true)) };
        if !handle.shows_buttons(at, &last) {
            last = with_footer(&handle, &body, &how(false));
        }
        let show = async {
            for post in &posts {
                handle.say(at, post).await?;
            }
            let replacement =
                ended(&handle, &body, "✗ Drover was stopped before this was answered.");
            self.show(&handle, at, &last, Some(replacement)).await
        };
        let shown = show
            .await
            .inspect_err(|error| tracing::warn!(chat = %at, %error, "a request was not shown"))
            .ok()?;
        Some(Card { shown, body })
    }

    /// After a crash it becomes its `replacement`, or with none, is deleted.
    pub(crate) async fn show(
        &self,
        handle: &ChannelHandle,
        at: &Address,
        post: &Post,
        replacement: Option<Post>,
    ) -> Result<Shown, ChannelError> {
        let message =
            EphemeralMessage { address: at.clone(), id: handle.say(at, post).await?, replacement };
        if let Err(error) = self.store.add_ephemeral(message.clone()).await {
            tracing::warn!(%error, "a crash would leave a preview or a button behind");
        }
        Ok(Shown { outbox: self.clone(), handle: handle.clone(), message })
    }

    /// Takes down what an earlier gateway left. Call it before showing anything.
    pub async fn clear_ephemeral(&self) -> Result<(), Failure> {
        for message in self.store.ephemeral_messages().await? {
            if let Ok(handle) = self.handle(&message.address.account) {
                let replacement = message.replacement.clone();
                self.spawn(Shown { outbox: self.clone(), handle, message }.take_down(replacement));
            }
        }
        Ok(())
    }
}

impl Card {
    /// Takes the buttons away, and says how it ended.
    pub async fn settle(self, ending: &str) {
        let last = ended(&self.shown.handle, &self.body, ending);
        self.shown.take_down(Some(last)).await;
    }
}

/// Where a request cannot be edited, its ending follows as a message of its own.
fn ended(handle: &ChannelHandle, body: &Post, ending: &str) -> Post {
    if handle.can_edit() {
        with_footer(handle, body, ending)
    } else {
        Post { plain: ending.to_owned(), ..Post::default() }
    }
}

fn with_footer(handle: &ChannelHandle, body: &Post, footer: &str) -> Post {
    let pieces = Document::plain(footer).pieces(&handle.channel.traits().dialect, FOOTER_ROOM - 2);
    let Post { markup, plain, .. } = pieces.into_iter().next().unwrap_or_default();
    Post {
        markup: format!("{}\n\n{markup}", body.markup),
        plain: format!("{}\n\n{plain}", body.plain),
        ..Post::default()
    }
}

impl Shown {
    pub async fn edit(&self, post: &Post) -> Result<(), ChannelError> {
        self.handle.channel.edit(&self.message.address, &self.message.id, post).await
    }

    /// Makes it `last`, or with none, deletes it.
    pub async fn take_down(self, last: Option<Post>) {
        let EphemeralMessage { address, id, .. } = &self.message;
        let result = match &last {
            Some(post) if !self.handle.can_edit() => {
                let posted = self.outbox.store.post(
                    address.clone(),
                    OutgoingMessage::plain(&post.plain),
                    false,
                );
                posted.await.map(drop).map_err(|error| Fault::PASSING.because(error.to_string()))
            }
            Some(post) => persist(|| self.edit(post)).await,
            None => persist(|| self.handle.channel.delete(address, id)).await,
        };
        let message = EphemeralMessage { replacement: last, ..self.message };
        let _ = match result {
            // Left to the next gateway.
            Err(error) if error.pause().is_some() => self.outbox.store.add_ephemeral(message).await,
            _ => self.outbox.store.remove_ephemeral(message).await,
        };
    }
}
