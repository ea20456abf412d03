//! One attempt: a message is sent, and the CLI is followed to its result, with its calls run here.

use std::sync::Arc;
use std::time::Duration;

use drover_domain::limit::{claude_reset_time, claude_windows};
use drover_domain::{FailureKind, Image, Notice, RunId, StopReason, TurnEvent};
use drover_mcp::{BridgedCall, RuntimeBridge};
use drover_runtime::{Attempt, AttemptError};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, OptionFuture};
use tokio::sync::mpsc;

use super::events::{Assistant, Block, Event, ResultEvent, Stream, System};
use super::running::RunningCli;
use crate::stored::StoredCliState;
use crate::{CliBackend, is_plain_word};

/// Within the time that the engine gives a cancel, with some left to end the process.
const INTERRUPT_DEADLINE: Duration = Duration::from_secs(1);
const MAX_CALLS: usize = 500;

pub enum Message<'a> {
    Say(String, Vec<Image>),
    /// With what the summary is to keep.
    Compact(&'a str),
}

pub struct ClaudeTurn<'t, 'a> {
    backend: &'t CliBackend,
    attempt: &'t mut Attempt<'a>,
    stored: &'t mut StoredCliState,
    cli: &'t mut RunningCli,
    calls: Option<mpsc::Receiver<BridgedCall>>,
    /// One at a time, in the order in which they come.
    tool_call: Option<BoxFuture<'static, ()>>,
    call_count: usize,
    /// What has been shown of a block that is not finished.
    draft: String,
    needs_break: bool,
    bookmark: Option<String>,
    /// The kind of the failure that the CLI has last reported.
    error: Option<String>,
    /// When the usage limit ends that the CLI has reported.
    resets_at: Option<jiff::Timestamp>,
    has_compacted: bool,
    /// Whether the CLI has a message that it has not finished with.
    is_busy: bool,
}

impl<'t, 'a> ClaudeTurn<'t, 'a> {
    pub fn new(
        backend: &'t CliBackend,
        attempt: &'t mut Attempt<'a>,
        stored: &'t mut StoredCliState,
        cli: &'t mut RunningCli,
    ) -> Self {
        Self {
            calls: cli.bridge.as_ref().map(RuntimeBridge::begin_turn),
            backend,
            attempt,
            stored,
            cli,
            tool_call: None,
            call_count: 0,
            draft: String::new(),
            needs_break: false,
            bookmark: None,
            error: None,
            resets_at: None,
            has_compacted: false,
            is_busy: false,
        }
    }

    /// Also returns whether the CLI has finished the turn, and so can take another.
    pub async fn run(mut self, message: &Message<'_>) -> (Result<StopReason, AttemptError>, bool) {
        let result = match message {
            Message::Say(text, images) => self.converse(text, images).await,
            Message::Compact(focus) => self.compact(focus).await,
        };
        // Of a call that is cut off, the CLI tells the model that it was never made.
        let is_clean = self.tool_call.is_none() && self.attempt.has_output;
        self.calls = None;
        self.attempt.turn_tools.stop();
        OptionFuture::from(self.tool_call.take()).await;
        if self.is_busy && is_clean && matches!(result, Err(AttemptError::Cancelled)) {
            self.cli.interrupt();
            if let Ok(Some(end)) = tokio::time::timeout(INTERRUPT_DEADLINE, self.skip()).await {
                self.bookmark = None;
                self.attempt.usage += end.usage();
                self.finish(&end);
            }
        }
        (result, !self.is_busy)
    }

    async fn converse(&mut self, text: &str, images: &[Image]) -> Result<StopReason, AttemptError> {
        self.cli.say(text, images);
        loop {
            let end = self.follow().await?;
            let reason = end.reason();
            let answer = end.result.clone().unwrap_or_default();
            if !self.attempt.has_output && reason == StopReason::Stop {
                let name = self.attempt.choice.model.name();
                let message = format!("{name} gave an empty answer. Try again.");
                return Err(FailureKind::Agent.because(message).into());
            }
            self.finish(&end);
            self.attempt.answered(&answer, end.usage());
            if self.attempt.turn_tools.yield_message.get().is_some() {
                return Ok(StopReason::Yielded);
            }
            let Some(wish) = self.attempt.revision(&answer, reason).await? else {
                return Ok(reason);
            };
            self.needs_break = true;
            self.cli.say(&wish, &[]);
        }
    }

