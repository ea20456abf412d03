//! Deliveries to chats: how one went, and those that are still in the outbox.

use drover_domain::RunId;
use drover_domain::chat::Undeliverable;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ChatAddress;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DeliveryParams {
    pub id: i64,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DeliveriesRetryParams {
    pub id: i64,
    /// With `false`, the answer does not wait until the delivery is sent or given up.
    pub wait: Option<bool>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeliveriesListResponse {
    /// The deliveries that are pending, failed or unknown, the oldest first.
    pub deliveries: Vec<DeliveryRow>,
    /// The `offset` of the next page, if there is one.
    pub next_offset: Option<u32>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeliveryRow {
    pub id: i64,
    /// `pending`, `sent`, `suppressed`, `failed`, `unknown` or `discarded`.
    pub status: String,
    #[serde(flatten)]
    pub chat: ChatAddress,
    pub run_id: Option<RunId>,
    /// The start of the message.
    pub text: String,
    /// How many of its `parts` have arrived.
    pub sent: u32,
    pub parts: Option<usize>,
    pub error: Option<String>,
    /// In RFC 3339.
    #[schemars(with = "String")]
    pub created_at: Timestamp,
}

/// How a requested delivery went.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[expect(clippy::struct_excessive_bools, reason = "the shape is OpenClaw's")]
pub struct DeliveryStatus {
    requested: bool,
    attempted: bool,
    status: DeliveryResult,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error_message: Option<String>,
    succeeded: Success,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    error: bool,
    /// How many messages arrived.
    #[serde(skip_serializing_if = "Option::is_none")]
    result_count: Option<u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    payload_outcomes: Vec<PayloadOutcome>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    sent_before_error: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum DeliveryResult {
    Sent,
    Suppressed,
    Failed,
    PartialFailed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Success {
    Partial,
    #[serde(untagged)]
    Whole(bool),
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct PayloadOutcome {
    index: u32,
    #[serde(flatten)]
    result: PayloadResult,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "status", rename_all = "snake_case", rename_all_fields = "camelCase")]
enum PayloadResult {
    Sent { result_count: u32 },
    Suppressed { reason: String },
    Failed { stage: String, error: String, result_count: u32, sent_before_error: bool },
}

impl DeliveryStatus {
    /// A delivery was attempted if its one payload has a `result`.
    fn new(status: DeliveryResult, reason: Option<&str>, result: Option<PayloadResult>) -> Self {
        let is_ok = matches!(status, DeliveryResult::Sent | DeliveryResult::Suppressed);
        let is_partial = status == DeliveryResult::PartialFailed;
        Self {
            requested: true,
            attempted: result.is_some(),
            status,
            reason: reason.map(str::to_owned),
            error_message: None,
            succeeded: if is_partial { Success::Partial } else { Success::Whole(is_ok) },
            error: !is_ok,
            result_count: is_ok.then_some(0),
            payload_outcomes: Vec::from_iter(
                result.map(|result| PayloadOutcome { index: 0, result }),
            ),
            sent_before_error: is_partial,
        }
    }

    pub fn sent(count: u32) -> Self {
        let result = PayloadResult::Sent { result_count: count };
        Self { result_count: Some(count), ..Self::new(DeliveryResult::Sent, None, Some(result)) }
    }

    pub fn suppressed(reason: &str) -> Self {
        Self::new(DeliveryResult::Suppressed, Some(reason), None)
    }

    /// A hook stopped the delivery on its way out.
    pub fn cancelled(reason: &str) -> Self {
        let result = PayloadResult::Suppressed { reason: reason.to_owned() };
        Self::new(DeliveryResult::Suppressed, Some(reason), Some(result))
    }

    pub fn not_tried(why: Undeliverable) -> Self {
        Self::new(DeliveryResult::Failed, Some(why.reason()), None)
    }

    /// The delivery failed after `count` messages had arrived.
    pub fn failed(count: u32, message: String) -> Self {
        const STAGE: &str = "platform_send";
        let status = if count > 0 { DeliveryResult::PartialFailed } else { DeliveryResult::Failed };
        let result = PayloadResult::Failed {
            stage: STAGE.to_owned(),
            error: message.clone(),
            result_count: count,
            sent_before_error: count > 0,
        };
        Self {
            error_message: Some(message),
            result_count: Some(count),
            ..Self::new(status, Some(STAGE), Some(result))
        }
    }

    /// What went wrong and what to do, if anything did.
    pub fn problem(&self) -> Option<String> {
        let reason = self.reason.as_deref().unwrap_or("no reason given");
        let advice = Undeliverable::ALL
            .into_iter()
            .find(|it| it.reason() == reason)
            .map(Undeliverable::advice);
        let detail = self.error_message.as_deref().or(advice).unwrap_or_default();
        match self.status {
            DeliveryResult::Sent | DeliveryResult::Suppressed => None,
            DeliveryResult::PartialFailed => {
                Some(format!("was delivered only in part ({reason}). {detail}"))
            }
            DeliveryResult::Failed => Some(format!("was not delivered ({reason}). {detail}")),
        }
    }
}
