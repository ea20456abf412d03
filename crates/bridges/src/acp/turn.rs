//! One prompt, followed across dropped links.
//!
//! It has one run id, which the gateway honours once. Until the gateway is known to have it, the call
//! is repeated under that id; from then on the run is only waited for.

use std::sync::Arc;
use std::time::Duration;

use drover_domain::{Entry, Failure, FailureKind, Notice, PermissionProfile, RunId, TurnEvent};
use drover_protocol::{
    Acceptance, AgentParams, Client, ClientError, ErrorCode, Frame, GatewayResult, OWN_RUNS,
    Response, Scope, TurnUpdate,
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::asking::Asking;
use super::editor::Editor;
use super::history;
use super::sessions::Seat;
use super::view::View;
use crate::gateway::{Gateway, RECONNECT_PAUSE, allows, read};

const RECONNECT_FOR: Duration = Duration::from_mins(1);
const ABORT_DEADLINE: Duration = Duration::from_secs(10);
const WAIT_MS: u64 = 3_600_000;
/// More than a request's frame adds to its parameters.
const ENVELOPE_BYTES: u64 = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Unsent,
    Sent,
    Accepted,
}

/// In the shape of the answer to `agent.wait`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Ending {
    stop_reason: String,
    error: Option<String>,
    terminal_reply: Reply,
}

#[derive(Default, Deserialize)]
struct Reply {
    text: String,
}

impl Ending {
    fn aborted() -> Self {
        Self { stop_reason: "aborted".to_owned(), ..Self::default() }
    }
}

pub struct Turn {
    gateway: Gateway,
    seat: Seat,
    params: AgentParams,
    stage: Stage,
    view: View,
    asking: Asking,
    /// The start of the reply, as far as the editor has it.
    shown: String,
    has_gap: bool,
}

impl Turn {
    pub fn new(gateway: Gateway, editor: Editor, seat: Seat, params: AgentParams) -> Self {
        let (view, asking) = (View::new(editor, seat.key.clone()), Asking::new());
        Self {
            gateway,
            seat,
            params,
            stage: Stage::Unsent,
            view,
            asking,
            shown: String::new(),
            has_gap: false,
        }
    }

    fn id(&self) -> Option<&RunId> {
        self.params.idempotency_key.as_ref()
    }

    /// Returns the response to `session/prompt`.
    pub async fn run(mut self) -> Result<Value, Failure> {
        let _floor = Arc::clone(&self.seat.floor).lock_owned().await;
        let cancelled = self.seat.cancelled.clone();
        let ending = tokio::select! {
            ending = self.follow() => ending,
            () = async { cancelled.cancelled().await; sleep(ABORT_DEADLINE).await } => {
                let text = "The gateway has not confirmed the cancel, so the turn may still run. /stop tries again.";
                self.view.notice(Notice::warning(text)).await;
                Ok(Ending::aborted())
            }
        };
        self.asking.withdraw_all(&self.view).await;
        if let Ok(ending) = &ending {
            self.catch_up(&ending.terminal_reply.text).await;
        }
        self.view.abandon_tools().await;
        let Ending { stop_reason, error, .. } = ending?;
        let reason = match (stop_reason.as_str(), error) {
            ("aborted", _) => "cancelled",
            _ if cancelled.is_cancelled() => "cancelled",
            (_, Some(problem)) => return Err(FailureKind::Agent.because(problem)),
            ("length", _) => "max_tokens",
            ("refusal", _) => "refusal",
            _ => "end_turn",
        };
        Ok(json!({ "stopReason": reason }))
    }

    async fn follow(&mut self) -> Result<Ending, Failure> {
        let mut lost_at = None;
        loop {
            let cause = match self.gateway.connect(&[OWN_RUNS]).await {
                Ok(mut client) => match self.attend(&mut client).await {
                    Ok(ending) => return Ok(ending),
                    Err(ClientError::Refused(error)) => return Err(error.into()),
                    Err(dropped) => {
                        lost_at.take_if(|_| self.stage == Stage::Accepted);
                        FailureKind::Gateway.because(dropped.to_string())
                    }
                },
                Err(failure) if self.stage == Stage::Unsent => return Err(failure),
                Err(failure) => failure,
            };
            if lost_at.is_none() {
                self.has_gap = true;
                self.view
                    .notice(Notice::warning(format!("{cause} Waiting for it to come back.")))
                    .await;
            }
            let since = lost_at.get_or_insert_with(Instant::now);
            if cause.kind != FailureKind::Gateway || since.elapsed() >= RECONNECT_FOR {
                return Err(FailureKind::Gateway.because(format!(
                    "{cause}\nThe prompt may have run, or may still. Load the session to see, before you send it again."
                )));
            }
            sleep(RECONNECT_PAUSE).await;
        }
    }

