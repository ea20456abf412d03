//! `devices.*` and `push.*`: the browsers that are logged in, and their notifications.

use drover_domain::DeviceName;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Scope;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeviceRow {
    pub name: DeviceName,
    /// The name of the token whose link it was, and whose scopes it has.
    pub token: String,
    pub scopes: Vec<Scope>,
    pub created_at: i64,
    /// When it last connected, to within an hour.
    pub seen_at: i64,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DevicesListResponse {
    pub devices: Vec<DeviceRow>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DevicesLinkResponse {
    /// Logs one browser in, within 5 minutes, by a link that ends with `/#ticket=` and this.
    pub ticket: String,
    /// Where other devices reach the page, if they do.
    pub origin: Option<String>,
    /// If they do not, what is missing.
    pub problem: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DevicesRevokeParams {
    pub name: DeviceName,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PushKeyResponse {
    /// The `applicationServerKey` to subscribe with, in base64url.
    pub key: String,
    /// Whether the gateway has a subscription of this device's. If not, the browser's may have ended.
    pub is_subscribed: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PushSubscribeParams {
    /// Null ends this device's notifications.
    pub subscription: Option<PushSubscription>,
}

/// What a browser's `PushSubscription.toJSON()` gives.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct PushSubscription {
    pub endpoint: String,
    pub keys: PushKeys,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct PushKeys {
    pub p256dh: String,
    pub auth: String,
}
