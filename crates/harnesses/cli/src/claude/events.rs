//! The lines of the Claude CLI's `stream-json` output, as far as they matter here.

use drover_domain::{StopReason, Usage};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    System(System),
    #[serde(rename = "stream_event")]
    Stream {
        event: Stream,
    },
    /// One finished block of a message.
    Assistant(Assistant),
    Result(ResultEvent),
    #[serde(rename = "rate_limit_event")]
    RateLimit {
        rate_limit_info: serde_json::Value,
    },
    ControlRequest {
        request_id: String,
    },
    ControlResponse {
        response: Control,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
pub enum System {
    /// Comes at the start of each turn.
    Init {
        tools: Vec<String>,
        #[serde(default)]
        mcp_servers: Vec<Server>,
    },
    ApiRetry {
        error_status: Option<u16>,
    },
    CompactBoundary,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
pub struct Server {
    pub status: String,
}

#[derive(Deserialize)]
pub struct Control {
    pub error: Option<String>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Stream {
    MessageStart,
    ContentBlockDelta {
        delta: Block,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Block {
    #[serde(alias = "text_delta")]
    Text {
        text: String,
    },
    ThinkingDelta {
        thinking: String,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
pub struct Assistant {
    pub uuid: Option<String>,
    pub message: Message,
    /// With it, the text is the CLI's own account of a failure.
    pub error: Option<String>,
}

#[derive(Deserialize)]
pub struct Message {
    pub content: Vec<Block>,
    pub usage: Option<Tokens>,
}

/// The event with which the CLI ends its answer to a message.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ResultEvent {
    pub is_error: bool,
    pub session_id: Option<String>,
    pub result: Option<String>,
    errors: Vec<String>,
    stop_reason: Option<String>,
    usage: Option<Tokens>,
}

#[derive(Clone, Copy, Deserialize)]
pub struct Tokens {
    #[serde(rename = "input_tokens")]
    input: Option<u32>,
    #[serde(rename = "output_tokens")]
    output: Option<u32>,
    #[serde(rename = "cache_read_input_tokens")]
    cache_read: Option<u32>,
    #[serde(rename = "cache_creation_input_tokens")]
    cache_write: Option<u32>,
}

impl Tokens {
    pub fn usage(self) -> Usage {
        let [input, output, read, write] =
            [self.input, self.output, self.cache_read, self.cache_write]
                .map(|it| u64::from(it.unwrap_or_default()));
        Usage::with_cached(input + read + write, output, read, write)
    }
}

impl ResultEvent {
    pub fn usage(&self) -> Usage {
        self.usage.map(Tokens::usage).unwrap_or_default()
    }

    pub fn reason(&self) -> StopReason {
        match self.stop_reason.as_deref() {
            Some("max_tokens") => StopReason::Length,
            Some("refusal") => StopReason::Refusal,
            _ => StopReason::Stop,
        }
    }

    /// What went wrong, in the CLI's words.
    pub fn complaint(&self) -> String {
        self.result.iter().chain(&self.errors).cloned().collect::<Vec<_>>().join(" ")
    }
}
