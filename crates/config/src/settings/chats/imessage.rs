use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Service {
    /// SMS is ignored, since its sender can be forged.
    #[default]
    IMessage,
    /// SMS is taken too, and answered by SMS.
    Auto,
    /// As `auto`, and all that goes to a phone number goes by SMS.
    Sms,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SendTransport {
    Auto,
    Bridge,
    AppleScript,
}
