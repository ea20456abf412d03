//! One attempt: a message is sent, and the CLI is followed to its result, with its calls run here.

use std::sync::Arc;
use std::time::Duration;

use drover_domain::{FailureKind, Image, Notice, RunId, StopReason, TurnEvent};
use drover_mcp::{Relay, RelayedCall};
use drover_runtime::{Attempt, Cut};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, OptionFuture};
use tokio::sync::mpsc;

use super::events::{Assistant, Block, Ending, Event, Stream, System};
use super::live::Live;
use crate::ledger::Ledger;
use crate::{CliBackend, is_plain_word};

/// Within the time that the engine gives a cancel, with some left to end the process.
const INTERRUPT_DEADLINE: Duration = Duration::from_secs(1);
const MAX_CALLS: usize = 500;

pub enum Message<'a> {
    Say(String, Vec<Image>),
    /// With what the summary is to keep.
    Compact(&'a str),
}

pub struct Turn<'t, 'a> {
    backend: &'t CliBackend,
    attempt: &'t mut Attempt<'a>,
    ledger: &'t mut Ledger,
    live: &'t mut Live,
    calls: Option<mpsc::Receiver<RelayedCall>>,
    /// One at a time, in the order in which they come.
    running: Option<BoxFuture<'static, ()>>,
    call_count: usize,
    /// What has been shown of a block that is not finished.
    draft: String,
    needs_break: bool,
    bookmark: Option<String>,
    /// The kind of the failure that the CLI has last reported.
    error: Option<String>,
    has_compacted: bool,
    /// Whether the CLI has a message that it has not finished with.
    is_busy: bool,
}

impl<'t, 'a> Turn<'t, 'a> {
    pub fn new(
        backend: &'t CliBackend,
        attempt: &'t mut Attempt<'a>,
        ledger: &'t mut Ledger,
        live: &'t mut Live,
    ) -> Self {
        Self {
            calls: live.relay.as_ref().map(Relay::begin_turn),
            backend,
            attempt,
            ledger,
            live,
            running: None,
            call_count: 0,
            draft: String::new(),
            needs_break: false,
            bookmark: None,
            error: None,
            has_compacted: false,
            is_busy: false,
        }
    }

    /// Also returns whether the CLI has finished the turn, and so can take another.
    pub async fn run(mut self, message: &Message<'_>) -> (Result<StopReason, Cut>, bool) {
        let result = match message {
            Message::Say(text, images) => self.converse(text, images).await,
            Message::Compact(focus) => self.compact(focus).await,
        };
        // Of a call that is cut off, the CLI tells the model that it was never made.
        let is_clean = self.running.is_none() && self.attempt.has_output;
        self.calls = None;
        self.attempt.kit.stop();
        OptionFuture::from(self.running.take()).await;
        if self.is_busy && is_clean && matches!(result, Err(Cut::Cancelled)) {
            self.live.interrupt();
            if let Ok(Some(end)) = tokio::time::timeout(INTERRUPT_DEADLINE, self.skip()).await {
                self.bookmark = None;
                self.attempt.usage += end.usage();
                self.finish(&end);
            }
        }
        (result, !self.is_busy)
    }

    async fn converse(&mut self, text: &str, images: &[Image]) -> Result<StopReason, Cut> {
        self.live.say(text, images);
        loop {
            let end = self.follow().await?;
            let (reason, answer) = (end.reason(), end.result.clone().unwrap_or_default());
            if !self.attempt.has_output && reason == StopReason::Stop {
                let name = self.attempt.choice.model.name();
                let message = format!("{name} gave an empty answer. Try again.");
                return Err(FailureKind::Agent.because(message).into());
            }
            self.finish(&end);
            self.attempt.answered(&answer, end.usage());
            if self.attempt.kit.farewell.get().is_some() {
                return Ok(StopReason::Yielded);
            }
            let Some(wish) = self.attempt.revision(&answer, reason).await? else {
                return Ok(reason);
            };
            self.needs_break = true;
            self.live.say(&wish, &[]);
        }
    }

    async fn compact(&mut self, focus: &str) -> Result<StopReason, Cut> {
        self.live.compact(focus);
        let end = self.follow().await?;
        self.is_busy = false;
        if !self.has_compacted {
            let (id, words) = (&self.backend.id, self.backend.quote(&end.complaint()));
            let message =
                format!("{id} did not compact the conversation: {words}. /new starts afresh.");
            return Err(FailureKind::Agent.because(message).into());
        }
        self.show("Compacted the conversation.".to_owned()).await;
        Ok(StopReason::Stop)
    }

