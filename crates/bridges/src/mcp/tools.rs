//! The nine tools, under OpenClaw's names. The comments on their arguments are for the model.

use std::time::Duration;

use drover_domain::{ApprovalId, ChannelId, Decision, Failure, FailureKind, RunId};
use drover_protocol::methods::{
    ApprovalList, ApprovalResolve, ChatHistory, MessagesAttachments, RoutesList, RoutesSend,
};
use drover_protocol::{
    ApprovalResolveParams, ApprovalRow, ChatHistoryParams, ClientError, HistoryMessage,
    MessageBody, MessagesAttachmentsParams, NoParams, RoutesListParams, RoutesSendParams,
};
use rmcp::model::{Tool, ToolAnnotations};
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::queue::Queue;

use crate::{Gateway, arguments};

const DEFAULT_LIMIT: usize = 20;
const MAX_LIMIT: usize = 200;
const DEFAULT_WAIT_MS: usize = 30_000;
const MAX_WAIT_MS: usize = 300_000;

type Answer = Result<Value, Failure>;

pub struct Tools {
    pub gateway: Gateway,
    pub queue: Queue,
}

macro_rules! tools {
    ($($name:ident($arguments:ty), read_only: $read_only:literal, $description:literal;)*) => {
        pub fn list() -> Vec<Tool> {
            vec![$(
                Tool::new(stringify!($name), $description, schema::<$arguments>())
                    .annotate(ToolAnnotations::new().read_only($read_only))
            ),*]
        }

        impl Tools {
            /// `None` if there is no such tool.
            pub async fn call(&self, name: &str, given: Value) -> Option<Answer> {
                match name {
                    $(stringify!($name) => Some(async { self.$name(arguments(given)?).await }.await),)*
                    _ => None,
                }
            }
        }
    };
}

tools! {
    conversations_list(Filter), read_only: true, "List the sessions that have a chat, the most recent first.";
    conversation_get(SessionArgs), read_only: true, "Show one conversation, and the chat that a message to it would go to.";
    messages_read(Reading), read_only: true, "Read the last messages of a session, the oldest first. Those of people have an id.";
    attachments_fetch(Attached), read_only: true, "List the files that came with a person's message, with their paths on the gateway's machine.";
    events_poll(Polling), read_only: true, "Read the messages and permission requests that came after a cursor, without waiting.";
    events_wait(Waiting), read_only: true, "Wait for the first message or permission request after a cursor. The event is null if none comes in time.";
    messages_send(Sending), read_only: false, "Send Markdown to a conversation's chat, as the bot. No agent is prompted.";
    permissions_list_open(Nothing), read_only: true, "List the permission requests that wait for an answer.";
    permissions_respond(Responding), read_only: false, "Allow or deny a permission request. The first answer stands.";
}

#[derive(Deserialize, JsonSchema)]
struct Filter {
    /// 50 unless given
    #[schemars(range(min = 1, max = 500))]
    limit: Option<usize>,
    /// Part of a session's key, folder or label
    search: Option<String>,
    /// Such as telegram
    #[schemars(with = "Option<String>")]
    channel: Option<ChannelId>,
}

#[derive(Deserialize, JsonSchema)]
struct SessionArgs {
    session_key: String,
}

#[derive(Deserialize, JsonSchema)]
struct Reading {
    session_key: String,
    /// 20 unless given
    #[schemars(range(min = 1, max = MAX_LIMIT))]
    limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
struct Attached {
    session_key: String,
    #[schemars(with = "String")]
    message_id: RunId,
}

// A misspelt cursor or filter would give other events than were meant, so it is refused.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Polling {
    /// The cursor of the last event that you have seen
    after_cursor: Option<u64>,
    /// Only this session's events
    session_key: Option<String>,
    /// 20 unless given
    #[schemars(range(min = 1, max = MAX_LIMIT))]
    limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Waiting {
    /// The cursor of the last event that you have seen
    after_cursor: Option<u64>,
    /// Only this session's events
    session_key: Option<String>,
    /// 30000 unless given
    #[schemars(range(min = 1, max = MAX_WAIT_MS))]
    timeout_ms: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Sending {
    session_key: String,
    text: String,
}

#[derive(Deserialize, JsonSchema)]
struct Nothing {}

#[derive(Deserialize, JsonSchema)]
struct Responding {
    #[schemars(with = "String")]
    id: ApprovalId,
    #[schemars(with = "String", extend("enum" = Decision::ALL))]
    decision: Decision,
}

/// A message as `messages_read` shows it.
#[derive(Serialize)]
struct MessageWithId {
    #[serde(flatten)]
    message: HistoryMessage,
    /// Only a person's message has an id.
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<RunId>,
}

/// An approval as `permissions_list_open` shows it.
#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum OpenApproval {
    Plugin(ApprovalRow),
}

impl Tools {
    async fn conversations_list(&self, Filter { limit, search, channel }: Filter) -> Answer {
        let params = RoutesListParams { session_key: None, search, channel, limit };
        Ok(json!({ "conversations": self.gateway.call::<RoutesList>(&params).await?.routes }))
    }

