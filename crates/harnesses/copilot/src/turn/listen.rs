//! What each of the CLI's events means for the turn.

use drover_config::Copilot as Settings;
use drover_domain::text::excerpt;
use drover_domain::{FailureKind, Notice, PermissionProfile, TurnEvent};
use drover_runtime::AttemptError;
use serde_json::json;

use super::{CopilotTurn, State};
use crate::events::{Event, Permission, Truncation};

const MAX_STEPS: usize = 500;

impl CopilotTurn<'_, '_> {
    /// Returns when the CLI is idle. It also waits for a compaction in the background, which needs the proxy.
    pub(super) async fn follow(&mut self) -> Result<(), AttemptError> {
        let mut steps = 0;
        while self.state == State::Busy || self.is_compacting {
            let is_waited_for = !self.calls.is_empty();
            let model = &self.attempt.choice.model;
            let silence =
                if self.state == State::Busy { model.program_silence() } else { model.silence() };
            tokio::select! {
                biased;
                () = self.attempt.cancel.cancelled() => return Err(AttemptError::Cancelled),
                Some(done) = self.calls.next_done() => self.deliver(done).await?,
                event = self.handle.next() => {
                    let event = event.inspect_err(|_| self.state = State::Lost)?;
                    steps += usize::from(matches!(event, Event::Usage(_)));
                    self.hear(event).await?;
                }
                () = tokio::time::sleep(silence), if !is_waited_for => {
                    if self.state == State::Idle {
                        break;
                    }
                    return Err(self.error.take().unwrap_or_else(|| FailureKind::AgentUnresponsive.because(format!(
                        "The Copilot CLI said nothing for {} s and did not end its turn, so that was stopped.{} Send /continue to go on, or allow more in models.providers.{}.timeoutSeconds.",
                        silence.as_secs(),
                        self.trouble().map(|it| format!(" The model last {it}.")).unwrap_or_default(),
                        self.attempt.choice.model.provider
                    ))).into());
                }
            }
            if steps > MAX_STEPS {
                return Err(FailureKind::Agent.because(format!("The turn was stopped after {MAX_STEPS} calls to the model. Send /continue to go on.")).into());
            }
        }
        self.error.take().map_or(Ok(()), |failure| Err(failure.into()))
    }

    async fn hear(&mut self, event: Event) -> Result<(), AttemptError> {
        match event {
            Event::Heard { event_id, message } if self.unheard.contains(&message.message_id) => {
                self.unheard.retain(|it| *it != message.message_id);
                self.opening.get_or_insert(event_id);
            }
            Event::Error(error) => self.error = Some(self.explain_event(&error)),
            Event::Idle(idle) => self.idle(idle.aborted == Some(true)),
            Event::CompactionBegan(context) => self.compaction_began(Some(context.current_tokens)),
            Event::CompactionEnded(outcome) => self.compaction_ended(&outcome).await,
            Event::Truncation(Truncation { messages: count @ 1.. }) => {
                let text = format!(
                    "The context was full, so the Copilot CLI dropped {count} earlier messages. The model no longer has them; the transcript does."
                );
                self.attempt.notice(Notice::warning(text)).await;
            }
            Event::Blocked(reason) => {
                self.error = Some(FailureKind::Policy.because(format!(
                    "The onUserPromptSubmitted command of {}.hooksConfig blocked the message: {}",
                    Settings::KEY,
                    excerpt(&reason, 500)
                )));
            }
            Event::Permission(request) if request.wanted.kind == "hook" => self.confirm(request),
            Event::Permission(request) => self.judge(request).await?,
            Event::Question(request, question) => self.ask(request, question),
            _ if self.opening.is_none() => {}
            Event::Call(call) => self.begin_call(call).await?,
            Event::Delta(delta) => {
                if let Some(text) = self.session.reply_text.delta(delta) {
                    self.say(text).await;
                }
            }
            Event::Message(message) => {
                if let Some(rest) = self.session.reply_text.message(&message) {
                    self.say(rest).await;
                    self.attempt.answered(&message.content, std::mem::take(&mut self.usage));
                    self.answer = message.content;
                    self.error = None;
                }
            }
            Event::Thought(delta) => {
                self.attempt.has_output = true;
                self.attempt.tell(TurnEvent::Thought { text: delta.text }).await;
            }
            Event::Usage(usage) => {
                self.usage += usage.tokens();
                self.reason = usage.reason();
            }
            Event::Context(it) => {
                self.attempt
                    .tell(TurnEvent::Usage { used: it.current_tokens, size: it.token_limit })
                    .await;
            }
            Event::Retry => {
                self.session.reply_text.rewind();
                let text = format!(
                    "{} {}. The Copilot CLI is trying again.",
                    self.attempt.choice.model.name(),
                    self.trouble().as_deref().unwrap_or("gave no whole answer")
                );
                self.attempt.notice(Notice::warning(text)).await;
            }
            Event::Heard { .. } | Event::Truncation(_) | Event::Other => {}
        }
        Ok(())
    }

    pub(super) fn trouble(&self) -> Option<String> {
        self.basis.proxy.as_ref()?.trouble()
    }

    fn idle(&mut self, was_aborted: bool) {
        if was_aborted && self.attempt.turn_tools.yield_message.get().is_none() {
            self.error.get_or_insert_with(|| {
                FailureKind::Agent.because(
                    "The Copilot CLI broke the turn off by itself. Send /continue to go on.",
                )
            });
        }
        if self.unheard.is_empty() || self.error.is_some() {
            self.state = State::Idle;
            self.attempt.usage += std::mem::take(&mut self.usage);
        }
    }

    pub(super) async fn say(&mut self, text: String) {
        if !text.is_empty() {
            self.attempt.has_output = true;
            self.attempt.tell(TurnEvent::Text { text }).await;
        }
    }

    /// The model has none of the CLI's tools, so this is only a net. A rejection ends the CLI's turn.
    async fn judge(
        &mut self,
        Permission { request_id, wanted }: Permission,
    ) -> Result<(), AttemptError> {
        let kind = wanted.kind;
        let toolbox = &self.attempt.turn_tools.toolbox;
        let is_allowed = toolbox.config().copilot().permission_policy.allow.contains(&kind)
            && toolbox.permissions != PermissionProfile::DenyAll
            && !toolbox.workspace.is_sandboxed();
        if !is_allowed {
            self.error = Some(FailureKind::Policy.because(format!(
                "The Copilot CLI asked for a permission of the kind {:?}, which was rejected. Outside a sandbox and deny-all, {}.permissionPolicy.allow can grant it.",
                excerpt(&kind, 40),
                Settings::KEY
            )));
        }
        self.permit(&request_id, is_allowed).await
    }

    pub(super) async fn permit(
        &mut self,
        request: &str,
        is_allowed: bool,
    ) -> Result<(), AttemptError> {
        let answer = json!({ "requestId": request, "result": { "kind": if is_allowed { "approve-once" } else { "reject" } } });
        self.call("session.permissions.handlePendingPermissionRequest", answer).await.map(drop)
    }
}