    async fn attend(&mut self, client: &mut Client) -> Result<Ending, ClientError> {
        let cancelled = self.seat.cancelled.clone();
        let abort = json!({ "sessionKey": self.seat.key, "runId": self.id() });
        let mut awaited = match self.stage {
            Stage::Accepted => self.wait(client).await?,
            _ if cancelled.is_cancelled() => {
                return client.call("chat.abort", abort).await.map(|_| Ending::aborted());
            }
            _ => self.start(client).await?,
        };
        let mut is_aborted = false;
        loop {
            tokio::select! {
                biased;
                () = cancelled.cancelled(), if !is_aborted => {
                    is_aborted = true;
                    client.send("chat.abort", &abort).await?;
                }
                // After a cancel an editor answers all that is open, which is no person's denial.
                Some(answer) = self.asking.answers.recv(), if !is_aborted => self.asking.answered(client, answer).await?,
                frame = client.next() => match frame? {
                    Frame::Event { event, payload } if event == "turn" => self.event(client, payload).await?,
                    Frame::Response { id, response } if id == awaited => {
                        if let Some(ending) = self.response(client, &mut awaited, response).await? {
                            return Ok(ending);
                        }
                    }
                    // One with a reason says only that someone's answer came before ours.
                    Frame::Response { response: Response { error: Some(error), .. }, .. }
                        if !error.details.contains_key("reason") =>
                    {
                        self.view.notice(Notice::warning(error.message)).await;
                    }
                    _ => {}
                },
            }
        }
    }

    async fn start(&mut self, client: &mut Client) -> Result<String, ClientError> {
        // The profile of the Drover that runs us is to decide, so it has to be asked everything.
        if self.view.editor.traits.is_drover() && allows(client, Scope::Admin) {
            self.params.permissions = Some(PermissionProfile::Strict);
        }
        // The gateway would hang up without a word.
        let (params, limit) = (
            json!(self.params),
            client.hello.pointer("/policy/maxPayload").and_then(Value::as_u64),
        );
        if let Some(limit) =
            limit.filter(|it| params.to_string().len() as u64 + ENVELOPE_BYTES > *it)
        {
            let message = format!(
                "The prompt is larger than {} MiB. Send fewer files or images.",
                limit >> 20
            );
            return Err(ErrorCode::InvalidRequest.because(message).into());
        }
        self.stage = Stage::Sent;
        client.send("agent", params).await
    }

    async fn wait(&self, client: &mut Client) -> Result<String, ClientError> {
        client.send("agent.wait", json!({ "runId": self.id(), "timeoutMs": WAIT_MS })).await
    }

    /// Takes an answer to `agent` or to `agent.wait`.
    async fn response(
        &mut self,
        client: &mut Client,
        awaited: &mut String,
        response: Response,
    ) -> Result<Option<Ending>, ClientError> {
        let Response { payload, error, .. } = response;
        if payload.get("endedAt").is_some() {
            return read(payload).map(Some);
        } else if payload.get("result").is_some() {
            let result = read::<GatewayResult>(payload)?.completed().result;
            let (terminal_reply, error) =
                (Reply { text: result.texts().collect() }, result.problem().map(str::to_owned));
            return Ok(Some(Ending {
                stop_reason: result.meta.stop_reason,
                error,
                terminal_reply,
            }));
        } else if let Some(error) = error {
            return Err(error.into());
        }
        self.stage = Stage::Accepted;
        if read::<Acceptance>(payload)?.status != Acceptance::ACCEPTED {
            *awaited = self.wait(client).await?;
        }
        Ok(None)
    }

    async fn event(&mut self, client: &mut Client, payload: Value) -> Result<(), ClientError> {
        let Ok(TurnUpdate { run_id, offset, event }) = read(payload) else { return Ok(()) };
        let view = &mut self.view;
        match event {
            TurnEvent::Text { text } if offset == self.shown.len() => {
                view.say(&text).await;
                self.shown.push_str(&text);
            }
            // After a gap, the rest of the reply comes with the ending.
            TurnEvent::Text { .. } => {}
            TurnEvent::Thought { text } => view.think(&text).await,
            TurnEvent::Plan { steps } => view.plan(&steps).await,
            TurnEvent::Tool(call) => view.tool(Some(&run_id), &call).await,
            TurnEvent::Usage { used, size } => {
                view.update(json!({ "sessionUpdate": "usage_update", "used": used, "size": size }))
                    .await;
            }
            TurnEvent::Notice(notice) => view.notice(notice).await,
            TurnEvent::ApprovalRequested(approval) => {
                self.asking.approval(client, view, *approval).await?;
            }
            TurnEvent::QuestionAsked(questions) => {
                self.asking.questions(client, view, *questions).await?;
            }
            TurnEvent::ApprovalSettled { id, .. } | TurnEvent::QuestionSettled { id } => {
                self.asking.settled(view, id).await;
            }
        }
        Ok(())
    }

    /// Shows what no event brought: a command's answer, or all that happened while the link was down.
    async fn catch_up(&mut self, reply: &str) {
        if self.has_gap {
            for (run, entry) in
                history::recent(&self.gateway, &self.seat.key).await.unwrap_or_default()
            {
                match entry {
                    _ if run.as_ref() != self.id() => {}
                    Entry::Tool(call) => self.view.missed_tool(run.as_ref(), &call).await,
                    Entry::Plan { steps } => self.view.plan(&steps).await,
                    _ => {}
                }
            }
        }
        self.view.say(reply.strip_prefix(&self.shown).unwrap_or_default()).await;
    }
}