    async fn compact(&mut self, focus: &str) -> Result<StopReason, AttemptError> {
        self.cli.compact(focus);
        let end = self.follow().await?;
        self.is_busy = false;
        if !self.has_compacted {
            let id = &self.backend.id;
            let words = self.backend.quote(&end.complaint());
            let message =
                format!("{id} did not compact the conversation: {words}. /new starts afresh.");
            return Err(FailureKind::Agent.because(message).into());
        }
        self.show("Compacted the conversation.".to_owned()).await;
        Ok(StopReason::Stop)
    }

    fn finish(&mut self, end: &ResultEvent) {
        let session = end.session_id.clone().filter(|it| is_plain_word(it));
        if let Some(session) = session {
            self.stored.kept(session, self.bookmark.take().filter(|it| is_plain_word(it)));
            self.stored.forget_calls();
            self.is_busy = false;
        }
    }

    /// Returns a result that is no error.
    async fn follow(&mut self) -> Result<ResultEvent, AttemptError> {
        let model = &self.attempt.choice.model;
        self.is_busy = true;
        loop {
            let is_free = self.tool_call.is_none();
            let call = OptionFuture::from(self.calls.as_mut().map(mpsc::Receiver::recv));
            tokio::select! {
                biased;
                () = self.attempt.cancel.cancelled() => return Err(AttemptError::Cancelled),
                Some(()) = OptionFuture::from(self.tool_call.as_mut()) => {
                    self.tool_call = None;
                    self.attempt.check_progress()?;
                }
                event = self.cli.next() => match event? {
                    Event::Result(end) if end.is_error => {
                        let mut failure = super::explain(self.backend, model, &end, self.error.as_deref());
                        failure.resets_at = self.resets_at.filter(|_| failure.kind == FailureKind::UsageLimit);
                        return Err(failure.into());
                    }
                    Event::Result(end) => return Ok(end),
                    event => self.hear(event).await,
                },
                Some(Some(call)) = call, if is_free => self.begin_call(call).await?,
                () = tokio::time::sleep(model.program_silence()), if is_free => {
                    return Err(self.cli.process.silent(model.silence(), &model.provider).into());
                }
            }
        }
    }

    /// Passes over all that comes before the result.
    async fn skip(&mut self) -> Option<ResultEvent> {
        loop {
            if let Event::Result(end) = self.cli.next().await.ok()? {
                return Some(end);
            }
        }
    }

    async fn begin_call(&mut self, call: BridgedCall) -> Result<(), AttemptError> {
        let BridgedCall { name, arguments, answer } = call;
        self.call_count += 1;
        if self.call_count > MAX_CALLS {
            return Err(FailureKind::Agent
                .because(format!(
                    "The turn was stopped after {MAX_CALLS} tool calls. Send /continue to go on."
                ))
                .into());
        }
        self.attempt.has_output = true;
        self.needs_break = false;
        self.stored.note_call(&name, &arguments).await?;
        let turn_tools = Arc::clone(&self.attempt.turn_tools);
        let id = format!("bridge_{}", RunId::random());
        let run = async move { drop(answer.send(turn_tools.call(&id, &name, arguments).await)) };
        self.tool_call = Some(run.boxed());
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
            Event::RateLimit { rate_limit_info } => {
                self.resets_at = claude_reset_time(&rate_limit_info);
                self.attempt.report_windows(claude_windows(&rate_limit_info)).await;
            }
            Event::System(System::ApiRetry { error_status }) => {
                let what = error_status
                    .map_or("was not reached".to_owned(), |it| format!("answered {it}"));
                let text = format!("The provider {what}. {} is trying again.", self.backend.id);
                self.attempt.notice(Notice::warning(text)).await;
            }
            Event::System(System::CompactBoundary) => {
                self.has_compacted = true;
                self.bookmark = None;
                self.stored.state.bookmark = None;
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
            let used = tokens.usage().total;
            let size = self.attempt.choice.model.window.into();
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