    async fn conversation_get(&self, SessionArgs { session_key }: SessionArgs) -> Answer {
        let params = RoutesListParams { session_key: Some(session_key), ..<_>::default() };
        Ok(
            json!({ "conversation": self.gateway.call::<RoutesList>(&params).await?.routes.first() }),
        )
    }

    async fn messages_read(&self, Reading { session_key, limit }: Reading) -> Answer {
        let limit = within("limit", limit, DEFAULT_LIMIT, MAX_LIMIT)?;
        let mut params = ChatHistoryParams { session_key, ..<_>::default() };
        let mut client = self.gateway.client().await?;
        let mut messages = Vec::new();
        // Commands and notices are not for a model, so earlier messages take their places.
        loop {
            params.limit = (limit - messages.len()).try_into().ok();
            let page = client.call::<ChatHistory>(&params).await?;
            if page.session_id.is_none() {
                let key = params.session_key;
                let message =
                    format!("conversation not found: {key}. conversations_list has the keys.");
                return Err(FailureKind::Input.because(message));
            }
            let has_notes = page.messages.iter().any(HistoryMessage::is_note);
            messages.extend(page.messages.into_iter().rev().filter(|it| !it.is_note()));
            params.cursor = page.next_cursor;
            if !has_notes || params.cursor.is_none() || messages.len() >= limit {
                break;
            }
        }
        let with_id = |message: HistoryMessage| MessageWithId {
            id: message.run_id.clone().filter(|_| matches!(message.body, MessageBody::User { .. })),
            message,
        };
        Ok(json!({ "messages": messages.into_iter().rev().map(with_id).collect::<Vec<_>>() }))
    }

    async fn attachments_fetch(&self, Attached { session_key, message_id }: Attached) -> Answer {
        let params = MessagesAttachmentsParams { session_key, run_id: message_id };
        let files = self.gateway.call::<MessagesAttachments>(&params).await?.attachments;
        let files: Value =
            files.iter().map(|it| json!({ "type": "openclaw_media", "media": it })).collect();
        Ok(json!({ "attachments": files }))
    }

    #[expect(clippy::unused_async, reason = "all tools have one signature")]
    async fn events_poll(&self, Polling { after_cursor, session_key, limit }: Polling) -> Answer {
        let cursor = after_cursor.unwrap_or(0);
        let limit = within("limit", limit, DEFAULT_LIMIT, MAX_LIMIT)?;
        let gap = self.queue.gap(cursor)?;
        let events = self.queue.read(cursor, session_key.as_deref(), limit)?;
        Ok(
            json!({ "events": events, "next_cursor": events.last().map_or(cursor, |it| it.cursor), "gap": gap }),
        )
    }

    async fn events_wait(
        &self,
        Waiting { after_cursor, session_key, timeout_ms }: Waiting,
    ) -> Answer {
        let cursor = after_cursor.unwrap_or(0);
        let key = session_key.as_deref();
        let timeout =
            Duration::from_millis(
                within("timeout_ms", timeout_ms, DEFAULT_WAIT_MS, MAX_WAIT_MS)? as u64
            );
        if self.queue.gap(cursor)?.is_none() {
            let _ = tokio::time::timeout(timeout, self.queue.next(cursor, key)).await;
        }
        Ok(
            json!({ "event": self.queue.read(cursor, key, 1)?.first(), "gap": self.queue.gap(cursor)? }),
        )
    }

    async fn messages_send(&self, Sending { session_key, text }: Sending) -> Answer {
        let params = RoutesSendParams { session_key, message: text };
        let result = match self.gateway.client().await?.call::<RoutesSend>(&params).await {
            Err(dropped @ ClientError::Dropped(_)) => {
                return Err(FailureKind::Gateway.because(format!(
                    "{dropped} If messages_read shows the message, the gateway has it and will send it; if not, send it again."
                )));
            }
            result => result?,
        };
        match result.delivery_status.problem() {
            Some(problem) => Err(FailureKind::Gateway.because(format!("The message {problem}"))),
            None => Ok(json!({ "result": result })),
        }
    }

    async fn permissions_list_open(&self, _: Nothing) -> Answer {
        let open = self.gateway.call::<ApprovalList>(&NoParams {}).await?;
        Ok(json!({ "approvals": open.into_iter().map(OpenApproval::Plugin).collect::<Vec<_>>() }))
    }

    async fn permissions_respond(&self, Responding { id, decision }: Responding) -> Answer {
        let params = ApprovalResolveParams::new(id, decision);
        Ok(json!({ "result": self.gateway.call::<ApprovalResolve>(&params).await? }))
    }
}

/// A tool's schema, with no dialect and no formats such as `uint`, either of which a client's validator may refuse.
fn schema<T: JsonSchema>() -> Map<String, Value> {
    let plain = |schema: &mut Schema| drop((schema.remove("format"), schema.remove("title")));
    let settings = SchemaSettings::default()
        .with(|it| it.meta_schema = None)
        .with_transform(RecursiveTransform(plain));
    std::mem::take(settings.into_generator().into_root_schema_for::<T>().ensure_object())
}

fn within(name: &str, given: Option<usize>, default: usize, max: usize) -> Result<usize, Failure> {
    Some(given.unwrap_or(default))
        .filter(|it| (1..=max).contains(it))
        .ok_or_else(|| FailureKind::Usage.because(format!("{name} must be from 1 to {max}.")))
}
