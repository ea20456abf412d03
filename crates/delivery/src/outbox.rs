//! Sends what is owed: in order within a chat, and each part once or with a mark on its repeat.
//!
//! A part is put in doubt, on the disk, before it is sent. So a crash looks just like a lost answer.

use std::io::Read;
use std::time::Duration;

use drover_domain::chat::{
    Action, Address, Attempt, ChannelError, Device, Fault, Post, Trace, Upload,
};
use drover_domain::{Failure, FailureKind, MessageId, RunId, escape};
use drover_process::Lease;
use drover_store::{Content, Delivery, DeliveryId, DeliveryState, Part, Progress};
use jiff::Timestamp;
use tokio::time::{Instant, sleep, timeout};

use crate::{
    ChannelHandle, Document, OutboxSender, backoff, compose, persist, run_lanes, screening,
    with_jitter,
};

pub const REPEAT_MARK: &str = "(possible repeat)";
/// How long a passing failure is tried again: for a chat, and for a command that waits to report.
/// It counts from this process's first try, so that neither downtime nor a clock's jump uses it up.
const RETRY_TIMEOUT: Duration = Duration::from_hours(24);
const AWAITED_RETRY_TIMEOUT: Duration = Duration::from_secs(20);
/// How long a command waits for the messages that are ahead of its own.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPEATS: u32 = 3;
const WHOLE_NAME: &str = "answer.md";
/// Other processes add to the outbox too, and this one is not told.
const POLL: Duration = Duration::from_secs(2);
const LOCK_RETRY: Duration = Duration::from_millis(10);
const PREVIEW_TIMEOUT: Duration = Duration::from_secs(2);

impl OutboxSender {
    /// Sends all that is owed, now and later.
    pub async fn serve(&self) -> ! {
        let has_grown = || async { drop(timeout(POLL, self.store.outbox_grows()).await) };
        let owed = || async {
            let chats = self.store.owed_chats().await?;
            // The rest stay pending until the config has their account again.
            Ok(chats.into_iter().filter(|chat| self.handle(&chat.account).is_ok()).collect())
        };
        run_lanes(has_grown, owed, |chat| self.clone().drain(chat, None)).await
    }

    /// Sees to it that one item is sent or given up, by this process or another.
    pub async fn deliver(&self, id: DeliveryId) -> Result<Delivery, Failure> {
        let give_up = async {
            sleep(QUEUE_TIMEOUT).await;
            let why = if self.is_left_to_another(&self.find(id).await?.address) {
                "Another Drover command has this account's connection, and has not sent it."
            } else {
                "Earlier messages to this chat are still waiting; `drover deliveries` lists them."
            };
            self.store.give_up(id, why).await?;
            loop {
                if let Some(delivery) = self.ended(id).await? {
                    return Ok(delivery);
                }
                sleep(POLL).await;
            }
        };
        let send = async {
            loop {
                let delivery = self.find(id).await?;
                if delivery.progress.state != DeliveryState::Pending {
                    return Ok(delivery);
                }
                self.clone().drain(delivery.address, Some(id)).await?;
            }
        };
        tokio::select! {
            delivery = send => delivery,
            delivery = give_up => delivery,
        }
    }

    /// Takes the buttons that go on with a run off the last message of its outcome.
    pub async fn retire_buttons(self, run: RunId) -> Option<()> {
        let Delivery { address, content, progress, .. } =
            self.store.delivery_of(&run).await.ok()??;
        let handle = self.handle(&address.account).ok().filter(ChannelHandle::can_edit)?;
        let id = progress.message_id?;
        let Part::Post(mut post) = compose::parts(&content, &address, &handle, None).pop()? else {
            return None;
        };
        let next_steps =
            [Action::Continue, Action::ContinueAtReset, Action::GiveUp, Action::SwitchAgent]
                .map(|action| action(run.clone()).to_string());
        post.buttons.extract_if(.., |it| next_steps.contains(&it.data)).last()?;
        persist(|| handle.channel.edit(&address, &id, &post)).await.ok()
    }

    async fn find(&self, id: DeliveryId) -> Result<Delivery, Failure> {
        let missing = || {
            FailureKind::Input
                .because(format!("There is no delivery {}. `drover deliveries` lists them.", id.0))
        };
        self.store.delivery(id).await?.ok_or_else(missing)
    }

    async fn ended(&self, id: DeliveryId) -> Result<Option<Delivery>, Failure> {
        Ok(Some(self.find(id).await?).filter(|it| it.progress.state != DeliveryState::Pending))
    }

