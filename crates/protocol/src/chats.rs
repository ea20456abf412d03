//! Chats: which session has one, what people write there, and who is let in.

use drover_domain::chat::Address;
use drover_domain::{
    AccountId, ChannelId, ChatId, MessageId, PersonId, RunId, SessionKey, ThreadId,
};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::DeliveryStatus;

/// A session with its chat.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChatRoute {
    pub session_key: SessionKey,
    #[serde(flatten)]
    pub chat: ChatAddress,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChatAddress {
    pub channel: ChannelId,
    pub account_id: AccountId,
    pub to: ChatId,
    pub thread_id: Option<ThreadId>,
}

impl From<Address> for ChatAddress {
    fn from(Address { account, chat, thread }: Address) -> Self {
        Self { channel: account.channel, account_id: account.id, to: chat, thread_id: thread }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RoutesListParams {
    /// Lists only this session, which must have a chat.
    pub session_key: Option<String>,
    /// Part of a session's key, workspace or label.
    pub search: Option<String>,
    pub channel: Option<ChannelId>,
    /// 50 unless given, and at most 500.
    pub limit: Option<usize>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RoutesListResponse {
    /// The most recently used first.
    pub routes: Vec<RouteRow>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RouteRow {
    #[serde(flatten)]
    pub route: ChatRoute,
    pub label: Option<String>,
    pub derived_title: Option<String>,
    pub last_message_preview: Option<String>,
    pub updated_at: i64,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RoutesSendParams {
    pub session_key: String,
    /// Markdown, which is sent as the bot. No agent is prompted.
    pub message: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RoutesSendResponse {
    #[serde(flatten)]
    pub route: ChatRoute,
    pub message_id: Option<MessageId>,
    pub delivery_status: DeliveryStatus,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct MessagesWaitParams {
    /// An earlier answer's `cursor`. Without one, the answer comes at once with the present cursor.
    pub after: Option<i64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MessagesWaitResponse {
    pub cursor: i64,
    pub messages: Vec<IncomingMessage>,
}

/// A prompt that a person wrote in a chat.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IncomingMessage {
    pub run_id: RunId,
    pub route: ChatRoute,
    pub sender_id: PersonId,
    pub text: String,
    pub timestamp: i64,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct MessagesAttachmentsParams {
    pub session_key: String,
    pub run_id: RunId,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MessagesAttachmentsResponse {
    pub attachments: Vec<AttachmentRow>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AttachmentRow {
    pub file_name: Option<String>,
    pub content_type: Option<String>,
    /// The file's path on the gateway's machine.
    pub path: String,
    /// Null once the file has been removed.
    pub size_bytes: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PairingListResponse {
    pub requests: Vec<PairingRow>,
    pub approved: Vec<PairingRow>,
    /// The next person who is let in becomes the owner.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_owner: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PairingRemoveParams {
    pub channel: ChannelId,
    pub account_id: AccountId,
    pub id: PersonId,
}

impl FromIterator<PairingRow> for PairingListResponse {
    fn from_iter<Rows: IntoIterator<Item = PairingRow>>(rows: Rows) -> Self {
        let (requests, approved) = rows.into_iter().partition(|row| row.code.is_some());
        Self { requests, approved, needs_owner: false }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PairingRow {
    pub channel: ChannelId,
    pub account_id: AccountId,
    pub id: PersonId,
    pub name: String,
    /// Null once the person has been let in.
    pub code: Option<String>,
    pub owner: bool,
    /// In RFC 3339.
    #[schemars(with = "String")]
    pub created_at: Timestamp,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PairingApproveParams {
    pub code: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PairingApproveResponse {
    pub ok: bool,
    /// Whether the person became the owner, as there was none.
    pub owner: bool,
}
