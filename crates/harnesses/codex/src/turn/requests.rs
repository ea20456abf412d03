//! What Codex waits for: our tools' results, approvals, answers to questions, and the relay's hooks.

use std::sync::Arc;

use drover_domain::text::excerpt;
use drover_domain::{Notice, StopReason, ToolCall, ToolKind};
use drover_rpc::PeerId;
use drover_tools::{Output, ToolError, TurnTools};
use futures_util::future::{AbortHandle, BoxFuture, abortable};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde_json::{Map, Value, json};
use tokio::net::UnixStream;
use tokio::sync::RwLock;

use super::{CodexTurn, Interruption};
use crate::relay::{Call, HookEvent};
use crate::setup::data_url;
use crate::wire::{
    CommandRequest, PatchRequest, PermissionsRequest, Question, Request, ToolRequest,
};
use crate::{items, offer};

const MAX_PENDING: usize = 256;

#[derive(Default)]
pub struct Pending {
    /// The requests that end by themselves once the turn's tools are stopped.
    calls: FuturesUnordered<BoxFuture<'static, Done>>,
    hooks: FuturesUnordered<BoxFuture<'static, Done>>,
    /// The requests that Codex can withdraw.
    approvals: Vec<(PeerId, AbortHandle)>,
    /// A call whose order may matter holds it alone.
    order: Arc<RwLock<()>>,
}

pub enum Done {
    Answer(PeerId, Value),
    Hook(Call, Box<HookEvent>),
    Nothing,
}

impl Pending {
    pub fn is_empty(&self) -> bool {
        self.calls.is_empty() && self.hooks.is_empty()
    }

    /// Cancel-safe.
    pub async fn next_done(&mut self) -> Option<Done> {
        tokio::select! {
            Some(done) = self.calls.next() => Some(done),
            Some(done) = self.hooks.next() => Some(done),
            else => None,
        }
    }

    pub fn hear(&mut self, stream: UnixStream) {
        let done = |(call, hook_event)| Done::Hook(call, Box::new(hook_event));
        if self.hooks.len() < MAX_PENDING {
            self.hooks
                .push(Call::read(stream).map(move |it| it.map_or(Done::Nothing, done)).boxed());
        }
    }

    pub fn withdraw(&mut self, request: &PeerId) {
        self.approvals.extract_if(.., |(id, _)| id == request).for_each(|(_, it)| it.abort());
    }

    /// Lets the wrapper record how each of its calls ended.
    pub async fn abandon(&mut self) {
        self.hooks.clear();
        while self.calls.next().await.is_some() {}
    }

    fn answer(&mut self, id: PeerId, work: impl Future<Output = Value> + Send + 'static) {
        self.calls.push(work.map(|answer| Done::Answer(id, answer)).boxed());
    }

    fn approve(
        &mut self,
        id: PeerId,
        (turn_tools, call): (Arc<TurnTools>, ToolCall),
        answer: impl FnOnce(bool) -> Value + Send + 'static,
    ) {
        let (verdict, handle) =
            abortable(async move { turn_tools.permit_foreign(call, None).await });
        self.approvals.push((id.clone(), handle));
        let done = |is_allowed| Done::Answer(id, answer(is_allowed));
        self.calls.push(verdict.map(|it| it.map_or(Done::Nothing, done)).boxed());
    }
}

impl CodexTurn<'_, '_> {
    pub(super) async fn begin(&mut self, id: PeerId, request: Request) -> Result<(), Interruption> {
        let turn_tools = Arc::clone(&self.attempt.turn_tools);
        let server = &self.session.server;
        // Never for the session: the engine keeps what "always" covers, and can take it back.
        let decision = |yes| json!({ "decision": if yes { "accept" } else { "decline" } });
        match request {
            Request::Unknown => return Ok(server.refuse(&id, "Drover does not answer this")?),
            _ if self.pending.calls.len() >= MAX_PENDING => {
                return Ok(server.refuse(&id, "too many requests are open")?);
            }
            Request::Tool(request) => {
                self.pending
                    .answer(id, call_tool(turn_tools, Arc::clone(&self.pending.order), request));
            }
            Request::Command(request) => {
                self.pending.approve(id, (turn_tools, command(request)), decision);
            }
            Request::Patch(PatchRequest { item_id, grant_root }) => {
                let unknown = || ToolCall {
                    title: format!("Change files that Codex has not named ({item_id})"),
                    id: item_id.clone(),
                    ..ToolCall::default()
                };
                let mut call = self.open_calls.get(&item_id).cloned().unwrap_or_else(unknown);
                call.paths.extend(grant_root);
                self.pending.approve(id, (turn_tools, call), decision);
            }
            Request::Permissions(PermissionsRequest { item_id, reason, mut permissions }) => {
                permissions.retain(|_, wanted| !wanted.is_null());
                let title = format!(
                    "Widen the sandbox for this turn: {}",
                    reason.as_deref().unwrap_or("no reason given")
                );
                let call = ToolCall {
                    id: item_id,
                    title,
                    input: json!(permissions),
                    ..ToolCall::default()
                };
                let grant = |yes| json!({ "permissions": if yes { permissions } else { Map::new() }, "scope": "turn" });
                self.pending.approve(id, (turn_tools, call), grant);
            }
            Request::Questions(questions) => self.pending.answer(id, ask(turn_tools, questions)),
            Request::Elicitation(name) => {
                server.respond(&id, json!({ "action": "decline", "content": null }))?;
                let text = format!(
                    "Codex's MCP server {} asked for input, which was declined.",
                    excerpt(&name, 80)
                );
                self.attempt.notice(Notice::warning(text)).await;
            }
        }
        self.attempt.has_output = true;
        self.reply.interrupt();
        Ok(())
    }