    /// Sends what is owed to one chat, up to `last`. A lock keeps other processes out meanwhile.
    pub(crate) async fn drain(
        self,
        chat: Address,
        last: Option<DeliveryId>,
    ) -> Result<(), Failure> {
        let name = uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_URL, chat.to_string().as_bytes());
        let path = self.locks.join(format!("outbox-{name}"));
        let mut lease = None;
        let unusable = |error| {
            FailureKind::Storage
                .because(format!("Cannot take the lock {}: {error}.", path.display()))
        };
        loop {
            if self.is_left_to_another(&chat) {
                lease = None;
            } else if lease.is_none() {
                lease = Lease::try_take(&path).map_err(unusable)?;
            }
            match self
                .store
                .next_delivery(&chat)
                .await?
                .filter(|next| last.is_none_or(|last| next.id <= last))
            {
                None => return Ok(()),
                Some(_) if lease.is_none() => sleep(LOCK_RETRY).await,
                Some(next) => self.send(next).await?,
            }
        }
    }

    /// Whether another process has the only connection that the chat's account allows.
    fn is_left_to_another(&self, chat: &Address) -> bool {
        let handle = self.handle(&chat.account);
        handle.is_ok_and(|handle| handle.channel.device().is_some_and(Device::is_used_elsewhere))
    }

    async fn send(&self, mut delivery: Delivery) -> Result<(), Failure> {
        if let Content::Turn { outcome, .. } = &delivery.content {
            // The answer takes the preview's place, and is never seen beside it.
            let preview = self.previews.lock().get(&outcome.run_id).cloned();
            if let Some(preview) = preview {
                let _ = timeout(PREVIEW_TIMEOUT, preview.cancelled()).await;
            }
        }
        let handle = self.handle(&delivery.address.account)?;
        let stored = delivery.parts.take();
        let is_new = stored.is_none();
        let parts = match stored {
            Some(parts) => parts,
            None => screening::parts(&mut delivery, &handle).await,
        };

        let deadline =
            Instant::now() + if delivery.awaited { AWAITED_RETRY_TIMEOUT } else { RETRY_TIMEOUT };
        let mut sending = Sending {
            outbox: self,
            handle,
            delivery,
            deadline,
            parts,
            is_unsaved: is_new,
            refusals: Vec::new(),
            failures: 0,
            repeats: 0,
        };
        while let Some(part) = sending.next_part() {
            if !sending.step(&part).await? {
                return Ok(());
            }
        }
        let state = if sending.parts.is_empty() {
            DeliveryState::Suppressed
        } else if sending.refusals.is_empty() {
            DeliveryState::Sent
        } else {
            sending.delivery.progress.error = Some(sending.refusals.join(" "));
            DeliveryState::Failed
        };
        sending.end(state).await.map(drop)
    }
}

struct Sending<'a> {
    outbox: &'a OutboxSender,
    handle: ChannelHandle,
    delivery: Delivery,
    deadline: Instant,
    parts: Vec<Part>,
    /// Whether the store has yet to get the parts in this order.
    is_unsaved: bool,
    /// Why each of the last parts was refused. They were moved there, and are left for a retry.
    refusals: Vec<String>,
    /// Of the part at hand.
    failures: u32,
    repeats: u32,
}