    fn finish(&mut self, end: &Ending) {
        let session = end.session_id.clone().filter(|it| is_plain_word(it));
        if let Some(session) = session {
            self.ledger.kept(session, self.bookmark.take().filter(|it| is_plain_word(it)));
            self.ledger.forget_calls();
            self.is_busy = false;
        }
    }

    /// Returns a result that is no error.
    async fn follow(&mut self) -> Result<Ending, Cut> {
        let model = &self.attempt.choice.model;
        self.is_busy = true;
        loop {
            let is_free = self.running.is_none();
            let call = OptionFuture::from(self.calls.as_mut().map(mpsc::Receiver::recv));
            tokio::select! {
                biased;
                () = self.attempt.cancel.cancelled() => return Err(Cut::Cancelled),
                Some(()) = OptionFuture::from(self.running.as_mut()) => {
                    self.running = None;
                    self.attempt.check_progress()?;
                }
                event = self.live.next() => match event? {
                    Event::Result(end) if end.is_error => {
                        return Err(super::explain(self.backend, model, &end, self.error.as_deref()).into());
                    }
                    Event::Result(end) => return Ok(end),
                    event => self.hear(event).await,
                },
                Some(Some(call)) = call, if is_free => self.begin_call(call).await?,
                () = tokio::time::sleep(model.program_silence()), if is_free => {
                    return Err(self.live.process.silent(model.silence(), &model.provider).into());
                }
            }
        }
    }

    /// Passes over all that comes before the result.
    async fn skip(&mut self) -> Option<Ending> {
        loop {
            if let Event::Result(end) = self.live.next().await.ok()? {
                return Some(end);
            }
        }
    }

    async fn begin_call(&mut self, call: RelayedCall) -> Result<(), Cut> {
        let RelayedCall { name, arguments, answer } = call;
        self.call_count += 1;
        if self.call_count > MAX_CALLS {
            return Err(FailureKind::Agent
                .because(format!(
                    "The turn was stopped after {MAX_CALLS} tool calls. Send /continue to go on."
                ))
                .into());
        }
        (self.attempt.has_output, self.needs_break) = (true, false);
        self.ledger.note_call(&name, &arguments).await?;
        let (kit, id) = (Arc::clone(&self.attempt.kit), format!("bridge_{}", RunId::random()));
        let run = async move { drop(answer.send(kit.call(&id, &name, arguments).await)) };
        self.running = Some(run.boxed());
        Ok(())
    }

    async fn hear(&mut self, event: Event) {
        match event {
            Event::Stream { event: Stream::MessageStart } => {
                // An answer that broke off is begun again.
                self.needs_break |= !std::mem::take(&mut self.draft).is_empty();
            }
            Event::Stream { event: Stream::ContentBlockDelta { delta } } => match delta {
                Block::Text { text } => {
                    self.draft.push_str(&text);
                    self.show(text).await;
                }
                Block::ThinkingDelta { thinking: text } if !text.is_empty() => {
                    self.attempt.has_output = true;
                    self.attempt.tell(TurnEvent::Thought { text }).await;
                }
                _ => {}
            },
            Event::Assistant(said) => self.said(said).await,
            Event::System(System::ApiRetry { error_status }) => {
                let what = error_status
                    .map_or("was not reached".to_owned(), |it| format!("answered {it}"));
                let text = format!("The provider {what}. {} is trying again.", self.backend.id);
                self.attempt.notice(Notice::warning(text)).await;
            }
            Event::System(System::CompactBoundary) => {
                (self.has_compacted, self.bookmark, self.ledger.state.bookmark) =
                    (true, None, None);
            }
            _ => {}
        }
    }

    async fn said(&mut self, Assistant { uuid, message, error }: Assistant) {
        self.error = error;
        if self.error.is_some() || self.attempt.compact_command().is_some() {
            return;
        }
        self.bookmark = uuid;
        for block in message.content {
            if let Block::Text { text } = block {
                // An answer that was not streamed comes only here.
                let rest = text.strip_prefix(&std::mem::take(&mut self.draft));
                self.needs_break |= rest.is_none();
                self.show(rest.unwrap_or(&text).to_owned()).await;
            }
        }
        if let Some(tokens) = message.usage {
            let (used, size) = (tokens.usage().total, self.attempt.choice.model.window.into());
            self.attempt.tell(TurnEvent::Usage { used, size }).await;
        }
    }

    async fn show(&mut self, mut text: String) {
        if !text.is_empty() {
            text.insert_str(0, if std::mem::take(&mut self.needs_break) { "\n\n" } else { "" });
            self.attempt.has_output = true;
            self.attempt.tell(TurnEvent::Text { text }).await;
        }
    }
}
