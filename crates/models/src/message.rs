//! A conversation in no provider's words. It is stored, so its JSON may gain fields but never lose one.

use drover_domain::{Image, json};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What providers charge for an image, roughly.
const IMAGE_TOKENS: usize = 1500;
/// Prose has four bytes to a token, and code and other scripts fewer.
const BYTES_PER_TOKEN: usize = 3;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Message {
    User {
        text: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        images: Vec<Image>,
    },
    Assistant(Said),
    Tool {
        call_id: String,
        name: String,
        text: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        images: Vec<Image>,
    },
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Said {
    pub text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolRequest>,
    /// Only the model that wrote this is sent it again.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reasoning: Vec<Reasoning>,
    /// `provider/model`.
    pub model: String,
    /// A digest of all that came before it, to which a signature in its reasoning is tied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    /// The provider had refused the reasoning of earlier answers, so none of that is sent again.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub disowns_earlier: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolRequest {
    pub id: String,
    pub name: String,
    /// A text if they were no valid JSON.
    pub arguments: Value,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reasoning {
    Text(String),
    Signature(String),
    Opaque(Value),
    /// The `extra_content` of the call in this position.
    OfCall(usize, Value),
}

impl Message {
    pub fn user(text: impl Into<String>) -> Self {
        Self::User { text: text.into(), images: Vec::new() }
    }

    pub fn result(call: &ToolRequest, text: String, images: Vec<Image>) -> Self {
        Self::Tool { call_id: call.id.clone(), name: call.name.clone(), text, images }
    }

    pub fn role(&self) -> &'static str {
        match self {
            Self::User { .. } => "user",
            Self::Assistant(_) => "assistant",
            Self::Tool { .. } => "toolResult",
        }
    }

    pub fn text_mut(&mut self) -> &mut String {
        let (Self::User { text, .. }
        | Self::Tool { text, .. }
        | Self::Assistant(Said { text, .. })) = self;
        text
    }

    /// An estimate that errs on the high side.
    pub fn tokens(&self) -> usize {
        match self {
            Self::User { text, images } | Self::Tool { text, images, .. } => {
                Self::tokens_in(text.len()) + images.len() * IMAGE_TOKENS
            }
            Self::Assistant(said) => Self::tokens_in(
                said.text.len()
                    + said.calls.iter().map(|it| json::size(&it.arguments)).sum::<usize>(),
            ),
        }
    }

    pub fn tokens_in(bytes: usize) -> usize {
        bytes / BYTES_PER_TOKEN + 4
    }

    pub fn bytes_in(tokens: usize) -> usize {
        tokens * BYTES_PER_TOKEN
    }
}
