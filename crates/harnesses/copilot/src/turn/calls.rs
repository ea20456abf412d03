//! The bridge: the CLI's requests for our tools, run through the shared wrapper.

use std::collections::VecDeque;
use std::sync::Arc;

use drover_config::Copilot as Settings;
use drover_domain::text::excerpt;
use drover_domain::{Demand, FailureKind, ToolCall};
use drover_rpc::PeerId;
use drover_runtime::AttemptError;
use drover_tools::Output;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde_json::{Value, json};

use super::{CopilotTurn, question};
use crate::client::Client;
use crate::events::{Call, Permission, Question};
use crate::setup::YIELD;

const MAX_AT_ONCE: usize = 16;

/// The CLI asks for all the calls of an answer at once. They run together, but for those whose order may matter.
#[derive(Default)]
pub struct Calls {
    waiting: VecDeque<Call>,
    running: FuturesUnordered<BoxFuture<'static, Done>>,
    is_one_alone: bool,
    is_terminal: bool,
}

pub enum Done {
    Call { id: String, name: String, output: Output },
    Question(PeerId, Value),
    Confirmation { id: String, is_allowed: bool },
}

impl Calls {
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.running.is_empty()
    }

    /// Cancel-safe.
    pub async fn next_done(&mut self) -> Option<Done> {
        self.running.next().await
    }

    /// Waits for the running calls, which end at once if the turn's tools have been stopped.
    pub async fn abandon(&mut self, client: &Client) {
        self.waiting.clear();
        while let Some(done) = self.running.next().await {
            if let Done::Question(request, _) = done {
                client.respond(request, question::no_answer());
            }
        }
    }
}

impl CopilotTurn<'_, '_> {
    pub(super) async fn begin_call(&mut self, call: Call) -> Result<(), AttemptError> {
        self.calls.waiting.push_back(call);
        self.attempt.has_output = true;
        self.session.reply_text.begin_afresh();
        self.start_calls().await
    }

    pub(super) fn ask(&mut self, request: PeerId, question: Question) {
        self.session.reply_text.begin_afresh();
        let answer = question::ask(Arc::clone(&self.attempt.turn_tools), question);
        self.calls.running.push(answer.map(|answer| Done::Question(request, answer)).boxed());
    }

    /// An `onPreToolUse` command has answered `ask`.
    pub(super) fn confirm(&mut self, Permission { request_id: id, wanted }: Permission) {
        let why = excerpt(wanted.hook_message.as_deref().unwrap_or("it gave no reason"), 300);
        let demand = Demand::each_time(format!("{}.hooksConfig asks: {why}", Settings::KEY));
        let title = format!("{} {}", wanted.tool_name, excerpt(&wanted.tool_args.to_string(), 200));
        let call = ToolCall { title, input: wanted.tool_args, ..ToolCall::default() };
        let turn_tools = Arc::clone(&self.attempt.turn_tools);
        self.attempt.has_output = true;
        self.calls.running.push(Box::pin(async move {
            Done::Confirmation {
                id,
                is_allowed: turn_tools.permit_foreign(call, Some(demand)).await,
            }
        }));
    }

    async fn start_calls(&mut self) -> Result<(), AttemptError> {
        let calls = &mut self.calls;
        let turn_tools = &self.attempt.turn_tools;
        loop {
            let has_company = !calls.is_one_alone && calls.running.len() < MAX_AT_ONCE;
            let may_start = |call: &mut Call| {
                calls.running.is_empty() || (has_company && !turn_tools.runs_alone(&call.tool_name))
            };
            let Some(Call { request_id: id, tool_name: name, arguments }) =
                calls.waiting.pop_front_if(may_start)
            else {
                return Ok(());
            };
            self.session.stored.note_call(&name, &arguments).await?;
            calls.is_one_alone = turn_tools.runs_alone(&name);
            let turn_tools = Arc::clone(turn_tools);
            calls.running.push(Box::pin(async move {
                Done::Call { output: turn_tools.call(&id, &name, arguments).await, id, name }
            }));
        }
    }

    pub(super) async fn deliver(&mut self, done: Done) -> Result<(), AttemptError> {
        self.attempt.check_progress()?;
        let is_last = self.calls.is_empty();
        let is_yielding = self.attempt.turn_tools.yield_message.get().is_some();
        if is_last && !is_yielding {
            self.steer().await?;
        }
        match done {
            Done::Question(request, answer) => self.handle.client.respond(request, answer),
            Done::Confirmation { id, is_allowed } => {
                if !is_allowed {
                    let text = "A call was denied, at which the Copilot CLI ends its turn. Send /continue to go on.";
                    self.error = Some(FailureKind::Policy.because(text));
                }
                self.permit(&id, is_allowed).await?;
            }
            Done::Call { id, name, output: Output { text, images, is_error } } => {
                self.calls.is_terminal |= name == YIELD && !is_error;
                let images = images.iter().map(
                    |it| json!({ "type": "image", "mimeType": it.media_type, "data": it.base64 }),
                );
                let result = json!({
                    "textResultForLlm": text, "resultType": if is_error { "failure" } else { "success" }, "binaryResultsForLlm": images.collect::<Value>(),
                });
                self.call(
                    "session.tools.handlePendingToolCall",
                    json!({ "requestId": id, "result": result }),
                )
                .await?;
            }
        }
        // Yielded from within another tool, of which the CLI knows nothing.
        if is_last && is_yielding && !self.calls.is_terminal {
            self.call("session.abort", json!({})).await?;
        }
        self.start_calls().await
    }
}