    pub(super) async fn deliver(&mut self, done: Done) -> Result<(), Interruption> {
        match done {
            Done::Answer(id, answer) => {
                self.attempt.check_progress()?;
                self.pending.withdraw(&id);
                self.session.server.respond(&id, answer)?;
            }
            Done::Hook(call, hook_event) => self.relay_hook(call, *hook_event).await?,
            Done::Nothing => {}
        }
        Ok(())
    }

    async fn relay_hook(&mut self, call: Call, hook_event: HookEvent) -> Result<(), Interruption> {
        let turn_tools = Arc::clone(&self.attempt.turn_tools);
        let objection = match hook_event {
            HookEvent::BeforeTool(name, tool) => {
                self.attempt.has_output = true;
                self.pending.hooks.push(Box::pin(async move {
                    let ruling = turn_tools.guard_foreign(&name, tool).await;
                    call.answer(ruling.err().map(|ToolError(why)| why)).await;
                    Done::Nothing
                }));
                return Ok(());
            }
            HookEvent::AfterTool(name, tool) => {
                turn_tools.observe_foreign(&name, &tool);
                None
            }
            HookEvent::Stop(answer) if turn_tools.yield_message.get().is_none() => {
                self.attempt.revision(&answer, StopReason::Stop).await?
            }
            HookEvent::Stop(_) | HookEvent::Known => None,
        };
        self.attempt.unless_cancelled(call.answer(objection)).await?;
        Ok(())
    }
}

async fn call_tool(
    turn_tools: Arc<TurnTools>,
    order: Arc<RwLock<()>>,
    request: ToolRequest,
) -> Value {
    let (name, arguments) = offer::meaning(request.tool, request.arguments);
    let _place = if turn_tools.runs_alone(&name) {
        (Some(order.write().await), None)
    } else {
        (None, Some(order.read().await))
    };
    let Output { text, images, is_error } =
        turn_tools.call(&request.call_id, &name, arguments).await;
    let images = images.iter().map(|it| json!({ "type": "inputImage", "imageUrl": data_url(it) }));
    let content: Value =
        [json!({ "type": "inputText", "text": text })].into_iter().chain(images).collect();
    json!({ "contentItems": content, "success": !is_error })
}

/// All that the request would grant is in the call, so that an "always" covers no more.
fn command(request: CommandRequest) -> ToolCall {
    let fields = [
        ("kind", request.kind.filter(|it| it != "command").map(Value::from)),
        ("cwd", request.cwd.map(Value::from)),
        ("justification", request.reason.map(Value::from)),
        ("network", request.network_approval_context),
        ("permissions", request.additional_permissions),
    ];
    let input = fields.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
    let call = request.command.as_deref().map_or_else(
        || ToolCall {
            title: "Reach the network".to_owned(),
            kind: ToolKind::Fetch,
            ..ToolCall::default()
        },
        items::run,
    );
    ToolCall { id: request.item_id, input, ..call }
}

/// Put to the user by our own tool, so that they pass the wrapper and reach every surface.
async fn ask(turn_tools: Arc<TurnTools>, mut questions: Vec<Question>) -> Value {
    // A chat is no place for a secret.
    questions.retain(|it| !it.is_secret);
    let asked = questions
        .iter()
        .map(|it| json!({ "question": it.text, "header": it.header, "options": it.options }));
    let id = uuid::Uuid::new_v4().to_string();
    let arguments = json!({ "questions": asked.collect::<Value>() });
    let result: Value =
        turn_tools.call_nested(&id, "ask_user", arguments).await.text.parse().unwrap_or_default();
    let answers = result.get("answers").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
    let answer_to = |question: Question| {
        let found = answers
            .iter()
            .find(|it| it.get("question").is_some_and(|text| *text == *question.text))?;
        Some((question.id, json!({ "answers": [found.get("answer")?] })))
    };
    json!({ "answers": questions.into_iter().filter_map(answer_to).collect::<Map<_, _>>() })
}
