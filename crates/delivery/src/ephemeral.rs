//! Messages that are only true for a while. Each is on record while it is on show, so that the next
//! gateway can go on with it or take it down.

use drover_domain::chat::{Address, Button, ChannelError, Fault, Post};
use drover_domain::{ApprovalId, Failure};
use drover_store::{EphemeralMessage, Numbering, OutgoingMessage, Subject};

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

/// A request, or one of its questions, as a chat is to see it.
pub struct CardContent<'a> {
    pub id: &'a ApprovalId,
    /// Which of the request's questions it is.
    pub index: usize,
    pub document: Document,
    pub buttons: Vec<Button>,
}

impl OutboxSender {
    /// `how` says how to answer, for as long as that can be done, and is told whether the buttons are
    /// shown. A card that an earlier gateway has sent stays as it is.
    pub async fn ask(
        &self,
        at: &Address,
        CardContent { id, index, document, buttons }: &CardContent<'_>,
        mut how: impl FnMut(bool) -> (String, Option<Numbering>),
    ) -> Result<Card, ChannelError> {
        let handle = self.handle(&at.account).map_err(|it| Fault::Fatal.because(it.message))?;
        let mut posts = handle.pieces_leaving(document, FOOTER_ROOM);
        let body = posts.pop().unwrap_or_default();
        if let Some(shown) = self.claim(at, |it| is_card_of(it, id)) {
            if matches!(shown.message.subject, Some(Subject::Request { index: own, .. }) if own == *index)
            {
                return Ok(Card { shown, body });
            }
            // The answers to the questions before it were not kept.
            shown.expire().await;
        }
        let mut last =
            Post { buttons: buttons.clone(), ..with_footer(&handle, &body, &how(true).0) };
        let mut numbering = None;
        if !handle.shows_buttons(at, &last) {
            let footer;
            (footer, numbering) = how(false);
            last = with_footer(&handle, &body, &footer);
        }
        for post in &posts {
            handle.say(at, post).await?;
        }
        let replacement = ended(&handle, &body, "✗ Drover was stopped before this was answered.");
        let subject = Subject::Request { id: (*id).clone(), index: *index, numbering };
        Ok(Card { shown: self.show(&handle, at, &last, subject, Some(replacement)).await?, body })
    }

    /// If the next gateway does not go on with its `subject`, it becomes its `replacement`, or with none,
    /// is deleted.
    pub(crate) async fn show(
        &self,
        handle: &ChannelHandle,
        at: &Address,
        post: &Post,
        subject: Subject,
        replacement: Option<Post>,
    ) -> Result<Shown, ChannelError> {
        let id = handle.say(at, post).await?;
        let message =
            EphemeralMessage { address: at.clone(), id, replacement, subject: Some(subject) };
        if let Err(error) = self.store.add_ephemeral(message.clone()).await {
            tracing::warn!(%error, "a crash would leave a preview or a button behind");
        }
        Ok(Shown { outbox: self.clone(), handle: handle.clone(), message })
    }

    /// Reads what an earlier gateway has left on show. Call it before showing anything.
    pub async fn load_ephemeral(&self) -> Result<(), Failure> {
        *self.left.lock() = self.store.ephemeral_messages().await?;
        Ok(())
    }

    /// Takes down what was left, except for the subjects that go on.
    pub fn clear_ephemeral(&self, goes_on: impl Fn(&Subject) -> bool) {
        let is_over = |it: &mut EphemeralMessage| !it.subject.as_ref().is_some_and(&goes_on);
        for message in self.left.lock().extract_if(.., is_over) {
            if let Ok(handle) = self.handle(&message.address.account) {
                self.spawn(Shown { outbox: self.clone(), handle, message }.expire());
            }
        }
    }

    /// What was left on show, and has not been taken up or taken down yet.
    pub fn left_on_show(&self) -> Vec<EphemeralMessage> {
        self.left.lock().clone()
    }

    /// The chats in which an earlier gateway has left this request's card.
    pub fn chats_with_card(&self, id: &ApprovalId) -> Vec<Address> {
        let left = self.left.lock();
        let cards =
            left.iter().filter(|it| it.subject.as_ref().is_some_and(|it| is_card_of(it, id)));
        cards.map(|it| it.address.clone()).collect()
    }

    pub(crate) fn claim(
        &self,
        at: &Address,
        is_wanted: impl Fn(&Subject) -> bool,
    ) -> Option<Shown> {
        let mut left = self.left.lock();
        let place = left
            .iter()
            .position(|it| it.address == *at && it.subject.as_ref().is_some_and(&is_wanted))?;
        Some(Shown {
            outbox: self.clone(),
            handle: self.handle(&at.account).ok()?,
            message: left.remove(place),
        })
    }
}

fn is_card_of(subject: &Subject, request: &ApprovalId) -> bool {
    matches!(subject, Subject::Request { id, .. } if id == request)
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

    async fn expire(self) {
        let replacement = self.message.replacement.clone();
        self.take_down(replacement).await;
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
            Some(post) => {
                persist(|| async { self.handle.counted(address, self.edit(post).await) }).await
            }
            None => persist(|| self.handle.channel.delete(address, id)).await,
        };
        let message = EphemeralMessage { replacement: last, subject: None, ..self.message };
        let _ = match result {
            // Left to the next gateway.
            Err(error) if error.pause().is_some() => self.outbox.store.add_ephemeral(message).await,
            _ => self.outbox.store.remove_ephemeral(message).await,
        };
    }
}