impl Sending<'_> {
    fn next_part(&self) -> Option<Part> {
        let open = self.parts.get(..self.parts.len() - self.refusals.len())?;
        open.get(self.delivery.progress.sent as usize).cloned()
    }

    /// One try at one part. Returns whether there is more to do.
    async fn step(&mut self, part: &Part) -> Result<bool, Failure> {
        let Delivery { key, progress, .. } = &mut self.delivery;
        let was_in_doubt = progress.doubt.is_some();
        let first_at = *progress.doubt.get_or_insert_with(Timestamp::now);
        let attempt = Attempt { key: format!("{key}{}", progress.sent), first_at };
        if !self.save().await? {
            return Ok(false);
        }
        let result = self.try_part(part, &attempt, was_in_doubt).await;
        let result = self.handle.counted(&self.delivery.address, result);
        let progress = &mut self.delivery.progress;
        match result {
            Ok(id) => {
                let message_id = id.or(progress.message_id.take());
                *progress = Progress {
                    sent: progress.sent + 1,
                    doubt: None,
                    error: None,
                    message_id,
                    ..*progress
                };
                self.failures = 0;
                self.repeats = 0;
                Ok(true)
            }
            Err(error) => {
                progress.doubt.take_if(|_| !was_in_doubt && error.fault != Fault::Unknown);
                if error.fault == Fault::Refused && self.set_aside(part, &error).await {
                    return Ok(true);
                }
                self.failed(error).await
            }
        }
    }

    /// Tells the chat that a part was refused, so that the rest can follow. Returns `false` if the chat
    /// takes nothing, or a caller waits to report the failure.
    async fn set_aside(&mut self, part: &Part, error: &ChannelError) -> bool {
        let Delivery { address, progress, awaited, .. } = &mut self.delivery;
        let text = match part {
            Part::Post(_) => format!(
                "A part of this answer was not sent. {error} `drover sessions show` prints all of it."
            ),
            Part::File(path) => {
                format!("{} was not sent. {error}", escape::line(&path.to_string_lossy()))
            }
            Part::Whole | Part::Rewritten(_) => format!("{WHOLE_NAME} was not sent. {error}"),
        };
        let notice =
            self.handle.pieces(&Document::plain(&text)).into_iter().next().unwrap_or_default();
        if *awaited || progress.doubt.is_some() || self.handle.say(address, &notice).await.is_err()
        {
            return false;
        }
        if let Some(rest) = self.parts.get_mut(progress.sent as usize..) {
            rest.rotate_left(1);
        }
        self.refusals.push(error.message.clone());
        (self.is_unsaved, self.failures) = (true, 0);
        true
    }

    async fn try_part(
        &mut self,
        part: &Part,
        attempt: &Attempt,
        in_doubt: bool,
    ) -> Result<Option<MessageId>, ChannelError> {
        let channel = &self.handle.channel;
        let to = &self.delivery.address;
        let post = if let Part::Post(post) = part { Some(post) } else { None };
        let is_repeat = match if in_doubt {
            channel.trace(to, post, attempt).await
        } else {
            Ok(Trace::SafeToResend)
        } {
            Ok(Trace::Arrived(id)) => return Ok(Some(id)),
            Ok(Trace::SafeToResend) => false,
            Err(error) if matches!(error.fault, Fault::Later(_)) => return Err(error),
            Ok(Trace::Unknowable) | Err(_) => true,
        };
        if is_repeat
            && let Err(outage) = channel.identify().await
            && outage.pause().is_some()
        {
            // The few repeats are not to be spent on a platform that answers nothing at all.
            return Err(outage);
        }
        let result = match post {
            Some(post) if is_repeat => channel.send(to, &marked(post), attempt).await.map(Some),
            Some(post) => channel.send(to, post, attempt).await.map(Some),
            None => {
                let caption = if is_repeat { REPEAT_MARK } else { "" };
                channel
                    .upload(to, &Upload { caption, ..self.read(part)? }, attempt)
                    .await
                    .map(|()| None)
            }
        };
        self.repeats +=
            u32::from(is_repeat && result.as_ref().is_err_and(|it| it.fault == Fault::Unknown));
        result
    }

    fn read(&self, part: &Part) -> Result<Upload, ChannelError> {
        let message = compose::message(&self.delivery.content);
        let Part::File(path) = part else {
            return Ok(Upload {
                name: WHOLE_NAME.to_owned(),
                bytes: if let Part::Rewritten(text) = part { text.clone() } else { message.text }
                    .into_bytes(),
                caption: "",
            });
        };
        let mut bytes = Vec::new();
        self.handle
            .files
            .open(message.folder.as_deref(), path)
            .and_then(|mut file| file.read_to_end(&mut bytes))
            .map_err(|error| {
                Fault::Refused.because(format!("{} cannot be read: {error}.", path.display()))
            })?;
        Ok(Upload {
            name: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            bytes,
            caption: "",
        })
    }

    async fn failed(&mut self, error: ChannelError) -> Result<bool, Failure> {
        let Delivery { id, address, progress, .. } = &mut self.delivery;
        tracing::warn!(delivery = id.0, chat = %address, %error, "a send failed");
        progress.error = Some(error.message.clone());
        self.failures += 1;
        let store = &self.outbox.store;
        let chat = address.clone();
        let left = self.deadline.duration_since(Instant::now());
        let pause = error.pause().map(|asked| with_jitter(backoff(self.failures, asked)));
        let pause = pause.filter(|pause| self.repeats < MAX_REPEATS && *pause <= left);
        let state =
            if progress.doubt.is_some() { DeliveryState::Unknown } else { DeliveryState::Failed };
        match (error.fault, pause) {
            (Fault::Moved(to), _) if to != chat.chat => {
                self.save().await?;
                store.move_chat(chat, to).await?;
                Ok(false)
            }
            (_, Some(pause)) => {
                self.save().await?;
                sleep(pause).await;
                // The token may have been put right meanwhile.
                self.handle = self.outbox.handle(&chat.account)?;
                Ok(!self.outbox.is_left_to_another(&chat))
            }
            (Fault::Gone, _) => {
                store.forget_chat(chat).await?;
                self.end(state).await
            }
            _ => self.end(state).await,
        }
    }

    async fn end(&mut self, state: DeliveryState) -> Result<bool, Failure> {
        self.delivery.progress.state = state;
        screening::report(&self.delivery, &self.handle);
        self.save().await.map(|_| false)
    }

    async fn save(&mut self) -> Result<bool, Failure> {
        let Delivery { id, progress, .. } = &self.delivery;
        let parts = std::mem::take(&mut self.is_unsaved).then(|| self.parts.clone());
        Ok(self.outbox.store.advance(*id, parts, progress.clone()).await?)
    }
}

fn marked(post: &Post) -> Post {
    let mark = |text| format!("{REPEAT_MARK}\n{text}");
    Post { markup: mark(&post.markup), plain: mark(&post.plain), ..post.clone() }
}
